package pipeline

import (
	"cmp"
	"errors"
	"fmt"
	"sync/atomic"

	"braid/column"
	"braid/connectors"
	"braid/exec"
	"braid/exec/feed"
	"braid/planner/plan"
	"braid/storage"
)

// reader is one source of a run, and decodes its records.
type reader struct {
	inputs *inputs
	// index is the source's place in the plan.
	index  int
	plan   *plan.Source
	source connectors.Source
	// positions is where each partition's next record is.
	positions map[int32]connectors.Position
	// decoders has one for each worker, made when it is first needed.
	decoders   []connectors.Decoder
	newDecoder func() connectors.Decoder
	// wholeRecords is set where the decoders are connectors.RecordDecoders.
	wholeRecords bool
	// gaveRows is set once a record of this run has given a row.
	gaveRows atomic.Bool
	// unseen outlasts the decoders that it is gathered from. hasUnseen is set once one has said.
	unseen    []connectors.UnseenField
	hasUnseen bool
	// barrier is for a stream that is joined to a table with no WATERMARK.
	barrier tableBarrier
	// compaction is for a table that is read from a topic.
	compaction compactionWatch
	// schemas is nil unless the source's schema can change.
	schemas *schemaWatch
}

func newReader(in *inputs, index int) *reader {
	source := &in.Plan.Sources[index]
	r := &reader{inputs: in, index: index, plan: source, decoders: make([]connectors.Decoder, in.Config.Workers), wholeRecords: source.ReadsWholeRecords()}
	r.compaction.reader, r.schemas = r, newSchemaWatch(in.env, source)
	return r
}

// fileOf names the file at a position, or is empty for a source that has none.
func (r *reader) fileOf(at connectors.Position) string {
	if !r.plan.Origin.Files {
		return ""
	}
	return cmp.Or(at.File, r.plan.Origin.Name)
}

// decodeChunk takes a chunk through the dataflow.
func (r *reader) decodeChunk(worker int, w *work) error {
	if len(w.chunk.Records) == 0 {
		return nil
	}
	intake, err := r.inputs.dataflow.Intake(worker, w.partition, r.fileOf(w.chunk.Next))
	if err != nil {
		return err
	}
	for i := range w.chunk.Records {
		if err := r.take(worker, intake, &w.chunk.Records[i], nil); err != nil {
			return err
		}
	}
	return intake.Flush()
}

// takeLetter reads the record of a dead letter again.
func (r *reader) takeLetter(letter *storage.DeadLetter) error {
	dataflow := r.inputs.dataflow
	intake, err := dataflow.Intake(0, dataflow.Partition(r.index, letter.Partition), letter.File)
	if err != nil {
		return err
	}
	intake.Reopen(letter)
	record := connectors.Record{Key: letter.Key, Value: letter.Record, Headers: letter.Headers, Offset: letter.Offset, Time: letter.Stamp}
	if err := r.take(0, intake, &record, letter); err != nil {
		return err
	}
	return intake.Flush()
}

// take decodes a record into an intake. On a retry, its letter may want only one of the
// record's rows.
func (r *reader) take(worker int, intake *exec.Intake, record *connectors.Record, retried *storage.DeadLetter) error {
	if r.decoders[worker] == nil {
		r.decoders[worker] = r.newDecoder()
	}
	decoder := r.decoders[worker]
	var taken feed.Record // a literal would be built, and then copied
	taken.Key, taken.Value, taken.Headers = record.Key, record.Value, record.Headers
	taken.Offset, taken.Stamp = record.Offset, record.Time
	taken.Final = record.Fault != nil
	event := 0
	if retried != nil {
		event, taken.Order = retried.Event, retried.Order
	}
	if record.Value == nil && (r.plan.Table == nil || retried == nil && intake.FollowsDelete(record.Key)) {
		intake.Skip()
		return nil
	}
	if record.Mends != 0 {
		intake.Decoded.Mend(record.Mends)
	}
	var change *column.Change
	reason := record.Fault
	if reason == nil {
		change, reason = r.decode(decoder, intake, record)
	}
	if reason != nil {
		var err error
		change, reason, err = r.awaitSchema(decoder, intake, record, reason)
		if err != nil {
			return err
		} else if reason != nil {
			return intake.Reject(&taken, event, reason)
		}
	}

	if change != nil && change.Op == column.Truncate {
		return r.takeTruncate(intake, &taken, change)
	}
	rows := intake.Decoded.Rows - intake.Pending()
	if rows == 0 || event > rows {
		intake.Skip()
		return nil
	}
	if record.Value != nil && !r.gaveRows.Load() {
		r.gaveRows.Store(true)
	}
	if event > 0 {
		return intake.KeepOnly(&taken, event)
	} else if change == nil {
		return intake.Add(&taken)
	}
	return r.takeChange(intake, &taken, change, retried != nil)
}

// decode gives no change for the plain rows of a stream.
func (r *reader) decode(decoder connectors.Decoder, intake *exec.Intake, record *connectors.Record) (*column.Change, error) {
	if r.wholeRecords {
		return decoder.(connectors.RecordDecoder).DecodeRecord(record, intake.Decoded)
	}
	return nil, decoder.Decode(record.Value, intake.Decoded)
}

// awaitSchema sorts a decoder's error. It decodes again for as long as the registry is
// out of reach, and gives either what is wrong with the record or what stops the pipeline.
func (r *reader) awaitSchema(decoder connectors.Decoder, intake *exec.Intake, record *connectors.Record, first error) (change *column.Change, reason, err error) {
	in, reason := r.inputs, first
	if errors.Is(reason, connectors.ErrRetryable) {
		in.stalled.Store(true)
		reason = in.Monitor.Retry(in.reading, r.plan.Name+"'s schemas", func() (err error) {
			change, err = r.decode(decoder, intake, record)
			return err
		})
	}
	switch {
	case isNewColumns(reason), reason != nil && in.reading.Err() != nil && errors.Is(reason, in.reading.Err()):
		return nil, nil, reason
	case errors.Is(reason, connectors.ErrMisconfigured):
		// Rows have moved by now, so this is a failure while running.
		return nil, nil, fmt.Errorf("%s, offset %d: %s", r.plan.Name, record.Offset, reason.Error())
	}
	return change, reason, nil
}

// takeChange hands an intake the rows that a whole record has given.
func (r *reader) takeChange(intake *exec.Intake, record *feed.Record, change *column.Change, retried bool) error {
	if change.Op == column.Tombstone && !retried && intake.FollowsDelete(record.Key) {
		intake.Skip()
		return nil
	}
	return intake.AddChange(record, change)
}

func (r *reader) takeTruncate(intake *exec.Intake, record *feed.Record, change *column.Change) error {
	switch {
	case r.plan.Format.ApplyTruncates:
		intake.AddTruncate(record, change.Log)
	case r.plan.Format.SkipTruncates:
		intake.Skip()
	default:
		return fmt.Errorf("%s, offset %d: the source table was truncated; set on_truncate = 'empty' to delete its rows or 'skip' to keep them, or start past this record",
			r.plan.Name, record.Offset)
	}
	return nil
}
