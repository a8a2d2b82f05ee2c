package exec

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math/bits"
	"slices"
	"unsafe"

	"braid/column"
	"braid/storage"
)

// pendingRows holds what an operator has been given in this epoch.
type pendingRows struct {
	rows   []pendingRow
	values []byte
	// ranks and starts are scratch space for sorted.
	ranks  []rank
	starts []int32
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

// rank stands for a row while they are sorted.
type rank struct {
	// prefix is the start of its group.
	prefix uint64
	index  int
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

// groups yields the rows of each group, by side, row and arrival. The groups come in the
// order of stored keys, so that reading them is one pass over the disk.
func (p *pendingRows) groups(yield func([]rank) bool) {
	for ranks := p.sorted(); len(ranks) > 0; {
		n := 1
		for n < len(ranks) && ranks[n].prefix == ranks[0].prefix && p.at(ranks[n]).group == p.at(ranks[0]).group {
			n++
		}
		if !yield(ranks[:n]) {
			return
		}
		ranks = ranks[n:]
	}
}

func (p *pendingRows) at(r rank) *pendingRow { return &p.rows[r.index] }

// sorted deals the rows into about as many buckets by their first bits. Digests are
// spread evenly, so that leaves little to compare.
func (p *pendingRows) sorted() []rank {
	used := bits.Len(uint(len(p.rows)))
	prefixOf := func(i int) uint64 { return binary.BigEndian.Uint64(p.rows[i].group[:]) }
	p.ranks, p.starts = resize(p.ranks, len(p.rows)), resize(p.starts, 1<<used+1)
	clear(p.starts)
	for i := range p.rows {
		p.starts[prefixOf(i)>>(64-used)]++
	}
	for i := 1; i < len(p.starts); i++ {
		p.starts[i] += p.starts[i-1]
	}
	for i := range p.rows {
		prefix := prefixOf(i)
		start := &p.starts[prefix>>(64-used)]
		*start--
		p.ranks[*start] = rank{prefix, i}
	}
	compare := p.compare
	for i, start := range p.starts[:1<<used] {
		if end := p.starts[i+1]; end-start > 1 {
			slices.SortFunc(p.ranks[start:end], compare)
		}
	}
	return p.ranks
}

func (p *pendingRows) compare(a, b rank) int {
	if a.prefix != b.prefix {
		return cmp.Compare(a.prefix, b.prefix)
	}
	x, y := p.at(a), p.at(b)
	switch {
	case x.group != y.group:
		return bytes.Compare(x.group[:], y.group[:])
	case x.side != y.side:
		return cmp.Compare(x.side, y.side)
	case x.row != y.row:
		return bytes.Compare(x.row[:], y.row[:])
	}
	return a.index - b.index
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
	return cap(p.rows)*int(unsafe.Sizeof(pendingRow{})) + cap(p.values) + cap(p.ranks)*int(unsafe.Sizeof(rank{})) + 4*cap(p.starts)
}
