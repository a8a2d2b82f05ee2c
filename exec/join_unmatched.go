package exec

import (
	"fmt"

	"braid/column"
)

var errLateAndUnmatched = fmt.Errorf("%w, and found no pair in its window", errLate)

// expire closes a row of a log whose window has passed.
func (j *join) expire(side int, h held) error {
	j.sides[side].log.mark(h, closed)
	if h.flags&matched != 0 {
		return nil
	}
	return j.unmatched(side, &anyRow{packed: h.packed()}, h.flags)
}

func causeOf(f flags) Cause {
	switch {
	case f&evicted != 0:
		return Evicted
	case f&failedCondition != 0:
		return ConditionFailed
	case f&arrivedLate != 0:
		return Late
	case f&metKey != 0:
		return OutsideWindow
	}
	return KeyNotHeld
}

// unmatched accounts for a row that will never have a pair, and queues it for
// writePads or sets it aside where that is due.
func (j *join) unmatched(side int, row *anyRow, f flags) error {
	s, cause := &j.sides[side], causeOf(f)
	if row.batch != nil && s.key.hasNull(row.ref) {
		cause = NullKey
	}
	counts := &s.counts.Unmatched[cause]
	counts.Rows++
	// Sampling stops early, or a few keys that recur would be spelled for ever.
	const sampledRows = 32
	sampled, setAside := counts.Rows <= sampledRows && cause != NullKey, f&arrivedLate != 0 && !s.padded
	at := row.ref
	if at.batch == nil && (sampled || setAside) {
		at.batch = column.NewBatch(withTrailer(s.fields))
		if err := s.appendTo(at.batch, row.packed); err != nil {
			return err
		}
	}
	if sampled {
		counts.sample(s.key.text(at))
	}
	switch {
	case setAside:
		s.counts.SetAside++
		return j.letters.reject(at, s.fields, errLateAndUnmatched, false)
	case s.padded:
		if s.pads.add(row); s.pads.full() {
			return j.writePads()
		}
	}
	return nil
}

// writePads writes the queued padded rows.
func (j *join) writePads() error {
	for side := range j.sides {
		var rows [2]*picks
		if rows[side] = &j.sides[side].pads; rows[side].len() == 0 {
			continue
		}
		if err := j.gather(j.out, rows[leftSide], rows[rightSide]); err != nil {
			return err
		}
		rows[side].reset()
	}
	return j.flushIfFull()
}
