package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"braid/connectors"
	"braid/exec"
	"braid/storage"
)

const (
	// mirrorInterval spaces the commits to the Kafka group.
	mirrorInterval = time.Second
	mirrorTimeout  = 5 * time.Second
	// watchInterval is how often a pipeline with nothing to commit looks for a rival there.
	watchInterval = 10 * time.Second
)

// deliver empties the outbox at the start and after each commit, and a last time
// once closing is closed.
func (p *pipeline) deliver(ctx context.Context, closing <-chan struct{}) (err error) {
	defer exec.Contain(&err)
	for last := false; ; {
		// Loaded before the sync, this is at or behind what the sync covers.
		checkpoint := p.unsent.Swap(nil)
		if err := p.state.Sync(); err != nil {
			return err
		}
		for found := true; found; p.delivered.raise() {
			if found, err = p.state.DeliverNext(func(block storage.Block) error { return p.send(ctx, block) }); err != nil {
				return err
			}
		}
		if checkpoint != nil {
			if checkpoint.oldest != 0 {
				p.monitor.observeLatency(p.config.Now().Sub(time.UnixMilli(checkpoint.oldest)))
			}
			p.lastSent.Store(checkpoint)
			p.sent.raise()
		}
		if last {
			return nil
		}
		select {
		case <-p.committed:
		case <-closing:
			last = true
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// deliverOnce empties the outbox on the caller's goroutine.
func (p *pipeline) deliverOnce(ctx context.Context) error {
	closing := make(chan struct{})
	close(closing)
	return p.deliver(ctx, closing)
}

func (p *pipeline) send(ctx context.Context, block storage.Block) error {
	r := p.result
	if block.Letters {
		if r = p.copies; r == nil {
			p.monitor.notify(true, "%d dead letters are kept but were not copied, since the option dead_letters has gone", block.Rows)
			return nil
		}
	}
	target := targetName(r.to.Target)
	inDoubt := block.InDoubt && block.Token != p.orders.resend
	err := p.retry(ctx, target, func() error {
		if p.shift != nil {
			if err := p.shift.Confirm(ctx); err != nil {
				return err
			}
		}
		err := r.sink.Deliver(ctx, connectors.Block{Token: block.Token, Rows: block.Rows, Data: block.Data, InDoubt: inDoubt, Number: block.Number})
		if errors.Is(err, connectors.ErrRetryable) {
			p.monitor.retries.Add(1)
		}
		return err
	})
	if err != nil {
		return p.withWaysOn(fmt.Errorf("%s: %w", target, err), block)
	}
	return nil
}

// mirror publishes delivered positions until ctx ends. It has a goroutine of its own
// so that a broker that is down holds up no delivery.
func (p *pipeline) mirror(ctx context.Context, fail func(error)) {
	for {
		select {
		case <-p.sent:
		case <-time.After(watchInterval):
		case <-ctx.Done():
			return
		}
		if rival := p.mirrorLatest(ctx); rival != nil {
			fail(rival)
			return
		}
		select {
		case <-time.After(mirrorInterval):
		case <-ctx.Done():
			return
		}
	}
}

// mirrorLatest leaves any failure but a rival to be tried again.
func (p *pipeline) mirrorLatest(ctx context.Context) (rival error) {
	checkpoint := p.lastSent.Load()
	if checkpoint == nil {
		return nil
	}
	what := "group " + p.plan.Options.Group
	switch err := p.acknowledge(ctx, checkpoint); {
	case err == nil:
		p.monitor.clearTrouble(what, true)
	case errors.Is(err, connectors.ErrRival):
		return err
	case ctx.Err() == nil:
		p.monitor.setTrouble(what, err)
		p.sent.raise()
	}
	return nil
}

func (p *pipeline) acknowledge(ctx context.Context, c *checkpoint) error {
	if p.scratch {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, mirrorTimeout)
	defer cancel()
	for i, r := range p.readers {
		if err := r.source.Acknowledge(ctx, c.epoch, c.positions[i]); err != nil {
			return err
		}
	}
	return nil
}
