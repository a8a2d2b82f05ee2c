package direct_test

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"braid/column"
	"braid/connectors/format"
	"braid/connectors/format/avro"
	"braid/connectors/format/direct"
	"braid/connectors/format/protobuf"
)

const placeholder = "__debezium_unavailable_value"

type dice struct{ *rand.Rand }

func pick[T any](d dice, among ...T) T { return among[d.IntN(len(among))] }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func (d dice) integer() int64 {
	switch d.IntN(8) {
	case 0:
		return pick[int64](d, math.MaxInt64, math.MinInt64, math.MaxInt32, math.MinInt32, 9223372036825200000, -2147472692,
			2932896, 2932897, -719162, -719163, 253402300799999, 9e9, 9e9+1, -9e9, 1<<53+1, 20260105, 999_999_999, 1e9)
	case 1:
		return int64(d.Uint64()) >> d.IntN(64)
	case 2:
		return 1767607220123456789 / pick[int64](d, 1, 1e3, 1e6, 1e9)
	}
	return d.Int64N(300) - 30
}

func (d dice) float() float64 {
	return pick(d, 0.1, 3, math.Copysign(0, -1), d.NormFloat64(), d.NormFloat64()*1e25, 1e-40, math.Float64frombits(d.Uint64()), math.NaN(), math.Inf(-1))
}

func (d dice) text() string {
	if d.oneIn(25) {
		return pick(d, placeholder, placeholder+"s", "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==", "b68a35a7-17ad-35b3-af2a-ae46edb4545a",
			`{"`+placeholder+`":"`+placeholder+`"}`)
	}
	return pick(d, "", "a", "12", "true", "é\"\\\n\x7f", "\xff", "five\xff", "\xffive", "\xffsixteen bytes", "sixteen bytes ok", "past sixteen bytes\xc3", `{"a":1}`, "AQI=", strings.Repeat("long ", d.IntN(40)),
		"2026-01-05", "2026-01-05T10:00:20.123Z", "2026-01-05 10:00:20", "2026-01-05T10:00:20.123456789+05:30", "00112233-4455-6677-8899-aabbccddeeff")
}

func (d dice) unscaled() []byte {
	data := make([]byte, pick(d, 0, 1, 1, 2, 2, 4, 8, 9, 16, 17, 257))
	for i := range data {
		data[i] = pick(d, 0, 0xff, 0x80, byte(d.IntN(256)))
	}
	return data
}

func (d dice) names() []string {
	names := []string{"a", "b", "c", "d", "e", "k", "payload", "schema"}
	if d.oneIn(8) {
		names = append(names, "A", "Payload", "__deleted", "__op")
	}
	d.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	return names[:1+d.IntN(6)]
}

// writer appends a random value.
type writer func([]byte) []byte

type avroMaker struct {
	dice
	named  int
	places []column.Field
}

func avroSample(t *testing.T, d dice) sample {
	m := &avroMaker{dice: d}
	text, write := m.record("$", 0)
	if d.oneIn(10) {
		text, write = m.nullable(text, write)
	}
	schema, err := avro.Compile(text)
	if err != nil {
		t.Fatal(text, err)
	}
	for i, place := range m.places {
		path := strings.Split(place.Path, ".")[1:]
		fields, _ := schema.Fields(path[:len(path)-1]...)
		if at := slices.IndexFunc(fields, func(f column.Field) bool { return f.Name == path[len(path)-1] }); at >= 0 {
			m.places[i].Type = fields[at].Type
		}
	}
	return sample{text, m.places, func() []byte { return write(nil) }, func() format.Transcoder { return &avroReader{Schema: schema} }}
}

// avroReader compiles its program at the first record, as a registry's transcoder does.
type avroReader struct {
	*avro.Schema
	program  direct.Reader
	compiled bool
}

func (r *avroReader) Read(record []byte, row *direct.Row) bool {
	if !r.compiled {
		r.program, r.compiled = r.NewProgram(row), true
	}
	return r.program != nil && r.program.Read(record, row)
}

func appendSized(dst, data []byte) []byte {
	return append(binary.AppendVarint(dst, int64(len(data))), data...)
}

func (m *avroMaker) name() string {
	m.named++
	return fmt.Sprintf(`"name":"T%d"`, m.named)
}

// record notes its fields' places, unless its own path is empty.
func (m *avroMaker) record(path string, depth int) (string, writer) {
	var fields []string
	var writers []writer
	for _, name := range m.names() {
		inner := ""
		if path != "" {
			inner = path + "." + name
			m.places = append(m.places, column.Field{Path: inner, Type: column.Of(column.String)})
		}
		text, write := m.value(inner, depth+1)
		fields, writers = append(fields, fmt.Sprintf(`{"name":%q,"type":%s}`, name, text)), append(writers, write)
	}
	return fmt.Sprintf(`{"type":"record",%s,"fields":[%s]}`, m.name(), strings.Join(fields, ",")), func(b []byte) []byte {
		for _, write := range writers {
			b = write(b)
		}
		return b
	}
}

func (m *avroMaker) nullable(text string, write writer) (string, writer) {
	return m.union([]string{`"null"`, text}, []writer{slices.Clip[[]byte], write, write})
}

// union may have more writers than branches, which then stand for the last.
func (m *avroMaker) union(branches []string, writers []writer) (string, writer) {
	return "[" + strings.Join(branches, ",") + "]", func(b []byte) []byte {
		i := m.IntN(len(writers))
		return writers[i](binary.AppendVarint(b, int64(min(i, len(branches)-1))))
	}
}

func (m *avroMaker) value(path string, depth int) (string, writer) {
	text, write := m.scalar()
	switch choice := m.IntN(14); {
	case depth > 2:
	case choice < 2:
		text, write = m.record(path, depth)
	case choice == 2:
		other, writeOther := m.record(path, depth)
		if m.oneIn(2) {
			text, write = m.record(path, depth)
		}
		return m.union([]string{text, other}, []writer{write, writeOther})
	case choice < 5:
		text, write = m.collection(choice == 3, depth)
	}
	if text != `"null"` && m.oneIn(3) {
		return m.nullable(text, write)
	}
	return text, write
}

func (m *avroMaker) collection(isMap bool, depth int) (string, writer) {
	text, write := m.value("", depth+1)
	layout := `{"type":"array","items":%s}`
	if isMap {
		layout = `{"type":"map","values":%s}`
	}
	return fmt.Sprintf(layout, text), func(b []byte) []byte {
		for range m.IntN(3) {
			count, block := 1+m.Int64N(2), []byte(nil)
			for range count {
				if isMap {
					block = appendSized(block, []byte(pick(m.dice, "k", m.text())))
				}
				block = write(block)
			}
			if m.oneIn(2) {
				b = appendSized(binary.AppendVarint(b, -count), block)
			} else {
				b = append(binary.AppendVarint(b, count), block...)
			}
		}
		return append(b, 0)
	}
}

func (m *avroMaker) scalar() (string, writer) {
	logical := func(kind string, names ...string) string {
		return fmt.Sprintf(`{"type":%q,"logicalType":%q}`, kind, pick(m.dice, names...))
	}
	long := func(b []byte) []byte { return binary.AppendVarint(b, m.integer()) }
	short := func(b []byte) []byte { return binary.AppendVarint(b, int64(int32(m.integer()))) }
	text := func(b []byte) []byte { return appendSized(b, []byte(m.text())) }
	switch m.IntN(16) {
	case 0:
		return `"boolean"`, func(b []byte) []byte { return append(b, byte(m.IntN(2))) }
	case 1:
		return pick(m.dice, `"int"`, logical("int", "date", "date", "time-millis")), short
	case 2, 3:
		return pick(m.dice, `"long"`, `"long"`, `{"type":"long","connect.name":"io.debezium.time.MicroTimestamp"}`), long
	case 4, 5:
		return logical("long", "timestamp-millis", "timestamp-micros", "timestamp-nanos", "local-timestamp-millis", "local-timestamp-nanos", "time-micros"), long
	case 6:
		return `"float"`, func(b []byte) []byte {
			return binary.LittleEndian.AppendUint32(b, math.Float32bits(float32(m.float())))
		}
	case 7:
		return `"double"`, func(b []byte) []byte { return binary.LittleEndian.AppendUint64(b, math.Float64bits(m.float())) }
	case 8:
		return pick(m.dice, `"bytes"`, `"bytes"`, logical("string", "uuid"), logical("bytes", "big-decimal")), text
	case 9:
		return fmt.Sprintf(`{"type":"bytes","logicalType":"decimal","precision":38,"scale":%d}`, pick(m.dice, 0, 2, 10, 38)),
			func(b []byte) []byte { return appendSized(b, m.unscaled()) }
	case 10:
		return fmt.Sprintf(`{"type":"enum",%s,"symbols":["a","12","é\"",%q]}`, m.name(), pick(m.dice, "b", "c", placeholder)),
			func(b []byte) []byte { return binary.AppendVarint(b, m.Int64N(4)) }
	case 11:
		return fmt.Sprintf(`{"type":"fixed",%s,"size":16,"logicalType":%q,"precision":38,"scale":2}`, m.name(), pick(m.dice, "uuid", "decimal", "none")),
			func(b []byte) []byte {
				n := m.integer()
				return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(b, uint64(pick(m.dice, n>>63, m.integer()))), uint64(n))
			}
	case 12:
		return `"null"`, slices.Clip[[]byte]
	}
	return `"string"`, text
}

type protobufMaker struct {
	dice
	messages []string
	places   []column.Field
}

// protobufType is the type of a field. write appends a value with no tag and no length.
type protobufType struct {
	name  string
	suits column.Type
	wire  protowire.Type
	write writer
}

func protobufSample(t *testing.T, d dice) sample {
	m := &protobufMaker{dice: d}
	root := m.message("$", 0)
	slices.Reverse(m.messages) // The first is that of a record whose framing has no indexes.
	text := `syntax = "proto3"; import "google/protobuf/timestamp.proto"; import "google/protobuf/wrappers.proto"; import "confluent/type/decimal.proto";
		` + strings.Join(m.messages, "\n") + "\nenum Level { info = 0; warn = 1; }"
	schema, err := protobuf.CompileRegistered(text, nil)
	if err != nil {
		t.Fatal(text, err)
	}
	return sample{text, m.places, func() []byte { return root.write(append(format.Frame(nil, 1), 0)) }, schema.NewTranscoder}
}

func (p protobufType) appendField(b []byte, number protowire.Number) []byte {
	b = protowire.AppendTag(b, number, p.wire)
	if p.wire == protowire.BytesType {
		return protowire.AppendBytes(b, p.write(nil))
	}
	return p.write(b)
}

// composite writes some of the fields, numbered from 1.
func (m *protobufMaker) composite(name string, suits column.Type, fields ...protobufType) protobufType {
	return protobufType{name, suits, protowire.BytesType, func(b []byte) []byte {
		for i, f := range fields {
			if !m.oneIn(4) {
				b = f.appendField(b, protowire.Number(i+1))
			}
		}
		return b
	}}
}

func (m *protobufMaker) message(path string, depth int) protobufType {
	var fields, oneof []string
	var writers []writer
	for i, name := range m.names() {
		if slices.Contains([]string{"A", "Payload"}, name) {
			name += "2" // The compiler refuses names that are alike in its own JSON, or as maps.
		}
		number, shape, inner := protowire.Number(1+i*pick(m.dice, 1, 1, 20, 1000)), m.IntN(10), ""
		if path != "" && shape > 1 {
			inner = path + "." + name
		}
		f := m.scalar()
		if depth < 2 && m.oneIn(5) {
			f = m.message(inner, depth+1)
		}
		declaration := fmt.Sprintf(" %s = %d;", name, number)
		switch shape {
		case 0:
			fields = append(fields, "map<string, "+f.name+">"+declaration)
			f = m.composite("", column.MapOf(f.suits), m.texts(), f)
		case 1:
			fields = append(fields, "repeated "+f.name+declaration)
			f.suits = column.ArrayOf(f.suits)
			if item := f.write; f.wire != protowire.BytesType && m.oneIn(2) {
				f.wire, f.write = protowire.BytesType, func(b []byte) []byte { return item(item(b)) }
			}
		case 2, 3:
			oneof = append(oneof, f.name+declaration)
		default:
			fields = append(fields, pick(m.dice, "", "", "optional ")+f.name+declaration)
		}
		if path != "" {
			m.places = append(m.places, column.Field{Path: path + "." + name, Type: f.suits})
		}
		writers = append(writers, func(b []byte) []byte { return f.appendField(b, number) })
	}
	if oneof != nil {
		fields = append(fields, "oneof choice { "+strings.Join(oneof, " ")+" }")
	}
	name := fmt.Sprint("M", len(m.messages))
	m.messages = append(m.messages, "message "+name+" { "+strings.Join(fields, " ")+" }")
	writers = append(writers, func(b []byte) []byte { return m.texts().appendField(b, 15) })
	return protobufType{name, column.Of(column.JSON), protowire.BytesType, func(b []byte) []byte {
		for _, i := range m.Perm(len(writers)) {
			for range pick(m.dice, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1, 2) {
				b = writers[i](b)
			}
		}
		return b
	}}
}

func (m *protobufMaker) texts() protobufType {
	return protobufType{"string", column.Of(column.String), protowire.BytesType, func(b []byte) []byte { return append(b, m.text()...) }}
}

func (m *protobufMaker) scalar() protobufType {
	varint := func(name string, suits column.Kind) protobufType {
		return protobufType{name, column.Of(suits), protowire.VarintType, func(b []byte) []byte { return protowire.AppendVarint(b, uint64(m.integer())) }}
	}
	switch m.IntN(14) {
	case 0:
		return pick(m.dice, varint("bool", column.Bool), varint("Level", column.String))
	case 1, 2, 3:
		return varint(pick(m.dice, "int32", "int64", "sint32", "sint64", "uint32", "uint64"), column.Int64)
	case 4:
		return protobufType{pick(m.dice, "fixed32", "sfixed32"), column.Of(column.Int64), protowire.Fixed32Type,
			func(b []byte) []byte { return protowire.AppendFixed32(b, uint32(m.integer())) }}
	case 5:
		return protobufType{pick(m.dice, "fixed64", "sfixed64"), column.Of(column.Uint64), protowire.Fixed64Type,
			func(b []byte) []byte { return protowire.AppendFixed64(b, uint64(m.integer())) }}
	case 6:
		return protobufType{"float", column.Of(column.Float32), protowire.Fixed32Type,
			func(b []byte) []byte { return protowire.AppendFixed32(b, math.Float32bits(float32(m.float()))) }}
	case 7:
		return protobufType{"double", column.Of(column.Float64), protowire.Fixed64Type,
			func(b []byte) []byte { return protowire.AppendFixed64(b, math.Float64bits(m.float())) }}
	case 8:
		return m.composite("google.protobuf.Timestamp", column.TimestampOf(9), varint("", 0), varint("", 0))
	case 9:
		return pick(m.dice, m.composite("google.protobuf.StringValue", column.Of(column.String), m.texts()),
			m.composite("google.protobuf.Int64Value", column.Of(column.Int64), varint("", 0)))
	case 10:
		unscaled := protobufType{wire: protowire.BytesType, write: func(b []byte) []byte { return append(b, m.unscaled()...) }}
		return m.composite("confluent.type.Decimal", column.DecimalOf(38, 10), unscaled)
	case 11:
		return protobufType{"bytes", column.Of(column.Bytes), protowire.BytesType, m.texts().write}
	}
	return m.texts()
}
