package exec

import (
	"slices"

	"github.com/zeebo/xxh3"

	"braid/column"
	"braid/exec/expr"
	"braid/exec/feed"
	"braid/exec/tuple"
	"braid/storage"
)

// Intake takes one source's records on one worker. The caller decodes each record
// into Decoded and then calls Add, or else calls Skip or Reject. Intake gives the rows
// their other columns and their time, and runs them through the stages in batches.
type Intake struct {
	// Decoded has the source's fields that are not derived. It shares its vectors with rows.
	Decoded *column.Batch
	rows    *column.Batch

	dataflow  *Dataflow
	source    *source
	partition *Partition
	// file is the partition's, or empty for a topic.
	file  string
	flows []*flow
	// only is set on the retry of a row that one target has refused.
	only *flow
	// origins has an element for each row.
	origins []origin
	bytes   int
	steady  steadyRows

	computed   []*expr.Program
	deleteWhen *expr.Program
	failures   expr.Failures
	// accepted lists the rows that were not rejected, and kept holds them.
	accepted []int32
	kept     *column.Batch
}

// origin is a row's record, and its place among that record's rows: from 1 where there
// are several, else 0.
type origin struct {
	feed.Record
	event int
}

func (o *origin) removes() bool { return o.Delete || o.Value == nil || o.Tombstone }

// intakeRows is enough to give each shard a run of rows, and few enough to stay in
// the processor's cache.
const intakeRows = 2048

func newIntake(s *source, worker int) (_ *Intake, err error) {
	d := s.dataflow
	in := &Intake{dataflow: d, source: s, Decoded: &column.Batch{}, computed: make([]*expr.Program, len(s.plan.Derived))}
	fields := s.plan.Fields
	if table := s.plan.Table; table != nil {
		fields = append(slices.Clip(fields), column.Field{Name: "deleted", Type: column.Of(column.Bool)})
		if table.DeleteWhen != nil {
			in.deleteWhen, err = d.config.Databases.Compile(table.DeleteWhen)
			if err != nil {
				return nil, err
			}
		}
	}
	for i, derived := range s.plan.Derived {
		if derived.Value != nil {
			in.computed[i], err = d.config.Databases.Compile(derived.Value)
			if err != nil {
				return nil, err
			}
		}
	}
	in.rows, in.kept = column.NewBatch(tuple.WithSystem(fields)), column.NewBatch(tuple.WithSystem(fields))
	for _, i := range feed.DecodedFields(s.plan) {
		in.Decoded.Columns = append(in.Decoded.Columns, in.rows.Columns[i])
	}
	for _, r := range s.readers {
		f, err := newFlow(r, fields, d.endOf(r, worker), &letters{dataflow: d, from: sourceNode(s.index), intake: in})
		if err != nil {
			return nil, err
		}
		in.flows = append(in.flows, f)
	}
	return in, nil
}

// Pending is the number of rows in Decoded that Add has taken. Any after them are the
// last record's.
func (in *Intake) Pending() int { return len(in.origins) }

// Add takes the rows that a record has just given.
func (in *Intake) Add(record *feed.Record) error {
	in.partition.summary.Deleted = 0
	if record.Delete {
		in.partition.summary.Deleted = keyHash(record.Key)
	}
	if in.Decoded.Rows == len(in.origins)+1 {
		// Filling it in place spares a second copy.
		in.origins = slices.Grow(in.origins, 1)[:in.Decoded.Rows]
		o := &in.origins[len(in.origins)-1]
		o.Record, o.event = *record, 0
	}
	for event := 1; len(in.origins) < in.Decoded.Rows; event++ {
		in.origins = append(in.origins, origin{*record, event})
	}
	in.bytes += len(record.Value)
	if len(in.origins) < intakeRows && in.bytes < tuple.ChunkBytes {
		return nil
	}
	return in.Flush()
}

func keyHash(key []byte) uint64 { return xxh3.Hash(key) | 1 }

// FollowsDelete reports whether the partition's last record was a database's delete of
// a key, or one that had no key to tell by.
func (in *Intake) FollowsDelete(key []byte) bool {
	deleted := in.partition.summary.Deleted
	return deleted == keyHash(key) || deleted == keyHash(nil)
}

// Skip counts a record that holds no row for this source, and drops any that it gave.
func (in *Intake) Skip() {
	in.Decoded.Truncate(len(in.origins))
	in.partition.summary.Deleted = 0
	in.partition.summary.Read++
	in.partition.summary.Skipped++
}

// Reject sets aside a record that could not be decoded, and drops any row that it gave.
// event is zero, but on the retry of one of a record's rows.
func (in *Intake) Reject(record *feed.Record, event int, reason error) error {
	if err := in.partition.changes.NoteRejected(record); err != nil {
		return err
	}
	return in.reject(record, event, reason)
}

func (in *Intake) reject(record *feed.Record, event int, reason error) error {
	in.Decoded.Truncate(len(in.origins))
	o := origin{*record, event}
	if in.source.isCurrentTable() {
		// The record keeps its place among the others, for a retry.
		if err := in.Flush(); err != nil {
			return err
		}
		in.place(&o)
	}
	in.partition.summary.Deleted = 0
	in.partition.summary.Read++
	return in.setAside(&o, reason)
}

func (in *Intake) setAside(o *origin, reason error) error {
	in.partition.summary.Rejected++
	letter := in.letterOf(o)
	if !o.Final {
		letter.Retry = storage.RetryRecord
	}
	if in.only != nil {
		letter.Output, letter.Flow = uint16(in.dataflow.plan.Outputs[in.only.reader.output].ID), in.only.reader.id
		in.countForOthers(-1)
	}
	return in.source.setAside(letter, reason)
}

func (in *Intake) letterOf(o *origin) storage.DeadLetter {
	return storage.DeadLetter{
		File: in.file, Partition: in.partition.id, Offset: o.Offset, Event: o.event,
		Record: o.Value, Key: o.Key, Headers: o.Headers, Stamp: o.Stamp, Order: o.Order,
	}
}

// Flush runs the rows added so far.
func (in *Intake) Flush() error {
	if len(in.origins) == 0 {
		return nil
	}
	defer in.reset()
	in.rows.Rows = len(in.origins)
	in.partition.summary.Read += int64(in.rows.Rows)
	in.failures.Reset()
	in.keepUnits()
	in.Decoded.DrainMends(&in.partition.summary.Mended)
	if err := in.derive(); err != nil {
		return err
	}
	arrival := in.partition.time.BeginArrival()
	if err := in.fillTrailer(); err != nil {
		return err
	}
	in.noteArrivals(&arrival)
	in.noteOrder()
	if in.source.plan.IsDiffed() && in.only == nil {
		if err := in.dropUnchanged(); err != nil {
			return err
		}
	}
	rows := in.rows
	if len(in.accepted) < rows.Rows {
		in.kept.Reset()
		in.kept.Gather(rows, in.accepted)
		rows = in.kept
	}
	return in.run(rows)
}

// run takes whole rows through the flows.
func (in *Intake) run(rows *column.Batch) error {
	for i, f := range in.flows {
		if in.only != nil && f != in.only {
			continue
		}
		if err := f.run(rows, &in.partition.readers[i].FlowCounts); err != nil {
			return err
		}
	}
	return nil
}

func (in *Intake) reset() {
	in.rows.Reset()
	clear(in.origins)
	in.origins, in.Decoded.Rows, in.bytes = in.origins[:0], 0, 0
}
