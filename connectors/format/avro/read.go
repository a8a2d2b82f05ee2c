package avro

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"math/bits"
	"strconv"

	"github.com/hamba/avro/v2"

	"braid/connectors/format"
)

// AppendJSON appends the JSON of one record, which must be all of its bytes.
func (s *Schema) AppendJSON(dst, record []byte) ([]byte, error) {
	r := reader{data: record, limit: len(dst) + format.MaxJSON(record)}
	dst = r.value(dst, s.root)
	if r.err != nil {
		return nil, r.err
	}
	if left := len(record) - r.at; left > 0 {
		return nil, fmt.Errorf("%d bytes are left after the last field, so another schema wrote the record", left)
	}
	return dst, nil
}

// reader walks one record. After a failure its methods give zeros, and what they
// write is not used.
type reader struct {
	data      []byte
	at, depth int
	limit     int // of the length of the output
	err       error
}

var errLongNumber = errors.New("a number has too many bits for its type")

func (r *reader) fail(err error) {
	if r.err == nil {
		r.err, r.at = err, len(r.data)
	}
}

func (r *reader) long() int64 {
	if rest := r.data[r.at:]; len(rest) >= 8 {
		// A number of up to eight bytes takes no loop: its groups of seven bits are joined in pairs.
		w := binary.LittleEndian.Uint64(rest)
		if ends := ^w & 0x8080808080808080; ends != 0 {
			r.at += bits.TrailingZeros64(ends)/8 + 1
			w &= ends ^ (ends - 1)
			w = w&0x007f007f007f007f | w&0x7f007f007f007f00>>1
			w = w&0x00003fff00003fff | w&0x3fff00003fff0000>>2
			w = w&0x000000000fffffff | w&0x0fffffff00000000>>4
			return int64(w>>1) ^ -int64(w&1)
		}
	}
	n, size := binary.Varint(r.data[r.at:])
	switch {
	case size > 0:
		r.at += size
	case size == 0:
		r.fail(format.ErrTruncated)
	default:
		r.fail(errLongNumber)
	}
	return n
}

func (r *reader) int() int64 {
	n := r.long()
	if n != int64(int32(n)) {
		r.fail(errLongNumber)
	}
	return n
}

func (r *reader) take(size int64) []byte {
	if uint64(size) > uint64(len(r.data)-r.at) {
		r.fail(format.ErrTruncated)
		return nil
	}
	r.at += int(size)
	return r.data[r.at-int(size) : r.at]
}

func (r *reader) boolean() int64 {
	b := r.take(1)
	if b == nil {
		return 0
	} else if b[0] > 1 {
		r.fail(fmt.Errorf("a boolean is %d, not 0 or 1", b[0]))
	}
	return int64(b[0])
}

func (r *reader) float() float64 {
	if b := r.take(4); b != nil {
		return float64(math.Float32frombits(binary.LittleEndian.Uint32(b)))
	}
	return 0
}

func (r *reader) double() float64 {
	if b := r.take(8); b != nil {
		return math.Float64frombits(binary.LittleEndian.Uint64(b))
	}
	return 0
}

// count reads how many items the next block of an array or map has.
func (r *reader) count() uint64 {
	count := r.long()
	if count < 0 {
		count = -count
		r.long() // the block's size, for readers that skip it unchecked
	}
	return uint64(count)
}

// bytes reads a value of type bytes or fixed.
func (r *reader) bytes(n *node) []byte {
	if n.kind == avro.Fixed {
		return r.take(int64(n.size))
	}
	return r.take(r.long())
}

// choice reads which of count things follows.
func (r *reader) choice(count int, things string) (int64, bool) {
	i := r.long()
	if uint64(i) >= uint64(count) {
		r.fail(fmt.Errorf("there is no number %d among the %d %s", i, count, things))
	}
	return i, r.err == nil
}

func (r *reader) value(dst []byte, n *node) []byte {
	switch n.step {
	case asNull:
		return append(dst, "null"...)
	case asBoolean:
		return strconv.AppendBool(dst, r.boolean() == 1)
	case asInt:
		return strconv.AppendInt(dst, r.int(), 10)
	case asLong:
		return strconv.AppendInt(dst, r.long(), 10)
	case asFloat:
		return format.AppendFloat(dst, r.float(), 32)
	case asDouble:
		return format.AppendFloat(dst, r.double(), 64)
	case asString:
		return format.AppendString(dst, r.take(r.long()))
	case asBytes:
		return format.AppendBytes(dst, r.bytes(n))
	case asEnum:
		if i, ok := r.choice(len(n.symbols), "symbols of the enum"); ok {
			return append(dst, n.symbols[i]...)
		}
	case asUnion:
		if i, ok := r.choice(len(n.inner), "branches of the union"); ok {
			return r.value(dst, n.inner[i])
		}
	case asRecord, asArray, asMap:
		return r.container(dst, n)
	default:
		return r.logical(dst, n)
	}
	return dst
}

func (r *reader) container(dst []byte, n *node) []byte {
	r.depth++
	switch {
	case r.depth > format.MaxDepth:
		r.fail(format.ErrTooDeep)
	case len(dst) > r.limit:
		r.fail(format.ErrTooLarge)
	case n.step == asRecord:
		dst = format.Close(r.members(append(dst, '{'), n), '}')
	case n.step == asMap:
		dst = format.Close(r.blocks(append(dst, '{'), n), '}')
	default:
		dst = format.Close(r.blocks(append(dst, '['), n), ']')
	}
	r.depth--
	return dst
}

func (r *reader) members(dst []byte, n *node) []byte {
	for i := range n.members {
		m := &n.members[i]
		dst = append(r.value(append(dst, m.label...), m.node), ',')
		if r.err != nil {
			r.err = format.InField(m.name, r.err)
			break
		}
	}
	return dst
}

// blocks reads the items of an array or map. No count is trusted: a false one ends at
// the end of the record or, where items take no bytes, at the output's limit.
func (r *reader) blocks(dst []byte, n *node) []byte {
	for count := r.count(); count != 0; count = r.count() {
		for left := count; left > 0 && r.err == nil; left-- {
			if n.step == asMap {
				dst = append(format.AppendString(dst, r.take(r.long())), ':')
			}
			dst = append(r.value(dst, n.inner[0]), ',')
			if len(dst) > r.limit {
				r.fail(format.ErrTooLarge)
			}
		}
	}
	return dst
}
