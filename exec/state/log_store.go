package state

import (
	"cmp"
	"fmt"
	"math"

	"braid/storage"
)

var errRowLog = fmt.Errorf("%w: a row log lacks a part", storage.ErrCorrupt)

// OpenLog loads one of a shard's logs. It reads the hot blocks and the filters of the
// cold ones, so it takes as long as the budget is large, however many rows there are.
//
// DueAt gives the due time that a row of a given time starts with.
func OpenLog(store *storage.Log, summary *LogSummary, packer *Packer, memory int, dueAt func(int64) int64) (*Log, error) {
	summary.Front, summary.Hot = max(summary.Front, 1), max(summary.Hot, 1)
	if summary.Hot > math.MaxInt64/blockRows || min(summary.Open, summary.Waiting, summary.Bytes) < 0 {
		return nil, fmt.Errorf("%w: the counts of a row log", storage.ErrCorrupt)
	}
	l := &Log{
		LogSummary: summary, Packer: packer, DueAt: dueAt, store: store,
		earliest: neverDue, timelines: map[uint32]*timeline{}, cold: coldRows{marks: map[uint64][]uint8{}},
	}
	// A slot that has come from another machine has its cold blocks, but not their index.
	reindex, err := l.store.LacksRuns(&l.Index)
	if err != nil {
		return nil, err
	} else if reindex {
		l.Hot, l.Index.Runs = l.Front, nil
	}
	index, notes, err := l.store.OpenIndex(&l.Index, l.Front, memory/2)
	if err != nil {
		return nil, err
	} else if uint64(len(notes)) != l.Hot-l.Front {
		return nil, errRowLog
	}
	l.cold.index = index
	l.addCold(notes)
	for _, note := range notes {
		l.rows += int(note.Rows)
	}

	var b *block
	var spilled []change
	wasHot, load := l.Hot, store.Load()
	shrink := func(limit int) {
		l.unsaved = l.Hot + uint64(max(0, len(l.blocks)-1))
		l.Shrink(limit)
	}
	err = l.store.Read(l.Hot, math.MaxUint64, func(s *storage.Segment) (err error) {
		if s.From == 0 {
			b = l.startBlock()
			load.Fit(l.Size, false, shrink)
		}
		if b == nil || s.Block != l.Hot+uint64(len(l.blocks)-1) {
			return errRowLog
		} else if s.IsList() {
			spilled, err = l.loadList(s, wasHot, spilled)
			return err
		}
		return b.load(s, func(start int, time int64, f Flags) {
			l.link(b, start, Entry{packer.HashOf(b.data[start:]), time, dueAt(time), f})
		})
	})
	if err == nil {
		load.Fit(l.Size, true, shrink)
	}
	l.unsaved = l.Hot + uint64(max(0, len(l.blocks)-1))
	l.markSpilled(spilled)
	return l, cmp.Or(err, l.err)
}

// load adds a segment to a block, and has each of its rows linked.
func (b *block) load(s *storage.Segment, link func(start int, time int64, f Flags)) error {
	switch {
	case s.From == storage.Marks:
		b.hasMarks = true
		return b.addFlags(s.Flags)
	case s.IsList():
		return nil // of a block that has just turned cold, whose flags memory still has
	case s.From != len(b.links) || s.From+len(s.Times) > blockRows || len(s.Times) == 0:
		return errRowLog
	}
	start := len(b.data)
	b.data = append(b.data, s.Data...)
	for i, time := range s.Times {
		if start >= blockBytes {
			return errRowLog
		}
		link(start, time, Flags(s.Flags[i]))
		start += s.Sizes[i]
	}
	b.segments, b.saved = append(b.segments, uint8(s.From)), len(b.links)
	return nil
}

func (b *block) addFlags(marks []uint8) error {
	if len(marks) > len(b.links) {
		return errRowLog
	}
	for i, f := range marks {
		if Flags(f)&^b.links[i].Flags&Closed != 0 {
			b.open--
		}
		b.links[i].Flags |= Flags(f)
	}
	return nil
}

func (b *block) appendFlags(dst []uint8) []uint8 {
	for i := range b.links {
		dst = append(dst, uint8(b.links[i].Flags))
	}
	return dst
}

// Save adds what has changed since the last save to the task's writes. Rows that
// came and went in between are never written.
func (l *Log) Save() error {
	for l.unsaved = max(l.unsaved, l.Hot); l.unsaved < l.Hot+uint64(len(l.blocks)); l.unsaved++ {
		b := l.blocks[l.unsaved-l.Hot]
		l.saveBlock(l.unsaved, b)
		if !b.sealed {
			break
		}
	}
	l.saveMarks()
	for number, marks := range l.cold.marks {
		l.store.PutMarks(number, marks)
	}
	clear(l.cold.marks)
	if l.cold.rangeFrom != 0 {
		l.store.DeleteBlocks(l.cold.rangeFrom, l.Front)
	}
	l.cold.dropped, l.cold.rangeFrom = 0, 0
	return l.err
}

// saveBlock writes a block's new rows. One that is sealed becomes a single segment, so
// that it can be read, and deleted, with no more known of it than its number.
func (l *Log) saveBlock(number uint64, b *block) {
	if b.sealed && (len(b.segments) > 1 || b.saved < len(b.links)) {
		l.deleteBlock(number, b)
		b.segments, b.saved, b.marked, b.hasMarks, b.listed = b.segments[:0], 0, false, false, false
	}
	if b.saved == len(b.links) {
		return
	}
	l.store.Put(number, b.saved, func(s *storage.Segment) []byte {
		for i := b.saved; i < len(b.links); i++ {
			s.Flags, s.Times, s.Sizes = append(s.Flags, uint8(b.links[i].Flags)), append(s.Times, b.links[i].Time), append(s.Sizes, len(b.row(i)))
		}
		return b.data[b.links[b.saved].start:]
	})
	b.segments, b.saved = append(b.segments, uint8(b.saved)), len(b.links)
}

func (l *Log) deleteBlock(number uint64, b *block) {
	for _, from := range b.segments {
		l.store.Delete(number, int(from), len(b.data)/len(b.segments))
	}
	if b.hasMarks {
		l.store.Delete(number, storage.Marks, len(b.links))
	}
}
