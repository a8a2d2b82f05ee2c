package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"sync"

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

func (e *Engine) connections(catalog *planner.Catalog) *connections {
	return &connections{config: &e.config, catalog: catalog}
}

func (c *connections) openSink(ctx context.Context, p *pipeline) (connectors.Sink, error) {
	switch p.plan.Target.Kind {
	case planner.Stdout:
		return stdout.New(c.stdout, p.plan.Output.Columns), nil
	case planner.Discard:
		return stdout.Discard(), nil
	}
	config, err := c.target(p.plan)
	if err != nil {
		return nil, err
	}
	config.Notify = func(message string) { p.monitor.notify(false, "%s", message) }
	return clickhouse.Open(ctx, config)
}

func (c *connections) target(plan *planner.Plan) (clickhouse.Config, error) {
	config, err := c.clickHouse(plan.Target.Connection)
	config.Database, config.Table = cmp.Or(plan.Target.Database, config.Database), plan.Target.Table
	config.Columns, config.OrderBy = plan.Output.Columns, plan.Target.OrderBy
	config.AtLeastOnce, config.FixTarget = plan.Options.AtLeastOnce, c.config.FixTarget
	return config, err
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
		if position, found := resume[0]; found {
			return c.openFile(source.File, &position)
		}
		return c.openFile(source.File, nil)
	}
	config := kafka.Config{
		Brokers: c.brokers(source.Kafka.Connection), Topic: source.Kafka.Topic,
		Start: kafka.Start(source.Kafka.Start), Resume: resume, UntilEnd: c.untilEnd,
		Pipeline: displayName(p.plan), StateID: p.state.ID(), Epoch: p.state.Epoch(), Wake: p.wake.raise,
	}
	if !p.scratch || config.Start == kafka.Committed {
		config.Group = groupOf(p.plan, index)
	}
	return kafka.Open(ctx, config)
}

// groupOf names a Kafka source's group. A group has one offset for a partition, so a
// second source on the same topic has a group of its own.
func groupOf(plan *planner.Plan, index int) string {
	source := plan.Sources[index]
	first := slices.IndexFunc(plan.Sources, func(other planner.Source) bool {
		return other.Kafka != nil && other.Kafka.Topic == source.Kafka.Topic
	})
	if first == index || plan.Options.Group == "" {
		return plan.Options.Group
	}
	return plan.Options.Group + "." + strings.ToLower(source.Name)
}

func (c *connections) openFile(source *planner.FileSource, resume *connectors.Position) (connectors.Source, error) {
	switch folder := c.config.Files; {
	case folder == nil && filepath.IsAbs(source.Path):
		return file.Open(source.Path, resume)
	case folder == nil:
		return file.Open(filepath.Join(source.Dir, source.Path), resume)
	case *folder == "":
		return nil, connectors.Misconfigured(errors.New("this server reads no files; start it with --files DIR to allow those in one folder"))
	default:
		return file.OpenInside(*folder, source.Path, resume)
	}
}

// probe checks that a plan's sources and target would open, and changes nothing. A
// fault comes before any server that is out of reach.
func (c *connections) probe(ctx context.Context, plan *planner.Plan) error {
	checks := make([]error, len(plan.Sources)+1)
	var checking sync.WaitGroup
	for i, source := range plan.Sources {
		checking.Go(func() {
			var opened connectors.Source
			var err error
			if source.File != nil {
				opened, err = c.openFile(source.File, nil)
			} else {
				opened, err = kafka.Open(ctx, kafka.Config{Brokers: c.brokers(source.Kafka.Connection), Topic: source.Kafka.Topic, Start: kafka.Latest})
			}
			if err == nil {
				err = opened.Close()
			}
			if err != nil {
				checks[i] = fmt.Errorf("%s: %w", source.Name, err)
			}
		})
	}
	if plan.Target.Kind == planner.ClickHouse {
		config, err := c.target(plan)
		if err == nil {
			err = clickhouse.Check(ctx, config)
		}
		checks[len(plan.Sources)] = err
	}
	checking.Wait()
	if i := slices.IndexFunc(checks, IsUsageError); i >= 0 {
		return checks[i]
	}
	return cmp.Or(checks...)
}

// clearGroup removes a plan's Kafka groups from the clusters that it reads.
func (c *connections) clearGroup(ctx context.Context, plan *planner.Plan) error {
	for i, source := range plan.Sources {
		if source.Kafka == nil {
			continue
		}
		if brokers := c.brokers(source.Kafka.Connection); len(brokers) > 0 {
			if err := kafka.ClearGroup(ctx, brokers, groupOf(plan, i)); err != nil {
				return err
			}
		}
	}
	return nil
}
