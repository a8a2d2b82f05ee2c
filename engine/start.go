package engine

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/dustin/go-humanize"

	"braid/exec"
	"braid/storage"
)

// load builds the dataflow, and reads its state into memory.
func (p *pipeline) load(state *storage.Pipeline) (err error) {
	defer exec.Contain(&err)
	p.share = p.config.memory.state.Join()
	p.monitor.watch(state)
	p.openResults(state)
	if p.orders.purge {
		purged := state.PurgeDeadLetters()
		if err := errors.Join(state.Commit(nil), state.Sync()); err != nil {
			return err
		}
		p.monitor.notify(false, "purged %s dead letters", humanize.Comma(purged))
	}
	if p.retrial != nil {
		p.retrial.add(state, state.Letters())
	}
	p.dataflow, err = exec.Open(p.plan, state, exec.Config{
		Workers:      p.config.Workers,
		Memory:       p.share,
		History:      p.history,
		Result:       p.result,
		OnDeadLetter: p.onDeadLetter,
		Cluster:      p.shift.placement(),
	}, p.config.Now())
	if err == nil {
		p.monitor.update(p.dataflow.Stats())
		p.monitor.committed()
		p.rate = errorRate{older: p.rateMark(), newer: p.rateMark()}
		close(p.loaded)
	}
	return err
}

// release follows load, whether or not that worked.
func (p *pipeline) release() {
	p.share.Close()
	if err := p.state.CloseTasks(); err != nil {
		p.monitor.notify(true, "closing the state: %v", err)
	}
}

func (p *pipeline) openResults(state *storage.Pipeline) {
	p.state = state
	for _, to := range destinationsOf(p.plan) {
		if to.letters {
			p.copies = newResult(p.plan, to, state)
		} else {
			p.result = newResult(p.plan, to, state)
		}
	}
	for _, r := range p.results() {
		r.memory = p.config.memory
	}
}

func (p *pipeline) results() []*result {
	if p.copies == nil {
		return []*result{p.result}
	}
	return []*result{p.result, p.copies}
}

func (p *pipeline) openSinks(ctx context.Context) (err error) {
	defer exec.Contain(&err)
	for _, r := range p.results() {
		if p.shift.isDraining() && p.dataflow != nil {
			// The change may be away from a target that has gone, and there may be no row for it.
			r.connect = sync.OnceValue(func() error { return p.connectSink(ctx, r) })
		} else if err := p.connectSink(ctx, r); err != nil {
			return err
		}
	}
	return p.settleBlocks(ctx)
}

func (p *pipeline) connectSink(ctx context.Context, r *result) error {
	err := p.retry(ctx, targetName(r.to.Target), func() error {
		sink, err := p.endpoints.openSink(ctx, p, r.to)
		if err == nil {
			r.sink = sink
		}
		return err
	})
	if err != nil {
		return p.withWaysOn(err, storage.Block{})
	}
	return nil
}

// openSources learns each partition's position. A new state commits them at once, as
// its first epoch, which pins start = 'latest'. reading outlasts ctx.
func (p *pipeline) openSources(ctx, reading context.Context) (err error) {
	defer exec.Contain(&err)
	p.reading = reading
	for i := range p.plan.Sources {
		r := newReader(&p.plan.Sources[i], p.config.Workers)
		resume, err := p.storedPositions(i)
		if err != nil {
			return err
		}
		if p.shift.isDraining() {
			r.source, r.positions = elsewhere{}, resume
		} else if r.newDecoder, err = p.endpoints.openFormat(reading, r.plan); err == nil {
			err = p.retry(ctx, r.plan.Name, func() (err error) {
				r.source, err = p.endpoints.openSource(ctx, p, i, resume)
				return err
			})
		}
		if err != nil {
			return fmt.Errorf("%s: %w", r.plan.Name, err)
		}
		p.readers = append(p.readers, r)
	}
	p.dataflow.SetTime(p.config.Now())
	if _, _, err := p.read(); err != nil {
		return err
	}
	if s := p.shift; s != nil {
		return p.retry(ctx, "the shuffle", func() (err error) {
			s.shuffle, err = s.ReadShuffle(ctx, p.wake.raise)
			return err
		})
	}
	if p.state.Epoch() == 0 {
		if err := errors.Join(p.dataflow.Commit(p.encodePosition), p.state.Sync()); err != nil {
			return err
		}
	}
	close(p.pinned)
	return nil
}

// begin is the last step before the first round.
func (p *pipeline) begin(ctx, abort context.Context) error {
	for _, r := range p.results() {
		r.abort = abort
	}
	// Before the first row goes out, the group bears this state's mark, so that the loss
	// of the state can be noticed.
	if p.state.Outbox() == (storage.OutboxStats{}) {
		err := p.retry(ctx, "group "+p.plan.Options.Group, func() error { return p.acknowledge(ctx, p.checkpoint()) })
		if err != nil {
			return err
		}
	}
	// Once the outbox has gone out it bears this run's, so that a copy that runs too is noticed.
	p.unsent.Store(p.checkpoint())
	p.committed.raise()
	p.dataflow.SetTime(p.config.Now())
	p.dataflow.RestartIdleTimers()
	p.monitor.setRunning()
	if p.onRunning != nil {
		return p.onRunning()
	}
	return nil
}

func (p *pipeline) closeEndpoints() {
	for _, r := range p.readers {
		if err := r.source.Close(); err != nil {
			p.monitor.notify(true, "closing %s: %v", r.plan.Name, err)
		}
	}
	for _, r := range p.results() {
		if r.sink == nil {
			continue
		}
		if err := r.sink.Close(); err != nil {
			p.monitor.notify(true, "closing %s: %v", targetName(r.to.Target), err)
		}
	}
}
