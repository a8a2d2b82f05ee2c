package storage

import (
	"encoding/binary"

	"braid/column"
)

// appendColumn encodes rows from to to-1 of a vector:
//
//	count[uvarint] of NULLs, then each one's distance[uvarint] from the last
//	for a type in Words, each word's difference[varint] from the last
//	for a type in Data, each length[uvarint], then all the bytes
func appendColumn(dst []byte, v *column.Vector, from, to int) []byte {
	nulls := v.Nulls[min(from, len(v.Nulls)):min(to, len(v.Nulls))]
	count := 0
	for _, null := range nulls {
		if null {
			count++
		}
	}
	dst = binary.AppendUvarint(dst, uint64(count))
	last := 0
	for i, null := range nulls {
		if null {
			dst, last = binary.AppendUvarint(dst, uint64(i-last)), i
		}
	}
	if v.Type.Kind.InWords() {
		var last int64
		for _, word := range v.Words[from:to] {
			dst, last = binary.AppendVarint(dst, word-last), word
		}
		return dst
	}
	for i := from; i < to; i++ {
		dst = binary.AppendUvarint(dst, uint64(v.Offsets[i+1]-v.Offsets[i]))
	}
	return append(dst, v.Data[v.Offsets[from]:v.Offsets[to]]...)
}

// column appends to v the rows that appendColumn encoded.
func (r *reader) column(v *column.Vector, rows int) {
	base, null := v.Len(), uint64(0)
	for range r.count() {
		if null += r.uvarint(); null >= uint64(rows) {
			r.fail()
			return
		}
		v.MarkNull(base + int(null))
	}
	if v.Type.Kind.InWords() {
		var word int64
		for range rows {
			word += r.varint()
			v.AppendWord(word)
		}
		return
	}
	size := 0
	for range rows {
		size += r.count()
		v.Offsets = append(v.Offsets, uint32(len(v.Data)+size))
	}
	v.Data = append(v.Data, r.take(uint64(size))...)
}

// AppendValue encodes one row of a vector, as a part of a table's key or value.
// Equal values have equal bytes, and no value's bytes begin another's.
//
//	NULL               0
//	a type in Words    1, word[varint]
//	a type in Data     length+1[uvarint], bytes
func AppendValue(dst []byte, v *column.Vector, row int) []byte {
	switch {
	case v.IsNull(row):
		return append(dst, 0)
	case v.Type.Kind.InWords():
		return binary.AppendVarint(append(dst, 1), v.Words[row])
	}
	value := v.Bytes(row)
	return append(binary.AppendUvarint(dst, uint64(len(value))+1), value...)
}

// ReadValues appends to each vector one value that AppendValue encoded.
func ReadValues(encoded []byte, vectors []*column.Vector) error {
	r := reader{rest: encoded}
	for _, v := range vectors {
		switch tag := r.uvarint(); {
		case tag == 0:
			v.AppendNull()
		case v.Type.Kind.InWords():
			v.AppendWord(r.varint())
		default:
			v.AppendBytes(r.take(tag - 1))
		}
	}
	return r.finish()
}
