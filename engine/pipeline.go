package engine

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"braid/api"
	"braid/connectors"
	"braid/exec"
	"braid/planner"
	"braid/storage"
)

// pipeline is one run of a plan, from connecting to the last delivery.
type pipeline struct {
	plan      *planner.Plan
	config    *Config
	endpoints endpoints
	// scratch is set when the state will not outlive the run.
	scratch bool
	// paused is set for a run that only loads the counts.
	paused bool
	// onRunning, if set, is called once the sources are open and before any row.
	onRunning func() error
	monitor   *monitor

	state    *storage.Pipeline
	sink     connectors.Sink
	result   *result
	dataflow *exec.Dataflow
	readers  []*reader
	round    []work
	// oldest is the lowest timestamp of the epoch's stream records, or zero.
	oldest int64

	// The sources raise wake, the loop committed, and the deliverer the other two.
	wake, committed, delivered, sent signal
	// unsent is the last commit that the deliverer has not seen, and unmirrored the
	// last delivered one that the sources have not been told of.
	unsent, unmirrored atomic.Pointer[checkpoint]
}

func newPipeline(plan *planner.Plan, config *Config, endpoints endpoints) *pipeline {
	return &pipeline{
		plan: plan, config: config, endpoints: endpoints, monitor: newMonitor(plan, config.Notify),
		wake: newSignal(), committed: newSignal(), delivered: newSignal(), sent: newSignal(),
	}
}

// drainTimeout is how long a pipeline that is told to stop goes on delivering. What
// is left stays in the outbox for the next start.
const drainTimeout = 10 * time.Second

var errDrainTimeout = errors.New("stopped before the outbox was empty")

// run works on a state until the input ends, stop ends or something fails for good.
func (p *pipeline) run(stop context.Context, state *storage.Pipeline) error {
	// The status outlives the run, and the rows in memory should not.
	defer func() { p.dataflow, p.result, p.readers, p.round = nil, nil, nil, nil }()
	finished, err := false, p.load(state)
	if err == nil && p.paused {
		return nil
	} else if err == nil {
		finished, err = p.connectAndWork(stop)
	}
	if errors.Is(err, errDrainTimeout) || stop.Err() != nil && errors.Is(err, context.Canceled) {
		finished, err = false, nil
	}
	if rejected, ok := errors.AsType[*exec.RejectedError](err); ok {
		err = fmt.Errorf("%s; on_error = 'fail' stops here, and 'dead_letter' would set it aside and go on", p.monitor.describe(rejected.Letter))
	}
	switch {
	case err != nil:
		p.monitor.end(api.Failed, err)
	case finished:
		p.monitor.end(api.Finished, nil)
	default:
		p.monitor.end(api.Stopped, nil)
	}
	return err
}

// load builds the dataflow, and reads its state into memory.
func (p *pipeline) load(state *storage.Pipeline) (err error) {
	defer exec.Contain(&err)
	p.state, p.result = state, newResult(p.plan, state)
	p.monitor.watch(state)
	p.dataflow, err = exec.Open(p.plan, state, exec.Config{
		Workers:         p.config.Workers,
		TableCacheBytes: p.config.TableCacheBytes,
		Result:          p.result,
		OnDeadLetter:    p.monitor.deadLetter,
	}, p.config.Now())
	if err == nil {
		p.monitor.update(p.dataflow.Stats())
		p.monitor.committed()
	}
	return err
}

func (p *pipeline) connectAndWork(stop context.Context) (finished bool, err error) {
	err = p.retry(stop, targetName(p.plan.Target), func() (err error) {
		p.sink, err = p.endpoints.openSink(stop, p)
		return err
	})
	if err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, p.sink.Close()) }()

	// abort ends the work at once, where stop lets the epoch commit and go out.
	abort, fail := context.WithCancelCause(context.WithoutCancel(stop))
	defer fail(nil)
	defer context.AfterFunc(stop, func() {
		time.AfterFunc(drainTimeout, func() { fail(errDrainTimeout) })
	})()
	closing := make(chan struct{})
	var deliverer sync.WaitGroup
	deliverer.Go(func() {
		if err := p.deliver(abort, closing); err != nil {
			fail(err)
		}
	})

	defer p.closeSources()
	mirroring, stopMirroring := context.WithCancel(abort)
	var mirror sync.WaitGroup
	if err = p.start(stop, abort); err == nil {
		p.monitor.setRunning()
		if p.onRunning != nil {
			err = p.onRunning()
		}
	}
	if err == nil {
		mirror.Go(func() { p.mirror(mirroring) })
		finished, err = p.loop(stop, abort)
	}
	if errors.Is(err, errFarPastLimit) {
		// Only a query has a LIMIT, and its state is never read again, so its rows can go
		// out without the rest of their epoch.
		finished, err = true, errors.Join(p.result.endEpoch(), p.state.Commit(nil))
	}
	if err != nil {
		// What was committed still goes out, but a target that is down hides no failure.
		defer time.AfterFunc(drainTimeout, func() { fail(err) }).Stop()
	}
	close(closing)
	deliverer.Wait()
	stopMirroring()
	mirror.Wait()
	p.mirrorLatest(abort)
	if err == nil || errors.Is(err, context.Canceled) && abort.Err() != nil {
		return finished, context.Cause(abort)
	}
	return finished, err
}

// start opens the sources and commits where they begin.
func (p *pipeline) start(stop, abort context.Context) (err error) {
	defer exec.Contain(&err)
	ctx, cancel := context.WithCancel(stop)
	defer cancel()
	defer context.AfterFunc(abort, cancel)()

	p.result.sink, p.result.abort = p.sink, abort
	for i := range p.plan.Sources {
		r := &reader{plan: &p.plan.Sources[i], decoders: make([]connectors.Decoder, p.config.Workers)}
		resume, err := p.storedPositions(i)
		if err != nil {
			return err
		}
		err = p.retry(ctx, r.plan.Name, func() (err error) {
			r.source, err = p.endpoints.openSource(ctx, p, i, resume)
			return err
		})
		if err != nil {
			return fmt.Errorf("%s: %w", r.plan.Name, err)
		}
		p.readers = append(p.readers, r)
	}

	p.dataflow.SetTime(p.config.Now())
	p.dataflow.RestartIdleTimers()
	if _, _, err := p.read(); err != nil || p.state.Outbox() != (storage.OutboxStats{}) {
		return err
	}
	// Before the first row goes out, start = 'latest' is pinned and the group bears
	// this state's mark, so that the loss of the state can be noticed.
	if err := p.dataflow.Commit(p.encodePosition); err != nil {
		return err
	}
	if err := p.state.Sync(); err != nil {
		return err
	}
	return p.retry(ctx, "group "+p.plan.Options.Group, func() error { return p.acknowledge(ctx, p.checkpoint()) })
}

func (p *pipeline) closeSources() {
	for _, r := range p.readers {
		if err := r.source.Close(); err != nil {
			p.monitor.notify(true, "closing %s: %v", r.plan.Name, err)
		}
	}
}
