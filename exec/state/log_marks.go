package state

import (
	"cmp"
	"encoding/binary"
	"slices"

	"braid/storage"
)

// A stored row's flags change in two ways. Rows close in runs, so that has their block's record of
// flags written again. But they are matched at random, and a busy join would write the records of all
// its blocks in every epoch. So an epoch's other changes go into one list:
//
//	for each change    how far its row is before the end of the list's block[4, little-endian] flags[1]
//
// A list is stored with the newest block that it names, so it lasts as long as any of them is hot.
// A block that turns cold gets its record then, since it must be read with no more than its number.

// A change takes listedBytes in a list, and changeBytes in memory.
const listedBytes, changeBytes = 5, 16

// change is a row's flags after a Mark.
type change struct {
	id    uint64
	flags Flags
}

// noteMark follows a change to the flags of a hot row that is in the store.
func (l *Log) noteMark(h Row) {
	switch b := h.block; {
	case b.marked:
	case h.Flags&Closed != 0:
		b.marked, l.marked = true, append(l.marked, h.ID/blockRows)
	default:
		b.listed, l.changes = true, append(l.changes, change{h.ID, h.Flags})
	}
}

// saveMarks adds the flags that have changed in hot blocks to the task's writes.
func (l *Log) saveMarks() {
	var buffer [blockRows]uint8
	for _, number := range l.marked {
		if number >= l.Hot && l.blocks[number-l.Hot].marked {
			b := l.blocks[number-l.Hot]
			l.store.PutMarks(number, b.appendFlags(buffer[:0]))
			b.marked, b.listed, b.hasMarks = false, false, true
		}
	}
	changes := slices.DeleteFunc(l.changes, func(c change) bool { return c.id < l.floor() })
	l.marked, l.changes = l.marked[:0], changes[:0]
	if len(changes) == 0 {
		return
	}
	number := slices.MaxFunc(changes, func(a, b change) int { return cmp.Compare(a.id, b.id) }).id / blockRows
	list, b := make([]byte, 0, listedBytes*len(changes)), l.blocks[number-l.Hot]
	for _, c := range changes {
		list = append(binary.LittleEndian.AppendUint32(list, uint32((number+1)*blockRows-c.id)), uint8(c.flags))
	}
	l.store.PutList(number, b.lists, list)
	b.lists++
	// One row can match millions, and their room is not worth keeping.
	if cap(changes) > 1<<14 {
		l.changes = nil
	}
}

// loadList applies a list of the last block. Blocks before wasHot were cold at the last commit, and
// have their records. It appends to spilled the changes of those that have turned cold since.
func (l *Log) loadList(s *storage.Segment, wasHot uint64, spilled []change) ([]change, error) {
	last, end := l.blocks[len(l.blocks)-1], (s.Block+1)*blockRows
	if s.From != storage.FirstList+last.lists || len(s.Flags)%listedBytes != 0 {
		return nil, errRowLog
	}
	last.lists++
	for entry := range slices.Chunk(s.Flags, listedBytes) {
		back := uint64(binary.LittleEndian.Uint32(entry))
		c := change{end - back, Flags(entry[4])}
		switch {
		case back == 0 || back > end || c.flags&Closed != 0:
			return nil, errRowLog
		case c.id >= l.floor():
			b := l.blocks[c.id/blockRows-l.Hot]
			if int(c.id%blockRows) >= len(b.links) {
				return nil, errRowLog
			}
			b.links[c.id%blockRows].Flags |= c.flags
			b.listed = true
		case c.id >= wasHot*blockRows:
			spilled = append(spilled, c)
		}
	}
	return spilled, nil
}

// markSpilled applies what loadList has left over, reading each block once.
func (l *Log) markSpilled(changes []change) {
	slices.SortFunc(changes, func(a, b change) int { return cmp.Compare(a.id, b.id) })
	for i := 0; i < len(changes) && l.err == nil; i++ {
		if h := l.coldAt(changes[i].id); l.err == nil {
			h.Flags |= changes[i].flags
			l.cold.noteMark(h)
		}
	}
}

// deleteLists is for the first hot block, as it goes or turns cold.
func (l *Log) deleteLists(b *block) {
	for n := range b.lists {
		l.store.DeleteList(l.Hot, n)
	}
}
