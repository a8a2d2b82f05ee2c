package exec

import (
	"fmt"
	"slices"

	"github.com/zeebo/xxh3"

	"braid/column"
	"braid/exec/feed"
	"braid/exec/nanos"
	"braid/exec/timing"
	"braid/planner/plan"
)

// clockDigest is a feed.Order's Clock. It changes with anything that could give a record another time.
func clockDigest(s *plan.Source) uint64 {
	if s.Time.Kind != plan.ColumnTime {
		return 1
	}
	text, needed := s.Format.TimeZone, []int{s.Time.Column}
	for _, d := range slices.Backward(s.Derived) {
		if slices.Contains(needed, d.Field) {
			text, needed = text+fmt.Sprint(d.Metadata, d.Value), append(needed, d.Value.Columns()...)
		}
	}
	for _, i := range needed {
		f := &s.Fields[i]
		text += fmt.Sprint(f.Name, f.Type, f.Path, f.Format, f.InKey)
	}
	return xxh3.HashString(text) | 1
}

// newOrder gives one that begins at an offset, from which on so many rows have been read.
func (p *Partition) newOrder(offset int64, rows int) feed.Order {
	s := &p.summary
	return feed.Order{Clock: p.source.clock, Since: offset, SinceStamp: max(s.HighestStamp, 0), FromStart: s.Read-s.Skipped <= int64(rows)}
}

// noteOrder adds the batch to its partition's feed.Order. Rejected rows count too, since later SQL
// may take them. Of a table it notes only where reading began.
func (in *Intake) noteOrder() {
	planned, s := in.source.plan, &in.partition.summary
	if !planned.Origin.Unbounded || in.dataflow.Retrying && s.Order.Clock != in.source.clock {
		return
	}
	if s.Order.Clock != in.source.clock {
		s.Order = in.partition.newOrder(in.origins[0].Offset, len(in.origins))
	}
	if planned.Table != nil {
		return
	}
	var times *column.Vector
	var unit int64
	if planned.Time.Kind == plan.ColumnTime {
		times = in.rows.Columns[planned.Time.Column]
		unit = times.Type.NanosPerTick()
		if len(times.Nulls) == 0 && !in.dataflow.Retrying && s.Order.NoteIfNear(times.Words, unit) {
			return
		}
	}
	for row := range in.origins {
		o := &in.origins[row]
		t := nanos.FromMillis(o.Stamp)
		clock := t
		if clock < timing.EarliestClock {
			clock = in.dataflow.Wall
		}
		if times != nil {
			if times.IsNull(row) {
				continue
			}
			t = times.Words[row] * unit
		}
		if in.dataflow.Retrying {
			s.Order.NoteRetried(t, o.Offset)
		} else {
			s.Order.Note(t, o.Offset, clock)
		}
	}
}
