package exec

import (
	"bytes"
	"cmp"
	"unsafe"

	"braid/column"
	"braid/storage"
)

// pendingRows holds what an operator has been given in this epoch.
type pendingRows struct {
	rows   []pendingRow
	values []byte
	sorter digestSorter
}

// pendingRow is a table's record, whose group is its primary key, or a change, whose
// group is its join key.
type pendingRow struct {
	group, row digest
	order      order
	// Its values are pendingRows.values[from:to].
	from, to int
	side     uint8
	deleted  bool
}

// add takes a row, with its values from the given vectors.
func (p *pendingRows) add(r pendingRow, vectors []*column.Vector, row int) {
	r.from = len(p.values)
	for _, v := range vectors {
		p.values = storage.AppendValue(p.values, v, row)
	}
	r.to = len(p.values)
	p.rows = append(p.rows, r)
}

func (p *pendingRows) valuesOf(r *pendingRow) []byte { return p.values[r.from:r.to] }

// sorted goes by group, side, row and arrival. The groups then come in the order of
// stored keys, so that reading them is one pass over the disk.
func (p *pendingRows) sorted() []rank { return p.sorter.sort(len(p.rows), p.groupOf, p.compare) }

// firstGroup returns the rows with which sorted ones begin that are of one group.
func (p *pendingRows) firstGroup(ranks []rank) []rank {
	n := 1
	for n < len(ranks) && ranks[n].prefix == ranks[0].prefix && p.at(ranks[n]).group == p.at(ranks[0]).group {
		n++
	}
	return ranks[:n]
}

func (p *pendingRows) at(r rank) *pendingRow { return &p.rows[r.index] }

func (p *pendingRows) groupOf(index int) []byte { return p.rows[index].group[:] }

func (p *pendingRows) compare(a, b int) int {
	x, y := &p.rows[a], &p.rows[b]
	switch {
	case x.group != y.group:
		return bytes.Compare(x.group[:], y.group[:])
	case x.side != y.side:
		return cmp.Compare(x.side, y.side)
	case x.row != y.row:
		return bytes.Compare(x.row[:], y.row[:])
	}
	return a - b
}

// reset keeps the memory for the next epoch, unless this one used little of it.
func (p *pendingRows) reset() {
	const smallRows = 1024
	if cap(p.rows) > 16*max(len(p.rows), smallRows) {
		*p = pendingRows{}
	}
	p.rows, p.values = p.rows[:0], p.values[:0]
}

func (p *pendingRows) size() int {
	return cap(p.rows)*int(unsafe.Sizeof(pendingRow{})) + cap(p.values) + p.sorter.size()
}
