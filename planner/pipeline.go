package planner

import (
	"time"

	"braid/parser"
)

const (
	defaultBatchRows       = 100_000
	maxBatchRows           = 100_000_000
	defaultShards          = 16
	maxShards              = 256
	defaultDeadLetterBytes = 256 << 20
	pipelineFlushInterval  = time.Second
	// A person is watching a bare query.
	queryFlushInterval = 100 * time.Millisecond
)

var pipelineOptions = optionNames{
	owner: "a pipeline",
	known: []string{
		"batch_rows", "flush_interval", "delivery", "shards", "group", "order_by", "partition_by", "ttl", "key",
		"max_error_rate", "max_dead_letters", "dead_letters", "state", "max_state", "on_state_limit",
	},
}

// PlanQuery plans a bare query, whose rows go to standard output.
func (c *Catalog) PlanQuery(q *parser.Query) (*Plan, error) {
	plan, err := newBinder(c).planRows(q, Target{Kind: Stdout})
	if err != nil {
		return nil, err
	}
	plan.Options = Options{
		BatchRows: defaultBatchRows, FlushInterval: queryFlushInterval, Shards: defaultShards, MaxDeadLetterBytes: defaultDeadLetterBytes,
	}
	if q.Limit != nil {
		plan.Limit = new(q.Limit.Rows)
	}
	return plan, nil
}

// PlanPipeline plans a CREATE PIPELINE. It leaves the catalog as it is.
func (c *Catalog) PlanPipeline(s *parser.CreatePipeline) (*Plan, error) {
	if err := refuseLimit(s.Query); err != nil {
		return nil, err
	}
	target, err := c.target(s.Target)
	if err != nil {
		return nil, err
	}
	b := newBinder(c)
	plan, err := b.planRows(s.Query, target)
	if err != nil {
		return nil, err
	}
	if b.deadLetters != nil {
		return nil, b.deadLetters.Errorf("a pipeline cannot read %s", DeadLettersName).
			Hintf("run the SELECT by itself, or give the pipeline that rejects them dead_letters = 'connection.table'")
	}
	if err := plan.refuseLoop(s.Target[0].Pos, target); err != nil {
		return nil, err
	}
	plan.Name = s.Name.Text
	options := readOptions(s.Options, pipelineOptions)
	plan.Options = Options{
		BatchRows:     options.count("batch_rows", defaultBatchRows, maxBatchRows),
		FlushInterval: options.span("flush_interval", pipelineFlushInterval),
		AtLeastOnce:   options.choice("delivery", "exactly_once", "at_least_once") == "at_least_once",
		Shards:        options.count("shards", defaultShards, maxShards),
		Group:         options.text("group", "braid-"+nameKey(plan.Name)),

		MaxState:   options.size("max_state", 0),
		EvictState: options.choice("on_state_limit", "fail", "evict") == "evict",

		MaxErrorRate:       options.share("max_error_rate"),
		MaxDeadLetterBytes: options.size("max_dead_letters", defaultDeadLetterBytes),
		DeadLetters:        c.deadLetterTarget(plan, options),
	}
	if stages := len(plan.Stages); stages*plan.Options.Shards > maxTasks && options.has("shards") {
		options.fail(options.given["shards"].Name.Errorf("the pipeline's %d steps with state would have more than %d shards in all", stages, maxTasks).
			Hintf("set shards to %d or less", maxTasks/stages))
	}
	inDestination := options.choice("state", "local", "destination") == "destination"
	if inDestination {
		options.refuse("state = 'destination'", "remove it: the table is laid out by the join key", "order_by", "partition_by", "ttl")
	}
	options.require("on_state_limit", "max_state")
	if plan.Options.EvictState && plan.OverTables() {
		options.refuse("a changing result", "remove it: without all its rows, braid could not take back what it has written", "on_state_limit")
	}
	plan.readTargetOptions(options)
	if options.err != nil {
		return nil, options.err
	}
	if !inDestination {
		return plan, nil
	}
	sides, err := c.planDestination(s.Query, plan, options.given["state"].Name.Pos)
	if err != nil {
		return nil, err
	}
	sides.Name, sides.Options = plan.Name, plan.Options
	return sides, nil
}

// AsQuery returns a plan that shows p's rows as a bare query would.
func (p *Plan) AsQuery() *Plan {
	query := *p.Shown()
	query.Target, query.Options.FlushInterval, query.Options.DeadLetters = Target{Kind: Stdout}, queryFlushInterval, nil
	return &query
}

// planRows plans the way of the rows from their sources to the target.
func (b *binder) planRows(q *parser.Query, target Target) (*Plan, error) {
	r, err := b.query(q)
	if err != nil {
		return nil, err
	}
	for _, v := range r.scope.columns {
		switch {
		case v.unnamed != nil && target.Kind == ClickHouse:
			return nil, v.unnamed.Errorf("this expression needs a name, as columns go to ClickHouse by name").
				Hintf("add AS and the name of the table's column")
		case v.unnamed != nil && target.Kind == Kafka:
			return nil, v.unnamed.Errorf("this expression needs a name, as each column is a field of the record").
				Hintf("add AS and the name of the field")
		}
	}
	plan := &Plan{Target: target}
	plan.Target.OrderBy, _ = r.nameOf(r.timeColumn)
	if plan.Changing = r.changes != nil; plan.Changing {
		if plan.Target.OrderBy == "" {
			plan.Target.OrderBy, _ = r.nameOf(r.changes.sortBy)
		}
		if err := b.addChangeFields(q, r); err != nil {
			return nil, err
		}
	}
	b.layOut(plan, r)
	return plan, nil
}
