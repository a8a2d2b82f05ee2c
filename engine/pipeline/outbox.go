package pipeline

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"braid/connectors"
	"braid/engine/connect"
	"braid/exec"
	"braid/storage"
)

// Reading stops, and Kafka keeps the backlog, once the outbox is full: when any target's queue
// holds maxQueueBytes or maxQueueBlocks, or when every output's holds busyQueueBlocks. So a
// target that is down holds up the others only after it has fallen far behind.
const (
	maxQueueBytes   = 32 << 20
	maxQueueBlocks  = 4096
	busyQueueBlocks = 16
)

// outbox is a run's targets, each with its result and its deliverer.
type outbox struct {
	*env
	// deliverers has one for each output, in order, and then one for the copies of dead letters
	// if the plan asks for those. copies is that last one, or nil.
	deliverers []*deliverer
	copies     *deliverer
	progress   *progress
	// pauses is nil until the deliverers have goroutines of their own.
	pauses *pauses
	// moved is raised when a block has left a queue, or a deliverer wants the loop's attention.
	moved signal
}

func newOutbox(e *env) *outbox {
	destinations := connect.DestinationsOf(e.Plan)
	o := &outbox{env: e, moved: newSignal(), progress: &progress{moved: newSignal(), byTarget: make([]*checkpoint, len(destinations))}}
	for i, to := range destinations {
		d := newDeliverer(o, i, to, newResult(e, to), e.state)
		for _, state := range e.States[1:] {
			d.inherited = append(d.inherited, newDeliverer(o, i, to, d.result, state))
		}
		if e.draining() {
			// The change may be away from a target that has gone, and there may be no row for it.
			d.result.connect = d.connect
		}
		o.deliverers = append(o.deliverers, d)
		if to.Letters {
			o.copies = d
		}
	}
	return o
}

// QueueOf names a destination's queue.
func QueueOf(to connect.Destination) storage.QueueID {
	if to.Letters {
		return storage.CopiesQueue
	}
	return storage.QueueID(to.Output)
}

func (o *outbox) outputs() []*deliverer { return o.deliverers[:len(o.Plan.Outputs)] }

func (o *outbox) results() (results []exec.Result) {
	for _, d := range o.outputs() {
		results = append(results, d.result)
	}
	return results
}

// abortWith gives the results what cuts a round short.
func (o *outbox) abortWith(abort context.Context) {
	for _, d := range o.deliverers {
		d.result.abort = abort
	}
}

// seal ends every open block. No task may be running.
func (o *outbox) seal() error {
	for _, d := range o.deliverers {
		if err := d.result.endEpoch(); err != nil {
			return err
		}
	}
	return nil
}

// hasFullBlock reports whether a block of some output has filled up in this epoch.
func (o *outbox) hasFullBlock() bool {
	return slices.ContainsFunc(o.outputs(), func(d *deliverer) bool { return d.result.filled })
}

// endRound reports whether some output's block has no room for another round.
func (o *outbox) endRound() (nearlyFull bool) {
	for _, d := range o.outputs() {
		nearlyFull = d.result.endRound() || nearlyFull
	}
	return nearlyFull
}

// reachedLimit reports whether a query has all the rows that its LIMIT wants.
func (o *outbox) reachedLimit() bool {
	return !slices.ContainsFunc(o.outputs(), func(d *deliverer) bool { return d.result.wanted > 0 })
}

func (o *outbox) isFull() bool {
	allBusy := true
	for _, d := range o.deliverers {
		queue := d.queue.Stats()
		if queue.PendingBytes >= maxQueueBytes || queue.PendingBlocks >= maxQueueBlocks {
			return true
		}
		allBusy = allBusy && (d == o.copies || queue.PendingBlocks >= busyQueueBlocks)
	}
	return allBusy
}

// handOver tells the deliverers of a commit.
func (o *outbox) handOver(c checkpoint) {
	for _, d := range o.deliverers {
		own := c
		if skipped := d.unsent.Swap(nil); skipped != nil {
			own.oldest = cmp.Or(skipped.oldest, own.oldest)
		}
		d.unsent.Store(&own)
		d.committed.raise()
	}
}

// zones gives the time zones of each output's columns, as far as its target has said.
func (o *outbox) zones() (zones [][]*time.Location) {
	for _, d := range o.outputs() {
		var own []*time.Location
		if sink, ok := d.sink().(connectors.ZonedSink); ok {
			own = sink.Zones()
		}
		zones = append(zones, own)
	}
	return zones
}

// checkRepeats refuses a new state that would write rows again that a target has. One of
// several targets that is out of reach is checked when it answers.
func (o *outbox) checkRepeats(ctx context.Context) error {
	if o.Commands.KeepRows {
		return nil
	} else if only := o.deliverers[0]; len(o.outputs()) == 1 {
		return o.Monitor.Retry(ctx, only.name, func() error { return only.checkRepeats(ctx) })
	}
	attempt, cancel := context.WithTimeout(ctx, startPatience)
	defer cancel()
	return exec.ForEach(len(o.outputs()), len(o.outputs()), func(_, i int) error {
		err := o.deliverers[i].checkRepeats(attempt)
		if errors.Is(err, connectors.ErrRetryable) || err != nil && attempt.Err() != nil {
			o.deliverers[i].unchecked = true
			return ctx.Err()
		}
		return err
	})
}

// tryConnecting makes one attempt to open each sink, and passes over those that are out of reach.
func (o *outbox) tryConnecting(ctx context.Context) error {
	for _, d := range o.deliverers {
		if err := d.open(ctx); err != nil && !errors.Is(err, connectors.ErrRetryable) {
			return err
		}
	}
	return nil
}

func (o *outbox) close() {
	for _, d := range o.deliverers {
		for _, inherited := range d.inherited {
			inherited.close()
		}
		d.close()
	}
}
