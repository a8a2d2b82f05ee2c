package exec

import (
	"slices"

	"braid/exec/nanos"
	"braid/exec/tuple"
	"braid/planner/plan"
)

// Nearly every row of a stream has a plain time that is neither late nor a leap. Runs of such rows
// are timed in tight loops, and fillTrailer is left with the others.

// steadyRows has each row's event time and its record's timestamp, or nothing for a batch in which
// no row can be steady. A row that needs a closer look has the time nanos.Max.
type steadyRows struct{ times, stamps []int64 }

func (in *Intake) listSteadyRows() {
	s, planned := &in.steady, in.source.plan
	s.times = s.times[:0]
	if planned.Time.Kind != plan.ColumnTime || planned.Table != nil || in.failures.Len() > 0 {
		return
	}
	v, rows := in.rows.Columns[planned.Time.Column], len(in.origins)
	times, stamps := slices.Grow(s.times, rows)[:rows], slices.Grow(s.stamps[:0], rows)[:rows]
	unit := v.Type.NanosPerTick()
	mostTicks := uint64(furthestTime / 2 / unit)
	for row := range in.origins {
		o, ticks := &in.origins[row], v.Words[row]
		times[row], stamps[row] = ticks*unit, nanos.Min
		if o.Stamp >= 0 {
			stamps[row] = nanos.FromMillis(o.Stamp)
		}
		if uint64(ticks) > mostTicks || o.Order != 0 || o.removes() || v.IsNull(row) {
			times[row] = nanos.Max
		}
	}
	s.times, s.stamps = times, stamps
}

// takeSteadyRows times and accepts the steady rows from one on, and returns the first that is not.
func (in *Intake) takeSteadyRows(from int) (end int) {
	s := &in.steady
	if from >= len(s.times) {
		return from
	}
	end = from + in.partition.time.TakeSteady(s.times[from:], s.stamps[from:])
	t, whole := tuple.SystemOf(in.rows), tuple.OriginOf(in.source.plan.ID, in.partition.id, 0)
	t.Time.Words = append(t.Time.Words, s.times[from:end]...)
	origins, offsets, lateEnds, accepted := t.Origin.Words, t.Offset.Words, t.Late.Offsets, in.accepted
	for row := from; row < end; row++ {
		o, origin := &in.origins[row], whole
		if o.event != 0 {
			origin = tuple.OriginOf(in.source.plan.ID, in.partition.id, o.event)
		}
		origins, offsets = append(origins, origin), append(offsets, o.Offset)
		lateEnds, accepted = append(lateEnds, uint32(len(t.Late.Data))), append(accepted, int32(row))
	}
	t.Origin.Words, t.Offset.Words, t.Late.Offsets, in.accepted = origins, offsets, lateEnds, accepted
	return end
}
