package planner

import (
	"time"

	"braid/parser"
)

const (
	defaultBatchRows      = 100_000
	maxBatchRows          = 100_000_000
	defaultShards         = 16
	maxShards             = 256
	pipelineFlushInterval = time.Second
	// A person is watching a bare query.
	queryFlushInterval = 100 * time.Millisecond
)

var pipelineOptions = optionNames{
	owner:       "a pipeline",
	known:       []string{"batch_rows", "flush_interval", "delivery", "shards", "group"},
	unsupported: []string{"max_state", "on_state_limit", "state", "order_by", "partition_by", "ttl"},
}

// PlanQuery plans a bare query, whose rows go to standard output.
func (c *Catalog) PlanQuery(q *parser.Query) (*Plan, error) {
	plan, err := c.planRows(q, Target{Kind: Stdout})
	if err != nil {
		return nil, err
	}
	plan.Options = Options{BatchRows: defaultBatchRows, FlushInterval: queryFlushInterval, Shards: defaultShards}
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
	target, err := c.target(s.Target[0], s.Target[1:])
	if err != nil {
		return nil, err
	}
	plan, err := c.planRows(s.Query, target)
	if err != nil {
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
	}
	if options.err != nil {
		return nil, options.err
	}
	return plan, nil
}

// AsQuery returns a plan that shows p's rows as a bare query would.
func (p *Plan) AsQuery() *Plan {
	query := *p
	query.Target, query.Options.FlushInterval = Target{Kind: Stdout}, queryFlushInterval
	return &query
}

// planRows plans the way of the rows from their sources to the target.
func (c *Catalog) planRows(q *parser.Query, target Target) (*Plan, error) {
	b := newBinder(c)
	r, err := b.query(q)
	if err != nil {
		return nil, err
	}
	if r.table != nil {
		return nil, q.From.Errorf("a query over the table %q alone is not supported yet", r.timedBy.Name).
			Hintf("join a stream to it, or declare it with CREATE STREAM to read its records as they come")
	}
	for _, v := range r.scope.columns {
		if v.unnamed != nil && target.Kind == ClickHouse {
			return nil, v.unnamed.Errorf("this expression needs a name, as columns go to ClickHouse by name").
				Hintf("add AS and the name of the table's column")
		}
	}
	plan := &Plan{Target: target}
	plan.Target.OrderBy, _ = r.nameOf(r.timeColumn)
	b.layOut(plan, r)
	return plan, nil
}

func (c *Catalog) target(first parser.Name, rest []parser.Name) (Target, error) {
	const forms = "write INTO clickhouse.table, clickhouse.database.table, stdout or discard"
	if len(rest) == 0 {
		kind := TargetKind(nameKey(first.Text))
		if kind != Stdout && kind != Discard {
			return Target{}, first.Errorf("unknown target %q", first.Text).Hintf(forms)
		}
		return Target{Kind: kind}, nil
	}
	conn, err := c.connection(first)
	switch {
	case err != nil:
		return Target{}, err
	case conn.System == KafkaSystem:
		return Target{}, first.Errorf("writing to Kafka is not supported yet").Hintf(forms)
	case len(rest) > 2:
		return Target{}, rest[2].Errorf("the name of a ClickHouse table has too many parts").Hintf(forms)
	}
	target := Target{Kind: ClickHouse, Connection: conn.Name, Table: rest[len(rest)-1].Text}
	if len(rest) == 2 {
		target.Database = rest[0].Text
	}
	return target, nil
}
