package rank

import (
	"bytes"
	"slices"
	"unsafe"

	"braid/column"
	"braid/exec/accumulate"
	"braid/exec/state"
	"braid/planner/plan"
)

// candidates gathers new rows by partition. Over append-only input it drops a row as soon as it has
// enough better ones. Changes are all kept, since any row may move up.
type candidates struct {
	codec    *codec
	retracts bool
	// single is set where only one row of a partition can ever matter, as in keep-last.
	single bool
	places places
	// index numbers the partitions.
	index      *accumulate.Index
	partitions []partition
	// rows begins with an unused one, so that zero is none.
	rows []candidate
	data []byte
	// firsts lists the rows of the last batch that were the first of their partitions.
	firsts []int32

	// The rest is scratch space.
	keys           []*column.Vector
	groups, sorted []int32
	deltas         deltas
	// touched keeps the compiler from dropping the loads of warm.
	touched byte
}

type partition struct {
	// newest begins a list of so many rows, of which the last pruning left some.
	newest, length, left int32
	// bound is a row behind which no other can place.
	bound int32
}

type candidate struct {
	// Its bytes are data[from:to], and it may grow up to end.
	from, to, end int
	previous      int32
	// copies is -1 for a retraction, and else 1.
	copies int32
}

func newCandidates(c *codec, planned *plan.Rank) *candidates {
	return &candidates{
		codec: c, retracts: planned.Retracts, single: planned.Limit == 1 && !planned.Ties && !planned.Retracts,
		places: newPlaces(planned), index: accumulate.NewIndex(c.keyTypes), rows: make([]candidate, 1),
	}
}

func (c *candidates) bytesOf(row int32) []byte { return c.data[c.rows[row].from:c.rows[row].to] }

// add takes some rows of a batch, and sets firsts.
func (c *candidates) add(batch *column.Batch, rows []int32, hashes []uint64) {
	c.keys = c.codec.keyVectors(c.keys, batch)
	c.groups, c.firsts = c.index.Find(c.keys, rows, hashes, c.groups[:0]), c.firsts[:0]
	c.partitions, c.rows = accumulate.Reserve(c.partitions, c.index.Len()-len(c.partitions)), accumulate.Reserve(c.rows, len(rows))
	for i, row := range rows {
		const usualRowBytes = 512
		c.data = accumulate.Reserve(c.data, usualRowBytes)
		if int(c.groups[i]) == len(c.partitions) {
			c.partitions, c.firsts = append(c.partitions, partition{}), append(c.firsts, row)
		}
		p, start := &c.partitions[c.groups[i]], len(c.data)
		switch {
		case !c.encodeUnlessBehind(p.bound, batch, int(row)):
			c.data = c.data[:start]
		case c.single && p.bound != 0:
			c.overwrite(&c.rows[p.bound], start)
		case c.retracts:
			c.link(p, start, 1-2*int32(batch.Columns[c.codec.values+1].Words[row]))
		default:
			c.link(p, start, 1)
			c.prune(p)
		}
	}
}

// encodeUnlessBehind appends a row to data, or as much of it as shows that it cannot place.
func (c *candidates) encodeUnlessBehind(bound int32, batch *column.Batch, row int) (places bool) {
	start, order := len(c.data), -1
	c.data = c.codec.appendOrder(c.data, batch, row)
	if bound != 0 {
		last := c.bytesOf(bound)
		order = bytes.Compare(c.data[start:], last[:min(len(last), len(c.data)-start)])
	}
	if order > 0 {
		return false
	}
	c.data = c.codec.appendRest(c.data, start, batch, row)
	return order < 0 || c.codec.ties || bytes.Compare(c.data[start:], c.bytesOf(bound)) < 0
}

// overwrite puts the row at the end of data in another's place, and in its bytes if it fits.
func (c *candidates) overwrite(old *candidate, start int) {
	if len(c.data)-start > old.end-old.from {
		old.from, old.to, old.end = start, len(c.data), len(c.data)
		return
	}
	old.to = old.from + copy(c.data[old.from:], c.data[start:])
	c.data = c.data[:start]
}

// link adds the row at the end of data to a partition.
func (c *candidates) link(p *partition, start int, copies int32) {
	c.rows = append(c.rows, candidate{from: start, to: len(c.data), end: len(c.data), previous: p.newest, copies: copies})
	p.newest, p.length = int32(len(c.rows)-1), p.length+1
}

// prune cuts a partition down to the rows that place, once it has twice as many as can. So each
// row bears a fixed share of the sorting.
func (c *candidates) prune(p *partition) {
	if c.single {
		p.bound = p.newest
		return
	}
	if int64(p.length/2) < max(c.places.limit, int64(p.left)) {
		return
	}
	sorted := c.sort(p)
	*p = partition{}
	c.places.reset()
	for _, row := range sorted {
		if c.places.take(c.bytesOf(row), 1).copies == 0 {
			break
		}
		c.rows[row].previous = p.newest
		*p = partition{newest: row, length: p.length + 1, left: p.length + 1, bound: row}
	}
}

func (c *candidates) sort(p *partition) []int32 {
	c.sorted = c.sorted[:0]
	for row := p.newest; row != 0; row = c.rows[row].previous {
		c.sorted = append(c.sorted, row)
	}
	if len(c.sorted) > 1 {
		slices.SortFunc(c.sorted, func(a, b int32) int { return bytes.Compare(c.bytesOf(a), c.bytesOf(b)) })
	}
	return c.sorted
}

// net gives a partition's distinct rows in order, each with the number of copies that it has gained
// or lost. They last until the next call.
func (c *candidates) net(number int) []state.Delta {
	c.deltas.reset()
	for sorted := c.sort(&c.partitions[number]); len(sorted) > 0; {
		row, copies := c.bytesOf(sorted[0]), int64(c.rows[sorted[0]].copies)
		for sorted = sorted[1:]; len(sorted) > 0 && bytes.Equal(c.bytesOf(sorted[0]), row); sorted = sorted[1:] {
			copies += int64(c.rows[sorted[0]].copies)
		}
		c.deltas.add(row, copies)
	}
	return c.deltas.list
}

// warm brings the rows of some partitions into the processor's cache. It goes down all their lists
// side by side, so that the misses overlap.
func (c *candidates) warm(partitions []state.Rank) {
	const mostRows = 32
	next := c.sorted[:0]
	for _, r := range partitions {
		next = append(next, c.partitions[r.Index()].newest)
	}
	c.sorted = next
	var sum byte
	for depth := 0; depth < mostRows && len(next) > 0; depth++ {
		longer := next[:0]
		for _, number := range next {
			row := &c.rows[number]
			if row.to > row.from {
				sum += c.data[row.from] + c.data[(row.from+row.to)/2] + c.data[row.to-1]
			}
			if row.previous != 0 {
				longer = append(longer, row.previous)
			}
		}
		next = longer
	}
	c.touched = sum
}

// len includes the rows that were pruned, whose memory is still taken.
func (c *candidates) len() int { return len(c.rows) - 1 }

func (c *candidates) reset() {
	c.index.Reset()
	c.partitions, c.rows, c.data = c.partitions[:0], c.rows[:1], c.data[:0]
}

func (c *candidates) size() int {
	return c.index.Size() + sizeOf(c.partitions) + sizeOf(c.rows) + cap(c.data) + sizeOf(c.sorted) + c.deltas.size()
}

func sizeOf[T any](s []T) int { return cap(s) * int(unsafe.Sizeof(s[0])) }

// deltas builds a list for state.Tree, with no allocation for each.
type deltas struct {
	list   []state.Delta
	counts []int64
}

func (d *deltas) reset() { d.list, d.counts = d.list[:0], d.counts[:0] }

func (d *deltas) add(row []byte, copies int64) {
	if copies != 0 {
		d.counts = append(d.counts, copies)
		d.list = append(d.list, state.Delta{Key: row, Counts: d.counts[len(d.counts)-1:]})
	}
}

func (d *deltas) size() int { return sizeOf(d.list) + sizeOf(d.counts) }
