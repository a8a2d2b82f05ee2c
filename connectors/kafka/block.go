package kafka

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kgo"

	"braid/column"
)

// A block is stored in the outbox, and may be read by a later version of braid.
//
//	block   | 'K' | version (1) | size of the records (varint) | records, as one LZ4 block |
//	record  | key length (varint) | key | value length (varint) | value |
//
// The varints are zigzag, as Kafka's are, and a length of -1 means no key or no value.
// A block names no partition, so it can be delivered after the topic has gained some.
const (
	blockMagic   = 'K'
	blockVersion = 1

	maxLZ4Ratio = 255
)

var (
	errDamaged = errors.New("a stored Kafka block is damaged; restore the state folder, or reset the pipeline")
	errNullKey = errors.New("its key is NULL, and a compacted topic takes no record without a key")
)

// An object writes some columns of a row as JSON.
type object []member

type member struct {
	label  []byte // the text before the value
	column int
}

func (o object) with(name string, index int) object {
	var label []byte
	if len(o) > 0 {
		label = append(label, ',')
	}
	return append(o, member{append(column.AppendJSONString(label, []byte(name)), ':'), index})
}

func (o object) appendJSON(dst []byte, rows *column.Batch, row int) []byte {
	dst = append(dst, '{')
	for _, m := range o {
		dst = rows.Columns[m.column].AppendJSON(append(dst, m.label...), row)
	}
	return append(dst, '}')
}

type encoder struct {
	key, value object
	rules      topicRules
	changes    bool

	records    []byte
	rows       int
	row        []byte // the key and value at hand
	compressor lz4.Compressor
}

func newEncoder(cfg SinkConfig, rules topicRules) *encoder {
	e := &encoder{rules: rules, changes: cfg.Changes}
	for i, f := range cfg.Columns {
		e.value = e.value.with(f.Name, i)
	}
	for _, i := range cfg.Key {
		e.key = e.key.with(cfg.Columns[i].Name, i)
	}
	return e
}

func (e *encoder) Append(rows *column.Batch, from, to int, reject func(int, error)) {
	for row := from; row < to; row++ {
		text, keyed := e.appendKey(e.row[:0], rows, row)
		if e.changes && rows.Columns[len(e.value)-1].Words[row] == 1 {
			e.records, e.rows = binary.AppendVarint(appendField(e.records, text), -1), e.rows+1
			continue
		}
		keySize := len(text)
		e.row = e.value.appendJSON(text, rows, row)
		switch {
		case len(e.row) > e.rules.maxRowBytes():
			reject(row, fmt.Errorf("its key and JSON take %s bytes, and the topic's max.message.bytes leaves room for %s",
				humanize.Comma(int64(len(e.row))), humanize.Comma(int64(e.rules.maxRowBytes()))))
			continue
		case keyed:
			e.records = appendField(e.records, e.row[:keySize])
		case e.rules.compacted:
			reject(row, errNullKey)
			continue
		default:
			e.records = binary.AppendVarint(e.records, -1)
		}
		e.records = appendField(e.records, e.row[keySize:])
		e.rows++
	}
}

func (e *encoder) appendKey(dst []byte, rows *column.Batch, row int) (_ []byte, keyed bool) {
	switch len(e.key) {
	case 0:
		return dst, false
	case 1:
		v := rows.Columns[e.key[0].column]
		if v.Type.Kind == column.Null || v.IsNull(row) {
			return dst, false
		}
		return v.Format(dst, row), true
	}
	return e.key.appendJSON(dst, rows, row), true
}

func appendField(dst, field []byte) []byte {
	return append(binary.AppendVarint(dst, int64(len(field))), field...)
}

func (e *encoder) Rows() int { return e.rows }

func (e *encoder) Size() int { return len(e.records) }

func (e *encoder) Seal(dst []byte) ([]byte, error) {
	dst = binary.AppendVarint(append(dst, blockMagic, blockVersion), int64(len(e.records)))
	dst = slices.Grow(dst, lz4.CompressBlockBound(len(e.records)))
	n, err := e.compressor.CompressBlock(e.records, dst[len(dst):cap(dst)])
	if err != nil {
		return nil, fmt.Errorf("compressing a block for Kafka: %w", err)
	}
	e.records, e.rows = e.records[:0], 0
	return dst[:len(dst)+n], nil
}

// IsBlock reports whether a sealed block was made for Kafka.
func IsBlock(data []byte) bool { return len(data) > 0 && data[0] == blockMagic }

// BlockRows returns the rows of a sealed block as JSON objects.
func BlockRows(data []byte, rows int) (objects [][]byte, _ error) {
	records, err := new(unpacker).unpack(data, rows)
	for i := range records {
		objects = append(objects, records[i].Value)
	}
	return objects, err
}

// An unpacker turns blocks into records, which go stale at its next call.
type unpacker struct {
	plain   []byte
	records []kgo.Record
}

func (u *unpacker) unpack(data []byte, rows int) ([]kgo.Record, error) {
	if len(data) < 2 || data[0] != blockMagic {
		return nil, errors.New("a stored block was not made for Kafka; run the pipeline with its old target until that is delivered, or reset it")
	}
	if data[1] != blockVersion {
		return nil, fmt.Errorf("a stored Kafka block has format %d, and this braid reads %d; run the version that wrote it", data[1], blockVersion)
	}
	r := reader{data: data, at: 2}
	size := r.varint()
	if r.bad || size < 0 || size > maxLZ4Ratio*int64(len(data)) {
		return nil, errDamaged
	}
	u.plain = slices.Grow(u.plain[:0], int(size))[:size]
	if size > 0 {
		if n, err := lz4.UncompressBlock(data[r.at:], u.plain); err != nil || n != len(u.plain) {
			return nil, errDamaged
		}
	}
	u.records = u.records[:0]
	for r = (reader{data: u.plain}); r.at < len(r.data) && !r.bad; {
		u.records = append(u.records, kgo.Record{Key: r.bytes(), Value: r.bytes()})
	}
	if r.bad || len(u.records) != rows {
		return nil, errDamaged
	}
	return u.records, nil
}
