package exec

import (
	"slices"
	"sync"
	"sync/atomic"

	"braid/column"
	"braid/exec/operator"
	"braid/exec/shuffle"
	"braid/exec/timing"
	"braid/exec/tuple"
	"braid/planner/plan"
	"braid/storage"
)

// stage is a keyed operator, split into shards.
type stage struct {
	plan    *plan.Stage
	readers []reader
	// shards has those of a cluster's worker in the order of its slots.
	shards []*shard
	// output is the lowest of the shards' progress, as of the last advance.
	output  timing.Progress
	matches matchRate
	// closed is its shards' Env.StageClosed.
	closed atomic.Int64
	// isFedByStage is set if another stage pushes rows into it, with no shuffle between them.
	isFedByStage bool
	// reported takes the place of output in a cluster.
	reported shuffle.StageReport
	// keepsThrough is set if its rows reach an operator that needs Env.Through.
	keepsThrough bool
	// mayFill is what isReadyToFill said in the last epoch.
	mayFill bool
	// laterTables has the sources that its rows are looked up in further on.
	laterTables []int
	// lookup is set if a stream looks up a changing result in it. unsettles has, for each input, the
	// lookups whose result a row may change.
	lookup    *lookup
	unsettles [2][]*lookup
}

// shard is a task, and the host of its operator. Its lock is taken by whoever feeds it, and held
// while it feeds later stages, one reader after another. Rows only move to later stages, so the
// locks have an order, and no queue between stages can grow.
type shard struct {
	mu       sync.Mutex
	operator operator.Operator
	env      operator.Env
	dataflow *Dataflow
	stage    int
	// number is the shard's among all of its stage, and so that of its slot.
	number  int
	letters letters
	// output is the shard's progress as of the last advance.
	output timing.Progress
	// committed is its emit frontier as of the last commit of this run, or zero.
	committed int64
	// newest is the time of a recent row of the first input, or zero.
	newest int64
	// observed is set for a join of a stream, whose rows can go unmatched.
	observed bool
	// flows and readers have an element for each of the stage's readers.
	flows   []*flow
	readers []*operator.Reader
	// filling is set while the operator's rows are for one new reader alone.
	filling *fillStep
	growth  growth
	// wasFormat1 is set if its summary was stored in that format.
	wasFormat1 bool
}

func openStage(d *Dataflow, index int) error {
	st := &stage{plan: &d.plan.Stages[index], readers: d.readers[stageNode(index)], shards: make([]*shard, d.shardCount())}
	d.stages[index], st.laterTables = st, d.tablesAfter(st)
	st.lookup, st.unsettles = d.lookups[index], [...][]*lookup{d.unsettledBy(index, 0), d.unsettledBy(index, 1)}
	st.isFedByStage = d.worker == nil && slices.ContainsFunc(st.plan.Inputs, func(in plan.Input) bool {
		return slices.ContainsFunc(in.Flows, func(f plan.Flow) bool { return f.FromStage })
	})
	st.keepsThrough = slices.ContainsFunc(st.readers, func(r reader) bool {
		return r.stage != toOutput && r.input == 0 && (d.stages[r.stage].keepsThrough || d.stages[r.stage].shards[0].operator.NeedsThrough())
	})
	return ForEach(d.config.Workers, len(st.shards), func(_, place int) (err error) {
		st.shards[place], err = openShard(d, index, place)
		return err
	})
}

// openShard opens the shard at a place among those of its stage that are here.
func openShard(d *Dataflow, stage, place int) (_ *shard, err error) {
	st, state, number := d.stages[stage], d.stateAt(place), place
	if d.worker != nil {
		number = d.worker.slots[place].number
	}
	s := &shard{dataflow: d, stage: stage, number: number, letters: letters{dataflow: d, from: stageNode(stage)}}
	s.env = operator.Env{
		Stage: st.plan, Shard: number, Host: s, Clock: &d.Clock, Clustered: d.worker != nil, Without: d.config.Without, Databases: d.config.Databases,
		Store:  state.Task(storage.TaskID{Group: stageGroup(st.plan.ID), Index: uint32(number)}),
		Memory: d.memory.perShard(), StageClosed: &st.closed,
		Settled: s.isSettled, HoldsRows: st.looksUpFirst(),
	}
	s.env.Store.Loading = &d.memory.loading
	for side := range st.plan.Inputs {
		s.env.Inputs = append(s.env.Inputs, s.input(side))
	}
	for _, r := range st.readers {
		f, err := newFlow(r, st.plan.Columns(), d.endOf(r, place), &s.letters)
		if err != nil {
			return nil, err
		}
		s.flows = append(s.flows, f)
	}
	s.operator, err = openOperator(&s.env)
	if err != nil {
		return nil, err
	}
	s.env.Store.CloseReader() // it holds a block of each file that the logs were read from
	s.openReaders(place)
	s.openLacks()
	s.observed = len(st.plan.Inputs) == 2 && !st.plan.Operator.ReadsTable(0)
	return s, nil
}

// advance moves every shard to the progress of its inputs.
func (st *stage) advance(pool Pool, progressOf func(shard int, input *plan.Flow) timing.Progress) error {
	held := st.shards[0].dataflow.holdsTime() || st.awaitsLaterTable()
	err := pool.ForEach(len(st.shards), func(_, i int) (err error) {
		inputs := make([]timing.Progress, len(st.plan.Inputs))
		ofFlow := func(f *plan.Flow) timing.Progress {
			if held {
				return timing.NoProgress
			}
			return progressOf(i, f)
		}
		for side := range inputs {
			inputs[side] = timing.Union(st.plan.Inputs[side].Flows, ofFlow)
		}
		if st.lookup != nil {
			inputs[plan.LookedUpInput] = st.lookup.progress(ofFlow)
		}
		s := st.shards[i]
		s.env.HoldsRows = held
		s.output, err = s.env.Advance(s.operator, inputs, s.dataflow.maxState.makingRoom || s.dataflow.ShortOfDisk)
		s.env.Store.CloseReader()
		return err
	})
	st.output = st.shards[0].output
	for _, s := range st.shards {
		st.output.LowerTo(s.output)
	}
	st.watchMatchRate()
	return err
}

// push hands the operator some rows of a batch.
func (s *shard) push(input int, batch *column.Batch, rows []int32, hashes []uint64) error {
	if input == 0 {
		s.newest = tuple.SystemOf(batch).Time.Words[rows[len(rows)-1]]
	}
	if input < len(s.env.Summary.Lacks) {
		s.noteLack(input, batch, rows)
	}
	if s.observed {
		s.env.Observe(input, batch, rows, hashes)
	}
	st := s.dataflow.stages[s.stage]
	st.unsettle(input)
	if err := s.operator.Push(input, batch, rows, hashes); err != nil || !st.isFedByStage {
		return err
	}
	return s.keepWithinHeadroom()
}

// Emit implements operator.Host. The batch stays the operator's, and no flow changes it.
func (s *shard) Emit(rows *column.Batch) error {
	for i, r := range s.readers {
		if !s.admits(i, rows) {
			continue
		}
		if err := s.flows[i].run(rows, &r.FlowCounts); err != nil {
			s.blame(err, rows)
			return err
		}
	}
	return nil
}

// Reject implements operator.Host. The values of its letter begin with -1 less the stage's
// id, which tells them from those of a result's row.
func (s *shard) Reject(at tuple.Ref, fields []column.Field, reason error, values []byte) error {
	if values != nil {
		values = append(storage.AppendWord(nil, -1-int64(s.env.Stage.ID)), values...)
	}
	return s.letters.rejectWith(at, fields, reason, storage.DeadLetter{Values: values})
}

// Retrying implements operator.Host.
func (s *shard) Retrying() bool { return s.dataflow.Retrying }

// input describes one of the stage's inputs to its operator.
func (s *shard) input(side int) operator.Input {
	d := s.dataflow
	planned := &d.plan.Stages[s.stage]
	flows := planned.Inputs[side].Flows
	in := operator.Input{Layouts: d.config.History.Layouts(planned.ID, side), Unordered: isUnordered(flows), Delayed: d.isDelayed(flows), Sources: d.sourceIDs}
	for _, f := range flows {
		if planned.Operator.KeepsRecords(side) {
			in.Table = shardTable{s, f.From} // a table's records are never a union
		}
	}
	return in
}

// shardTable is a table's source as a shard sees it.
type shardTable struct {
	shard  *shard
	source int
}

func (t shardTable) Plan() *plan.Source { return &t.shard.dataflow.plan.Sources[t.source] }

func (t shardTable) Rereads() int { return t.shard.dataflow.config.History.RereadsOf(t.Plan().ID) }

// MayBeRereading allows for the shuffle, through which a record comes some time after it was read.
func (t shardTable) MayBeRereading() bool {
	d := t.shard.dataflow
	return d.sources[t.source].isRereading() || d.worker != nil && t.Rereads() > 0
}

func (t shardTable) LoadedAt() int64 {
	d := t.shard.dataflow
	if d.worker != nil {
		return d.worker.byNumber[t.shard.number].LoadedAt(t.Plan().ID)
	} else if partitions := d.sources[t.source].partitions; len(partitions) > 0 {
		return partitions[0].summary.LoadedAt
	}
	return 0
}
