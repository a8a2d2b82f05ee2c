package exec

import (
	"math"
	"time"

	"braid/planner"
)

const (
	// paceSlack is added to a partition's allowed lead, so that it is not stopped
	// and started for every fetch.
	paceSlack = 30 * time.Second
	// tightLead replaces the allowed lead once rows turn cold. Partitions in step find
	// their near pairs still in memory.
	tightLead = time.Second
	// liveGrace is how long a partition that has reached its end still holds the
	// others back. By then it has usually turned idle. If not, it is live, and no
	// waiting will make it faster.
	liveGrace = 7 * time.Second
)

// Pace pauses each partition whose backlog has taken it far ahead of the slowest in
// event time, and resumes it when that has caught up, so that a backfill holds about
// one window of state. It calls set for each change.
func (d *Dataflow) Pace(set func(source int, partition int32, paused bool)) {
	if len(d.stages) == 0 || d.plan.OverTables() {
		return
	}
	slowest := afterAll
	for p := range d.timedPartitions {
		if !p.idle && !p.isLive(d.now) {
			slowest = min(slowest, p.summary.Watermark)
		}
	}
	for p := range d.timedPartitions {
		if p.store == nil {
			continue // it is another worker's
		}
		inBacklog := !p.idle && p.liveSince == 0 && p.summary.RereadTo == 0
		lead := p.source.lead
		if d.shortOfMemory {
			lead = tightLead
		}
		if paused := inBacklog && p.summary.Watermark > shift(slowest, lead); paused != p.paused {
			if p.paused = paused; !paused {
				p.quietSince = d.now
			}
			set(p.source.index, p.id, paused)
		}
	}
}

func (p *Partition) isLive(now int64) bool {
	return p.liveSince != 0 && now-p.liveSince >= int64(liveGrace)
}

// allowedLead is the whole window of the first join that a source's rows meet. With
// the sparser side that far ahead, the busier side's rows have met all their pairs on
// arrival, and need not be stored at all.
func (d *Dataflow) allowedLead(readers []reader) time.Duration {
	lead := time.Duration(math.MaxInt64 / 2)
	for _, r := range readers {
		var window time.Duration
		for ; r.stage != toResult; r = d.readersOf(r.stage, true)[0] {
			stage := &d.plan.Stages[r.stage]
			if stage.Changes {
				break
			} else if stage.Join == nil {
				window = stage.Deduplicate.Within
				continue
			}
			if window = stage.Join.Ahead; stage.Join.Form == planner.WindowJoin {
				window = max(window, stage.Join.Back)
			}
			break
		}
		lead = min(lead, window)
	}
	return lead + paceSlack
}
