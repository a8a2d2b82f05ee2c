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
	// found has an element for each queued pair.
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
	times := t.time.Words
	own.counts.In += int64(len(rows))
	for i, row := range rows {
		at, outcome := ref{batch, int(row)}, j.outcomes[i]
		if outcome&matched != 0 {
			own.counts.Matched++
		}
		// A late row stays until the next advance: its pair may be read along with it.
		_, due := j.window.span(side, times[row])
		if (due >= j.summary.Watermarks[1-side] || t.isLate(at.row)) && !own.key.hasNull(at) {
			j.stay(row, entry{hashes[row], times[row], due, outcome})
		} else if outcome&matched == 0 {
			if err := j.unmatched(side, at, outcome); err != nil {
				return err
			}
		}
	}
	j.storeStaying(side, batch, hashes)
	return j.writePads()
}

// probe writes the pairs of the pushed rows, and leaves their flags in outcomes.
func (j *windowJoin) probe(side int, batch *column.Batch, rows []int32, hashes []uint64) error {
	others, times := j.sides[1-side].log, trailerOf(batch).time.Words
	j.outcomes = resize(j.outcomes, len(rows))
	clear(j.outcomes)
	others.index.warm(hashes, rows)
	for i, row := range rows {
		p := probe{ref: ref{batch, int(row)}, key: j.sides[side].key}
		if p.key.hasNull(p.ref) || !others.noteKeyMet(hashes[row]) {
			continue
		}
		j.outcomes[i] |= metKey
		first, last := j.window.span(side, times[row])
		for other := range others.between(hashes[row], &first, last) {
			if other.flags&closed != 0 || !p.hasKeyOf(other.ref(), others.key) {
				continue
			}
			pair := [2]ref{p.ref, other.ref()}
			j.found = append(j.found, foundPair{i, other.id})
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
		horizon := other.watermark
		if own.padded && own.log.waiting > 0 {
			horizon = other.release
		}
		err := own.log.sweep(horizon, func(h held) error {
			if h.due >= other.watermark && h.flags&matched != 0 {
				return nil // released, but with nothing to write it can go on pairing
			}
			return j.expire(side, h)
		})
		if err != nil {
			return err
		}
	}
	if err := j.writePads(); err != nil {
		return err
	}
	j.trim()
	return nil
}
