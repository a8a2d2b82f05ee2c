package expr

import (
	"fmt"
	"unicode/utf8"

	"braid/column"
)

// Failures collects the rows of one batch on which expressions failed. The first
// failure of a row counts. The zero value is ready for use.
type Failures struct {
	list []failure
	// byRow holds a row's place in list plus one, and may be shorter than the batch.
	byRow []int32
	// values has the text of the failures' arguments, because their vectors are reused.
	values []byte
}

type failure struct {
	expression string
	cause      error
	from, to   int
}

// Reset forgets all failures and keeps the memory.
func (f *Failures) Reset() { f.list, f.byRow, f.values = f.list[:0], f.byRow[:0], f.values[:0] }

// Len is the number of rows that failed.
func (f *Failures) Len() int { return len(f.list) }

// Err says why a row failed, or is nil if it did not.
func (f *Failures) Err(row int) error {
	if row >= len(f.byRow) || f.byRow[row] == 0 {
		return nil
	}
	e := f.list[f.byRow[row]-1]
	return fmt.Errorf("%s failed%s: %w", e.expression, f.values[e.from:e.to], e.cause)
}

func (f *Failures) add(n *node, row int, cause error) {
	for len(f.byRow) <= row {
		f.byRow = append(f.byRow, 0)
	}
	if f.byRow[row] != 0 {
		return
	}
	from, separator := len(f.values), " on "
	for _, arg := range n.args {
		// The expression's own text shows the constants.
		if !arg.isConstant() {
			f.values, separator = appendValue(append(f.values, separator...), arg, row), ", "
		}
	}
	f.list = append(f.list, failure{n.describe(), cause, from, len(f.values)})
	f.byRow[row] = int32(len(f.list))
}

// appendValue spells a value for a message: short, and safe for a terminal.
func appendValue(dst []byte, n *node, row int) []byte {
	const most = 64
	if kind := n.typ.Kind; (kind == column.String || kind == column.Bytes) && len(n.bytes(row)) > most {
		return append(column.AppendJSONString(dst, n.bytes(row)[:most]), "..."...)
	}
	if n.typ.Kind.IsNested() && len(n.bytes(row)) > most {
		text, end := n.bytes(row), most
		for !utf8.RuneStart(text[end]) {
			end--
		}
		return append(append(dst, text[:end]...), "..."...)
	}
	return n.vec.AppendJSON(dst, row)
}
