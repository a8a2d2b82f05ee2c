package clickhouse

import (
	"encoding/binary"
	"math"
	"net/netip"
	"unsafe"

	"braid/column"
)

// appendValues encodes rows from to to-1 as Native does. A NULL takes a value's
// place too. After a misfit the bytes mean nothing, since Append drops them.
func (c *columnEncoder) appendValues(v *column.Vector, from, to int) {
	if c.family == texts {
		c.appendTexts(v, from, to)
		return
	}
	start, size := len(c.data), (to-from)*c.width
	c.data = grown(c.data, size)[:start+size]
	out := c.data[start:]
	switch c.family {
	case integers:
		c.putIntegers(out, v, from, to)
	case instants:
		c.putInstants(out, v, from, to)
	case floats:
		c.putFloats(out, v, from, to)
	case decimals:
		c.putDecimals(out, v, from, to)
	case wideIntegers:
		c.putWideIntegers(out, v, from, to)
	case fixedTexts:
		c.putFixedTexts(out, v, from, to)
	case enums:
		c.putEnums(out, v, from, to)
	case uuids:
		putUUIDs(out, v, from, to)
	case clocks:
		c.putClocks(out, v, from, to)
	case addresses:
		c.putAddresses(out, v, from, to)
	}
}

// putWord stores the low bytes of word as value i of out.
func putWord(out []byte, width, i int, word int64) {
	switch width {
	case 8:
		binary.LittleEndian.PutUint64(out[8*i:], uint64(word))
	case 4:
		binary.LittleEndian.PutUint32(out[4*i:], uint32(word))
	case 2:
		binary.LittleEndian.PutUint16(out[2*i:], uint16(word))
	default:
		out[i] = byte(word)
	}
}

func (c *columnEncoder) putIntegers(out []byte, v *column.Vector, from, to int) {
	lowest, highest, width := c.min, c.max, c.width
	// The upper half of BIGINT UNSIGNED looks negative, and fits only UInt64.
	if v.Type.Kind == column.Uint64 {
		lowest = 0
		if c.value.Kind == column.Uint64 {
			lowest = math.MinInt64
		}
	}
	if width == 8 && lowest == math.MinInt64 && highest == math.MaxInt64 {
		for i, word := range v.Words[from:to] {
			binary.LittleEndian.PutUint64(out[8*i:8*i+8], uint64(word))
		}
		return
	}
	for i, word := range v.Words[from:to] {
		if word < lowest || word > highest {
			word = c.outOfRange(v, from+i)
		}
		putWord(out, width, i, word)
	}
}

// outOfRange gives the column's highest or lowest word for a time that means no end or no
// value, and refuses any other value.
func (c *columnEncoder) outOfRange(v *column.Vector, row int) int64 {
	if kind := v.Type.Kind; kind != column.Date && kind != column.Timestamp || v.Type.EndOf(v.Words[row]) == 0 {
		c.refuse(v, row)
		return 0
	}
	c.mended.Count(column.MendEndlessTime)
	if v.Words[row] < 0 {
		return c.min
	}
	return c.max
}

func (c *columnEncoder) putInstants(out []byte, v *column.Vector, from, to int) {
	given, wanted := v.Type.NanosPerTick(), c.value.NanosPerTick()
	if given >= wanted {
		factor := given / wanted
		lowest, highest := c.min/factor, c.max/factor
		for i, ticks := range v.Words[from:to] {
			word := ticks * factor
			if ticks < lowest || ticks > highest {
				word = c.outOfRange(v, from+i)
			}
			putWord(out, c.width, i, word)
		}
		return
	}
	divisor := wanted / given
	for i, ticks := range v.Words[from:to] {
		cut := ticks / divisor
		if ticks%divisor < 0 {
			cut-- // toward the past before 1970 too
		}
		if cut < c.min || cut > c.max || isEndOfWord(ticks) {
			cut = c.outOfRange(v, from+i)
		}
		putWord(out, c.width, i, cut)
	}
}

// isEndOfWord finds the endless times of the finest precisions, which in a coarser type would
// pass for real ones in 1677 and 2262.
func isEndOfWord(ticks int64) bool { return ticks == math.MaxInt64 || ticks == math.MinInt64 }

func (c *columnEncoder) putFloats(out []byte, v *column.Vector, from, to int) {
	for i, bits := range v.Words[from:to] {
		if c.width < 8 {
			wide := v.Float(from + i)
			narrow := float32(wide)
			if math.IsInf(float64(narrow), 0) && !math.IsInf(wide, 0) {
				c.refuse(v, from+i)
			}
			bits = int64(math.Float32bits(narrow) >> (32 - 8*c.width)) // BFloat16 is the upper half, cut as the server cuts it
		}
		putWord(out, c.width, i, bits)
	}
}

func (c *columnEncoder) putDecimals(out []byte, v *column.Vector, from, to int) {
	for i := range to - from {
		d := v.Decimal(from + i)
		if !d.FitsDigits(int(c.value.Precision)) {
			c.refuse(v, from+i)
		}
		if c.width <= 8 {
			putWord(out, c.width, i, int64(d.Lo))
			continue
		}
		words := [...]int64{int64(d.Lo), d.Hi, d.Hi >> 63, d.Hi >> 63}
		for j, word := range words[:c.width/8] {
			putWord(out[i*c.width:], 8, j, word)
		}
	}
}

func (c *columnEncoder) appendTexts(v *column.Vector, from, to int) {
	// Most strings are short, and moves of a fixed size beat a call to copy.
	const short, medium = 16, 64
	data, start, at := v.Data, v.Offsets[from], len(c.data)
	room := int(v.Offsets[to]-start) + binary.MaxVarintLen32*(to-from) + medium
	out := grown(c.data, room)[:at+room]
	for _, end := range v.Offsets[from+1 : to+1] {
		switch n := int(end - start); {
		case n <= short && int(start)+short <= len(data):
			out[at] = byte(n)
			*(*[short]byte)(out[at+1:]) = [short]byte(data[start:])
			at += 1 + n
		case n <= medium && int(start)+medium <= len(data):
			out[at] = byte(n)
			dst, src := (*[medium]byte)(out[at+1:]), (*[medium]byte)(data[start:])
			*(*[16]byte)(dst[0:]), *(*[16]byte)(dst[16:]) = [16]byte(src[0:]), [16]byte(src[16:])
			*(*[16]byte)(dst[32:]), *(*[16]byte)(dst[48:]) = [16]byte(src[32:]), [16]byte(src[48:])
			at += 1 + n
		default:
			at += binary.PutUvarint(out[at:], uint64(n))
			at += copy(out[at:], data[start:end])
		}
		start = end
	}
	c.data = out[:at]
}

func (c *columnEncoder) putFixedTexts(out []byte, v *column.Vector, from, to int) {
	clear(out)
	for i := range to - from {
		if text := v.Bytes(from + i); len(text) > c.width {
			c.refuse(v, from+i)
		} else {
			copy(out[i*c.width:], text)
		}
	}
}

func (c *columnEncoder) putEnums(out []byte, v *column.Vector, from, to int) {
	for i := range to - from {
		number, ok := c.members[string(v.Bytes(from+i))]
		if v.IsNull(from + i) {
			number = c.min
		} else if !ok {
			c.refuse(v, from+i)
		}
		putWord(out, c.width, i, number)
	}
}

func putUUIDs(out []byte, v *column.Vector, from, to int) {
	clear(out)
	for i := range to - from {
		if !v.IsNull(from + i) {
			swapHalves(out[16*i:], v.Bytes(from+i))
		}
	}
}

// putAddresses stores IPv4 as a little-endian number, and IPv6 in network order.
func (c *columnEncoder) putAddresses(out []byte, v *column.Vector, from, to int) {
	clear(out)
	for i := range to - from {
		if v.IsNull(from + i) {
			continue
		}
		text := v.Bytes(from + i)
		address, err := netip.ParseAddr(unsafe.String(unsafe.SliceData(text), len(text)))
		switch wide := address.As16(); {
		case err != nil, address.Zone() != "", c.width == 4 && !address.Unmap().Is4():
			c.refuse(v, from+i)
		case c.width == 4:
			binary.LittleEndian.PutUint32(out[4*i:], binary.BigEndian.Uint32(wide[12:]))
		default:
			copy(out[16*i:], wide[:])
		}
	}
}

// swapHalves converts a UUID to or from ClickHouse's two little-endian words.
func swapHalves(dst, src []byte) {
	binary.LittleEndian.PutUint64(dst, binary.BigEndian.Uint64(src))
	binary.LittleEndian.PutUint64(dst[8:], binary.BigEndian.Uint64(src[8:]))
}
