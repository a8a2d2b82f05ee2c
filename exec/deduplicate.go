package exec

import (
	"time"

	"braid/column"
	"braid/planner"
)

// deduplicator drops a row when one that it kept has the same key and a time
// within the window. It holds only the keys and times of the rows it kept.
type deduplicator struct {
	*shard
	key    key
	within time.Duration
	seen   *rowLog
	// keys borrows the key columns of a pushed batch.
	keys column.Batch
	kept []int32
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
	return d, err
}

func (d *deduplicator) push(_ int, batch *column.Batch, rows []int32, hashes []uint64) error {
	for i, c := range d.key {
		d.keys.Columns[i] = batch.Columns[c]
	}
	times := trailerOf(batch).time.Words
	d.kept = d.kept[:0]
	for i, row := range rows {
		p := probe{ref: ref{batch, int(row)}, key: d.key, hash: hashes[row], time: times[row]}
		if !p.key.hasNull(p.ref) {
			if d.isDuplicate(&p) {
				continue
			}
			// The very next row may be this one's copy, so it is stored at once.
			d.seen.append(&d.keys, rows[i:i+1], []entry{{hash: p.hash, time: p.time, due: shift(p.time, d.within)}})
		}
		d.kept = append(d.kept, row)
	}
	d.summary.Sides[0].In += int64(len(rows))
	d.summary.Duplicates += int64(len(rows) - len(d.kept))
	d.out.Gather(batch, d.kept)
	return d.flushIfFull()
}

func (d *deduplicator) isDuplicate(p *probe) bool {
	first, last := shift(p.time, -d.within), shift(p.time, d.within)
	for h := range d.seen.chain(d.seen.index.get(p.hash), &first) {
		if first <= h.time && h.time <= last && h.flags&closed == 0 && p.hasKeyOf(h.ref(), d.seen.key) {
			return true
		}
	}
	return false
}

func (d *deduplicator) advance(inputs []progress) error {
	err := d.seen.sweep(inputs[0].watermark, func(h held) error {
		d.seen.mark(h, closed)
		return nil
	})
	d.seen.trim()
	return err
}

func (d *deduplicator) save() error {
	d.seen.save()
	return nil
}

func (d *deduplicator) report(stats *StageStats) {
	stats.Sides[0].In += d.summary.Sides[0].In
	stats.Duplicates += d.summary.Duplicates
	stats.HeldRows += int64(d.seen.open)
	stats.HeldBytes += int64(d.seen.size())
}
