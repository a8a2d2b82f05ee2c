package exec

import (
	"cmp"
	"fmt"
	"math"

	"braid/column"
	"braid/planner"
)

// derive fills the metadata and computed columns, and a table's delete flag.
func (in *Intake) derive() error {
	plan := in.source.plan
	for i, derived := range plan.Derived {
		v := in.rows.Columns[derived.Field]
		if program := in.computed[i]; program != nil {
			v.AppendRange(program.Eval(in.rows, &in.failures), 0, in.rows.Rows)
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
	}
	deleted := in.rows.Columns[len(plan.Fields)]
	for row := range in.origins {
		deleted.AppendBool(in.origins[row].removes() || verdicts != nil && verdicts[row] == 1)
	}
	return nil
}

func (in *Intake) appendMetadata(v *column.Vector, metadata planner.Metadata, o *origin) error {
	switch {
	case metadata == planner.PartitionMetadata:
		v.AppendWord(int64(in.partition.id))
	case metadata == planner.OffsetMetadata:
		v.AppendWord(o.Offset)
	case metadata == planner.TimestampMetadata && o.Stamp >= 0 && v.Type.Holds(o.Stamp):
		v.AppendWord(o.Stamp)
	case metadata == planner.TopicMetadata:
		name := in.file
		if topic := in.source.plan.Kafka; topic != nil {
			name = topic.Topic
		}
		v.Data = append(v.Data, name...)
		v.EndValue()
	case metadata == planner.KeyMetadata && o.Key != nil:
		v.AppendBytes(o.Key)
	case metadata == planner.HeadersMetadata && len(o.Headers) > 0:
		return v.AppendText(o.Headers)
	case metadata == planner.HeadersMetadata:
		v.AppendBytes([]byte("{}"))
	default:
		v.AppendNull()
	}
	return nil
}

// fillTrailer times the rows in their order, and lists those that go on.
func (in *Intake) fillTrailer() error {
	t := trailerOf(in.rows)
	in.accepted = in.accepted[:0]
	for row := range in.origins {
		o := &in.origins[row]
		in.place(o)
		var time int64
		var late bool
		reason := in.checkDerived(row)
		if reason == nil {
			time, late, reason = in.timeRow(row)
		}
		t.time.AppendWord(time)
		t.origin.AppendWord(originOf(in.source.index, in.partition.id, o.event))
		t.offset.AppendWord(o.Offset)
		if late && o.event == 0 && len(o.Value) > 0 {
			t.late.Data = append(t.late.Data, o.Value...)
		} else if late {
			t.late.Data = append(t.late.Data, noRecord...)
		}
		t.late.EndValue()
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

func nanosOf(milliseconds int64) int64 { return min(milliseconds, math.MaxInt64/1_000_000) * 1_000_000 }

// place takes in a record's timestamp. The highest so far orders the records of a table
// with no WATERMARK.
func (in *Intake) place(o *origin) {
	s := &in.partition.summary
	untimed := in.source.plan.Time.Kind == planner.Untimed
	if o.Stamp >= 0 {
		s.HighestStamp = max(s.HighestStamp, nanosOf(o.Stamp))
	} else if untimed {
		s.HighestStamp = max(s.HighestStamp, in.dataflow.wall)
	}
	if untimed && o.Order == 0 {
		if o.Order = s.HighestStamp; o.Offset >= s.RereadTo {
			o.Order = max(o.Order, s.ReachedStamp)
		}
	}
}

// timeRow finds a row's time and moves its partition's watermark. It gives a reason
// for a row that cannot go on.
func (in *Intake) timeRow(row int) (t int64, late bool, reason error) {
	p, plan, now, o := in.partition, &in.source.plan.Time, in.dataflow.latest(), &in.origins[row]
	switch {
	case plan.Kind == planner.Untimed:
		return o.Order, false, nil
	case plan.Kind == planner.ProcessingTime:
		return max(in.dataflow.processingTime(), p.summary.Watermark), false, nil
	case plan.Kind == planner.ColumnTime && !o.removes():
		t, reason = in.columnTime(row)
	case o.Delete && o.DeletedAt >= 0:
		t = nanosOf(o.DeletedAt)
	case o.Stamp < 0:
		reason = errNoRecordTime
	default:
		t = nanosOf(o.Stamp)
	}
	if reason == nil {
		reason = p.checkTime(t, now)
	}
	if reason != nil {
		return 0, false, reason
	}

	watermark := p.watermarkFor(o.Offset, now)
	// A delete's time is not from the time column, and may run ahead of that.
	if !o.removes() {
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
	v := in.rows.Columns[c]
	if v.IsNull(row) {
		return 0, fmt.Errorf("its event time, %q, is missing or NULL", in.source.plan.Fields[c].Name)
	}
	// In years 1685 to 2255 or so, ticks turn into nanoseconds with room to spare.
	const limit = 9e18
	ticks, unit := v.Words[row], v.Type.NanosPerTick()
	if approximate := float64(ticks) * float64(unit); approximate < -limit || approximate > limit {
		return 0, fmt.Errorf("its event time, %s, is centuries away", v.Format(nil, row))
	}
	return ticks * unit, nil
}
