package exec

import (
	"fmt"
	"math"

	"braid/column"
	"braid/exec/expr"
	"braid/planner"
	"braid/storage"
)

// Intake takes one source's records on one worker. The caller decodes each record
// into Rows and then calls Add, or else calls Skip or Reject. Intake gives the rows
// their time and runs them through the stages, a batch at a time.
type Intake struct {
	// Rows begins with the source's fields. The other columns are not the caller's.
	Rows *column.Batch

	dataflow   *Dataflow
	source     *source
	partition  *Partition
	records    records
	flows      []*flow
	deleteWhen *expr.Program
	failures   expr.Failures
	// accepted lists the rows that were not rejected, and kept holds them.
	accepted []int32
	kept     *column.Batch
}

// records has an element for each row of an intake. Offsets never fall.
type records struct {
	offsets    []int64
	stamps     []int64
	values     [][]byte
	tombstones []bool
	bytes      int
}

// intakeRows is enough to give each shard a run of rows, and few enough to stay in
// the processor's cache.
const intakeRows = 2048

// Intake returns a worker's intake, set to take a partition's records. One worker
// at a time has a partition, and it ends with Flush.
func (d *Dataflow) Intake(worker int, p *Partition) (_ *Intake, err error) {
	s := p.source
	if s.intakes[worker] == nil {
		if s.intakes[worker], err = d.newIntake(s, worker); err != nil {
			return nil, err
		}
	}
	s.intakes[worker].partition = p
	return s.intakes[worker], nil
}

func (d *Dataflow) newIntake(s *source, worker int) (_ *Intake, err error) {
	in := &Intake{dataflow: d, source: s}
	fields := s.plan.Fields
	if table := s.plan.Table; table != nil {
		fields = append(fields[:len(fields):len(fields)], column.Field{Name: "deleted", Type: column.Of(column.Bool)})
		if table.DeleteWhen != nil {
			if in.deleteWhen, err = expr.Compile(table.DeleteWhen); err != nil {
				return nil, err
			}
		}
	}
	in.Rows, in.kept = column.NewBatch(withTrailer(fields)), column.NewBatch(withTrailer(fields))
	for _, r := range s.readers {
		f, err := newFlow(r.flow, fields, d.endOf(r, worker), &letters{dataflow: d, records: &in.records})
		if err != nil {
			return nil, err
		}
		in.flows = append(in.flows, f)
	}
	return in, nil
}

// Add takes the row just appended to Rows. stamp is its record's timestamp in Unix
// milliseconds, or negative for none. The record's bytes must last until Flush. A
// tombstone is a table's record with a key and no value.
func (in *Intake) Add(offset, stamp int64, record []byte, tombstone bool) error {
	r := &in.records
	r.offsets, r.stamps = append(r.offsets, offset), append(r.stamps, stamp)
	r.values, r.tombstones = append(r.values, record), append(r.tombstones, tombstone)
	if r.bytes += len(record); len(r.offsets) < intakeRows && r.bytes < chunkBytes {
		return nil
	}
	return in.Flush()
}

// Skip counts a record that holds no row.
func (in *Intake) Skip() {
	in.partition.summary.Read++
	in.partition.summary.Skipped++
}

// Reject sets aside a record that could not be decoded.
func (in *Intake) Reject(offset int64, record []byte, reason error) error {
	in.partition.summary.Read++
	return in.setAside(offset, record, reason)
}

func (in *Intake) setAside(offset int64, record []byte, reason error) error {
	in.partition.summary.Rejected++
	letter := storage.DeadLetter{Partition: in.partition.id, Offset: offset, Record: record}
	return in.dataflow.setAside(in.source.index, letter, reason)
}

// Flush runs the rows added so far.
func (in *Intake) Flush() error {
	if in.Rows.Rows == 0 {
		return nil
	}
	defer in.reset()
	in.partition.summary.Read += int64(in.Rows.Rows)
	if in.source.plan.Table != nil {
		in.flagDeletes()
	}
	if err := in.fillTrailer(); err != nil {
		return err
	}
	rows := in.Rows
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
	in.Rows.Reset()
	r := &in.records
	clear(r.values)
	*r = records{offsets: r.offsets[:0], stamps: r.stamps[:0], values: r.values[:0], tombstones: r.tombstones[:0]}
}

func (in *Intake) flagDeletes() {
	in.failures.Reset()
	var verdicts []int64
	if in.deleteWhen != nil {
		verdicts = in.deleteWhen.Eval(in.Rows, &in.failures).Words
	}
	deleted := in.Rows.Columns[len(in.source.plan.Fields)]
	for row, tombstone := range in.records.tombstones {
		deleted.AppendBool(tombstone || verdicts != nil && verdicts[row] == 1)
	}
}

// fillTrailer times the rows in their order, and lists those that go on.
func (in *Intake) fillTrailer() error {
	t, r := trailerOf(in.Rows), &in.records
	origin := originOf(in.source.index, in.partition.id)
	t.offset.Words = append(t.offset.Words, r.offsets...)
	in.accepted = in.accepted[:0]
	for row := range in.Rows.Rows {
		time, late, reason := in.timeRow(row)
		t.time.AppendWord(time)
		t.origin.AppendWord(origin)
		if late {
			t.late.Data = append(t.late.Data, r.values[row]...)
		}
		t.late.EndValue()
		if reason == nil {
			in.accepted = append(in.accepted, int32(row))
		} else if err := in.setAside(r.offsets[row], r.values[row], reason); err != nil {
			return err
		}
	}
	return nil
}

// timeRow finds a row's time and moves its partition's watermark. It gives a reason
// for a row that cannot go on.
func (in *Intake) timeRow(row int) (t int64, late bool, reason error) {
	p, plan, now := in.partition, &in.source.plan.Time, in.dataflow.now
	stamp, tombstone := in.records.stamps[row], in.records.tombstones[row]
	if stamp >= 0 {
		stamp = min(stamp, math.MaxInt64/1_000_000) * 1_000_000
		p.summary.HighestStamp = max(p.summary.HighestStamp, stamp)
	}
	if in.deleteWhen != nil && !tombstone && in.failures.Err(row) != nil {
		return 0, false, in.failures.Err(row)
	}

	switch {
	case plan.Kind == planner.Untimed:
		// This orders the records of a table with no WATERMARK.
		if stamp < 0 {
			p.summary.HighestStamp = max(p.summary.HighestStamp, now)
		}
		return p.summary.HighestStamp, false, nil
	case plan.Kind == planner.ProcessingTime:
		return max(now, p.summary.Watermark), false, nil
	case plan.Kind == planner.ColumnTime && !tombstone:
		t, reason = in.columnTime(row)
	case stamp < 0:
		reason = errNoRecordTime
	default:
		t = stamp
	}
	if reason == nil {
		reason = p.checkTime(t, now)
	}
	if reason != nil {
		return 0, false, reason
	}

	watermark := p.summary.Watermark
	// A tombstone's time is its record's, which may run ahead of the time column.
	if !tombstone {
		p.raiseWatermark(t, now)
	}
	if t >= watermark {
		return t, false, nil
	}
	p.summary.Late++
	if plan.SetLateAside {
		reason = fmt.Errorf("%w: its time, %s, is behind its partition's watermark, %s", errLate, formatTime(t), formatTime(watermark))
	}
	return t, true, reason
}

func (in *Intake) columnTime(row int) (int64, error) {
	c := in.source.plan.Time.Column
	v, name := in.Rows.Columns[c], in.source.plan.Fields[c].Name
	if v.IsNull(row) {
		return 0, fmt.Errorf("its event time, %q, is missing or NULL", name)
	}
	// In years 1685 to 2255 or so, ticks turn into nanoseconds with room to spare.
	const limit = 9e18
	ticks, unit := v.Words[row], v.Type.NanosPerTick()
	if approximate := float64(ticks) * float64(unit); approximate < -limit || approximate > limit {
		return 0, fmt.Errorf("its event time, %s, is centuries away", v.Format(nil, row))
	}
	return ticks * unit, nil
}
