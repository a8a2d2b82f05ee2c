package state

import (
	"braid/column"
	"braid/exec/tuple"
)

// AnyRow is a row of a batch, or else a packed one.
type AnyRow struct {
	tuple.Ref
	Packed PackedRow
}

// Selection is a list of one input's rows to copy: some of one batch, or some packed ones.
type Selection struct {
	batch  *column.Batch
	rows   []int32
	packed []PackedRow
	// bytes is their size, less that of a batch's rows the first time that each is picked.
	bytes int
}

// Add selects a row, which must stay where it is until Reset.
func (p *Selection) Add(row *AnyRow) {
	if row.Batch == nil {
		p.packed, p.bytes = append(p.packed, row.Packed), p.bytes+len(row.Packed.Bytes)
		return
	}
	if last := len(p.rows) - 1; last >= 0 && int(p.rows[last]) == row.Row {
		for _, v := range row.Batch.Columns {
			if v.Offsets != nil {
				p.bytes += len(v.Bytes(row.Row))
			}
		}
	}
	p.batch, p.rows = row.Batch, append(p.rows, int32(row.Row))
}

// At returns a selected row.
func (p *Selection) At(i int) AnyRow {
	if p.batch == nil {
		return AnyRow{Packed: p.packed[i]}
	}
	return AnyRow{Ref: tuple.Ref{Batch: p.batch, Row: int(p.rows[i])}}
}

// Len is the number of selected rows.
func (p *Selection) Len() int { return len(p.rows) + len(p.packed) }

// Full reports whether the rows make a chunk.
func (p *Selection) Full() bool { return p.Len() >= tuple.ChunkRows || p.bytes >= tuple.ChunkBytes }

// Reset empties the selection.
func (p *Selection) Reset() {
	clear(p.packed)
	*p = Selection{rows: p.rows[:0], packed: p.packed[:0]}
}

// Gather appends the rows to the vectors of their columns, and to system columns unless t is nil.
func (p *Selection) Gather(from *Packer, to []*column.Vector, t *tuple.System) error {
	if p.batch != nil {
		for c, v := range to {
			v.Gather(p.batch.Columns[c], p.rows)
		}
		if t != nil {
			own := tuple.SystemOf(p.batch)
			t.Time.Gather(own.Time, p.rows)
			t.Origin.Gather(own.Origin, p.rows)
			t.Offset.Gather(own.Offset, p.rows)
			t.Late.Gather(own.Late, p.rows)
		}
	}
	if len(p.packed) > 0 && !from.unpackAll(p.packed, to, t) {
		return ErrPackedRow
	}
	return nil
}

// Probe is a row in search of others with its key, which has no NULL.
type Probe struct {
	AnyRow
	// Key is encoded.
	Key  []byte
	Hash uint64
	Time int64
}
