package exec

import (
	"sync"

	"braid/column"
	"braid/planner"
	"braid/storage"
)

// stage is a keyed operator, split into shards.
type stage struct {
	plan *planner.Stage
	// shards has those of a cluster's worker in the order of its slots.
	shards []*shard
	// inputs and output are the progress as of the last advance.
	inputs []progress
	output progress
	// reported takes the place of output in a cluster.
	reported stageReport
}

// shard is a task. Its lock is taken by whoever feeds it, and held while it feeds
// later stages. Rows only move to later stages, so the locks have an order, and
// no queue between stages can grow.
type shard struct {
	mu       sync.Mutex
	operator operator
	dataflow *Dataflow
	stage    int
	// number is the shard's among all of its stage, and so that of its slot.
	number  int
	store   *storage.Task
	summary shardSummary
	letters letters
	// through says, in a cluster, which records' rows have all come in on the left.
	through frontier
	// out gathers the operator's rows for the flow that reads the stage.
	out  *column.Batch
	flow *flow
}

// shardSummary is what a shard stores beside its rows.
type shardSummary struct {
	// Watermarks has each input's, as of the last advance.
	Watermarks [2]int64
	Sides      [2]SideStats
	Duplicates int64 `json:",omitempty"`
	Flow       flowCounts
	Logs       [2]logSummary `json:",omitzero"`
	Table      tableSummary  `json:",omitzero"`
	Kept       keptSummary   `json:",omitzero"`
	Evicted    int64         `json:",omitempty"`
	// Rereads is the count that the table's source had when the table was last emptied.
	Rereads int `json:",omitempty"`
	// Retracted counts the old rows that a table's updates took back, and Version is,
	// in the last stage's first shard, the highest that a change has been given.
	Retracted, Version int64 `json:",omitempty"`
}

func (d *Dataflow) openStage(index int) (*stage, error) {
	plan := &d.plan.Stages[index]
	st := &stage{plan: plan, inputs: make([]progress, len(plan.Inputs))}
	fields := plan.Columns()
	reader := d.readersOf(index, true)[0]
	st.shards = make([]*shard, d.shardCount())
	return st, ForEach(d.config.Workers, len(st.shards), func(_, i int) (err error) {
		state, number := d.state, i
		if d.worker != nil {
			state, number = d.worker.slots[i].state, d.worker.slots[i].number
		}
		s := &shard{
			dataflow: d,
			stage:    index,
			number:   number,
			store:    state.Task(storage.TaskID{Group: firstStageGroup + uint16(index), Index: uint32(number)}),
			summary:  shardSummary{Watermarks: [2]int64{beforeAll, beforeAll}},
			letters:  letters{dataflow: d},
			out:      column.NewBatch(withTrailer(fields)),
		}
		st.shards[i] = s
		if err := s.store.LoadSummary(&s.summary); err != nil {
			return err
		}
		if s.flow, err = newFlow(reader, fields, d.endOf(reader, i), &s.letters); err != nil {
			return err
		}
		s.operator, err = openOperator(s, plan, fields)
		return err
	})
}

// shardCount is the number of a stage's shards that are here.
func (d *Dataflow) shardCount() int {
	if d.worker != nil {
		return len(d.worker.slots)
	}
	return d.plan.Options.Shards
}

// advance moves every shard to the progress in st.inputs.
func (st *stage) advance(workers int) error {
	st.output = outputOf(st.plan, st.inputs)
	return ForEach(workers, len(st.shards), func(_, i int) error { return st.shards[i].advance(st.inputs) })
}

func outputOf(plan *planner.Stage, inputs []progress) progress {
	left, right := inputs[0], inputs[len(inputs)-1]
	return progress{outputTime(plan, left.watermark, right.watermark), outputTime(plan, left.release, right.release)}
}

func (s *shard) advance(inputs []progress) error {
	for side, input := range inputs {
		s.summary.Watermarks[side] = input.watermark
	}
	if err := s.operator.advance(inputs); err != nil {
		return err
	}
	return s.flush()
}

func (s *shard) packerOf(input int) *packer {
	return newPacker(&s.dataflow.plan.Stages[s.stage].Inputs[input], s.dataflow.config.History.Layouts(s.stage, input))
}

// flushIfFull passes on the rows written, once there are enough.
func (s *shard) flushIfFull() error {
	if s.out.Rows < chunkRows && s.out.Size() < chunkBytes {
		return nil
	}
	return s.flush()
}

func (s *shard) flush() error {
	if s.out.Rows == 0 {
		return nil
	}
	defer s.out.Reset()
	return s.flow.run(s.out, &s.summary.Flow)
}

// splitter finds the shard of each row of a batch.
type splitter struct {
	key    key
	hashes []uint64
	// rows has a list for each shard.
	rows [][]int32
}

func (x *splitter) split(batch *column.Batch) [][]int32 {
	x.hashes = x.key.hash(x.hashes, batch)
	for i := range x.rows {
		x.rows[i] = x.rows[i][:0]
	}
	for row, hash := range x.hashes {
		i := shardOf(hash, len(x.rows))
		x.rows[i] = append(x.rows[i], int32(row))
	}
	return x.rows
}

// exchange splits batches by key among a stage's shards, and runs each shard on
// its rows. Every feeding task has its own.
type exchange struct {
	splitter
	stage *stage
	input int
	// first differs between feeders, so that they seldom want the same shard.
	first int
}

func (x *exchange) Append(batch *column.Batch, _ func(int, error)) error {
	shards := x.stage.shards
	x.split(batch)
	// A busy shard is passed over on the first round, and waited for on the second.
	for _, wait := range [...]bool{false, true} {
		for n := range shards {
			i := (x.first + n) % len(shards)
			if len(x.rows[i]) == 0 {
				continue
			}
			if wait {
				shards[i].mu.Lock()
			} else if !shards[i].mu.TryLock() {
				continue
			}
			if err := x.pushAndUnlock(i, batch); err != nil {
				return err
			}
		}
	}
	return nil
}

func (x *exchange) pushAndUnlock(i int, batch *column.Batch) error {
	s, rows := x.stage.shards[i], x.rows[i]
	defer s.mu.Unlock()
	x.rows[i] = rows[:0]
	return s.operator.push(x.input, batch, rows, x.hashes)
}
