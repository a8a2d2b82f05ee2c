package timing

import "braid/exec/nanos"

// TakeSteady is Take for the first of some rows, as long as each is on time, a small step on and
// behind the clock. It returns how many that is. stamps are their records' timestamps in
// nanoseconds, which it takes in too.
func (p *Partition) TakeSteady(times, stamps []int64) (taken int) {
	s := p.summary
	if s.Leap.Records != 0 || s.AheadOfClock != 0 || p.cursor.RereadTo > 0 || s.HighestTime == nanos.Min {
		return 0
	}
	now, step, disorder := p.source.tracker.Latest(), p.source.step(), p.source.plan.Time.Disorder
	highest, highestStamp, earliest := s.HighestTime, p.cursor.HighestStamp, EarliestClock
	for ; taken < len(times); taken++ {
		t, stamp := times[taken], max(highestStamp, stamps[taken])
		if t > now || t > stamp && stamp > earliest || t > nanos.Add(highest, step) || t < s.Watermark || t < nanos.Add(highest, -disorder) {
			break
		}
		highest, highestStamp = max(highest, t), stamp
	}
	if taken > 0 {
		p.cursor.HighestStamp, p.gaveRow = highestStamp, true
		p.believe(highest)
	}
	return taken
}
