package pipeline

import (
	"slices"
	"testing"
	"time"

	"braid/planner/plan"
)

func TestFetchesComeJustBeforeEachPartOfAnEpochEnds(t *testing.T) {
	const ms = time.Millisecond
	for _, c := range []struct {
		flush, idle time.Duration
		// want is in whole milliseconds from the epoch's start, or nil where there is no time to gather.
		want []int64
	}{
		{time.Second, 5 * time.Second, []int64{218, 468, 718, 968, 1218}},
		{time.Second, 400 * ms, []int64{87, 187, 287}},
		{1200 * ms, 0, []int64{210, 450, 690, 930, 1170}},
		{20 * ms, 0, []int64{3, 8, 13, 18, 23}},
		{ms, 0, nil},
		{0, 1, nil},
	} {
		topic := plan.Source{Time: plan.Time{IdleTimeout: c.idle}}
		topic.Origin.Unbounded, topic.Origin.Paced = true, true
		s := newFetchSchedule(&plan.Plan{Options: plan.Options{FlushInterval: c.flush}, Sources: []plan.Source{topic}})
		start := s.startEpoch()
		var got []int64
		for at := start; s.coversAll && len(got) < max(1, len(c.want)); {
			at = s.next(at)
			got = append(got, at.Sub(start).Milliseconds())
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("flush_interval %v, idle_timeout %v: fetches at %v, want %v", c.flush, c.idle, got, c.want)
		}
	}
}
