package protobuf

import (
	"errors"
	"fmt"
	"io"
	"math"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"braid/connectors/format"
	"braid/connectors/format/direct"
)

// reader rewrites a message in two steps, because its fields may come in any order and
// more than once. The first chains the pieces of each field; the second writes the
// fields in order. Both slices are stacks that grow with each message entered.
type reader struct {
	pieces []piece // from 1, so that 0 means none
	chains []chain
	depth  int
	limit  int // of the length of the output
}

// piece is one appearance of a field.
type piece struct {
	data   []byte
	number uint64
	next   int32
	wire   protowire.Type
}

// chain is some pieces of a field, from first to last.
type chain struct{ first, last int32 }

func (r *reader) record(dst []byte, m *message, data []byte) ([]byte, error) {
	r.pieces, r.chains = append(r.pieces[:0], piece{}, piece{data: data}), r.chains[:0]
	r.depth, r.limit = 0, len(dst)+format.MaxJSON(data)
	return r.message(dst, m, chain{1, 1}, false)
}

// message writes the message that results from merging a chain's pieces or, for a
// map's entry, the member that it stands for.
func (r *reader) message(dst []byte, m *message, parts chain, entry bool) (_ []byte, err error) {
	r.depth++
	if r.depth > format.MaxDepth {
		return nil, format.ErrTooDeep
	}
	if len(dst) > r.limit {
		return nil, format.ErrTooLarge
	}
	pieces, base := len(r.pieces), len(r.chains)
	for range m.fields {
		r.chains = append(r.chains, chain{})
	}
	// Entering a message may move the stack, but never changes these in either copy.
	chains := r.chains[base:]
	for at := parts.first; at != 0; at = r.after(at, parts) {
		if err := r.gather(m, r.pieces[at].data, chains); err != nil {
			return nil, err
		}
	}
	switch {
	case entry:
		dst, err = r.entry(dst, m, chains)
	case m.known != ordinary:
		dst, err = r.known(dst, m, chains)
	default:
		dst, err = r.object(dst, m, chains)
	}
	r.pieces, r.chains, r.depth = r.pieces[:pieces], r.chains[:base], r.depth-1
	return dst, err
}

func (r *reader) after(at int32, c chain) int32 {
	if at == c.last {
		return 0
	}
	return r.pieces[at].next
}

// gather adds the fields in data to their chains, and skips those that m lacks.
func (r *reader) gather(m *message, data []byte, chains []chain) error {
	for len(data) > 0 {
		number, wire, n, content, size := NextField(data)
		i, declared := m.index(number)
		if size < 0 && declared {
			return format.InField(m.fields[i].name, wireError(size))
		} else if size < 0 {
			return wireError(size)
		}
		data = data[size:]
		if !declared {
			continue
		}
		f := &m.fields[i]
		if wire != f.wire && !f.isPacked(wire) {
			return format.InField(f.name, fmt.Errorf("it is declared %s, but was written as another type (wire type %d)", f.kind, wire))
		}
		for _, rival := range f.rivals {
			chains[rival] = chain{}
		}
		at := int32(len(r.pieces))
		r.pieces = append(r.pieces, piece{data: content, number: n, wire: wire})
		if c := &chains[i]; c.first == 0 {
			*c = chain{at, at}
		} else {
			r.pieces[c.last].next, c.last = at, at
		}
	}
	return nil
}

// isPacked reports whether a piece of another wire type than the field's own is a run of its items.
func (f *field) isPacked(wire protowire.Type) bool {
	return f.shape == list && wire == protowire.BytesType && f.message == nil
}

var errMalformed = errors.New("the bytes are not Protobuf")

func wireError(size int) error {
	if errors.Is(protowire.ParseError(size), io.ErrUnexpectedEOF) {
		return format.ErrTruncated
	}
	return errMalformed
}

func (r *reader) object(dst []byte, m *message, chains []chain) (_ []byte, err error) {
	dst = append(dst, '{')
	for i := range m.fields {
		f := &m.fields[i]
		dst, err = r.field(append(dst, f.label...), f, chains[i])
		if err != nil {
			return nil, format.InField(f.name, err)
		}
		dst = append(dst, ',')
	}
	return format.Close(dst, '}'), nil
}

func (r *reader) entry(dst []byte, m *message, chains []chain) ([]byte, error) {
	key, p := &m.fields[0], r.pieces[chains[0].last]
	if key.kind == protoreflect.StringKind {
		dst = key.appendScalar(dst, p)
	} else {
		dst = append(key.appendScalar(append(dst, '"'), p), '"')
	}
	return r.field(append(dst, ':'), &m.fields[1], chains[1])
}

func (r *reader) field(dst []byte, f *field, c chain) (_ []byte, err error) {
	switch {
	case f.shape == list:
		return r.items(append(dst, '['), f, c, ']')
	case f.shape == mapping:
		return r.items(append(dst, '{'), f, c, '}')
	case f.shape == optional && c.first == 0:
		return append(dst, "null"...), nil
	case f.message != nil:
		return r.message(dst, f.message, c, false)
	}
	// The piece that stands for none holds every type's default.
	return f.appendScalar(dst, r.pieces[c.last]), nil
}

func (r *reader) items(dst []byte, f *field, c chain, bracket byte) (_ []byte, err error) {
	for at := c.first; at != 0; at = r.after(at, c) {
		switch p := r.pieces[at]; {
		case f.message != nil:
			dst, err = r.message(dst, f.message, chain{at, at}, f.shape == mapping)
			if err != nil {
				return nil, err
			}
			dst = append(dst, ',')
		case p.wire == f.wire:
			dst = append(f.appendScalar(dst, p), ',')
		default:
			for packed := p.data; len(packed) > 0; {
				item, _, size := consume(packed, 0, f.wire)
				if size < 0 {
					return nil, wireError(size)
				}
				dst, packed = append(f.appendScalar(dst, piece{number: item}), ','), packed[size:]
			}
		}
	}
	return format.Close(dst, bracket), nil
}

func (f *field) appendScalar(dst []byte, p piece) []byte {
	var v direct.Value
	f.scalar(&v, p.number, p.data)
	return v.AppendJSON(dst)
}

// scalar keeps all 64 bits of a varint, also for a 32-bit field. If the writer
// has widened it, a value that no longer fits is then refused and not cut.
func (f *field) scalar(v *direct.Value, n uint64, data []byte) {
	switch f.kind {
	case protoreflect.StringKind:
		v.Kind, v.Data = direct.Text, data
	case protoreflect.BytesKind:
		v.Kind, v.Data = direct.Bytes, data
	case protoreflect.BoolKind:
		v.Kind, v.Word = direct.Bool, int64(min(n, 1))
	case protoreflect.Int32Kind, protoreflect.Int64Kind, protoreflect.Sfixed64Kind:
		v.Kind, v.Word = direct.Int, int64(n)
	case protoreflect.Sfixed32Kind:
		v.Kind, v.Word = direct.Int, int64(int32(n))
	case protoreflect.Sint32Kind, protoreflect.Sint64Kind:
		v.Kind, v.Word = direct.Int, protowire.DecodeZigZag(n)
	case protoreflect.FloatKind:
		v.Kind, v.Word = direct.Float32, int64(math.Float64bits(float64(math.Float32frombits(uint32(n)))))
	case protoreflect.DoubleKind:
		v.Kind, v.Word = direct.Float64, int64(n)
	case protoreflect.EnumKind:
		if symbol, ok := f.symbols[int32(n)]; ok {
			*v = symbol
		} else {
			v.Kind, v.Word = direct.Int, int64(int32(n))
		}
	default:
		v.Kind, v.Word = direct.Uint, int64(n)
	}
}
