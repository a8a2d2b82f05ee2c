package planner

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"braid/column"
	"braid/parser"
)

// PartKind is a kind of place in a printed plan.
type PartKind int

// The kinds of part.
const (
	SourcePart PartKind = iota
	StagePart
	InputPart
	OutputPart
)

// Part names a place in a printed plan.
type Part struct {
	Kind PartKind
	// Index is in Plan.Sources for a source, and in Plan.Stages for a stage or its input.
	Index int
	// Side is an input's index in Stage.Inputs.
	Side int
}

func (p *Plan) String() string { return p.Explain(nil) }

// Explain prints the plan as a tree in which rows move upwards, from the sources
// to the target. Notes, which may be nil, gives more lines for a part.
func (p *Plan) Explain(notes func(Part) []string) string {
	if notes == nil {
		notes = func(Part) []string { return nil }
	}
	e := explainer{plan: p, notes: notes, shown: map[int]bool{}}
	var out strings.Builder
	e.output().write(&out, "", "")
	return out.String()
}

// branch is a part of the printed tree.
type branch struct {
	title    string
	lines    []string
	children []branch
}

func (b *branch) addf(format string, args ...any) {
	b.lines = append(b.lines, fmt.Sprintf(format, args...))
}

func (b *branch) addIfSet(label, value string) {
	if value != "" {
		b.addf("%s: %s", label, value)
	}
}

func (b branch) write(out *strings.Builder, first, indent string) {
	fmt.Fprintf(out, "%s%s\n", first, escapeUnprintable(b.title))
	rail := "│  "
	if len(b.children) == 0 {
		rail = "   "
	}
	for _, line := range b.lines {
		fmt.Fprintf(out, "%s%s%s\n", indent, rail, escapeUnprintable(line))
	}
	for i, child := range b.children {
		if i < len(b.children)-1 {
			child.write(out, indent+"├─ ", indent+"│  ")
		} else {
			child.write(out, indent+"└─ ", indent+"   ")
		}
	}
}

type explainer struct {
	plan  *Plan
	notes func(Part) []string
	// shown holds the sources that are already described.
	shown map[int]bool
}

func (e explainer) output() branch {
	p := e.plan
	b := branch{title: "query"}
	if p.Name != "" {
		b.title = fmt.Sprintf("pipeline %s into %s", parser.QuoteName(p.Name), describeTarget(p.Target))
	}
	b.addf("columns: %s", describeFields(p.Output.Columns))
	if p.Target.Kind == ClickHouse || p.Target.Kind == Kafka {
		b.describeDelivery(p)
	}
	b.describeDeadLetters(p.Options)
	if o := p.Options; o.MaxState > 0 && o.EvictState {
		b.addf("state: evicts the oldest rows above %s", humanize.IBytes(uint64(o.MaxState)))
	} else if o.MaxState > 0 {
		b.addf("state: fails above %s", humanize.IBytes(uint64(o.MaxState)))
	}
	if p.Name != "" && slices.ContainsFunc(p.Sources, func(s Source) bool { return s.Kafka != nil }) {
		b.addf("group: %s", p.Options.Group)
	}
	if p.Limit != nil {
		b.addf("limit: %d", *p.Limit)
	}
	return e.withFlow(b, p.Output, Part{Kind: OutputPart})
}

func (b *branch) describeDelivery(p *Plan) {
	t := p.Target
	if t.Kind == ClickHouse && t.Create.OrderBy == "" && t.OrderBy != "" {
		t.Create.OrderBy = parser.QuoteName(t.OrderBy)
	}
	if t.Kind == ClickHouse && p.Changing && !strings.Contains(t.Create.OrderBy, rowField.Name) {
		t.Create.OrderBy = strings.TrimPrefix(t.Create.OrderBy+", "+rowField.Name, ", ")
	}
	if t.Sides != nil {
		b.addf("view: %s", nameList(mapSlice(t.Sides.Columns, func(c SideColumn) string { return c.Name })))
		t.Create.OrderBy = nameList(t.Sides.Key) + ", _side, _row"
	}
	b.addIfSet("a new table is ordered by", t.Create.OrderBy)
	b.addIfSet("a new table is partitioned by", t.Create.PartitionBy)
	b.addIfSet("a new table's ttl", t.Create.TTL)
	b.addIfSet("key", nameList(mapSlice(t.Key, func(i int) string { return p.Output.Columns[i].Name })))
	delivery := "exactly once"
	if p.Options.AtLeastOnce {
		delivery = "at least once"
	}
	b.addf("delivery: %s, every %d rows or %s", delivery, p.Options.BatchRows, parser.FormatSpan(p.Options.FlushInterval))
}

func (b *branch) describeDeadLetters(o Options) {
	var parts []string
	if o.MaxDeadLetterBytes != defaultDeadLetterBytes && o.MaxDeadLetterBytes > 0 {
		parts = append(parts, "up to "+humanize.IBytes(uint64(o.MaxDeadLetterBytes)))
	}
	if o.DeadLetters != nil {
		parts = append(parts, "copied to "+describeTarget(*o.DeadLetters))
	}
	if o.MaxErrorRate > 0 {
		parts = append(parts, fmt.Sprintf("fails above %.6g%% of records", 100*o.MaxErrorRate))
	}
	b.addIfSet("dead letters", strings.Join(parts, ", "))
}

func describeTarget(t Target) string {
	switch t.Kind {
	case Kafka:
		return parser.QuoteName(t.Connection) + "." + t.Topic
	case ClickHouse:
		parts := slices.DeleteFunc([]string{t.Connection, t.Database, t.Table}, func(s string) bool { return s == "" })
		return strings.Join(mapSlice(parts, parser.QuoteName), ".")
	}
	return string(t.Kind)
}

func describeFields(fields []column.Field) string {
	if len(fields) == 0 {
		return "none"
	}
	return strings.Join(mapSlice(fields, func(f column.Field) string {
		text := parser.QuoteName(f.Name) + " " + f.Type.String()
		if f.NotNull {
			text += " NOT NULL"
		}
		if f.Path != "" {
			text += " PATH " + quoteString(f.Path)
		}
		if f.Format != "" {
			text += " FORMAT " + quoteString(f.Format)
		}
		return text
	}), ", ")
}

func quoteString(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

// withFlow adds to b the flow that leads to it, last step first.
func (e explainer) withFlow(b branch, f Flow, part Part) branch {
	names := mapSlice(f.Columns, fieldName)
	for at, step := range slices.Backward(f.Steps) {
		if step.Unnest != nil {
			if element := e.widthBefore(f, at); element < len(names) && names[element] != "" {
				b.addf("unnest: %s AS %s", step.Unnest, parser.QuoteName(names[element]))
			} else {
				b.addf("unnest: %s", step.Unnest)
			}
			names = withNamesRead(names, step.Unnest)
			continue
		}
		if step.Filter != nil {
			b.addf("filter: %s", step.Filter)
			names = withNamesRead(names, step.Filter)
			continue
		}
		for i, value := range step.Project {
			if isVersion := e.plan.Changing && part.Kind == OutputPart && names[i] == versionField.Name; value.Op != OpColumn && !isVersion {
				b.addf("compute: %s AS %s", value, parser.QuoteName(names[i]))
			}
		}
		names = withNamesRead(nil, step.Project...)
	}
	b.lines = append(b.lines, e.notes(part)...)
	if f.FromStage {
		b.children = []branch{e.stage(f.From)}
	} else {
		b.children = []branch{e.source(f.From)}
	}
	return b
}

// widthBefore counts the columns that go into one of a flow's steps.
func (e explainer) widthBefore(f Flow, step int) (width int) {
	if f.FromStage {
		width = len(e.plan.Stages[f.From].Columns())
	} else {
		width = len(e.plan.Sources[f.From].Fields) // not a table, as only streams are unnested
	}
	for _, s := range f.Steps[:step] {
		if s.Unnest != nil {
			width++
		} else if s.Filter == nil {
			width = len(s.Project)
		}
	}
	return width
}

// withNamesRead adds the names by which exprs read columns. Between two steps,
// that is the only place where a plan has them.
func withNamesRead(names []string, exprs ...*Expr) []string {
	for _, e := range exprs {
		visitColumns(e, func(c *Expr) {
			for len(names) <= c.Column {
				names = append(names, "")
			}
			if names[c.Column] == "" {
				names[c.Column] = c.Name
			}
		})
	}
	return names
}

func (e explainer) stage(index int) branch {
	s := e.plan.Stages[index]
	var b branch
	sides := []string{"left", "right"}
	switch {
	case s.Join != nil:
		b = describeJoin(s.ID, s.Join)
	case s.Changes:
		b.title, sides = s.ID+": the old and the new row of each key", []string{"input"}
	default:
		b.title, sides = fmt.Sprintf("%s: within %s", s.ID, parser.FormatSpan(s.Deduplicate.Within)), []string{"input"}
	}
	b.addf("shards: %d", e.plan.Options.Shards)
	b.lines = append(b.lines, e.notes(Part{Kind: StagePart, Index: index})...)

	for side, in := range s.Inputs {
		names := mapSlice(in.Flow.Columns, fieldName)
		input := branch{title: sides[side] + ": " + in.Name}
		input.addf("key: %s", strings.Join(mapSlice(in.Key, func(i int) string { return names[i] }), ", "))
		input.addf("columns: %s", strings.Join(names, ", "))
		b.children = append(b.children, e.withFlow(input, in.Flow, Part{Kind: InputPart, Index: index, Side: side}))
	}
	return b
}

func describeJoin(id string, j *Join) branch {
	kind := parser.Inner
	switch {
	case j.KeepLeft && j.KeepRight:
		kind = parser.Full
	case j.KeepLeft:
		kind = parser.Left
	case j.KeepRight:
		kind = parser.Right
	}
	back, ahead := parser.FormatSpan(j.Back), parser.FormatSpan(j.Ahead)
	window := fmt.Sprintf("from %s before to %s after", back, ahead)
	if j.Back == j.Ahead {
		window = "within " + ahead
	}
	pairs := map[JoinForm]string{
		WindowJoin:      "every pair " + window,
		TumblingJoin:    "every pair in a tumbling window of " + ahead,
		LatestJoin:      "the latest right row " + window,
		VersionedJoin:   "the table's row as of the left row's time",
		CurrentJoin:     "the table's current row",
		TableJoin:       "every pair, kept current",
		DestinationJoin: "both sides written under the join key, for a view to pair",
	}[j.Form]

	b := branch{title: fmt.Sprintf("%s: %s, %s", id, kind, pairs)}
	if (j.Form == VersionedJoin || j.Form == CurrentJoin) && j.Ahead > 0 {
		b.addf("waits for a missing key: %s", ahead)
	}
	if j.TTL > 0 {
		b.addf("ttl: %s", parser.FormatSpan(j.TTL))
	}
	if j.Condition != nil {
		b.addf("condition: %s", j.Condition)
	}
	return b
}
