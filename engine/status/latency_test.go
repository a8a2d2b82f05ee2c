package status

import (
	"errors"
	"testing"
	"time"

	"braid/api"
	"braid/planner/plan"
)

func TestLatencyGoesStaleAndFollowsAnOutage(t *testing.T) {
	m := NewMonitor(&plan.Plan{}, func(api.Notice) {})
	m.ObserveLatency(2 * time.Second)
	check := func(state api.State, outbox int64, now time.Time, want float64) {
		t.Helper()
		if got := m.currentLatency(&api.Pipeline{State: state, Targets: []api.Target{{Name: "t", OutboxRows: outbox}}}, now); got != want {
			t.Errorf("%s with %d rows in the outbox: got %v, want %v", state, outbox, got, want)
		}
	}
	check(api.Running, 0, m.observed.Add(time.Second), 2)
	check(api.Running, 0, m.observed.Add(time.Minute), 0)
	check(api.Paused, 0, m.observed, 0)

	m.SetTrouble("t", errors.New("down"))
	since := m.troubles["t"].since
	m.SetTrouble("t", errors.New("still down"))
	check(api.Waiting, 5, since.Add(time.Minute), 60)
	check(api.Waiting, 0, since.Add(time.Minute), 0)
}
