package exec

import (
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
	key    key
	within time.Duration
	seen   *rowLog
	// keys borrows the key columns of a row's batch.
	keys column.Batch
	kept []int32

	// waiting is nil where the input is a source.
	waiting *rowLog
	// byTime is set where a stage before this one holds rows back. Otherwise each
	// Advance brings all the rows read so far, and they are taken as they were read.
	byTime  bool
	entries []entry
	due     []held
}

func openDeduplicator(s *shard, plan *planner.Stage) (_ *deduplicator, err error) {
	input := plan.Inputs[0]
	d := &deduplicator{shard: s, key: input.Key, within: plan.Deduplicate.Within}
	types, storedKey := make([]column.Type, len(d.key)), make(key, len(d.key))
	for i, c := range d.key {
		types[i], storedKey[i] = input.Flow.Columns[c].Type, i
	}
	d.keys.Columns = make([]*column.Vector, len(d.key))
	d.seen, err = openRowLog(s.store.Log(0), types, storedKey, func(t int64) int64 { return shift(t, d.within) })
	if err != nil || !input.Flow.FromStage {
		return d, err
	}
	for flow := input.Flow; flow.FromStage; {
		before := s.dataflow.plan.Stages[flow.From]
		d.byTime = d.byTime || before.Join != nil && (before.Join.Form != planner.CurrentJoin || before.Join.Ahead > 0)
		flow = before.Inputs[0].Flow
	}
	d.waiting, err = openRowLog(s.store.Log(1), withTrailer(input.Flow.Columns), d.key, func(t int64) int64 { return t })
	return d, err
}

func (d *deduplicator) push(_ int, batch *column.Batch, rows []int32, hashes []uint64) error {
	d.summary.Sides[0].In += int64(len(rows))
	times := trailerOf(batch).time.Words
	if d.waiting != nil {
		d.entries = d.entries[:0]
		for _, row := range rows {
			d.entries = append(d.entries, entry{hash: hashes[row], time: times[row], due: times[row]})
		}
		d.waiting.append(batch, rows, d.entries)
		return nil
	}
	d.kept = d.kept[:0]
	d.seen.index.warm(hashes, rows)
	for _, row := range rows {
		if d.keeps(&probe{ref: ref{batch, int(row)}, key: d.key, hash: hashes[row], time: times[row]}) {
			d.kept = append(d.kept, row)
		}
	}
	d.out.Gather(batch, d.kept)
	return d.flushIfFull()
}

// keeps decides on a row, and remembers it at once: the very next may be its copy.
func (d *deduplicator) keeps(p *probe) bool {
	if p.key.hasNull(p.ref) {
		return true
	}
	first, last := shift(p.time, -d.within), shift(p.time, d.within)
	for h := range d.seen.between(p.hash, &first, last) {
		if h.flags&closed == 0 && p.hasKeyOf(h.ref(), d.seen.key) {
			d.summary.Duplicates++
			return false
		}
	}
	for i, c := range d.key {
		d.keys.Columns[i] = p.batch.Columns[c]
	}
	d.seen.append(&d.keys, []int32{int32(p.row)}, []entry{{hash: p.hash, time: p.time, due: last}})
	return true
}

func (d *deduplicator) advance(inputs []progress) error {
	if d.waiting != nil {
		if err := d.takeWaiting(inputs[0]); err != nil {
			return err
		}
	}
	err := d.seen.sweep(inputs[0].watermark, func(h held) error {
		d.seen.mark(h, closed)
		return nil
	})
	d.seen.trim()
	return err
}

func (d *deduplicator) takeWaiting(input progress) error {
	horizon := afterAll
	if d.byTime {
		horizon = input.release
	}
	d.due = d.due[:0]
	err := d.waiting.sweep(horizon, func(h held) error {
		d.waiting.mark(h, closed)
		d.due = append(d.due, h)
		return nil
	})
	slices.SortFunc(d.due, func(a, b held) int { return compareRows(a.ref(), b.ref(), d.byTime) })
	for i := 0; i < len(d.due) && err == nil; i++ {
		at := d.due[i].ref()
		if d.keeps(&probe{ref: at, key: d.key, hash: d.key.hashOf(at), time: d.due[i].time}) {
			d.out.AppendRange(at.batch, at.row, at.row+1)
			err = d.flushIfFull()
		}
	}
	clear(d.due)
	d.waiting.trim()
	return err
}

func (d *deduplicator) save() error {
	if d.seen.save(); d.waiting != nil {
		d.waiting.save()
	}
	return nil
}

func (d *deduplicator) report(stats *StageStats) {
	stats.Sides[0].In += d.summary.Sides[0].In
	stats.Duplicates += d.summary.Duplicates
	stats.hold(d.seen)
	if d.waiting != nil {
		stats.hold(d.waiting)
		stats.Sides[0].Waiting += int64(d.waiting.open)
	}
}
