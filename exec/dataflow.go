// Package exec runs a plan's operators over column batches. It has no network and
// no clock: rows, news of partitions and the time are all handed to it.
//
// One goroutine drives a Dataflow through a cycle:
//
//	SetTime   once for each round of input
//	Intakes   take the round's rows, on as many goroutines as there are workers
//	Observe   says what is known of each partition that was heard from
//	FollowUp  does what a database's changes have left to do across partitions
//	Advance   moves the watermarks, and writes and frees what they have passed
//	Commit    straight after an Advance, stores everything as one epoch
//
// In a cluster, Receive takes the shuffle's records beside the intakes, and ObserveOthers
// follows it.
package exec

import (
	"cmp"
	"encoding/json"
	"slices"
	"time"

	"braid/column"
	"braid/exec/expr"
	"braid/exec/feed"
	"braid/exec/nanos"
	"braid/exec/operator"
	"braid/exec/rules"
	"braid/exec/timing"
	"braid/exec/tuple"
	"braid/planner/plan"
	"braid/storage"
)

// Config is what a dataflow needs beside its plan and state.
type Config struct {
	// Workers is the number of goroutines that may work at once.
	Workers int
	// Memory is the dataflow's part of the budget for state.
	Memory *Share
	// History says how to read what earlier plans stored.
	History plan.History
	// Results has one for each of the plan's outputs.
	Results []Result
	// Databases must have those of the plan by the first row.
	Databases expr.Databases
	// OnDeadLetter, if set, hears of each letter. Workers may call it at once.
	OnDeadLetter func(storage.DeadLetter) error
	// LabelOf, if set, names a partition that another worker reads. Workers may call it at once.
	LabelOf func(source int, partition int32) feed.Label
	// VersionFloor, if set, gives the version that an output's must be above, by its position. Workers
	// may call it at once.
	VersionFloor func(output int) int64
	// Cluster is nil where one machine has every task.
	Cluster *Cluster
	// MoreToCome says that a later run will read on where this one finishes its topics.
	MoreToCome bool
	// Without is for the simulation.
	Without rules.Set
}

// Result takes the rows at the end of a flow. A pipeline's is called by several
// workers at once.
type Result interface {
	// Append takes a batch whose first columns are the flow's. Other flows may read the same
	// vectors after it, so it changes none, and copies what it keeps. It passes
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
	// ShortOfDisk has guesses free state too.
	ShortOfDisk bool
	// OnlyReleasing is set for one that reads no source. It lets no time pass, and waits for no table.
	OnlyReleasing bool
	// Pool runs the shards of a stage. Its Patience may be changed between rounds.
	Pool Pool

	*graph
	state   *storage.Pipeline
	config  Config
	sources []*source
	stages  []*stage
	// worker is nil outside a cluster.
	worker   *worker
	memory   memoryLimit
	maxState stateLimit
	timing.Clock
	groups []*timeGroup
	// progress has each source's as of the last advance, on one machine.
	progress map[plan.ID]timing.Progress
	// reports is scratch space.
	reports []timing.Report
	// versions has one for each output, which is used if that is changing.
	versions []versions
	// dropped has the tasks that the plan no longer has, until a commit has removed them.
	dropped []*storage.Task
	// remains has the shards of removed stages whose rows have yet to go on.
	remains []*remnant
	carries map[*storage.Pipeline]*carry
	// lacksUnsettled is set until settleLacks has been through the shards.
	lacksUnsettled bool
}

// A source's tasks are stored in the group that is its id, and a stage's in its id above this.
const firstStageGroup = 1 << 15

func stageGroup(id plan.ID) uint16 { return firstStageGroup + uint16(id) }

// Open builds a plan's operators and loads their state. The first commit removes what the state
// has of other sources and stages.
func Open(planned *plan.Plan, state *storage.Pipeline, config Config, now time.Time) (_ *Dataflow, err error) {
	d := &Dataflow{
		Pool: Pool{Workers: config.Workers}, graph: newGraph(planned), state: state, config: config,
		stages: make([]*stage, len(planned.Stages)), versions: make([]versions, len(planned.Outputs)),
	}
	d.memory.dataflow, d.maxState.dataflow = d, d
	d.SetTime(now)
	if config.Cluster != nil {
		d.worker, err = openWorker(d)
		if err != nil {
			return nil, err
		}
	}
	if err := openCarries(d); err != nil {
		return nil, err
	}
	d.memory.beginLoading()
	// A stage is built after those that it feeds.
	for i := range slices.Backward(d.stages) {
		if err := openStage(d, i); err != nil {
			return nil, err
		}
	}
	if err := openSources(d); err != nil {
		return nil, err
	}
	loadVersions(d)
	d.memory.renewHeadroom(d.memory.holders().Size())
	d.lacksUnsettled = len(config.History.Lacks) > 0
	d.settleLacks()
	return d, d.findDropped()
}

func (d *Dataflow) findDropped() error {
	for _, state := range d.states() {
		ids, err := state.AllTasks()
		if err != nil {
			return err
		}
		for _, id := range ids {
			_, isSource := d.sourceAt[plan.ID(id.Group)]
			_, isStage := d.stageAt[plan.ID(id.Group-firstStageGroup)]
			if !isSource && !isStage && id.Group != slotGroup && id.Group != OwnersGroup {
				err = cmp.Or(err, d.drop(state, id))
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Advance moves the watermarks, and acts on them stage by stage. When it returns,
// every row written so far has reached its result.
func (d *Dataflow) Advance() error {
	if err := d.releaseSome(); err != nil {
		return err
	}
	for _, g := range d.groups {
		g.Judge()
		if g.tablesCaughtUp() && !d.holdsTime() {
			g.MoveWatermarks()
		}
	}
	sources := d.sourceProgress()
	if err := d.advance(sources); err != nil {
		return err
	}
	if err := d.maxState.freeGuessedState(sources); err != nil {
		return err
	}
	if evicted, err := d.maxState.enforce(); err != nil || !evicted {
		return err
	}
	return d.advance(sources)
}

// Finish is the last Advance of a dataflow that will never get another row, in
// this run or a later one. It closes every window.
func (d *Dataflow) Finish() error {
	end := map[plan.ID]timing.Progress{}
	for id := range d.sourceAt {
		end[id] = timing.Progress{Watermark: nanos.Max, EmitFrontier: nanos.Max, Ended: true}
	}
	return d.advance(end)
}

func (d *Dataflow) advance(sources map[plan.ID]timing.Progress) error {
	if d.worker != nil {
		return d.worker.advance()
	}
	d.progress = sources
	for _, st := range d.stages {
		if err := st.advance(d.Pool, d.progressOf); err != nil {
			return err
		}
	}
	return nil
}

// progressOf gives that of a flow's rows, on one machine.
func (d *Dataflow) progressOf(_ int, flow *plan.Flow) timing.Progress {
	if flow.FromStage {
		return d.stages[flow.From].output
	}
	s := d.sources[flow.From]
	if t, due := s.changes.Unswept(); due {
		return t.HoldBack(d.progress[s.plan.ID])
	}
	return d.progress[s.plan.ID]
}

// Commit stores every task's changes as one epoch, with the position that each
// partition has been read to. No row may have been taken since the last Advance.
func (d *Dataflow) Commit(position func(source int, partition int32) json.RawMessage) error {
	tasks := d.dropped
	d.dropped = nil
	for _, task := range tasks {
		task.Delete()
	}
	tasks, err := d.saveRemains(d.saveCarries(tasks))
	if err != nil {
		return err
	}
	for i, s := range d.sources {
		expired := s.expiredBefore()
		for _, p := range s.partitions {
			if d.OnlyReleasing && p.rewound {
				continue // or the next run would not know to go back
			}
			p.summary.Position = position(i, p.id)
			p.store.SaveSummary(&p.summary)
			if err := p.changes.Save(expired); err != nil {
				return err
			}
			if p.index.table != nil {
				p.index.table.Save()
			}
			tasks = append(tasks, p.store)
		}
	}
	var shards []*shard
	for _, st := range d.stages {
		shards = append(shards, st.shards...)
	}
	err = d.Pool.ForEach(len(shards), func(_, i int) error {
		defer shards[i].env.SaveSummary()
		return shards[i].operator.Save()
	})
	if err != nil {
		return err
	}
	for _, s := range shards {
		tasks = append(tasks, s.env.Store)
	}
	if d.worker != nil {
		var own []*storage.Task
		own, err = d.worker.commit()
		tasks = append(tasks, own...)
	}
	if err == nil {
		err = d.state.Commit(tasks)
	}
	if err == nil {
		d.noteCommit()
		err = d.memory.shrink()
	}
	if err == nil && d.state.HasMoved() {
		err = d.state.Commit(nil) // or the changelog's transaction would stay open
	}
	return err
}

// endOf makes the end of a reader's flow for the nth task that feeds it.
func (d *Dataflow) endOf(r reader, n int) Result {
	if r.stage == toOutput {
		return d.config.Results[r.output]
	}
	st := d.stages[r.stage]
	key := st.plan.Inputs[r.input].Key
	end := d.exchangeInto(r.stage, r.input, key, n)
	if combiner := newCombiner(st, d.worker != nil); combiner != nil {
		return &combiningExchange{combiner: combiner, rows: end, partials: d.exchangeInto(r.stage, operator.PartialInput, key, n)}
	}
	return end
}

func (d *Dataflow) exchangeInto(stage, input int, key tuple.Key, n int) Result {
	st, by := d.stages[stage], splitter{key: key, router: newRouter(&d.plan.Stages[stage], input), rows: make([][]int32, d.plan.Options.Shards)}
	if d.worker != nil {
		return &remoteExchange{splitter: by, sender: d.worker.sender, stage: stage, input: input, unsettles: len(st.unsettles[input]) > 0}
	}
	return &exchange{splitter: by, stage: st, input: input, first: n * len(st.shards) / d.config.Workers}
}

// Follows reports whether a rule holds.
func (d *Dataflow) Follows(rule rules.Set) bool { return d.config.Without.Follows(rule) }

// sourceProgress gives each source's, on one machine.
func (d *Dataflow) sourceProgress() map[plan.ID]timing.Progress {
	if d.worker != nil {
		return nil
	}
	d.reports = d.reports[:0]
	for _, s := range d.sources {
		for _, p := range s.partitions {
			d.reports = append(d.reports, p.report())
		}
	}
	progress, ended := map[plan.ID]timing.Progress{}, d.hasReadAll()
	for _, g := range d.groups {
		g.SetProgress(progress, d.reports, g.SilentFor(), ended)
	}
	return progress
}

// shardCount is the number of a stage's shards that are here.
func (d *Dataflow) shardCount() int {
	if d.worker != nil {
		return len(d.worker.slots)
	}
	return d.plan.Options.Shards
}

// Buffered is the number of records that wait for FlushMiniBatch.
func (d *Dataflow) Buffered() (records int) {
	for _, st := range d.stages {
		for _, s := range st.shards {
			records += s.operator.Buffered()
		}
	}
	return records
}

// FlushMiniBatch writes the net change that the epoch has made to the changing results. It goes
// straight before Commit.
func (d *Dataflow) FlushMiniBatch() error {
	d.raiseVersions()
	afterLookup := false
	for _, st := range d.stages {
		if st.lookup != nil && d.worker == nil {
			st.lookup.settled.Store(!d.isFilling(st.lookup))
			afterLookup = true
		}
		// The rows that a lookup has held go out now, and the time that they held back passes.
		if afterLookup {
			if err := st.advance(d.Pool, d.progressOf); err != nil {
				return err
			}
		}
		if !st.plan.Operator.Changing() {
			continue
		}
		// The tables must have caught up in an earlier epoch, or their last records are not in the state yet.
		mayFill := st.isReadyToFill()
		fills := mayFill && st.mayFill
		st.mayFill = mayFill
		if err := d.Pool.ForEach(len(st.shards), func(_, i int) error { return st.shards[i].flush(fills) }); err != nil {
			return err
		}
	}
	storeVersions(d)
	return nil
}

// NeedsCommit reports whether the state has outgrown its memory. Only what is committed
// can leave.
func (d *Dataflow) NeedsCommit() bool { return d.memory.isExceeded() }

// Filling reports whether a new reader is being filled, or a removed stage emptied, for which the
// next epoch should end at once.
func (d *Dataflow) Filling() bool {
	return d.isReadyToRelease() || slices.ContainsFunc(d.stages, (*stage).isReadyToFill)
}
