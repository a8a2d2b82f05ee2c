package clickhouse

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"braid/column"
)

// encoder gathers rows as the columns of one Native block.
type encoder struct {
	mapping *mapping
	columns []columnEncoder
	rows    int
	framer  framer
	header  []byte
	mended  column.MendCounts
}

// columnEncoder holds one column's part of a block, or one level of a nested column.
type columnEncoder struct {
	*target
	// inner is set for a level inside another, where the server fills in no default.
	inner bool
	rows  int
	// data holds the values or, for an Array or Map, the offset at which each ends.
	data []byte
	// nulls has a 1 for each NULL. It ends at the last one until Seal pads it.
	nulls  []byte
	levels []columnEncoder
	// mark and markedRows are the length of data, and rows, before the latest append.
	mark, markedRows int
	// misfits lists the rows of that append that the column cannot hold.
	misfits []misfit
	// mended counts what that append has mended.
	mended column.MendCounts
	// probes try a value on each alternative of a Variant, and keep nothing.
	probes []columnEncoder
	// picked holds a member's arrays for a Nested column, and entries a Map that came as an array.
	picked, entries *column.Vector

	// converted holds values on their way to the column's type, and split those that
	// the level above has taken out of its own.
	converted, split *column.Vector
	text             []byte
	paths            pathSet
}

type misfit struct {
	row    int
	reason error
}

func newEncoder(m *mapping) *encoder {
	e := &encoder{mapping: m, columns: make([]columnEncoder, len(m.targets))}
	for i := range m.targets {
		e.columns[i] = newColumnEncoder(&m.targets[i])
	}
	return e
}

func newColumnEncoder(to *target) columnEncoder {
	c := columnEncoder{target: to, converted: column.NewVector(to.value)}
	c.converted.ReadAs(column.Reading{Zone: to.zone})
	for i, part := range to.parts {
		from := to.partFrom(i, to.from.Type)
		level := newColumnEncoder(&target{dataType: part, name: to.name, from: column.Field{Type: from}, decoded: to.decoded})
		level.inner, level.split = true, column.NewVector(from)
		c.levels = append(c.levels, level)
		if to.family == variants {
			c.probes = append(c.probes, newColumnEncoder(level.target))
		}
	}
	return c
}

// stored returns the levels whose data is part of the block. Typed paths travel
// inside their document's text.
func (c *columnEncoder) stored() []columnEncoder {
	if c.family == documents {
		return nil
	}
	return c.levels
}

func (e *encoder) Rows() int { return e.rows }

func (e *encoder) Size() int { return sizeOf(e.columns) }

func sizeOf(columns []columnEncoder) (size int) {
	for i := range columns {
		c := &columns[i]
		size += len(c.data) + len(c.nulls) + sizeOf(c.stored())
	}
	return size
}

// Append checks values as it encodes them. In the rare case that some do not fit,
// it takes the whole range back and encodes the runs between them.
func (e *encoder) Append(rows *column.Batch, from, to int, reject func(row int, reason error)) {
	var misfits []misfit
	for i := range e.columns {
		c := &e.columns[i]
		c.append(rows.Columns[c.input], from, to)
		misfits = append(misfits, c.misfits...)
	}
	for _, pair := range e.mapping.siblings {
		misfits = append(misfits, unequalLengths(&e.columns[pair[0]], &e.columns[pair[1]], from)...)
	}
	if misfits == nil {
		e.rows += to - from
		for i := range e.columns {
			e.mended.Add(e.columns[i].mended)
		}
		return
	}
	for i := range e.columns {
		e.columns[i].undoAppend()
	}
	slices.SortStableFunc(misfits, func(a, b misfit) int { return a.row - b.row })
	for _, m := range misfits {
		if m.row >= from {
			e.Append(rows, from, m.row, reject)
			reject(m.row, m.reason)
			from = m.row + 1
		}
	}
	e.Append(rows, from, to, reject)
}

// DrainMends counts what was mended in the rows that were appended since the last call.
func (e *encoder) DrainMends(into *column.MendCounts) {
	into.Add(e.mended)
	clear(e.mended)
}

// undoAppend undoes the latest append.
func (c *columnEncoder) undoAppend() {
	c.rows = c.markedRows
	c.data, c.nulls = c.data[:c.mark], bytes.TrimRight(c.nulls[:min(len(c.nulls), c.rows)], "\x00")
	for i := range c.stored() {
		c.levels[i].undoAppend()
	}
}

// append adds rows from to to-1 of v, and lists those that do not fit.
func (c *columnEncoder) append(v *column.Vector, from, to int) {
	c.mark, c.markedRows, c.misfits = len(c.data), c.rows, nil
	clear(c.mended)
	switch {
	case c.nest != nil:
		c.appendMember(v, from, to)
	case c.routeFrom(v.Type) == direct && !c.hasNoValue(v, from, to):
		c.put(v, from, to)
	default:
		c.putConverted(c.converted, from, c.convert(v, from, to))
	}
}

// putConverted adds all of v, which was made of the rows that start at from.
func (c *columnEncoder) putConverted(v *column.Vector, from int, unreadable []misfit) {
	c.put(v, 0, v.Len())
	for i := range c.misfits {
		c.misfits[i].row += from
	}
	c.misfits = append(unreadable, c.misfits...)
}

// put adds values that need no conversion.
func (c *columnEncoder) put(v *column.Vector, from, to int) {
	if c.marksNulls() {
		for row := from; row < min(to, len(v.Nulls)); row++ {
			if v.Nulls[row] {
				c.nulls = append(padded(c.nulls, c.rows+row-from), 1)
			}
		}
	}
	switch {
	case c.family == variants:
		c.appendVariants(v, from, to)
	case c.family.nested():
		c.appendNested(v, from, to)
	default:
		c.appendValues(v, from, to)
	}
	c.rows += to - from
}

// marksNulls reports whether a NULL is sent as one, for the server to keep or to
// replace. It would fill an enum that has no DEFAULT with 0, member or not, so there
// putEnums writes the first member.
func (c *columnEncoder) marksNulls() bool {
	return c.nullable || !c.inner && !c.family.nested() && (c.family != enums || c.hasDefault)
}

func (c *columnEncoder) refuse(v *column.Vector, row int) {
	c.misfits = append(c.misfits, misfit{row, c.doesNotFit(v.Format(nil, row))})
}

func (c *columnEncoder) doesNotFit(text []byte) error {
	if c.inner {
		return fmt.Errorf("%s does not fit the %s in ClickHouse column %q", column.Quote(text), column.Quote([]byte(c.plain)), c.name)
	}
	return fmt.Errorf("%s does not fit ClickHouse column %q of type %s", column.Quote(text), c.name, column.Quote([]byte(c.plain)))
}

// grown is slices.Grow by doubling. A block's buffers reach megabytes, where that
// grows by a quarter and clears the spare room, so that every page is faulted in five times.
func grown(b []byte, n int) []byte {
	if n <= cap(b)-len(b) {
		return b
	}
	return append(make([]byte, 0, max(len(b)+n, 2*cap(b))), b...)
}

// padded extends b with zeros to length n.
func padded(b []byte, n int) []byte {
	old := len(b)
	b = grown(b, n-old)[:n]
	clear(b[old:])
	return b
}

// Seal appends a block in the layout that block.go draws.
func (e *encoder) Seal(dst []byte) ([]byte, error) {
	dst = appendHeader(grown(dst, e.Size()/2), time.Now(), e.mapping.signature)
	header := binary.AppendUvarint(e.header[:0], uint64(len(e.columns)))
	header = binary.AppendUvarint(header, uint64(e.rows))
	for i := range e.columns {
		c := &e.columns[i]
		header = appendString(header, c.name)
		if c.nullable || len(c.nulls) > 0 {
			header = binary.AppendUvarint(header, uint64(len("Nullable()")+len(c.plain)))
			header = append(append(append(header, "Nullable("...), c.plain...), ')')
		} else {
			header = appendString(header, c.plain)
		}
		header = c.prefix(header)
		dst = c.drain(e.framer.append(dst, header), e.framer.append)
		header = header[:0]
	}
	e.header, e.rows = header, 0
	return dst, nil
}

// drain passes the column's streams to write in Native's order, and empties them.
func (c *columnEncoder) drain(dst []byte, write func(dst, stream []byte) []byte) []byte {
	if c.nullable || len(c.nulls) > 0 {
		c.nulls = padded(c.nulls, c.rows)
	}
	dst = write(write(dst, c.nulls), c.data)
	c.rows, c.nulls, c.data = 0, c.nulls[:0], c.data[:0]
	for i := range c.stored() {
		dst = c.levels[i].drain(dst, write)
	}
	return dst
}
