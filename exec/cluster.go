package exec

import (
	"fmt"
	"sync"

	"braid/column"
	"braid/planner"
	"braid/storage"
)

// A cluster divides a pipeline's tasks into as many slots as a stage has shards. A slot has
// one shard of each stage and some of each source's partitions, and a worker's dataflow has
// the tasks of its slots. Rows reach a shard through the slot's partition of the shuffle
// topic, and so does the passing of time: see report.

// Cluster makes a dataflow one worker's part of a pipeline.
type Cluster struct {
	// Slots has the state of each slot that the worker owns. The first is the dataflow's.
	Slots []*storage.Pipeline
	// Send adds a record for a slot to the next commit, and keeps its bytes. Several
	// goroutines may call it at once.
	Send func(slot int, record []byte) error
	// Term is the same on all workers, until a slot changes hands or a worker starts again.
	Term string
	// Revision counts the plans whose shuffled rows differ from those of the one before.
	Revision int
	// Draining reads no source and lets no time pass, so that the shuffle runs empty.
	Draining bool
}

// SlotOfPartition gives the slot that reads a source's partition. The files of one source
// are read together.
func SlotOfPartition(plan *planner.Plan, source int, partition int32) int {
	if plan.Sources[source].Kafka == nil {
		return 0
	}
	return int(partition) % plan.Options.Shards
}

// SlotOfTask gives the slot that a task of one machine's state belongs to. That of a
// damaged one may be out of range.
func SlotOfTask(plan *planner.Plan, task storage.TaskID) int {
	if task.Group >= firstStageGroup {
		return int(task.Index)
	} else if int(task.Group) >= len(plan.Sources) {
		return -1
	}
	return SlotOfPartition(plan, int(task.Group), int32(task.Index))
}

// Each slot has a task of its own, and one that is left to whoever drives the dataflow.
const (
	slotGroup   = firstStageGroup - 1
	OwnersGroup = firstStageGroup - 2
)

// worker is what a dataflow has in a cluster.
type worker struct {
	*Cluster
	// term also tells apart the workers of one term that have different orders.
	term     string
	slots    []*ownSlot
	byNumber map[int]*ownSlot
	// outlets has one for each stage and slot.
	outlets      [][]outlet
	sendingParts sync.Mutex
	inboxes      []inbox
	// announcing guards sent while rows move.
	announcing sync.Mutex
	sent       *report
	// assembled is set once every slot has reported in this term, and halted while some
	// worker says that it is stuck.
	assembled, halted bool
}

// ownSlot is one that the worker has.
type ownSlot struct {
	// place is its index in the worker's slots, and so its shard's in each stage.
	number, place int
	state         *storage.Pipeline
	store         *storage.Task
	summary       slotSummary
	// heard has the last report of each slot's owner.
	heard []*report
	// next is the offset that the shuffle has been read to, and hasRows is set if that has
	// brought more than reports since the last commit.
	next    int64
	hasRows bool
}

// slotSummary is what a slot stores beside its tasks.
type slotSummary struct {
	// Next is where to go on in the shuffle.
	Next int64
	// Parts has the start of a long record, by its sender.
	Parts map[int][]byte
	// LoadedAt is, by source, what the partition of a refreshed file last reported.
	LoadedAt map[int]int64
}

func openWorker(plan *planner.Plan, config Config) (*worker, error) {
	c := config.Cluster
	w := &worker{
		Cluster: c, term: fmt.Sprint(c.Term, " ", c.Revision, " ", c.Draining),
		byNumber: map[int]*ownSlot{}, inboxes: make([]inbox, config.Workers),
	}
	for place, state := range c.Slots {
		s := &ownSlot{
			number: state.Slot(), place: place, state: state, store: state.Task(storage.TaskID{Group: slotGroup}),
			summary: slotSummary{Parts: map[int][]byte{}, LoadedAt: map[int]int64{}}, heard: make([]*report, plan.Options.Shards),
		}
		if err := s.store.LoadSummary(&s.summary); err != nil {
			return nil, err
		} else if s.summary.Parts == nil || s.summary.LoadedAt == nil {
			return nil, fmt.Errorf("%w: the summary of slot %d", storage.ErrCorrupt, s.number)
		}
		s.next = s.summary.Next
		w.slots, w.byNumber[s.number] = append(w.slots, s), s
	}
	for range plan.Stages {
		w.outlets = append(w.outlets, make([]outlet, plan.Options.Shards))
		for i := range w.inboxes {
			w.inboxes[i].batches = append(w.inboxes[i].batches, [2]*column.Batch{})
		}
	}
	return w, nil
}

// waits reports whether no source may be read, and no time pass.
func (w *worker) waits() bool { return w != nil && (!w.assembled || w.halted || w.Draining) }

// states lists the places where the dataflow's tasks are stored.
func (d *Dataflow) states() []*storage.Pipeline {
	if d.worker == nil {
		return []*storage.Pipeline{d.state}
	}
	return d.worker.Slots
}

// stateOf gives the state that has a partition's task, or else the dataflow's own. A dead
// letter goes there, so that it is with the task that can try it again.
func (d *Dataflow) stateOf(source int, partition int32) *storage.Pipeline {
	if d.worker != nil {
		if s := d.worker.byNumber[SlotOfPartition(d.plan, source, partition)]; s != nil {
			return s.state
		}
	}
	return d.state
}

// Received says that a slot's partition of the shuffle has been read up to an offset.
func (d *Dataflow) Received(slot int, next int64) { d.worker.byNumber[slot].next = next }

// ShuffleOffsets gives, for each slot, the offset that the commit in hand or the last has.
func (d *Dataflow) ShuffleOffsets() map[int]int64 {
	offsets := map[int]int64{}
	for _, s := range d.worker.slots {
		offsets[s.number] = s.summary.Next
	}
	return offsets
}

// save returns the slots' own tasks.
func (w *worker) save() (tasks []*storage.Task) {
	// Reports can be heard twice. Were each stored, no commit would ever be the last.
	const worthTrimming = 1000
	for _, s := range w.slots {
		if s.hasRows || s.next > s.summary.Next+worthTrimming {
			s.summary.Next, s.hasRows = s.next, false
		}
		s.store.SaveSummary(&s.summary)
		tasks = append(tasks, s.store)
	}
	return tasks
}
