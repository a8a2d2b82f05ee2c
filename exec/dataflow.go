// Package exec runs a plan's operators over column batches. It has no network and
// no clock: rows, news of partitions and the time are all handed to it.
//
// One goroutine drives a Dataflow through a cycle:
//
//	SetTime   once for each round of input
//	Intakes   take the round's rows, on as many goroutines as there are workers
//	Observe   says what is known of each partition that was heard from
//	Advance   moves the watermarks, and writes and frees what they have passed
//	Commit    straight after an Advance, stores everything as one epoch
//
// In a cluster, Receive takes the shuffle's records beside the intakes, and ObserveOthers
// follows it.
package exec

import (
	"encoding/json"
	"time"

	"braid/column"
	"braid/planner"
	"braid/storage"
)

// Config is what a dataflow needs beside its plan and state.
type Config struct {
	// Workers is the number of goroutines that may work at once.
	Workers int
	// Memory is the dataflow's part of the budget for state.
	Memory *Share
	// History says how to read what earlier plans stored.
	History planner.History
	Result  Result
	// OnDeadLetter, if set, hears of each letter. Workers may call it at once.
	OnDeadLetter func(storage.DeadLetter) error
	// Cluster is nil where one machine has every task.
	Cluster *Cluster
}

// Result takes the rows at the end of a flow. A pipeline's is called by several
// workers at once.
type Result interface {
	// Append takes a batch whose first columns are the flow's. It passes
	// each row that it cannot hold to reject, before it returns.
	Append(rows *column.Batch, reject func(row int, reason error)) error
}

// Dataflow is a plan at work on its state.
type Dataflow struct {
	// Retrying is set while dead letters are tried again. One that fails again then
	// stays a letter, even under on_error = 'fail'.
	Retrying bool
	// Busy keeps a cluster from finishing while this worker has letters to try again, and
	// Stuck keeps it from reading while this worker cannot keep up with its rows.
	Busy, Stuck bool

	plan    *planner.Plan
	state   *storage.Pipeline
	config  Config
	sources []*source
	stages  []*stage
	// worker is nil outside a cluster.
	worker *worker
	// shrunkTo is the memory that the state took after the last commit.
	shrunkTo int
	// shortOfMemory is set once state has had to leave memory.
	shortOfMemory bool
	// stateBytes is what the last Advance left, where there is a max_state.
	stateBytes int64
	clock
	silence silence
	// versions numbers the rows of a changing result.
	versions versions
}

// Sources are the task groups from zero, and stages those from here.
const firstStageGroup = 1 << 15

// Open builds a plan's operators and loads their state.
func Open(plan *planner.Plan, state *storage.Pipeline, config Config, now time.Time) (*Dataflow, error) {
	d := &Dataflow{plan: plan, state: state, config: config, stages: make([]*stage, len(plan.Stages))}
	d.SetTime(now)
	if config.Cluster != nil {
		var err error
		if d.worker, err = openWorker(plan, config); err != nil {
			return nil, err
		}
	}
	// A stage is built after the one that it feeds.
	for i := len(plan.Stages) - 1; i >= 0; i-- {
		var err error
		if d.stages[i], err = d.openStage(i); err != nil {
			return nil, err
		}
	}
	for i := range plan.Sources {
		s, err := d.openSource(i)
		if err != nil {
			return nil, err
		}
		d.sources = append(d.sources, s)
	}
	return d, nil
}

// Advance moves the watermarks, and acts on them stage by stage. When it returns,
// every row written so far has reached the result.
func (d *Dataflow) Advance() error {
	sources := d.sourceProgress()
	if err := d.advance(sources); err != nil {
		return err
	}
	if evicted, err := d.keepToMaxState(); err != nil || !evicted {
		return err
	}
	return d.advance(sources)
}

// Finish is the last Advance of a dataflow that will never get another row, in
// this run or a later one. It closes every window.
func (d *Dataflow) Finish() error {
	end := make([]progress, len(d.sources))
	for i := range end {
		end[i] = progress{afterAll, afterAll}
	}
	return d.advance(end)
}

func (d *Dataflow) advance(sources []progress) error {
	if d.worker != nil {
		return d.advanceSlots()
	}
	for _, st := range d.stages {
		for i, input := range st.plan.Inputs {
			if input.Flow.FromStage {
				st.inputs[i] = d.stages[input.Flow.From].output
			} else {
				st.inputs[i] = sources[input.Flow.From]
			}
		}
		if err := st.advance(d.config.Workers); err != nil {
			return err
		}
	}
	return nil
}

// Commit stores every task's changes as one epoch, with the position that each
// partition has been read to. No row may have been taken since the last Advance.
func (d *Dataflow) Commit(position func(source int, partition int32) json.RawMessage) error {
	var tasks []*storage.Task
	for i, s := range d.sources {
		for _, p := range s.partitions {
			p.summary.Position = position(i, p.id)
			p.store.SaveSummary(&p.summary)
			if p.past != nil {
				p.past.table.save()
			}
			tasks = append(tasks, p.store)
		}
	}
	var shards []*shard
	for _, st := range d.stages {
		shards = append(shards, st.shards...)
	}
	err := ForEach(d.config.Workers, len(shards), func(_, i int) error {
		defer shards[i].store.SaveSummary(&shards[i].summary)
		return shards[i].operator.save()
	})
	if err != nil {
		return err
	}
	for _, s := range shards {
		tasks = append(tasks, s.store)
	}
	if d.worker != nil {
		tasks, err = append(tasks, d.worker.save()...), d.broadcast()
	}
	if err == nil {
		err = d.state.Commit(tasks)
	}
	if err == nil {
		err = d.shrink()
	}
	if err == nil && d.state.HasMoved() {
		err = d.state.Commit(nil) // or the changelog's transaction would stay open
	}
	return err
}

// reader is a flow, and the input of a stage that it leads to.
type reader struct {
	flow *planner.Flow
	// stage is toResult for the plan's output.
	stage, input int
}

const toResult = -1

// readersOf lists the flows that start at a source or stage.
func (d *Dataflow) readersOf(from int, fromStage bool) []reader {
	var readers []reader
	consider := func(r reader) {
		if r.flow.From == from && r.flow.FromStage == fromStage {
			readers = append(readers, r)
		}
	}
	for s := range d.plan.Stages {
		for i := range d.plan.Stages[s].Inputs {
			consider(reader{&d.plan.Stages[s].Inputs[i].Flow, s, i})
		}
	}
	consider(reader{&d.plan.Output, toResult, 0})
	return readers
}

// endOf makes the end of a reader's flow for the nth task that feeds it.
func (d *Dataflow) endOf(r reader, n int) Result {
	if r.stage == toResult {
		return d.config.Result
	}
	st := d.stages[r.stage]
	by := splitter{key: st.plan.Inputs[r.input].Key, rows: make([][]int32, d.plan.Options.Shards)}
	if d.worker != nil {
		return &shuffle{splitter: by, worker: d.worker, stage: r.stage, input: r.input}
	}
	return &exchange{splitter: by, stage: st, input: r.input, first: n * len(st.shards) / d.config.Workers}
}
