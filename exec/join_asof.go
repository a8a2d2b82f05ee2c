package exec

import (
	"bytes"
	"cmp"
	"errors"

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
	stage     *planner.Stage
	searching searches
}

func openAsOfJoin(s *shard, plan *planner.Stage, fields []column.Field) (_ *asOfJoin, err error) {
	j := &asOfJoin{stage: plan, searching: searches{byHash: map[uint32]int64{}, others: beforeAll}}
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
	own.counts.In += int64(len(rows))
	// Where the left side is behind, as in a backfill, its rows are looked up at once.
	if side == leftSide && t.time.Words[rows[0]] < j.summary.Watermarks[rightSide] {
		j.sides[rightSide].log.warm(hashes, t.time.Words, rows, 0)
		if j.table != nil {
			j.table.cache.warm(hashes, rows)
		}
	} else {
		own.log.index.warm(hashes, rows)
	}
	rereading := side == rightSide && j.table != nil && j.dataflow.mayBeRereading(j.source)
	var p probe
	for _, row := range rows {
		keyed := j.aim(&p, side, ref{batch, int(row)}, hashes[row], t.time.Words[row])
		e, done := entry{p.hash, p.time, own.log.dueAt(p.time), lateness(t, p.row)}, true
		var err error
		switch {
		case !keyed && side == rightSide && j.table != nil:
			// The key was converted for the join, and no left key can equal it.
		case !keyed:
			err = j.unmatched(side, &p.anyRow, e.flags)
		case side == leftSide && e.flags&arrivedLate != 0:
			done = false // until the next advance: its pair may be read along with it
		case side == leftSide:
			e.due, done, err = j.choose(&p, e.flags, j.summary.Watermarks[rightSide], true)
		default:
			if j.wake(&p); rereading {
				j.closeFirstReading(&p)
			}
			e.flags, done = e.flags|j.deletion(p.ref), false
		}
		if err != nil {
			return err
		}
		if !done {
			own.log.append(p.ref, e)
		}
	}
	return j.writeChosen()
}

// closeFirstReading makes way for a table's record that is being read again.
func (j *asOfJoin) closeFirstReading(p *probe) {
	right, time, again := &j.sides[rightSide], p.time, trailerOf(p.batch).order(p.row)
	for h := range right.log.between(p.hash, &time, time) {
		if h.isOpenWith(p.key) && right.orderOf(h.packed()).sameRecord(again) {
			right.log.mark(h, closed)
		}
	}
}

// candidate is a right row, in the log or else in the table.
type candidate struct {
	packedRow
	found, deleted bool
	// id is zero for the table's, which is stored.
	id     uint64
	stored version
}

// outranks reports whether a row of the log is a later version than a candidate. The pairs
// of one row of an earlier join have the same place, and go by their bytes, so that no
// choice depends on how the work was divided.
func (j *asOfJoin) outranks(h held, c *candidate) bool {
	if h.time != c.time {
		return h.time > c.time
	}
	right, row := &j.sides[rightSide], h.packed()
	if c.stored.exists() {
		return !c.stored.order().after(right.orderOf(row))
	}
	return cmp.Or(right.orderOf(row).compare(right.orderOf(c.packedRow)), bytes.Compare(row.bytes, c.bytes)) > 0
}

func (c *candidate) take(h held) {
	c.packedRow, c.found, c.deleted, c.id, c.stored = h.packed(), true, h.flags&deletesKey != 0, h.id, nil
}

// choose makes a left row's choice, given that all right rows before horizon have
// arrived. If it is too early for that, it returns when the row is due. It gives
// up on a row whose wait is over only if mayGiveUp is set.
func (j *asOfJoin) choose(p *probe, f flags, horizon int64, mayGiveUp bool) (due int64, done bool, err error) {
	if p.time >= horizon {
		return p.time, false, nil
	}
	var stored version
	if j.table != nil {
		if stored, err = j.table.get(p.key, p.hash); err != nil {
			return 0, false, err
		}
	}

	var c candidate
	last := shift(p.time, j.plan.Ahead)
	if j.newestAtOrBefore(&c, p, stored); !c.found || c.deleted {
		// A delete may yet be outranked by a row of its own time, so it is waited for too.
		j.firstAfter(&c, p, stored, p.time, last)
		for c.found && c.deleted && c.time < horizon {
			j.firstAfter(&c, p, stored, c.time, last)
		}
	}
	switch {
	case c.found && c.time >= horizon:
		return j.search(p, c.time), false, nil
	case c.found && j.table != nil:
		return 0, true, j.pair(&p.anyRow, c.packedRow, choice{flags: f})
	case c.found:
		return 0, true, j.pair(&p.anyRow, c.packedRow, choice{flags: f, latest: c.id})
	case last >= horizon || !mayGiveUp:
		return j.search(p, last), false, nil
	case j.sides[rightSide].log.holds(p.hash) || stored.exists() && !stored.deleted():
		f |= metKey
	}
	return 0, true, j.unmatched(leftSide, &p.anyRow, f)
}

// startFrom sets a candidate to a stored version, if that is from first to last.
func (c *candidate) startFrom(stored version, first, last int64) bool {
	if c.found = stored.exists() && first <= stored.time() && stored.time() <= last; c.found {
		c.packedRow, c.deleted, c.id, c.stored = stored.row(), stored.deleted(), 0, stored
	}
	return c.found
}

func (j *asOfJoin) newestAtOrBefore(best *candidate, p *probe, stored version) {
	first := beforeAll
	if j.table == nil {
		first = shift(p.time, -j.plan.Back)
	} else if j.plan.TTL > 0 {
		first = shift(p.time, -j.plan.TTL)
	}
	if best.startFrom(stored, first, p.time) {
		first = best.time
	}
	for h := range j.sides[rightSide].log.between(p.hash, &first, p.time) {
		if h.isOpenWith(p.key) && (!best.found || j.outranks(h, best)) {
			best.take(h)
			first = h.time
		}
	}
}

// firstAfter finds the earliest right row later than from and no later than last.
func (j *asOfJoin) firstAfter(best *candidate, p *probe, stored version, from, last int64) {
	first := shift(from, 1)
	if best.startFrom(stored, first, last) {
		last = best.time
	}
	for h := range j.sides[rightSide].log.between(p.hash, &first, last) {
		if h.isOpenWith(p.key) && (!best.found || h.time < best.time || h.time == best.time && j.outranks(h, best)) {
			best.take(h)
		}
	}
}

func (j *asOfJoin) advance(inputs []progress) error {
	right := inputs[rightSide]
	err := j.sides[leftSide].log.sweep(right.release, func(h held) error {
		// An inner join has nothing to write for a row with no pair, so release
		// alone does not end its wait.
		return j.chooseHeld(h, right.release, j.plan.KeepLeft || shift(h.time, j.plan.Ahead) < right.watermark)
	})
	if err == nil {
		err = j.writeChosen()
	}
	if err == nil {
		err = j.sides[rightSide].log.sweep(j.earliestLeft(), j.retire)
	}
	return cmp.Or(err, j.tidy())
}

func (j *asOfJoin) chooseHeld(h held, horizon int64, mayGiveUp bool) error {
	p := j.probeOf(leftSide, h)
	due, done, err := j.choose(&p, h.flags, horizon, mayGiveUp)
	if h.due = due; done {
		j.sides[leftSide].log.mark(h, closed)
	}
	return err
}

// retire takes a right row out of the log.
func (j *asOfJoin) retire(h held) error {
	if j.table == nil {
		return j.expire(rightSide, h)
	}
	right, p := &j.sides[rightSide], j.probeOf(rightSide, h)
	right.log.mark(h, closed)
	_, err := j.table.put(&p, right.orderOf(p.packed), p.packed.bytes, h.flags)
	return err
}

func (j *asOfJoin) evict(share float64) error {
	return errors.Join(
		j.evictFrom(j.sides[leftSide].log, share, func(h held) error { return j.chooseHeld(h, afterAll, true) }),
		j.writeChosen(),
		j.evictFrom(j.sides[rightSide].log, share, j.retire),
		j.evictKeys(share),
		j.tidy())
}

// earliestLeft is the lowest time of a left row that is waiting or still to come.
func (j *asOfJoin) earliestLeft() int64 {
	return outputTime(j.stage, j.summary.Watermarks[leftSide], j.summary.Watermarks[rightSide])
}

func (j *asOfJoin) save() error {
	if j.plan.TTL == 0 {
		return j.saveWith(beforeAll)
	}
	return j.saveWith(shift(j.earliestLeft(), -j.plan.TTL))
}
