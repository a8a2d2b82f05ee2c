package state

import (
	"bytes"
	"sync"

	"braid/column"
	"braid/exec/invariants"
	"braid/exec/nanos"
	"braid/exec/tuple"
	"braid/storage"
)

// Log holds the rows that an operator is waiting on: an append-only run of blocks of
// packed rows. The newest blocks are hot: in memory, with a hash index from each key to a
// chain of its rows. Those that the budget has no room for are cold.
//
// A row is open until its operator closes it. Blocks are dropped from the front
// once all their rows are closed, so a chain is only ever cut at its old end.
type Log struct {
	*LogSummary
	Packer *Packer
	// DueAt gives the due time that a row of a given time starts with.
	DueAt func(time int64) int64
	// WarmDue, if set, is given some rows just before a sweep visits them, to prefetch for the visitor.
	WarmDue func(hashes []uint64, times []int64, rows []int32)

	// blocks are the hot ones, the first of which has the number Hot.
	blocks []*block
	index  index
	// hotBytes is the memory of the hot blocks but the last.
	hotBytes int
	cold     coldRows
	// rows counts those of all blocks, open or not.
	rows int
	// earliest is at or before the due times of all blocks.
	earliest  DueTimes
	timelines map[uint32]*timeline
	quota     quota
	// These are scratch space.
	walks []walk
	due   dueRows
	chain []uint64
	fresh []timedRow
	// spare holds dropped blocks, for as long as the collector leaves them.
	spare sync.Pool

	store *storage.Log
	// Hot blocks before unsaved are whole in the store, but for the flags of the marked
	// blocks and the changes to those of other rows.
	unsaved uint64
	marked  []uint64
	changes []change
	// err is the first failure of the store. It keeps the epoch from committing, so
	// nothing that is computed after it ever goes out.
	err error
}

// LogSummary is what a shard stores of a log beside its blocks.
type LogSummary struct {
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
	// RowOverhead is what a row takes on disk beside its values, index and all.
	RowOverhead = 24
)

// block has all that a probe reads of it in its first cache line.
type block struct {
	links []rowHead
	data  []byte
	// saved is the number of rows that are in the store.
	saved int
	// cold is set on a copy of a cold block, which may be reused at the log's next read.
	cold bool
	// sealed is set once a block takes no more rows.
	sealed bool
	// marked is set while its record of flags is to be written, and hasMarks once the store has one.
	// listed is set while some of its flags are only in lists of changes.
	marked, hasMarks, listed bool

	earliest DueTimes
	open     int
	// segments has the position at which each stored segment begins, and lists counts the lists
	// of changes that are stored with it.
	segments []uint8
	lists    int
}

// rowHead is what a search needs of a row, in half a cache line.
type rowHead struct {
	Time int64
	// ceiling is the highest time in the rest of the chain. Chains are in the
	// order of arrival, which makes an append cheap however disordered the rows
	// are, and the ceiling lets a probe stop as early as in a sorted chain. The first
	// probe sets it, which spares the append a miss of the processor's cache.
	ceiling int64
	// Due is the time that must pass before the operator looks at the row again.
	Due int64
	// previous is the distance back to the next row of the chain, or zero.
	previous uint32
	// start is where the row is in its block's data.
	start uint16
	Flags Flags
	// Parked is set on a row with no pair whose wait the emit frontier cannot end: only the
	// watermark can, or a new candidate. It is not stored.
	Parked bool
}

const linkBytes = 32

// unknownCeiling stops no probe. The rows that have it are the newest of their chain.
const unknownCeiling = nanos.Max

// Flags are stored, so their values are fixed. They are only ever set.
type Flags uint8

const (
	// Matched is set once a row has been in a pair.
	Matched Flags = 1 << iota
	// Closed is set once a row can be in no more pairs.
	Closed
	// FailedCondition is set when a pair was found, but failed the rest of ON.
	FailedCondition
	// MetKey is set when the other side held the row's key at all.
	MetKey
	// ArrivedLate is set on a row that was behind its partition's watermark.
	ArrivedLate
	// DeletesKey is set on a table's delete.
	DeletesKey
	// Evicted is set on a row that was closed early to keep to max_state.
	Evicted
)

// Lateness gives the flag that a row of a batch starts with.
func Lateness(system tuple.System, row int) Flags {
	if system.IsLate(row) {
		return ArrivedLate
	}
	return 0
}

// Row is a row of a log. One of a cold block is valid until the log is next read.
type Row struct {
	*rowHead
	block *block
	// ID is the block's number times blockRows, plus the row's position.
	ID uint64
}

func (b *block) row(position int) []byte {
	if position+1 < len(b.links) {
		return b.data[b.links[position].start:b.links[position+1].start]
	}
	return b.data[b.links[position].start:]
}

func (b *block) size() int { return cap(b.data) + linkBytes*cap(b.links) }

// Packed returns the row, which is valid until the log is trimmed or shrunk.
func (h Row) Packed() PackedRow {
	row := h.block.row(int(h.ID % blockRows))
	if h.block.cold {
		row = bytes.Clone(row)
	}
	return PackedRow{row, h.Time}
}

// IsOpenWith reports whether the row is open and has a key.
func (h Row) IsOpenWith(key []byte) bool {
	return h.Flags&Closed == 0 && bytes.HasPrefix(h.block.data[h.start:], key)
}

// floor is the id of the first hot row.
func (l *Log) floor() uint64 { return l.Hot * blockRows }

// At returns the row with an id.
func (l *Log) At(id uint64) Row {
	if id < l.floor() {
		return l.coldAt(id)
	}
	return l.hotAt(id)
}

func (l *Log) hotAt(id uint64) Row {
	b := l.blocks[id/blockRows-l.Hot]
	return Row{&b.links[id%blockRows], b, id}
}

// Entry is a row on its way into a log.
type Entry struct {
	Hash      uint64
	Time, Due int64
	Flags     Flags
}

// Append packs a row of a batch into the log.
func (l *Log) Append(at tuple.Ref, e Entry) {
	b := l.tail()
	start := len(b.data)
	b.data = l.Packer.Pack(b.data, at)
	l.link(b, start, e)
	l.count(e.Flags, len(b.data)-start, +1)
}

// AppendAll is Append for some rows of a batch, each with its entry.
func (l *Log) AppendAll(batch *column.Batch, rows []int32, entries []Entry) {
	for i := 0; i < len(entries) && len(l.index.slots) > 0; i++ {
		Prefetch(l.index.home(entries[i].Hash))
	}
	l.Packer.packAll(batch, rows, func(i int, row []byte) { l.AppendPacked(row, entries[i]) })
}

// AppendPacked is Append for a row that is packed already.
func (l *Log) AppendPacked(row []byte, e Entry) {
	b := l.tail()
	start := len(b.data)
	b.data = append(b.data, row...)
	l.link(b, start, e)
	l.count(e.Flags, len(row), +1)
}

// tail returns the block that takes the next row.
func (l *Log) tail() *block {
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

func (l *Log) startBlock() *block {
	b := l.spareBlock()
	if len(l.blocks) > 0 {
		last := l.blocks[len(l.blocks)-1]
		last.sealed, l.hotBytes = true, l.hotBytes+last.size()
		if b.data == nil || cap(b.data) > 2*len(last.data) {
			// This spares a busy log the copying and slack of growing every block.
			b.links = make([]rowHead, 0, min(blockRows, len(last.links)+len(last.links)/16+1))
			b.data = make([]byte, 0, min(2*blockBytes, len(last.data)+len(last.data)/16))
		}
	}
	l.blocks = append(l.blocks, b)
	return b
}

func (l *Log) spareBlock() *block {
	b, reused := l.spare.Get().(*block)
	if !reused {
		b = &block{}
	}
	*b = block{links: b.links[:0], data: b.data[:0], segments: b.segments[:0], earliest: neverDue}
	return b
}

// link puts the next row of the last block into its chain.
func (l *Log) link(b *block, start int, e Entry) {
	row := rowHead{Time: e.Time, ceiling: nanos.Min, Due: e.Due, start: uint16(start), Flags: e.Flags}
	id := (l.Hot+uint64(len(l.blocks)-1))*blockRows + uint64(len(b.links))
	if previous := l.index.swap(e.Hash, id, l.floor()); previous >= l.floor() {
		row.previous, row.ceiling = uint32(id-previous), unknownCeiling
	}
	b.add(row)
	l.earliest.lowerTo(b.earliest)
	l.rows++
}

func (b *block) add(row rowHead) {
	b.links = append(b.links, row)
	if row.Flags&Closed == 0 {
		b.open++
		b.earliest.note(&row)
	}
}

func (l *Log) count(f Flags, size int, n int64) {
	if f&Closed == 0 {
		l.Open += n
		l.Bytes += n * int64(size+RowOverhead)
		if f&Matched == 0 {
			l.Waiting += n
		}
	}
}

// Mark adds to a row's flags.
func (l *Log) Mark(h Row, f Flags) {
	was, b, position := h.Flags, h.block, int(h.ID%blockRows)
	if was&f == f {
		return
	}
	h.Flags |= f
	switch {
	case was&Closed != 0:
	case f&Closed != 0:
		b.open--
		l.count(was, len(b.row(position)), -1)
	case f&^was&Matched != 0:
		l.Waiting--
	}
	if b.cold {
		l.cold.noteMark(h)
	} else if position < b.saved {
		l.noteMark(h)
	}
}

// Trim drops the closed blocks at the front, after which no Row or PackedRow is
// valid. A few rows with far later times would pin everything behind them, and a
// slow stream takes long to fill a block. So where most of the log is closed, the
// front's open rows move to the end, which over time frees more than it copies.
func (l *Log) Trim() {
	if invariants.Enabled {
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

func (l *Log) isSparse() bool { return int64(l.rows) >= 2*l.Open+worthMoving }

// dropHot takes the first hot block out of memory.
func (l *Log) dropHot() {
	b := l.blocks[0]
	l.deleteLists(b)
	if len(l.blocks) > 1 {
		l.hotBytes -= b.size()
	}
	l.blocks[0], l.blocks = nil, l.blocks[1:]
	l.Hot++
	if cap(b.data) <= 2*blockBytes {
		l.spare.Put(b)
	}
}

func (l *Log) moveOpenRows(from *block) {
	for i := 0; i < len(from.links) && from.open > 0; i++ {
		if row := &from.links[i]; row.Flags&Closed == 0 {
			to, packed := l.tail(), from.row(i)
			to.data = append(to.data, packed...)
			l.link(to, len(to.data)-len(packed), Entry{l.Packer.HashOf(packed), row.Time, row.Due, row.Flags})
		}
	}
}

// Size is the memory that the log takes.
func (l *Log) Size() int {
	size := l.hotBytes + l.index.size() + l.cold.size() + changeBytes*len(l.changes)
	if len(l.blocks) > 0 {
		size += l.blocks[len(l.blocks)-1].size()
	}
	return size
}
