package column

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
)

// Vector is one column of a batch. All types share two layouts, so that code
// that only moves values has two cases:
//
//	Words    BOOLEAN (0 or 1), integers (BIGINT UNSIGNED as its bits), FLOAT and
//	         DOUBLE (the bits of a float64), DATE (days since 1970), TIMESTAMP
//	         (ticks of 10^-Scale seconds since 1970)
//	Data     STRING, BYTES, UUID (16 bytes in the order of its text), DECIMAL
//	         (the unscaled value as 16 bytes, little-endian two's complement),
//	         ARRAY, MAP, ROW and JSON (compact JSON text, in which the parts of the
//	         first three are as AppendJSON writes their type, a MAP's keys are sorted,
//	         and a ROW is an object with all its fields in order)
//
// A NULL holds a zero word, or no bytes. Make a Vector with NewVector.
type Vector struct {
	Type  Type
	Words []int64
	// Row i of a type kept in Data is Data[Offsets[i]:Offsets[i+1]].
	Offsets []uint32
	Data    []byte
	// Nulls may be shorter than the vector: rows past its end are not NULL.
	Nulls []bool

	work *workspace
}

// NewVector returns an empty vector.
func NewVector(t Type) *Vector {
	v := &Vector{Type: t}
	if !t.Kind.InWords() {
		v.Offsets = []uint32{0}
	}
	return v
}

// Len is the number of rows.
func (v *Vector) Len() int {
	if v.Offsets != nil {
		return len(v.Offsets) - 1
	}
	return len(v.Words)
}

// Size is the number of bytes that the rows take.
func (v *Vector) Size() int {
	return 8*len(v.Words) + 4*len(v.Offsets) + len(v.Data) + len(v.Nulls)
}

// Reset empties the vector and keeps its memory.
func (v *Vector) Reset() { v.Truncate(0) }

// Truncate drops the rows from n on, and any bytes of an unfinished value.
func (v *Vector) Truncate(n int) {
	if v.Offsets != nil {
		v.Offsets = v.Offsets[:n+1]
		v.Data = v.Data[:v.Offsets[n]]
	} else {
		v.Words = v.Words[:n]
	}
	v.Nulls = v.Nulls[:min(n, len(v.Nulls))]
	if v.work != nil {
		v.work.mends.truncate(n)
	}
}

// IsNull reports whether row i is NULL.
func (v *Vector) IsNull(i int) bool { return i < len(v.Nulls) && v.Nulls[i] }

// Bytes returns row i of a type kept in Data, without a copy.
func (v *Vector) Bytes(i int) []byte { return v.Data[v.Offsets[i]:v.Offsets[i+1]] }

// Float returns row i of a FLOAT or DOUBLE.
func (v *Vector) Float(i int) float64 { return math.Float64frombits(uint64(v.Words[i])) }

// AppendWord adds a value of a type kept in Words.
func (v *Vector) AppendWord(w int64) { v.Words = append(v.Words, w) }

// AppendFloat adds a FLOAT or DOUBLE. Negative zero becomes zero, so that equal
// values have equal bits and can be hashed as words.
func (v *Vector) AppendFloat(f float64) {
	if f == 0 {
		f = 0
	}
	v.AppendWord(int64(math.Float64bits(f)))
}

// AppendBool adds a BOOLEAN.
func (v *Vector) AppendBool(b bool) {
	var w int64
	if b {
		w = 1
	}
	v.AppendWord(w)
}

// AppendBytes adds a copy of a value of a type kept in Data.
func (v *Vector) AppendBytes(b []byte) {
	v.Data = append(v.Data, b...)
	v.EndValue()
}

// EndValue makes a row of the bytes appended to Data since the last row.
func (v *Vector) EndValue() { v.Offsets = append(v.Offsets, uint32(len(v.Data))) }

// AppendNull adds a NULL.
func (v *Vector) AppendNull() {
	v.MarkNull(v.Len())
	if v.Offsets != nil {
		v.EndValue()
	} else {
		v.AppendWord(0)
	}
}

// MarkNull flags row i as NULL. The caller gives it a zero word or no bytes.
func (v *Vector) MarkNull(i int) {
	if n := len(v.Nulls); i == n {
		v.Nulls = append(v.Nulls, true)
		return
	} else if i > n {
		v.Nulls = slices.Grow(v.Nulls, i+1-n)[:i+1]
		clear(v.Nulls[n:])
	}
	v.Nulls[i] = true
}

// AppendFrom adds row i of src, which has the same type.
func (v *Vector) AppendFrom(src *Vector, i int) {
	switch {
	case src.IsNull(i):
		v.AppendNull()
	case v.Offsets != nil:
		v.AppendBytes(src.Bytes(i))
	default:
		v.AppendWord(src.Words[i])
	}
}

// AppendRange adds rows from to to-1 of src, which has the same type.
func (v *Vector) AppendRange(src *Vector, from, to int) {
	base := v.Len()
	for i := from; i < min(to, len(src.Nulls)); i++ {
		if src.Nulls[i] {
			v.MarkNull(base + i - from)
		}
	}
	if v.Offsets == nil {
		v.Words = append(v.Words, src.Words[from:to]...)
		return
	}
	shift := uint32(len(v.Data)) - src.Offsets[from]
	v.Data = append(v.Data, src.Data[src.Offsets[from]:src.Offsets[to]]...)
	for _, end := range src.Offsets[from+1 : to+1] {
		v.Offsets = append(v.Offsets, end+shift)
	}
}

// Gather adds the given rows of src, which has the same type.
func (v *Vector) Gather(src *Vector, rows []int32) {
	base := v.Len()
	if nulls := src.Nulls; len(nulls) > 0 {
		for i, row := range rows {
			if uint(row) < uint(len(nulls)) && nulls[row] {
				v.MarkNull(base + i)
			}
		}
	}
	if v.Offsets == nil {
		v.Words = slices.Grow(v.Words, len(rows))[:base+len(rows)]
		words, from := v.Words[base:][:len(rows)], src.Words
		for i, row := range rows {
			words[i] = from[row]
		}
		return
	}
	v.Offsets = slices.Grow(v.Offsets, len(rows))[:base+1+len(rows)]
	v.Data = gatherData(v.Data, v.Offsets[base+1:], src.Data, src.Offsets, rows)
}

// gatherData appends the rows' bytes to dst, and notes where each ends. Most values are
// short, and moves of a fixed size beat a call to copy, whose branches follow the length.
func gatherData(dst []byte, ends []uint32, src []byte, offsets []uint32, rows []int32) []byte {
	const short, medium = 16, 64
	ends = ends[:len(rows)]
	if len(src) == 0 {
		for i := range ends {
			ends[i] = uint32(len(dst))
		}
		return dst
	}
	for i, row := range rows {
		from, at := int(offsets[row]), len(dst)
		if n := int(offsets[row+1]) - from; n > medium || from+medium > len(src) || at+medium > cap(dst) {
			dst = append(dst, src[from:from+n]...)
		} else {
			out, in := (*[medium]byte)(dst[at:at+medium]), (*[medium]byte)(src[from:from+medium])
			*(*[16]byte)(out[0:]) = [16]byte(in[0:])
			if n > short {
				*(*[16]byte)(out[16:]) = [16]byte(in[16:])
				*(*[16]byte)(out[32:]) = [16]byte(in[32:])
				*(*[16]byte)(out[48:]) = [16]byte(in[48:])
			}
			dst = dst[:at+n]
		}
		ends[i] = uint32(len(dst))
	}
	return dst
}

// Equal reports whether row i holds the same value as row j of other, which has
// the same type. Neither may be NULL.
func (v *Vector) Equal(i int, other *Vector, j int) bool {
	if v.Offsets == nil {
		return v.Words[i] == other.Words[j]
	}
	return bytes.Equal(v.Bytes(i), other.Bytes(j))
}

// Decimal returns the unscaled value of row i of a DECIMAL, or zero for a NULL.
func (v *Vector) Decimal(i int) Int128 {
	b := v.Bytes(i)
	if len(b) == 0 {
		return Int128{}
	}
	return Int128{Lo: binary.LittleEndian.Uint64(b), Hi: int64(binary.LittleEndian.Uint64(b[8:]))}
}

// AppendDecimal adds the unscaled value of a DECIMAL. The caller has checked it
// against the precision.
func (v *Vector) AppendDecimal(d Int128) {
	v.Data = binary.LittleEndian.AppendUint64(v.Data, d.Lo)
	v.Data = binary.LittleEndian.AppendUint64(v.Data, uint64(d.Hi))
	v.EndValue()
}
