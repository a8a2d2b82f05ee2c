package engine

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"slices"

	"braid/connectors"
	"braid/connectors/clickhouse"
	"braid/connectors/file"
	"braid/connectors/kafka"
	"braid/connectors/stdout"
	"braid/planner"
)

// endpoints opens a pipeline's target and sources. Each call is one attempt.
type endpoints interface {
	openSink(ctx context.Context, p *pipeline) (connectors.Sink, error)
	openSource(ctx context.Context, p *pipeline, source int, resume map[int32]connectors.Position) (connectors.Source, error)
}

// connections opens what a plan names, by a catalog's connections.
type connections struct {
	config   *Config
	catalog  *planner.Catalog
	stdout   io.Writer
	untilEnd bool
}

func (c *connections) openSink(ctx context.Context, p *pipeline) (connectors.Sink, error) {
	target := p.plan.Target
	switch target.Kind {
	case planner.Stdout:
		return stdout.New(c.stdout, p.plan.Output.Columns), nil
	case planner.Discard:
		return stdout.Discard(), nil
	}
	config, err := c.clickHouse(target.Connection)
	if err != nil {
		return nil, err
	}
	if target.Database != "" {
		config.Database = target.Database
	}
	config.Table, config.Columns, config.OrderBy = target.Table, p.plan.Output.Columns, target.OrderBy
	config.AtLeastOnce, config.FixTarget = p.plan.Options.AtLeastOnce, c.config.FixTarget
	config.Notify = func(message string) { p.monitor.notify(false, "%s", message) }
	return clickhouse.Open(ctx, config)
}

func (c *connections) clickHouse(name string) (config clickhouse.Config, err error) {
	connection, _ := c.catalog.Connection(name)
	if connection.Default {
		return clickhouse.Config{URL: c.config.ClickHouse}, nil
	}
	config = clickhouse.Config{URL: connection.URL, User: connection.User, Password: connection.Password, Database: connection.Database}
	if connection.Secret != "" {
		if config.Password, err = c.config.Secret(connection); err != nil {
			return config, connectors.Misconfigured(fmt.Errorf("connection %s: %w", connection.Name, err))
		}
	}
	return config, nil
}

func (c *connections) brokers(name string) []string {
	connection, _ := c.catalog.Connection(name)
	if connection.Default {
		return c.config.Kafka
	}
	return connection.Brokers
}

func (c *connections) openSource(ctx context.Context, p *pipeline, index int, resume map[int32]connectors.Position) (connectors.Source, error) {
	source := &p.plan.Sources[index]
	if source.File != nil {
		path := source.File.Path
		if !filepath.IsAbs(path) {
			path = filepath.Join(source.File.Dir, path)
		}
		if position, found := resume[0]; found {
			return file.Open(path, &position)
		}
		return file.Open(path, nil)
	}
	config := kafka.Config{
		Brokers: c.brokers(source.Kafka.Connection), Topic: source.Kafka.Topic,
		Start: kafka.Start(source.Kafka.Start), Resume: resume, UntilEnd: c.untilEnd,
		Pipeline: displayName(p.plan), StateID: p.state.ID(), Epoch: p.state.Epoch(), Wake: p.wake.raise,
	}
	// A group has one offset for a partition, so of two sources on one topic the first has it.
	sameTopic := func(other planner.Source) bool {
		return other.Kafka != nil && other.Kafka.Topic == source.Kafka.Topic && other.Kafka.Connection == source.Kafka.Connection
	}
	if !p.scratch && slices.IndexFunc(p.plan.Sources, sameTopic) == index {
		config.Group = p.plan.Options.Group
	}
	return kafka.Open(ctx, config)
}

// clearGroup removes a plan's Kafka group from each cluster that it reads.
func (c *connections) clearGroup(ctx context.Context, plan *planner.Plan) error {
	var cleared []string
	for _, source := range plan.Sources {
		if source.Kafka == nil || slices.Contains(cleared, source.Kafka.Connection) {
			continue
		}
		cleared = append(cleared, source.Kafka.Connection)
		if brokers := c.brokers(source.Kafka.Connection); len(brokers) > 0 {
			if err := kafka.ClearGroup(ctx, brokers, plan.Options.Group); err != nil {
				return err
			}
		}
	}
	return nil
}
