package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"braid/api"
	"braid/cluster"
	"braid/connectors"
	"braid/engine/connect"
	"braid/engine/pipeline"
	"braid/engine/status"
	"braid/exec"
	"braid/planner/plan"
	"braid/storage"
)

// assignment is the slots that a worker has in one generation, and the pipeline.Protocol of its run
// on them. The epochs are those of one machine, except that rows reach their shards through the
// shuffle, and that the commit is a Kafka transaction. Deliveries are recorded by the next commit,
// so all blocks of a queue may be sent again, and not just one.
type assignment struct {
	*cluster.Generation
	client     *client
	deployment *Deployment
	monitor    *status.Monitor
	// states has one for each slot. The first gets the epochs' blocks.
	states  []*storage.Pipeline
	shuffle connectors.Source
	// received is set if the last round brought records of the shuffle.
	received bool
	// behind has the slots whose part of the shuffle has grown too long.
	behind map[int32]bool
	// readAt is when the sources were last asked.
	readAt time.Time
	// waitingSince is when a row was last delivered, or some output last had none pending.
	// waitingFor is the count of delivered rows then.
	waitingFor   int64
	waitingSince time.Time

	// These are for the status.
	restoring atomic.Pointer[api.Restore]
	// first has the slots' counts as they were taken over, and counted their latest.
	first, counted atomic.Pointer[map[int]slotStatus]
	countedAt      time.Time
	// publishing keeps older counts from being published after newer ones.
	publishing sync.Mutex
}

func newAssignment(generation *cluster.Generation, c *client, d *Deployment, monitor *status.Monitor) *assignment {
	return &assignment{Generation: generation, client: c, deployment: d, monitor: monitor, behind: map[int32]bool{}}
}

// commandsTask is where a slot counts the commands that it has carried out.
var commandsTask = storage.TaskID{Group: exec.OwnersGroup}

// Assign implements pipeline.Protocol.
func (a *assignment) Assign(*storage.Pipeline) pipeline.Assignment {
	d := a.deployment
	return pipeline.Assignment{
		States: a.states, StateID: d.FencingToken, Workers: a.Workers, Lost: a.Lost, Version: d.Version,
		Exchange: &exec.Cluster{Slots: a.states, Send: a.Send, Generation: a.ID, Revision: d.Revision, Draining: d.Previous != nil},
		Owns: func(source int, partition int32) bool {
			return slices.Contains(a.Slots, exec.SlotOfPartition(a.monitor.Plan(), source, partition))
		},
		Starts: func(source int) map[int32]connectors.Position { return d.Starts[a.monitor.Plan().Sources[source].ID] },
		Enrol:  func(source int) connectors.Enrol { return a.client.enrol(d.ID, a.monitor.Plan().Sources[source].ID) },
		Adopted: func(state *storage.Pipeline, queue storage.QueueID) int64 {
			if state.Slot() != 0 {
				return 0
			} else if queue == 0 {
				return d.Written
			}
			return d.WrittenTo[queue]
		},
	}
}

// Inherit implements pipeline.Protocol.
func (a *assignment) Inherit(ctx context.Context, r *pipeline.Run) error {
	a.Offsets = r.Dataflow().ShuffleOffsets
	a.first.Store(new(a.withStores(a.slotCounts(r))))
	for _, state := range a.states {
		if err := a.inheritSlot(ctx, r, state); err != nil {
			// Otherwise the next owner would send again what has gone out, perhaps much later.
			return errors.Join(err, a.RecordDeliveries())
		}
	}
	// This also commits what the slots spilled as they were loaded.
	return a.RecordDeliveries()
}

// inheritSlot follows the commands that have been given since a slot last had an owner.
func (a *assignment) inheritSlot(ctx context.Context, r *pipeline.Run, state *storage.Pipeline) error {
	d, task := a.deployment, state.Task(commandsTask)
	var done commandCounts
	if err := task.LoadSummary(&done); err != nil {
		return err
	}
	if done.Purges < d.Commands.Purges {
		if purged := state.PurgeDeadLetters(); purged > 0 {
			a.monitor.Notify(false, "purged %d dead letters of slot %d", purged, state.Slot())
		}
		done.Purges = d.Commands.Purges
		task.SaveSummary(done)
		if err := state.Commit([]*storage.Task{task}); err != nil {
			return err
		}
	}
	if done.GapPurges < d.Commands.GapPurges {
		done.GapPurges = d.Commands.GapPurges
		task.SaveSummary(done)
		if err := r.Dataflow().PurgeGaps(state, d.RepairedGaps, task); err != nil {
			return err
		}
	}

	var commands pipeline.Commands
	if done.Blocks < d.Commands.Blocks {
		commands = pipeline.Commands{Reject: d.Reject, Resend: d.Resend, Forget: d.Forget}
	}
	if done.Retries < d.Commands.Retries && d.Previous == nil {
		commands.Retry = state.Letters().Count() > 0
		if !commands.Retry {
			done.Retries = d.Commands.Retries
		}
	}
	if err := r.Follow(ctx, state, commands); err != nil {
		return err
	}
	done.Blocks = d.Commands.Blocks
	if done == (commandCounts{}) {
		return nil
	}
	task.SaveSummary(done)
	return state.Commit([]*storage.Task{task})
}

// Connect implements pipeline.Protocol.
func (a *assignment) Connect(ctx context.Context, r *pipeline.Run) error {
	return a.monitor.Retry(ctx, "the shuffle", func() (err error) {
		a.shuffle, err = a.ReadShuffle(ctx, r.Wake())
		return err
	})
}

// Barrier implements pipeline.Protocol. Where the last change written wins, no worker may write
// before all have sent what they inherited.
func (a *assignment) Barrier(ctx context.Context, to connect.Destination, between func(func() error) error) error {
	if !to.To.Ordered || to.Letters {
		return nil
	}
	if err := between(func() error { return a.Arrive(int(to.Output)) }); err != nil {
		return err
	}
	return a.AwaitAll(ctx, int(to.Output))
}

// RecordDeliveries implements pipeline.Protocol.
func (a *assignment) RecordDeliveries() error { return a.states[0].Commit(nil) }

// Replayed implements pipeline.Protocol.
func (a *assignment) Replayed(state *storage.Pipeline) error {
	task := state.Task(commandsTask)
	task.SaveSummary(a.deployment.Commands)
	return state.Commit([]*storage.Task{task})
}

// floodBytes is a round of the shuffle after which the sources wait. Reading on would only
// move their backlog to the shuffle.
const floodBytes = 1 << 20

// Once a slot is longestLag records behind in the shuffle, all workers stop reading until it is
// within bearableLag. A slow worker would otherwise fill the brokers' disks.
const longestLag, bearableLag = 1000, 250

func (a *assignment) noteLag(chunk *connectors.Chunk) {
	if chunk.Lag >= longestLag {
		a.behind[chunk.Partition] = true
	} else if chunk.Lag <= bearableLag {
		delete(a.behind, chunk.Partition)
	}
}

// Receive implements pipeline.Protocol.
func (a *assignment) Receive(r *pipeline.Run) (bytes int, flooded bool, _ error) {
	if a.shuffle == nil {
		return 0, false, nil
	}
	chunks, err := a.shuffle.Poll()
	if errors.Is(err, connectors.ErrRetryable) {
		a.monitor.SetTrouble("the shuffle", err)
	} else if err != nil {
		return 0, false, fmt.Errorf("the shuffle: %w", err)
	}
	for i := range chunks {
		if len(chunks[i].Records) > 0 || chunks[i].Supply != connectors.More {
			a.monitor.ClearTrouble("the shuffle", true)
		}
		a.noteLag(&chunks[i])
		for j := range chunks[i].Records {
			bytes += len(chunks[i].Records[j].Value)
		}
	}
	a.received, flooded = bytes > 0, bytes >= floodBytes
	if !flooded {
		a.readAt = time.Now()
	} else if time.Since(a.readAt) >= pipeline.NoticeableStall {
		r.NoteStall()
	}
	workers, dataflow := r.Config.Workers, r.Dataflow()
	if bytes < floodBytes/4 {
		workers = 1
	}
	err = exec.ForEach(workers, len(chunks), func(worker, i int) error {
		slot := int(chunks[i].Partition)
		for j := range chunks[i].Records {
			if err := dataflow.Receive(worker, slot, chunks[i].Records[j].Value); err != nil {
				return err
			}
		}
		dataflow.Received(slot, chunks[i].Next.Offset)
		return nil
	})
	if a.received {
		dataflow.ObserveOthers()
	}
	return bytes, flooded, err
}

const (
	// longestTransaction ends an epoch, since an open one holds up everybody's shuffle.
	longestTransaction = time.Second
	// shortestEpoch spaces the commits that are made only because other workers wait.
	shortestEpoch = 25 * time.Millisecond
	// tableEpoch spaces those that tell the others how far a table has been read.
	tableEpoch = 250 * time.Millisecond
)

// isStuck reports whether the other workers should stop reading for this one's sake. One of
// several targets that is down is no reason, until the outbox is full.
func (a *assignment) isStuck(r *pipeline.Run) bool {
	var delivered int64
	allWait := true
	for _, output := range r.Plan.Outputs {
		queue := a.states[0].Queue(storage.QueueID(output.ID)).Stats()
		delivered, allWait = delivered+queue.DeliveredRows, allWait && queue.PendingBlocks > 0
	}
	if !allWait || delivered != a.waitingFor || a.waitingSince.IsZero() {
		a.waitingFor, a.waitingSince = delivered, time.Now()
	}
	return time.Since(a.waitingSince) >= pipeline.StallAfter || len(a.behind) > 0
}

// Blocked implements pipeline.Protocol. It tells the other workers to stop reading.
func (a *assignment) Blocked(r *pipeline.Run) error {
	if r.Dataflow().Stuck {
		return nil
	}
	r.Dataflow().Stuck = true
	if err := r.Advance(); err != nil {
		return err
	}
	return r.Commit()
}

// EpochLength implements pipeline.Protocol.
func (a *assignment) EpochLength(r *pipeline.Run, wanted time.Duration) time.Duration {
	dataflow := r.Dataflow()
	dataflow.Stuck = a.isStuck(r)
	switch {
	case dataflow.OthersWait(r.Idle() && !a.received):
		return min(wanted, shortestEpoch)
	case a.OpenFor() >= longestTransaction:
		return 0
	case dataflow.OthersAwaitTable():
		return min(wanted, tableEpoch)
	}
	return wanted
}

// Publish implements pipeline.Protocol.
func (a *assignment) Publish(r *pipeline.Run, force bool) {
	if force || time.Since(a.countedAt) >= publishInterval/2 {
		a.counted.Store(new(a.slotCounts(r)))
		a.countedAt = time.Now()
	}
}

func (a *assignment) slotCounts(r *pipeline.Run) map[int]slotStatus {
	statuses := map[int]slotStatus{}
	for _, slot := range a.Slots {
		statuses[slot] = slotStatus{Stats: r.Dataflow().SlotStats(slot), Next: map[plan.ID]map[int32]int64{}}
	}
	for i, source := range r.Plan.Sources {
		for partition, position := range r.Positions(i) {
			if st, own := statuses[exec.SlotOfPartition(r.Plan, i, partition)]; own {
				if st.Next[source.ID] == nil {
					st.Next[source.ID] = map[int32]int64{}
				}
				st.Next[source.ID][partition] = position.Offset
			}
		}
	}
	return statuses
}

// statuses is for an assignment that has loaded its slots.
func (a *assignment) statuses() map[int]slotStatus {
	return a.withStores(*cmp.Or(a.counted.Load(), a.first.Load()))
}

// withStores adds what the slots' outboxes and dead letters say now.
func (a *assignment) withStores(counts map[int]slotStatus) map[int]slotStatus {
	statuses := map[int]slotStatus{}
	for i, slot := range a.Slots {
		letters := a.states[i].Letters()
		statuses[slot] = slotStatus{counts[slot].Stats, counts[slot].Next, a.states[i].Outbox(), a.states[i].Queues(), letters.Count(), letters.Total(), letters.Dropped()}
	}
	return statuses
}
