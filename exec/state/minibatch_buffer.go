package state

import (
	"bytes"
	"cmp"
	"slices"
	"unsafe"

	"braid/column"
	"braid/exec/tuple"
	"braid/storage"
)

// Buffer holds what an operator has been given in this epoch.
type Buffer struct {
	rows   []BufferedRow
	values []byte
	sorter digestSorter
	// lastRows and lastBytes are what the last epoch took.
	lastRows, lastBytes int
}

// BufferedRow is a table's record, whose group is its primary key, or a change, whose
// group is its join key.
type BufferedRow struct {
	Group, Row tuple.Digest
	Order      tuple.Order
	// Its values are Buffer.values[from:to].
	from, to int
	Side     uint8
	Deleted  bool
}

// Add takes a row, with its values from the given vectors.
func (p *Buffer) Add(r BufferedRow, vectors []*column.Vector, row int) {
	if len(p.rows) == cap(p.rows) {
		p.grow()
	}
	r.from = len(p.values)
	for _, v := range vectors {
		p.values = storage.AppendValue(p.values, v, row)
	}
	r.to = len(p.values)
	p.rows = append(p.rows, r)
}

// grow makes room for as much as the last epoch had, and beyond that doubles it. Left to append, which
// adds a quarter at a time, it would take five times its size from the heap.
func (p *Buffer) grow() {
	rows, size := max(len(p.rows), 16), len(p.values)
	if len(p.rows) == 0 {
		rows, size = max(rows, p.lastRows+p.lastRows/8), p.lastBytes+p.lastBytes/8
	} else if len(p.rows) < 2*p.lastRows {
		rows, size = rows/2, size/2
	}
	p.rows, p.values = slices.Grow(p.rows, rows), slices.Grow(p.values, size)
}

// ValuesOf returns a row's values, each as storage.AppendValue has it.
func (p *Buffer) ValuesOf(r *BufferedRow) []byte { return p.values[r.from:r.to] }

// sorted goes by group, side, row and arrival. The groups then come in the order of
// stored keys, so that reading them is one pass over the disk.
func (p *Buffer) sorted() []Rank { return p.sorter.sort(len(p.rows), p.groupOf, p.compare) }

// firstGroup returns the rows with which sorted ones begin that are of one group.
func (p *Buffer) firstGroup(ranks []Rank) []Rank {
	n := 1
	for n < len(ranks) && ranks[n].prefix == ranks[0].prefix && p.At(ranks[n]).Group == p.At(ranks[0]).Group {
		n++
	}
	return ranks[:n]
}

// At returns the row that a rank stands for.
func (p *Buffer) At(r Rank) *BufferedRow { return &p.rows[r.index] }

func (p *Buffer) groupOf(index int) []byte { return p.rows[index].Group[:] }

func (p *Buffer) compare(a, b int) int {
	x, y := &p.rows[a], &p.rows[b]
	switch {
	case x.Group != y.Group:
		return bytes.Compare(x.Group[:], y.Group[:])
	case x.Side != y.Side:
		return cmp.Compare(x.Side, y.Side)
	case x.Row != y.Row:
		return bytes.Compare(x.Row[:], y.Row[:])
	}
	return a - b
}

// reset keeps the memory for the next epoch, unless this one used little of it.
func (p *Buffer) reset() {
	const smallRows = 1024
	p.lastRows, p.lastBytes = len(p.rows), len(p.values)
	if cap(p.rows) > 16*max(len(p.rows), smallRows) {
		p.release()
	}
	p.rows, p.values = p.rows[:0], p.values[:0]
}

// release gives up the memory, between epochs.
func (p *Buffer) release() { *p = Buffer{lastRows: p.lastRows, lastBytes: p.lastBytes} }

func (p *Buffer) size() int {
	return cap(p.rows)*int(unsafe.Sizeof(BufferedRow{})) + cap(p.values) + p.sorter.size()
}
