package exec

import (
	"encoding/binary"
	"slices"

	"braid/column"
	"braid/planner"
)

// sideWriter is the join under state = 'destination', which keeps nothing. It passes on
// each record with NULLs for the other side, and with what the target needs to keep the
// newest of each primary key.
type sideWriter struct {
	*shard
	plan    *planner.Stage
	scratch []byte
}

func (w *sideWriter) push(side int, batch *column.Batch, rows []int32, _ []uint64) error {
	w.summary.Sides[side].In += int64(len(rows))
	primaryKey, values := key(w.plan.Inputs[side].Key), len(w.plan.Values(side))
	first, own := side*len(w.plan.Values(leftSide)), width(w.out)-4
	in, out := trailerOf(batch), trailerOf(w.out)
	for _, row := range rows {
		at := ref{batch, int(row)}
		deleted := batch.Columns[values].Words[row] == 1
		for c, v := range w.out.Columns[:own] {
			// A delete's other columns need not make sense, and could get it refused.
			if c -= first; c >= 0 && c < values && (!deleted || slices.Contains(primaryKey, c)) {
				v.AppendFrom(batch.Columns[c], at.row)
			} else {
				v.AppendNull()
			}
		}
		w.scratch = primaryKey.encode(w.scratch[:0], at)
		id, o := digestOf(w.scratch), in.order(at.row)
		w.out.Columns[own].AppendWord(int64(side))
		w.out.Columns[own+1].AppendBytes(id[:])
		w.out.Columns[own+2].AppendBytes(appendOrderNumber(w.scratch[:0], o))
		w.out.Columns[own+3].AppendBool(deleted)
		out.appendOrder(o)
		w.out.Rows++
	}
	return w.flushIfFull()
}

// appendOrderNumber writes a little-endian number that rises as order.after goes. Targets
// store it, so it must never change.
func appendOrderNumber(dst []byte, o order) []byte {
	_, partition, event := splitOrigin(o.origin)
	for _, word := range [...]uint64{uint64(event), uint64(o.offset), uint64(partition), uint64(o.time) ^ 1<<63} {
		dst = binary.LittleEndian.AppendUint64(dst, word)
	}
	return dst
}

func (w *sideWriter) advance([]progress) error { return nil }

func (w *sideWriter) save() error { return nil }

func (w *sideWriter) report(stats *StageStats) {
	for side := range stats.Sides {
		stats.Sides[side].In += w.summary.Sides[side].In
	}
}
