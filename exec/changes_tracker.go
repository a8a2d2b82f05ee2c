package exec

import (
	"encoding/binary"

	"braid/column"
	"braid/planner"
	"braid/storage"
)

// changeTracker turns a table's records into changes. Under the digest of each primary
// key it keeps
//
//	time[varint] origin[varint] offset[varint]    of the newest record
//	unless that is a delete, each value as storage.AppendValue has it
//
// A delete stays, so that an older record from another partition cannot undo it.
type changeTracker struct {
	tableState
	key key
	// values is the number of columns before the delete flag.
	values  int
	scratch []byte
}

func openChangeTracker(s *shard, plan *planner.Stage) (*changeTracker, error) {
	t := &changeTracker{key: plan.Inputs[0].Key, values: len(plan.Values(0))}
	return t, t.open(s, 1)
}

func (t *changeTracker) push(_ int, batch *column.Batch, rows []int32, _ []uint64) error {
	t.summary.Sides[0].In += int64(len(rows))
	trailer, deleted := trailerOf(batch), batch.Columns[t.values].Words
	for _, row := range rows {
		t.scratch = t.key.encode(t.scratch[:0], ref{batch, int(row)})
		record := pendingRow{group: digestOf(t.scratch), order: trailer.order(int(row)), deleted: deleted[row] == 1}
		t.pending.add(record, batch.Columns[:t.values], int(row))
	}
	return nil
}

func (t *changeTracker) settle() error { return t.settleGroups(t.settleKey) }

// settleKey applies the newest of a key's records, unless what is kept is newer still.
func (t *changeTracker) settleKey(records []rank) error {
	newest := t.pending.at(records[0])
	for _, r := range records[1:] {
		if record := t.pending.at(r); !newest.order.after(record.order) {
			newest = record
		}
	}
	t.summary.Duplicates += int64(len(records))
	kept, err := t.kept[0].get(newest.group[:])
	if err != nil {
		return err
	}
	e := edit{cause: newest.order}
	if len(kept) > 0 {
		var keptOrder order
		if keptOrder, e.old, err = cutOrder(kept); err != nil || !newest.order.after(keptOrder) {
			return err
		}
	}
	if !newest.deleted {
		e.new = t.pending.valuesOf(newest)
	}
	t.scratch = append(appendOrder(t.scratch[:0], newest.order), e.new...)
	t.keep(0, newest.group[:], kept, t.scratch)
	if e.changesNothing() {
		return nil
	}

	if t.summary.Duplicates--; e.old != nil && e.new != nil {
		t.summary.Retracted++
	}
	for i, values := range [...][]byte{e.old, e.new} {
		if values == nil {
			continue
		}
		if err := storage.ReadValues(values, t.out.Columns[:t.values]); err != nil {
			return err
		}
		endChange(t.out, &newest.group, i == 0, e.cause)
	}
	return t.flushIfFull()
}

func appendOrder(dst []byte, o order) []byte {
	return binary.AppendVarint(binary.AppendVarint(binary.AppendVarint(dst, o.time), o.origin), o.offset)
}

// cutOrder gives nil values for a delete.
func cutOrder(kept []byte) (_ order, values []byte, _ error) {
	var words [3]int64
	for i := range words {
		var n int
		if words[i], n = binary.Varint(kept); n <= 0 {
			return order{}, nil, errTableRow
		}
		kept = kept[n:]
	}
	if len(kept) > 0 {
		values = kept
	}
	return order{time: words[0], origin: words[1], offset: words[2]}, values, nil
}

func (t *changeTracker) report(stats *StageStats) {
	stats.Sides[0].In += t.summary.Sides[0].In
	stats.Sides[0].Waiting += int64(len(t.pending.rows))
	stats.Duplicates += t.summary.Duplicates
	stats.Retracted += t.summary.Retracted
	t.reportHeld(stats)
}
