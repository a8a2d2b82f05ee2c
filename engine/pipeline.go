package engine

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"braid/api"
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
	orders orders
	// reports say what came of the orders for blocks. They are whole once settled is closed.
	reports []api.Notice
	settled chan struct{}
	// retrial is set until a RETRY is through.
	retrial *retrial
	rate    errorRate
	// shift is nil outside a cluster. attempted is what its catalog said when the work last began.
	shift     *shift
	attempted string
	// onRunning, if set, is called once the sources are open and before any row.
	onRunning func() error
	monitor   *monitor

	state   *storage.Pipeline
	history planner.History
	share   *exec.Share
	// copies is nil unless dead letters are copied somewhere.
	result, copies *result
	dataflow       *exec.Dataflow
	readers        []*reader
	pollOrder      []int
	round          []work
	// reading ends when the pipeline is told to stop, and stalled is set when a round
	// has had to wait for a schema.
	reading context.Context
	stalled atomic.Bool
	// records counts those of this run, and fieldsChecked is when that was last looked at.
	records       int64
	fieldsChecked time.Time
	// oldest is the lowest timestamp of the epoch's stream records, or zero.
	oldest int64

	// The sources raise wake, the loop committed, and the deliverer the other two.
	wake, committed, delivered, sent signal
	// loaded is closed once the state has been, and pinned once the sources are open.
	loaded, pinned chan struct{}
	// unsent is the last commit that the deliverer has not seen, and lastSent the last
	// that it has delivered.
	unsent, lastSent atomic.Pointer[checkpoint]
}

func newPipeline(plan *planner.Plan, config *Config, endpoints endpoints) *pipeline {
	return &pipeline{
		plan: plan, config: config, endpoints: endpoints, monitor: newMonitor(plan, config.Notify),
		loaded: make(chan struct{}), pinned: make(chan struct{}), settled: make(chan struct{}),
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
	defer func() { p.dataflow, p.result, p.copies, p.readers, p.round = nil, nil, nil, nil, nil }()
	p.config.memory.running.Add(1)
	defer p.config.memory.running.Add(-1)
	finished, err := false, p.load(state)
	defer p.release()
	if err == nil && p.paused {
		return nil
	} else if err == nil {
		finished, err = p.connectAndWork(stop)
	}
	return p.conclude(stop, finished, err)
}

// conclude gives the status its last state.
func (p *pipeline) conclude(stop context.Context, finished bool, err error) error {
	if errors.Is(err, errDrainTimeout) || stop.Err() != nil && errors.Is(err, context.Canceled) {
		finished, err = false, nil
	}
	if rejected, ok := errors.AsType[*exec.RejectedError](err); ok {
		err = fmt.Errorf("%s; on_error = 'fail' stops here, and 'dead_letter' would set it aside and go on", p.monitor.describe(rejected.Letter))
	}
	if storage.IsDiskFull(err) && !p.scratch {
		err = fmt.Errorf("the disk of %s is full: %w; nothing is lost, so make room there and start it again", p.config.StateDir, err)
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

// connectAndWork opens a new state's sources first, so that it starts from where they
// are now even if the target is down. An older one opens its target first, so that its
// outbox goes out even if they are.
func (p *pipeline) connectAndWork(stop context.Context) (finished bool, err error) {
	defer p.closeEndpoints()
	isNew := p.state.Epoch() == 0 && p.shift == nil
	if isNew {
		err = p.openSources(stop, stop)
	} else if p.shift != nil {
		err = p.inherit(stop)
	}
	if err == nil {
		err = p.openSinks(stop)
	}
	if err != nil {
		return false, err
	}
	close(p.settled)

	// abort ends the work at once, where stop lets the epoch commit and go out.
	abort, fail := context.WithCancelCause(context.WithoutCancel(stop))
	defer fail(nil)
	if s := p.shift; s != nil {
		p.retrial = s.retrial
		defer context.AfterFunc(s.Lost, func() { fail(context.Cause(s.Lost)) })()
	}
	defer context.AfterFunc(stop, func() {
		time.AfterFunc(p.patience(), func() { fail(errDrainTimeout) })
	})()
	starting, started := context.WithCancel(stop)
	defer started()
	defer context.AfterFunc(abort, started)()
	closing := make(chan struct{})
	var deliverer sync.WaitGroup
	deliverer.Go(func() {
		if err := p.deliver(abort, closing); err != nil {
			fail(err)
		}
	})

	mirroring, stopMirroring := context.WithCancel(abort)
	var mirror sync.WaitGroup
	if !isNew {
		err = p.openSources(starting, stop)
	}
	if err == nil {
		err = p.begin(starting, abort)
	}
	if err == nil {
		mirror.Go(func() { p.mirror(mirroring, fail) })
		finished, err = p.loop(stop, abort)
	}
	if errors.Is(err, errFarPastLimit) {
		// Only a query has a LIMIT, and its state is never read again, so its rows can go
		// out without the rest of their epoch.
		finished, err = true, errors.Join(p.result.endEpoch(), p.state.Commit(nil))
	}
	if err != nil {
		// What was committed still goes out, but a target that is down hides no failure.
		defer time.AfterFunc(p.patience(), func() { fail(err) }).Stop()
	}
	close(closing)
	deliverer.Wait()
	if err == nil {
		err = p.commitDeliveries()
	}
	stopMirroring()
	mirror.Wait()
	if rival := p.mirrorLatest(abort); rival != nil {
		fail(rival)
	}
	if err == nil || errors.Is(err, context.Canceled) && abort.Err() != nil {
		return finished, context.Cause(abort)
	}
	return finished, err
}

// patience is how long delivery may go on once the pipeline is ending. A target that
// is already failing gets little.
func (p *pipeline) patience() time.Duration {
	if p.monitor.hasTrouble(targetName(p.plan.Target)) {
		return drainTimeout / 10
	}
	return drainTimeout
}
