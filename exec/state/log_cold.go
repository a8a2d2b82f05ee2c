package state

import (
	"cmp"
	"slices"

	"braid/exec/nanos"
	"braid/storage"
)

// coldRows is what memory keeps of the blocks that are only in the store: a few words for
// each, the filters of their index, and the last few that were read.
type coldRows struct {
	blocks []coldBlock
	index  *storage.Index
	// recent has the last block read at its end.
	recent []recentBlock
	// marks has all the flags of each block in which one has changed since the last save.
	marks map[uint64][]uint8
	// dropped counts the blocks that have gone since the last save. Those from rangeFrom on, unless
	// that is zero, have yet to be deleted.
	dropped   int
	rangeFrom uint64
}

type coldBlock struct {
	earliest    DueTimes
	rows, bytes uint32
}

type recentBlock struct {
	number uint64
	*block
}

// recentBlocks is enough to follow a few partitions through the log at once. Pebble's
// cache and the system's are behind it.
const recentBlocks = 4

func (c *coldRows) size() int {
	size := 24*len(c.blocks) + c.index.Size() + 2*blockRows*len(c.marks)
	for _, b := range c.recent {
		size += b.size()
	}
	return size
}

func (l *Log) addCold(notes []storage.BlockNote) {
	for _, note := range notes {
		b := coldBlock{earliest: neverDue, rows: note.Rows, bytes: note.Bytes}
		if note.Oldest != nanos.Max {
			b.earliest.note(&rowHead{Due: l.DueAt(note.Oldest)})
		}
		l.cold.blocks = append(l.cold.blocks, b)
		l.earliest.lowerTo(b.earliest)
	}
}

func (l *Log) coldAt(id uint64) Row {
	b := l.readCold(id / blockRows)
	if int(id%blockRows) >= len(b.links) {
		l.err = cmp.Or(l.err, errRowLog)
		return Row{&rowHead{Flags: Closed | Matched}, &block{cold: true}, id}
	}
	return Row{&b.links[id%blockRows], b, id}
}

// readCold returns a copy of a block. Its rows' due times are those that they started with.
func (l *Log) readCold(number uint64) *block {
	c := &l.cold
	if i := slices.IndexFunc(c.recent, func(b recentBlock) bool { return b.number == number }); i >= 0 {
		b := c.recent[i]
		c.recent = append(slices.Delete(c.recent, i, i+1), b)
		return b.block
	}
	if len(c.recent) == recentBlocks {
		l.spare.Put(c.recent[0].block)
		c.recent = slices.Delete(c.recent, 0, 1)
	}
	b := l.spareBlock()
	b.cold = true
	err := l.store.Read(number, number+1, func(s *storage.Segment) error {
		return b.load(s, func(start int, time int64, f Flags) {
			b.add(rowHead{Time: time, Due: l.DueAt(time), start: uint16(start), Flags: f})
		})
	})
	if err == nil && len(b.links) != int(c.blocks[number-l.Front].rows) {
		err = errRowLog
	}
	l.err = cmp.Or(l.err, err, b.addFlags(c.marks[number]))
	c.recent = append(c.recent, recentBlock{number, b})
	return b
}

func (c *coldRows) noteMark(h Row) {
	if marks, found := c.marks[h.ID/blockRows]; found {
		marks[h.ID%blockRows] = uint8(h.Flags)
	} else {
		c.marks[h.ID/blockRows] = h.block.appendFlags(make([]uint8, 0, len(h.block.links)))
	}
}

// betweenCold is Between for the cold rows.
func (l *Log) betweenCold(hash uint64, first *int64, last int64, yield func(Row) bool) {
	err := l.cold.index.Between(uint32(hash), first, last, func(id uint64) bool { return id < l.floor() && yield(l.coldAt(id)) })
	l.err = cmp.Or(l.err, err)
}

// leastMoved is the memory that a trim may fill with cold rows, however few are hot.
const leastMoved = 256 << 10

// trimCold is Trim for the cold blocks, and reports whether none is left.
func (l *Log) trimCold() bool {
	c := &l.cold
	// Moved rows are hot until a commit, so a long run of open ones is moved in parts.
	room := l.hotBytes + max(l.hotBytes/4, leastMoved)
	for len(c.blocks) > 0 && (c.blocks[0].earliest == neverDue || l.isSparse() && l.hotBytes < room) {
		if c.blocks[0].earliest != neverDue {
			l.moveOpenRows(l.readCold(l.Front))
		}
		l.dropCold()
	}
	return len(c.blocks) == 0
}

// dropCold removes the first cold block. Where very many go in one epoch, Save deletes them as a
// range, so that they take no memory until then.
func (l *Log) dropCold() {
	const mostDeletes = 1024
	c, first := &l.cold, l.cold.blocks[0]
	if c.dropped < mostDeletes {
		l.store.Delete(l.Front, 0, int(first.bytes))
		l.store.Delete(l.Front, storage.Marks, int(first.rows))
	} else {
		c.rangeFrom = cmp.Or(c.rangeFrom, l.Front)
	}
	delete(c.marks, l.Front)
	c.blocks, c.dropped = c.blocks[1:], c.dropped+1
	l.rows -= int(first.rows)
	l.Front++
	c.index.Trim(l.Front)
}

// Shrink turns the oldest hot blocks cold until the log fits a limit, of which the filters
// may take half. It follows a commit, so the blocks are in the store, and all that it
// writes is their index. The next commit makes that count.
func (l *Log) Shrink(limit int) {
	if l.Size() <= limit || l.err != nil {
		return
	}
	if limit < 4*recentBlocks*blockBytes {
		l.cold.recent = nil
	}
	l.cold.index.Shrink(limit / 2)
	// The hot index shrinks along with the blocks.
	hot := l.Size() - l.cold.size()
	excess := int(float64(hot-l.index.size()) * float64(l.Size()-limit) / float64(max(hot, 1)))
	count, open := 0, 0
	for ; excess > 0 && l.Hot+uint64(count) < l.unsaved; count++ {
		excess, open = excess-l.blocks[count].size(), open+l.blocks[count].open
	}
	if excess > 0 && count < len(l.blocks) {
		l.blocks[count].sealed = true // it can go once it is stored whole
	}
	if count > 0 {
		l.spill(count, open)
		l.cold.index.Shrink(limit / 2)
	}
}

func (l *Log) spill(count, open int) {
	notes, entries := make([]storage.BlockNote, count), make([]storage.IndexEntry, 0, open)
	for i, b := range l.blocks[:count] {
		notes[i] = storage.BlockNote{Oldest: nanos.Max, Rows: uint32(len(b.links)), Bytes: uint32(len(b.data))}
		for position := range b.links {
			if row := &b.links[position]; row.Flags&Closed == 0 {
				id := (l.Hot+uint64(i))*blockRows + uint64(position)
				entries = append(entries, storage.IndexEntry{Hash: uint32(l.Packer.HashOf(b.data[row.start:])), Time: row.Time, Row: id})
				notes[i].Oldest = min(notes[i].Oldest, row.Time, nanos.Max-1)
			}
		}
	}
	l.err = l.cold.index.Add(l.Hot, notes, entries)
	if l.err != nil {
		return
	}
	for _, note := range notes {
		b := l.blocks[0]
		l.cold.blocks = append(l.cold.blocks, coldBlock{b.earliest, note.Rows, note.Bytes})
		if b.listed {
			l.cold.marks[l.Hot] = b.appendFlags(make([]uint8, 0, len(b.links)))
		}
		l.dropHot()
	}
	l.index.rebuild(l.floor())
	l.trimTimelines()
}

// HasColdRows reports whether some rows are only in the store.
func (l *Log) HasColdRows() bool { return len(l.cold.blocks) > 0 }

// MayHoldCold asks the cold rows' filters, and so reads nothing.
func (l *Log) MayHoldCold(hash uint64) bool { return l.cold.index.MayHave(uint32(hash)) }
