package plan

import "time"

// PairSpan says how long before and after a row of one input its pair may lie. Either can be
// Unbounded. timed is false for a stage that does not pair rows by their times.
func (s *Stage) PairSpan(input int) (before, after time.Duration, timed bool) {
	j, isJoin := s.Operator.(*Join)
	switch {
	case !isJoin:
		return 0, 0, false
	case j.Form == IntervalJoin, j.Form == AsOfJoin:
		before, after = j.Back, j.Ahead+j.Shift
	case j.Form == TumblingJoin:
		before, after = j.Ahead, j.Ahead
	case j.Form == TemporalJoin:
		before, after = Unbounded, j.Ahead
	default:
		return 0, 0, false
	}
	if input == 1 {
		return after, before, true
	}
	return before, after, true
}
