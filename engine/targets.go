package engine

import (
	"cmp"
	"context"
	"fmt"

	"braid/column"
	"braid/connectors"
	"braid/connectors/clickhouse"
	"braid/connectors/kafka"
	"braid/connectors/stdout"
	"braid/planner"
)

// destination is a target and what is written to it: a pipeline's result, or the
// copies of its dead letters.
type destination struct {
	planner.Target
	columns     []column.Field
	atLeastOnce bool
	letters     bool
	// changing is set for a changing result. fresh says that its state has written no row.
	changing, fresh bool
}

func destinationsOf(plan *planner.Plan) []destination {
	all := []destination{{Target: plan.Target, columns: plan.Output.Columns, atLeastOnce: plan.Options.AtLeastOnce, changing: plan.Changing}}
	if copies := plan.Options.DeadLetters; copies != nil {
		to := destination{Target: *copies, columns: planner.DeadLetterFields, atLeastOnce: plan.Options.AtLeastOnce, letters: true}
		to.OrderBy = "time"
		all = append(all, to)
	}
	return all
}

func (c *connections) openSink(ctx context.Context, p *pipeline, to destination) (connectors.Sink, error) {
	switch to.Kind {
	case planner.Stdout:
		return stdout.New(c.stdout, to.columns), nil
	case planner.Discard:
		return stdout.Discard(), nil
	case planner.Kafka:
		config, err := c.kafkaSink(to, p.state.ID())
		if err != nil {
			return nil, err
		}
		delivered := p.state.Outbox().DeliveredRows
		if config.Shared = p.shift != nil; config.Shared && p.state.Slot() == 0 {
			delivered -= p.shift.rollout.Written // under another ID
		}
		config.Delivered = !to.letters && delivered > 0
		return kafka.OpenSink(ctx, config)
	}
	outbox := p.state.Outbox()
	to.fresh = outbox.DeliveredRows+outbox.PendingRows+outbox.SetAsideRows == 0 && p.shift == nil // a cluster checks that once, at its start
	config, err := c.clickHouseSink(to)
	if err != nil {
		return nil, err
	}
	if p.shift != nil {
		config.Writers = p.shift.Workers
	}
	config.Notify = func(message string) { p.monitor.notify(false, "%s", message) }
	config.Warn, config.Forget = p.monitor.warn, p.orders.forget
	config.SaveMemo = func(memo clickhouse.Memo) error { return p.state.SaveMemo(to.letters, memo) }
	if err := p.state.LoadMemo(to.letters, &config.Memo); err != nil {
		return nil, err
	}
	if p.shift != nil {
		config.Memo.Unsent = "" // a slot's memo is committed only after the insert that ends this
	}
	return clickhouse.Open(ctx, config)
}

// checkSink reports what openSink would refuse, and changes nothing.
func (c *connections) checkSink(ctx context.Context, to destination) error {
	switch to.Kind {
	case planner.Kafka:
		config, err := c.kafkaSink(to, "check")
		if err != nil {
			return err
		}
		return kafka.CheckSink(ctx, config)
	case planner.ClickHouse:
		config, err := c.clickHouseSink(to)
		if err != nil {
			return err
		}
		return clickhouse.Check(ctx, config)
	}
	return nil
}

func (c *connections) clickHouseSink(to destination) (clickhouse.Config, error) {
	config, err := c.clickHouse(to.Connection)
	config.Database, config.Table = cmp.Or(to.Database, config.Database), to.Table
	config.Columns, config.OrderBy, config.Create = to.columns, to.OrderBy, clickhouse.TableOptions(to.Create)
	config.AtLeastOnce, config.FixTarget = to.atLeastOnce, c.config.FixTarget
	if to.changing {
		config.Changes = &clickhouse.Changes{View: to.Table + currentSuffix, Fresh: to.fresh}
	} else if to.Sides != nil {
		config.Table += sidesSuffix
		config.Changes = &clickhouse.Changes{View: to.Table, Fresh: to.fresh, Sides: sidesOf(to.Sides)}
	}
	return config, err
}

func (c *connections) kafkaSink(to destination, stateID string) (config kafka.SinkConfig, err error) {
	config = kafka.SinkConfig{Topic: to.Topic, Columns: to.columns, Key: to.Key, Changes: to.changing, ID: stateID, AtLeastOnce: to.atLeastOnce}
	if c.peers != nil && c.peers.Owns(to.Topic) {
		return config, connectors.Misconfigured(fmt.Errorf("the topic %q has a name that the cluster keeps for its own; write to another", to.Topic))
	}
	if to.letters {
		config.ID += "-letters"
	}
	config.Brokers, config.Security, err = c.kafka(to.Connection)
	return config, err
}
