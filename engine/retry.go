package engine

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"braid/connectors"
)

const (
	firstBackoff   = 100 * time.Millisecond
	longestBackoff = 10 * time.Second
)

// retry calls try until it succeeds, fails for good or ctx ends. Meanwhile the
// pipeline's status says what it is waiting for.
func (p *pipeline) retry(ctx context.Context, what string, try func() error) error {
	for backoff := firstBackoff; ; backoff = min(2*backoff, longestBackoff) {
		err := try()
		if err != nil && ctx.Err() != nil {
			return ctx.Err()
		}
		if !errors.Is(err, connectors.ErrRetryable) {
			p.monitor.clearTrouble(what, err == nil)
			return err
		}
		p.monitor.setTrouble(what, err)
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(backoff/2 + rand.N(backoff/2)):
		}
	}
}

// signal wakes a goroutine that may be busy. Wakes that it has not seen merge.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
