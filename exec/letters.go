package exec

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"time"

	"braid/column"
	"braid/planner"
	"braid/storage"
)

// letters makes dead letters of the rows that a task cannot pass on.
type letters struct {
	dataflow *Dataflow
	// intake has the records of the task's rows, or is nil in a stage.
	intake *Intake
}

// reject sets aside a row whose columns are fields. One that the target has refused
// keeps its values, for a retry.
func (l *letters) reject(at ref, fields []column.Field, reason error, refused bool) error {
	t := trailerOf(at.batch)
	source, partition, event := splitOrigin(t.origin.Words[at.row])
	if source >= len(l.dataflow.sources) {
		return errPackedRow
	}
	letter := storage.DeadLetter{Partition: partition, Offset: t.offset.Words[at.row], Event: event, Stamp: -1}
	if l.intake != nil {
		i, _ := slices.BinarySearchFunc(l.intake.origins, letter.Offset, func(o origin, offset int64) int { return cmp.Compare(o.Offset, offset) })
		letter = l.intake.letterOf(&origin{l.intake.origins[i].Record, event})
	} else if record := t.late.Bytes(at.row); len(record) > 0 && !bytes.Equal(record, noRecord) {
		letter.Record = record
	}
	if l.intake == nil || event > 0 {
		letter.Row = rowJSON(at, fields)
	}
	if refused {
		letter.Retry, letter.Values = storage.RetryResult, storage.AppendWord(nil, int64(len(l.dataflow.config.History.Output)))
		for _, v := range at.batch.Columns[:len(fields)] {
			letter.Values = storage.AppendValue(letter.Values, v, at.row)
		}
	}
	return l.dataflow.setAside(source, letter, reason)
}

// errLate marks the reasons that are no fault in the row itself.
var errLate = errors.New("late")

// setAside stores a dead letter, or fails where its source asks for that.
func (d *Dataflow) setAside(source int, letter storage.DeadLetter, reason error) error {
	plan := &d.plan.Sources[source]
	letter.Time, letter.Source, letter.SourceIndex, letter.Reason = time.Unix(0, d.wall), plan.Name, source, reason.Error()
	if errors.Is(reason, errLate) {
		letter.Retry = storage.NoRetry
	} else if plan.FailOnError && !d.Retrying {
		return &RejectedError{Letter: letter}
	}
	if d.config.OnDeadLetter != nil {
		if err := d.config.OnDeadLetter(letter); err != nil {
			return err
		}
	}
	return d.stateOf(source, letter.Partition).AddDeadLetter(letter)
}

// RejectedError stops a pipeline at a bad record of a source with on_error = 'fail'.
type RejectedError struct {
	Letter storage.DeadLetter
}

func (e *RejectedError) Error() string { return e.Letter.Reason }

func rowJSON(at ref, fields []column.Field) []byte {
	text := []byte{'{'}
	for i, field := range fields {
		if i > 0 {
			text = append(text, ',')
		}
		text = at.batch.Columns[i].AppendJSON(append(column.AppendJSONString(text, []byte(field.Name)), ':'), at.row)
	}
	return append(text, '}')
}

// Reopen takes a letter's record out of the counts, since it is about to be read again.
func (in *Intake) Reopen() {
	in.partition.summary.Read--
	in.partition.summary.Rejected--
}

// KeepOnly drops all but one of the rows that a record has just given, counted from 1,
// and takes that one. It is the first record since a Flush.
func (in *Intake) KeepOnly(record *Record, event int) error {
	one := &column.Batch{}
	for _, v := range in.Decoded.Columns {
		one.Columns = append(one.Columns, column.NewVector(v.Type))
	}
	one.AppendRange(in.Decoded, event-1, event)
	in.Decoded.Reset()
	in.Decoded.AppendRange(one, 0, 1)
	in.origins = append(in.origins, origin{*record, event})
	return in.Flush()
}

// RetryResult offers a row that the target refused to it again, and reports whether
// it was taken.
func (d *Dataflow) RetryResult(letter *storage.DeadLetter) (taken bool, err error) {
	row := column.NewBatch(column.Types(d.plan.Output.Columns))
	result := newPacker(&planner.Input{Flow: d.plan.Output}, d.config.History.Output)
	if result.unpack(letter.Values, row.Columns) == nil {
		return false, errPackedRow
	}
	row.Rows, taken = 1, true
	if err := d.config.Result.Append(row, func(int, error) { taken = false }); err != nil || !taken {
		return false, err
	}
	// Only the sum over a flow's tasks is ever shown, so any task's counts will do.
	output := d.plan.Output
	var counts *flowCounts
	if output.FromStage {
		counts = &d.stages[output.From].shards[0].summary.Flow
	} else {
		counts = &d.Partition(output.From, letter.Partition).summary.Flows[0]
	}
	counts.add(flowCounts{Passed: 1, Rejected: -1})
	return true, nil
}
