package engine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize/english"

	"braid/api"
	"braid/exec"
	"braid/planner"
	"braid/storage"
)

// monitor keeps a pipeline's status, and tells the operator what changes. It is
// safe for concurrent use.
type monitor struct {
	plan    *planner.Plan
	send    func(api.Notice)
	started time.Time
	retries atomic.Int64
	// whole, if set, gives the status of a cluster in place of this worker's own.
	whole atomic.Pointer[func() api.Pipeline]

	mu      sync.Mutex
	phase   api.State
	failure error
	// diskWait says why reading waits for the disk, if it does.
	diskWait string
	state    *storage.Pipeline
	// latest runs ahead of lastCommit, which is what a failure leaves.
	latest, lastCommit exec.Stats
	troubles           map[string]trouble
	reminded           map[string]time.Time
	unseen, warnings   []string
	letters            int64
	// rejection is the last letter, without its bytes.
	rejection  storage.DeadLetter
	lastLetter time.Time
	warned     bool
	latency    api.Latency
}

// trouble is a failure that is being retried.
type trouble struct {
	reason string
	told   time.Time
}

const (
	// reminderInterval spaces the notices about something that goes on.
	reminderInterval = 30 * time.Second
	// lettersTold is how many dead letters get a notice each.
	lettersTold = 5
)

func newMonitor(plan *planner.Plan, send func(api.Notice)) *monitor {
	return &monitor{plan: plan, send: send, started: time.Now(), phase: api.Starting, troubles: map[string]trouble{}, reminded: map[string]time.Time{}}
}

func (m *monitor) notify(warning bool, format string, args ...any) {
	m.send(api.Notice{Pipeline: displayName(m.plan), Warning: warning, Text: fmt.Sprintf(format, args...)})
}

// locked runs change, and then sends the notice that it returns, if any. The
// notice goes out unlocked, since whoever shows it may ask for the status.
func (m *monitor) locked(warning bool, change func() (notice string)) {
	m.mu.Lock()
	notice := change()
	m.mu.Unlock()
	if notice != "" {
		m.notify(warning, "%s", notice)
	}
}

func (m *monitor) watch(state *storage.Pipeline) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.state = state
}

func (m *monitor) watched() *storage.Pipeline {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.state
}

func (m *monitor) observeLatency(latency time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	l := &m.latency
	l.Last = max(latency, 0).Seconds()
	l.Count, l.Sum = l.Count+1, l.Sum+l.Last
	for i, bound := range api.LatencyBounds {
		if l.Last <= bound {
			l.Buckets[i]++
		}
	}
}

func (m *monitor) setRunning() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.phase, m.started = api.Running, time.Now()
}

func (m *monitor) end(phase api.State, failure error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.phase, m.failure, m.latest = phase, failure, m.lastCommit
	clear(m.troubles)
}

// update takes the dataflow's counts, and warns once if they look wrong.
func (m *monitor) update(stats exec.Stats) {
	m.locked(true, func() string {
		m.latest = stats
		if m.warned || m.phase != api.Running || !m.settled() {
			return ""
		}
		status := statusOf(m.plan, stats)
		warnings := matchWarnings(&status, false)
		m.warned = len(warnings) > 0
		return strings.Join(warnings, " ")
	})
}

// settled reports whether the pipeline has run long enough to be judged.
func (m *monitor) settled() bool {
	return m.phase != api.Starting && (m.phase != api.Running || time.Since(m.started) > 10*time.Second)
}

func (m *monitor) committed() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.lastCommit = m.latest
}

func (m *monitor) setTrouble(what string, err error) {
	m.locked(true, func() string {
		old, reason := m.troubles[what], err.Error()
		// Reasons often differ only in a port or a count, so a new one is not news at once.
		if since := time.Since(old.told); since < reminderInterval && (reason == old.reason || since < reminderInterval/10) {
			m.troubles[what] = trouble{reason, old.told}
			return ""
		}
		m.troubles[what] = trouble{reason, time.Now()}
		return fmt.Sprintf("%s: %s; retrying", what, reason)
	})
}

func (m *monitor) hasTrouble(what string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	_, has := m.troubles[what]
	return has
}

func (m *monitor) clearTrouble(what string, mended bool) {
	m.locked(false, func() string {
		_, had := m.troubles[what]
		if delete(m.troubles, what); had && mended {
			return what + ": working again"
		}
		return ""
	})
}

// remind warns of something that may go on, but not too often.
func (m *monitor) remind(topic, format string, args ...any) {
	m.locked(true, func() string {
		if time.Since(m.reminded[topic]) < reminderInterval {
			return ""
		}
		m.reminded[topic] = time.Now()
		return fmt.Sprintf(format, args...)
	})
}

// warn tells of something, and keeps it in the status for the rest of the run.
func (m *monitor) warn(text string) {
	m.locked(true, func() string {
		if !slices.Contains(m.warnings, text) {
			m.warnings = append(m.warnings, text)
		}
		return text
	})
}

// setUnseen keeps the warnings about fields that never appear, and may tell the new ones.
func (m *monitor) setUnseen(warnings []string, tell bool) {
	m.locked(true, func() string {
		old := m.unseen
		if m.unseen = warnings; !tell {
			return ""
		}
		return strings.Join(slices.DeleteFunc(slices.Clone(warnings), func(w string) bool { return slices.Contains(old, w) }), " ")
	})
}

func (m *monitor) counts() exec.Stats {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.latest
}

// lastRejection is for a run that has had one.
func (m *monitor) lastRejection() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.describe(m.rejection)
}

// letterCount is the number of dead letters in this run.
func (m *monitor) letterCount() int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.letters
}

// deadLetter tells of the first few letters, and then of one now and again.
func (m *monitor) deadLetter(letter storage.DeadLetter) {
	m.locked(true, func() string {
		m.letters++
		m.rejection = storage.DeadLetter{
			Source: letter.Source, File: letter.File, Partition: letter.Partition, Offset: letter.Offset, Event: letter.Event, Reason: letter.Reason,
		}
		if m.letters > lettersTold && time.Since(m.lastLetter) < reminderInterval {
			return ""
		}
		m.lastLetter = time.Now()
		notice := "rejected " + m.describe(letter)
		if m.letters >= lettersTold {
			notice += fmt.Sprintf(" (%d so far; the others are counted and kept, but seldom shown)", m.letters)
		}
		return notice
	})
}

// describe gives a letter's place, as its source counts places, and its reason.
func (m *monitor) describe(letter storage.DeadLetter) string {
	source := m.plan.Sources[slices.IndexFunc(m.plan.Sources, func(s planner.Source) bool { return s.Name == letter.Source })]
	if letter.Event > 0 {
		letter.Reason = fmt.Sprintf("event %d: %s", letter.Event, letter.Reason)
	}
	if source.DeadLetters {
		return source.Name + ": " + letter.Reason
	} else if source.File != nil {
		return fmt.Sprintf("%s, line %d of %s: %s", source.Name, letter.Offset, cmp.Or(letter.File, source.File.Path), letter.Reason)
	}
	return fmt.Sprintf("%s, topic %s partition %d offset %d: %s", source.Name, source.Kafka.Topic, letter.Partition, letter.Offset, letter.Reason)
}

func (m *monitor) speakFor(whole func() api.Pipeline) { m.whole.Store(&whole) }

// ownWarnings are those that the counts do not show.
func (m *monitor) ownWarnings() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Concat(m.unseen, m.warnings)
}

func (m *monitor) status() api.Pipeline {
	if whole := m.whole.Load(); whole != nil {
		return (*whole)()
	}
	return m.ownStatus()
}

func (m *monitor) ownStatus() api.Pipeline {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.statusLocked()
}

func (m *monitor) statusLocked() api.Pipeline {
	status := statusOf(m.plan, m.latest)
	status.State, status.Target.Retries, status.Latency = m.phase, m.retries.Load(), m.latency
	if m.state != nil {
		outbox := m.state.Outbox()
		status.Target.Written, status.Target.OutboxRows, status.Target.OutboxBytes = outbox.DeliveredRows, outbox.PendingRows, outbox.PendingBytes
		status.Target.SetAside = outbox.SetAsideRows
		letters := m.state.Letters()
		status.DeadLetters, status.DeadLettersTotal, status.DeadLettersDropped = letters.Count(), letters.Total(), letters.Dropped()
	}
	var reasons []string
	for _, what := range slices.Sorted(maps.Keys(m.troubles)) {
		reasons = append(reasons, what+": "+m.troubles[what].reason)
	}
	switch {
	case m.failure != nil:
		status.Reason = m.failure.Error()
	case m.phase == api.Paused && status.Target.OutboxRows > 0:
		status.Reason = rowCount(status.Target.OutboxRows) + " could not be delivered before the pause, and will go out first when it is resumed"
	case m.diskWait != "":
		status.State, status.WaitingForDisk = api.Waiting, true
		status.Reason = strings.Join(append([]string{m.diskWait}, reasons...), "; ")
	case len(reasons) > 0:
		status.State = api.Waiting
		status.Reason = strings.Join(reasons, "; ") + ". Check that server; braid keeps trying, and goes on by itself"
	}
	if m.settled() {
		status.Warnings = matchWarnings(&status, m.phase == api.Finished)
	}
	status.Warnings = slices.Concat(status.Warnings, m.unseen, m.warnings)
	if rows := evictedRows(m.latest); rows > 0 {
		status.Warnings = append(status.Warnings, evictionWarning(rows))
	}
	return status
}

func rowCount(rows int64) string { return english.Plural(int(rows), "row", "") }
