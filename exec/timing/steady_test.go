package timing

import (
	"math/rand/v2"
	"testing"
	"time"

	"braid/exec/feed"
	"braid/exec/nanos"
	"braid/planner/plan"
)

// TestSteadyRowsEqualSingleOnes gives two partitions the same rows, some of them late, leaps or ahead
// of the clock. One takes them singly, and the other in runs where it can.
func TestSteadyRowsEqualSingleOnes(t *testing.T) {
	start := time.Date(2026, 1, 5, 10, 0, 0, 0, time.UTC)
	for seed := range uint64(50) {
		random, tracker := rand.New(rand.NewPCG(seed, 0)), &Tracker{Clock: &Clock{}}
		tracker.SetTime(start.Add(90 * time.Second))
		source := &Source{tracker: tracker, plan: &plan.Source{}}
		source.plan.Time.Disorder = time.Duration(random.IntN(3)) * time.Second
		open := func() *Partition {
			return &Partition{
				source: source, cursor: &feed.Cursor{HighestStamp: nanos.Min}, summary: &Summary{HighestTime: start.UnixNano(), Watermark: nanos.Min},
				activity: activity{unordered: seed%5 == 0},
			}
		}
		times, stamps := make([]int64, 1000), make([]int64, 1000)
		for i := range times {
			stamps[i] = start.UnixNano() + int64(i)*1e8
			times[i] = stamps[i] - random.Int64N(3e8)
			if random.IntN(30) == 0 {
				times[i] += random.Int64N(12e9) - 6e9
			}
			if seed%4 == 0 {
				stamps[i] = nanos.Min
			}
		}
		take := func(p *Partition, row int) (late bool) {
			p.cursor.HighestStamp = max(p.cursor.HighestStamp, stamps[row])
			watermark, reason := p.Take(times[row], int64(row), false)
			return reason != nil || times[row] < watermark
		}
		single, runs, steady := open(), open(), 0
		for row := 0; row < len(times); row++ {
			for range runs.TakeSteady(times[row:len(times)-1], stamps[row:]) {
				if take(single, row) {
					t.Fatalf("seed %d: row %d is late, and was taken as steady", seed, row)
				}
				row, steady = row+1, steady+1
			}
			if take(single, row) != take(runs, row) || *single.cursor != *runs.cursor || single.summary.Leap != runs.summary.Leap ||
				single.summary.HighestTime != runs.summary.HighestTime || single.summary.Watermark != runs.summary.Watermark {
				t.Fatalf("seed %d, row %d: got %+v, want %+v", seed, row, runs.summary, single.summary)
			}
			if random.IntN(10) == 0 {
				single.settleLeap(false)
				runs.settleLeap(false)
			}
		}
		if steady < len(times)/10 {
			t.Errorf("seed %d: only %d rows were steady", seed, steady)
		}
	}
}
