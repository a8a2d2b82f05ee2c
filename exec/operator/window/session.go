package window

import (
	"cmp"
	"slices"
	"time"
	"unsafe"

	"braid/column"
	"braid/exec/accumulate"
	"braid/exec/nanos"
	"braid/exec/operator"
	"braid/exec/state"
	"braid/exec/timing"
	"braid/exec/tuple"
	"braid/planner/plan"
)

// sessions keeps each key's sessions in order of time. A key is read into the workspace by its first
// row of an epoch or by a timer, and stored again as the epoch ends.
//
// A key outlives its last session by one gap, to tell a late row of that session from one that
// begins another. After that, a row of that session would be late by itself.
type sessions struct {
	shard
	records   state.MiniBatch
	gap, tick int64
	// frontier is the last that sessions were closed up to.
	frontier int64
	// closing goes by the emit frontier, for keys with a final session to write. expiring goes by
	// the watermark, for keys with only state to free.
	closing, expiring timers
	workspace
	// The rest is scratch space.
	keyNumbers, rows      []int32
	due                   []dueSession
	decoded               []session
	digests, accumulators []byte
}

// workspace has the keys that are in use in this epoch.
type workspace struct {
	index *accumulate.Index
	keys  []keyState
	// arena has a run for each key, and totals a group for each session that has been loaded.
	arena  []session
	totals *accumulate.Groups
	// read has the stored values of the keys.
	read []byte
	// next has each key's number, by the end of its first session or earlier.
	next heap[int32]
	// absorbed lists the groups that were merged into others.
	absorbed []int32
	// unsaved is by how many the sessions outnumber the stored ones.
	unsaved int
}

type keyState struct {
	// Its sessions are arena[from:][:count], where there is space for room.
	from, count, room int32
	// storedCount is the number of sessions in its stored value.
	storedCount int32
	// closed is the end of its last session that has closed, or nanos.Min.
	closed int64
	// timer is the time of its stored timer, and queued that of its entry in next, or nanos.Max.
	timer, queued int64
	value         span
	changed       bool
	digest        tuple.Digest
}

// session has the times of its first and its last row. Its accumulators are a group of totals, or
// else still in their stored form.
type session struct {
	first, last int64
	stored      span
	group       int32
}

const notLoaded = -1

// span is a part of workspace.read.
type span struct{ from, length uint32 }

type dueSession struct {
	key    int32
	window bounds
}

func openSessions(env *operator.Env, planned *plan.Aggregate) (operator.Operator, error) {
	s := &sessions{gap: int64(planned.Windows.Size), tick: planned.Windows.Type.NanosPerTick(), frontier: nanos.Min}
	if err := s.open(env, planned); err != nil {
		return nil, err
	}
	if err := s.records.Open(env.Store, &s.stored.Kept, 1); err != nil {
		return nil, err
	}
	s.kept, s.workspace = s.records.Keyed[0], s.newWorkspace()
	s.closing, s.expiring = newTimers(env.Store, 0, &s.stored.Timers), newTimers(env.Store, 1, &s.stored.Timers)
	s.noteClosed(nanos.Add(max(s.stored.Written, s.horizon()), 1))
	return s, nil
}

func (s *sessions) newWorkspace() workspace {
	return workspace{index: accumulate.NewIndex(s.keyTypes()), totals: s.spec.NewGroups(s.pages)}
}

func (w *workspace) reset() {
	w.index.Reset()
	w.totals.Reset()
	w.keys, w.arena, w.read, w.next, w.absorbed, w.unsaved = w.keys[:0], w.arena[:0], w.read[:0], w.next[:0], w.absorbed[:0], 0
}

const keyBytes, sessionBytes = int(unsafe.Sizeof(keyState{})), int(unsafe.Sizeof(session{}))

func (w *workspace) size() int {
	return w.index.Size() + w.totals.Size() + cap(w.keys)*keyBytes + cap(w.arena)*sessionBytes + cap(w.read) + 16*cap(w.next)
}

func (w *workspace) sessionsOf(k *keyState) []session { return w.arena[k.from:][:k.count] }

func (w *workspace) bytesOf(s span) []byte { return w.read[s.from:][:s.length] }

// round cuts a time to the precision of the bounds.
func (s *sessions) round(t int64) int64 {
	if t == nanos.Max || t < nanos.Min+s.tick {
		return t
	}
	return floor(t, s.tick)
}

// horizon is the time before which no session can end any longer.
func (s *sessions) horizon() int64 { return s.round(nanos.Add(s.Summary.Watermarks[0], -s.plan.Grace)) }

func (s *sessions) boundsOf(x *session) bounds { return bounds{x.first, x.last + s.gap} }

func (s *sessions) Push(input int, batch *column.Batch, rows []int32, hashes []uint64) error {
	in := s.take(input, batch, rows)
	return s.withState(func() error {
		if err := s.findKeys(in.keys, rows, hashes); err != nil {
			return err
		}
		s.rows, s.groups = s.rows[:0], s.groups[:0]
		for i, row := range rows {
			k, t := &s.keys[s.keyNumbers[i]], in.times[row]
			if k.count > 0 && !in.isPartial() {
				// Most rows extend their key's newest session.
				if x := &s.arena[k.from+k.count-1]; x.group != notLoaded && x.first <= t && t <= x.last+s.gap && t < nanos.Max-2*s.gap {
					x.last = max(x.last, floor(t, s.tick))
					s.rows, s.groups = append(s.rows, row), append(s.groups, x.group)
					continue
				}
			}
			if err := s.place(&in, row, s.keyNumbers[i]); err != nil {
				return err
			}
		}
		return s.foldPlaced(&in)
	})
}

// foldPlaced folds the rows that have been given a group.
func (s *sessions) foldPlaced(in *pushed) error {
	defer func() { s.rows, s.groups = s.rows[:0], s.groups[:0] }()
	s.addWaiting(in.count(s.rows...))
	return in.foldInto(s.totals, s.rows, s.groups)
}

// place finds or makes a row's session, and joins those that it bridges.
func (s *sessions) place(in *pushed, row, key int32) error {
	first, last := in.times[row], in.times[row]
	if in.isPartial() {
		last = in.lastTime(row)
	}
	if first <= nanos.Min+s.gap+s.tick || last >= nanos.Max-2*s.gap {
		return s.setAside(*in, row, errNoWindow)
	}
	k := &s.keys[key]
	first, last = floor(first, s.tick), floor(last, s.tick)
	all := s.sessionsOf(k)
	from := len(all)
	if from > 0 && first <= all[from-1].last+s.gap {
		from, _ = slices.BinarySearchFunc(all, first-s.gap, func(x session, t int64) int { return cmp.Compare(x.last, t) })
	}
	to := from
	for to < len(all) && all[to].first <= last+s.gap {
		to++
	}
	inside := to > from && all[from].first <= first
	if !inside && (first <= max(k.closed, s.stored.Floor) || first+s.gap < s.horizon()) {
		end := max(last+s.gap, k.closed, s.stored.Floor, s.horizon())
		if to > from {
			end = max(end, all[to-1].last+s.gap)
		}
		return s.setAsideLate(*in, row, first-s.gap, end, s.errClosed())
	}
	k.changed = true
	if to == from {
		s.insert(k, from, session{first: first, last: last, group: s.newGroup()})
		s.unsaved++
	} else if err := s.join(in, k, from, to); err != nil {
		return err
	}
	x := &s.sessionsOf(k)[from]
	x.first, x.last = min(x.first, first), max(x.last, last)
	s.rows, s.groups = append(s.rows, row), append(s.groups, x.group)
	s.queue(key)
	return nil
}

func (s *sessions) newGroup() int32 {
	s.totals.Grow(s.totals.Len() + 1)
	return int32(s.totals.Len() - 1)
}

// insert doubles a key's room when it moves, which bounds what is left unused.
func (w *workspace) insert(k *keyState, at int, x session) {
	if k.count == k.room {
		old, from := w.sessionsOf(k), len(w.arena)
		k.from, k.room = int32(from), max(1, 2*k.count)
		w.arena = slices.Grow(w.arena, int(k.room))[:from+int(k.room)]
		copy(w.arena[from:], old)
	}
	k.count++
	all := w.sessionsOf(k)
	copy(all[at+1:], all[at:])
	all[at] = x
}

// join loads a run of a key's sessions, and merges them into the first.
func (s *sessions) join(in *pushed, k *keyState, from, to int) error {
	all := s.sessionsOf(k)
	for i := from; i < to; i++ {
		if err := s.load(&all[i]); err != nil {
			return err
		}
	}
	if to == from+1 {
		return nil
	}
	if err := s.foldPlaced(in); err != nil {
		return err
	}
	for _, x := range all[from+1 : to] {
		s.absorbed = append(s.absorbed, x.group)
		if err := s.totals.Merge(s.totals, s.absorbed[len(s.absorbed)-1:], s.counter.only(all[from].group)); err != nil {
			return err
		}
	}
	all[from].last = all[to-1].last
	copy(all[from+1:], all[to:])
	k.count, s.unsaved = k.count-int32(to-from-1), s.unsaved-(to-from-1)
	return nil
}

func (s *sessions) load(x *session) error {
	if x.group != notLoaded {
		return nil
	}
	x.group = s.newGroup()
	return s.totals.Load(x.group, s.bytesOf(x.stored))
}

// queue makes sure that a key is looked at when its first final session ends.
func (s *sessions) queue(key int32) {
	if k := &s.keys[key]; k.count > 0 && !s.plan.Changes && s.arena[k.from].last+s.gap < k.queued {
		k.queued = s.arena[k.from].last + s.gap
		s.next.push(k.queued, key)
	}
}

func (s *sessions) Advance(inputs []timing.Progress) error {
	if s.plan.Changes {
		return nil
	}
	defer func() { s.noteClosed(nanos.Add(max(s.stored.Written, s.horizon()), 1)) }()
	frontier := s.round(inputs[0].EmitFrontier)
	if frontier == nanos.Max {
		return s.withState(s.closeAll)
	} else if min(s.next.earliest(), s.closing.earliest()) >= frontier {
		return nil
	}
	s.frontier = frontier
	return s.withState(func() error {
		if err := s.closeBefore(frontier); err != nil {
			return err
		}
		return s.fire(&s.closing, frontier, func() error { return s.closeBefore(frontier) })
	})
}

// closeBefore writes the workspace's sessions that end before a time.
func (s *sessions) closeBefore(frontier int64) error {
	s.groups = s.groups[:0]
	for s.next.earliest() < frontier {
		next := s.next.pop()
		k := &s.keys[next.item]
		if k.queued != next.time {
			continue
		}
		if err := s.closeKey(next.item, frontier); err != nil {
			return err
		}
		k.queued = nanos.Max
		s.queue(next.item)
	}
	return s.writeDue(s.index.Keys, s.totals)
}

// closeKey adds to due a key's sessions that end before a time.
func (s *sessions) closeKey(key int32, frontier int64) error {
	for k := &s.keys[key]; k.count > 0 && s.arena[k.from].last+s.gap < frontier; {
		x := &s.arena[k.from]
		if err := s.load(x); err != nil {
			return err
		}
		s.removeFirst(k)
		s.due, s.groups = append(s.due, dueSession{key, s.boundsOf(x)}), append(s.groups, x.group)
		if len(s.due) >= s.chunkGroups {
			if err := s.writeDue(s.index.Keys, s.totals); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *sessions) removeFirst(k *keyState) {
	k.closed, k.changed = s.arena[k.from].last+s.gap, true
	k.from, k.count, k.room, s.unsaved = k.from+1, k.count-1, k.room-1, s.unsaved-1
}

// writeDue writes the sessions of due, whose accumulators are groups, and frees their pages.
func (s *sessions) writeDue(keys []*column.Vector, totals *accumulate.Groups) error {
	defer func() { s.due, s.groups = s.due[:0], s.groups[:0] }()
	if _, err := s.out.compute(totals, s.groups); err != nil {
		return err
	}
	for i, due := range s.due {
		s.addWaiting(-totals.Rows(s.groups[i]))
		s.stored.Written = max(s.stored.Written, due.window.end)
		if err := cmp.Or(s.out.add(keys, due.key, int32(i), due.window), totals.Drop(s.groups[i])); err != nil {
			return err
		}
	}
	return s.out.flush(keys)
}

func (s *sessions) Save() error {
	err := s.withState(func() error {
		if err := s.fire(&s.expiring, s.horizon(), func() error { return nil }); err != nil {
			return err
		}
		return s.storeKeys()
	})
	return cmp.Or(err, s.saveStored())
}

// saveStored is Save for an empty workspace.
func (s *sessions) saveStored() error {
	s.closing.save()
	s.expiring.save()
	s.kept.Save()
	s.pages.Save()
	return nil
}

func (s *sessions) workspaceSize() int {
	return s.size() + s.chunk.size() + s.closing.size() + s.expiring.size() + cap(s.scratch)
}

func (s *sessions) Size() int { return s.stateSize() + s.workspaceSize() }

func (s *sessions) Shrink(limit int) {
	if s.Size() > limit && s.workspaceSize() > limit/4 {
		s.workspace, s.chunk, s.closing.unsaved, s.expiring.unsaved, s.scratch = s.newWorkspace(), s.newChunk(), nil, nil, nil
	}
	s.shrinkState(limit - s.workspaceSize())
}

func (s *sessions) Report(stats *operator.Stats) { s.report(stats, max(0, s.unsaved)) }

// OutputTime allows for a session that ends at the watermark, and so is still open.
func (s *sessions) OutputTime(first, _ int64) int64 { return nanos.Add(s.round(first), -1) }

func (s *sessions) Affects(_ int, from, to int64) (int64, int64) {
	return nanos.Add(from, -time.Duration(s.gap)), nanos.Add(to, time.Duration(s.gap))
}
