package clickhouse

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/ClickHouse/ch-go/compress"

	"braid/column"
)

// encodeFor returns the same rows, all or none, encoded for another mapping of
// the same result.
func (b *storedBlock) encodeFor(m *mapping) (*storedBlock, error) {
	rows, err := b.decode()
	if err != nil {
		return nil, err
	}
	if len(rows.Columns) != len(m.targets) {
		return nil, fmt.Errorf("the block has %d columns and the result has %d", len(rows.Columns), len(m.targets))
	}
	fromBlock := &mapping{targets: slices.Clone(m.targets), signature: m.signature}
	for i, v := range rows.Columns {
		to := &fromBlock.targets[i]
		if to.route = to.routeFrom(v.Type); to.route == noRoute {
			return nil, fmt.Errorf("column %q is now %q, and the block holds %s", to.name, to.declared, v.Type)
		}
	}
	e := newEncoder(fromBlock)
	e.Append(rows, 0, rows.Rows, func(_ int, reason error) { err = cmp.Or(err, reason) })
	if err != nil {
		return nil, err
	}
	data, err := e.Seal(nil)
	if err != nil {
		return nil, err
	}
	return parseBlock(data)
}

// decode returns a block's rows, each column in the braid type nearest its own.
func (b *storedBlock) decode() (*column.Batch, error) {
	plain, err := io.ReadAll(compress.NewReader(bytes.NewReader(b.frames)))
	if !errors.Is(err, io.EOF) {
		return nil, errDamaged
	}
	r := &reader{rest: plain}
	columns := r.length()
	rows := &column.Batch{Rows: r.length()}
	for range columns {
		r.string()
		t, ok := parseType(string(r.string()))
		if !ok {
			return nil, errDamaged
		}
		rows.Columns = append(rows.Columns, r.vector(&t, rows.Rows))
	}
	if r.short || len(r.rest) > 0 {
		return nil, errDamaged
	}
	return rows, nil
}

// reader takes values off the front of bytes. Past their end it sets short.
type reader struct {
	rest  []byte
	short bool
}

func (r *reader) take(n int) []byte {
	if n > len(r.rest) {
		r.rest, r.short = nil, true
		return make([]byte, n)
	}
	taken := r.rest[:n]
	r.rest = r.rest[n:]
	return taken
}

// length reads a count of things that each take at least a byte of what follows.
func (r *reader) length() int {
	n, size := binary.Uvarint(r.rest)
	if size <= 0 || n > uint64(len(r.rest)-size) {
		r.rest, r.short = nil, true
		return 0
	}
	r.rest = r.rest[size:]
	return int(n)
}

func (r *reader) string() []byte { return r.take(r.length()) }

func (r *reader) word(width int, signed bool) int64 {
	var wide [8]byte
	copy(wide[:], r.take(width))
	word := int64(binary.LittleEndian.Uint64(wide[:]))
	if spare := 64 - 8*width; signed {
		return word << spare >> spare
	}
	return word
}

func (r *reader) vector(t *dataType, rows int) *column.Vector {
	var nulls []byte
	if t.nullable {
		nulls = r.take(rows)
	}
	names := map[int64]string{}
	for name, number := range t.members {
		names[number] = name
	}
	v := column.NewVector(t.value)
	for row := range rows {
		r.value(v, t, names)
		if t.nullable && nulls[row] != 0 {
			v.Truncate(row)
			v.AppendNull()
		}
	}
	return v
}

func (r *reader) value(v *column.Vector, t *dataType, enumNames map[int64]string) {
	switch t.family {
	case integers, instants:
		v.AppendWord(r.word(t.width, t.min < 0))
	case floats:
		if bits := r.word(t.width, false); t.width == 4 {
			v.AppendFloat(float64(math.Float32frombits(uint32(bits))))
		} else {
			v.AppendWord(bits)
		}
	case decimals:
		d := column.Int128Of(r.word(min(t.width, 8), true))
		if t.width > 8 {
			d.Hi = r.word(8, true)
			r.take(t.width - 16)
		}
		v.AppendDecimal(d)
	case texts:
		v.AppendBytes(r.string())
	case fixedTexts:
		v.AppendBytes(r.take(t.width))
	case enums:
		v.AppendBytes([]byte(enumNames[r.word(t.width, true)]))
	case uuids:
		var id [16]byte
		swapHalves(id[:], r.take(16))
		v.AppendBytes(id[:])
	}
}
