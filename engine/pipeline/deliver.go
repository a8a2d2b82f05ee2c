package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"braid/column"
	"braid/connectors"
	"braid/engine/connect"
	"braid/engine/status"
	"braid/exec"
	"braid/storage"
)

// deliverer takes the blocks of one queue to its target.
type deliverer struct {
	outbox *outbox
	// position is its place among the outbox's deliverers, and name how the status calls it.
	position int
	name     string
	to       connect.Destination
	result   *result
	state    *storage.Pipeline
	queue    *storage.Queue
	// inherited has a deliverer for the same target in each of a worker's other slots. Those get
	// no new blocks.
	inherited []*deliverer
	commands  Commands
	// unchecked is set if the target was out of reach when a new state looked for its own rows there.
	unchecked bool

	// opening is held while the sink is opened, and opened has it afterwards.
	opening sync.Mutex
	opened  atomic.Pointer[connectors.Sink]
	// committed is raised by a commit, and unsent is the last that the deliverer has not seen.
	committed signal
	unsent    atomic.Pointer[checkpoint]
}

func newDeliverer(o *outbox, position int, to connect.Destination, result *result, state *storage.Pipeline) *deliverer {
	d := &deliverer{
		outbox: o, position: position, name: to.To.FullName(), to: to, result: result,
		state: state, queue: state.Queue(QueueOf(to)), committed: newSignal(),
	}
	if state == o.state {
		result.sink = d.sink
	}
	return d
}

// sink is nil until the target has been reached.
func (d *deliverer) sink() connectors.Sink {
	if sink := d.opened.Load(); sink != nil {
		return *sink
	}
	return nil
}

// connect opens the sink, unless it is open, and keeps trying while the target is out of reach.
func (d *deliverer) connect(ctx context.Context) error {
	if d.sink() != nil {
		return nil
	}
	if err := d.outbox.Monitor.Retry(ctx, d.name, func() error { return d.open(ctx) }); err != nil {
		return d.withRemedies(err, storage.Block{})
	}
	return nil
}

// open is one attempt of connect.
func (d *deliverer) open(ctx context.Context) error {
	d.opening.Lock()
	defer d.opening.Unlock()
	if d.sink() != nil {
		return nil
	}
	o, counts := d.outbox, d.queue.Stats()
	queued, err := d.queue.Queued()
	if err != nil {
		return err
	}
	// A cluster checks what a new state needs of a target once, before any worker starts.
	fresh := o.Exchange == nil && counts.DeliveredRows+counts.SetAsideRows == 0 &&
		!slices.ContainsFunc(queued, func(b storage.Block) bool { return !b.Unencoded && b.Queue == QueueOf(d.to) })
	if fresh && d.owesCheck(queued) {
		if err := d.checkRepeats(ctx); err != nil {
			return err
		}
	}
	if o.Adopted != nil {
		counts.DeliveredRows -= o.Adopted(d.state, QueueOf(d.to)) // those went out under another id
	}
	sink, err := o.Endpoints.OpenSink(ctx, d.to, connectors.SinkRun{
		ID: d.to.SinkID(d.state.ID()), Writer: status.WriterOf(o.StateID, cmp.Or(o.SignedAs, o.Plan.Name)), Workers: o.Workers,
		Fresh: fresh, Delivered: counts.DeliveredRows > 0,
		State:  connectors.SinkState{Load: d.queue.LoadMemo, Save: d.queue.SaveMemo},
		Forget: d.commands.Forget, Notify: o.Monitor.Tell, Warn: o.Monitor.Warn, Throttled: o.Monitor.Throttled,
	})
	if err == nil {
		d.opened.Store(&sink)
	}
	return err
}

// owesCheck reports whether the state may have started without looking for earlier rows in the
// target. One that a change has added was checked by that change.
func (d *deliverer) owesCheck(queued []storage.Block) bool {
	o := d.outbox
	if d.to.Letters || o.Plan.Outputs[d.position].Added {
		return false
	}
	return d.unchecked || len(queued) > 0 && queued[0].Unencoded && !o.Commands.KeepRows
}

func (d *deliverer) checkRepeats(ctx context.Context) error {
	if o := d.outbox; o.Servers != nil && !o.Scratch && !d.to.Letters {
		return o.Servers.CheckRepeatsOf(ctx, o.Plan, d.position, nil)
	}
	return nil
}

func (d *deliverer) close() {
	if sink := d.opened.Swap(nil); sink != nil {
		if err := (*sink).Close(); err != nil {
			d.outbox.Monitor.Notify(true, "closing %s: %v", d.name, err)
		}
	}
}

// highestVersion is the highest _version that the target was found to have.
func (d *deliverer) highestVersion() int64 {
	if sink, ok := d.sink().(interface{ HighestVersion() int64 }); ok {
		return sink.HighestVersion()
	}
	return 0
}

// zonesMatter reports whether the time zones of the target's columns could change how a record is decoded.
func (d *deliverer) zonesMatter() bool {
	p := d.outbox.Plan
	if d.to.Letters || !d.to.To.Zoned {
		return false
	}
	zones := make([][]*time.Location, len(p.Outputs))
	for _, c := range d.to.Columns {
		var zone *time.Location
		if c.Type.Kind == column.Timestamp {
			zone = time.UTC
		}
		zones[d.position] = append(zones[d.position], zone)
	}
	for source := range p.Sources {
		if p.SourceInZones(source, zones...) != nil {
			return true
		}
	}
	return false
}

// run is the deliverer's goroutine. It empties the queue at the start and after each commit,
// and a last time once closing is closed. stop ends it only until it has closed ready.
func (d *deliverer) run(ctx, stop context.Context, ready chan<- struct{}, closing <-chan struct{}) (err error) {
	defer exec.Contain(&err)
	starting, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(stop, cancel)()
	if err := d.takeOver(starting); err != nil {
		return err
	}
	close(ready)
	d.outbox.moved.raise()
	for last := false; ; {
		if err := d.drain(ctx); err != nil || last {
			return err
		}
		if sink, prepares := d.sink().(connectors.Preparer); prepares {
			sink.Prepare(ctx)
		}
		select {
		case <-d.committed:
		case <-closing:
			last = true
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// takeOver gets ready to send new rows. In a cluster, what the slots' earlier owners have left
// goes out first.
func (d *deliverer) takeOver(ctx context.Context) error {
	o := d.outbox
	_, inheritedEnd := d.queue.Blocks()
	for _, other := range d.inherited {
		if err := other.deliverInherited(ctx, math.MaxUint64); err != nil {
			return err
		}
		other.close()
	}
	if !o.draining() {
		if err := d.connect(ctx); err != nil {
			return err
		}
	}
	if o.Exchange == nil {
		return nil
	}
	if err := d.deliverInherited(ctx, inheritedEnd); err != nil {
		return err
	}
	return o.Protocol.Barrier(ctx, d.to, o.pauses.during)
}

// deliverInherited sends the blocks before a place in a slot's queue, and records that at once.
func (d *deliverer) deliverInherited(ctx context.Context, end uint64) error {
	oldest, next := d.queue.Blocks()
	if oldest >= min(end, next) {
		return nil
	}
	if err := d.deliverUpTo(ctx, min(end, next)); err != nil {
		return err
	}
	return d.outbox.pauses.during(d.outbox.Protocol.RecordDeliveries)
}

// drain sends blocks until the queue is empty.
func (d *deliverer) drain(ctx context.Context) (err error) {
	defer exec.Contain(&err)
	o := d.outbox
	for {
		if err := d.shortenBacklog(ctx); err != nil {
			return err
		}
		// Taken before the sync, these are at or behind what the sync covers. Blocks that come
		// meanwhile wait for the next pass, which may merge them.
		reached := d.unsent.Swap(nil)
		_, end := d.queue.Blocks()
		if err := d.state.Sync(); err != nil {
			return err
		}
		if err := d.deliverUpTo(ctx, end); err != nil {
			return err
		}
		o.moved.raise()
		if reached != nil {
			if all := o.progress.reach(d.position, reached); all != nil && all.oldest != 0 {
				o.Monitor.ObserveLatency(o.Config.Now().Sub(time.UnixMilli(all.oldest)))
			}
		}
		if d.queue.Stats().PendingBlocks == 0 {
			return nil
		}
	}
}

// deliverUpTo sends the blocks before a place in the queue, which are durable.
func (d *deliverer) deliverUpTo(ctx context.Context, end uint64) error {
	o := d.outbox
	for sent := 1; ; sent++ {
		if oldest, _ := d.queue.Blocks(); oldest >= end {
			return nil
		}
		if _, err := d.deliverNext(ctx, d.send, nil); err != nil {
			return err
		}
		o.moved.raise()
		// A slot's next owner sends again all that is not recorded, and the target remembers only so many tokens.
		if o.Exchange != nil && sent%busyQueueBlocks == 0 {
			if err := o.pauses.during(o.Protocol.RecordDeliveries); err != nil {
				return err
			}
		}
	}
}

// send keeps trying until the target has taken a block, or has refused it for good.
func (d *deliverer) send(ctx context.Context, block storage.Block) error {
	if err := d.connect(ctx); err != nil {
		return err
	}
	o, sink := d.outbox, d.sink()
	var err error
	if block.Unencoded {
		err = d.encode(sink, block)
	} else {
		d.result.unsent.Delete(block.Token)
		sealed := connectors.Block{Token: block.Token, Rows: block.Rows, Data: block.Data, InDoubt: block.InDoubt, Number: block.Number}
		if block.Token == d.commands.Resend {
			sealed.InDoubt, sealed.Overruled = false, block.InDoubt || block.Withheld
		}
		err = o.Monitor.Retry(ctx, d.name, func() error { return d.attempt(ctx, sink, sealed) })
	}
	if err != nil {
		return d.withRemedies(fmt.Errorf("%s: %w", d.name, err), block)
	}
	return nil
}

func (d *deliverer) attempt(ctx context.Context, sink connectors.Sink, block connectors.Block) error {
	if err := d.outbox.Protocol.Confirm(ctx); err != nil {
		return err
	}
	err := sink.Deliver(ctx, block)
	if errors.Is(err, connectors.ErrRetryable) {
		d.outbox.Monitor.CountRetry(d.name)
	}
	return err
}
