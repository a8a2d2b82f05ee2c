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
	var rows int
	counted := rowLog{logSummary: &logSummary{}}
	for number := l.Front; number < l.Hot+uint64(len(l.blocks)); number++ {
		b := l.at(number * blockRows).block
		earliest := b.earliest
		if b.cold {
			earliest = l.cold.blocks[number-l.Front].earliest
		}
		rows += len(b.links)
		for i, row := range b.links {
			counted.count(row.flags, len(b.row(i)), +1)
			// A cold row's due time is not kept, so only its block's being due at all is known.
			if row.flags&closed == 0 && (earliest.open < l.earliest.open || earliest == neverDue || !b.cold && row.due < earliest.open) {
				panic("a sweep would miss a row that is due")
			}
		}
	}
	if rows != l.rows || counted.Open != l.Open || counted.Waiting != l.Waiting || counted.Bytes != l.Bytes {
		panic(fmt.Sprintf("a log counts %d rows and %+v, but has %d and %+v", l.rows, l.logSummary, rows, counted.logSummary))
	}
}
