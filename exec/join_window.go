package exec

import (
	"braid/column"
	"braid/planner"
)

// windowJoin writes every pair in a window as soon as both rows are read. It is a
// symmetric hash join: a row probes the other side's log, then joins its own,
// where it is due when the last row that it could meet has arrived.
type windowJoin struct {
	join
	window window

	// outcomes has an element for each row of a push.
	outcomes []flags
	// found has an element for each queued pair that awaits the condition.
	found []foundPair
}

type foundPair struct {
	pushed int
	other  uint64
}

func openWindowJoin(s *shard, plan *planner.Stage, fields []column.Field) (_ *windowJoin, err error) {
	j := &windowJoin{window: windowOf(plan.Join)}
	if j.join, err = newJoin(s, plan, fields); err != nil {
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

func (j *windowJoin) push(side int, batch *column.Batch, rows []int32, hashes []uint64) error {
	if err := j.probe(side, batch, rows, hashes); err != nil {
		return err
	}
	own, t := &j.sides[side], trailerOf(batch)
	own.counts.In += int64(len(rows))
	warmed := false
	for i, row := range rows {
		at, time, outcome := ref{batch, int(row)}, t.time.Words[row], j.outcomes[i]|lateness(t, int(row))
		if outcome&matched != 0 {
			own.counts.Matched++
		}
		// A late row stays until the next advance: its pair may be read along with it.
		_, due := j.window.span(side, time)
		if (due >= j.summary.Watermarks[1-side] || outcome&arrivedLate != 0) && !own.key.hasNull(at) {
			if !warmed {
				warmed = true
				own.log.index.warm(hashes, rows[i:])
			}
			own.log.append(at, entry{hashes[row], time, due, outcome})
		} else if outcome&matched == 0 {
			if err := j.unmatched(side, &anyRow{ref: at}, outcome); err != nil {
				return err
			}
		}
	}
	return j.writePads()
}

// probe writes the pairs of the pushed rows, and leaves their flags in outcomes.
func (j *windowJoin) probe(side int, batch *column.Batch, rows []int32, hashes []uint64) error {
	others, times := j.sides[1-side].log, trailerOf(batch).time.Words
	j.outcomes = resize(j.outcomes, len(rows))
	clear(j.outcomes)
	others.warm(hashes, times, rows, j.window.reach(side))
	var p probe
	var other anyRow
	pair := [2]*anyRow{&p.anyRow, &other}
	for i, row := range rows {
		if others.noteKeyMet(hashes[row]) {
			j.outcomes[i] = metKey
		} else if !others.cold.index.MayHave(uint32(hashes[row])) {
			continue
		}
		if !j.aim(&p, side, ref{batch, int(row)}, hashes[row], times[row]) {
			continue
		}
		first, last := j.window.span(side, p.time)
		for h := range others.between(p.hash, &first, last) {
			if !h.isOpenWith(p.key) {
				continue
			}
			if other.packed = h.packed(); j.condition == nil {
				j.outcomes[i] |= matched
				j.settleHeld(1-side, h, matched)
			} else {
				j.found = append(j.found, foundPair{i, h.id})
			}
			if j.addPair(pair[side], pair[1-side]) {
				if err := j.writeFound(side); err != nil {
					return err
				}
			}
		}
	}
	return j.writeFound(side)
}

func (j *windowJoin) writeFound(side int) error {
	found, others := j.found, j.sides[1-side].log
	j.found = j.found[:0]
	return j.writePairs(func(i int, outcome flags) error {
		j.outcomes[found[i].pushed] |= outcome
		j.settleHeld(1-side, others.at(found[i].other), outcome)
		return nil
	})
}

func (j *windowJoin) advance(inputs []progress) error {
	for side := range j.sides {
		own, other := &j.sides[side], inputs[1-side]
		// A release only ends the wait of a row that has something to write.
		horizon := dues{other.watermark, other.watermark}
		if own.padded {
			horizon.waiting = other.release
		}
		if err := own.log.sweepBoth(horizon, func(h held) error { return j.expire(side, h) }); err != nil {
			return err
		}
	}
	return j.tidy()
}

func (j *windowJoin) evict(share float64) error {
	for side := range j.sides {
		if err := j.evictFrom(j.sides[side].log, share, func(h held) error { return j.expire(side, h) }); err != nil {
			return err
		}
	}
	return j.tidy()
}
