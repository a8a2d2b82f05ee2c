package join

import (
	"errors"
	"slices"

	"braid/column"
	"braid/exec/nanos"
	"braid/exec/operator"
	"braid/exec/state"
	"braid/exec/timing"
	"braid/exec/tuple"
	"braid/planner/plan"
	"braid/storage"
)

// multiLookupJoin gives each left row every row that a changing result has for its key. It keeps
// those rows, packed, under
//
//	group[16]    the digest of the join key
//	row[16]      the row's _row
//
// Changes are applied as they come, so the rows are a true result only while Env.Settled holds.
// At any other time, a left row goes into the log. There it is due at its own time, which the
// result's streams must pass if it has any. One that has found no match, and may still, is parked
// until its wait ends or its key gains a row.
type multiLookupJoin struct {
	streamJoin
	wait tableWait
	kept *state.Keyed
	// reached is how far the streams have come that the result is computed from, or nanos.Max if
	// there are none. The rows that are due before giveUpBefore wait no longer.
	reached, giveUpBefore int64
	// gained has the hashes of the keys that have gained a row since the last advance, if hasParked.
	gained    []uint64
	hasParked bool

	// id is where the change at hand is kept, and retracted where the last that was retracted was.
	id, retracted [2 * tuple.DigestLen]byte
	// outcome is that of the left row at hand.
	outcome state.Flags
	// matches holds the right rows of the queued pairs, and row that of a change.
	matches, row []byte
}

func openMultiLookupJoin(env *operator.Env, planned *plan.Join) (_ *multiLookupJoin, err error) {
	j := &multiLookupJoin{wait: newTableWait(env, planned, true), reached: nanos.Min}
	if err := j.open(env, planned); err != nil {
		return nil, err
	}
	j.kept, err = state.OpenKeyed(env.Store.Journal(rightSide), true)
	if err != nil {
		return nil, err
	}
	j.Holders = append(j.Holders, j.kept)
	// With each new layout the result's rows come again, and none of them is late.
	if refills := len(env.Inputs[rightSide].Layouts); j.stored.Rereads < refills {
		j.stored.Rereads, j.stored.Kept = refills, state.KeyedSummary{}
		j.kept.Clear()
		j.GivenUp[rightSide].Forget()
	}
	return j, j.openLog(leftSide, func(t int64) int64 { return t })
}

func (j *multiLookupJoin) Push(side int, batch *column.Batch, rows []int32, hashes []uint64) (err error) {
	j.sides[side].counts.In += int64(len(rows))
	if err := j.kept.Begin(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, j.kept.End()) }()
	system, current := tuple.SystemOf(batch), j.reached == nanos.Max && j.Settled()
	var p state.Probe
	for _, row := range rows {
		switch keyed := j.aim(&p, side, tuple.Ref{Batch: batch, Row: int(row)}, hashes[row], system.Time.Words[row]); {
		case side == leftSide && !keyed:
			err = j.unmatched(leftSide, &p.AnyRow, state.Lateness(system, p.Row))
		case side == leftSide && current:
			err = j.lookUp(&p, state.Lateness(system, p.Row))
		case side == leftSide:
			j.wait.note(p.Time)
			j.hold(&p, state.Lateness(system, p.Row))
		case keyed:
			err = j.apply(&p)
		}
		if err != nil {
			return err
		}
	}
	if side == rightSide {
		return nil
	}
	return errors.Join(j.writeMatches(), j.writePads())
}

// apply adds a row of the result, or retracts one.
func (j *multiLookupJoin) apply(p *state.Probe) error {
	own, total := &j.sides[rightSide], &j.stored.Kept
	*(*tuple.Digest)(j.id[:]) = tuple.DigestOf(p.Key)
	copy(j.id[tuple.DigestLen:], p.Batch.Columns[len(own.Fields)-1].Bytes(p.Row))
	if p.Batch.Columns[j.plan.Deleted].Words[p.Row] == 1 {
		old, err := j.kept.Get(j.id[:])
		if len(old) > 0 {
			total.Replace(j.id[:], old, nil)
			j.retracted = j.id
			j.kept.Put(j.id[:], nil)
		}
		return err
	}
	j.row = own.Pack(j.row[:0], p.Ref)
	total.Replace(j.id[:], nil, j.row)
	j.kept.Put(j.id[:], j.row)
	if j.hasParked {
		j.gained = append(j.gained, p.Hash)
	}
	// A left row may have been given up on although this new match was sent within its wait.
	if until := j.GivenUp[rightSide].Until(p.Hash); p.Time <= until && j.id != j.retracted {
		j.NoteGap(nanos.Add(p.Time, -j.plan.Ahead), nanos.Add(until, -j.plan.Ahead), 0)
	}
	return nil
}

// lookUp answers a row of a push.
func (j *multiLookupJoin) lookUp(p *state.Probe, f state.Flags) error {
	if err := j.match(p); err != nil {
		return err
	}
	if j.outcome&state.Matched == 0 && j.wait.keeps(p.Time) {
		j.hold(p, f)
		return nil
	}
	return j.conclude(p, f)
}

func (j *multiLookupJoin) hold(p *state.Probe, f state.Flags) {
	j.sides[leftSide].log.Append(p.Ref, state.Entry{Hash: p.Hash, Time: p.Time, Due: p.Time, Flags: f})
}

// lookUpHeld answers a row of the log, or parks it.
func (j *multiLookupJoin) lookUpHeld(h state.Row) error {
	p := j.probeOf(leftSide, h)
	if err := j.match(&p); err != nil {
		return err
	}
	if due := nanos.Add(h.Time, j.plan.Ahead); j.outcome&state.Matched == 0 && due >= j.giveUpBefore {
		h.Due, h.Parked, j.hasParked = due, true, true
		return nil
	}
	j.sides[leftSide].log.Mark(h, state.Closed)
	return j.conclude(&p, h.Flags)
}

// match pairs a left row with the rows of its key, a chunk at a time, and sets its outcome.
func (j *multiLookupJoin) match(p *state.Probe) error {
	j.outcome = 0
	group := (*tuple.Digest)(j.id[:])
	*group = tuple.DigestOf(p.Key)
	err := j.kept.Scan(group, func(_ *tuple.Digest, row []byte) error {
		if j.condition == nil {
			j.outcome = state.Matched
		}
		start := len(j.matches)
		j.matches = append(j.matches, row...)
		if j.addPair(&p.AnyRow, &state.AnyRow{Packed: state.PackedRow{Bytes: j.matches[start:]}}) {
			if err := j.writeMatches(); err != nil {
				return err
			}
		}
		if j.plan.Test != "" && j.outcome&state.Matched != 0 {
			return storage.ErrStopScan
		}
		return nil
	})
	if err != nil || j.condition == nil {
		return err
	}
	return j.writeMatches()
}

// writeMatches writes the queued pairs. Under a condition, all are those of one left row.
func (j *multiLookupJoin) writeMatches() error {
	j.matches = j.matches[:0]
	record := func(_ int, outcome state.Flags) error {
		j.outcome |= outcome
		return nil
	}
	if j.plan.Test != "" {
		return j.writeFirstPairs(record, func(int) state.Flags { return j.outcome })
	}
	return j.writePairs(record)
}

// conclude accounts for a left row by its outcome.
func (j *multiLookupJoin) conclude(p *state.Probe, f state.Flags) error {
	if j.outcome&state.Matched != 0 {
		j.sides[leftSide].counts.Matched++
		return nil
	}
	j.GivenUp[rightSide].Note(p.Hash, min(nanos.Add(p.Time, j.plan.Ahead), j.Clock.Wall))
	return j.unmatched(leftSide, &p.AnyRow, f|j.outcome)
}

// HoldBack stops time while some row is due, and cannot be answered.
func (j *multiLookupJoin) HoldBack(inputs []timing.Progress) {
	j.wait.holdBack(inputs)
	j.wakeGainedKeys()
	j.AwaitsChanges = !j.Settled() && j.sides[leftSide].log.HasDue(j.dueBefore(inputs))
	for i := 0; i < len(inputs) && j.AwaitsChanges; i++ {
		inputs[i].LowerTo(timing.NoProgress)
		inputs[i].Ended = false
	}
}

func (j *multiLookupJoin) dueBefore(inputs []timing.Progress) state.DueTimes {
	reached := inputs[rightSide].EmitFrontier
	return state.DueTimes{Open: min(j.wait.horizon(inputs[leftSide]), reached), Waiting: reached}
}

// wakeGainedKeys makes the parked rows due that may now have a match. It visits each key once,
// however many rows that has gained.
func (j *multiLookupJoin) wakeGainedKeys() {
	log := j.sides[leftSide].log
	slices.Sort(j.gained)
	for _, hash := range slices.Compact(j.gained) {
		anyTime := nanos.Min
		for h := range log.Between(hash, &anyTime, nanos.Max) {
			if h.Flags&state.Closed == 0 {
				log.Hasten(h, h.Time)
			}
		}
	}
	j.gained, j.hasParked = nil, j.hasParked && log.Open > 0
}

func (j *multiLookupJoin) Advance(inputs []timing.Progress) error {
	due := j.dueBefore(inputs)
	j.reached, j.giveUpBefore = due.Waiting, due.Open
	log := j.sides[leftSide].log
	if !j.Settled() || !log.HasDue(due) {
		return nil
	}
	if err := j.kept.Begin(); err != nil {
		return err
	}
	if err := errors.Join(log.SweepBoth(due, j.lookUpHeld), j.kept.End()); err != nil {
		return err
	}
	return errors.Join(j.writeMatches(), j.tidy())
}

func (j *multiLookupJoin) OutputTime(left, right int64) int64 {
	return nanos.Add(min(left, right), -j.plan.Ahead)
}

func (j *multiLookupJoin) Save() error {
	j.kept.Save()
	return j.streamJoin.Save()
}

func (j *multiLookupJoin) Report(stats *operator.Stats) {
	j.streamJoin.Report(stats)
	stats.HeldRows += j.stored.Kept.Rows
	stats.HeldBytes += j.stored.Kept.Bytes
}

func (*multiLookupJoin) DeleteLost(operator.Lost) error { return nil }

func (*multiLookupJoin) Evict(float64) error { return nil }
