package exec

import (
	"encoding/binary"
	"errors"
	"slices"

	"braid/column"
)

// shuffleBlock gathers rows on their way to one shard on another machine. It is sent as
//
//	rows[uvarint], and for each column three parts, each after its size[uvarint]:
//	    the rows that are NULL[uvarint], in order
//	    each word less the one before[varint], or each value's length[uvarint]
//	    the values' bytes
//
// Times, offsets and origins then take a byte or two, before Kafka's own compression.
type shuffleBlock struct {
	rows, size int
	columns    []shuffleColumn
}

type shuffleColumn struct {
	nulls, numbers, data []byte
	last                 int64
}

func (b *shuffleBlock) add(batch *column.Batch, rows []int32) {
	if b.columns == nil {
		b.columns = make([]shuffleColumn, len(batch.Columns))
	}
	b.size = 0
	for i, v := range batch.Columns {
		c := &b.columns[i]
		c.add(v, rows, b.rows)
		b.size += len(c.nulls) + len(c.numbers) + len(c.data)
	}
	b.rows += len(rows)
}

func (c *shuffleColumn) add(v *column.Vector, rows []int32, before int) {
	for i := 0; i < len(rows) && len(v.Nulls) > 0; i++ {
		if v.IsNull(int(rows[i])) {
			c.nulls = binary.AppendUvarint(c.nulls, uint64(before+i))
		}
	}
	numbers, data, last := c.numbers, c.data, c.last
	if v.Offsets == nil {
		for _, row := range rows {
			numbers, last = binary.AppendVarint(numbers, v.Words[row]-last), v.Words[row]
		}
	} else {
		for _, row := range rows {
			value := v.Bytes(int(row))
			numbers, data = binary.AppendUvarint(numbers, uint64(len(value))), append(data, value...)
		}
	}
	c.numbers, c.data, c.last = numbers, data, last
}

// seal appends the block to dst, and empties it.
func (b *shuffleBlock) seal(dst []byte) []byte {
	dst = binary.AppendUvarint(slices.Grow(dst, b.size+16*len(b.columns)), uint64(b.rows))
	for i := range b.columns {
		c := &b.columns[i]
		for _, part := range [...][]byte{c.nulls, c.numbers, c.data} {
			dst = append(binary.AppendUvarint(dst, uint64(len(part))), part...)
		}
		if *c = (shuffleColumn{nulls: c.nulls[:0], numbers: c.numbers[:0], data: c.data[:0]}); cap(c.data) > 4*shuffleBytes {
			c.data = nil
		}
	}
	b.rows = 0
	return dst
}

var errShuffle = errors.New("the shuffle topic has a record that braid cannot have written for this pipeline")

// readShuffleBlock replaces a batch's rows by those of a block.
func readShuffleBlock(encoded []byte, into *column.Batch) error {
	rows, n := binary.Uvarint(encoded)
	if n <= 0 || rows > uint64(len(encoded)) {
		return errShuffle
	}
	encoded = encoded[n:]
	into.Reset()
	for _, v := range into.Columns {
		var parts [3][]byte
		for i := range parts {
			size, n := binary.Uvarint(encoded)
			if n <= 0 || size > uint64(len(encoded)-n) {
				return errShuffle
			}
			parts[i], encoded = encoded[n:n+int(size)], encoded[n+int(size):]
		}
		if !(shuffleColumn{nulls: parts[0], numbers: parts[1], data: parts[2]}).read(v, int(rows)) {
			return errShuffle
		}
	}
	if into.Rows = int(rows); len(encoded) > 0 {
		return errShuffle
	}
	return nil
}

func (c shuffleColumn) read(v *column.Vector, rows int) (ok bool) {
	if v.Offsets == nil {
		v.Words = slices.Grow(v.Words, rows)
	} else {
		v.Offsets, v.Data = slices.Grow(v.Offsets, rows), append(v.Data, c.data...)
	}
	var sum uint64
	for range rows {
		number, n := binary.Uvarint(c.numbers)
		if n <= 0 {
			return false
		}
		if c.numbers = c.numbers[n:]; v.Offsets == nil {
			sum += number>>1 ^ -(number & 1)
			v.Words = append(v.Words, int64(sum))
		} else if sum += number; number <= uint64(len(c.data)) && sum <= uint64(len(c.data)) {
			v.Offsets = append(v.Offsets, uint32(sum))
		} else {
			return false
		}
	}
	for len(c.nulls) > 0 {
		row, n := binary.Uvarint(c.nulls)
		if n <= 0 || row >= uint64(rows) {
			return false
		}
		c.nulls = c.nulls[n:]
		v.MarkNull(int(row))
	}
	return len(c.numbers) == 0 && admitsAll(v, rows)
}

func admitsAll(v *column.Vector, rows int) bool {
	if v.Offsets == nil {
		return !v.Type.Kind.IsFloat() || !slices.ContainsFunc(v.Words, func(word int64) bool { return !v.Type.AdmitsWord(word) })
	}
	for row := 0; row < rows && v.Type.Kind != column.String; row++ {
		if value := v.Bytes(row); (len(value) > 0 || !v.IsNull(row)) && !v.Type.AdmitsBytes(value) {
			return false
		}
	}
	return true
}
