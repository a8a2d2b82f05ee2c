package expr

import (
	"bytes"
	"errors"
	"math"
	"strconv"
	"unsafe"

	"braid/column"
)

var (
	errOverflow = errors.New("the result is out of its type's range")
	errFraction = errors.New("digits after the point would be lost; use round or trunc first")
)

// exact is digits * 10^-scale. Numbers of different types meet in this form,
// and so do times, as seconds since 1970.
type exact struct {
	digits column.Int128
	scale  int
}

func (n *node) exact(row int) exact {
	switch t := n.typ; t.Kind {
	case column.Decimal:
		return exact{n.vec.Decimal(row & n.rowMask), int(t.Scale)}
	case column.Uint64:
		return exact{digits: column.Int128OfUint(uint64(n.word(row)))}
	case column.Float32:
		return exactFloat(n.float(row), 32, 1<<24)
	case column.Float64:
		return exactFloat(n.float(row), 64, 1<<53)
	case column.Date:
		return exact{digits: column.Int128Of(n.word(row) * secondsPerDay)}
	default:
		return exact{column.Int128Of(n.word(row)), int(t.Scale)}
	}
}

// exactFloat takes a whole float for the integer that it is, and one with a
// fraction for the digits that it prints as, so that 0.1e0 equals 0.1. From sparse
// on, floats of that width skip integers. Those past 128 bits exceed every
// integer and decimal, so their printed digits will do.
func exactFloat(f float64, bits int, sparse float64) exact {
	size := math.Abs(f)
	if size < sparse && f == math.Trunc(f) {
		return exact{digits: column.Int128Of(int64(f))}
	}
	var x exact
	if size >= sparse && size < 0x1p127 {
		x.digits = column.Int128{Hi: int64(size / 0x1p64), Lo: uint64(math.Mod(size, 0x1p64))}
	} else {
		var buffer [32]byte
		text := strconv.AppendFloat(buffer[:0], size, 'e', -1, bits)
		e := bytes.IndexByte(text, 'e')
		exponent, _ := strconv.Atoi(asString(text[e+1:]))
		x.scale = -exponent - 1
		for _, c := range text[:e] {
			if c != '.' {
				x.digits.Lo = x.digits.Lo*10 + uint64(c-'0')
				x.scale++
			}
		}
	}
	if f < 0 {
		x.digits = x.digits.Neg()
	}
	return x
}

// asString views b as a string, for a callee that does not keep it.
func asString(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// shiftLeft returns d * 10^places, and whether that fits.
func shiftLeft(d column.Int128, places int) (column.Int128, bool) {
	if places == 0 || d == (column.Int128{}) {
		return d, true
	}
	if places > column.MaxDecimalPrecision {
		return d, false
	}
	shifted, overflow := d.Mul(column.Pow10(places))
	return shifted, !overflow
}

func (x exact) compare(y exact) int {
	if x.scale > y.scale {
		return -y.compare(x)
	}
	shifted, ok := shiftLeft(x.digits, y.scale-x.scale)
	if !ok {
		return x.digits.Sign()
	}
	return shifted.Cmp(y.digits)
}

type rounding uint8

const (
	towardZero rounding = iota
	down
	up
	halfAway
)

// roundTo drops the digits past scale.
func (x exact) roundTo(scale int, mode rounding) exact {
	places := x.scale - scale
	if places <= 0 {
		return x
	}
	kept, rest, half := column.Int128{}, x.digits, false
	if places <= column.MaxDecimalPrecision {
		kept, rest = x.digits.QuoRem(column.Pow10(places))
		half = atLeastHalf(rest, column.Pow10(places))
	}
	if sign := rest.Sign(); mode == down && sign < 0 || mode == up && sign > 0 || mode == halfAway && half {
		kept, _ = kept.Add(column.Int128Of(int64(sign)))
	}
	return exact{kept, scale}
}

// atLeastHalf reports whether a division's remainder is half of its divisor or more, signs aside.
func atLeastHalf(rest, divisor column.Int128) bool {
	rest = magnitude(rest)
	missing, _ := magnitude(divisor).Sub(rest)
	return rest.Cmp(missing) >= 0
}

func magnitude(d column.Int128) column.Int128 {
	if d.Hi < 0 {
		return d.Neg()
	}
	return d
}

// appendTo adds x to a vector of booleans, integers, decimals or timestamps, if nothing is lost.
func (x exact) appendTo(out *column.Vector) error {
	t := out.Type
	if x.scale > int(t.Scale) {
		cut := x.roundTo(int(t.Scale), towardZero)
		if cut.compare(x) != 0 {
			return errFraction
		}
		x = cut
	}
	digits, ok := shiftLeft(x.digits, int(t.Scale)-x.scale)
	word, narrow := digits.Int64()
	switch {
	case ok && t.Kind == column.Decimal && digits.FitsDigits(int(t.Precision)):
		out.AppendDecimal(digits)
	case ok && t.Kind == column.Uint64 && digits.Hi == 0,
		ok && t.Kind != column.Uint64 && t.Kind != column.Decimal && narrow && t.Holds(word):
		out.AppendWord(word)
	default:
		return errOverflow
	}
	return nil
}

// nearestFloat rounds x once, to the width of kind.
func (x exact) nearestFloat(kind column.Kind) float64 {
	// Both operands of this division are exact, so its result is correctly rounded.
	if d, ok := x.digits.Int64(); ok && kind == column.Float64 && -1<<53 < d && d < 1<<53 && 0 <= x.scale && x.scale <= 22 {
		return float64(d) / math.Pow10(x.scale)
	}
	bits := 64
	if kind == column.Float32 {
		bits = 32
	}
	var buffer [48]byte
	text := strconv.AppendInt(append(appendDigits(buffer[:0], x.digits), 'e'), int64(-x.scale), 10)
	f, _ := strconv.ParseFloat(asString(text), bits) // Out of range gives an infinity, which appendFloat refuses.
	return f
}

func appendDigits(dst []byte, d column.Int128) []byte {
	if word, ok := d.Int64(); ok {
		return strconv.AppendInt(dst, word, 10)
	}
	if d.Hi < 0 {
		dst = append(dst, '-')
	}
	const lowDigits = 19
	high, low := magnitude(d).QuoRem(column.Pow10(lowDigits))
	if high.Lo == 0 {
		return strconv.AppendUint(dst, low.Lo, 10)
	}
	return appendPadded(strconv.AppendUint(dst, high.Lo, 10), low.Lo, lowDigits)
}

func appendPadded(dst []byte, n uint64, width int) []byte {
	var buffer [20]byte
	digits := strconv.AppendUint(buffer[:0], n, 10)
	for range width - len(digits) {
		dst = append(dst, '0')
	}
	return append(dst, digits...)
}

// appendFloat adds f at the width of out, unless it is too large for that.
func appendFloat(out *column.Vector, f float64) error {
	if out.Type.Kind == column.Float32 {
		f = float64(float32(f))
	}
	if math.IsInf(f, 0) || math.IsNaN(f) {
		return errOverflow
	}
	out.AppendFloat(f)
	return nil
}
