package exec

import (
	"bytes"
	"sync"

	"braid/storage"
)

// rowLog holds the rows that an operator is waiting on: an append-only run of blocks of
// packed rows. The newest blocks are hot: in memory, with a hash index from each key to a
// chain of its rows. Those that the budget has no room for are cold.
//
// A row is open until its operator closes it. Blocks are dropped from the front
// once all their rows are closed, so a chain is only ever cut at its old end.
type rowLog struct {
	*logSummary
	packer *packer
	// dueAt gives the due time that a row of a given time starts with.
	dueAt func(time int64) int64

	// blocks are the hot ones, the first of which has the number Hot.
	blocks []*block
	index  index
	// hotBytes is the memory of the hot blocks but the last.
	hotBytes int
	cold     coldRows
	// rows counts those of all blocks, open or not.
	rows int
	// earliest is at or before the due times of all blocks.
	earliest  dues
	timelines map[uint32]*timeline
	quota     quota
	// These are scratch space.
	likely []timedRow
	fresh  []timedRow
	// spare holds dropped blocks, for as long as the collector leaves them.
	spare sync.Pool

	store *storage.Log
	// Hot blocks before unsaved are whole in the store, and marked lists those whose
	// flags are not.
	unsaved uint64
	marked  []uint64
	// err is the first failure of the store. It keeps the epoch from committing, so
	// nothing that is computed after it ever goes out.
	err error
}

// logSummary is what a shard stores of a log beside its blocks.
type logSummary struct {
	// The blocks from Front to Hot-1 are cold. None has the number zero.
	Front, Hot uint64
	// Open counts the rows that are not closed, Waiting those that are not matched
	// either, and Bytes is the size of the open ones.
	Open, Waiting, Bytes int64
	Index                storage.IndexState `json:",omitzero"`
}

const (
	blockRows = storage.BlockRows
	// blockBytes ends a block early, and coldBlockBytes earlier still in a log that has
	// cold rows, each of which costs the reading of its whole block.
	blockBytes, coldBlockBytes = 16 << 10, 4 << 10
	// worthMoving is the fewest closed rows for which open ones are copied.
	worthMoving = 64
	// rowOverhead is what a row takes on disk beside its values, index and all.
	rowOverhead = 24
)

type block struct {
	links    []link
	data     []byte
	earliest dues
	open     int
	// cold is set on a copy of a cold block, which may be reused at the log's next read.
	cold bool
	// sealed is set once a block takes no more rows.
	sealed bool
	// segments has the position at which each stored segment begins, and saved is the
	// number of rows in them. marked is set while the store lacks a row's flags, and
	// hasMarks once it has a record of them.
	segments         []uint8
	saved            int
	marked, hasMarks bool
}

// link is what a probe needs of a row, in half a cache line.
type link struct {
	time int64
	// ceiling is the highest time in the rest of the chain. Chains are in the
	// order of arrival, which makes an append cheap however disordered the rows
	// are, and the ceiling lets a probe stop as early as in a sorted chain.
	ceiling int64
	// due is the time that must pass before the operator looks at the row again.
	due int64
	// previous is the distance back to the next row of the chain, or zero.
	previous uint32
	// start is where the row is in its block's data.
	start uint16
	flags flags
}

const linkBytes = 32

// flags are stored, so their values are fixed. They are only ever set.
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
	// arrivedLate is set on a row that was behind its partition's watermark.
	arrivedLate
	// deletesKey is set on a table's delete.
	deletesKey
	// evicted is set on a row that was closed early to keep to max_state.
	evicted
)

// held is a row of a log. One of a cold block is valid until the log is next read.
type held struct {
	*link
	block *block
	// id is the block's number times blockRows, plus the row's position.
	id uint64
}

func (b *block) row(position int) []byte {
	if position+1 < len(b.links) {
		return b.data[b.links[position].start:b.links[position+1].start]
	}
	return b.data[b.links[position].start:]
}

func (b *block) size() int { return cap(b.data) + linkBytes*cap(b.links) }

// packed returns the row, which is valid until the log is trimmed or shrunk.
func (h held) packed() packedRow {
	row := h.block.row(int(h.id % blockRows))
	if h.block.cold {
		row = bytes.Clone(row)
	}
	return packedRow{row, h.time}
}

// isOpenWith reports whether the row is open and has a key.
func (h held) isOpenWith(key []byte) bool {
	return h.flags&closed == 0 && bytes.HasPrefix(h.block.data[h.start:], key)
}

// floor is the id of the first hot row.
func (l *rowLog) floor() uint64 { return l.Hot * blockRows }

func (l *rowLog) at(id uint64) held {
	if id < l.floor() {
		return l.coldAt(id)
	}
	return l.hotAt(id)
}

func (l *rowLog) hotAt(id uint64) held {
	b := l.blocks[id/blockRows-l.Hot]
	return held{&b.links[id%blockRows], b, id}
}

// entry is a row on its way into a log.
type entry struct {
	hash      uint64
	time, due int64
	flags     flags
}

// append packs a row of a batch into the log.
func (l *rowLog) append(at ref, e entry) {
	b := l.tail()
	start := len(b.data)
	b.data = l.packer.pack(b.data, at)
	l.link(b, start, e)
	l.count(e.flags, len(b.data)-start, +1)
}

// tail returns the block that takes the next row.
func (l *rowLog) tail() *block {
	full := blockBytes
	if len(l.cold.blocks) > 0 {
		full = coldBlockBytes
	}
	if len(l.blocks) > 0 {
		if last := l.blocks[len(l.blocks)-1]; !last.sealed && len(last.links) < blockRows && len(last.data) < full {
			return last
		}
	}
	return l.startBlock()
}

func (l *rowLog) startBlock() *block {
	b := l.spareBlock()
	if len(l.blocks) > 0 {
		last := l.blocks[len(l.blocks)-1]
		last.sealed, l.hotBytes = true, l.hotBytes+last.size()
		if b.data == nil || cap(b.data) > 2*len(last.data) {
			// This spares a busy log the copying and slack of growing every block.
			b.links = make([]link, 0, min(blockRows, len(last.links)+len(last.links)/16+1))
			b.data = make([]byte, 0, min(2*blockBytes, len(last.data)+len(last.data)/16))
		}
	}
	l.blocks = append(l.blocks, b)
	return b
}

func (l *rowLog) spareBlock() *block {
	b, reused := l.spare.Get().(*block)
	if !reused {
		b = &block{}
	}
	*b = block{links: b.links[:0], data: b.data[:0], segments: b.segments[:0], earliest: neverDue}
	return b
}

// link puts the next row of the last block into its chain.
func (l *rowLog) link(b *block, start int, e entry) {
	row := link{time: e.time, ceiling: beforeAll, due: e.due, start: uint16(start), flags: e.flags}
	id := (l.Hot+uint64(len(l.blocks)-1))*blockRows + uint64(len(b.links))
	if previous := l.index.swap(e.hash, id, l.floor()); previous >= l.floor() {
		older := l.hotAt(previous)
		row.previous, row.ceiling = uint32(id-previous), max(older.time, older.ceiling)
	}
	b.add(row)
	l.earliest.lowerTo(b.earliest)
	l.rows++
}

func (b *block) add(row link) {
	if b.links = append(b.links, row); row.flags&closed == 0 {
		b.open++
		b.earliest.note(&row)
	}
}

func (l *rowLog) count(f flags, size int, n int64) {
	if f&closed == 0 {
		l.Open += n
		l.Bytes += n * int64(size+rowOverhead)
		if f&matched == 0 {
			l.Waiting += n
		}
	}
}

// mark adds to a row's flags.
func (l *rowLog) mark(h held, f flags) {
	was, b, position := h.flags, h.block, int(h.id%blockRows)
	if was&f == f {
		return
	}
	h.flags |= f
	switch {
	case was&closed != 0:
	case f&closed != 0:
		b.open--
		l.count(was, len(b.row(position)), -1)
	case f&^was&matched != 0:
		l.Waiting--
	}
	if b.cold {
		l.cold.noteMark(h)
	} else if position < b.saved && !b.marked {
		b.marked, l.marked = true, append(l.marked, h.id/blockRows)
	}
}

// trim drops the closed blocks at the front, after which no held or packed row is
// valid. A few rows with far later times would pin everything behind them, and a
// slow stream takes long to fill a block. So where most of the log is closed, the
// front's open rows move to the end, which over time frees more than it copies.
func (l *rowLog) trim() {
	if invariants {
		defer l.check()
	}
	defer l.trimTimelines()
	if !l.trimCold() {
		return
	}
	// No row moves twice, or a damaged count of open rows would keep this going forever.
	for left := len(l.blocks); left > 0 && (l.blocks[0].open == 0 || l.isSparse()); left-- {
		b := l.blocks[0]
		b.sealed = true
		l.moveOpenRows(b)
		l.deleteBlock(l.Hot, b)
		l.rows -= len(b.links)
		l.dropHot()
		l.Front = l.Hot
	}
	const worthKeeping = 4096
	if len(l.blocks) == 0 && len(l.index.slots) > worthKeeping {
		l.index = index{}
	}
}

func (l *rowLog) isSparse() bool { return int64(l.rows) >= 2*l.Open+worthMoving }

// dropHot takes the first hot block out of memory.
func (l *rowLog) dropHot() {
	b := l.blocks[0]
	if len(l.blocks) > 1 {
		l.hotBytes -= b.size()
	}
	l.blocks[0], l.blocks = nil, l.blocks[1:]
	l.Hot++
	if cap(b.data) <= 2*blockBytes {
		l.spare.Put(b)
	}
}

func (l *rowLog) moveOpenRows(from *block) {
	for i := 0; i < len(from.links) && from.open > 0; i++ {
		if row := &from.links[i]; row.flags&closed == 0 {
			to, packed := l.tail(), from.row(i)
			to.data = append(to.data, packed...)
			l.link(to, len(to.data)-len(packed), entry{l.packer.hashOf(packed), row.time, row.due, row.flags})
		}
	}
}

// size is the memory that the log takes.
func (l *rowLog) size() int {
	size := l.hotBytes + l.index.size() + l.cold.size()
	if len(l.blocks) > 0 {
		size += l.blocks[len(l.blocks)-1].size()
	}
	return size
}
