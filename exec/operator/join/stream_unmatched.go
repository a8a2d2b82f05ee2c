package join

import (
	"fmt"

	"braid/column"
	"braid/exec/operator"
	"braid/exec/state"
	"braid/exec/tuple"
)

var errLateAndUnmatched = fmt.Errorf("%w, and found no pair in its window", operator.ErrLate)

// expire closes a row of a log whose window has passed.
func (j *streamJoin) expire(side int, h state.Row) error {
	j.sides[side].log.Mark(h, state.Closed)
	if h.Flags&state.Matched != 0 {
		return nil
	}
	return j.unmatched(side, &state.AnyRow{Packed: h.Packed()}, h.Flags)
}

func causeOf(f state.Flags) operator.Cause {
	switch {
	case f&state.Evicted != 0:
		return operator.Evicted
	case f&state.FailedCondition != 0:
		return operator.ConditionFailed
	case f&state.ArrivedLate != 0:
		return operator.Late
	case f&state.MetKey != 0:
		return operator.OutsideWindow
	}
	return operator.KeyNotHeld
}

// unmatched accounts for a row that will never have a pair, and queues it for
// writePads or sets it aside where that is due.
func (j *streamJoin) unmatched(side int, row *state.AnyRow, f state.Flags) error {
	if j.testsCurrentRows() {
		f &^= state.ArrivedLate
	}
	s, cause := &j.sides[side], causeOf(f)
	if row.Batch != nil && s.Key.HasNull(row.Ref) {
		cause = operator.NullKey
	}
	counts := &s.counts.Unmatched[cause]
	counts.Rows++
	// Sampling stops early, or a few keys that recur would be spelled for ever.
	const sampledRows = 32
	sampled, setAside := counts.Rows <= sampledRows && cause != operator.NullKey, f&state.ArrivedLate != 0 && !s.padded
	at, isMiss := row.Ref, cause == operator.KeyNotHeld && operator.IsMissSampled(counts.Rows)
	if at.Batch == nil && (sampled || setAside || isMiss) {
		at.Batch = column.NewBatch(tuple.WithSystem(s.Fields))
		if err := s.AppendTo(at.Batch, row.Packed); err != nil {
			return err
		}
	}
	if sampled {
		counts.Sample(s.Key.Text(at))
	}
	if isMiss {
		j.NoteMiss(side, at)
	}
	switch {
	case setAside:
		s.counts.SetAside++
		return j.Host.Reject(at, s.Fields, errLateAndUnmatched, nil)
	case s.padded:
		s.pads.Add(row)
		if s.pads.Full() {
			return j.writePads()
		}
	}
	return nil
}

// writePads writes the queued padded rows.
func (j *streamJoin) writePads() error {
	for side := range j.sides {
		var rows [2]*state.Selection
		rows[side] = &j.sides[side].pads
		if rows[side].Len() == 0 {
			continue
		}
		if err := j.gather(j.Out, rows[leftSide], rows[rightSide]); err != nil {
			return err
		}
		rows[side].Reset()
	}
	return j.EmitIfFull()
}
