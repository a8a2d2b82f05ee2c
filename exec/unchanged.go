package exec

import (
	"fmt"
	"slices"

	"braid/column"
)

// pastValues keeps the last decoded row of each key of a partition of a database's
// changes. An update leaves out the large values that it did not touch, and they are
// filled in from here before any expression sees the row.
//
// A change that was rejected may have held a new value, so it leaves a gap: a deleted
// version, which fills nothing in.
type pastValues struct {
	table *table
	// key is the primary key among the decoded columns, or nil where it is computed.
	key key
	old *column.Batch
}

const pastValuesCacheBytes = 8 << 20

// pastValues gives nil for a source that can never need them.
func (in *Intake) pastValues() (_ *pastValues, err error) {
	p, plan := in.partition, in.source.plan
	if p.pastOpened || plan.Table == nil || !plan.Format.Debezium {
		return p.past, nil
	}
	p.pastOpened = true
	past, large := &pastValues{}, false
	var types []column.Type
	for i, field := range DecodedFields(plan) {
		types = append(types, plan.Fields[field].Type)
		if slices.Contains(plan.Table.Key, field) {
			past.key = append(past.key, i)
		} else {
			large = large || !plan.Fields[field].Type.Kind.InWords()
		}
	}
	if len(past.key) < len(plan.Table.Key) {
		past.key = nil
	}
	if large {
		past.old = column.NewBatch(types)
		past.table, err = openTable(p.store, pastValuesCacheBytes)
		p.past = past
	}
	return p.past, err
}

// noteGap is told of a change that could not be decoded.
func (in *Intake) noteGap(record *Record) error {
	past, err := in.pastValues()
	if past == nil || err != nil {
		return err
	}
	if len(record.Key) == 0 {
		// There is no telling whose change it was.
		in.partition.summary.GapAt = max(in.partition.summary.GapAt, record.Offset)
		return nil
	}
	old, err := past.table.getKey(record.Key)
	if err == nil && (!old.exists() || old.order().offset < record.Offset) {
		past.table.replace(appendVersion(nil, nil, 0, order{offset: record.Offset}, true))
	}
	return err
}

// AddChange is Add for the one row of a database's change. unchanged lists the decoded
// columns that the database left out.
func (in *Intake) AddChange(record *Record, unchanged []int) error {
	past, err := in.pastValues()
	row, tracked := ref{in.Decoded, in.Decoded.Rows - 1}, past != nil && (len(record.Key) > 0 || past.key != nil)
	var old version
	if tracked && err == nil && len(record.Key) > 0 {
		old, err = past.table.getKey(record.Key)
	} else if tracked && err == nil {
		old, err = past.table.get(&probe{ref: row, key: past.key})
	}
	if err != nil {
		return err
	}
	// A change that is retried can be older than what is known.
	newest := !old.exists() || old.order().offset <= record.Offset

	if len(unchanged) > 0 && !record.Delete {
		if !old.exists() || old.deleted() || !newest || len(record.Key) == 0 && old.order().offset < in.partition.summary.GapAt {
			name := in.source.plan.Fields[DecodedFields(in.source.plan)[unchanged[0]]].Name
			return in.reject(record, 0, fmt.Errorf("the database left out the unchanged value of %q, and no earlier one is known: "+
				"read the topic as a TABLE from its snapshot on, mend any change to this row that was rejected, or give the table REPLICA IDENTITY FULL", name))
		}
		past.old.Reset()
		if err := old.appendTo(past.old); err != nil {
			return err
		}
		for _, c := range unchanged {
			in.Decoded.Columns[c].Truncate(row.row)
			in.Decoded.Columns[c].AppendFrom(past.old.Columns[c], 0)
		}
	}
	if tracked && newest {
		past.table.replace(appendVersion(past.table.value[:0], in.Decoded.Columns, row.row, order{offset: record.Offset}, record.Delete))
	}
	return in.Add(record)
}
