package storage

import (
	"encoding/binary"
	"math/bits"
	"slices"

	"braid/column"
)

const (
	// ValueOverhead is the most that a value takes beside the bytes that it has in a vector's Data.
	ValueOverhead = 9
	// WriteSlack is how far past a value WriteColumn may write.
	WriteSlack = shortValue
)

// AddSizes adds to each size the bytes that one of some rows has in a vector's Data.
func AddSizes(sizes []int, v *column.Vector, rows []int32) {
	if len(v.Data) == 0 {
		return
	}
	sizes, offsets := sizes[:len(rows)], v.Offsets
	for i, row := range rows {
		sizes[i] += int(offsets[row+1] - offsets[row])
	}
}

// WriteColumn is AppendValue for each of some rows, at a place of its own in dst, which it moves on.
func WriteColumn(dst []byte, places []int, v *column.Vector, rows []int32) {
	places = places[:len(rows)]
	words, offsets, data, nulls := v.Words, v.Offsets, v.Data, v.Nulls
	for i, row := range rows {
		at := places[i]
		if int(row) < len(nulls) && nulls[row] {
			dst[at], places[i] = 0, at+1
			continue
		} else if offsets == nil {
			zigzag := uint64(words[row]<<1 ^ words[row]>>63)
			size := (bits.Len64(zigzag) + 7) / 8
			binary.LittleEndian.PutUint64(dst[at+1:at+9], zigzag)
			dst[at], places[i] = byte(size+1), at+1+size
			continue
		}
		from := int(offsets[row])
		switch size := int(offsets[row+1]) - from; {
		case size == 0:
			dst[at], places[i] = 1, at+1
		case size <= shortValue && from+shortValue <= len(data):
			moveShort((*[shortValue]byte)(dst[at+1:]), (*[shortValue]byte)(data[from:]), size)
			dst[at], places[i] = byte(size+1), at+1+size
		default:
			places[i] = len(AppendValue(dst[:at], v, int(row)))
		}
	}
}

// ReadColumn is ReadValue for each of some rows, which it cuts to their rests. If one has no whole
// value it returns false, and leaves the vector unfit for use.
func ReadColumn(rows [][]byte, v *column.Vector) (ok bool) {
	switch kind := v.Type.Kind; {
	case kind == column.String || kind == column.Bytes:
		return readTexts(rows, v)
	case kind.InWords() && !kind.IsFloat():
		return readWords(rows, v)
	}
	for i, row := range rows {
		rows[i] = ReadValue(row, v)
		if rows[i] == nil {
			return false
		}
	}
	return true
}

func readWords(rows [][]byte, v *column.Vector) (ok bool) {
	base := len(v.Words)
	v.Words = slices.Grow(v.Words, len(rows))[:base+len(rows)]
	words := v.Words[base:][:len(rows)]
	for i, row := range rows {
		if len(row) == 0 || int(row[0]) > min(len(row), 9) {
			return false
		}
		end := int(row[0])
		if end == 0 {
			v.MarkNull(base + i)
			end = 1
		}
		words[i], rows[i] = WordOf(row[1:end]), row[end:]
	}
	return true
}

func readTexts(rows [][]byte, v *column.Vector) (ok bool) {
	base, data := v.Len(), v.Data
	v.Offsets = slices.Grow(v.Offsets, len(rows))[:base+1+len(rows)]
	ends := v.Offsets[base+1:][:len(rows)]
	for i, row := range rows {
		at := len(data)
		if len(row) > 0 && row[0]-1 <= shortValue && int(row[0]) <= len(row) && cap(row) > shortValue && at+shortValue <= cap(data) {
			end := int(row[0])
			moveShort((*[shortValue]byte)(data[at:at+shortValue]), (*[shortValue]byte)(row[1:1+shortValue]), end-1)
			data, rows[i] = data[:at+end-1], row[end:]
		} else {
			value, rest := CutValue(row)
			if rest == nil {
				return false
			} else if value == nil {
				v.MarkNull(base + i)
			}
			data, rows[i] = append(data, value...), rest
		}
		ends[i] = uint32(len(data))
	}
	v.Data = data
	return true
}
