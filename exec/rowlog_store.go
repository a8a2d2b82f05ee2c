package exec

import (
	"fmt"

	"braid/column"
	"braid/storage"
)

// openRowLog rebuilds a log, and its index, from what is stored.
func openRowLog(store *storage.Log, types []column.Type, k key, dueAt func(int64) int64) (*rowLog, error) {
	l := &rowLog{
		types: types, key: k, dueAt: dueAt, store: store,
		front: blockRows, next: blockRows, earliest: afterAll, timelines: map[uint64]*timeline{},
	}
	var hashes []uint64
	err := store.Replay(types, func(s storage.Segment) error {
		if s.Rows.Rows > 0 {
			b := l.blockFor(s)
			if b == nil {
				return fmt.Errorf("%w: a row log goes on at row %d, not %d", storage.ErrCorrupt, s.First, l.next)
			}
			b.rows.AppendRange(s.Rows, 0, s.Rows.Rows)
			hashes = k.hash(hashes, s.Rows)
			for i, time := range s.Times {
				l.link(b, entry{hashes[i], time, dueAt(time), flags(s.Flags[i])})
			}
		}
		for _, m := range s.Marks {
			if len(l.blocks) == 0 || m.Row < l.front {
				continue
			}
			if m.Row >= l.next || int(m.Row%blockRows) >= len(l.blocks[(m.Row-l.front)/blockRows].links) {
				return fmt.Errorf("%w: a row log marks row %d, which it lacks", storage.ErrCorrupt, m.Row)
			}
			l.mark(l.at(m.Row), flags(m.Flags))
		}
		return nil
	})
	l.saved = l.next
	return l, err
}

// blockFor returns the block that a stored segment continues or starts, or nil
// if it does neither.
func (l *rowLog) blockFor(s storage.Segment) *block {
	position := int(s.First % blockRows)
	if len(l.blocks) == 0 && position == 0 {
		l.front = max(s.First, blockRows)
	}
	var b *block
	if position == 0 {
		b = l.startBlock()
	} else if len(l.blocks) > 0 {
		b = l.blocks[len(l.blocks)-1]
	}
	if l.next != s.First || position+s.Rows.Rows > blockRows {
		return nil
	}
	return b
}

// save adds what has changed since the last save to the task's writes. Rows that
// came and went in between are never written.
func (l *rowLog) save() {
	l.store.Trim(l.front)
	s := &l.segment
	for _, id := range l.changed {
		if id >= l.front {
			s.Marks = append(s.Marks, storage.Mark{Row: id, Flags: uint8(l.at(id).flags)})
		}
	}
	l.changed = l.changed[:0]
	for first := max(l.saved, l.front); first < l.next || len(s.Marks) > 0; first += blockRows - first%blockRows {
		s.First, s.From = first, int(first%blockRows)
		s.Times, s.Flags = s.Times[:0], s.Flags[:0]
		if first < l.next {
			b := l.blocks[(first-l.front)/blockRows]
			s.Rows = b.rows
			for _, row := range b.links[s.From:] {
				s.Times, s.Flags = append(s.Times, row.time), append(s.Flags, uint8(row.flags))
			}
		}
		l.store.Append(*s)
		s.Marks = s.Marks[:0]
	}
	l.saved = l.next
}
