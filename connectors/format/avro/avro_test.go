package avro_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"testing"

	"braid/connectors/format/avro"
)

// encode writes whole numbers as longs, strings with their length, and bytes as they are.
func encode(values ...any) (data []byte) {
	for _, v := range values {
		switch v := v.(type) {
		case int:
			data = binary.AppendVarint(data, int64(v))
		case string:
			data = append(binary.AppendVarint(data, int64(len(v))), v...)
		default:
			data, _ = binary.Append(data, binary.LittleEndian, v)
		}
	}
	return data
}

func logical(base, name string) string {
	return fmt.Sprintf(`{"type":%q,"logicalType":%q}`, base, name)
}

func holding(t testing.TB, typ string) *avro.Schema {
	t.Helper()
	s, err := avro.Compile(`{"type":"record","name":"R","fields":[{"name":"v","type":` + typ + `}]}`)
	if err != nil {
		t.Fatalf("%s: %v", typ, err)
	}
	return s
}

const decimal = `{"type":"bytes","logicalType":"decimal","precision":18,"scale":2}`

var values = []struct {
	typ          string
	data         []byte
	json, column string
}{
	{`"null"`, nil, `null`, "JSON"},
	{`"boolean"`, []byte{1}, `true`, "BOOLEAN"},
	{`"int"`, encode(math.MinInt32), `-2147483648`, "INT"},
	{`"long"`, encode(9007199254740993), `9007199254740993`, "BIGINT"},
	{`"float"`, encode(float32(0.1)), `0.1`, "FLOAT"},
	{`"double"`, encode(1e300), `1e+300`, "DOUBLE"},
	{`"double"`, encode(math.NaN()), `"NaN"`, "DOUBLE"},
	{`"float"`, encode(float32(math.Inf(-1))), `"-Infinity"`, "FLOAT"},
	{`"string"`, encode("é\"\n"), `"é\"\u000a"`, "STRING"},
	{`"bytes"`, encode("\x00\xff"), `"AP8="`, "BYTES"},
	{`{"type":"fixed","name":"F","size":2}`, []byte{0, 255}, `"AP8="`, "BYTES"},
	{`{"type":"enum","name":"E","symbols":["info","warn"]}`, encode(1), `"warn"`, "STRING"},
	{`["null","long"]`, encode(0), `null`, "BIGINT"},
	{`["null","long","string"]`, encode(2, "a"), `"a"`, "JSON"},
	{`{"type":"array","items":["null","int"]}`, encode(1, 1, 7, -2, 3, 0, 1, 8, 0), `[7,null,8]`, "ARRAY<INT>"},
	{`{"type":"array","items":"int"}`, encode(0), `[]`, "ARRAY<INT>"},
	{`{"type":"map","values":"string"}`, encode(1, "env", "dev", 0), `{"env":"dev"}`, "MAP<STRING,STRING>"},
	{`["null","R"]`, encode(1, 1, 0), `{"v":{"v":null}}`, "JSON"},
	{`{"type":"record","name":"a-b","namespace":"","fields":[{"name":"user-id","type":["null","int"],"default":"x"}]}`, encode(1, 7), `{"user-id":7}`, "JSON"},

	{decimal, encode("\x01\xb6\x9b\x4b\xa6\x30\xf3\x4e"), `1234567890123456.78`, "DECIMAL(18,2)"},
	{`{"type":"fixed","name":"F","size":2,"logicalType":"decimal","precision":4,"scale":2}`, []byte{0xfb, 0x2e}, `-12.34`, "DECIMAL(4,2)"},
	{logical("bytes", "big-decimal"), encode(string(encode("\x04\xd2", 3))), `1.234`, "STRING"},
	{logical("string", "uuid"), encode("00112233-4455-6677-8899-aabbccddeeff"), `"00112233-4455-6677-8899-aabbccddeeff"`, "UUID"},
	{`{"type":"fixed","name":"F","size":16,"logicalType":"uuid"}`, []byte("\x00\x11\x22\x33\x44\x55\x66\x77\x88\x99\xaa\xbb\xcc\xdd\xee\xff"), `"00112233-4455-6677-8899-aabbccddeeff"`, "UUID"},
	{`{"type":"fixed","name":"F","size":12,"logicalType":"duration"}`, encode([]uint32{1, 2, 3004}), `"P1M2DT3.004S"`, "STRING"},
	{logical("int", "date"), encode(-1), `"1969-12-31"`, "DATE"},
	{logical("int", "time-millis"), encode(45_000_500), `"12:30:00.5"`, "STRING"},
	{logical("long", "time-micros"), encode(1), `"00:00:00.000001"`, "STRING"},
	{logical("long", "time-micros"), encode(-1), `-1`, "STRING"},
	{logical("long", "timestamp-millis"), encode(1500), `"1970-01-01T00:00:01.5Z"`, "TIMESTAMP(3)"},
	{logical("long", "timestamp-micros"), encode(-1), `"1969-12-31T23:59:59.999999Z"`, "TIMESTAMP"},
	{logical("long", "timestamp-nanos"), encode(1700000000123456789), `"2023-11-14T22:13:20.123456789Z"`, "TIMESTAMP(9)"},
	{logical("long", "local-timestamp-millis"), encode(1), `"1970-01-01T00:00:00.001"`, "TIMESTAMP(3)"},
	{logical("long", "local-timestamp-micros"), encode(1), `"1970-01-01T00:00:00.000001"`, "TIMESTAMP"},
	{logical("long", "local-timestamp-nanos"), encode(1), `"1970-01-01T00:00:00.000000001"`, "TIMESTAMP(9)"},
	{logical("long", "furlongs"), encode(3), `3`, "BIGINT"},

	{`["null",{"type":"long","connect.name":"io.debezium.time.MicroTimestamp"}]`, encode(1, 1500), `"1970-01-01T00:00:00.0015Z"`, "TIMESTAMP"},
	{`{"type":"int","connect.name":"io.debezium.time.Date"}`, encode(19783), `"2024-03-01"`, "DATE"},
	{`{"type":"string","connect.name":"io.debezium.data.Json"}`, encode(`{"a":1}`), `{"a":1}`, "JSON"},
	{`{"type":"bytes","connect.name":"org.apache.kafka.connect.data.Decimal","connect.parameters":{"scale":"2"}}`, encode("\x04\xd2"), `12.34`, "DECIMAL(38,2)"},
	{`{"type":"record","name":"D","connect.name":"io.debezium.data.VariableScaleDecimal","fields":[{"name":"scale","type":"int"},{"name":"value","type":"bytes"}]}`,
		encode(1, "\xfb\x2e"), `-123.4`, "STRING"},
	{`{"type":"long","connect.name":"com.example.Other"}`, encode(3), `3`, "BIGINT"},
}

func TestValues(t *testing.T) {
	for _, c := range values {
		s := holding(t, c.typ)
		got, err := s.AppendJSON([]byte("x"), c.data)
		if want := `x{"v":` + c.json + `}`; err != nil || string(got) != want {
			t.Errorf("%s: got %s, %v; want %s", c.typ, got, err, want)
		}
		if fields, err := s.Fields(); err != nil || fields[0].Type.String() != c.column {
			t.Errorf("%s: columns %v, %v; want %s", c.typ, fields, err, c.column)
		}
		if n := testing.AllocsPerRun(10, func() { got, _ = s.AppendJSON(got[:0], c.data) }); n != 0 {
			t.Errorf("%s: %v allocations for a record", c.typ, n)
		}
		for size := range len(c.data) {
			if got, err := s.AppendJSON(nil, c.data[:size]); err == nil {
				t.Errorf("%s: the first %d bytes give %s", c.typ, size, got)
			}
		}
	}
}

func TestBadRecords(t *testing.T) {
	// Each level has two of the one below, and none takes a byte.
	doubling := `{"type":"record","name":"L0","fields":[]}`
	for i := 1; i < 60; i++ {
		doubling = fmt.Sprintf(`{"type":"record","name":"L%d","fields":[{"name":"a","type":%s},{"name":"b","type":"L%d"}]}`, i, doubling, i-1)
	}
	for _, c := range []struct {
		typ  string
		data []byte
		want string
	}{
		{`"string"`, encode(1 << 40), `field "v": the record ends too soon`},
		{`"string"`, encode(-1), "ends too soon"},
		{`"int"`, encode(1 << 31), "too many bits"},
		{`"long"`, bytes.Repeat([]byte{0xff}, 12), "too many bits"},
		{`"boolean"`, []byte{2}, "not 0 or 1"},
		{`"long"`, encode(1, 2), "1 bytes are left"},
		{`["null","int"]`, encode(2), "no number 2 among the 2 branches"},
		{`{"type":"enum","name":"E","symbols":["a"]}`, encode(-1), "no number -1 among the 1 symbols"},
		{`{"type":"array","items":"int"}`, encode(math.MaxInt64, 1), "ends too soon"},
		{`{"type":"array","items":"null"}`, encode(math.MinInt64, 0), "too much data"},
		{`["null","R"]`, bytes.Repeat([]byte{2}, 1<<20), "nest more than 200 deep"},
		{`"R"`, nil, "nest more than 200 deep"},
		{doubling, nil, "too much data"},
		{decimal, encode(strings.Repeat("1", 300)), "300 bytes"},
	} {
		if _, err := holding(t, c.typ).AppendJSON(nil, c.data); err == nil || !strings.Contains(err.Error(), c.want) || len(err.Error()) > 200 {
			t.Errorf("%.60s: got %v, want %q", c.typ, err, c.want)
		}
	}
}

func FuzzRecordsGiveJSONOrAnError(f *testing.F) {
	var schemas []*avro.Schema
	for i, c := range values {
		schemas = append(schemas, holding(f, c.typ))
		f.Add(uint8(i), c.data)
	}
	f.Fuzz(func(t *testing.T, i uint8, data []byte) {
		if text, err := schemas[int(i)%len(schemas)].AppendJSON(nil, data); err == nil && !json.Valid(text) {
			t.Errorf("not JSON: %s", text)
		}
	})
}
