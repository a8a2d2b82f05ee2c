package protobuf

import (
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"braid/connectors/format"
	"braid/connectors/format/direct"
)

// program reads the wanted values of one message, and checks and skips the others.
type program struct {
	*message
	// instructions has one for each field.
	instructions []instruction
	// scalars and texts list the wanted fields: those that are read in passing, and those written as JSON.
	scalars, texts []*instruction
	level          direct.Level
	depth          int
	// seconds and nanos take the parts of a timestamp.
	seconds, nanos direct.Value
}

// instruction reads one field.
type instruction struct {
	*field
	index int
	// value is where a scalar goes, and text where the field's JSON does. Either may be nil.
	value, text *direct.Value
	// absent is the value of a field that the record leaves out.
	absent direct.Value
	// inner reads a message that paths lead into, or that stands for one scalar.
	inner *program
	// once has a bit for a field whose pieces would be merged, or that the fields of a oneof share.
	// A record that sets it twice goes the general way.
	once uint64
}

// compileProgram returns nil if only the general way can give what is wanted of a message.
func compileProgram(m *message, w *direct.Wanted, row *direct.Row, depth int) *program {
	names := make([]string, len(m.fields))
	for i, f := range m.fields {
		names[i] = f.name
	}
	members, ok := row.Members(w, names)
	if !ok || m.known != ordinary || depth >= direct.MaxDepth {
		return nil
	}
	p := newProgram(m, depth)
	for i := range members {
		in, member := &p.instructions[i], &members[i]
		if member.HasInner() {
			// A path may also lead into a map, or into the JSON in a string.
			if in.message == nil || in.shape != optional {
				return nil
			}
			in.inner = compileProgram(in.message, member, row, depth+1)
			if in.inner == nil {
				return nil
			}
		}
		if member.Value != nil {
			p.want(in, member.Value)
		}
	}
	return p
}

func newProgram(m *message, depth int) *program {
	p := &program{message: m, instructions: make([]instruction, len(m.fields)), depth: depth}
	bits := 0
	for i := range m.fields {
		f := &m.fields[i]
		in := instruction{field: f, index: i}
		switch {
		case len(f.rivals) > 0 && slices.Min(f.rivals) < i:
			in.once = p.instructions[slices.Min(f.rivals)].once
		case len(f.rivals) > 0 || f.message != nil && f.shape == optional:
			in.once, bits = 1<<(bits%64), bits+1
		}
		p.instructions[i] = in
	}
	return p
}

// want has a field read into v.
func (p *program) want(in *instruction, v *direct.Value) {
	switch m := in.message; {
	case in.isScalar():
	case in.shape == optional && m.known == wrapper && m.fields[0].isScalar():
		in.inner = newProgram(m, p.depth+1)
		in.inner.want(&in.inner.instructions[0], v)
	case in.shape == optional && m.known == timestamp && m.fields[0].is(protoreflect.Int64Kind) && m.fields[1].is(protoreflect.Int32Kind):
		in.inner = newProgram(m, p.depth+1)
		in.inner.want(&in.inner.instructions[0], &in.inner.seconds)
		in.inner.want(&in.inner.instructions[1], &in.inner.nanos)
	default:
		in.text, p.texts = v, append(p.texts, in)
		return
	}
	in.value, in.absent.Kind, p.scalars = v, direct.Null, append(p.scalars, in)
	if in.shape == plain {
		in.scalar(&in.absent, 0, nil)
	}
}

func (f *field) isScalar() bool { return f.message == nil && f.shape != list }

func (f *field) is(kind protoreflect.Kind) bool { return f.kind == kind && f.shape == plain }

// run reads one message, and reports whether it could.
func (p *program) run(r *reader, row *direct.Row, message []byte) bool {
	if p.known == ordinary {
		row.Enter(&p.level)
	}
	for _, in := range p.scalars {
		in.value.Kind, in.value.Word, in.value.Data = in.absent.Kind, 0, in.absent.Data
	}
	var seen uint64
	for data := message; len(data) > 0; {
		number, wire, n, content, size := NextField(data)
		if size < 0 {
			return false
		}
		data = data[size:]
		i, declared := p.index(number)
		if !declared {
			continue
		}
		in := &p.instructions[i]
		if seen&in.once != 0 || wire != in.wire && !in.isPacked(wire) {
			return false
		}
		seen |= in.once
		switch {
		case in.inner != nil:
			if !in.inner.run(r, row, content) {
				return false
			} else if in.inner.known == timestamp {
				in.value.Kind, in.value.Word, in.value.Part = direct.Instant, in.inner.seconds.Word, in.inner.nanos.Word
			}
		// The commonest values are spared a call.
		case in.value != nil && in.kind == protoreflect.StringKind:
			in.value.Kind, in.value.Data = direct.Text, content
		case in.value != nil:
			in.scalar(in.value, n, content)
		case in.text == nil && !in.isScalar() && !in.check(row, wire, content, p.depth):
			return false
		}
	}
	return row.Spend(p.cost) && (len(p.texts) == 0 || p.writeTexts(r, row, message))
}

// writeTexts writes the wanted fields that are no scalars, as the general way does.
func (p *program) writeTexts(r *reader, row *direct.Row, message []byte) bool {
	r.pieces, r.depth = append(r.pieces[:0], piece{}), format.MaxDepth-direct.MaxDepth
	r.chains = append(r.chains[:0], make([]chain, len(p.fields))...)
	chains := r.chains
	if r.gather(p.message, message, chains) != nil {
		return false
	}
	for _, in := range p.texts {
		text, err := r.field(row.Text, in.field, chains[in.index])
		if err != nil || len(text) > r.limit {
			return false
		}
		in.text.Kind, in.text.Data, row.Text = direct.JSON, text[len(row.Text):], text
	}
	return true
}

// check is false for any piece of an unread field that the general way would refuse.
func (f *field) check(row *direct.Row, wire protowire.Type, data []byte, depth int) bool {
	if f.message != nil {
		return f.message.check(row, data, depth+1)
	}
	for ; wire != f.wire && len(data) > 0; row.Spend(f.cost) {
		_, _, size := consume(data, 0, f.wire)
		if size < 0 {
			return false
		}
		data = data[size:]
	}
	return row.Spend(f.cost)
}

func (m *message) check(row *direct.Row, data []byte, depth int) bool {
	if depth > direct.MaxDepth || !row.Spend(1+m.cost) || m.known == decimal && len(data) > format.MaxDecimalBytes {
		return false
	}
	for len(data) > 0 {
		number, wire, _, content, size := NextField(data)
		if size < 0 {
			return false
		}
		data = data[size:]
		if i, declared := m.index(number); declared {
			if f := &m.fields[i]; wire != f.wire && !f.isPacked(wire) || !f.isScalar() && !f.check(row, wire, content, depth) {
				return false
			}
		}
	}
	return true
}
