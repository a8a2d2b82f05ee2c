package planner

import (
	"slices"
	"strings"

	"braid/parser"
)

func (c *Catalog) target(name []parser.Name) (Target, error) {
	const forms = "write INTO clickhouse.table, clickhouse.database.table, kafka.topic, stdout or discard"
	if len(name) > 1 {
		return c.remoteTarget(name[0], name[1:], forms)
	}
	kind := TargetKind(nameKey(name[0].Text))
	if kind != Stdout && kind != Discard {
		return Target{}, name[0].Errorf("unknown target %q", name[0].Text).Hintf(forms)
	}
	return Target{Kind: kind}, nil
}

// remoteTarget is a table or a topic. forms is the hint for a name of the wrong shape.
func (c *Catalog) remoteTarget(connection parser.Name, rest []parser.Name, forms string) (Target, error) {
	conn, err := c.connection(connection)
	if err != nil {
		return Target{}, err
	}
	parts := mapSlice(rest, func(part parser.Name) string { return part.Text })
	if conn.System == KafkaSystem {
		topic := strings.Join(parts, ".")
		if !isTopicName(topic) {
			return Target{}, rest[0].Errorf("%q cannot be the name of a Kafka topic", topic).
				Hintf("write a name of up to 249 letters, digits, dots, dashes and underscores")
		}
		return Target{Kind: Kafka, Connection: conn.Name, Topic: topic}, nil
	}
	if len(rest) > 2 {
		return Target{}, rest[2].Errorf("the name of a ClickHouse table has too many parts").Hintf("%s", forms)
	}
	target := Target{Kind: ClickHouse, Connection: conn.Name, Table: parts[len(parts)-1]}
	if len(parts) == 2 {
		target.Database = parts[0]
	}
	return target, nil
}

// readTargetOptions reads those that only one kind of target takes.
func (p *Plan) readTargetOptions(options *optionList) {
	t := &p.Target
	if t.Kind != ClickHouse {
		options.refuse(describeTarget(*t), "remove it: it is for a table that braid creates in ClickHouse", "order_by", "partition_by", "ttl")
	}
	t.Create = TableOptions{OrderBy: options.text("order_by", ""), PartitionBy: options.text("partition_by", ""), TTL: options.text("ttl", "")}
	if t.Kind != Kafka {
		options.refuse(describeTarget(*t), "remove it: it is for the records of a Kafka topic", "key")
	}
	if t.Kind == Kafka && p.Changing {
		options.refuse("a query over tables", "remove it: each record's key is its _row, which alone is sure to be unique and in order", "key")
		t.Key = []int{indexOfField(p.Output.Columns, rowField.Name)}
		return
	}
	key, given := options.given["key"]
	if !given {
		return
	}
	for name := range strings.SplitSeq(options.text("key", ""), ",") {
		name = unquoteName(name)
		switch i := indexOfField(p.Output.Columns, name); {
		case i < 0:
			options.fail(suggestName(key.ValuePos.Errorf("the result has no column %q", name), name, "columns", mapSlice(p.Output.Columns, fieldName)))
		case slices.Contains(t.Key, i):
			options.fail(key.ValuePos.Errorf("%q is in the key twice", name).Hintf("remove one of them"))
		default:
			t.Key = append(t.Key, i)
		}
	}
}

// unquoteName reads a name that is written inside an option's value.
func unquoteName(text string) string { return strings.Trim(strings.TrimSpace(text), "\"`") }

// deadLetterParts splits the value of the dead_letters option at its dots.
func deadLetterParts(o parser.Option) []parser.Name {
	return mapSlice(strings.Split(o.Value, "."), func(part string) parser.Name { return parser.Name{Pos: o.ValuePos, Text: unquoteName(part)} })
}

// deadLetterTarget returns where a pipeline's dead letters are copied, or nil.
func (c *Catalog) deadLetterTarget(p *Plan, options *optionList) *Target {
	const forms = "write dead_letters = 'clickhouse.table', 'clickhouse.database.table' or 'kafka.topic'"
	o, given := options.given["dead_letters"]
	if !given {
		return nil
	}
	name := deadLetterParts(o)
	if len(name) < 2 || slices.ContainsFunc(name, func(part parser.Name) bool { return part.Text == "" }) {
		options.fail(o.ValuePos.Errorf("dead_letters cannot be %q", o.Value).Hintf(forms))
		return nil
	}
	target, err := c.remoteTarget(name[0], name[1:], forms)
	options.fail(err)
	options.fail(p.refuseLoop(o.ValuePos, target))
	if describeTarget(target) == describeTarget(p.Target) {
		options.fail(o.ValuePos.Errorf("dead letters cannot go to the pipeline's own target").Hintf("give them a table or topic of their own"))
	}
	return &target
}

// refuseLoop fails for a target that the plan also reads.
func (p *Plan) refuseLoop(at parser.Pos, t Target) error {
	for _, s := range p.Sources {
		// A lookup table's records make no rows, so it may be fed back.
		if t.Kind == Kafka && (s.Table == nil || p.Changing) && s.Kafka != nil && s.Kafka.Topic == t.Topic && sameName(s.Kafka.Connection, t.Connection) {
			return at.Errorf("the pipeline would read what it writes, as %q is the topic %s too", s.Name, t.Topic).Hintf("write to another topic")
		}
	}
	return nil
}

// CheckTarget refuses a pipeline that would share a target of changes with another. A
// _row does not say whose it is, so their rows would replace each other.
func (p *Plan) CheckTarget(at parser.Pos, others []*Plan) error {
	for _, other := range others {
		a, b := p.Target, other.Target
		if sameName(p.Name, other.Name) || a.Kind != b.Kind || !sameName(a.Connection, b.Connection) {
			continue
		}
		sameTable := a.Kind == ClickHouse && a.Database == b.Database && a.Table == b.Table
		sameTopic := a.Kind == Kafka && a.Topic == b.Topic
		if sameTable && (p.OverTables() || other.OverTables()) || sameTopic && p.Changing && other.Changing {
			return at.Errorf("the pipeline %q already writes into %s, and a changing result cannot share its target", other.Name, describeTarget(b)).
				Hintf("give each its own, since their rows would replace each other")
		}
	}
	return nil
}
