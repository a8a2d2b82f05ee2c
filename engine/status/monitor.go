// Package status says how a pipeline is doing: its state, what it waits for, its counts and
// its warnings, both when asked and as notices.
package status

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"braid/api"
	"braid/exec"
	"braid/planner/plan"
	"braid/storage"
)

// Monitor keeps a pipeline's status, and tells the operator what changes. It is safe for
// concurrent use.
type Monitor struct {
	*Retrier
	*rejections
	throttling *throttling
	// slots is nil until WatchSlots has measured them.
	slots atomic.Pointer[[]api.ReplicationSlot]
	// whole, if set, gives the status of a cluster in place of this worker's own.
	whole    atomic.Pointer[func() api.Pipeline]
	standing atomic.Pointer[func() Standing]

	mu      sync.Mutex
	plan    *plan.Plan
	phase   api.State
	started time.Time
	failure error
	// diskWait says why reading waits for the disk, if it does.
	diskWait string
	state    *storage.Pipeline
	// latest runs ahead of lastCommit, which is what a failure leaves.
	latest, lastCommit exec.Stats
	// updated is when latest was, and backlog what the brokers have said since, by source.
	updated time.Time
	backlog map[int]map[int32]int64
	// retries counts the failed attempts to write, by the target's name.
	retries          map[string]int64
	unseen, warnings []string
	// warned is set once the operator has heard that a join matches next to nothing.
	warned bool
	// observed is when latency.Last was.
	latency  api.Latency
	observed time.Time
}

// NewMonitor returns the monitor of a pipeline that is starting.
func NewMonitor(p *plan.Plan, send func(api.Notice)) *Monitor {
	m := &Monitor{
		Retrier: NewRetrier(DisplayName(p), send), throttling: &throttling{},
		plan: p, started: time.Now(), phase: api.Starting, retries: map[string]int64{},
	}
	m.rejections = &rejections{notices: m.Retrier, plan: m.Plan}
	return m
}

// Plan is the plan whose counts the monitor has.
func (m *Monitor) Plan() *plan.Plan {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.plan
}

// SetPlan replaces the plan by the one that is to run, with the ids of the stored state. It
// goes before the first counts.
func (m *Monitor) SetPlan(p *plan.Plan) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.plan = p
}

// warnOf runs change under the lock, and then sends the warning that it returns, if any.
func (m *Monitor) warnOf(change func() (warning string)) {
	m.mu.Lock()
	warning := change()
	m.mu.Unlock()
	if warning != "" {
		m.Notify(true, "%s", warning)
	}
}

// Watch has the status count a state's outbox and dead letters, or none if it is nil.
func (m *Monitor) Watch(state *storage.Pipeline) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.state = state
}

// Watched is what Watch was last given.
func (m *Monitor) Watched() *storage.Pipeline {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.state
}

// SetRunning ends the start.
func (m *Monitor) SetRunning() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.phase, m.started = api.Running, time.Now()
}

// End gives the status its last state, with the counts of the last commit.
func (m *Monitor) End(phase api.State, failure error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.phase, m.failure, m.latest = phase, failure, m.lastCommit
	m.updated, m.backlog = time.Now(), nil
	m.clearTroubles()
}

// SetDiskWait says why reading waits for the disk, or with no reason that it does not.
func (m *Monitor) SetDiskWait(reason string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.diskWait = reason
}

// CountRetry counts a failed attempt to write to a target.
func (m *Monitor) CountRetry(target string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.retries[target]++
}

// Advanced is Update after the watermarks have moved. It also warns of the evictions, stalls
// and gaps that are new.
func (m *Monitor) Advanced(stats exec.Stats) {
	before := m.Counts()
	if rows := evictedRows(stats); rows != evictedRows(before) {
		m.Remind("evicted", "%s", evictionWarning(rows))
	}
	if gapRows(stats) > gapRows(before) {
		m.Remind("gaps", "%s", gapWarning(new(Of(m.Plan(), stats))))
	}
	if stalledPartitions(stats) > stalledPartitions(before) {
		for _, warning := range stallWarnings(new(Of(m.Plan(), stats))) {
			m.Remind("stall", "%s", warning)
		}
	}
	m.Update(stats)
}

// Update takes the dataflow's counts, and warns once if they look wrong.
func (m *Monitor) Update(stats exec.Stats) {
	m.warnOf(func() string {
		m.latest, m.updated, m.backlog = stats, time.Now(), nil
		if m.warned || m.phase != api.Running || !m.canBeJudged() {
			return ""
		}
		// This runs after every round, so the joins are diagnosed only once there is something to explain.
		m.warned = len(matchWarnings(new(countsOf(m.plan, stats)), false)) > 0
		if !m.warned {
			return ""
		}
		return strings.Join(matchWarnings(new(Of(m.plan, stats)), false), " ")
	})
}

// canBeJudged reports whether the pipeline has run long enough for its counts to mean something.
func (m *Monitor) canBeJudged() bool {
	return m.phase != api.Starting && (m.phase != api.Running || time.Since(m.started) > 10*time.Second)
}

// Committed says that the latest counts are stored.
func (m *Monitor) Committed() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.lastCommit = m.latest
}

// Counts gives the latest.
func (m *Monitor) Counts() exec.Stats {
	stats, _ := m.countsAsOf()
	return stats
}

// countsAsOf is Counts, with the time when they were taken.
func (m *Monitor) countsAsOf() (exec.Stats, time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.latest, m.updated
}

// setBacklog takes lags that were measured from the counts of some moment, unless there are later ones.
func (m *Monitor) setBacklog(asOf time.Time, backlog map[int]map[int32]int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if !m.updated.Equal(asOf) {
		return
	} else if m.backlog == nil {
		m.backlog = map[int]map[int32]int64{}
	}
	for source, lags := range backlog {
		if len(lags) > 0 && source < len(m.latest.Sources) {
			m.backlog[source] = lags
		}
	}
}

// Warn tells of something, and keeps it in the status for the rest of the run.
func (m *Monitor) Warn(text string) {
	m.warnOf(func() string {
		if !slices.Contains(m.warnings, text) {
			m.warnings = append(m.warnings, text)
		}
		return text
	})
}

// SetUnseen keeps the warnings about fields that never appear, and may tell the new ones.
func (m *Monitor) SetUnseen(warnings []string, tell bool) {
	m.warnOf(func() string {
		old := m.unseen
		m.unseen = warnings
		if !tell {
			return ""
		}
		return strings.Join(slices.DeleteFunc(slices.Clone(warnings), func(w string) bool { return slices.Contains(old, w) }), " ")
	})
}

// Throttled takes a delay that a quota has imposed.
func (m *Monitor) Throttled(delay time.Duration) {
	m.Remind("throttling", "%s The delays come to %s so far.", throttleWarning, m.throttling.add(delay))
}

// ShareThrottling has the monitor add to another's total of delays. It goes before any use.
func (m *Monitor) ShareThrottling(with *Monitor) { m.throttling = with.throttling }

// SpeakFor has Status give a cluster's in place of this worker's own.
func (m *Monitor) SpeakFor(whole func() api.Pipeline) { m.whole.Store(&whole) }

// OwnWarnings are those that the counts do not show.
func (m *Monitor) OwnWarnings() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Concat(m.unseen, m.warnings, m.throttling.warnings(time.Now()))
}

// Status is the pipeline's as of now.
func (m *Monitor) Status() (status api.Pipeline) {
	if whole := m.whole.Load(); whole != nil {
		status = (*whole)()
	} else {
		status = m.OwnStatus()
	}
	if slots := m.slots.Load(); slots != nil {
		status.ReplicationSlots = *slots
	}
	return status
}

// OwnStatus leaves out a cluster's other workers.
func (m *Monitor) OwnStatus() api.Pipeline {
	m.mu.Lock()
	defer m.mu.Unlock()
	status := Of(m.plan, m.latest)
	status.State, status.Latency, status.ThrottledSeconds = m.phase, m.latency, m.throttling.seconds()
	for source, lags := range m.backlog {
		for partition, lag := range lags {
			RaiseLag(&status.Sources[source], api.Partition{ID: partition}, lag)
		}
	}
	if m.state != nil {
		CountQueues(&status, m.plan, m.state.Queues())
		letters := m.state.Letters()
		status.DeadLetters, status.DeadLettersTotal, status.DeadLettersDropped = letters.Count(), letters.Total(), letters.Dropped()
	}
	for name, retries := range m.retries {
		status.Target.Retries += retries
		if target := FindTarget(&status, name); target != nil {
			target.Retries = retries
		}
	}
	m.explainState(&status)
	status.Latency.Current = m.currentLatency(&status, time.Now())
	if m.canBeJudged() {
		status.Warnings = matchWarnings(&status, m.phase == api.Finished)
	}
	status.Warnings = slices.Concat(status.Warnings, m.unseen, m.warnings, m.throttling.warnings(time.Now()), lossWarnings(&status))
	return status
}

// explainState says why a pipeline has failed or waits, and has it wait if there is a reason.
func (m *Monitor) explainState(status *api.Pipeline) {
	var reasons []string
	for _, w := range m.waits() {
		reasons = append(reasons, w.what+": "+w.reason)
		if target := FindTarget(status, w.what); target != nil {
			target.Reason = w.reason
		}
	}
	switch {
	case m.failure != nil:
		status.Reason = m.failure.Error()
	case m.phase == api.Paused && status.Target.OutboxRows > 0:
		status.Reason = RowCount(status.Target.OutboxRows) + " could not be delivered before the pause, and will go out first when it is resumed"
	case m.diskWait != "":
		status.State, status.WaitingForDisk = api.Waiting, true
		status.Reason = strings.Join(append([]string{m.diskWait}, reasons...), "; ")
	case len(reasons) > 0:
		status.State = api.Waiting
		status.Reason = strings.Join(reasons, "; ") + ". Check that server; braid keeps trying, and goes on by itself"
	}
}
