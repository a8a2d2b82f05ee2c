package status

import (
	"time"

	"braid/api"
)

// latencyLife is how long an observation speaks for a pipeline, beyond the time between its epochs.
const latencyLife = 10 * time.Second

// ObserveLatency takes the time from an epoch's oldest record until every target had its rows.
func (m *Monitor) ObserveLatency(latency time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	l := &m.latency
	l.Last, m.observed = max(latency, 0).Seconds(), time.Now()
	l.Count, l.Sum = l.Count+1, l.Sum+l.Last
	for i, bound := range api.LatencyBounds {
		if l.Last <= bound {
			l.Buckets[i]++
		}
	}
}

// currentLatency is api.Latency.Current, for a status that has its state and its queues.
func (m *Monitor) currentLatency(status *api.Pipeline, now time.Time) (seconds float64) {
	if status.State == api.Running && now.Sub(m.observed) < latencyLife+m.plan.Options.FlushInterval {
		return m.latency.Last
	}
	for _, w := range m.waits() {
		if target := FindTarget(status, w.what); target != nil && target.OutboxRows > 0 {
			seconds = max(seconds, now.Sub(w.since).Seconds())
		}
	}
	return seconds
}
