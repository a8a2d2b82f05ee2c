package exec

import (
	"braid/column"
	"braid/planner"
)

// asOfJoin gives each left row the newest right row at or before its time, else
// the first one within a wait after it. That is JOIN LATEST, and the join with a
// versioned table, which also has deletes and no limit looking back but its ttl.
//
// A left row is due when the right side has passed its time. If it finds nothing
// then, it is due again at the time of its first candidate, or at the end of the
// wait. Right rows stay in their log while a left row could need to tell them
// apart. After that a stream's are dropped, and a table's newest moves to the table.
type asOfJoin struct {
	lookupJoin
	stage *planner.Stage
	// searching has, for each hash, the latest due time of a left row that has found
	// nothing yet. Only those keys' right rows need to wake anything.
	searching index
}

func openAsOfJoin(s *shard, plan *planner.Stage, fields []column.Field) (_ *asOfJoin, err error) {
	j := &asOfJoin{stage: plan}
	if j.lookupJoin, err = newLookupJoin(s, plan, fields); err != nil {
		return nil, err
	}
	if err := j.openLog(leftSide, func(t int64) int64 { return t }); err != nil {
		return nil, err
	}
	return j, j.openLog(rightSide, func(t int64) int64 {
		if j.table != nil {
			return t
		}
		return shift(t, j.plan.Back)
	})
}

func (j *asOfJoin) push(side int, batch *column.Batch, rows []int32, hashes []uint64) error {
	own, t := &j.sides[side], trailerOf(batch)
	times := t.time.Words
	own.counts.In += int64(len(rows))
	// Where the left side is behind, as in a backfill, its rows are looked up at once.
	if side == leftSide && times[rows[0]] < j.summary.Watermarks[rightSide] {
		j.sides[rightSide].log.warm(hashes, rows)
		if j.table != nil {
			j.table.warm(batch, own.key, rows)
		}
	}
	for _, row := range rows {
		p := probe{ref: ref{batch, int(row)}, key: own.key, hash: hashes[row], time: times[row]}
		e, done := entry{hash: p.hash, time: p.time, due: own.log.dueAt(p.time)}, true
		var err error
		switch null := p.key.hasNull(p.ref); {
		case null && side == rightSide && j.table != nil:
			// The key was converted for the join, and no left key can equal it.
		case null:
			err = j.unmatched(side, p.ref, 0)
		case side == leftSide && t.isLate(p.row):
			done = false // until the next advance: its pair may be read along with it
		case side == leftSide:
			e.due, done, err = j.choose(&p, j.summary.Watermarks[rightSide], true)
		default:
			j.wake(&p)
			done = false
		}
		if err != nil {
			return err
		}
		if !done {
			j.stay(row, e)
		}
	}
	j.storeStaying(side, batch, hashes)
	return j.writeChosen()
}

// wake brings forward the waiting left rows for which a right row is a candidate.
func (j *asOfJoin) wake(right *probe) {
	if j.searching.get(right.hash) <= placeOf(right.time) {
		return
	}
	waiting, first := j.sides[leftSide].log, shift(right.time, -j.plan.Ahead)
	for h := range waiting.between(right.hash, &first, afterAll) {
		if h.flags&closed == 0 {
			waiting.hasten(h, max(h.time, right.time))
		}
	}
	j.searching.swap(right.hash, placeOf(right.time), placeOf(j.summary.Watermarks[rightSide]))
}

// search notes that a left row is due at a later time than its own, and returns that.
func (j *asOfJoin) search(p *probe, due int64) int64 {
	if place := placeOf(due); place > j.searching.get(p.hash) {
		j.searching.swap(p.hash, place, placeOf(j.summary.Watermarks[rightSide]))
	}
	return due
}

// placeOf maps times to an index's places, in order.
func placeOf(t int64) uint64 { return max(1, uint64(t)^1<<63) }

// candidate is a right row, in the log or else in the table.
type candidate struct {
	found   bool
	order   order
	deleted bool
	held    held
	stored  version
}

// after reports whether c is a later version than other.
func (c *candidate) after(other *candidate) bool {
	if c.order == other.order && !c.stored.exists() && !other.stored.exists() {
		return compareRows(c.held.ref(), other.held.ref(), true) > 0
	}
	return c.order.after(other.order)
}

// choose makes a left row's choice, given that all right rows before horizon have
// arrived. If it is too early for that, it returns when the row is due. It gives
// up on a row whose wait is over only if mayGiveUp is set.
func (j *asOfJoin) choose(p *probe, horizon int64, mayGiveUp bool) (due int64, done bool, err error) {
	if p.time >= horizon {
		return p.time, false, nil
	}
	var stored candidate
	if j.table != nil {
		if stored.stored, err = j.table.get(p); err != nil {
			return 0, false, err
		}
		if v := stored.stored; v.exists() {
			stored = candidate{found: true, order: v.order(), deleted: v.deleted(), stored: v}
		}
	}

	c := j.newestAtOrBefore(p, stored)
	last := shift(p.time, j.plan.Ahead)
	if !c.found || c.deleted {
		// A delete may yet be outranked by a row of its own time, so it is waited for too.
		c = j.firstAfter(p, stored, p.time, last)
		for c.found && c.deleted && c.order.time < horizon {
			c = j.firstAfter(p, stored, c.order.time, last)
		}
	}
	switch {
	case c.found && c.order.time >= horizon:
		return j.search(p, c.order.time), false, nil
	case c.found && c.stored.exists():
		return 0, true, j.pairWithVersion(p.ref, c.stored)
	case c.found && j.table != nil:
		return 0, true, j.pair(choice{left: p.ref}, c.held.ref())
	case c.found:
		return 0, true, j.pair(choice{left: p.ref, latest: c.held.id}, c.held.ref())
	case last >= horizon || !mayGiveUp:
		return j.search(p, last), false, nil
	case j.sides[rightSide].log.holds(p.hash) || stored.found && !stored.deleted:
		return 0, true, j.unmatched(leftSide, p.ref, metKey)
	}
	return 0, true, j.unmatched(leftSide, p.ref, 0)
}

func (j *asOfJoin) newestAtOrBefore(p *probe, stored candidate) (best candidate) {
	first := beforeAll
	if j.table == nil {
		first = shift(p.time, -j.plan.Back)
	} else if j.plan.TTL > 0 {
		first = shift(p.time, -j.plan.TTL)
	}
	if stored.found && first <= stored.order.time && stored.order.time <= p.time {
		best, first = stored, stored.order.time
	}
	for h := range j.sides[rightSide].log.between(p.hash, &first, p.time) {
		if c := j.consider(p, h); c.found && (!best.found || c.after(&best)) {
			best, first = c, h.time
		}
	}
	return best
}

// firstAfter finds the earliest right row later than from and no later than last.
func (j *asOfJoin) firstAfter(p *probe, stored candidate, from, last int64) (best candidate) {
	if stored.found && from < stored.order.time && stored.order.time <= last {
		best, last = stored, stored.order.time
	}
	first := shift(from, 1)
	for h := range j.sides[rightSide].log.between(p.hash, &first, last) {
		if c := j.consider(p, h); c.found && (!best.found || h.time < last || h.time == last && c.after(&best)) {
			best, last = c, h.time
		}
	}
	return best
}

func (j *asOfJoin) consider(p *probe, h held) candidate {
	at := h.ref()
	if h.flags&closed != 0 || !p.hasKeyOf(at, j.sides[rightSide].key) {
		return candidate{}
	}
	return candidate{found: true, order: trailerOf(at.batch).order(at.row), deleted: j.deletes(at), held: h}
}

func (j *asOfJoin) advance(inputs []progress) error {
	left, right := j.sides[leftSide].log, inputs[rightSide]
	err := left.sweep(right.release, func(h held) error {
		// An inner join has nothing to write for a row with no pair, so release
		// alone does not end its wait.
		mayGiveUp := j.plan.KeepLeft || shift(h.time, j.plan.Ahead) < right.watermark
		p := j.probeOf(leftSide, h)
		due, done, err := j.choose(&p, right.release, mayGiveUp)
		if h.due = due; done {
			left.mark(h, closed)
		}
		return err
	})
	if err != nil {
		return err
	}
	if err := j.writeChosen(); err != nil {
		return err
	}
	err = j.sides[rightSide].log.sweep(j.earliestLeft(), func(h held) error {
		if j.table == nil {
			return j.expire(rightSide, h)
		}
		j.sides[rightSide].log.mark(h, closed)
		p := j.probeOf(rightSide, h)
		_, err := j.table.put(&p, j.deletes(p.ref))
		return err
	})
	j.trim()
	return err
}

// earliestLeft is the lowest time of a left row that is waiting or still to come.
func (j *asOfJoin) earliestLeft() int64 {
	return outputTime(j.stage, j.summary.Watermarks[leftSide], j.summary.Watermarks[rightSide])
}

func (j *asOfJoin) probeOf(side int, h held) probe {
	at, key := h.ref(), j.sides[side].key
	return probe{ref: at, key: key, hash: key.hashOf(at), time: h.time}
}

func (j *asOfJoin) save() error {
	if j.plan.TTL == 0 {
		return j.saveWith(beforeAll)
	}
	return j.saveWith(shift(j.earliestLeft(), -j.plan.TTL))
}
