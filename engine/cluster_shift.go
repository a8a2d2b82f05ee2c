package engine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"braid/api"
	"braid/cluster"
	"braid/connectors"
	"braid/exec"
	"braid/planner"
	"braid/storage"
)

// shift is what a pipeline has for one term in a cluster. Its epochs are those of one
// machine, but that rows reach their shards through the shuffle, and that the commit is a
// Kafka transaction. Deliveries are recorded by the next commit, so all blocks of an outbox
// may be sent again, and not just one.
type shift struct {
	*cluster.Term
	rollout *rollout
	monitor *monitor
	// states has one for each slot. The first gets the epochs' blocks.
	states  []*storage.Pipeline
	shuffle connectors.Source
	// received is set if the last round brought records of the shuffle, and flooded if it
	// brought so many that more must be waiting.
	received, flooded bool
	// behind has the slots whose part of the shuffle has grown too long.
	behind map[int32]bool
	// readAt is when the sources were last asked.
	readAt time.Time
	// waitingFor is the outbox's count of delivered rows, since the last time that it moved
	// or had none pending.
	waitingFor   int64
	waitingSince time.Time
	// retrial has the letters of every slot that owes a RETRY, or is nil.
	retrial *retrial

	// These are for the status.
	restoring atomic.Pointer[api.Restore]
	// first has the slots' counts as they were taken over, and counted their latest.
	first, counted atomic.Pointer[map[int]slotPost]
	countedAt      time.Time
}

// ordersTask is where a slot counts the orders that it has carried out.
var ordersTask = storage.TaskID{Group: exec.OwnersGroup}

// isDraining reports whether the pipeline runs only to deliver what an earlier plan has read.
func (s *shift) isDraining() bool { return s != nil && s.rollout.Previous != nil }

func (s *shift) placement() *exec.Cluster {
	if s == nil {
		return nil
	}
	d := s.rollout
	return &exec.Cluster{Slots: s.states, Send: s.Send, Term: s.ID, Revision: d.Revision, Draining: s.isDraining()}
}

// states lists the places where the pipeline keeps blocks and dead letters.
func (p *pipeline) states() []*storage.Pipeline {
	if p.shift == nil {
		return []*storage.Pipeline{p.state}
	}
	return p.shift.states
}

// inherit delivers what the slots' earlier owners have left, and follows the orders that
// concern it. It goes between the loading of the state and the opening of the sinks.
func (p *pipeline) inherit(ctx context.Context) error {
	s := p.shift
	s.Offsets = p.dataflow.ShuffleOffsets
	s.first.Store(new(s.withStores(p.slotCounts())))
	for _, state := range s.states {
		if err := p.inheritSlot(ctx, state); err != nil {
			// Or the next owner would send again what has gone out, perhaps much later.
			return errors.Join(err, state.Commit(nil))
		}
	}
	if err := p.state.Commit(nil); err != nil {
		return err
	}
	p.countSlots(true)
	// A topic keeps the order of its records, so no worker may write before all have come this far.
	if p.plan.Target.Kind == planner.Kafka {
		return s.Meet(ctx)
	}
	return nil
}

func (p *pipeline) inheritSlot(ctx context.Context, state *storage.Pipeline) error {
	d, task := p.shift.rollout, state.Task(ordersTask)
	var done orderCounts
	if err := task.LoadSummary(&done); err != nil {
		return err
	}
	if done.Purges < d.Orders.Purges {
		if purged := state.PurgeDeadLetters(); purged > 0 {
			p.monitor.notify(false, "purged %d dead letters of slot %d", purged, state.Slot())
		}
		done.Purges = d.Orders.Purges
		task.SaveSummary(done)
		if err := state.Commit([]*storage.Task{task}); err != nil {
			return err
		}
	}

	heir := newPipeline(p.plan, p.config, p.endpoints)
	heir.monitor, heir.shift = p.monitor, p.shift
	letters := state.Letters()
	hasLetters := letters.Count() > 0
	if done.Blocks < d.Orders.Blocks {
		heir.orders = orders{reject: d.Reject, resend: d.Resend, forget: d.Forget}
	}
	retries := done.Retries < d.Orders.Retries && d.Previous == nil
	if retries && hasLetters {
		if p.shift.retrial == nil {
			p.shift.retrial = &retrial{done: make(chan struct{})}
		}
		heir.retrial = p.shift.retrial
	}
	if state.Outbox().PendingBlocks > 0 || heir.orders.forget != "" || hasLetters && (retries || heir.orders.resend != "") {
		heir.openResults(state)
		defer heir.closeEndpoints()
		if err := heir.openSinks(ctx); err != nil {
			return err
		}
		if err := heir.deliverOnce(ctx); err != nil {
			return err
		}
	}
	if heir.retrial != nil {
		heir.retrial.add(state, letters)
	} else if retries {
		done.Retries = d.Orders.Retries
	}
	if done.Blocks = d.Orders.Blocks; done == (orderCounts{}) {
		return nil
	}
	task.SaveSummary(done)
	return state.Commit([]*storage.Task{task})
}

// commitDeliveries follows a commit, and records in a cluster what has been delivered since.
func (p *pipeline) commitDeliveries() error {
	if p.shift == nil {
		return nil
	}
	return p.state.Commit(nil)
}

// noteRetried records that a slot's letters have been tried again.
func (s *shift) noteRetried(state *storage.Pipeline) error {
	if s == nil {
		return nil
	}
	task := state.Task(ordersTask)
	task.SaveSummary(s.rollout.Orders)
	return state.Commit([]*storage.Task{task})
}

// resumeAt fills in where a source's partitions start if their slots have no position yet.
func (s *shift) resumeAt(source int, stored map[int32]connectors.Position) map[int32]connectors.Position {
	positions := map[int32]connectors.Position{}
	maps.Copy(positions, s.rollout.Starts[source])
	maps.Copy(positions, stored)
	return positions
}

func (s *shift) owns(plan *planner.Plan, source int, partition int32) bool {
	return slices.Contains(s.Slots, exec.SlotOfPartition(plan, source, partition))
}

// floodBytes is a round of the shuffle after which the sources wait. Reading on would only
// move their backlog to the shuffle.
const floodBytes = 1 << 20

// Once a slot is longestLag records behind in the shuffle, all workers stop reading until it is
// within bearableLag. A slow worker would otherwise fill the brokers' disks.
const longestLag, bearableLag = 1000, 250

func (s *shift) noteLag(chunk *connectors.Chunk) {
	if chunk.Lag >= longestLag {
		s.behind[chunk.Partition] = true
	} else if chunk.Lag <= bearableLag {
		delete(s.behind, chunk.Partition)
	}
}

// receive takes one round of the shuffle through the stages, and returns its size.
func (p *pipeline) receive() (bytes int, _ error) {
	s := p.shift
	chunks, err := s.shuffle.Poll()
	if errors.Is(err, connectors.ErrRetryable) {
		p.monitor.setTrouble("the shuffle", err)
	} else if err != nil {
		return 0, fmt.Errorf("the shuffle: %w", err)
	}
	for i := range chunks {
		if len(chunks[i].Records) > 0 || chunks[i].Supply != connectors.More {
			p.monitor.clearTrouble("the shuffle", true)
		}
		s.noteLag(&chunks[i])
		for j := range chunks[i].Records {
			bytes += len(chunks[i].Records[j].Value)
		}
	}
	s.received, s.flooded = bytes > 0, bytes >= floodBytes
	if !s.flooded {
		s.readAt = time.Now()
	} else if time.Since(s.readAt) >= noticeableStall {
		p.stalled.Store(true) // a partition that is not asked is not known to be idle
	}
	workers := p.config.Workers
	if bytes < floodBytes/4 {
		workers = 1
	}
	err = exec.ForEach(workers, len(chunks), func(worker, i int) error {
		slot := int(chunks[i].Partition)
		for j := range chunks[i].Records {
			if err := p.dataflow.Receive(worker, slot, chunks[i].Records[j].Value); err != nil {
				return err
			}
		}
		p.dataflow.Received(slot, chunks[i].Next.Offset)
		return nil
	})
	if s.received {
		p.dataflow.ObserveOthers()
	}
	return bytes, err
}

const (
	// longestTransaction ends an epoch, since an open one holds up everybody's shuffle.
	longestTransaction = time.Second
	// shortestEpoch spaces the commits that are made only because other workers wait.
	shortestEpoch = 25 * time.Millisecond
)

// stuckAfter is how long a worker's outbox may stand still before the others stop reading.
const stuckAfter = 5 * time.Second

func (p *pipeline) isStuck() bool {
	s, outbox := p.shift, p.state.Outbox()
	if outbox.PendingBlocks == 0 || outbox.DeliveredRows != s.waitingFor || s.waitingSince.IsZero() {
		s.waitingFor, s.waitingSince = outbox.DeliveredRows, time.Now()
	}
	return time.Since(s.waitingSince) >= stuckAfter || len(s.behind) > 0
}

// sayStuck tells a cluster's other workers, while this one waits between two epochs.
func (p *pipeline) sayStuck() error {
	if p.shift == nil || p.dataflow.Stuck {
		return nil
	}
	p.dataflow.Stuck = true
	if err := p.advance(); err != nil {
		return err
	}
	return p.commit()
}

// patienceOfOthers is how long the epoch may last for the cluster's sake.
func (p *pipeline) patienceOfOthers(length time.Duration) time.Duration {
	if p.dataflow.Stuck = p.isStuck(); p.dataflow.OthersWait(len(p.round) == 0 && !p.shift.received) {
		return min(length, shortestEpoch)
	} else if p.shift.OpenFor() >= longestTransaction {
		return 0
	}
	return length
}

// elsewhere stands in for a source that this worker does not read: a file that is another's,
// or any while the shuffle drains.
type elsewhere struct{}

func (elsewhere) Poll() ([]connectors.Chunk, error) { return nil, nil }

func (elsewhere) Pause(int32, bool) {}

func (elsewhere) Acknowledge(context.Context, uint64, map[int32]connectors.Position) error {
	return nil
}

func (elsewhere) Close() error { return nil }
