package exec

import (
	"math"
	"time"

	"braid/column"
)

// chunkRows and chunkBytes bound the batches that an operator writes, so that a
// hot key's pairs pass through in pieces that stay in the processor's cache.
const (
	chunkRows  = 1024
	chunkBytes = 4 << 20
)

// trailer is the columns that every batch carries after the plan's own. Being
// columns, they follow a row through filters, joins and state for free.
type trailer struct {
	// time is the row's event time in Unix nanoseconds.
	time *column.Vector
	// origin is the row's source and partition, and offset its place there.
	origin, offset *column.Vector
	// late is the record of a late row, which may yet become a dead letter. It is
	// empty for a row on time.
	late *column.Vector
}

var trailerTypes = []column.Type{
	column.Of(column.Int64), column.Of(column.Int64), column.Of(column.Int64), column.Of(column.Bytes),
}

func withTrailer(fields []column.Field) []column.Type {
	return append(column.Types(fields), trailerTypes...)
}

// width is the number of the plan's columns in a batch.
func width(b *column.Batch) int { return len(b.Columns) - len(trailerTypes) }

func trailerOf(b *column.Batch) trailer {
	t := b.Columns[width(b):]
	return trailer{time: t[0], origin: t[1], offset: t[2], late: t[3]}
}

func (t trailer) isLate(row int) bool { return t.late.Offsets[row] != t.late.Offsets[row+1] }

// order gives a row's place among the versions of its key.
func (t trailer) order(row int) order {
	return order{time: t.time.Words[row], origin: t.origin.Words[row], offset: t.offset.Words[row]}
}

// noRecord marks a late row whose record is not worth a copy.
var noRecord = []byte{0}

// An origin is a row's place in its record[23], its source[8] and its partition[32].
const eventShift = 40

func originOf(source int, partition int32, event int) int64 {
	return int64(min(event, 1<<23-1))<<eventShift | int64(source)<<32 | int64(partition)
}

func splitOrigin(origin int64) (source int, partition int32, event int) {
	return int(uint8(origin >> 32)), int32(origin), int(origin >> eventShift)
}

type order struct{ time, origin, offset int64 }

// after goes by time, partition, offset and place in the record.
func (o order) after(other order) bool {
	const partition = 1<<eventShift - 1
	switch {
	case o.time != other.time:
		return o.time > other.time
	case o.origin&partition != other.origin&partition:
		return o.origin&partition > other.origin&partition
	case o.offset != other.offset:
		return o.offset > other.offset
	}
	return o.origin > other.origin
}

// compare is after for sorting.
func (o order) compare(other order) int {
	switch {
	case o == other:
		return 0
	case o.after(other):
		return +1
	}
	return -1
}

// sameRecord reports whether both are of one row of one record.
func (o order) sameRecord(other order) bool {
	return o.origin == other.origin && o.offset == other.offset
}

// ref points at a row. The zero ref points at none.
type ref struct {
	batch *column.Batch
	row   int
}

// Times are Unix nanoseconds, between these two.
const (
	beforeAll int64 = math.MinInt64
	afterAll  int64 = math.MaxInt64
)

// shift adds d to t. It stops at beforeAll and afterAll, and leaves them fixed.
func shift(t int64, d time.Duration) int64 {
	sum := t + int64(d)
	switch {
	case t == beforeAll || d < 0 && sum > t:
		return beforeAll
	case t == afterAll || d > 0 && sum < t:
		return afterAll
	}
	return sum
}

// floorTo gives the start of t's tumbling window.
func floorTo(t int64, length time.Duration) int64 {
	return shift(t, -(time.Duration(t)%length+length)%length)
}

// progress is how far time has come on one input.
type progress struct {
	// watermark is the time before which only late rows can still arrive.
	watermark int64
	// release is the time before which no row is waited for any longer. It runs
	// ahead of the watermark in silence and at the end of the input.
	release int64
}

// resize returns s with n elements of any value.
func resize[T any](s []T, n int) []T {
	if cap(s) < n {
		return make([]T, n, n+n/4)
	}
	return s[:n]
}
