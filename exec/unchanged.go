package exec

import (
	"fmt"
	"slices"

	"braid/column"
)

// pastValues keeps the last decoded row of each key of a partition of a database's
// changes. An update leaves out the large values that it did not touch, and they are
// filled in from here before any expression sees the row.
type pastValues struct {
	table *table
	// key is the primary key among the decoded columns.
	key key
	old *column.Batch
}

const pastValuesCacheBytes = 8 << 20

// openPastValues gives nil for a source that can never need them.
func (in *Intake) openPastValues() (_ *pastValues, err error) {
	plan, past := in.source.plan, &pastValues{}
	if plan.Table == nil {
		return nil, nil
	}
	var types []column.Type
	large := false
	for i, field := range DecodedFields(plan) {
		types = append(types, plan.Fields[field].Type)
		if slices.Contains(plan.Table.Key, field) {
			past.key = append(past.key, i)
		} else {
			large = large || !plan.Fields[field].Type.Kind.InWords()
		}
	}
	if !large || len(past.key) < len(plan.Table.Key) {
		return nil, nil
	}
	past.old = column.NewBatch(types)
	past.table, err = openTable(in.partition.store, pastValuesCacheBytes)
	return past, err
}

// AddChange is Add for the one row of a database's change. unchanged lists the decoded
// columns that the database left out.
func (in *Intake) AddChange(record *Record, unchanged []int) (err error) {
	p := in.partition
	if !p.pastOpened {
		if p.past, err = in.openPastValues(); err != nil {
			return err
		}
		p.pastOpened = true
	}
	row := &probe{ref: ref{in.Decoded, in.Decoded.Rows - 1}}
	var old version
	if p.past != nil {
		row.key = p.past.key
		if old, err = p.past.table.get(row); err != nil {
			return err
		}
	}
	if len(unchanged) > 0 && !record.Delete {
		if !old.exists() {
			name := in.source.plan.Fields[DecodedFields(in.source.plan)[unchanged[0]]].Name
			return in.Reject(record, fmt.Errorf("the database left out the unchanged value of %q, and no earlier one is known: "+
				"read the topic as a TABLE from its snapshot on, or give the table REPLICA IDENTITY FULL", name))
		}
		p.past.old.Reset()
		if err := old.appendTo(p.past.old); err != nil {
			return err
		}
		for _, c := range unchanged {
			in.Decoded.Columns[c].Truncate(row.row)
			in.Decoded.Columns[c].AppendFrom(p.past.old.Columns[c], 0)
		}
	}
	if p.past != nil && record.Delete {
		p.past.table.replace(nil)
	} else if p.past != nil {
		p.past.table.replace(appendVersion(p.past.table.value[:0], in.Decoded.Columns, row.row, order{}, false))
	}
	return in.Add(record)
}
