// Package deduplicate drops the rows that repeat a key within a span of time.
package deduplicate

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	"braid/column"
	"braid/exec/nanos"
	"braid/exec/operator"
	"braid/exec/rules"
	"braid/exec/state"
	"braid/exec/timing"
	"braid/exec/tuple"
	"braid/planner/plan"
)

// deduplicator drops a row when one that it kept has the same key and a time
// within the window. It holds only the keys and times of the rows it kept.
//
// Which copy is kept depends on the order of the rows. A source gives them as they
// were read, but another stage's shards give them in any order. Those rows wait, and
// are taken in an order that depends on the data alone.
type deduplicator struct {
	*operator.Env
	stored Summary
	state.Holders
	within time.Duration
	seen   *state.Log
	key    []byte
	kept   []int32

	// waiting is nil where the input is a source.
	waiting *state.Log
	// byTime is set where a stage before this one holds rows back. Otherwise each
	// Advance brings all the rows read so far, and they are taken as they were read.
	byTime bool
	due    []dueRow
}

type dueRow struct {
	state.PackedRow
	order tuple.Order
}

// Summary is what a shard stores beside its rows.
type Summary struct {
	*operator.Summary
	// Logs has that of the keys, and that of the rows that wait.
	Logs       [2]state.LogSummary `json:",omitzero"`
	Retention  retention           `json:",omitzero"`
	Duplicates int64               `json:",omitempty"`
}

// Open loads one shard.
func Open(env *operator.Env, planned *plan.Deduplicate) (_ operator.Operator, err error) {
	d := &deduplicator{Env: env, stored: Summary{Summary: &env.Summary}, within: planned.Within, byTime: env.Inputs[0].Delayed}
	if err := env.Open(&d.stored); err != nil {
		return nil, err
	}
	keys := env.NewPacker(0)
	keys.KeysOnly = true
	d.seen, err = env.OpenLog(0, &d.stored.Logs[0], keys, func(t int64) int64 { return nanos.Add(t, d.within) })
	d.Holders = append(d.Holders, d.seen)
	// Rows may still wait that came through a stage which a change has since removed.
	if err != nil || !env.Inputs[0].Unordered && d.stored.Logs[1].Open == 0 {
		return d, err
	}
	d.waiting, err = env.OpenLog(1, &d.stored.Logs[1], env.NewPacker(0), func(t int64) int64 { return t })
	d.Holders = append(d.Holders, d.waiting)
	return d, err
}

func (d *deduplicator) Push(_ int, batch *column.Batch, rows []int32, hashes []uint64) error {
	d.Summary.Sides[0].In += int64(len(rows))
	times := tuple.SystemOf(batch).Time.Words
	if d.waiting != nil {
		for _, row := range rows {
			if times[row] < d.stored.Retention.Taken {
				// Rows after it have been decided on, so another copy may have been kept in its place.
				d.NoteGap(times[row], nanos.Add(times[row], 2*d.within), state.Lateness(tuple.SystemOf(batch), int(row)))
			}
			d.waiting.Append(tuple.Ref{Batch: batch, Row: int(row)}, state.Entry{Hash: hashes[row], Time: times[row], Due: times[row]})
		}
		return nil
	}
	d.kept = d.kept[:0]
	d.seen.Warm(hashes, times, rows, state.Reach{Back: d.within, Ahead: d.within})
	for _, row := range rows {
		if kept, err := d.keeps(tuple.Ref{Batch: batch, Row: int(row)}, hashes[row], times[row]); err != nil {
			return err
		} else if kept {
			d.kept = append(d.kept, row)
		}
	}
	d.Out.Gather(batch, d.kept)
	return d.EmitIfFull()
}

// keeps decides on a row, and remembers it at once: the very next may be its copy.
func (d *deduplicator) keeps(at tuple.Ref, hash uint64, time int64) (bool, error) {
	key := d.seen.Packer.Key
	if key.HasNull(at) {
		return true, nil
	}
	first, last := nanos.Add(time, -d.within), nanos.Add(time, d.within)
	for h := range d.seen.Between(hash, &first, last) {
		d.key = key.Encode(d.key[:0], at)
		if h.IsOpenWith(d.key) {
			d.stored.Duplicates++
			return false, nil
		}
	}
	d.seen.Append(at, state.Entry{Hash: hash, Time: time, Due: last})
	if !d.GivenUp[0].Covers(hash, time) {
		return true, nil
	}
	// A copy may have been forgotten. Whether this row is kept decides on the next ones too.
	d.NoteGap(time, last, state.Lateness(tuple.SystemOf(at.Batch), at.Row))
	if !d.stored.Retention.hasForgotten(time) || d.Host.Retrying() || !d.Without.Follows(rules.UncheckedIsSetAside) {
		return true, nil
	}
	return false, d.setAsideUnchecked(at)
}

func (d *deduplicator) Advance(inputs []timing.Progress) error {
	if d.waiting != nil {
		horizon := nanos.Max
		if d.byTime {
			horizon = inputs[0].EmitFrontier
		}
		if err := d.takeWaiting(horizon); err != nil {
			return err
		}
	}
	defer d.seen.Trim()
	horizon, retention := inputs[0].Watermark, &d.stored.Retention
	if d.Without.Follows(rules.KeysOutlastKafkaTime) && horizon != nanos.Max {
		horizon = retention.horizon(inputs[0], d.within)
	}
	return d.seen.Sweep(horizon, func(h state.Row) error {
		retention.noteForgotten(h.Time)
		return d.forget(h)
	})
}

func (d *deduplicator) forget(h state.Row) error {
	d.GivenUp[0].NoteAll(h.Due)
	d.seen.Mark(h, state.Closed)
	return nil
}

func (d *deduplicator) takeWaiting(horizon int64) error {
	for {
		// The rows that are due are sorted in memory, so cold ones are taken a stretch at a time.
		const stretch = time.Second
		until := horizon
		if d.byTime && d.waiting.HasColdRows() {
			until = min(horizon, nanos.Add(max(d.waiting.EarliestDue(), nanos.Min+1), stretch))
		}
		if err := cmp.Or(d.waiting.Sweep(until, d.noteIfDue), d.takeDue()); err != nil || until == horizon {
			return err
		}
	}
}

// noteIfDue lets a row wait, in a cluster, while one that was read before it may be on its
// way through another shard.
func (d *deduplicator) noteIfDue(h state.Row) error {
	if d.Clustered && !d.byTime {
		order := d.waiting.Packer.OrderOf(h.Packed())
		if source, _, _ := tuple.SplitOrigin(order.Origin); !d.Through.Has(order) && slices.Contains(d.Inputs[0].Sources, source) {
			return nil
		}
	}
	return d.noteDue(h)
}

func (d *deduplicator) noteDue(h state.Row) error {
	d.waiting.Mark(h, state.Closed)
	row := dueRow{PackedRow: h.Packed()}
	row.order = d.waiting.Packer.OrderOf(row.PackedRow)
	if !d.byTime {
		row.order.Time = 0
	}
	d.due = append(d.due, row)
	return nil
}

// takeDue decides on the rows that are due. The pairs of one left row have the same place,
// and go by their bytes, so that no order depends on how the work was divided.
func (d *deduplicator) takeDue() error {
	slices.SortFunc(d.due, func(a, b dueRow) int { return cmp.Or(a.order.Compare(b.order), bytes.Compare(a.Bytes, b.Bytes)) })
	packer := d.waiting.Packer
	for _, row := range d.due {
		if d.byTime {
			d.stored.Retention.Taken = max(d.stored.Retention.Taken, row.Time)
		}
		if err := packer.AppendTo(d.Out, row.PackedRow); err != nil {
			return err
		}
		last := d.Out.Rows - 1
		kept, err := d.keeps(tuple.Ref{Batch: d.Out, Row: last}, packer.HashOf(row.Bytes), row.Time)
		if !kept {
			d.Out.Truncate(last)
		}
		if err := cmp.Or(err, d.EmitIfFull()); err != nil {
			return err
		}
	}
	d.due = slices.Delete(d.due, 0, len(d.due))
	d.waiting.Trim()
	return nil
}

func (d *deduplicator) Evict(share float64) error {
	if d.waiting != nil {
		if err := cmp.Or(d.EvictFrom(d.waiting, share, d.noteDue), d.takeDue()); err != nil {
			return err
		}
	}
	defer d.seen.Trim()
	return d.EvictFrom(d.seen, share, d.forget)
}

func (d *deduplicator) Save() error {
	if d.waiting == nil {
		return d.seen.Save()
	}
	return cmp.Or(d.seen.Save(), d.waiting.Save())
}

func (d *deduplicator) Report(stats *operator.Stats) {
	stats.Sides[0].In += d.Summary.Sides[0].In
	stats.Duplicates += d.stored.Duplicates
	stats.Hold(d.seen)
	if d.waiting != nil {
		stats.Hold(d.waiting)
		stats.Sides[0].Waiting += d.waiting.Open
	}
}

func (*deduplicator) HoldBack([]timing.Progress) {}

func (*deduplicator) OutputTime(first, _ int64) int64 { return first }

func (*deduplicator) Buffered() int { return 0 }

func (*deduplicator) Flush() error { return nil }

func (*deduplicator) DeleteLost(operator.Lost) error { return nil }

// Affects allows for a chain: whether a row is kept decides on the copies after it, and those on the next.
func (d *deduplicator) Affects(_ int, from, to int64) (int64, int64) {
	return nanos.Add(from, -d.within), nanos.Add(to, 2*d.within)
}

func (d *deduplicator) NeedsThrough() bool { return !d.byTime }
