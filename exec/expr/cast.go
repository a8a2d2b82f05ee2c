package expr

import (
	"encoding/hex"
	"errors"
	"strconv"

	"braid/column"
)

func cast(n *node) rowFunc {
	value, out := n.args[0], n.vec
	switch from, to := value.typ.Kind, n.typ.Kind; {
	case from == column.String || from == column.Bytes:
		return func(row int) error { return appendText(out, value.bytes(row)) }
	case to == column.String:
		return func(row int) error {
			out.Data = value.vec.Format(out.Data, row&value.rowMask)
			out.EndValue()
			return nil
		}
	case from == column.Date || from == column.Timestamp:
		return func(row int) error { return appendTime(out, value.time(row)) }
	case to == column.Timestamp:
		// Through text, so that the unit is guessed exactly as it is in a record.
		var text []byte
		return func(row int) error {
			text = value.vec.Format(text[:0], row&value.rowMask)
			return appendText(out, text)
		}
	case to.IsFloat() && from.IsFloat():
		return func(row int) error { return appendFloat(out, value.float(row)) }
	case to == column.Float64 && from.IsSigned():
		return func(row int) error { return appendFloat(out, float64(value.word(row))) }
	case to.IsFloat():
		return func(row int) error { return appendFloat(out, value.exact(row).nearestFloat(to)) }
	case to == column.Int64 && ordersAsWords(value.typ, n.typ):
		return func(row int) error {
			out.AppendWord(value.word(row))
			return nil
		}
	}
	return func(row int) error { return value.exact(row).appendTo(out) }
}

// appendText keeps only the reason of an error, because a failure names the value and type itself.
func appendText(out *column.Vector, text []byte) error {
	err := out.AppendText(text)
	if reason := errors.Unwrap(err); reason != nil {
		return reason
	}
	return err
}

// numberKey spells a number in the one way that its value has: no zero ends a fraction.
func numberKey(n *node) rowFunc {
	value, out := n.args[0], n.vec
	return func(row int) error {
		x := value.exact(row)
		for x.scale > 0 {
			shorter, last := x.digits.QuoRem(column.Int128Of(10))
			if last.Sign() != 0 {
				break
			}
			x = exact{shorter, x.scale - 1}
		}
		out.Data = appendDigits(out.Data, x.digits)
		if x.scale != 0 {
			out.Data = strconv.AppendInt(append(out.Data, 'e'), int64(-x.scale), 10)
		}
		out.EndValue()
		return nil
	}
}

func unhex(n *node) rowFunc {
	return func(row int) (err error) {
		n.vec.Data, err = hex.AppendDecode(n.vec.Data, n.args[0].bytes(row))
		n.vec.EndValue()
		return err
	}
}
