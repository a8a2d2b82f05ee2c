package protobuf

import (
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"braid/column"
	"braid/connectors/format"
	"braid/connectors/format/direct"
)

// Schema is the messages of one file. Goroutines may share it.
type Schema struct {
	top    []*message
	chosen *message // nil where each record says which it is
}

// message is what is needed to read one type of message.
type message struct {
	name   string
	fields []field
	// byNumber has the index of each field, and low one more than that for the
	// numbers that nearly all fields have.
	byNumber map[protowire.Number]int
	low      [64]int32
	// nested has the messages inside, as a record's message indexes count them.
	nested []*message
	known  knownType
	cost   int // of all its fields
}

type field struct {
	name  string
	label []byte
	kind  protoreflect.Kind
	wire  protowire.Type
	shape shape
	// rivals has the indexes of the other fields in its oneof.
	rivals  []int
	message *message
	symbols map[int32]direct.Value // of an enum
	cost    int                    // of its label and its longest symbol, for direct.Row.Spend
}

type shape uint8

const (
	plain    shape = iota // has its default when absent
	optional              // is null when absent
	list
	mapping
)

// kinds has the encoding and the column type of each kind of field.
var kinds = map[protoreflect.Kind]struct {
	wire   protowire.Type
	column column.Kind
}{
	protoreflect.BoolKind:     {protowire.VarintType, column.Bool},
	protoreflect.EnumKind:     {protowire.VarintType, column.String},
	protoreflect.Int32Kind:    {protowire.VarintType, column.Int32},
	protoreflect.Sint32Kind:   {protowire.VarintType, column.Int32},
	protoreflect.Uint32Kind:   {protowire.VarintType, column.Uint32},
	protoreflect.Int64Kind:    {protowire.VarintType, column.Int64},
	protoreflect.Sint64Kind:   {protowire.VarintType, column.Int64},
	protoreflect.Uint64Kind:   {protowire.VarintType, column.Uint64},
	protoreflect.Sfixed32Kind: {protowire.Fixed32Type, column.Int32},
	protoreflect.Fixed32Kind:  {protowire.Fixed32Type, column.Uint32},
	protoreflect.FloatKind:    {protowire.Fixed32Type, column.Float32},
	protoreflect.Sfixed64Kind: {protowire.Fixed64Type, column.Int64},
	protoreflect.Fixed64Kind:  {protowire.Fixed64Type, column.Uint64},
	protoreflect.DoubleKind:   {protowire.Fixed64Type, column.Float64},
	protoreflect.StringKind:   {protowire.BytesType, column.String},
	protoreflect.BytesKind:    {protowire.BytesType, column.Bytes},
	protoreflect.MessageKind:  {protowire.BytesType, column.JSON},
	protoreflect.GroupKind:    {protowire.StartGroupType, column.JSON},
}

// tables makes each message once, since it may hold itself.
type tables struct {
	messages map[protoreflect.FullName]*message
	// entries has the map entries that the schema lists as messages.
	entries map[protoreflect.FullName]bool
}

// numbered leaves out the entry that the compiler adds for a map<K,V>, which the
// writer's schema does not list.
func (t tables) numbered(descriptors protoreflect.MessageDescriptors) (messages []*message) {
	for i := range descriptors.Len() {
		if d := descriptors.Get(i); !d.IsMapEntry() || t.entries[d.FullName()] {
			messages = append(messages, t.message(d))
		}
	}
	return messages
}

func (t tables) message(d protoreflect.MessageDescriptor) *message {
	if m := t.messages[d.FullName()]; m != nil {
		return m
	}
	m := &message{name: string(d.FullName()), byNumber: map[protowire.Number]int{}, known: recognize(d)}
	t.messages[d.FullName()] = m
	for i := range d.Fields().Len() {
		f := d.Fields().Get(i)
		m.fields = append(m.fields, t.field(f))
		m.cost += m.fields[i].cost
		m.byNumber[f.Number()] = i
		if int(f.Number()) < len(m.low) {
			m.low[f.Number()] = int32(i + 1)
		}
	}
	m.nested = t.numbered(d.Messages())
	return m
}

func (t tables) field(d protoreflect.FieldDescriptor) field {
	f := field{name: string(d.Name()), label: format.Label(string(d.Name())), kind: d.Kind(), wire: kinds[d.Kind()].wire}
	switch {
	case d.Cardinality() == protoreflect.Repeated && t.isEntry(d.Message()):
		f.shape = mapping
	case d.Cardinality() == protoreflect.Repeated:
		f.shape = list
	case d.Message() != nil || d.HasPresence() && !t.isEntry(d.ContainingMessage()):
		f.shape = optional
	}
	if oneof := d.ContainingOneof(); oneof != nil {
		for i := range oneof.Fields().Len() {
			if rival := oneof.Fields().Get(i).Index(); rival != d.Index() {
				f.rivals = append(f.rivals, rival)
			}
		}
	}
	if d.Message() != nil {
		f.message = t.message(d.Message())
	}
	f.cost = direct.Cost(f.label)
	if enum := d.Enum(); enum != nil {
		f.symbols = map[int32]direct.Value{}
		for i := enum.Values().Len() - 1; i >= 0; i-- { // of aliases, the first counts
			value := enum.Values().Get(i)
			f.symbols[int32(value.Number())] = direct.Value{Kind: direct.Text, Data: []byte(value.Name())}
			f.cost = max(f.cost, direct.Cost(slices.Concat(f.label, []byte(value.Name()))))
		}
		if enum.FullName() == "google.protobuf.NullValue" {
			f.symbols[0] = direct.Value{Kind: direct.Null}
		}
	}
	return f
}

func (t tables) isEntry(d protoreflect.MessageDescriptor) bool {
	return d != nil && (d.IsMapEntry() || t.entries[d.FullName()]) &&
		d.Fields().Len() == 2 && d.Fields().Get(0).Number() == 1 && d.Fields().Get(0).Message() == nil
}

func (m *message) index(number protowire.Number) (int, bool) {
	if int(number) < len(m.low) {
		return int(m.low[number] - 1), m.low[number] > 0
	}
	i, ok := m.byNumber[number]
	return i, ok
}

// Fields lists the columns of the chosen message. For a registry's schema that is the
// one message that no other holds, and there are no columns unless there is just one.
func (s *Schema) Fields() []column.Field {
	m := s.chosen
	if m == nil {
		outermost := slices.DeleteFunc(slices.Clone(s.top), func(m *message) bool { return anyHolds(s.top, m) })
		if len(outermost) != 1 {
			return nil
		}
		m = outermost[0]
	}
	return m.columns()
}

// FieldsOf lists the columns of a record's message, or none if it names no message.
func (s *Schema) FieldsOf(record []byte) []column.Field {
	m, _, err := s.messageOf(record)
	if err != nil {
		return nil
	}
	return m.columns()
}

func (m *message) columns() []column.Field {
	fields := make([]column.Field, len(m.fields))
	for i, f := range m.fields {
		fields[i] = column.Field{Name: f.name, Type: f.columnType()}
	}
	return fields
}

// anyHolds reports whether a field of the messages, or of one declared inside them, is
// an m. What m itself holds does not count.
func anyHolds(messages []*message, m *message) bool {
	isM := func(f field) bool { return f.message == m || f.shape == mapping && f.message.fields[1].message == m }
	return slices.ContainsFunc(messages, func(other *message) bool {
		return other != m && (slices.ContainsFunc(other.fields, isM) || anyHolds(other.nested, m))
	})
}

func (f *field) columnType() column.Type {
	if f.shape == mapping {
		return column.MapOf(f.message.fields[1].columnType())
	}
	t := column.Of(kinds[f.kind].column)
	if f.message != nil {
		t = f.message.columnType()
	}
	if f.shape == list {
		return column.ArrayOf(t)
	}
	return t
}
