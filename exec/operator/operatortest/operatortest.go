// Package operatortest drives one operator through an Env, as a shard would. Its commits push
// state out of memory and start the operator again at random, so a test that compares the
// operator with a model covers those too.
package operatortest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/google/go-cmp/cmp"

	"braid/column"
	"braid/exec/nanos"
	"braid/exec/operator"
	"braid/exec/timing"
	"braid/exec/tuple"
	"braid/planner/plan"
	"braid/storage"
)

// Row has a value for each column: an int64, a bool, a string of bytes, or nil for NULL.
type Row struct {
	Values []any
	Time   int64
	// Late says that it was behind its partition's watermark.
	Late bool
}

// Int is a column of int64.
var Int = column.Field{Name: "n", Type: column.Of(column.Int64)}

// NewStage returns a stage whose inputs all have the same fields, of which the first is the key.
func NewStage(op plan.Operator, fields ...column.Field) *plan.Stage {
	stage := &plan.Stage{Name: op.Kind(), Operator: op}
	for _, name := range op.InputNames() {
		stage.Inputs = append(stage.Inputs, plan.Input{Name: name, Flows: []plan.Flow{{Columns: fields}}, Key: []int{0}})
	}
	return stage
}

// Seeds runs a subtest for each seed, so that -run can replay one.
func Seeds(t *testing.T, count uint64, test func(t *testing.T, random *rand.Rand)) {
	for seed := range count {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { test(t, rand.New(rand.NewPCG(seed, 0))) })
	}
}

// Key draws one of a few keys, or now and then NULL.
func Key(random *rand.Rand, keys int64) any {
	if random.IntN(20) == 0 {
		return nil
	}
	return random.Int64N(keys)
}

// Shard is an operator on a store in memory. It is also the operator's host.
type Shard struct {
	Operator operator.Operator
	Env      *operator.Env
	// Emitted has the rows that the operator has passed on, and Letters the values of each dead letter.
	Emitted []Row
	Letters [][]byte
	// Closed is Env.StageClosed.
	Closed atomic.Int64
	// Unsettled is the opposite of Env.Settled.
	Unsettled bool

	t      *testing.T
	random *rand.Rand
	stage  *plan.Stage
	inputs []operator.Input
	open   func(*operator.Env) (operator.Operator, error)
	state  *storage.Pipeline
	memory int
	// offset is that of the next row, and promised the last time that the output was said to have passed.
	offset, promised int64
	watermarks       []int64
}

// Open starts an operator with no state. Without inputs, each comes straight from a source.
func Open(t *testing.T, random *rand.Rand, stage *plan.Stage, open func(*operator.Env) (operator.Operator, error), inputs ...operator.Input) *Shard {
	if inputs == nil {
		inputs = make([]operator.Input, len(stage.Inputs))
	}
	s := &Shard{t: t, random: random, stage: stage, inputs: inputs, open: open, promised: nanos.Min}
	s.memory = []int{0, 1 << 30}[random.IntN(2)]
	for i := range inputs {
		if stage.Operator.KeepsRecords(i) {
			inputs[i].Table = table{}
		}
	}
	store, err := storage.OpenOn(vfs.NewMem(), "state")
	s.Must(err)
	t.Cleanup(func() { s.Must(store.Close()) })
	s.Must(store.CreatePipeline("p", nil))
	s.state, err = store.OpenPipeline("p")
	s.Must(err)
	s.start()
	return s
}

func (s *Shard) start() {
	var clock timing.Clock
	clock.SetTime(time.Date(2026, 1, 5, 10, 0, 0, 0, time.UTC))
	s.Env = &operator.Env{
		Stage: s.stage, Inputs: s.inputs, Host: s, Clock: &clock,
		Store: s.state.Task(storage.TaskID{}), Memory: s.memory, StageClosed: &s.Closed,
		Settled: func() bool { return !s.Unsettled },
	}
	var err error
	s.Operator, err = s.open(s.Env)
	s.Must(err)
}

// Must ends the test at an error.
func (s *Shard) Must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// Push gives the operator some rows of one input, as one batch. All rows are of one partition,
// and their offsets count up from zero.
func (s *Shard) Push(input int, rows ...Row) {
	s.t.Helper()
	s.push(input, s.stage.Inputs[input].Key, s.batchOf(input, rows))
}

// PushCombined is Push for the rows of a stage's only input, through its combiner.
func (s *Shard) PushCombined(combiner operator.Combiner, rows ...Row) {
	s.t.Helper()
	partials, rest, err := combiner.Combine(s.batchOf(0, rows))
	s.Must(err)
	s.push(operator.PartialInput, s.stage.Inputs[0].Key, partials)
	s.push(0, s.stage.Inputs[0].Key, rest)
}

func (s *Shard) push(input int, key tuple.Key, batch *column.Batch) {
	s.t.Helper()
	if batch == nil || batch.Rows == 0 {
		return
	}
	all := make([]int32, batch.Rows)
	for i := range all {
		all[i] = int32(i)
	}
	s.Must(s.Operator.Push(input, batch, all, key.Hash(nil, batch)))
}

func (s *Shard) batchOf(input int, rows []Row) *column.Batch {
	batch := column.NewBatch(tuple.WithSystem(s.stage.Inputs[input].Columns()))
	system := tuple.SystemOf(batch)
	for _, row := range rows {
		for c, value := range row.Values {
			appendValue(batch.Columns[c], value)
		}
		if row.Late {
			system.Late.Data = append(system.Late.Data, tuple.NoRecord...)
		}
		system.AppendOrder(tuple.Order{Time: row.Time, Offset: s.offset})
		s.offset++
	}
	batch.Rows = len(rows)
	return batch
}

func appendValue(v *column.Vector, value any) {
	switch value := value.(type) {
	case int64:
		v.AppendWord(value)
	case bool:
		v.AppendBool(value)
	case string:
		v.AppendBytes([]byte(value))
	default:
		v.AppendNull()
	}
}

func valueOf(v *column.Vector, row int) any {
	switch {
	case v.IsNull(row):
		return nil
	case v.Type.Kind == column.Bool:
		return v.Words[row] == 1
	case v.Type.Kind.InWords():
		return v.Words[row]
	}
	return string(v.Bytes(row))
}

// Advance moves each input's watermark.
func (s *Shard) Advance(watermarks ...int64) {
	s.t.Helper()
	var inputs []timing.Progress
	for _, t := range watermarks {
		inputs = append(inputs, timing.Progress{Watermark: t, EmitFrontier: t})
	}
	output, err := s.Env.Advance(s.Operator, inputs, false)
	s.Must(err)
	s.watermarks, s.promised = watermarks, output.Watermark
}

// Commit ends an epoch.
func (s *Shard) Commit() {
	s.t.Helper()
	s.Must(s.Operator.Flush())
	s.Must(s.Env.Emit())
	s.Must(s.Operator.Save())
	s.Env.SaveSummary()
	s.Must(s.state.Commit([]*storage.Task{s.Env.Store}))
	s.Operator.Shrink(s.memory)
	if s.random.IntN(3) > 0 {
		return
	}
	s.start()
	if s.watermarks != nil {
		s.Advance(s.watermarks...)
	}
}

// Play pushes each input's rows in their order, in turns and batches of random length. Between
// those it commits now and then, and advances to the lowest time that each input has yet to give,
// so that no row is late. It ends with every watermark at the end of time.
func (s *Shard) Play(inputs ...[]Row) {
	s.t.Helper()
	inputs = slices.Clone(inputs)
	for done := false; !done; {
		input := s.random.IntN(len(inputs))
		count := min(s.random.IntN(30), len(inputs[input]))
		s.Push(input, inputs[input][:count]...)
		inputs[input] = inputs[input][count:]

		watermarks := slices.Repeat([]int64{nanos.Max}, len(inputs))
		for i, rows := range inputs {
			for _, row := range rows {
				watermarks[i] = min(watermarks[i], row.Time)
			}
		}
		done = slices.Min(watermarks) == nanos.Max
		if done || s.random.IntN(2) == 0 {
			s.Advance(watermarks...)
			if done || s.random.IntN(2) == 0 {
				s.Commit()
			}
		}
	}
}

// Stats gives what the operator reports.
func (s *Shard) Stats() (stats operator.Stats) {
	s.Operator.Report(&stats)
	return stats
}

// Emit implements operator.Host. It fails the test at a row that a later stage would find late.
func (s *Shard) Emit(rows *column.Batch) error {
	tuple.CheckBatch(rows)
	system := tuple.SystemOf(rows)
	for i := range rows.Rows {
		row := Row{Time: system.Time.Words[i], Late: system.IsLate(i)}
		for _, v := range rows.Columns[:tuple.Width(rows)] {
			row.Values = append(row.Values, valueOf(v, i))
		}
		if row.Time < s.promised && !row.Late {
			s.t.Errorf("%v was written after the output's watermark had reached %d", row, s.promised)
		}
		s.Emitted = append(s.Emitted, row)
	}
	return nil
}

// Reject implements operator.Host.
func (s *Shard) Reject(_ tuple.Ref, _ []column.Field, _ error, values []byte) error {
	s.Letters = append(s.Letters, values)
	return nil
}

// Retrying implements operator.Host.
func (*Shard) Retrying() bool { return false }

// Expect compares the emitted rows with some others, in any order.
func (s *Shard) Expect(want []Row) {
	s.t.Helper()
	Compare(s.t, want, s.Emitted)
}

// Compare fails a test unless two lists have the same rows, in any order.
func Compare(t *testing.T, want, got []Row) {
	t.Helper()
	sorted := func(rows []Row) (lines []string) {
		for _, row := range rows {
			lines = append(lines, fmt.Sprint(row.Values, " at ", row.Time))
		}
		slices.Sort(lines)
		return lines
	}
	if !slices.Equal(sorted(want), sorted(got)) {
		t.Fatalf("rows (-want +got):\n%s", cmp.Diff(sorted(want), sorted(got)))
	}
}

// Current applies the emitted rows as changes, which end in _row and _deleted, and returns the
// values that are left. A change must retract exactly what its row had, or add a row that has nothing.
func (s *Shard) Current() (rows []Row) {
	s.t.Helper()
	current := map[any][]any{}
	for _, change := range s.Emitted {
		last := len(change.Values) - 2
		values, id, retracts := change.Values[:last], change.Values[last], change.Values[last+1] == true
		switch old, found := current[id]; {
		case retracts && found && slices.Equal(old, values):
			delete(current, id)
		case !retracts && !found:
			current[id] = values
		default:
			s.t.Fatalf("the change %v, retracting: %t, came to a row that had %v", values, retracts, old)
		}
	}
	for _, values := range current {
		rows = append(rows, Row{Values: values})
	}
	return rows
}

// table is a source that is read once.
type table struct{}

func (table) Plan() *plan.Source   { return &plan.Source{} }
func (table) Rereads() int         { return 0 }
func (table) MayBeRereading() bool { return false }
func (table) LoadedAt() int64      { return 0 }
