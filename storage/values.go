package storage

import (
	"encoding/binary"
	"math/bits"

	"braid/column"
)

// AppendValue encodes one row of a vector. Equal values have equal bytes, no value's
// bytes begin another's, and a value can be skipped without knowing its type.
//
//	NULL               0
//	a type in Words    length+1[1], the word in zigzag form, little-endian, less its high zeros
//	a type in Data     length+1[uvarint], bytes
func AppendValue(dst []byte, v *column.Vector, row int) []byte {
	switch {
	case v.IsNull(row):
		return append(dst, 0)
	case v.Offsets == nil:
		return AppendWord(dst, v.Words[row])
	}
	from, at := int(v.Offsets[row]), len(dst)
	size := int(v.Offsets[row+1]) - from
	if size > shortValue || from+shortValue > len(v.Data) || at+1+shortValue > cap(dst) {
		return append(binary.AppendUvarint(dst, uint64(size)+1), v.Data[from:from+size]...)
	}
	dst = append(dst, byte(size+1))
	moveShort((*[shortValue]byte)(dst[at+1:at+1+shortValue]), (*[shortValue]byte)(v.Data[from:]), size)
	return dst[:at+1+size]
}

const shortValue = 64

// moveShort copies at least size bytes. Moves of a fixed size beat a call to copy, whose branches
// follow the length.
func moveShort(to, from *[shortValue]byte, size int) {
	*(*[16]byte)(to[:]) = [16]byte(from[:])
	if size > 16 {
		*(*[16]byte)(to[16:]) = [16]byte(from[16:])
		*(*[16]byte)(to[32:]) = [16]byte(from[32:])
		*(*[16]byte)(to[48:]) = [16]byte(from[48:])
	}
}

// AppendWord is AppendValue for a word.
func AppendWord(dst []byte, word int64) []byte {
	zigzag := uint64(word<<1 ^ word>>63)
	length := (bits.Len64(zigzag) + 7) / 8
	dst = binary.LittleEndian.AppendUint64(append(dst, byte(length+1)), zigzag)
	return dst[:len(dst)-8+length]
}

// CutValue takes the first value off encoded ones. value is nil for a NULL, and rest is
// nil where there is no whole value, so a reader need only check at its end.
func CutValue(encoded []byte) (value, rest []byte) {
	if len(encoded) == 0 {
		return nil, nil
	}
	tag, n := uint64(encoded[0]), 1
	if tag >= 0x80 {
		tag, n = binary.Uvarint(encoded)
	}
	switch {
	case n <= 0 || tag > uint64(len(encoded)-n)+1:
		return nil, nil
	case tag == 0:
		return nil, encoded[n:]
	}
	end := n + int(tag) - 1
	return encoded[n:end], encoded[end:]
}

// WordOf gives the word in a value that CutValue took.
func WordOf(value []byte) int64 {
	var zigzag uint64
	if cap(value) >= 8 {
		zigzag = binary.LittleEndian.Uint64(value[:8]) & (1<<(8*uint(len(value))) - 1)
	} else {
		for i, b := range value {
			zigzag |= uint64(b) << (8 * uint(i))
		}
	}
	return int64(zigzag>>1) ^ -int64(zigzag&1)
}

// ReadValue is CutValue into a vector. A value that its type does not admit counts as no
// whole one.
func ReadValue(encoded []byte, v *column.Vector) (rest []byte) {
	switch value, rest := CutValue(encoded); {
	case value == nil:
		v.AppendNull()
		return rest
	case v.Offsets == nil:
		if word := WordOf(value); v.Type.AdmitsWord(word) {
			v.AppendWord(word)
			return rest
		}
	case v.Type.AdmitsBytes(value):
		v.AppendBytes(value)
		return rest
	}
	v.AppendNull()
	return nil
}

// ReadValues appends to each vector one of the values, of which there are just as many.
func ReadValues(encoded []byte, vectors []*column.Vector) error {
	for _, v := range vectors {
		encoded = ReadValue(encoded, v)
	}
	if len(encoded) > 0 || encoded == nil && len(vectors) > 0 {
		return ErrCorrupt
	}
	return nil
}
