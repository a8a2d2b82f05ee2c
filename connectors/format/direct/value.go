package direct

import (
	"encoding/binary"
	"math"
	"strconv"
	"time"
	"unicode/utf8"

	"braid/column"
	"braid/connectors/format"
)

// Kind says which of a Value's fields hold it.
type Kind uint8

// The kinds.
const (
	Missing Kind = iota
	Null
	// Word holds these: a Bool as 0 or 1, either float as the bits of a float64, and a Date as days since 1970.
	Bool
	Int
	Uint
	Float32
	Float64
	Date
	// These are Word seconds and Part nanoseconds since 1970, in UTC or on a clock with no zone.
	Instant
	LocalTime
	// Decimal is Data × 10^-Part, with Data as format.AppendDecimal takes it.
	Decimal
	// Data holds these. Text may be broken UTF-8, and JSON stands for any value that has no kind of its own.
	Text
	Bytes
	JSON
)

// Value is one of a record's values. It goes stale with the record.
type Value struct {
	Kind       Kind
	Word, Part int64
	Data       []byte
}

// AppendJSON appends the text that the general way has for v.
func (v *Value) AppendJSON(dst []byte) []byte {
	switch v.Kind {
	case Null:
		return append(dst, "null"...)
	case Bool:
		return strconv.AppendBool(dst, v.Word != 0)
	case Int:
		return strconv.AppendInt(dst, v.Word, 10)
	case Uint:
		return strconv.AppendUint(dst, uint64(v.Word), 10)
	case Float32:
		return format.AppendFloat(dst, v.float(), 32)
	case Float64:
		return format.AppendFloat(dst, v.float(), 64)
	case Date:
		return format.AppendTime(dst, time.Unix(0, 0).UTC().AddDate(0, 0, int(v.Word)), time.DateOnly)
	case Instant:
		return format.AppendTime(dst, time.Unix(v.Word, v.Part), time.RFC3339Nano)
	case LocalTime:
		return format.AppendTime(dst, time.Unix(v.Word, v.Part), format.LocalTimeLayout)
	case Decimal:
		dst, _ = format.AppendDecimal(dst, v.Data, int(v.Part)) // It refuses only more than MaxDecimalSize.
		return dst
	case Text:
		return format.AppendString(dst, v.Data)
	case Bytes:
		return format.AppendBytes(dst, v.Data)
	case JSON:
		return append(dst, v.Data...)
	}
	return dst
}

func (v *Value) float() float64 { return math.Float64frombits(uint64(v.Word)) }

// target is a column, and the value that it reads.
type target struct {
	value *Value
	// kind is the column's, or column.Null where a FORMAT says how its values are read.
	kind    column.Kind
	notNull bool
	times   column.TimeScanner
	// These are for a TIMESTAMP.
	nanosPerTick, ticksPerSecond uint32
}

// append adds the value to its column if the two plainly suit each other. Whatever would
// be rounded, mended or refused is left to the JSON decoder.
func (t *target) append(to *column.Vector) bool {
	switch v := t.value; v.Kind {
	case Missing, Null:
		if !t.notNull {
			to.AppendNull()
			return true
		}
	case Text:
		return t.appendText(to, v.Data)
	case Int, Uint:
		return t.appendInteger(to, v)
	case Bool:
		return t.kind == column.Bool && appendWord(to, v.Word)
	case Date:
		return t.kind == column.Date && appendWord(to, v.Word)
	case Float32, Float64:
		// A float of 32 bits widens by its decimal digits, so that 0.1 stays 0.1.
		if (t.kind == column.Float32) == (v.Kind == Float32) && t.kind.IsFloat() && to.Type.AdmitsWord(v.Word) {
			to.AppendFloat(v.float())
			return true
		}
	case Instant, LocalTime:
		return t.kind == column.Timestamp && (v.Kind == Instant || t.times.Zone == nil) && t.appendTime(to, v.Word, v.Part)
	case Decimal:
		return t.kind == column.Decimal && appendDecimal(to, v.Data, v.Part)
	case Bytes:
		if t.kind == column.Bytes {
			to.AppendBytes(v.Data)
			return true
		}
	}
	return false
}

func (t *target) appendText(to *column.Vector, text []byte) bool {
	switch t.kind {
	case column.String:
		if utf8.Valid(text) {
			to.AppendBytes(text)
			return true
		}
	case column.Timestamp:
		return t.times.Append(to, text)
	case column.UUID:
		return to.TryAppendText(text)
	}
	return false
}

// appendShortASCII adds most strings, by checking each word as it is copied. The last may overlap the one before.
func appendShortASCII(to *column.Vector, text []byte) bool {
	const most, highs = 128, 0x8080808080808080
	at, n := len(to.Data), len(text)
	if n > most || cap(to.Data)-at < n {
		return false
	}
	out, all := to.Data[at:at+n], uint64(0)
	switch {
	case n >= 8:
		for i := 0; i < n-8; i += 8 {
			w := binary.LittleEndian.Uint64(text[i : i+8])
			binary.LittleEndian.PutUint64(out[i:i+8], w)
			all |= w
		}
		w := binary.LittleEndian.Uint64(text[n-8:])
		binary.LittleEndian.PutUint64(out[n-8:], w)
		all |= w
	case n >= 4:
		first, last := binary.LittleEndian.Uint32(text), binary.LittleEndian.Uint32(text[n-4:])
		binary.LittleEndian.PutUint32(out, first)
		binary.LittleEndian.PutUint32(out[n-4:], last)
		all = uint64(first | last)
	default:
		for i, c := range text {
			out[i], all = c, all|uint64(c)
		}
	}
	if all&highs != 0 {
		return false
	}
	to.Data = to.Data[:at+n]
	to.EndValue()
	return true
}

func (t *target) appendInteger(to *column.Vector, v *Value) bool {
	switch {
	case v.Word < 0 && (v.Kind == Uint) != t.kind.IsUnsigned():
		return false
	case t.kind == column.Int64 || t.kind == column.Uint64:
		to.AppendWord(v.Word)
		return true
	case v.Word < 0 && v.Kind == Uint:
		return false
	case t.kind == column.Float64:
		to.AppendFloat(float64(v.Word))
		return true
	}
	return t.kind.IsInteger() && appendWord(to, v.Word)
}

func appendWord(to *column.Vector, word int64) bool {
	fits := to.Type.Holds(word)
	if fits {
		to.AppendWord(word)
	}
	return fits
}

func (t *target) appendTime(to *column.Vector, seconds, nanos int64) bool {
	// Within this many seconds of 1970, a time fits every precision.
	const reach = 9e9
	if seconds < -reach || seconds > reach || uint64(nanos) >= 1e9 {
		return false
	}
	to.AppendWord(seconds*int64(t.ticksPerSecond) + int64(uint32(nanos)/t.nanosPerTick))
	return true
}

// MaxDecimalSize is the most bytes that a Decimal may have.
const MaxDecimalSize = 16

func appendDecimal(to *column.Vector, unscaled []byte, scale int64) bool {
	if scale < 0 || scale > int64(to.Type.Scale) {
		return false
	}
	var d column.Int128
	if len(unscaled) > 0 && unscaled[0] >= 0x80 {
		d = column.Int128Of(-1)
	}
	for _, b := range unscaled {
		d = column.Int128{Hi: d.Hi<<8 | int64(d.Lo>>56), Lo: d.Lo<<8 | uint64(b)}
	}
	d, overflow := d.Mul(column.Pow10(int(to.Type.Scale) - int(scale)))
	fits := !overflow && d.FitsDigits(int(to.Type.Precision))
	if fits {
		to.AppendDecimal(d)
	}
	return fits
}
