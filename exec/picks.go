package exec

import "braid/column"

// anyRow is a row of a batch, or else a packed one.
type anyRow struct {
	ref
	packed packedRow
}

// picks is a list of one input's rows to copy: some of one batch, or some packed ones.
type picks struct {
	batch  *column.Batch
	rows   []int32
	packed []packedRow
	// bytes is their size, less that of a batch's rows the first time that each is picked.
	bytes int
}

func (p *picks) add(row *anyRow) {
	if row.batch == nil {
		p.packed, p.bytes = append(p.packed, row.packed), p.bytes+len(row.packed.bytes)
		return
	}
	if last := len(p.rows) - 1; last >= 0 && int(p.rows[last]) == row.row {
		for _, v := range row.batch.Columns {
			if v.Offsets != nil {
				p.bytes += len(v.Bytes(row.row))
			}
		}
	}
	p.batch, p.rows = row.batch, append(p.rows, int32(row.row))
}

func (p *picks) at(i int) anyRow {
	if p.batch == nil {
		return anyRow{packed: p.packed[i]}
	}
	return anyRow{ref: ref{p.batch, int(p.rows[i])}}
}

func (p *picks) len() int { return len(p.rows) + len(p.packed) }

func (p *picks) full() bool { return p.len() >= chunkRows || p.bytes >= chunkBytes }

func (p *picks) reset() {
	clear(p.packed)
	*p = picks{rows: p.rows[:0], packed: p.packed[:0]}
}

// gather appends the rows to the vectors of their columns, and to a trailer unless that is nil.
func (p *picks) gather(from *packer, to []*column.Vector, t *trailer) error {
	if p.batch != nil {
		for c, v := range to {
			v.Gather(p.batch.Columns[c], p.rows)
		}
		if t != nil {
			own := trailerOf(p.batch)
			t.time.Gather(own.time, p.rows)
			t.origin.Gather(own.origin, p.rows)
			t.offset.Gather(own.offset, p.rows)
			t.late.Gather(own.late, p.rows)
		}
	}
	for _, row := range p.packed {
		rest := from.unpack(row.bytes, to)
		if t != nil {
			rest = unpackTrailer(rest, row.time, *t)
		}
		if rest == nil {
			return errPackedRow
		}
	}
	return nil
}
