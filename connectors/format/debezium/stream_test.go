package debezium

import (
	"fmt"
	"testing"

	"braid/column"
	"braid/connectors"
)

var logFields = []column.Field{
	{Name: "counter", Type: column.Of(column.Int64)}, {Name: "level", Type: column.Of(column.String)}, {Name: "service", Type: column.Of(column.String)},
	{Name: "trace_id", Type: column.Of(column.String)}, {Name: "msg", Type: column.Of(column.String)},
}

func newLogStream() connectors.Decoder {
	return NewFlattenedStream(logFields, func(fields []column.Field) connectors.Decoder { return NewPlainDecoder(fields) })
}

func logRecord(i int, msg string) []byte {
	return fmt.Appendf(nil, `{"counter":%d,"level":"info","service":"checkout","trace_id":"%032x","msg":%s}`, i, i, msg)
}

// After some records of one shape, the decoder takes its fast path.
func TestPlaceholdersAreFoundAmongPlainRecords(t *testing.T) {
	d, out := newLogStream(), column.NewBatch(column.Types(logFields))
	for _, spelling := range append([]string{`"__debezium"`, `"X19"`}, placeholders...) {
		for i := range 100 {
			msg := `"plain"`
			if i%10 == 9 {
				msg = spelling
			}
			if err := d.Decode(logRecord(i, msg), out); err != nil {
				t.Fatal(err)
			} else if isNull := out.Columns[4].IsNull(out.Rows - 1); isNull != isPlaceholder([]byte(msg)) {
				t.Fatalf("record %d with %s: NULL is %v", i, msg, isNull)
			}
		}
		out.Reset()
	}
}

// An hstore's placeholder has its mark in a name, where a template would take it for plain text.
func TestPlaceholderThatAPathEntersIsAlwaysCounted(t *testing.T) {
	fields := []column.Field{{Name: "colour", Type: column.Of(column.String), Path: "$.tags.colour"}}
	d := NewFlattenedStream(fields, func(fields []column.Field) connectors.Decoder { return NewPlainDecoder(fields) })
	out := column.NewBatch(column.Types(fields))
	const records = 100
	for range records {
		if err := d.Decode(fmt.Appendf(nil, `{"tags":{%q:%[1]q}}`, placeholder), out); err != nil {
			t.Fatal(err)
		}
	}
	var counts column.MendCounts
	out.DrainMends(&counts)
	if counts["unavailable_value"] != records {
		t.Errorf("counted %v of %d", counts, records)
	}
}

// BenchmarkStream shows what looking for placeholders adds to plain JSON.
func BenchmarkStream(b *testing.B) {
	records := make([][]byte, 2048)
	for i := range records {
		records[i] = logRecord(i, fmt.Sprintf(`"GET /api/v1/orders/%d returned 200 in %d ms"`, i*7919, i%900))
	}
	for _, c := range []struct {
		name    string
		decoder connectors.Decoder
	}{{"plain", NewPlainDecoder(logFields)}, {"placeholders", newLogStream()}} {
		b.Run(c.name, func(b *testing.B) {
			out := column.NewBatch(column.Types(logFields))
			for b.Loop() {
				out.Reset()
				for _, record := range records {
					if err := c.decoder.Decode(record, out); err != nil {
						b.Fatal(err)
					}
				}
			}
		})
	}
}
