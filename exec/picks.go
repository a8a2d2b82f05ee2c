package exec

import "braid/column"

// picks is a list of rows to copy, from any batches of the same types.
type picks struct {
	batches []*column.Batch
	rows    []int32
	// mixed is set when the rows are of more than one batch.
	mixed bool
	bytes int
}

func (p *picks) add(at ref) {
	p.mixed = p.mixed || len(p.batches) > 0 && p.batches[0] != at.batch
	p.batches, p.rows = append(p.batches, at.batch), append(p.rows, int32(at.row))
	for _, v := range at.batch.Columns {
		if v.Offsets != nil {
			p.bytes += int(v.Offsets[at.row+1] - v.Offsets[at.row])
		}
	}
}

func (p *picks) full() bool { return len(p.rows) >= chunkRows || p.bytes >= chunkBytes }

func (p *picks) reset() {
	clear(p.batches)
	*p = picks{batches: p.batches[:0], rows: p.rows[:0]}
}

// gather appends column c of the rows to a vector.
func (p *picks) gather(to *column.Vector, c int) {
	if !p.mixed {
		to.Gather(p.batches[0].Columns[c], p.rows)
		return
	}
	for i, row := range p.rows {
		to.AppendFrom(p.batches[i].Columns[c], int(row))
	}
}
