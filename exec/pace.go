package exec

import (
	"time"

	"braid/planner"
)

const (
	// paceSlack is added to a partition's allowed lead, so that it is not stopped
	// and started for every fetch.
	paceSlack = 30 * time.Second
	// liveGrace is how long a partition that has reached its end still holds the
	// others back. By then it has usually turned idle. If not, it is live, and no
	// waiting will make it faster.
	liveGrace = 7 * time.Second
)

// Pace pauses each partition whose backlog has taken it far ahead of the slowest in
// event time, and resumes it when that has caught up, so that a backfill holds about
// one window of state. It calls set for each change.
func (d *Dataflow) Pace(set func(source int, partition int32, paused bool)) {
	if len(d.stages) == 0 {
		return
	}
	slowest := afterAll
	for _, s := range d.sources {
		for _, p := range s.partitions {
			live := p.liveSince != 0 && d.now-p.liveSince >= int64(liveGrace)
			if s.hasEventTime() && !p.idle && !live {
				slowest = min(slowest, p.summary.Watermark)
			}
		}
	}
	limit := shift(slowest, allowedLead(d.plan))
	for i, s := range d.sources {
		for _, p := range s.partitions {
			inBacklog := !p.idle && p.liveSince == 0
			paused := s.hasEventTime() && inBacklog && p.summary.Watermark > limit
			if paused != p.paused {
				if p.paused = paused; !paused {
					p.quietSince = d.now
				}
				set(i, p.id, paused)
			}
		}
	}
}

// allowedLead is a whole window. With the sparser side that far ahead, the busier
// side's rows have met all their pairs on arrival, and need not be stored at all.
func allowedLead(plan *planner.Plan) time.Duration {
	var longest time.Duration
	for _, stage := range plan.Stages {
		switch join := stage.Join; {
		case join == nil:
			longest = max(longest, stage.Deduplicate.Within)
		case join.Form == planner.WindowJoin:
			longest = max(longest, join.Back, join.Ahead)
		default:
			longest = max(longest, join.Ahead)
		}
	}
	return longest + paceSlack
}
