package exec

import (
	"slices"

	"braid/column"
	"braid/planner/plan"
)

// A filter copies the rows that pass, but only in the columns that are read later. The others are
// empty, unless a row fails in a later step, since its dead letter has them all.

// unreadAfterFilter flags the columns, of the given number, that the filters after one do not
// read, and that the projection after those drops.
func unreadAfterFilter(width int, next []plan.Step) []bool {
	if len(next) == 0 || next[0].Filter == nil {
		return unreadColumns(width, next)
	}
	unread := unreadAfterFilter(width, next[1:])
	for _, c := range next[0].Filter.Columns() {
		unread[c] = false
	}
	return unread
}

// selectTrue lists the rows whose verdict is 1, with no branch to mispredict.
func selectTrue(rows []int32, verdicts []int64) []int32 {
	rows = slices.Grow(rows[:0], len(verdicts))[:len(verdicts)]
	n := 0
	for row, verdict := range verdicts {
		rows[n] = int32(row)
		n += int(verdict & 1)
	}
	return rows[:n]
}

func (s *step) keepSelected(in *column.Batch) *column.Batch {
	if len(s.selection) == in.Rows {
		return in
	}
	s.kept.Reset()
	s.thinned, s.kept.Rows = in, len(s.selection)
	s.gather(false)
	return s.kept
}

func (s *step) gather(unread bool) {
	for c, v := range s.kept.Columns {
		if s.unread[c] == unread {
			v.Gather(s.thinned.Columns[c], s.selection)
		}
	}
}

// restoreUnread completes the rows that have reached a step.
func (f *flow) restoreUnread(reached *step) {
	last := slices.Index(f.steps, reached)
	first := last
	for first > 0 && f.steps[first-1].filter != nil {
		first--
	}
	for _, s := range f.steps[first:last] {
		if s.thinned != nil {
			s.gather(true)
			s.thinned = nil
		}
	}
}
