package avro

import (
	"errors"
	"math"

	"braid/column"
	"braid/connectors/format"
	"braid/connectors/format/direct"
)

// program reads the wanted values of one schema's records, and checks and skips the others.
type program struct {
	root []instruction
}

// instruction reads one value.
type instruction struct {
	*node
	// value is where it goes, or nil.
	value *direct.Value
	// inner has a union's branches or, where paths lead into a record, its members.
	inner []instruction
	level direct.Level
}

// NewProgram returns a reader of records with no framing, or nil if only AppendJSON can give what row wants.
func (s *Schema) NewProgram(row *direct.Row) direct.Reader {
	root, ok := compileInstruction(s.root, row.Root, row, 1)
	if !ok {
		return nil
	}
	return &program{[]instruction{root}}
}

func compileInstruction(n *node, w *direct.Wanted, row *direct.Row, depth int) (instruction, bool) {
	in, enters := instruction{node: n, value: w.Value}, w.HasInner() || w == row.Root
	switch {
	case n.step == asUnion:
		for _, branch := range n.inner {
			inner, ok := compileInstruction(branch, w, row, depth)
			if !ok || branch.step == asUnion {
				return in, false
			}
			in.inner = append(in.inner, inner)
		}
	case enters && n.step == asRecord && depth < direct.MaxDepth:
		names := make([]string, len(n.members))
		for i, m := range n.members {
			names[i] = m.name
		}
		members, ok := row.Members(w, names)
		in.inner = make([]instruction, len(members))
		for i := 0; i < len(members) && ok; i++ {
			in.inner[i], ok = compileInstruction(n.members[i].node, &members[i], row, depth+1)
		}
		return in, ok
	case enters:
		// A path may also lead into a map, or into the JSON in a string.
		return in, n.step == asNull && w != row.Root
	}
	return in, true
}

var errNotCovered = errors.New("the record is left to AppendJSON")

// Read implements direct.Reader.
func (p *program) Read(record []byte, row *direct.Row) bool {
	var r reader // a literal would be built, and then copied
	r.data, r.depth, r.limit = record, format.MaxDepth-direct.MaxDepth, direct.MaxText(record)
	r.run(p.root, row)
	return r.err == nil && r.at == len(record)
}

func (r *reader) run(instructions []instruction, row *direct.Row) {
	for i := range instructions {
		in := &instructions[i]
		if in.step == asUnion {
			branch, ok := r.choice(len(in.inner), "")
			if !ok {
				return
			}
			in = &in.inner[branch]
		}
		switch v := in.value; {
		case in.inner != nil:
			r.enter(in, row)
		case v == nil:
			r.skip(in.node, row)
		// The commonest values are spared a call.
		case in.step == asString:
			v.Kind = direct.Text
			// A length under 64 takes one byte, whose lowest bit is its sign.
			if rest := r.data[r.at:]; len(rest) > 0 && rest[0]&0x81 == 0 && int(rest[0]>>1) < len(rest) {
				end := 1 + int(rest[0]>>1)
				v.Data, r.at = rest[1:end], r.at+end
			} else {
				v.Data = r.take(r.long())
			}
		case in.step == asLong:
			v.Kind, v.Word = direct.Int, r.long()
		default:
			r.note(v, in.node, row)
		}
	}
}

// enter reads the members of a record, which may also be wanted whole.
func (r *reader) enter(in *instruction, row *direct.Row) {
	if start := r.at; in.value != nil {
		r.noteJSON(in.value, in.node, row)
		r.at = start
	}
	row.Enter(&in.level)
	if row.Spend(in.cost) && r.err == nil {
		r.run(in.inner, row)
	}
}

// note reads a value that is no union.
func (r *reader) note(v *direct.Value, n *node, row *direct.Row) {
	start, plain := r.at, true
	switch n.step {
	case asNull:
		v.Kind = direct.Null
	case asBoolean:
		v.Kind, v.Word = direct.Bool, r.boolean()
	case asInt:
		v.Kind, v.Word = direct.Int, r.int()
	case asFloat:
		v.Kind, v.Word = direct.Float32, int64(math.Float64bits(r.float()))
	case asDouble:
		v.Kind, v.Word = direct.Float64, int64(math.Float64bits(r.double()))
	case asBytes:
		v.Kind, v.Data = direct.Bytes, r.bytes(n)
	case asEnum:
		if i, ok := r.choice(len(n.names), ""); ok && row.Spend(n.cost) {
			v.Kind, v.Data = direct.Text, n.names[i]
		}
	case asDecimal:
		v.Kind, v.Data, v.Part = direct.Decimal, r.bytes(n), int64(n.scale)
		plain = len(v.Data) <= direct.MaxDecimalSize
	case asDate:
		v.Kind, v.Word = direct.Date, r.int()
		plain = n.typ.Holds(v.Word)
	case asTimestamp, asLocalTimestamp:
		ticks := r.long()
		at := instant(ticks, n.scale)
		v.Kind, v.Word, v.Part = direct.Instant, at.Unix(), int64(at.Nanosecond())
		if n.step == asLocalTimestamp {
			v.Kind = direct.LocalTime
		}
		plain = column.EndOfTicks(ticks) == 0
	default:
		plain = false
	}
	if !plain && r.err == nil {
		r.at = start
		r.noteJSON(v, n, row)
	}
}

func (r *reader) noteJSON(v *direct.Value, n *node, row *direct.Row) {
	start := len(row.Text)
	row.Text = r.value(row.Text, n)
	v.Kind, v.Data = direct.JSON, row.Text[start:]
	if len(row.Text) > r.limit {
		r.fail(errNotCovered)
	}
}

// skip passes a value, and fails wherever value would.
func (r *reader) skip(n *node, row *direct.Row) {
	var unread direct.Value
	switch n.step {
	case asString:
		r.take(r.long())
	case asLong, asTime, asTimestamp, asLocalTimestamp:
		r.long()
	case asUnion:
		if i, ok := r.choice(len(n.inner), ""); ok {
			r.skip(n.inner[i], row)
		}
	case asRecord, asArray, asMap:
		r.depth++
		if r.depth > format.MaxDepth || !row.Spend(n.cost) {
			r.fail(errNotCovered)
		}
		for i := 0; i < len(n.members) && r.err == nil; i++ {
			r.skip(n.members[i].node, row)
		}
		if n.step != asRecord {
			r.skipBlocks(n, row)
		}
		r.depth--
	default:
		r.note(&unread, n, row)
	}
}

func (r *reader) skipBlocks(n *node, row *direct.Row) {
	for count := r.count(); count != 0; count = r.count() {
		if count > math.MaxInt32 || !row.Spend(int(count)) {
			r.fail(errNotCovered)
		}
		for left := count; left > 0 && r.err == nil; left-- {
			if n.step == asMap {
				r.take(r.long())
			}
			r.skip(n.inner[0], row)
		}
	}
}
