package pipeline

import (
	"slices"
	"sync/atomic"
	"time"

	"braid/planner/plan"
)

// On a live feed, a fetch costs more in wake-ups and system calls than its few records do. No row
// goes out before its epoch ends, so records may as well gather at the broker. Sources that have
// caught up fetch a few times in an epoch, all together, and last just before it is due to end:
//
//	epoch     |-----------------------------------|-----------------
//	fetches           ^        ^        ^        ^        ^        ^
const (
	fetchesPerEpoch = 4
	// longestFetchGap keeps a busy partition from looking silent, and a fetch from being large.
	longestFetchGap = 250 * time.Millisecond
	// shortestFetchLead is about the time of a fetch from a broker nearby.
	shortestFetchLead = 2 * time.Millisecond
)

// fetchSchedule has those times. It is safe for concurrent use.
type fetchSchedule struct {
	// gap is the time between two fetches, and lead that from the last until the epoch ends.
	gap, lead time.Duration
	// coversAll is set if every live source goes by the schedule.
	coversAll  bool
	epochStart atomic.Pointer[time.Time]
}

func newFetchSchedule(p *plan.Plan) *fetchSchedule {
	longest := longestFetchGap
	for _, source := range p.Sources {
		if timeout := source.Time.IdleTimeout; timeout > 0 {
			longest = min(longest, max(timeout/4, 1))
		}
	}
	interval := p.Options.FlushInterval
	gap := interval / max(fetchesPerEpoch, (interval-1)/longest+1)
	s := &fetchSchedule{gap: gap, lead: max(gap/8, shortestFetchLead)}
	s.coversAll = !slices.ContainsFunc(p.Sources, func(source plan.Source) bool { return source.Origin.Unbounded && !s.covers(&source) })
	return s
}

// covers leaves out a table with no WATERMARK, since streams wait for its latest records.
func (s *fetchSchedule) covers(source *plan.Source) bool {
	return s.gap > s.lead && source.Origin.Paced && !source.IsCurrentTable()
}

// startEpoch returns the time at which it has.
func (s *fetchSchedule) startEpoch() time.Time {
	now := time.Now()
	s.epochStart.Store(&now)
	return now
}

// next gives the time of the first fetch after now.
func (s *fetchSchedule) next(now time.Time) time.Time {
	start := s.epochStart.Load()
	if start == nil {
		return now
	}
	return now.Add(s.gap - (now.Sub(*start)+s.lead)%s.gap)
}
