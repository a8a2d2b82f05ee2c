package state

import (
	"cmp"
	"iter"
	"slices"

	"braid/exec/nanos"
)

// manySkips is the number of later rows that a probe may pass over before its key
// gets a timeline.
const manySkips = 64

// timeline lists the rows of a hot key by time. A probe far behind the key's newest
// rows, as in a join with a few prices that change all the time, then finds its
// place by binary search. Other keys never pay for the sorting.
type timeline struct {
	rows []timedRow
	// head is the newest row of the chain that is listed.
	head uint64
}

type timedRow struct {
	time int64
	id   uint64
}

// Between yields the rows with a hash whose times are from *first to last. The
// caller checks each row's flags and key, and may raise *first as it goes.
func (l *Log) Between(hash uint64, first *int64, last int64) iter.Seq[Row] {
	return func(yield func(Row) bool) {
		if l.betweenHot(hash, first, last, yield) && len(l.cold.blocks) > 0 {
			l.betweenCold(hash, first, last, yield)
		}
	}
}

func (l *Log) betweenHot(hash uint64, first *int64, last int64, yield func(Row) bool) (more bool) {
	head, floor := l.index.get(hash), l.floor()
	if len(l.timelines) > 0 && l.timelines[uint32(hash)] != nil {
		rows := l.timelineUpTo(hash, head, last)
		for i := len(rows) - 1; i >= 0 && rows[i].time >= *first; i-- {
			if rows[i].id >= floor && !yield(l.hotAt(rows[i].id)) {
				return false
			}
		}
		return true
	}
	if head >= floor && l.hotAt(head).ceiling == unknownCeiling {
		l.setCeilings(head)
	}
	skips := 0
	for id := head; id >= floor; {
		h := l.hotAt(id)
		switch {
		case h.Time > last:
			skips++
			if skips == manySkips {
				l.timelines[uint32(hash)] = &timeline{}
			}
		case h.Time >= *first && !yield(h):
			return false
		}
		id = h.older()
		if h.ceiling < *first {
			break
		}
	}
	return true
}

// setCeilings gives theirs to the rows that have joined a chain since it was last probed.
func (l *Log) setCeilings(id uint64) {
	chain, ceiling := l.chain[:0], nanos.Min
	for id >= l.floor() {
		h := l.hotAt(id)
		if h.ceiling != unknownCeiling {
			ceiling = max(h.Time, h.ceiling)
			break
		}
		chain, id = append(chain, id), h.older()
	}
	for _, id := range slices.Backward(chain) {
		h := l.hotAt(id)
		h.ceiling, ceiling = ceiling, max(ceiling, h.Time)
	}
	if cap(chain) <= blockRows {
		l.chain = chain
	}
}

// older is the id of the chain's next row, or zero.
func (h Row) older() uint64 {
	if h.previous == 0 {
		return 0
	}
	return h.ID - uint64(h.previous)
}

// Holds reports whether the log has, or has just had, a hot row with a hash.
func (l *Log) Holds(hash uint64) bool { return l.index.get(hash) >= l.floor() }

// NoteKeyMet flags the hot rows with a hash, and reports whether there are any. The flag
// only explains a miss, so it is not worth a read or a write of its own.
func (l *Log) NoteKeyMet(hash uint64) bool {
	head, floor := l.index.get(hash), l.floor()
	for id := head; id >= floor; {
		h := l.hotAt(id)
		if h.Flags&MetKey != 0 {
			break
		}
		h.Flags, id = h.Flags|MetKey, h.older()
	}
	return head >= floor
}

// timelineUpTo brings a key's timeline up to date, and returns it as far as a time.
func (l *Log) timelineUpTo(hash, head uint64, last int64) []timedRow {
	t := l.timelines[uint32(hash)]
	if head > t.head {
		fresh := l.fresh[:0]
		for id := head; id >= l.floor() && id > t.head; id = l.hotAt(id).older() {
			fresh = append(fresh, timedRow{l.hotAt(id).Time, id})
		}
		slices.SortFunc(fresh, func(a, b timedRow) int { return cmp.Compare(a.time, b.time) })
		t.merge(fresh)
		t.head, l.fresh = head, fresh
	}
	end, _ := slices.BinarySearchFunc(t.rows, last, func(row timedRow, last int64) int {
		if row.time <= last {
			return -1
		}
		return +1
	})
	return t.rows[:end]
}

// merge works from the end, so it moves only the rows that the fresh ones overlap.
func (t *timeline) merge(fresh []timedRow) {
	old := len(t.rows)
	t.rows = append(t.rows, fresh...)
	for to := len(t.rows) - 1; len(fresh) > 0; to-- {
		if last := fresh[len(fresh)-1]; old > 0 && t.rows[old-1].time > last.time {
			old--
			t.rows[to] = t.rows[old]
		} else {
			t.rows[to], fresh = last, fresh[:len(fresh)-1]
		}
	}
}

// trimTimelines forgets the rows that are no longer hot.
func (l *Log) trimTimelines() {
	for hash, t := range l.timelines {
		for len(t.rows) > 0 && t.rows[0].id < l.floor() {
			t.rows = t.rows[1:]
		}
		if len(t.rows) == 0 && t.head != 0 || !l.Holds(uint64(hash)) {
			delete(l.timelines, hash)
		}
	}
}
