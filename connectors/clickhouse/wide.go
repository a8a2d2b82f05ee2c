package clickhouse

import (
	"bytes"
	"encoding/binary"
	"math/big"
	"math/bits"
	"slices"

	"braid/column"
)

func (c *columnEncoder) putWideIntegers(out []byte, v *column.Vector, from, to int) {
	clear(out)
	for i := range to - from {
		if v.IsNull(from + i) {
			continue
		}
		text, value := v.Bytes(from+i), out[i*c.width:][:c.width]
		if !parseWide(value, text, c.min < 0) && !parseWide(value, plainDigits(text), c.min < 0) {
			c.refuse(v, from+i)
		}
	}
}

// plainDigits respells a whole number such as 42.0 or 1e3, and gives nothing for other text.
func plainDigits(text []byte) []byte {
	whole := column.NewVector(column.DecimalOf(column.MaxDecimalPrecision, 0))
	if whole.AppendText(text) != nil {
		return nil
	}
	return whole.Format(nil, 0)
}

// parseWide stores digits, perhaps after a minus, as a little-endian integer of the
// width of out, and reports whether they fit.
func parseWide(out, text []byte, signed bool) bool {
	var room [4]uint64
	words := room[:len(out)/8]
	digits, negative := bytes.CutPrefix(text, []byte("-"))
	for _, digit := range digits {
		carry := uint64(digit - '0')
		if carry > 9 {
			return false
		}
		for i, word := range words {
			high, low := bits.Mul64(word, 10)
			words[i], carry = bits.Add64(low, carry, 0)
			carry += high
		}
		if carry != 0 {
			return false
		}
	}
	negative = negative && room != [4]uint64{}
	var borrow uint64
	for i, word := range words {
		if negative {
			word, borrow = bits.Sub64(0, word, borrow)
		}
		binary.LittleEndian.PutUint64(out[8*i:], word)
	}
	return len(digits) > 0 && negative == (signed && out[len(out)-1] >= 0x80)
}

func formatWide(stored []byte, signed bool) []byte {
	bigEndian := slices.Clone(stored)
	slices.Reverse(bigEndian)
	n := new(big.Int).SetBytes(bigEndian)
	if signed && bigEndian[0] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(stored))))
	}
	return n.Append(nil, 10)
}
