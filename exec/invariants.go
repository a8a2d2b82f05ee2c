package exec

import (
	"fmt"

	"braid/column"
)

// checkBatch panics unless every vector has the batch's length, and each NULL the
// zero word or no bytes that hashing and comparing rely on.
func checkBatch(b *column.Batch) {
	for c, v := range b.Columns {
		if v.Len() != b.Rows || len(v.Nulls) > b.Rows {
			panic(fmt.Sprintf("column %d has %d of %d rows", c, v.Len(), b.Rows))
		}
		for row, null := range v.Nulls {
			if null && (v.Offsets == nil && v.Words[row] != 0 || v.Offsets != nil && len(v.Bytes(row)) > 0) {
				panic(fmt.Sprintf("column %d has a value under the NULL of row %d", c, row))
			}
		}
	}
}

// check panics unless a log's running counts and due times agree with its rows.
func (l *rowLog) check() {
	var rows, open, waiting int
	for _, b := range l.blocks {
		checkBatch(b.rows)
		rows += len(b.links)
		for _, row := range b.links {
			if row.flags&closed != 0 {
				continue
			}
			if open++; row.flags&matched == 0 {
				waiting++
			}
			if row.due < b.earliest || row.due < l.earliest {
				panic("a sweep would miss a row that is due")
			}
		}
	}
	if rows != l.rows || open != l.open || waiting != l.waiting {
		panic(fmt.Sprintf("a log counts %d, %d open and %d waiting rows, but has %d, %d and %d", l.rows, l.open, l.waiting, rows, open, waiting))
	}
}
