package clickhouse

import (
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
}

// columnEncoder holds one column's part of a block.
type columnEncoder struct {
	*target
	data []byte
	// nulls has a 1 for each NULL. It ends at the last one until Seal pads it.
	nulls []byte
	// mark is the length of data before the rows that are being appended.
	mark int
	// misfits lists those of these rows that the column cannot hold.
	misfits []misfit

	converted *column.Vector
	text      []byte
}

type misfit struct {
	row    int
	reason error
}

func newEncoder(m *mapping) *encoder {
	e := &encoder{mapping: m, columns: make([]columnEncoder, len(m.targets))}
	for i := range m.targets {
		e.columns[i] = columnEncoder{target: &m.targets[i], converted: column.NewVector(m.targets[i].value)}
	}
	return e
}

func (e *encoder) Rows() int { return e.rows }

func (e *encoder) Size() int {
	size := 0
	for i := range e.columns {
		size += len(e.columns[i].data) + len(e.columns[i].nulls)
	}
	return size
}

// Append checks values as it encodes them. In the rare case that some do not fit,
// it takes the whole range back and encodes the runs between them.
func (e *encoder) Append(rows *column.Batch, from, to int, reject func(row int, reason error)) {
	var misfits []misfit
	for i := range e.columns {
		c := &e.columns[i]
		c.mark, c.misfits = len(c.data), nil
		c.append(rows.Columns[i], from, to, e.rows)
		misfits = append(misfits, c.misfits...)
	}
	if misfits == nil {
		e.rows += to - from
		return
	}
	for i := range e.columns {
		c := &e.columns[i]
		c.data, c.nulls = c.data[:c.mark], c.nulls[:min(len(c.nulls), e.rows)]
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

// append adds rows from to to-1 of v, as the block's rows from at on.
func (c *columnEncoder) append(v *column.Vector, from, to, at int) {
	// The server would fill an enum that has no DEFAULT with 0, member or not, so
	// there putEnums writes the first member and the row is not marked.
	if c.family != enums || c.nullable || c.hasDefault {
		for row := from; row < min(to, len(v.Nulls)); row++ {
			if v.Nulls[row] {
				c.nulls = append(padded(c.nulls, at+row-from), 1)
			}
		}
	}
	if c.route == direct {
		c.appendValues(v, from, to)
		return
	}

	c.converted.Reset()
	var unreadable []misfit
	for row := from; row < to; row++ {
		if v.IsNull(row) {
			c.converted.AppendNull()
			continue
		}
		if kind := v.Type.Kind; kind == column.String || kind == column.Bytes {
			c.text = append(c.text[:0], v.Bytes(row)...)
		} else {
			c.text = v.Format(c.text[:0], row)
		}
		if err := c.converted.AppendText(c.text); err != nil {
			unreadable = append(unreadable, misfit{row, fmt.Errorf("ClickHouse column %q: %w", c.name, err)})
			c.converted.AppendNull()
		}
	}
	c.appendValues(c.converted, 0, to-from)
	for i := range c.misfits {
		c.misfits[i].row += from
	}
	c.misfits = append(c.misfits, unreadable...)
}

func (c *columnEncoder) refuse(v *column.Vector, row int) {
	c.misfits = append(c.misfits, misfit{row, fmt.Errorf("%s does not fit ClickHouse column %q of type %s",
		column.Quote(v.Format(nil, row)), c.name, column.Quote([]byte(c.plain)))})
}

// padded extends b with zeros to length n.
func padded(b []byte, n int) []byte {
	old := len(b)
	b = slices.Grow(b, n-old)[:n]
	clear(b[old:])
	return b
}

// Seal appends a block in the layout that block.go draws.
func (e *encoder) Seal(dst []byte) ([]byte, error) {
	dst = appendHeader(dst, time.Now(), e.mapping.signature)
	header := binary.AppendUvarint(e.header[:0], uint64(len(e.columns)))
	header = binary.AppendUvarint(header, uint64(e.rows))
	for i := range e.columns {
		c := &e.columns[i]
		header = appendString(header, c.name)
		if c.nullable || len(c.nulls) > 0 {
			header = binary.AppendUvarint(header, uint64(len("Nullable()")+len(c.plain)))
			header = append(append(append(header, "Nullable("...), c.plain...), ')')
			c.nulls = padded(c.nulls, e.rows)
		} else {
			header = appendString(header, c.plain)
		}
		for _, part := range [...][]byte{header, c.nulls, c.data} {
			dst = e.framer.append(dst, part)
		}
		header, c.nulls, c.data = header[:0], c.nulls[:0], c.data[:0]
	}
	e.header, e.rows = header, 0
	return dst, nil
}
