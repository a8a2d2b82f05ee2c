package keyed

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"braid/column"
	"braid/connectors"
	"braid/connectors/format/debezium"
	"braid/connectors/format/registry"
)

var (
	_ connectors.RecordDecoder = (*Decoder)(nil)
	_ connectors.FieldWatcher  = (*Decoder)(nil)
)

var (
	text    = column.Of(column.String)
	integer = column.Of(column.Int64)
	money   = column.DecimalOf(18, 2)
	date    = column.Of(column.Date)
)

func field(name string, t column.Type) column.Field { return column.Field{Name: name, Type: t} }

func inKey(name string, t column.Type, path string) column.Field {
	return column.Field{Name: name, Type: t, Path: path, InKey: true}
}

// table has a primary key of the given fields.
func table(fields ...column.Field) Config {
	c := Config{Fields: fields, Table: true}
	for i := range fields {
		c.PrimaryKey = append(c.PrimaryKey, i)
	}
	return c
}

func (c Config) withEnvelope() Config {
	c.Debezium = true
	return c
}

func (c Config) withKeys(format string) Config {
	c.KeyFormat = format
	return c
}

func (c Config) open() *Decoder {
	plain := func(fields []column.Field) connectors.Decoder { return debezium.NewPlainDecoder(fields) }
	c.Keys = registry.NewTranscoder(context.Background(), nil, "json")
	c.NewValues = func(fields []column.Field, key []int) connectors.Decoder {
		switch {
		case c.Debezium:
			return debezium.NewDecoder(fields, key)
		case c.Table:
			return debezium.NewFlattened(fields, key, plain)
		}
		return debezium.NewFlattenedStream(fields, plain)
	}
	return NewDecoder(c)
}

// outcome spells a record's rows and its change, or what is wrong with it. An empty value is none.
func outcome(t *testing.T, c Config, d *Decoder, key, value string) string {
	t.Helper()
	record, out := connectors.Record{Key: []byte(key)}, column.NewBatch(column.Types(c.Fields))
	if value != "" {
		record.Value = []byte(value)
	}
	change, err := d.DecodeRecord(&record, out)
	var parts []string
	for row := range out.Rows {
		for _, v := range out.Columns {
			parts = append(parts, string(v.AppendJSON(nil, row)))
		}
	}
	for _, v := range out.Columns {
		if v.Len() != out.Rows || err != nil && out.Rows > 0 {
			t.Fatalf("%q %q: %d rows and a vector of %d, with the error %v", key, value, out.Rows, v.Len(), err)
		}
	}
	switch {
	case err != nil:
		return "error: " + err.Error()
	case change.Op.Removes() && out.Rows > 0 && change.Doubt != nil:
		return "error: " + change.Doubt.Error()
	case change.Op.Removes() && out.Rows > 0:
		parts = append(parts, "deleted")
	case len(change.Unchanged) > 0:
		parts = append(parts, fmt.Sprint("unchanged ", change.Unchanged))
	}
	return strings.Join(parts, " ")
}

type recordCase struct {
	config           Config
	key, value, want string
}

// check compares rows as a whole, and looks for a part of a message. The second time round
// tests what the decoder has cached.
func check(t *testing.T, cases []recordCase) {
	for _, c := range cases {
		d := c.config.open()
		for range 2 {
			got := outcome(t, c.config, d, c.key, c.value)
			part, fails := strings.CutPrefix(c.want, "error: ")
			if got != c.want && (!fails || !strings.HasPrefix(got, "error: ") || !strings.Contains(got, part)) {
				t.Errorf("%q %s\n got %s\nwant %s", c.key, c.value, got, c.want)
			}
		}
	}
}

const (
	moneyWrapper = `{"schema":{"type":"struct","fields":[{"field":"id","type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}}]},"payload":`
	textWrapper  = `{"schema":{"type":"string","optional":false},"payload":`
)

var (
	byText, byInteger = table(field("id", text)), table(field("id", integer))
	byMoney           = table(field("id", money)).withEnvelope()
	byMoneyAndDay     = table(field("id", money), field("day", date)).withEnvelope()
)

var tombstones = []recordCase{
	{byText, `a7`, "", `"a7" deleted`},
	{byText, `"a7"`, "", `"a7" deleted`},
	{byText, `{"id":"a7"}`, "", `"a7" deleted`},
	{byText, `Struct{id=a7}`, "", `"a7" deleted`},
	{byText, `Struct{id=007}`, "", `"007" deleted`},
	{byText, `Struct{id=7}`, "", `"7" deleted`},
	{byText, `Struct{region=eu,id=a, b}`, "", `"a, b" deleted`},
	{byText, `Struct{other=a7}`, "", `error: field "id" is missing`},
	{byText, `Struct{id=Struct{a=1}}`, "", `error: cannot tell the fields`},
	{byText.withKeys("text"), `Struct{id=a7}`, "", `"Struct{id=a7}" deleted`},
	{byText.withKeys("text"), `"a7"`, "", `"\"a7\"" deleted`},
	{byText, textWrapper + `"a7"}`, "", `"a7" deleted`},
	{byText, `{"schema":null,"payload":{"id":"a7"}}`, "", `"a7" deleted`},
	{byText, `{"payload":{"id":"a7"}}`, "", `"a7" deleted`},
	{byText, `a7`, `{"schema":null,"payload":null}`, `"a7" deleted`},
	{byText, `a7`, `{ "payload": null, "schema": {"type": "struct"} }` + "\n", `"a7" deleted`},
	{byText, `a7`, `{"id":"b"} {"schema":null,"payload":null}`, `error: a record of its own`},
	{byText, `Struct{id=a,b=c}`, "", `error: cannot tell which primary key`},
	{byText, `Struct{id=a,id=c}`, "", `error: cannot tell which primary key`},
	{byText, `{id=x}`, "", `error: cannot tell which primary key`},
	{byText, `Key(id=x)`, "", `error: cannot tell which primary key`},
	{byText, `{'id': 'x'}`, "", `error: cannot tell which primary key`},
	{byText, `{"id":"x"`, "", `error: cannot tell which primary key`},
	{byText, `Struct{id=YQ==}`, "", `"YQ==" deleted`},
	{byText, `{user:1}:cart`, "", `"{user:1}:cart" deleted`},
	{byText.withKeys("text"), `{id=x}`, "", `"{id=x}" deleted`},
	{table(field("id", text), field("b", text)), `Struct{id=a,b=c}`, "", `"a" "c" deleted`},
	{byInteger, `Struct{id=7,b=c}`, "", `7 deleted`},
	{byText, ``, "", `error: neither a value nor a key`},
	{table(field("payload", text)), `{"payload":"a7"}`, "", `"a7" deleted`},

	{byInteger, "\x00\x00\x00\x00\x00\x00\x01\x07", "", `263 deleted`},
	{byInteger, "\x00\x00\x00\x01\x00\x00\x00\x00", "", `4294967296 deleted`},
	{byInteger, "\xff\xff\xff\xff\xff\xff\xff\xfe", "", `-2 deleted`},
	{byInteger, "\x00\x00\x00\x07", "", `7 deleted`},
	{byInteger, `12345678`, "", `12345678 deleted`},
	{byInteger.withKeys("integer"), `1234`, "", `825373492 deleted`},
	{byInteger.withKeys("integer"), `123`, "", `error: needs 2, 4 or 8`},
	{byInteger.withKeys("avro"), `7`, "", `error: has no schema id`},
	{byInteger, `Struct{id=-7}`, "", `-7 deleted`},
	{byInteger, `seven`, "", `error: field "id"`},
	{table(field("id", column.Of(column.UUID))), "\x00\x11\x22\x33\x44\x55\x66\x77\x88\x99\xaa\xbb\xcc\xdd\xee\xff", "", `"00112233-4455-6677-8899-aabbccddeeff" deleted`},

	{table(field("id", money)), moneyWrapper + `{"id":"BNI="}}`, "", `12.34 deleted`},
	{byMoney, moneyWrapper + `{"id":"BNI="}}`, "", `12.34 deleted`},
	{byMoney, `{"id":7}`, "", `7.00 deleted`},
	{byMoney, `7`, "", `7.00 deleted`},
	{byMoney, `{"schema":{"type":"int32"},"payload":7}`, "", `7.00 deleted`},
	{byMoney, `{"id":"BNI="}`, "", `error: key: field "id": "BNI=" looks like a decimal in base64`},
	{byMoney, `{"id":`, "", `error: key: invalid JSON`},
	{byMoneyAndDay, moneyWrapper + `{"id":"BNI=","day":1}}`, "", `12.34 "1970-01-02" deleted`},
	{byMoneyAndDay, `{"id":7,"day":1}`, "", `7.00 "1970-01-02" deleted`},
	{byMoneyAndDay, `{"id":7}`, "", `error: key: field "day" is missing`},
	{byMoneyAndDay, `7`, "", `error: not an object with fields`},
}

func TestTombstones(t *testing.T) { check(t, tombstones) }

func TestEmptyValueIsNotPassedOver(t *testing.T) {
	record := connectors.Record{Key: []byte("7"), Value: []byte{}}
	if _, err := byInteger.open().DecodeRecord(&record, column.NewBatch(column.Types(byInteger.Fields))); !errors.Is(err, errEmptyValue) {
		t.Errorf("got %v", err)
	}
}

func TestDeletes(t *testing.T) {
	const noBefore, filled = `{"op":"d","before":null}`, `{"op":"d","before":{"id":0,"pk":5}}`
	const mongo = `{"op":"d","before":null,"source":{"connector":"mongodb"}}`
	changes, rewritten := byInteger.withEnvelope(), `{"id":%d,"__deleted":"true"}`
	check(t, []recordCase{
		{changes, `{"id":7}`, noBefore, `7 deleted`},
		{changes, `7`, noBefore, `7 deleted`},
		{changes, ``, noBefore, `error: no row in "before"`},
		{changes, `{"pk":5}`, noBefore, `error: does not hold the primary key`},
		{changes, `{"pk":5}`, filled, `error: REPLICA IDENTITY FULL`},
		{changes, `5`, filled, `error: REPLICA IDENTITY FULL`},
		{changes, `{"id":0}`, filled, `0 deleted`},
		{changes, ``, `{"op":"d","before":{"id":0,"name":""}}`, `0 deleted`},
		{Config{Fields: changes.Fields, Debezium: true}, `{"id":7}`, noBefore, ``},
		{byInteger, `{"pk":5}`, fmt.Sprintf(rewritten, 7), `7 deleted`},
		{byInteger, `{"pk":5}`, fmt.Sprintf(rewritten, 0), `error: REPLICA IDENTITY FULL`},
		{byInteger, `{"id":0}`, fmt.Sprintf(rewritten, 0), `0 deleted`},

		{table(field("_id", integer)).withEnvelope(), `{"id":"42"}`, mongo, `42 deleted`},
		{table(field("_id", integer)).withEnvelope(), `{"id":"{\"$numberLong\": \"42\"}"}`, mongo, `42 deleted`},
		{table(field("_id", text)).withEnvelope(), `{"id":"\"kit\""}`, mongo, `"kit" deleted`},
		{table(field("_id", text)).withEnvelope(), `{"id":"{\"$oid\": \"596e275826f08b2730779e1f\"}"}`, mongo, `"596e275826f08b2730779e1f" deleted`},
		{table(field("_id", text)).withEnvelope(), `{"id":"{\"$oid\": \"596e275826f08b2730779e1f\"}"}`, "", `"596e275826f08b2730779e1f" deleted`},
		{table(field("_id", text)).withEnvelope(), ``, `{"op":"c","after":"{\"_id\": {\"$oid\": \"596e275826f08b2730779e1f\"}}"}`, `"596e275826f08b2730779e1f"`},
		{table(column.Field{Name: "id", Type: text, Path: `$._id["$oid"]`}).withEnvelope(), `{"id":"{\"$oid\": \"596e\"}"}`, mongo, `"596e" deleted`},
	})
}

func TestKeyColumns(t *testing.T) {
	stream := func(fields ...column.Field) Config { return Config{Fields: append(fields, field("n", integer))} }
	one, two := stream(inKey("id", integer, "")), stream(inKey("id", integer, "$.id"), inKey("region", text, "$.at.region"))
	required := stream(column.Field{Name: "id", Type: integer, InKey: true, NotNull: true})
	keyedTable := Config{Fields: []column.Field{inKey("id", integer, ""), field("body", text)}, Table: true, PrimaryKey: []int{0}}
	check(t, []recordCase{
		{one, `7`, `{"n":1,"id":9}`, `7 1`},
		{one, `{"id":7}`, `[{"n":1},{"n":2}]`, `7 1 7 2`},
		{one, "\x00\x00\x00\x00\x00\x00\x00\x07", `{"n":1}`, `7 1`},
		{one, ``, `{"n":1}`, `null 1`},
		{one, `seven`, `{"n":1}`, `error: key: field "id"`},
		{one, `7`, `{"n":"x"}`, `error: field "n"`},
		{required, ``, `{"n":1}`, `error: NOT NULL`},
		{two, `{"id":7,"at":{"region":"eu"}}`, `{"n":1}`, `7 "eu" 1`},
		{two, `Struct{id=7}`, `{"n":1}`, `7 null 1`},
		{two, `7`, `{"n":1}`, `error: not an object with fields`},
		{stream(inKey("id", money, "")), moneyWrapper + `{"id":"BNI="}}`, `{"n":1}`, `12.34 1`},
		{stream(inKey("whole", text, "")).withKeys("text"), `{"id":7}`, `{"n":1}`, `"{\"id\":7}" 1`},
		{stream(inKey("whole", column.Of(column.JSON), "$")), `{"id":7}`, `{"n":1}`, `{"id":7} 1`},
		{stream(inKey("whole", column.Of(column.Bytes), "")), "\xff\x00", `{"n":1}`, `"/wA=" 1`},
		{keyedTable, `7`, `{"body":"a"}`, `7 "a"`},
		{keyedTable, `7`, `{"body":"__debezium_unavailable_value"}`, `7 null unchanged [1]`},
		{keyedTable, `7`, ``, `7 null deleted`},
		{keyedTable.withEnvelope(), `{"id":7}`, `{"op":"d","before":null}`, `7 null deleted`},
	})
}

func TestPlaceholdersInPlainRows(t *testing.T) {
	c := Config{Table: true, PrimaryKey: []int{0}, Fields: []column.Field{
		field("id", integer), {Name: "body", Type: text, NotNull: true}, {Name: "size", Type: integer, Path: "$.doc.size"}, field("blob", column.Of(column.Bytes)),
	}}
	const placeholder = `"__debezium_unavailable_value"`
	check(t, []recordCase{
		{c, ``, `{"id":1,"body":` + placeholder + `,"doc":` + placeholder + `}`, `1 null null null unchanged [1 2]`},
		{c, ``, `{"schema":null,"payload":{"id":1,"body":` + placeholder + `}}`, `1 null null null unchanged [1]`},
		{c, ``, `{"id":1,"body":"a","blob":"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="}`, `1 "a" null null unchanged [3]`},
		{c, ``, `{"id":1,"body":"about __debezium_unavailable_value"}`, `1 "about __debezium_unavailable_value" null null`},
		{c, ``, `{"id":1,"doc":` + placeholder + `}`, `error: NOT NULL`},
		{c, ``, `{"id":1,"Body":` + placeholder + `}`, `1 null null null unchanged [1]`},
		{c, ``, `{"id":1,"body":"new","Body":` + placeholder + `}`, `1 "new" null null`},
	})
	// A member named payload is a wrapper's only where the record has no other.
	c.Fields = []column.Field{field("id", integer), {Name: "inner", Type: text, Path: "$.payload.body"}}
	check(t, []recordCase{
		{c, ``, `{"payload":{"id":1,"body":` + placeholder + `}}`, `1 null unchanged [1]`},
		{c, ``, `{"id":1,"body":` + placeholder + `,"payload":{"body":"new"}}`, `1 "new"`},
	})
}

func TestFlattenedStream(t *testing.T) {
	const placeholder = `"__debezium_unavailable_value"`
	stream := func(f column.Field) Config { return Config{Fields: []column.Field{field("id", integer), f}} }
	body := stream(field("v", text))
	check(t, []recordCase{
		{body, ``, `{"id":1,"v":` + placeholder + `,"__deleted":"true"}`, `1 null`},
		{body, ``, `{"schema":null,"payload":{"id":1,"v":` + placeholder + `}}`, `1 null`},
		{body, ``, `{"id":1,"v":"__debezium_unavailable_value!"}`, `1 "__debezium_unavailable_value!"`},
		{body, ``, `{"id":"x","v":` + placeholder + `}`, `error: field "id"`},
		{stream(field("v", column.ArrayOf(text))), ``, `{"id":1,"v":[` + placeholder + `]}`, `1 null`},
		{stream(field("v", column.Of(column.Bytes))), ``, `{"id":1,"v":"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="}`, `1 null`},
		{stream(column.Field{Name: "v", Type: text, NotNull: true}), ``, `{"id":1,"v":` + placeholder + `}`, `error: left out the unchanged value`},

		{body, `1`, `{"schema":{"type":"struct"},"payload":null}`, ``},
		{body, `1`, `{"payload": null, "schema": null}`, ``},
		{body, `1`, `{"schema":null,"payload":null,"id":1}`, `1 null`},
		{stream(field("payload", text)), `1`, `{"schema":null,"payload":null}`, `null null`},
	})
	out := column.NewBatch(column.Types(body.Fields))
	if err := body.open().Decode([]byte(`{"v":`+placeholder+`}`), out); err != nil {
		t.Fatal(err)
	}
	var counts column.MendCounts
	out.DrainMends(&counts)
	if len(counts) != 1 || counts["unavailable_value"] != 1 {
		t.Errorf("counted %v", counts)
	}
}

// Kafka Connect writes a key and a header with different converters.
func TestHalvesOfAChangeOfKeyHaveOneName(t *testing.T) {
	moveOf := func(key, header, other string) uint64 {
		record := connectors.Record{Key: []byte(key), Value: []byte(`{"id":1}`), Headers: fmt.Appendf(nil, `{%q:%q}`, header, other)}
		change, err := byInteger.open().DecodeRecord(&record, column.NewBatch(column.Types(byInteger.Fields)))
		if err != nil || !change.Announced {
			t.Fatalf("got %+v, %v", change, err)
		}
		return change.Move
	}
	want := moveOf(`{"id":1}`, connectors.NewKeyHeader, `{"id":2}`)
	for _, key := range []string{`{"id":2}`, `Struct{id=2}`, `{"schema":null,"payload":{"id":2}}`} {
		if got := moveOf(key, connectors.OldKeyHeader, `{"id":1}`); got != want {
			t.Errorf("%s gives %x, want %x", key, got, want)
		}
	}
	if moveOf(`{"id":2}`, connectors.NewKeyHeader, `{"id":1}`) == want {
		t.Error("the way back has the same name")
	}
}

// FuzzRecord checks that a record gives whole rows or none, whatever the decoder has cached.
func FuzzRecord(f *testing.F) {
	for i, c := range tombstones {
		f.Add(uint8(i), c.key, c.value, c.key, `{"op":"u","before":{"id":0},"after":{"id":1},"id":"__debezium_unavailable_value"}`)
	}
	mixed := Config{Table: true, PrimaryKey: []int{0, 1}, Fields: []column.Field{inKey("k", text, ""), field("id", integer), field("body", text)}}
	configs := []Config{byText, byInteger, byMoney, byMoneyAndDay, mixed, mixed.withEnvelope(), table(field("_id", text)).withEnvelope()}
	f.Fuzz(func(t *testing.T, which uint8, firstKey, first, key, value string) {
		c := configs[int(which)%len(configs)]
		used := c.open()
		outcome(t, c, used, firstKey, first)
		if got, want := outcome(t, c, used, key, value), outcome(t, c, c.open(), key, value); got != want {
			t.Fatalf("got %s\nwant %s", got, want)
		}
	})
}
