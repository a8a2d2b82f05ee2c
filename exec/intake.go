package exec

import (
	"slices"

	"github.com/zeebo/xxh3"

	"braid/column"
	"braid/exec/expr"
	"braid/planner"
	"braid/storage"
)

// Record is what a source's rows were decoded from. Its bytes must last until Flush.
type Record struct {
	// Value is nil for a table's tombstone, whose row has only its key.
	Key, Value, Headers []byte
	Offset              int64
	// Stamp is its timestamp in Unix milliseconds, or negative for none.
	Stamp int64
	// Delete is set for a database's delete, which is of the time DeletedAt unless
	// that is negative.
	Delete    bool
	DeletedAt int64
	// Order is set on a retry, to the place in time that a table's record first had.
	Order int64
	// Final is set for bytes that the source could not make a record of.
	Final bool
}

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
	// origins has an element for each row.
	origins []origin
	bytes   int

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
	Record
	event int
}

func (o *origin) removes() bool { return o.Delete || o.Value == nil }

// intakeRows is enough to give each shard a run of rows, and few enough to stay in
// the processor's cache.
const intakeRows = 2048

// Intake returns a worker's intake, set to take the records of a partition, which may
// be a file. One worker at a time has a partition, and it ends with Flush.
func (d *Dataflow) Intake(worker int, p *Partition, file string) (_ *Intake, err error) {
	s := p.source
	if s.intakes[worker] == nil {
		if s.intakes[worker], err = d.newIntake(s, worker); err != nil {
			return nil, err
		}
	}
	in := s.intakes[worker]
	in.partition, in.file = p, file
	return in, nil
}

// DecodedFields lists the indexes of the fields that a source's decoder fills.
func DecodedFields(source *planner.Source) (indexes []int) {
	for i := range source.Fields {
		if !slices.ContainsFunc(source.Derived, func(d planner.Derived) bool { return d.Field == i }) {
			indexes = append(indexes, i)
		}
	}
	return indexes
}

func (d *Dataflow) newIntake(s *source, worker int) (_ *Intake, err error) {
	in := &Intake{dataflow: d, source: s, Decoded: &column.Batch{}, computed: make([]*expr.Program, len(s.plan.Derived))}
	fields := s.plan.Fields
	if table := s.plan.Table; table != nil {
		fields = append(slices.Clip(fields), column.Field{Name: "deleted", Type: column.Of(column.Bool)})
		if table.DeleteWhen != nil {
			if in.deleteWhen, err = expr.Compile(table.DeleteWhen); err != nil {
				return nil, err
			}
		}
	}
	for i, derived := range s.plan.Derived {
		if derived.Value != nil {
			if in.computed[i], err = expr.Compile(derived.Value); err != nil {
				return nil, err
			}
		}
	}
	in.rows, in.kept = column.NewBatch(withTrailer(fields)), column.NewBatch(withTrailer(fields))
	for _, i := range DecodedFields(s.plan) {
		in.Decoded.Columns = append(in.Decoded.Columns, in.rows.Columns[i])
	}
	for _, r := range s.readers {
		f, err := newFlow(r, fields, d.endOf(r, worker), &letters{dataflow: d, intake: in})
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
func (in *Intake) Add(record *Record) error {
	if in.partition.summary.Deleted = 0; record.Delete {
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
	if in.bytes += len(record.Value); len(in.origins) < intakeRows && in.bytes < chunkBytes {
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
func (in *Intake) Reject(record *Record, event int, reason error) error {
	if err := in.noteGap(record); err != nil {
		return err
	}
	return in.reject(record, event, reason)
}

func (in *Intake) reject(record *Record, event int, reason error) error {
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
	return in.dataflow.setAside(in.source.index, letter, reason)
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
	if err := in.derive(); err != nil {
		return err
	}
	if err := in.fillTrailer(); err != nil {
		return err
	}
	rows := in.rows
	if len(in.accepted) < rows.Rows {
		in.kept.Reset()
		in.kept.Gather(rows, in.accepted)
		rows = in.kept
	}
	for i, f := range in.flows {
		if err := f.run(rows, &in.partition.summary.Flows[i]); err != nil {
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
