package status

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"braid/api"
	"braid/connectors"
)

// The waits between attempts double from FirstBackoff to LongestBackoff.
const (
	FirstBackoff   = 100 * time.Millisecond
	LongestBackoff = 10 * time.Second
)

const (
	// reminderInterval spaces the notices about something that goes on.
	reminderInterval = 30 * time.Second
	// silenceLimit is how long a call may take before the status says that it waits.
	silenceLimit = 5 * time.Second
)

// Retrier repeats calls that fail for a while, tells the operator of them, and knows what is
// being waited for. It is safe for concurrent use. Its notices go out with no lock held, since
// whoever shows one may ask for the status.
type Retrier struct {
	name string
	send func(api.Notice)

	mu sync.Mutex
	// troubles has the failures that are being retried, and calls when each call that is under
	// way began. Both are by what is called.
	troubles map[string]trouble
	calls    map[string]time.Time
	// lastTrouble stays when its retries have ended.
	lastTrouble string
	reminded    map[string]time.Time
}

type trouble struct {
	reason string
	// since is when the first attempt failed, and told when the operator last heard of it.
	since, told time.Time
}

// NewRetrier returns one whose notices bear a pipeline's name.
func NewRetrier(name string, send func(api.Notice)) *Retrier {
	return &Retrier{name: name, send: send, troubles: map[string]trouble{}, calls: map[string]time.Time{}, reminded: map[string]time.Time{}}
}

// Notify sends the operator a notice.
func (r *Retrier) Notify(warning bool, format string, args ...any) {
	r.send(api.Notice{Pipeline: r.name, Warning: warning, Text: fmt.Sprintf(format, args...)})
}

// Tell sends a notice that is no warning.
func (r *Retrier) Tell(text string) { r.Notify(false, "%s", text) }

// Remind warns of something that may go on, but not too often for one topic.
func (r *Retrier) Remind(topic, format string, args ...any) {
	r.mu.Lock()
	due := time.Since(r.reminded[topic]) >= reminderInterval
	if due {
		r.reminded[topic] = time.Now()
	}
	r.mu.Unlock()
	if due {
		r.Notify(true, format, args...)
	}
}

// Retry calls try until it succeeds, fails for good or ctx ends. Meanwhile the status says what
// is waited for, also while a call gets no answer.
func (r *Retrier) Retry(ctx context.Context, what string, try func() error) error {
	return r.KeepTrying(ctx, what, func() error {
		defer r.await(what)()
		return try()
	})
}

// KeepTrying is Retry for calls that take long when all is well.
func (r *Retrier) KeepTrying(ctx context.Context, what string, try func() error) error {
	for backoff := FirstBackoff; ; backoff = min(2*backoff, LongestBackoff) {
		err := try()
		if err != nil && ctx.Err() != nil {
			return ctx.Err()
		}
		if !errors.Is(err, connectors.ErrRetryable) {
			r.ClearTrouble(what, err == nil)
			return err
		}
		r.SetTrouble(what, err)
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(backoff/2 + rand.N(backoff/2)):
		}
	}
}

// await notes a call to a server until done is called. It is no trouble yet, since a large
// insert may well take that long.
func (r *Retrier) await(what string) (done func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.calls[what] = time.Now()
	timer := time.AfterFunc(silenceLimit, func() {
		if !r.HasTrouble(what) {
			r.Remind("silence of "+what, "%s: no answer for %s; waiting", what, silenceLimit)
		}
	})
	return func() {
		timer.Stop()
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.calls, what)
	}
}

// SetTrouble notes a failure that will be tried again.
func (r *Retrier) SetTrouble(what string, err error) {
	r.mu.Lock()
	old, next := r.troubles[what], trouble{reason: err.Error(), told: time.Now()}
	next.since = cmp.Or(old.since, next.told)
	// Reasons often differ only in a port or a count, so a new one is not news at once.
	since := time.Since(old.told)
	isNews := since >= reminderInterval || next.reason != old.reason && since >= reminderInterval/10
	if !isNews {
		next.told = old.told
	}
	r.troubles[what], r.lastTrouble = next, next.reason
	r.mu.Unlock()
	if isNews {
		r.Notify(true, "%s: %s; retrying", what, next.reason)
	}
}

// ClearTrouble ends a trouble, if there is one, and tells of that if it was mended.
func (r *Retrier) ClearTrouble(what string, mended bool) {
	r.mu.Lock()
	_, had := r.troubles[what]
	delete(r.troubles, what)
	r.mu.Unlock()
	if had && mended {
		r.Tell(what + ": working again")
	}
}

// HasTrouble reports whether the last attempt at something has failed.
func (r *Retrier) HasTrouble(what string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, has := r.troubles[what]
	return has
}

// LastFailure is for retries that ran out of time.
func (r *Retrier) LastFailure() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return cmp.Or(r.lastTrouble, "it has not answered in time")
}

func (r *Retrier) clearTroubles() {
	r.mu.Lock()
	defer r.mu.Unlock()
	clear(r.troubles)
}

// Waiting says what is being waited for, or is empty.
func (r *Retrier) Waiting() string {
	var reasons []string
	for _, w := range r.waits() {
		reasons = append(reasons, w.reason)
	}
	return strings.Join(reasons, "; ")
}

// wait is something that is being waited for.
type wait struct {
	what, reason string
	since        time.Time
}

// waits lists the troubles, and then the calls that have gone unanswered for long.
func (r *Retrier) waits() (all []wait) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, what := range slices.Sorted(maps.Keys(r.troubles)) {
		all = append(all, wait{what, r.troubles[what].reason, r.troubles[what].since})
	}
	for _, what := range slices.Sorted(maps.Keys(r.calls)) {
		if _, told := r.troubles[what]; !told && time.Since(r.calls[what]) >= silenceLimit {
			all = append(all, wait{what, fmt.Sprint("no answer for ", time.Since(r.calls[what]).Truncate(time.Second)), r.calls[what]})
		}
	}
	return all
}
