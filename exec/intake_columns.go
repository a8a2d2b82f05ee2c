package exec

import (
	"cmp"
	"errors"
	"fmt"

	"braid/column"
	"braid/exec/nanos"
	"braid/exec/operator"
	"braid/exec/timing"
	"braid/exec/tuple"
	"braid/planner/plan"
)

// derive fills the metadata and computed columns, and a table's delete flag.
func (in *Intake) derive() error {
	plan := in.source.plan
	for i, derived := range plan.Derived {
		v := in.rows.Columns[derived.Field]
		if program := in.computed[i]; program != nil {
			v.AppendRange(program.Eval(in.rows, &in.failures), 0, in.rows.Rows)
			program.DrainMends(&in.partition.summary.Mended)
			continue
		}
		for row := range in.origins {
			if err := in.appendMetadata(v, derived.Metadata, &in.origins[row]); err != nil {
				return err
			}
		}
	}
	if plan.Table == nil {
		return nil
	}
	var verdicts []int64
	if in.deleteWhen != nil {
		verdicts = in.deleteWhen.Eval(in.rows, &in.failures).Words
		in.deleteWhen.DrainMends(&in.partition.summary.Mended)
	}
	deleted := in.rows.Columns[len(plan.Fields)]
	for row := range in.origins {
		deleted.AppendBool(in.origins[row].removes() || verdicts != nil && verdicts[row] == 1)
	}
	return nil
}

func (in *Intake) appendMetadata(v *column.Vector, metadata plan.Metadata, o *origin) error {
	switch {
	case metadata == plan.PartitionMetadata && in.source.plan.Origin.Several:
		v.AppendWord(int64(in.partition.summary.Partition))
	case metadata == plan.PartitionMetadata:
		v.AppendWord(int64(in.partition.id))
	case metadata == plan.OffsetMetadata:
		v.AppendWord(o.Offset)
	case metadata == plan.TimestampMetadata && o.Stamp >= 0 && v.Type.Holds(o.Stamp):
		v.AppendWord(o.Stamp)
	case metadata == plan.TopicMetadata:
		name := in.file
		if from := &in.source.plan.Origin; from.Several {
			name = in.partition.summary.Topic
		} else if !from.Files {
			name = from.Name
		}
		v.Data = append(v.Data, name...)
		v.EndValue()
	case metadata == plan.KeyMetadata && o.Key != nil:
		v.AppendBytes(o.Key)
	case metadata == plan.HeadersMetadata && len(o.Headers) > 0:
		return v.AppendText(o.Headers)
	case metadata == plan.HeadersMetadata:
		v.AppendBytes([]byte("{}"))
	default:
		v.AppendNull()
	}
	return nil
}

// fillTrailer times the rows in their order, and lists those that go on.
func (in *Intake) fillTrailer() error {
	t := tuple.SystemOf(in.rows)
	in.accepted = in.accepted[:0]
	mayFail := in.failures.Len() > 0 || in.source.plan.Table != nil
	in.listSteadyRows()
	for row := in.takeSteadyRows(0); row < len(in.origins); row = in.takeSteadyRows(row + 1) {
		o := &in.origins[row]
		in.place(o)
		var time int64
		var late bool
		var reason error
		if mayFail {
			reason = in.checkDerived(row)
		}
		if reason == nil {
			time, late, reason = in.timeRow(row)
		}
		t.Time.AppendWord(time)
		t.Origin.AppendWord(tuple.OriginOf(in.source.plan.ID, in.partition.id, o.event))
		t.Offset.AppendWord(o.Offset)
		if late && o.event == 0 && len(o.Value) > 0 {
			t.Late.Data = append(t.Late.Data, o.Value...)
		} else if late {
			t.Late.Data = append(t.Late.Data, tuple.NoRecord...)
		}
		t.Late.EndValue()
		if reason == nil {
			in.accepted = append(in.accepted, int32(row))
		} else if err := in.setAside(o, reason); err != nil {
			return err
		}
	}
	return nil
}

// checkDerived gives the reason for a row on which a computed column or DELETE WHEN
// failed. Of a delete only the key counts, since its other columns may be missing.
func (in *Intake) checkDerived(row int) error {
	plan := in.source.plan
	if in.failures.Len() > 0 && !in.origins[row].removes() && in.failures.Err(row) != nil {
		return in.failures.Err(row)
	}
	if plan.Table != nil {
		for _, c := range plan.Table.Key {
			if in.rows.Columns[c].IsNull(row) {
				return cmp.Or(in.failures.Err(row), fmt.Errorf("its primary key, %q, is missing or NULL", plan.Fields[c].Name))
			}
		}
	}
	return nil
}

// place takes in a record's timestamp. The highest so far orders the records of a table
// with no WATERMARK.
func (in *Intake) place(o *origin) {
	s := &in.partition.summary
	untimed := in.source.plan.Time.Kind == plan.Untimed
	if o.Stamp >= 0 {
		s.HighestStamp = max(s.HighestStamp, nanos.FromMillis(o.Stamp))
	} else if untimed {
		s.HighestStamp = max(s.HighestStamp, in.dataflow.Wall)
	}
	if untimed && o.Order == 0 {
		o.Order = s.HighestStamp
		if o.Offset >= s.RereadTo {
			o.Order = max(o.Order, s.ReachedStamp)
		}
	}
}

// timeRow finds a row's time and moves its partition's watermark. It gives a reason
// for a row that cannot go on.
func (in *Intake) timeRow(row int) (t int64, late bool, reason error) {
	p, planned, o := in.partition, &in.source.plan.Time, &in.origins[row]
	switch {
	case planned.Kind == plan.Untimed:
		return o.Order, false, nil
	case o.Order != 0:
		return in.timeChange(row)
	case planned.Kind == plan.ProcessingTime:
		return max(in.dataflow.ProcessingTime(), p.summary.Watermark), false, nil
	case planned.Kind == plan.ColumnTime && !o.removes():
		t, reason = in.columnTime(row)
	case o.Delete && o.DeletedAt >= 0:
		t = nanos.FromMillis(o.DeletedAt)
	case o.Stamp < 0:
		reason = errNoRecordTime
	default:
		t = nanos.FromMillis(o.Stamp)
	}
	if reason != nil {
		return 0, false, reason
	}
	watermark, reason := p.time.Take(t, o.Offset, o.removes())
	if reason != nil {
		return 0, false, reason
	} else if t >= watermark {
		return t, false, nil
	}
	p.summary.Late++
	if planned.SetLateAside {
		reason = fmt.Errorf("%w: its time, %s, is behind its partition's watermark, %s", operator.ErrLate, nanos.Format(t), nanos.Format(watermark))
	}
	return t, true, reason
}

// Within furthestTime, which is years 1685 to 2255 or so, ticks turn into nanoseconds with room to spare.
const furthestTime = 9e18

func (in *Intake) columnTime(row int) (int64, error) {
	c := in.source.plan.Time.Column
	v := in.rows.Columns[c]
	if v.IsNull(row) {
		return 0, fmt.Errorf("its event time, %q, is missing or NULL", in.source.plan.Fields[c].Name)
	}
	ticks, unit := v.Words[row], v.Type.NanosPerTick()
	if approximate := float64(ticks) * float64(unit); approximate < -furthestTime || approximate > furthestTime {
		return 0, fmt.Errorf("its event time, %s, is centuries away", v.Format(nil, row))
	}
	return ticks * unit, nil
}

// noteArrivals adds the batch's accepted rows to their partition's history.
func (in *Intake) noteArrivals(a *timing.Arrival) {
	if !in.source.plan.Origin.Unbounded || len(in.dataflow.stages) == 0 || in.dataflow.Retrying || len(in.accepted) == 0 {
		return
	}
	system := tuple.SystemOf(in.rows)
	for _, row := range in.accepted {
		o := &in.origins[row]
		a.Note(system.Time.Words[row], o.Stamp, system.IsLate(int(row)), o.Snapshot)
	}
	a.End()
}

// timeChange is timeRow for a versioned table's row that may not be before o.Order. One that
// is implied is never late, and moves no watermark.
func (in *Intake) timeChange(row int) (t int64, late bool, reason error) {
	o := &in.origins[row]
	floor := o.Order
	if o.Implied {
		if t, err := in.columnTime(row); err == nil && t > floor {
			return t, false, nil
		}
		return floor, false, nil
	}
	o.Order = 0
	t, late, reason = in.timeRow(row)
	o.Order = floor
	return max(t, floor), late, reason
}

var errNoRecordTime = errors.New("the record has no timestamp, which is its event time")
