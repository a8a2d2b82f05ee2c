package join

import (
	"bytes"
	"cmp"
	"errors"

	"braid/column"
	"braid/exec/nanos"
	"braid/exec/operator"
	"braid/exec/state"
	"braid/exec/timing"
	"braid/exec/tuple"
	"braid/planner/plan"
)

// asOfJoin gives each left row the newest right row at or before its time, else
// the first one within a wait after it. That is JOIN LATEST, and also the temporal
// join with a versioned table, which has deletes and no limit looking back but its ttl.
//
// A left row is due when the right side has passed its time. If it finds nothing
// then, it is due again at the time of its first candidate, or at the end of the
// wait. Right rows stay in their log while a left row could need to tell them
// apart. After that a stream's are dropped, and a table's newest moves to the table.
type asOfJoin struct {
	manyToOne
	searching searches
}

func openAsOfJoin(env *operator.Env, planned *plan.Join) (*asOfJoin, error) {
	j := &asOfJoin{searching: searches{byHash: map[uint32]int64{}, others: nanos.Min}}
	if err := j.open(env, planned); err != nil {
		return nil, err
	}
	if err := j.openLog(leftSide, j.asOf); err != nil {
		return nil, err
	}
	err := j.openLog(rightSide, func(t int64) int64 {
		if j.table != nil {
			return t
		}
		return laterBy(t, j.plan.Back)
	})
	if err != nil {
		return nil, err
	}
	j.sides[leftSide].log.WarmDue = j.warmChoices
	if j.table != nil {
		j.sides[rightSide].log.WarmDue = func(hashes []uint64, _ []int64, rows []int32) { j.table.Warm(hashes, rows) }
	}
	return j, nil
}

// warmChoices prefetches what choose will read for some left rows.
func (j *asOfJoin) warmChoices(hashes []uint64, times []int64, rows []int32) {
	if j.table != nil {
		j.table.Warm(hashes, rows)
	}
	j.sides[rightSide].log.Warm(hashes, times, rows, state.Reach{Back: plan.Unbounded, Ahead: j.plan.Shift, Newest: true})
	j.GivenUp[rightSide].Warm(hashes, rows)
}

// asOf is the time as of which a left row chooses. That of a strict ASOF is just before its own.
func (j *asOfJoin) asOf(t int64) int64 { return nanos.Add(t, j.plan.Shift) }

func (j *asOfJoin) Push(side int, batch *column.Batch, rows []int32, hashes []uint64) error {
	own, t := &j.sides[side], tuple.SystemOf(batch)
	own.counts.In += int64(len(rows))
	// Where the left side is behind, as in a backfill, its rows are looked up at once.
	if side == leftSide && t.Time.Words[rows[0]] < j.Summary.Watermarks[rightSide] {
		j.warmChoices(hashes, t.Time.Words, rows)
	}
	rereading := side == rightSide && j.table != nil && j.source.MayBeRereading()
	var p state.Probe
	for _, row := range rows {
		keyed := j.aim(&p, side, tuple.Ref{Batch: batch, Row: int(row)}, hashes[row], t.Time.Words[row])
		e, done := state.Entry{Hash: p.Hash, Time: p.Time, Due: own.log.DueAt(p.Time), Flags: state.Lateness(t, p.Row)}, true
		if side == leftSide && keyed && j.GivenUp[leftSide].Covers(p.Hash, p.Time) {
			j.NoteGap(p.Time, p.Time, e.Flags)
		}
		var err error
		switch {
		case !keyed && side == rightSide && j.table != nil:
			// The key was converted for the join, and no left key can equal it.
		case !keyed:
			err = j.unmatched(side, &p.AnyRow, e.Flags)
		case side == leftSide && e.Flags&state.ArrivedLate != 0:
			done = false // until the next advance: its pair may be read along with it
		case side == leftSide:
			e.Due, done, err = j.choose(&p, e.Flags, j.Summary.Watermarks[rightSide], true)
		default:
			j.wake(&p)
			if rereading {
				j.appendHeld(side, batch) // the first reading may be among them
				j.closeFirstReading(&p)
			}
			e.Flags, done = e.Flags|j.deletion(p.Ref), false
			if until := j.GivenUp[rightSide].Until(p.Hash); p.Time <= until && !rereading {
				j.NoteGap(j.firstServed(p.Time), min(nanos.Add(until, -j.plan.Shift), j.lastServed(p.Time)), e.Flags)
			}
		}
		if err != nil {
			return err
		}
		if !done {
			j.hold(row, e)
		}
	}
	j.appendHeld(side, batch)
	return j.writeChosen()
}

// firstServed is the lowest time of a left row that could choose a right row of a given time.
func (j *asOfJoin) firstServed(t int64) int64 { return nanos.Add(t, -j.plan.Ahead-j.plan.Shift) }

// lastServed is the highest such time.
func (j *asOfJoin) lastServed(t int64) int64 {
	if j.table == nil {
		return laterBy(t, j.plan.Back)
	}
	return nanos.Max
}

// closeFirstReading makes way for a table's record that is being read again.
func (j *asOfJoin) closeFirstReading(p *state.Probe) {
	right, time, again := &j.sides[rightSide], p.Time, tuple.SystemOf(p.Batch).Order(p.Row)
	for h := range right.log.Between(p.Hash, &time, time) {
		if h.IsOpenWith(p.Key) && right.OrderOf(h.Packed()).SameRecord(again) {
			right.log.Mark(h, state.Closed)
		}
	}
}

// candidate is a right row, in the log or else in the table.
type candidate struct {
	state.PackedRow
	found, deleted bool
	// id is zero for the table's, which is stored.
	id     uint64
	stored state.Version
}

// outranks reports whether a row of the log is a later version than a candidate. The pairs
// of one row of an earlier join have the same place, and go by their bytes, so that no
// choice depends on how the work was divided.
func (j *asOfJoin) outranks(h state.Row, c *candidate) bool {
	if h.Time != c.Time {
		return h.Time > c.Time
	}
	right, row := &j.sides[rightSide], h.Packed()
	if c.stored.Exists() {
		return !c.stored.Order().After(right.OrderOf(row))
	}
	return cmp.Or(right.OrderOf(row).Compare(right.OrderOf(c.PackedRow)), bytes.Compare(row.Bytes, c.Bytes)) > 0
}

func (c *candidate) take(h state.Row) {
	c.PackedRow, c.found, c.deleted, c.id, c.stored = h.Packed(), true, h.Flags&state.DeletesKey != 0, h.ID, nil
}

// choose makes a left row's choice, given that all right rows before horizon have
// arrived. If it is too early for that, it returns when the row is due. It gives
// up on a row whose wait is over only if mayGiveUp is set.
func (j *asOfJoin) choose(p *state.Probe, f state.Flags, horizon int64, mayGiveUp bool) (due int64, done bool, err error) {
	asOf := j.asOf(p.Time)
	if asOf >= horizon {
		return asOf, false, nil
	}
	var stored state.Version
	if j.table != nil {
		stored, err = j.table.Get(p.Key, p.Hash)
		if err != nil {
			return 0, false, err
		}
	}

	var c candidate
	last := nanos.Add(asOf, j.plan.Ahead)
	j.newestAtOrBefore(&c, p, stored)
	if !c.found || c.deleted {
		// A delete may yet be outranked by a row of its own time, so it is waited for too.
		j.firstAfter(&c, p, stored, asOf, last)
		for c.found && c.deleted && c.Time < horizon {
			j.firstAfter(&c, p, stored, c.Time, last)
		}
	}
	switch {
	case c.found && c.Time >= horizon:
		return j.search(p, c.Time), false, nil
	case c.found:
		j.GivenUp[rightSide].Note(p.Hash, max(asOf, c.Time))
		if j.table != nil {
			c.id = 0
		}
		return 0, true, j.pair(&p.AnyRow, c.PackedRow, choice{flags: f, latest: c.id})
	case last >= horizon || !mayGiveUp:
		return j.search(p, last), false, nil
	case j.sides[rightSide].log.Holds(p.Hash) || stored.Exists() && !stored.Deleted():
		f |= state.MetKey
	}
	j.GivenUp[rightSide].Note(p.Hash, last)
	return 0, true, j.unmatched(leftSide, &p.AnyRow, f)
}

// startFrom sets a candidate to a stored version, if that is from first to last.
func (c *candidate) startFrom(stored state.Version, first, last int64) bool {
	c.found = stored.Exists() && first <= stored.Time() && stored.Time() <= last
	if c.found {
		c.PackedRow, c.deleted, c.id, c.stored = stored.Row(), stored.Deleted(), 0, stored
	}
	return c.found
}

func (j *asOfJoin) newestAtOrBefore(best *candidate, p *state.Probe, stored state.Version) {
	first, last := nanos.Min, j.asOf(p.Time)
	if j.table == nil {
		first = earlierBy(p.Time, j.plan.Back)
	} else if j.plan.TTL > 0 {
		first = nanos.Add(p.Time, -j.plan.TTL)
	}
	if best.startFrom(stored, first, last) {
		first = best.Time
	}
	for h := range j.sides[rightSide].log.Between(p.Hash, &first, last) {
		if h.IsOpenWith(p.Key) && (!best.found || j.outranks(h, best)) {
			best.take(h)
			first = h.Time
		}
	}
}

// firstAfter finds the earliest right row later than from and no later than last.
func (j *asOfJoin) firstAfter(best *candidate, p *state.Probe, stored state.Version, from, last int64) {
	first := nanos.Add(from, 1)
	if best.startFrom(stored, first, last) {
		last = best.Time
	}
	for h := range j.sides[rightSide].log.Between(p.Hash, &first, last) {
		if h.IsOpenWith(p.Key) && (!best.found || h.Time < best.Time || h.Time == best.Time && j.outranks(h, best)) {
			best.take(h)
		}
	}
}

func (j *asOfJoin) Advance(inputs []timing.Progress) error {
	right := inputs[rightSide]
	err := j.sides[leftSide].log.SweepBoth(state.DueTimes{Open: right.Watermark, Waiting: right.EmitFrontier}, func(h state.Row) error {
		// An inner join has nothing to write for a row with no pair, so the emit
		// frontier alone does not end its wait.
		return j.chooseHeld(h, right.EmitFrontier, j.plan.KeepLeft || nanos.Add(j.asOf(h.Time), j.plan.Ahead) < right.Watermark)
	})
	if err == nil {
		err = j.writeChosen()
	}
	if err == nil {
		err = j.sides[rightSide].log.Sweep(j.earliestLeft(), j.retire)
	}
	return cmp.Or(err, j.tidy())
}

func (j *asOfJoin) chooseHeld(h state.Row, horizon int64, mayGiveUp bool) error {
	p := j.probeOf(leftSide, h)
	due, done, err := j.choose(&p, h.Flags, horizon, mayGiveUp)
	h.Due, h.Parked = due, due < horizon
	if done {
		j.sides[leftSide].log.Mark(h, state.Closed)
	}
	return err
}

// retire takes a right row out of the log.
func (j *asOfJoin) retire(h state.Row) error {
	if j.table == nil {
		if h.Due != endOfTime {
			j.GivenUp[leftSide].NoteAll(h.Due)
		}
		return j.expire(rightSide, h)
	}
	right, p := &j.sides[rightSide], j.probeOf(rightSide, h)
	j.GivenUp[leftSide].Note(p.Hash, nanos.Add(p.Time, -1)) // the version before it goes
	right.log.Mark(h, state.Closed)
	_, err := j.table.Put(&p, right.OrderOf(p.Packed), p.Packed.Bytes, h.Flags)
	return err
}

func (j *asOfJoin) Evict(share float64) error {
	return errors.Join(
		j.EvictFrom(j.sides[leftSide].log, share, func(h state.Row) error { return j.chooseHeld(h, nanos.Max, true) }),
		j.writeChosen(),
		j.EvictFrom(j.sides[rightSide].log, share, j.retire),
		j.evictKeys(share),
		j.tidy())
}

// earliestLeft is the lowest time of a left row that is waiting or still to come.
func (j *asOfJoin) earliestLeft() int64 {
	return j.OutputTime(j.Summary.Watermarks[leftSide], j.Summary.Watermarks[rightSide])
}

func (j *asOfJoin) Save() error {
	if j.plan.TTL == 0 {
		return j.saveWith(nanos.Min)
	}
	if j.table.Bytes > 0 {
		j.GivenUp[leftSide].NoteAll(nanos.Add(j.earliestLeft(), -1))
	}
	return j.saveWith(nanos.Add(j.earliestLeft(), -j.plan.TTL))
}

func (*asOfJoin) HoldBack([]timing.Progress) {}
