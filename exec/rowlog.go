package exec

import (
	"slices"
	"sync"

	"braid/column"
	"braid/storage"
)

// rowLog holds the rows that an operator is waiting on: an append-only run of
// column blocks, with a hash index from each key to a chain of its rows.
//
// A row is open until its operator closes it. Blocks are dropped from the front
// once all their rows are closed, so a chain is only ever cut at its old end.
type rowLog struct {
	types []column.Type
	key   key
	// dueAt gives the due time that a row of a given time starts with.
	dueAt func(time int64) int64

	blocks []*block
	// front is the id of the first row of blocks[0], and next that of the next row.
	// An id is a block's number times blockRows, plus a position.
	front, next uint64
	index       index
	// rows counts the rows in blocks, open those not closed, and waiting those
	// that are neither closed nor matched.
	rows, open, waiting int
	// earliest is at or before every open row's due time.
	earliest  int64
	timelines map[uint64]*timeline
	// These are scratch space.
	newest []uint64
	fresh  []timedRow
	// spare holds dropped blocks, for as long as the collector leaves them.
	spare sync.Pool

	store *storage.Log
	// Rows before saved are in the store, and changed lists those whose flags are not.
	saved   uint64
	changed []uint64
	segment storage.Segment
}

const (
	blockRows = 1024
	// blockBytes ends a block of huge rows early.
	blockBytes = 16 << 20
	// worthMoving is the fewest closed rows for which open ones are copied.
	worthMoving = 64
)

type block struct {
	rows     *column.Batch
	links    []link
	open     int
	earliest int64
}

// link is what a probe needs of a row, in half a cache line.
type link struct {
	time int64
	// ceiling is the highest time from here to the chain's end. Chains are in the
	// order of arrival, which makes an append cheap however disordered the rows
	// are, and the ceiling lets a probe stop as early as in a sorted chain.
	ceiling int64
	// due is the time that must pass before the operator looks at the row again.
	due int64
	// previous is the distance back to the next row of the chain, or zero.
	previous uint32
	flags    flags
}

// flags are stored, so their values are fixed.
type flags uint8

const (
	// matched is set once a row has been in a pair.
	matched flags = 1 << iota
	// closed is set once a row can be in no more pairs.
	closed
	// failedCondition is set when a pair was found, but failed the rest of ON.
	failedCondition
	// metKey is set when the other side held the row's key at all.
	metKey
)

// held is a row of a log.
type held struct {
	*link
	block *block
	id    uint64
}

func (h held) ref() ref { return ref{h.block.rows, int(h.id % blockRows)} }

func (l *rowLog) at(id uint64) held {
	b := l.blocks[(id-l.front)/blockRows]
	return held{&b.links[id%blockRows], b, id}
}

// entry is a row of some batch on its way into a log.
type entry struct {
	hash      uint64
	time, due int64
	flags     flags
}

// append copies rows of a batch to the log, each with its entry.
func (l *rowLog) append(from *column.Batch, rows []int32, entries []entry) {
	for len(rows) > 0 {
		b := l.tail()
		n := min(len(rows), blockRows-len(b.links))
		b.rows.Gather(from, rows[:n])
		for _, e := range entries[:n] {
			l.link(b, e)
		}
		rows, entries = rows[n:], entries[n:]
	}
}

// tail returns the block that takes the next row.
func (l *rowLog) tail() *block {
	if len(l.blocks) > 0 {
		if last := l.blocks[len(l.blocks)-1]; len(last.links) < blockRows && last.rows.Size() < blockBytes {
			return last
		}
	}
	return l.startBlock()
}

func (l *rowLog) startBlock() *block {
	l.next = l.front + uint64(len(l.blocks))*blockRows
	b, reused := l.spare.Get().(*block)
	if !reused {
		b = &block{rows: column.NewBatch(l.types)}
		if len(l.blocks) > 0 {
			b.reserveLike(l.blocks[len(l.blocks)-1])
		}
	}
	b.earliest = afterAll
	l.blocks = append(l.blocks, b)
	return b
}

// reserveLike spares a busy log the copying and slack of growing every block.
func (b *block) reserveLike(other *block) {
	b.links = make([]link, 0, len(other.links))
	for i, v := range b.rows.Columns {
		like := other.rows.Columns[i]
		v.Words = slices.Grow(v.Words, len(like.Words))
		v.Offsets = slices.Grow(v.Offsets, len(like.Offsets))
		v.Data = slices.Grow(v.Data, len(like.Data)+len(like.Data)/16)
	}
}

// link puts the next row of the last block into its chain.
func (l *rowLog) link(b *block, e entry) {
	row := link{time: e.time, ceiling: e.time, due: e.due, flags: e.flags}
	if previous := l.index.swap(e.hash, l.next, l.front); previous >= l.front {
		row.previous = uint32(l.next - previous)
		row.ceiling = max(row.ceiling, l.at(previous).ceiling)
	}
	b.links = append(b.links, row)
	b.earliest, l.earliest = min(b.earliest, e.due), min(l.earliest, e.due)
	l.next++
	l.rows++
	l.count(b, e.flags, +1)
}

func (l *rowLog) count(b *block, f flags, n int) {
	if f&closed == 0 {
		b.open += n
		l.open += n
		if f&matched == 0 {
			l.waiting += n
		}
	}
}

// mark adds to a row's flags.
func (l *rowLog) mark(h held, f flags) {
	if h.flags&f == f {
		return
	}
	l.count(h.block, h.flags, -1)
	h.flags |= f
	l.count(h.block, h.flags, +1)
	if h.id < l.saved {
		l.changed = append(l.changed, h.id)
	}
}

// hasten brings a row's due time forward.
func (l *rowLog) hasten(h held, due int64) {
	h.due = min(h.due, due)
	h.block.earliest, l.earliest = min(h.block.earliest, due), min(l.earliest, due)
}

// sweep visits the open rows that are due before a time. The visitor closes a
// row, puts off its due time, or meets it again in the next sweep.
func (l *rowLog) sweep(before int64, visit func(held) error) error {
	if l.earliest >= before {
		return nil
	}
	l.earliest = afterAll
	for i, b := range l.blocks {
		if b.earliest < before {
			b.earliest = afterAll
			for position := range b.links {
				row := &b.links[position]
				if row.flags&closed == 0 && row.due < before {
					if err := visit(held{row, b, l.front + uint64(i*blockRows+position)}); err != nil {
						return err
					}
				}
				if row.flags&closed == 0 {
					b.earliest = min(b.earliest, row.due)
				}
			}
		}
		l.earliest = min(l.earliest, b.earliest)
	}
	return nil
}

// trim drops the closed blocks at the front, after which no ref or held row is
// valid. A few rows with far later times would pin everything behind them, and a
// slow stream takes long to fill a block. So where most of the log is closed, the
// front's open rows move to the end, which over time frees more than it copies.
func (l *rowLog) trim() {
	if invariants {
		defer l.check()
	}
	defer l.trimTimelines()
	for len(l.blocks) > 0 {
		b := l.blocks[0]
		if b.open > 0 {
			if l.rows < 2*l.open+worthMoving {
				return
			}
			if len(l.blocks) == 1 {
				l.startBlock()
			}
			l.moveOpenRows(b)
		}
		l.blocks[0] = nil
		l.blocks = l.blocks[1:]
		l.rows -= len(b.links)
		l.front += blockRows
		b.rows.Reset()
		b.links = b.links[:0]
		l.spare.Put(b)
	}
	l.next = l.front
	const worthKeeping = 4 * blockRows
	if len(l.index.slots) > worthKeeping {
		l.index = index{}
	}
}

func (l *rowLog) moveOpenRows(b *block) {
	rows, entries := make([]int32, 0, b.open), make([]entry, 0, b.open)
	hashes := l.key.hash(nil, b.rows)
	for i, row := range b.links {
		if row.flags&closed == 0 {
			rows = append(rows, int32(i))
			entries = append(entries, entry{hashes[i], row.time, row.due, row.flags})
			l.count(b, row.flags, -1)
		}
	}
	l.append(b.rows, rows, entries)
}

// size estimates the memory that the log takes, from its oldest block.
func (l *rowLog) size() int {
	if len(l.blocks) == 0 {
		return 0
	}
	const linkBytes = 32
	first := l.blocks[0]
	return l.rows*(linkBytes+first.rows.Size()/len(first.links)) + l.index.size()
}
