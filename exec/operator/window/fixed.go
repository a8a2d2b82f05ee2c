package window

import (
	"time"

	"braid/column"
	"braid/exec/accumulate"
	"braid/exec/nanos"
	"braid/exec/operator"
	"braid/exec/state"
	"braid/exec/timing"
	"braid/planner/plan"
)

// fixed has windows whose bounds do not depend on the rows: TUMBLE, HOP and regroupings. A row is
// folded into its slice alone, however many windows that is in.
//
// For a final result, it stores the groups of each slice and merges them as a window closes. For a
// changing one, it stores those of each window, since every change needs the window's last result.
type fixed struct {
	shard
	grid  grid
	all   directory
	merge merger
	// Rows before the local time closedTo have a window that has closed.
	closedTo int64
	// freshGroups counts the groups of the slices' panes, and paneBytes the memory of those and the spare ones.
	freshGroups, paneBytes int
	spare                  []*pane
	// expiredBytes is the size of the stored groups that were dropped in this epoch.
	expiredBytes int64
	// The rest is scratch space.
	touched    []*slice
	members    []member
	recent     [16]*slice
	storedKeys []byte
}

func openFixed(env *operator.Env, planned *plan.Aggregate) (_ operator.Operator, err error) {
	f := &fixed{all: newDirectory(env.Store)}
	if err := f.open(env, planned); err != nil {
		return nil, err
	}
	f.grid, err = newGrid(planned.Windows)
	if err != nil {
		return nil, err
	}
	f.kept, err = state.OpenKeyed(env.Store.Journal(0), true)
	if err != nil {
		return nil, err
	}
	f.kept.ResumeExpiry(appendTime(nil, f.stored.Floor))
	f.merge = f.newMerger()
	f.setFloor(f.stored.Floor)
	return f, nil
}

// setFloor closes the windows that start before a local time.
func (f *fixed) setFloor(start int64) {
	f.stored.Floor, f.closedTo = start, nanos.Add(start, time.Duration(f.grid.size-f.grid.slide))
	if start == nanos.Min || start == nanos.Max {
		f.noteClosed(start)
	} else {
		f.noteClosed(f.grid.instant(f.closedTo))
	}
}

func (f *fixed) Push(input int, batch *column.Batch, rows []int32, hashes []uint64) error {
	in := f.take(input, batch, rows)
	if s := f.onlySlice(in.times, rows); s != nil {
		return f.fold(s, &in, rows, hashes)
	}
	defer func() {
		clear(f.recent[:])
		clear(f.touched)
		f.touched = f.touched[:0]
	}()
	if err := f.deal(&in, rows); err != nil {
		return err
	}
	for _, s := range f.touched {
		if err := f.fold(s, &in, s.rows, hashes); err != nil {
			return err
		}
		s.rows = s.rows[:0]
	}
	return nil
}

// onlySlice returns the slice of some rows, if all are in one and on time, and else nil.
func (f *fixed) onlySlice(times []int64, rows []int32) *slice {
	lowest, highest := nanos.Max, nanos.Min
	for _, row := range rows {
		lowest, highest = min(lowest, times[row]), max(highest, times[row])
	}
	if !f.grid.holds(lowest) || !f.grid.holds(highest) {
		return nil
	}
	start, end := f.grid.sliceOf(f.grid.local(lowest))
	if f.grid.local(highest) >= end || start < f.closedTo || f.grid.firstWindow(start) > start {
		return nil
	}
	return f.all.at(start)
}

// deal adds each row to those of its slice, and sets aside the late ones.
func (f *fixed) deal(in *pushed, rows []int32) error {
	var s *slice
	var start, end int64
	for _, row := range rows {
		t := in.times[row]
		if !f.grid.holds(t) {
			if err := f.setAside(*in, row, errNoWindow); err != nil {
				return err
			}
			continue
		}
		if local := f.grid.local(t); local < start || local >= end {
			start, end = f.grid.sliceOf(local)
			s = f.sliceAt(start)
		}
		if start < f.closedTo {
			if err := f.rejectLate(in, row, start); err != nil {
				return err
			}
		}
		if s == nil {
			continue
		}
		if len(s.rows) == 0 {
			f.touched = append(f.touched, s)
		}
		s.rows = append(s.rows, row)
	}
	return nil
}

// sliceAt gives nil for a slice that is in no open window.
func (f *fixed) sliceAt(start int64) *slice {
	recent := &f.recent[uint64(start)*0x9e3779b97f4a7c15>>60]
	if *recent != nil && (*recent).start == start {
		return *recent
	} else if start < f.stored.Floor || f.grid.firstWindow(start) > start {
		return nil
	}
	*recent = f.all.at(start)
	return *recent
}

func (f *fixed) rejectLate(in *pushed, row int32, slice int64) error {
	first, last, reason := f.grid.firstWindow(slice), f.grid.lastWindow(slice), f.errClosed()
	if first > last {
		return nil
	} else if last >= f.stored.Floor {
		last, reason = f.stored.Floor-f.grid.slide, errSomeWritten
	}
	return f.setAsideLate(*in, row, f.grid.instant(first), f.grid.bounds(last).end-1, reason)
}

func (f *fixed) fold(s *slice, in *pushed, rows []int32, hashes []uint64) error {
	if s.fresh == nil {
		s.fresh = f.takePane()
	}
	f.merge.forget(s)
	p, count := s.fresh, in.count(rows...)
	s.folded += count
	f.addWaiting(count)
	f.findGroups(p, in.keys, rows, hashes)
	defer f.measure(p)
	return in.foldInto(p.totals, rows, f.groups)
}

// findGroups sets groups for some rows of keys.
func (f *fixed) findGroups(p *pane, keys []*column.Vector, rows []int32, hashes []uint64) {
	f.groups = p.index.Find(keys, rows, hashes, f.groups[:0])
	f.freshGroups += p.index.Len() - p.totals.Len()
	p.totals.Grow(p.index.Len())
}

func (f *fixed) takePane() *pane {
	if last := len(f.spare) - 1; last >= 0 {
		p := f.spare[last]
		f.spare[last], f.spare = nil, f.spare[:last]
		return p
	}
	return &pane{index: accumulate.NewIndex(f.keyTypes()), totals: f.spec.NewGroups(nil)}
}

func (f *fixed) measure(p *pane) {
	const emptyBytes = 1 << 10
	size := emptyBytes + p.index.Size() + p.totals.Size()
	f.paneBytes, p.size = f.paneBytes+size-p.size, size
}

// release takes back a pane, or nil.
func (f *fixed) release(p *pane) {
	if p == nil {
		return
	}
	f.freshGroups -= p.index.Len()
	if len(f.spare) >= listedSlices {
		f.paneBytes -= p.size
		return
	}
	p.index.Reset()
	p.totals.Reset()
	f.spare = append(f.spare, p)
}

// Advance closes windows on a guess too. But only those that it has written are then closed to
// later rows, so a wrong guess costs nothing where there were no rows.
func (f *fixed) Advance(inputs []timing.Progress) error {
	if f.plan.Changes {
		return nil
	}
	for open, size := f.grid.firstOpen(inputs[0].EmitFrontier), f.heldSize(); ; {
		closed, err := f.closeNext(open)
		if err != nil {
			return err
		} else if !closed {
			break
		}
		if err := f.keepWithin(size, f.Save); err != nil {
			return err
		}
	}
	if start := f.grid.firstOpen(inputs[0].Watermark); start > f.stored.Floor {
		f.setFloor(start)
	}
	return nil
}

// closeNext writes the earliest window that has rows, if it starts before a local time.
func (f *fixed) closeNext(before int64) (closed bool, err error) {
	first, err := f.all.first()
	if first == nanos.Max || err != nil {
		return false, err
	}
	start := max(f.stored.Floor, f.grid.firstWindow(first))
	if start >= before {
		return false, nil
	}
	parts, err := f.all.before(start + f.grid.size)
	if err != nil {
		return false, err
	}
	return true, f.withState(func() error {
		if f.grid.size > f.grid.slide {
			err = f.writeHop(parts, start)
		} else {
			err = f.writeSlice(parts[0], f.grid.bounds(start))
		}
		if err != nil {
			return err
		}
		return f.dropBefore(start + f.grid.slide)
	})
}

// writeSlice writes a window that is one slice.
func (f *fixed) writeSlice(s *slice, window bounds) error {
	if p := s.fresh; s.kept.Rows == 0 {
		return f.writeWindow(p.index.Keys, p.totals, f.counter.upTo(p.index.Len()), window)
	}
	if err := f.storeFresh(s); err != nil {
		return err
	}
	return f.writeStored(s.start, window)
}

func (f *fixed) writeStored(start int64, window bounds) error {
	return f.readStored(start, func(groups []int32) error {
		return f.writeWindow(f.chunk.keys.Columns, f.chunk.totals, groups, window)
	})
}

func (f *fixed) Save() error {
	err := f.withState(func() error {
		for _, s := range f.all.sorted() {
			if err := f.storeFresh(s); err != nil {
				return err
			}
		}
		return nil
	})
	f.all.trim()
	f.kept.Save()
	f.pages.Save()
	if f.expiredBytes > 0 {
		f.kept.Expire(appendTime(nil, f.stored.Floor), int(f.expiredBytes))
		f.expiredBytes = 0
	}
	return err
}

func (f *fixed) workspaceSize() int {
	return f.paneBytes + f.chunk.size() + len(f.all.all)*sliceBytes + cap(f.members)*memberBytes + 4*cap(f.counter)
}

func (f *fixed) Size() int { return f.stateSize() + f.workspaceSize() + f.merge.size() }

func (f *fixed) Shrink(limit int) {
	if f.Size() > limit && f.workspaceSize() > limit/4 {
		f.spare, f.paneBytes, f.chunk, f.members, f.counter = nil, 0, f.newChunk(), nil, nil
	}
	if f.Size() > limit && f.merge.size() > limit/2 {
		f.resetMerger()
		f.merge = f.newMerger()
	}
	f.shrinkState(limit - f.workspaceSize() - f.merge.size())
}

func (f *fixed) Report(stats *operator.Stats) { f.report(stats, f.freshGroups) }

// OutputTime holds because a window's rows are timed just before its end.
func (*fixed) OutputTime(first, _ int64) int64 { return first }

func (f *fixed) Affects(_ int, from, to int64) (int64, int64) {
	g := f.grid // a copy, since a lookup changes it
	if g.holds(from) {
		from = min(from, g.instant(g.firstWindow(g.local(from))))
	}
	if g.holds(to) {
		to = max(to, g.bounds(g.lastWindow(g.local(to))).end-1)
	}
	return from, to
}
