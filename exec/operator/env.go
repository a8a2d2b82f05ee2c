package operator

import (
	"bytes"
	"errors"
	"sync/atomic"

	"braid/column"
	"braid/exec/expr"
	"braid/exec/nanos"
	"braid/exec/rules"
	"braid/exec/state"
	"braid/exec/timing"
	"braid/exec/tuple"
	"braid/planner/plan"
	"braid/storage"
)

// Env is all that an operator has of the world around it. Its rows take no call through an
// interface until a chunk of them is emitted.
type Env struct {
	Stage  *plan.Stage
	Inputs []Input
	Host   Host
	Clock  *timing.Clock
	// Databases compiles its expressions.
	Databases expr.Databases
	// Shard is its number among all of the stage's.
	Shard int
	// Store is the shard's part of the state.
	Store *storage.Task
	// Memory is what the shard can count on as it opens.
	Memory int
	// StageClosed is shared by a stage's shards and combiners. Rows before that time may be too late.
	StageClosed *atomic.Int64
	// Clustered is set where rows come through a shuffle, some time after they were read.
	Clustered bool
	// Through says, in a cluster, which records' rows have all come in on the first input.
	Through tuple.Frontier
	// FilledTo is set for a Flush while a new reader is being filled. That has had the keys before
	// it, and BeginKey clears it at the first other.
	FilledTo *tuple.Digest
	// Settled is for a stream's lookup in a changing result. It reports whether that input has had the
	// whole effect of every row that has been read. The operator sets AwaitsChanges while it waits for that.
	Settled       func() bool
	AwaitsChanges bool
	// HoldsRows is set while a table's records must not end the wait of any row, since a later lookup's
	// table has yet to catch up. Time stands still meanwhile.
	HoldsRows bool
	// Without is for the simulation.
	Without rules.Set

	// The rest is set by Open.

	// Out gathers the operator's rows: the stage's columns, and the system columns.
	Out     *column.Batch
	Summary Summary
	// GivenUp has, for each input, the times for which no more of its rows are expected.
	GivenUp [2]givenUp
	// stored is the operator's own summary, which embeds Summary.
	stored any
}

// Input says where an input's rows come from.
type Input struct {
	// Layouts are those of the rows that earlier plans stored.
	Layouts []plan.Layout
	// Unordered is set if rows do not come in the order of their records, as from a stage's shards.
	// Delayed is set if some earlier stage holds them back.
	Unordered, Delayed bool
	// Sources lists the plan's. A row from before a change may be of another.
	Sources []plan.ID
	// Table is set for an input whose records the operator keeps.
	Table Table
}

// Table is the source of a table's records.
type Table interface {
	Plan() *plan.Source
	// Rereads counts the changes of plan that have had it read again.
	Rereads() int
	// MayBeRereading reports whether a record may be one that the operator has had before.
	MayBeRereading() bool
	// LoadedAt is, for a refreshed table, the time of the last reading that replaced all its rows, and else zero.
	LoadedAt() int64
}

// Host takes what an operator writes.
type Host interface {
	// Emit passes rows on. They are stale once it returns.
	Emit(rows *column.Batch) error
	// Reject makes a dead letter of a row. A retry hands values, unless nil, to Operator.Retry.
	Reject(at tuple.Ref, fields []column.Field, reason error, values []byte) error
	// Retrying reports whether the rows at hand are from dead letters that are tried again.
	Retrying() bool
}

// Summary is what every shard stores beside its rows.
type Summary struct {
	// Watermarks has each input's, as of the last advance.
	Watermarks [2]int64
	Sides      [2]SideStats
	// Evidence is for a join of a stream.
	Evidence [2]Evidence `json:",omitzero"`
	// Flow counts what the operator itself has rejected and mended, and Readers has an entry for
	// each flow that reads the stage, by its id.
	Flow    FlowCounts
	Readers map[string]*Reader `json:",omitempty"`
	Evicted int64              `json:",omitempty"`
	// GivenUp is the highest time of each of Env.GivenUp, or zero.
	GivenUp [2]int64 `json:",omitzero"`
	Gaps    []Gap    `json:",omitempty"`
	// Lacks has, for each input of a join that a change has added, the time up to which its rows
	// may miss their pairs.
	Lacks []int64 `json:",omitempty"`
	// Versions has, for the changing outputs that read the stage, the highest that each has given
	// a change. Version is that of format 1's only output.
	Versions map[plan.ID]int64 `json:",omitempty"`
	Version  int64             `json:",omitempty"`
}

// Open is an operator's first call. It loads the shard's summary into stored: a pointer to a
// struct that embeds &e.Summary, and has whatever else the operator wants to keep, such as its
// counts. Each commit stores that as JSON.
func (e *Env) Open(stored any) error {
	e.Out, e.stored = column.NewBatch(tuple.WithSystem(e.Stage.Columns())), stored
	e.Summary = Summary{Watermarks: [2]int64{nanos.Min, nanos.Min}}
	err := e.Store.LoadSummary(stored)
	for input := range e.GivenUp {
		e.GivenUp[input].open(&e.Summary.GivenUp[input])
	}
	return err
}

// SaveSummary adds the summary to the store's writes.
func (e *Env) SaveSummary() { e.Store.SaveSummary(e.stored) }

// NewPacker returns a packer for the rows of an input.
func (e *Env) NewPacker(input int) *state.Packer {
	return state.NewPacker(&e.Stage.Inputs[input], e.Inputs[input].Layouts)
}

// OpenLog loads one of the shard's row logs.
func (e *Env) OpenLog(number int, summary *state.LogSummary, packer *state.Packer, dueAt func(int64) int64) (*state.Log, error) {
	return state.OpenLog(e.Store.Log(uint8(number)), summary, packer, e.Memory, dueAt)
}

// EvictFrom has closeRow called on the oldest rows of a log, and counts them.
func (e *Env) EvictFrom(log *state.Log, share float64, closeRow func(state.Row) error) error {
	rows, err := log.Evict(share, closeRow)
	e.Summary.Evicted += rows
	return err
}

// EmitIfFull passes on the rows of Out, once there are enough.
func (e *Env) EmitIfFull() error {
	if e.Out.Rows < tuple.ChunkRows && e.Out.Size() < tuple.ChunkBytes {
		return nil
	}
	return e.Emit()
}

// Emit passes on the rows of Out.
func (e *Env) Emit() error {
	if e.Out.Rows == 0 {
		return nil
	}
	defer e.Out.Reset()
	return e.Host.Emit(e.Out)
}

// BeginKey goes before a changing operator writes the changes of a key. Keys come in the order of
// their digests, and no batch may hold some from each side of FilledTo.
func (e *Env) BeginKey(key *tuple.Digest) error {
	if e.FilledTo == nil {
		return nil
	}
	return e.checkFilledTo(key)
}

func (e *Env) checkFilledTo(key *tuple.Digest) error {
	if bytes.Compare(key[:], e.FilledTo[:]) < 0 {
		return nil
	}
	defer func() { e.FilledTo = nil }()
	return e.Emit()
}

// Reject makes a dead letter of a row that the operator would have written, and counts it.
func (e *Env) Reject(at tuple.Ref, fields []column.Field, reason error) error {
	return e.RejectForRetry(at, fields, reason, nil)
}

// RejectForRetry is Reject for a row that Operator.Retry can write from some values.
func (e *Env) RejectForRetry(at tuple.Ref, fields []column.Field, reason error, values []byte) error {
	e.Summary.Flow.In++
	e.Summary.Flow.Rejected++
	return e.Host.Reject(at, fields, reason, values)
}

// EmitRetried passes on the row of such a letter, which then counts as rejected no longer.
func (e *Env) EmitRetried(row *column.Batch) error {
	e.Summary.Flow.In--
	e.Summary.Flow.Rejected--
	return e.Host.Emit(row)
}

// Advance moves an operator to the progress of its inputs, and returns that of its output. With
// trustGuesses, a guess frees state as a watermark does.
func (e *Env) Advance(op Operator, inputs []timing.Progress, trustGuesses bool) (timing.Progress, error) {
	op.HoldBack(inputs)
	for i := range inputs {
		in := &inputs[i]
		if trustGuesses && !in.Ended {
			in.Watermark = in.EmitFrontier
		}
		// A shard can be ahead of what it hears: after it has made room, or in a cluster's new generation.
		in.Watermark = max(in.Watermark, e.Summary.Watermarks[i])
		in.EmitFrontier, e.Summary.Watermarks[i] = max(in.EmitFrontier, in.Watermark), in.Watermark
	}
	first, last := inputs[0], inputs[len(inputs)-1]
	output := first
	output.Watermark = op.OutputTime(first.Watermark, last.Watermark)
	output.EmitFrontier = op.OutputTime(first.EmitFrontier, last.EmitFrontier)
	if err := op.Advance(inputs); err != nil {
		return output, err
	}
	return output, e.Emit()
}

// ErrLate marks the reasons that are no fault in the row itself.
var ErrLate = errors.New("late")
