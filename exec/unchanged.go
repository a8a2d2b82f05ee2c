package exec

import (
	"fmt"
	"slices"

	"github.com/zeebo/xxh3"

	"braid/column"
	"braid/storage"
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
	// These are scratch space.
	keyBytes, row []byte
}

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
		past.table, err = openTable(p.store, &tableSummary{}, xxh3.Hash)
		if p.summary.PastIsStale {
			p.summary.PastIsStale = false
			past.table.clear()
		}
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
	old, err := past.table.get(record.Key, xxh3.Hash(record.Key))
	if err == nil && (!old.exists() || old.order().offset < record.Offset) {
		past.table.replace(record.Key, xxh3.Hash(record.Key), old, appendVersion(nil, order{offset: record.Offset}, nil, true))
	}
	return err
}

// AddChange is Add for the one row of a database's change. unchanged lists the decoded
// columns that the database left out.
func (in *Intake) AddChange(record *Record, unchanged []int) error {
	past, err := in.pastValues()
	row, tracked := ref{in.Decoded, in.Decoded.Rows - 1}, past != nil && (len(record.Key) > 0 || past.key != nil)
	var old version
	key := record.Key
	if tracked && err == nil {
		if len(key) == 0 {
			past.keyBytes = past.key.encode(past.keyBytes[:0], row)
			key = past.keyBytes
		}
		old, err = past.table.get(key, xxh3.Hash(key))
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
		if err := storage.ReadValues(old.row().bytes, past.old.Columns); err != nil {
			return err
		}
		for _, c := range unchanged {
			in.Decoded.Columns[c].Truncate(row.row)
			in.Decoded.Columns[c].AppendFrom(past.old.Columns[c], 0)
		}
	}
	if tracked && newest {
		past.row = appendVersion(past.row[:0], order{offset: record.Offset}, nil, record.Delete)
		for i := 0; i < len(in.Decoded.Columns) && !record.Delete; i++ {
			past.row = storage.AppendValue(past.row, in.Decoded.Columns[i], row.row)
		}
		past.table.replace(key, xxh3.Hash(key), old, past.row)
	}
	return in.Add(record)
}
