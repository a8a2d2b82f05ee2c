package planner

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"braid/column"
	"braid/parser"
)

// Change is what it takes for one plan to go on from another's state.
type Change struct {
	// Reset says why the state does not fit, or is empty.
	Reset string
	// Notes say, a sentence each, how the rows around the switch differ from those that
	// the new plan would have given had it always run.
	Notes []string

	// inputs and output have the layouts that are replaced, and nil for those that stay.
	inputs [][2]Layout
	output Layout
	reread []bool
}

// Compare says whether next can take over the state that old has written.
func Compare(old, next *Plan) Change {
	c := &comparison{old: old, next: next}
	if old.OverTables() || next.OverTables() {
		regrouped := *old
		if regrouped.Options.Group = next.Options.Group; regrouped.Fingerprint() != next.Fingerprint() {
			return Change{Reset: "its target holds the rows of the old query, which the new one could not take back"}
		}
		c.compareOptions()
		return c.Change
	}
	c.was, c.is = old.lineages(), next.lineages()
	if reason := c.misfit(); reason != "" {
		return Change{Reset: reason}
	}
	c.inputs, c.reread = make([][2]Layout, len(next.Stages)), make([]bool, len(next.Sources))
	for i := range next.Stages {
		c.compareStage(i)
	}
	c.compareOutput()
	c.compareOptions()
	return c.Change
}

type comparison struct {
	Change
	old, next *Plan
	was, is   [][]lineage
}

func (c *comparison) notef(format string, args ...any) {
	if note := fmt.Sprintf(format, args...); !slices.Contains(c.Notes, note) {
		c.Notes = append(c.Notes, note)
	}
}

// misfit gives the first reason for a reset.
func (c *comparison) misfit() string {
	old, next := c.old, c.next
	stageID := func(s Stage) string { return s.ID }
	if was, is := mapSlice(old.Stages, stageID), mapSlice(next.Stages, stageID); !slices.Equal(was, is) {
		return fmt.Sprintf("its state is that of %s, and it would have %s", listOr(was, "no join"), listOr(is, "no join"))
	}
	if len(old.Sources) != len(next.Sources) {
		return fmt.Sprintf("it reads %d sources, and would read %d", len(old.Sources), len(next.Sources))
	}
	if len(next.Stages) > 0 && old.Options.Shards != next.Options.Shards {
		return fmt.Sprintf("its state is split into %d shards, not %d", old.Options.Shards, next.Options.Shards)
	}
	for i := range next.Sources {
		if reason := sourceMisfit(&old.Sources[i], &next.Sources[i], len(next.Stages) > 0); reason != "" {
			return reason
		}
	}
	for i := range next.Stages {
		if reason := c.stageMisfit(i); reason != "" {
			return reason
		}
	}
	return ""
}

func listOr(items []string, none string) string { return cmp.Or(strings.Join(items, ", "), none) }

func sourceMisfit(old, next *Source, holdsRows bool) string {
	name := parser.QuoteName(next.Name)
	switch {
	case (old.Table == nil) != (next.Table == nil):
		return fmt.Sprintf("%s changes between a stream and a table", name)
	case holdsRows && old.timeLineage() != next.timeLineage() && (old.Table != nil || old.Time.Kind != Untimed):
		return fmt.Sprintf("%s takes its time from elsewhere, and the rows held have the old one", name)
	case old.place() != next.place():
		return fmt.Sprintf("its positions are in %s, and %s would read %s", old.place(), name, next.place())
	}
	return ""
}

func (s *Source) timeLineage() string {
	if s.Time.Kind != ColumnTime {
		return string(s.Time.Kind)
	}
	// Times are held in nanoseconds, whatever the column's precision or format.
	timed := *s
	timed.Fields = slices.Clone(s.Fields)
	timed.Fields[s.Time.Column].Type, timed.Fields[s.Time.Column].Format = column.Type{}, ""
	return timed.lineage().columns[s.Time.Column]
}

func (c *comparison) stageMisfit(i int) string {
	old, next := &c.old.Stages[i], &c.next.Stages[i]
	if was, is := old.Join, next.Join; was != nil && (was.Form != is.Form || was.KeepLeft != is.KeepLeft || was.KeepRight != is.KeepRight) {
		return fmt.Sprintf("the kind of %s changes from %s to %s", next.ID, joinKind(was), joinKind(is))
	}
	for side := range next.Inputs {
		was, is := &old.Inputs[side], &next.Inputs[side]
		if was.Flow.From != is.Flow.From || was.Flow.FromStage != is.Flow.FromStage {
			return fmt.Sprintf("%s holds rows of %s, and would take those of %s", next.ID, was.Name, is.Name)
		}
		if !slices.Equal(pick(c.was[i][side].columns, was.Key), pick(c.is[i][side].columns, is.Key)) {
			wasKey, isKey := was.keyNames(), is.keyNames()
			if wasKey == isKey {
				return fmt.Sprintf("%s holds the rows of %s by a key whose type or expression would change", next.ID, is.Name)
			}
			return fmt.Sprintf("%s holds the rows of %s by the key (%s), not (%s)", next.ID, is.Name, wasKey, isKey)
		}
	}
	return ""
}

func (in *Input) keyNames() string {
	return strings.Join(mapSlice(pick(in.Flow.Columns, in.Key), fieldName), ", ")
}

func joinKind(j *Join) string {
	_, kind, _ := strings.Cut(describeJoin("", j).title, ": ")
	return "(" + kind + ")"
}

func pick[T any](from []T, indexes []int) []T {
	return mapSlice(indexes, func(i int) T { return from[i] })
}

// Holding is how long past the watermark a stage may hold the rows of a side that is a stream.
func (s *Stage) Holding(side int) time.Duration {
	switch j := s.Join; {
	case s.Deduplicate != nil:
		return s.Deduplicate.Within
	case j == nil:
		return 0
	case side == 0 || j.Form == TumblingJoin:
		return j.Ahead
	default:
		return j.Back
	}
}

// isSought reports whether a side's rows are held for the other side's to find.
func (s *Stage) isSought(side int) bool {
	return s.Join != nil && (side == 1 || s.Join.Form == WindowJoin || s.Join.Form == TumblingJoin)
}

// holdsValues reports whether a stage stores more of a side's rows than their keys.
func (s *Stage) holdsValues(side int) bool {
	if s.Join == nil {
		return s.Inputs[0].Flow.FromStage
	}
	return s.Join.Form != CurrentJoin || side == 1 || s.Join.Ahead > 0
}

func (c *comparison) compareStage(i int) {
	old, next := &c.old.Stages[i], &c.next.Stages[i]
	for side := range next.Inputs {
		was, is := &old.Inputs[side], &next.Inputs[side]
		m := matchColumns(
			pick(was.Flow.Columns, was.Values()), pick(c.was[i][side].columns, was.Values()),
			pick(is.Flow.Columns, is.Values()), pick(c.is[i][side].columns, is.Values()))
		c.inputs[i][side] = m.replaced()
		if side == 1 && (next.Join.Form == CurrentJoin || next.Join.Form == VersionedJoin) {
			c.compareTable(i, m)
		} else {
			c.compareStream(i, side, m)
		}
	}
}

func (c *comparison) compareStream(i, side int, m match) {
	old, next := &c.old.Stages[i], &c.next.Stages[i]
	name := next.Inputs[side].Name
	held, span, sought := old.Holding(side), next.Holding(side), next.isSought(side)
	if retiled := next.Join != nil && next.Join.Form == TumblingJoin && span != held; retiled || span > held && (sought || next.Join == nil) {
		c.notef("%s held rows of %s for %s, so for up to %s after the change it misses older ones", next.ID, name, parser.FormatSpan(held), parser.FormatSpan(span))
	}
	if !old.holdsValues(side) {
		return
	}
	rows := fmt.Sprintf("the rows of %s that %s already holds", name, next.ID)
	if span > 0 && next.Join != nil {
		rows += ", for up to " + parser.FormatSpan(span) + ","
	}
	if len(m.lacking) > 0 {
		c.notef("%s give NULL for %s", rows, strings.Join(m.lacking, ", "))
	}
	if len(m.stale) > 0 {
		c.notef("%s keep the old value of %s", rows, strings.Join(m.stale, ", "))
	}
	was, is := c.was[i][side].conditions, c.is[i][side].conditions
	if added := missingFrom(was, is); added != "" {
		c.notef("%s are not checked against %s", rows, added)
	}
	if removed := missingFrom(is, was); removed != "" && sought {
		c.notef("rows of %s that failed %s were never stored, so for up to %s after the change %s misses their pairs",
			name, removed, parser.FormatSpan(span), next.ID)
	}
}

// missingFrom spells the conditions of all that some lacks.
func missingFrom(some, all map[string]string) string {
	all = maps.Clone(all)
	maps.DeleteFunc(all, func(digest, _ string) bool { return some[digest] != "" })
	return strings.Join(slices.Sorted(maps.Values(all)), " AND ")
}

// compareTable has a lookup table read again wherever its stored rows may differ from
// those that the new plan would have stored.
func (c *comparison) compareTable(i int, m match) {
	old, next := c.old.Stages[i].Join, c.next.Stages[i].Join
	source := c.next.Stages[i].Inputs[1].Flow.From
	was, is := &c.old.Sources[source], &c.next.Sources[source]
	deleted := c.next.Stages[i].Inputs[1].Flow.Columns[next.Deleted].Name
	unfilled := slices.DeleteFunc(slices.Concat(m.lacking, m.stale), func(name string) bool { return name == deleted })
	var why string
	switch {
	case len(unfilled) > 0:
		why = "to fill " + strings.Join(unfilled, ", ")
	case c.was[i][1].columns[old.Deleted] != c.is[i][1].columns[next.Deleted]:
		why = "to apply its new filter"
	case old.TTL != 0 && (next.TTL == 0 || next.TTL > old.TTL):
		why = "to bring back the rows within its new ttl"
	case is.File != nil && was.File.Path != is.File.Path:
		why = "from its new file"
	case is.File != nil && (was.File.Refresh == 0) != (is.File.Refresh == 0):
		why = "since refresh is turned on or off"
	case is.File != nil && !reflect.DeepEqual(formatMeaning(was.Format), formatMeaning(is.Format)):
		why = "in its new format"
	case (was.Format.Debezium || is.Format.Debezium) && (was.Format.Debezium != is.Format.Debezium || !slices.Equal(was.lineage().columns, is.lineage().columns)):
		why = "to follow its changes with the new columns"
	default:
		return
	}
	c.reread[source] = true
	c.notef("the table %s is read again %s, and the streams wait for that", parser.QuoteName(is.Name), why)
}

func (c *comparison) compareOutput() {
	old, next := c.old, c.next
	byName := func(fields []column.Field) []string {
		return mapSlice(fields, func(f column.Field) string { return digest(nameKey(f.Name), f.Type) })
	}
	c.output = matchColumns(old.Output.Columns, byName(old.Output.Columns), next.Output.Columns, byName(next.Output.Columns)).replaced()
	if was, is := describeTarget(old.Target), describeTarget(next.Target); was != is {
		c.notef("%s gets the rows from the change on, and %s keeps those before it", is, was)
	}
}

// compareOptions tells of those that do less than whoever edits them may expect.
func (c *comparison) compareOptions() {
	old, next := c.old, c.next
	for i, source := range next.Sources {
		if was, is := old.Sources[i].Kafka, source.Kafka; is != nil && (was.Start != is.Start || !was.StartTime.Equal(is.StartTime)) {
			c.notef("%s goes on from its positions, and its new start counts only after a reset", parser.QuoteName(source.Name))
		}
	}
	if target := describeTarget(next.Target); old.Target.Create != next.Target.Create && describeTarget(old.Target) == target {
		c.notef("order_by, partition_by and ttl count only when %s is created, and do not alter it", target)
	}
	if old.Options.Group != next.Options.Group && slices.ContainsFunc(next.Sources, func(s Source) bool { return s.Kafka != nil }) {
		c.notef("positions are copied to the group %s, and %s is left as it is", next.Options.Group, old.Options.Group)
	}
}

// match is how the stored values of a row serve a new plan.
type match struct {
	layout Layout
	// lacking names the columns that they do not have, and stale those that they have as
	// the old plan computed them.
	lacking, stale []string
}

// matchColumns goes by lineage, and then by name.
func matchColumns(old []column.Field, was []string, next []column.Field, is []string) match {
	m := match{layout: make(Layout, len(old))}
	for i := range m.layout {
		m.layout[i] = Dropped
	}
	take := func(place int, fits func(i int) bool) bool {
		for i := range old {
			if m.layout[i] == Dropped && fits(i) {
				m.layout[i] = place
				return true
			}
		}
		return false
	}
	for place := range next {
		take(place, func(i int) bool { return was[i] == is[place] })
	}
	for place, f := range next {
		switch {
		case slices.Contains(m.layout, place):
		case take(place, func(i int) bool { return sameName(old[i].Name, f.Name) && holdsAsItIs(f.Type, old[i].Type) }):
			m.stale = append(m.stale, f.Name)
		default:
			m.lacking = append(m.lacking, f.Name)
		}
	}
	return m
}

// replaced gives nil where rows are laid out as before.
func (m match) replaced() Layout {
	for i, place := range m.layout {
		if place != i {
			return m.layout
		}
	}
	if len(m.lacking) > 0 {
		return m.layout
	}
	return nil
}

// holdsAsItIs reports whether the stored bytes of any narrow value are the same value of wide.
func holdsAsItIs(wide, narrow column.Type) bool {
	w, n := wide.Kind, narrow.Kind
	switch {
	case w.IsInteger() && n.IsInteger() && w != n:
		return w.Bits() > n.Bits() && (w.IsSigned() || n.IsUnsigned())
	case w == column.Decimal && n == column.Decimal:
		return wide.Scale == narrow.Scale && wide.Precision >= narrow.Precision
	}
	return wide == narrow || w == column.Float64 && n == column.Float32
}
