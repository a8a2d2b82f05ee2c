package direct_test

import (
	"encoding/binary"
	"fmt"
	"slices"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"braid/column"
	"braid/connectors"
	"braid/connectors/format"
	"braid/connectors/format/formats"
	"braid/connectors/format/registry"
	"braid/internal/localregistry"
)

type registered struct {
	connectors.SourceSpec
	url string
}

func (r registered) Registry(*connectors.Env) (*registry.Client, error) {
	return registry.New(registry.Config{URL: r.url})
}

var logFields = []column.Field{
	{Name: "ts", Type: column.TimestampOf(3)}, {Name: "user_id", Type: column.Of(column.Int64)}, {Name: "level", Type: column.Of(column.String)},
	{Name: "service", Type: column.Of(column.String)}, {Name: "trace_id", Type: column.Of(column.String)}, {Name: "msg", Type: column.Of(column.String)},
}

var logSchemas = map[string]localregistry.Schema{
	"avro": {Text: `{"type":"record","name":"Log","fields":[{"name":"ts","type":{"type":"long","logicalType":"timestamp-millis"}},
		{"name":"user_id","type":"long"},{"name":"level","type":"string"},{"name":"service","type":"string"},
		{"name":"trace_id","type":"string"},{"name":"msg","type":"string"}]}`},
	"protobuf": {Type: "PROTOBUF", Text: `syntax = "proto3"; import "google/protobuf/timestamp.proto";
		message Log { google.protobuf.Timestamp ts = 1; int64 user_id = 2; string level = 3; string service = 4; string trace_id = 5; string msg = 6; }`},
}

func logRecord(name string, i int) []byte {
	seconds, user := 1767607220+i/100, i*7919%100_000
	texts := []string{[]string{"info", "debug", "error"}[i%3], fmt.Sprint("service-", i%20), fmt.Sprintf("%032x", i), fmt.Sprintf("request took %d ms and was served from the cache", i*i%1000)}
	record := format.Frame(nil, 1)
	switch name {
	case "avro":
		record = binary.AppendVarint(binary.AppendVarint(record, int64(seconds)*1000+5), int64(user))
		for _, text := range texts {
			record = appendSized(record, []byte(text))
		}
	case "protobuf":
		ts := slices.Concat(protowire.AppendVarint([]byte{1 << 3}, uint64(seconds)), protowire.AppendVarint([]byte{2 << 3}, 5e6))
		record = protowire.AppendBytes(protowire.AppendTag(append(record, 0), 1, protowire.BytesType), ts)
		record = protowire.AppendVarint(append(record, 2<<3), uint64(user))
		for n, text := range texts {
			record = protowire.AppendString(protowire.AppendTag(record, protowire.Number(3+n), protowire.BytesType), text)
		}
	default:
		record = fmt.Appendf(nil, `{"ts":"2026-01-05T10:00:%02d.005Z","user_id":%d,"level":%q,"service":%q,"trace_id":%q,"msg":%q}`,
			seconds%60, user, texts[0], texts[1], texts[2], texts[3])
	}
	return record
}

const logCount = 2048

// logDecoding returns what decodes the same logs in a format, as a source does.
func logDecoding(t testing.TB, name string) func() *column.Batch {
	server := localregistry.Start()
	t.Cleanup(server.Close)
	server.Register("logs-value", logSchemas[name])
	origin := connectors.Origin{Spec: registered{url: server.URL}}
	origin.Encoded = true
	source := formats.Source{Origin: origin, Format: connectors.Format{Name: name}, Fields: logFields}
	newDecoder, err := source.Decoders(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	records := make([][]byte, logCount)
	for i := range records {
		records[i] = logRecord(name, i)
	}
	decoder, out := newDecoder(), column.NewBatch(column.Types(logFields))
	return func() *column.Batch {
		out.Reset()
		for _, record := range records {
			if err := decoder.Decode(record, out); err != nil {
				t.Fatal(err)
			}
		}
		return out
	}
}

func TestSourcesGiveTheRowsOfJSONAndAllocateNothing(t *testing.T) {
	want := logDecoding(t, "json")()
	for name := range logSchemas {
		decode := logDecoding(t, name)
		for i, got := range decode().Columns {
			if v := want.Columns[i]; !slices.Equal(got.Words, v.Words) || !slices.Equal(got.Offsets, v.Offsets) || !slices.Equal(got.Data, v.Data) {
				t.Errorf("%s: column %s differs", name, logFields[i].Name)
			}
		}
		if n := testing.AllocsPerRun(10, func() { decode() }); n != 0 {
			t.Errorf("%s: %v allocations for a batch", name, n)
		}
	}
}

func BenchmarkLogs(b *testing.B) {
	for _, name := range []string{"json", "avro", "protobuf"} {
		b.Run(name, func(b *testing.B) {
			decode := logDecoding(b, name)
			for b.Loop() {
				decode()
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*logCount), "ns/row")
		})
	}
}
