package exec

import (
	"encoding/json"
	"errors"
	"slices"
	"time"

	"braid/column"
	"braid/storage"
)

// letters makes dead letters of the rows that a task cannot pass on.
type letters struct {
	dataflow *Dataflow
	// records is what the task's rows were just decoded from, or nil in a stage.
	records *records
}

// reject sets aside a row whose columns are fields.
func (l *letters) reject(at ref, fields []column.Field, reason error) error {
	t := trailerOf(at.batch)
	source, partition := splitOrigin(t.origin.Words[at.row])
	letter := storage.DeadLetter{Partition: partition, Offset: t.offset.Words[at.row]}
	if l.records != nil {
		i, _ := slices.BinarySearch(l.records.offsets, letter.Offset)
		letter.Record = l.records.values[i]
	} else {
		letter.Record = t.late.Bytes(at.row)
		letter.Row = rowJSON(at, fields)
	}
	return l.dataflow.setAside(source, letter, reason)
}

// errLate marks the reasons that are no fault in the row itself.
var errLate = errors.New("late")

// setAside stores a dead letter, or fails where its source asks for that.
func (d *Dataflow) setAside(source int, letter storage.DeadLetter, reason error) error {
	plan := &d.plan.Sources[source]
	letter.Time, letter.Source, letter.Reason = time.Unix(0, d.now), plan.Name, reason.Error()
	if plan.FailOnError && !errors.Is(reason, errLate) {
		return &RejectedError{Letter: letter}
	}
	if d.config.OnDeadLetter != nil {
		d.config.OnDeadLetter(letter)
	}
	return d.state.AddDeadLetter(letter)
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
		name, _ := json.Marshal(field.Name) // a string always marshals
		text = at.batch.Columns[i].AppendJSON(append(append(text, name...), ':'), at.row)
	}
	return append(text, '}')
}
