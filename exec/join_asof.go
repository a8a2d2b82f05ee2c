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
	// hashes are those of hashedRows, the block that a sweep is at.
	hashes     []uint64
	hashedRows *column.Batch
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
	own, times := &j.sides[side], trailerOf(batch).time.Words
	own.counts.In += int64(len(rows))
	for _, row := range rows {
		p := probe{ref: ref{batch, int(row)}, key: own.key, hash: hashes[row], time: times[row]}
		e, done := entry{hash: p.hash, time: p.time, due: own.log.dueAt(p.time)}, true
		var err error
		switch null := p.key.hasNull(p.ref); {
		case null && side == rightSide && j.table != nil:
			// The key was converted for the join, and no left key can equal it.
		case null:
			err = j.unmatched(side, p.ref, 0)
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
	j.storeStaying(side, batch)
	return j.writeChosen()
}

// wake brings forward the waiting left rows for which a right row is a candidate.
func (j *asOfJoin) wake(right *probe) {
	waiting := j.sides[leftSide].log
	if j.plan.Ahead == 0 || waiting.open == 0 {
		return
	}
	first := shift(right.time, -j.plan.Ahead)
	for h := range waiting.chain(waiting.index.get(right.hash), &first) {
		if h.flags&closed == 0 && h.due > max(h.time, right.time) {
			waiting.hasten(h, max(h.time, right.time))
		}
	}
}

// candidate is a right row, in the log or else in the table.
type candidate struct {
	found   bool
	order   order
	deleted bool
	held    held
	stored  version
}

// choose makes a left row's choice, given that all right rows before horizon have
// arrived. If it is too early for that, it returns when the row is due. It gives
// up on a row whose wait is over only if mayGiveUp is set.
func (j *asOfJoin) choose(p *probe, horizon int64, mayGiveUp bool) (due int64, done bool, err error) {
	if p.time >= horizon {
		return p.time, false, nil
	}
	head := j.sides[rightSide].log.index.get(p.hash)
	var stored candidate
	if j.table != nil {
		if stored.stored, err = j.table.get(p); err != nil {
			return 0, false, err
		}
		if v := stored.stored; v.exists() {
			stored = candidate{found: true, order: v.order(), deleted: v.deleted(), stored: v}
		}
	}

	c := j.newestAtOrBefore(p, head, stored)
	last := shift(p.time, j.plan.Ahead)
	if !c.found || c.deleted {
		// A delete may yet be outranked by a row of its own time, so it is waited for too.
		c = j.firstAfter(p, head, stored, p.time, last)
		for c.found && c.deleted && c.order.time < horizon {
			c = j.firstAfter(p, head, stored, c.order.time, last)
		}
	}
	switch {
	case c.found && c.order.time >= horizon:
		return c.order.time, false, nil
	case c.found && c.stored.exists():
		return 0, true, j.pairWithVersion(p.ref, c.stored)
	case c.found && j.table != nil:
		return 0, true, j.pair(choice{left: p.ref}, c.held.ref())
	case c.found:
		return 0, true, j.pair(choice{left: p.ref, latest: c.held.id}, c.held.ref())
	case last >= horizon || !mayGiveUp:
		return last, false, nil
	case head >= j.sides[rightSide].log.front || stored.found && !stored.deleted:
		return 0, true, j.unmatched(leftSide, p.ref, metKey)
	}
	return 0, true, j.unmatched(leftSide, p.ref, 0)
}

func (j *asOfJoin) newestAtOrBefore(p *probe, head uint64, stored candidate) (best candidate) {
	first := beforeAll
	if j.table == nil {
		first = shift(p.time, -j.plan.Back)
	} else if j.plan.TTL > 0 {
		first = shift(p.time, -j.plan.TTL)
	}
	if stored.found && first <= stored.order.time && stored.order.time <= p.time {
		best, first = stored, stored.order.time
	}
	for h := range j.sides[rightSide].log.chain(head, &first) {
		if first <= h.time && h.time <= p.time {
			if c := j.consider(p, h); c.found && (!best.found || c.order.after(best.order)) {
				best, first = c, h.time
			}
		}
	}
	return best
}

// firstAfter finds the earliest right row later than from and no later than last.
func (j *asOfJoin) firstAfter(p *probe, head uint64, stored candidate, from, last int64) (best candidate) {
	if stored.found && from < stored.order.time && stored.order.time <= last {
		best, last = stored, stored.order.time
	}
	for h := range j.sides[rightSide].log.chain(head, &from) {
		if from < h.time && h.time <= last {
			if c := j.consider(p, h); c.found && (!best.found || h.time < last || c.order.after(best.order)) {
				best, last = c, h.time
			}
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
	j.hashedRows = nil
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
	if j.hashedRows != at.batch {
		j.hashes, j.hashedRows = key.hash(j.hashes, at.batch), at.batch
	}
	return probe{ref: at, key: key, hash: j.hashes[at.row], time: h.time}
}

func (j *asOfJoin) save() error { return j.saveWith(j.earliestLeft()) }
