package join

import (
	"slices"

	"braid/column"
	"braid/exec/operator"
	"braid/exec/state"
	"braid/exec/timing"
	"braid/exec/tuple"
	"braid/planner/plan"
)

// intervalJoin writes every pair in a window as soon as both rows are read. It is a
// symmetric hash join: a row probes the other side's log, then joins its own,
// where it is due when the last row that it could meet has arrived.
//
// In a semi or an anti join, a left row is done with at its first pair. Right rows count as
// matched from the start, since nothing follows from their having no pair.
type intervalJoin struct {
	streamJoin
	window window

	// outcomes has an element for each row of a push.
	outcomes []state.Flags
	// found has an element for each queued pair that awaits the condition.
	found []foundPair
}

type foundPair struct {
	pushed int
	other  uint64
}

func openIntervalJoin(env *operator.Env, planned *plan.Join) (*intervalJoin, error) {
	j := &intervalJoin{window: windowOf(planned)}
	if err := j.open(env, planned); err != nil {
		return nil, err
	}
	for side := range j.sides {
		err := j.openLog(side, func(t int64) int64 {
			_, last := j.window.span(side, t)
			return last
		})
		if err != nil {
			return nil, err
		}
	}
	return j, nil
}

func (j *intervalJoin) Push(side int, batch *column.Batch, rows []int32, hashes []uint64) error {
	if err := j.probe(side, batch, rows, hashes); err != nil {
		return err
	}
	own, t := &j.sides[side], tuple.SystemOf(batch)
	own.counts.In += int64(len(rows))
	tests := j.plan.Test != ""
	for i, row := range rows {
		at, time, outcome := tuple.Ref{Batch: batch, Row: int(row)}, t.Time.Words[row], j.outcomes[i]|state.Lateness(t, int(row))
		if tests && side == rightSide {
			outcome |= state.Matched
		}
		if outcome&state.Matched != 0 {
			own.counts.Matched++
			if tests && side == leftSide {
				continue
			}
		}
		if j.window.reach(1-side) == plan.Unbounded {
			outcome &^= state.ArrivedLate // all its pairs are still held
		}
		// A late row stays until the next advance: its pair may be read along with it.
		_, due := j.window.span(side, time)
		keyed := !own.Key.HasNull(at)
		if keyed && j.GivenUp[side].Covers(hashes[row], time) {
			j.noteMissedPairs(side, time, outcome)
		}
		if (due >= j.Summary.Watermarks[1-side] || outcome&state.ArrivedLate != 0) && keyed {
			j.hold(row, state.Entry{Hash: hashes[row], Time: time, Due: due, Flags: outcome})
			continue
		}
		if keyed {
			j.GivenUp[1-side].Note(hashes[row], due)
		}
		if outcome&state.Matched == 0 {
			if err := j.unmatched(side, &state.AnyRow{Ref: at}, outcome); err != nil {
				return err
			}
		}
	}
	j.appendHeld(side, batch)
	return j.writePads()
}

// noteMissedPairs is for a row whose pairs may have gone already.
func (j *intervalJoin) noteMissedPairs(side int, time int64, f state.Flags) {
	first, last := j.Affects(side, time, time)
	if last == endOfTime {
		last = max(time, earlierBy(j.Summary.GivenUp[side], j.window.reach(1-side)))
	}
	j.NoteGap(first, last, f)
}

// close ends a row's time in its log.
func (j *intervalJoin) close(side int, h state.Row) error {
	if own := &j.sides[side]; own.padded && h.Flags&state.Matched == 0 {
		j.GivenUp[1-side].Note(own.HashOf(h.Packed().Bytes), h.Due)
	} else if h.Due != endOfTime { // or one eviction would put all later rows in a gap
		j.GivenUp[1-side].NoteAll(h.Due)
	}
	return j.expire(side, h)
}

// probe writes the pairs of the pushed rows, and leaves their flags in outcomes.
func (j *intervalJoin) probe(side int, batch *column.Batch, rows []int32, hashes []uint64) error {
	others, times := j.sides[1-side].log, tuple.SystemOf(batch).Time.Words
	j.outcomes = slices.Grow(j.outcomes[:0], len(rows))[:len(rows)]
	clear(j.outcomes)
	others.Warm(hashes, times, rows, state.Reach{Back: j.window.reach(1 - side), Ahead: j.window.reach(side)})
	var p state.Probe
	var other state.AnyRow
	pair, firstOnly := [2]*state.AnyRow{&p.AnyRow, &other}, j.plan.Test != "" && side == leftSide
	for i, row := range rows {
		if others.NoteKeyMet(hashes[row]) {
			j.outcomes[i] = state.MetKey
		} else if !others.MayHoldCold(hashes[row]) {
			continue
		}
		if !j.aim(&p, side, tuple.Ref{Batch: batch, Row: int(row)}, hashes[row], times[row]) {
			continue
		}
		first, last := j.window.span(side, p.Time)
		for h := range others.Between(p.Hash, &first, last) {
			if !h.IsOpenWith(p.Key) {
				continue
			}
			other.Packed = h.Packed()
			if j.condition == nil {
				j.outcomes[i] |= state.Matched
				j.recordHeld(1-side, h, state.Matched)
			} else {
				j.found = append(j.found, foundPair{i, h.ID})
			}
			if j.addPair(pair[side], pair[1-side]) {
				if err := j.writeFound(side); err != nil {
					return err
				}
			}
			if firstOnly && j.outcomes[i]&state.Matched != 0 {
				break
			}
		}
	}
	return j.writeFound(side)
}

func (j *intervalJoin) writeFound(side int) error {
	found, others := j.found, j.sides[1-side].log
	j.found = j.found[:0]
	record := func(i int, outcome state.Flags) error {
		j.outcomes[found[i].pushed] |= outcome
		j.recordHeld(1-side, others.At(found[i].other), outcome)
		return nil
	}
	if j.plan.Test == "" {
		return j.writePairs(record)
	}
	return j.writeFirstPairs(record, func(i int) state.Flags {
		if side == leftSide {
			return j.outcomes[found[i].pushed]
		}
		return others.At(found[i].other).Flags
	})
}

func (j *intervalJoin) Advance(inputs []timing.Progress) error {
	for side := range j.sides {
		own, other := &j.sides[side], inputs[1-side]
		// The emit frontier only ends the wait of a row that has something to write.
		horizon := state.DueTimes{Open: other.Watermark, Waiting: other.Watermark}
		if own.padded {
			horizon.Waiting = other.EmitFrontier
		}
		if err := own.log.SweepBoth(horizon, func(h state.Row) error { return j.close(side, h) }); err != nil {
			return err
		}
	}
	return j.tidy()
}

func (j *intervalJoin) Evict(share float64) error {
	for side := range j.sides {
		if err := j.EvictFrom(j.sides[side].log, share, func(h state.Row) error { return j.close(side, h) }); err != nil {
			return err
		}
	}
	return j.tidy()
}

func (*intervalJoin) HoldBack([]timing.Progress) {}

func (*intervalJoin) DeleteLost(operator.Lost) error { return nil }
