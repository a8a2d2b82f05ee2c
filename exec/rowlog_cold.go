package exec

import (
	"cmp"
	"slices"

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
}

type coldBlock struct {
	earliest    dues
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

func (l *rowLog) addCold(notes []storage.BlockNote) {
	for _, note := range notes {
		b := coldBlock{earliest: neverDue, rows: note.Rows, bytes: note.Bytes}
		if note.Oldest != afterAll {
			b.earliest.note(&link{due: l.dueAt(note.Oldest)})
		}
		l.cold.blocks = append(l.cold.blocks, b)
		l.earliest.lowerTo(b.earliest)
	}
}

func (l *rowLog) coldAt(id uint64) held {
	b := l.readCold(id / blockRows)
	if int(id%blockRows) >= len(b.links) {
		l.err = cmp.Or(l.err, errRowLog)
		return held{&link{flags: closed | matched}, &block{cold: true}, id}
	}
	return held{&b.links[id%blockRows], b, id}
}

// readCold returns a copy of a block. Its rows' due times are those that they started with.
func (l *rowLog) readCold(number uint64) *block {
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
		return b.load(s, func(start int, time int64, f flags) {
			b.add(link{time: time, due: l.dueAt(time), start: uint16(start), flags: f})
		})
	})
	if err == nil && len(b.links) != int(c.blocks[number-l.Front].rows) {
		err = errRowLog
	}
	l.err = cmp.Or(l.err, err, b.addFlags(c.marks[number]))
	c.recent = append(c.recent, recentBlock{number, b})
	return b
}

func (c *coldRows) noteMark(h held) {
	if marks, found := c.marks[h.id/blockRows]; found {
		marks[h.id%blockRows] = uint8(h.flags)
	} else {
		c.marks[h.id/blockRows] = h.block.appendFlags(make([]uint8, 0, len(h.block.links)))
	}
}

// betweenCold is between for the cold rows.
func (l *rowLog) betweenCold(hash uint64, first *int64, last int64, yield func(held) bool) {
	err := l.cold.index.Between(uint32(hash), first, last, func(id uint64) bool { return id < l.floor() && yield(l.coldAt(id)) })
	l.err = cmp.Or(l.err, err)
}

// leastMoved is the memory that a trim may fill with cold rows, however few are hot.
const leastMoved = 256 << 10

// trimCold is trim for the cold blocks, and reports whether none is left.
func (l *rowLog) trimCold() bool {
	c := &l.cold
	// Moved rows are hot until a commit, so a long run of open ones is moved in parts.
	room := l.hotBytes + max(l.hotBytes/4, leastMoved)
	for ; len(c.blocks) > 0 && (c.blocks[0].earliest == neverDue || l.isSparse() && l.hotBytes < room); c.blocks = c.blocks[1:] {
		first := c.blocks[0]
		if first.earliest != neverDue {
			l.moveOpenRows(l.readCold(l.Front))
		}
		l.store.Delete(l.Front, 0, int(first.bytes))
		l.store.Delete(l.Front, storage.Marks, int(first.rows))
		delete(c.marks, l.Front)
		l.rows -= int(first.rows)
		l.Front++
	}
	c.index.Trim(l.Front)
	return len(c.blocks) == 0
}

// shrink turns the oldest hot blocks cold until the log fits a limit, of which the filters
// may take half. It follows a commit, so the blocks are in the store, and all that it
// writes is their index. The next commit makes that count.
func (l *rowLog) shrink(limit int) {
	if l.size() <= limit || l.err != nil {
		return
	}
	if limit < 4*recentBlocks*blockBytes {
		l.cold.recent = nil
	}
	l.cold.index.Shrink(limit / 2)
	// The hot index shrinks along with the blocks.
	hot := l.size() - l.cold.size()
	excess := int(float64(hot-l.index.size()) * float64(l.size()-limit) / float64(max(hot, 1)))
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

func (l *rowLog) spill(count, open int) {
	notes, entries := make([]storage.BlockNote, count), make([]storage.IndexEntry, 0, open)
	for i, b := range l.blocks[:count] {
		notes[i] = storage.BlockNote{Oldest: afterAll, Rows: uint32(len(b.links)), Bytes: uint32(len(b.data))}
		for position := range b.links {
			if row := &b.links[position]; row.flags&closed == 0 {
				id := (l.Hot+uint64(i))*blockRows + uint64(position)
				entries = append(entries, storage.IndexEntry{Hash: uint32(l.packer.hashOf(b.data[row.start:])), Time: row.time, Row: id})
				notes[i].Oldest = min(notes[i].Oldest, row.time, afterAll-1)
			}
		}
	}
	if l.err = l.cold.index.Add(l.Hot, notes, entries); l.err != nil {
		return
	}
	for _, note := range notes {
		l.cold.blocks = append(l.cold.blocks, coldBlock{l.blocks[0].earliest, note.Rows, note.Bytes})
		l.dropHot()
	}
	l.index.rebuild(l.floor())
	l.trimTimelines()
}
