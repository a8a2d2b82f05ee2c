package exec

import (
	"bytes"
	"cmp"
	"slices"
	"time"

	"braid/column"
	"braid/planner"
)

// deduplicator drops a row when one that it kept has the same key and a time
// within the window. It holds only the keys and times of the rows it kept.
//
// Which copy is kept depends on the order of the rows. A source gives them as they
// were read, but another stage's shards give them in any order. Those rows wait, and
// are taken in an order that depends on the data alone.
type deduplicator struct {
	*shard
	holders
	within time.Duration
	seen   *rowLog
	key    []byte
	kept   []int32

	// waiting is nil where the input is a source.
	waiting *rowLog
	// byTime is set where a stage before this one holds rows back. Otherwise each
	// Advance brings all the rows read so far, and they are taken as they were read.
	byTime bool
	due    []dueRow
}

type dueRow struct {
	packedRow
	order order
}

func openDeduplicator(s *shard, plan *planner.Stage) (_ *deduplicator, err error) {
	input := plan.Inputs[0]
	d := &deduplicator{shard: s, within: plan.Deduplicate.Within}
	keys := s.packerOf(0)
	keys.keysOnly = true
	d.seen, err = s.openRowLog(0, keys, func(t int64) int64 { return shift(t, d.within) })
	if d.holders = append(d.holders, d.seen); err != nil || !input.Flow.FromStage {
		return d, err
	}
	for flow := input.Flow; flow.FromStage; {
		before := s.dataflow.plan.Stages[flow.From]
		d.byTime = d.byTime || before.Join != nil && (before.Join.Form != planner.CurrentJoin || before.Join.Ahead > 0)
		flow = before.Inputs[0].Flow
	}
	d.waiting, err = s.openRowLog(1, s.packerOf(0), func(t int64) int64 { return t })
	d.holders = append(d.holders, d.waiting)
	return d, err
}

func (d *deduplicator) push(_ int, batch *column.Batch, rows []int32, hashes []uint64) error {
	d.summary.Sides[0].In += int64(len(rows))
	times := trailerOf(batch).time.Words
	if d.waiting != nil {
		for _, row := range rows {
			d.waiting.append(ref{batch, int(row)}, entry{hash: hashes[row], time: times[row], due: times[row]})
		}
		return nil
	}
	d.kept = d.kept[:0]
	d.seen.index.warm(hashes, rows)
	for _, row := range rows {
		if d.keeps(ref{batch, int(row)}, hashes[row], times[row]) {
			d.kept = append(d.kept, row)
		}
	}
	d.out.Gather(batch, d.kept)
	return d.flushIfFull()
}

// keeps decides on a row, and remembers it at once: the very next may be its copy.
func (d *deduplicator) keeps(at ref, hash uint64, time int64) bool {
	key := d.seen.packer.key
	if key.hasNull(at) {
		return true
	}
	first, last := shift(time, -d.within), shift(time, d.within)
	for h := range d.seen.between(hash, &first, last) {
		if d.key = key.encode(d.key[:0], at); h.isOpenWith(d.key) {
			d.summary.Duplicates++
			return false
		}
	}
	d.seen.append(at, entry{hash: hash, time: time, due: last})
	return true
}

func (d *deduplicator) advance(inputs []progress) error {
	if d.waiting != nil {
		horizon := afterAll
		if d.byTime {
			horizon = inputs[0].release
		}
		if err := d.takeWaiting(horizon); err != nil {
			return err
		}
	}
	defer d.seen.trim()
	return d.seen.sweep(inputs[0].watermark, d.forget)
}

func (d *deduplicator) forget(h held) error {
	d.seen.mark(h, closed)
	return nil
}

func (d *deduplicator) takeWaiting(horizon int64) error {
	for {
		// The rows that are due are sorted in memory, so cold ones are taken a stretch at a time.
		const stretch = time.Second
		until := horizon
		if d.byTime && len(d.waiting.cold.blocks) > 0 {
			until = min(horizon, shift(max(d.waiting.earliest.open, beforeAll+1), stretch))
		}
		if err := cmp.Or(d.waiting.sweep(until, d.noteIfDue), d.takeDue()); err != nil || until == horizon {
			return err
		}
	}
}

// noteIfDue lets a row wait, in a cluster, while one that was read before it may be on its
// way through another shard.
func (d *deduplicator) noteIfDue(h held) error {
	if d.dataflow.worker != nil && !d.byTime && !d.through.has(d.waiting.packer.orderOf(h.packed())) {
		return nil
	}
	return d.noteDue(h)
}

func (d *deduplicator) noteDue(h held) error {
	d.waiting.mark(h, closed)
	row := dueRow{packedRow: h.packed()}
	if row.order = d.waiting.packer.orderOf(row.packedRow); !d.byTime {
		row.order.time = 0
	}
	d.due = append(d.due, row)
	return nil
}

// takeDue decides on the rows that are due. The pairs of one left row have the same place,
// and go by their bytes, so that no order depends on how the work was divided.
func (d *deduplicator) takeDue() error {
	slices.SortFunc(d.due, func(a, b dueRow) int { return cmp.Or(a.order.compare(b.order), bytes.Compare(a.bytes, b.bytes)) })
	packer := d.waiting.packer
	for _, row := range d.due {
		if err := packer.appendTo(d.out, row.packedRow); err != nil {
			return err
		}
		if last := d.out.Rows - 1; !d.keeps(ref{d.out, last}, packer.hashOf(row.bytes), row.time) {
			d.out.Truncate(last)
		} else if err := d.flushIfFull(); err != nil {
			return err
		}
	}
	d.due = slices.Delete(d.due, 0, len(d.due))
	d.waiting.trim()
	return nil
}

func (d *deduplicator) evict(share float64) error {
	if d.waiting != nil {
		if err := cmp.Or(d.evictFrom(d.waiting, share, d.noteDue), d.takeDue()); err != nil {
			return err
		}
	}
	defer d.seen.trim()
	return d.evictFrom(d.seen, share, d.forget)
}

func (d *deduplicator) save() error {
	if d.waiting == nil {
		return d.seen.save()
	}
	return cmp.Or(d.seen.save(), d.waiting.save())
}

func (d *deduplicator) report(stats *StageStats) {
	stats.Sides[0].In += d.summary.Sides[0].In
	stats.Duplicates += d.summary.Duplicates
	stats.hold(d.seen)
	if d.waiting != nil {
		stats.hold(d.waiting)
		stats.Sides[0].Waiting += d.waiting.Open
	}
}
