package json

import (
	stdjson "encoding/json"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"braid/column"
	"braid/internal/nexmark"
)

// logFields are those of logRecords, with the three that the join reads first.
var logFields = []column.Field{
	{Name: "ts", Type: column.TimestampOf(3)}, field("user_id", column.Int64), field("msg", column.String),
	field("counter", column.Int64), field("level", column.String), field("service", column.String), field("trace_id", column.String),
}

// logRecords returns logs like those of the join benchmark, about 206 bytes each.
func logRecords() [][]byte {
	rng := rand.New(rand.NewPCG(1, 7))
	pick := func(from ...string) string { return from[rng.IntN(len(from))] }
	records := make([][]byte, 8192)
	for i := range records {
		at := time.Date(2026, 1, 1, 0, 0, 0, rng.IntN(1e9), time.UTC)
		records[i] = fmt.Appendf(nil,
			`{"ts":"%s","counter":%d,"level":"%s","service":"%s","trace_id":"%016x%016x","user_id":%d,"msg":"%s /api/v1/%s/%d returned %s in %d ms"}`,
			at.Format("2006-01-02T15:04:05.000Z"), 1_000_000+i, pick("info", "info", "info", "warn", "error"),
			pick("checkout", "search", "gateway", "billing"), rng.Uint64(), rng.Uint64(), rng.IntN(100_000),
			pick("GET", "POST"), pick("orders", "carts", "items"), rng.IntN(1e7), pick("200", "404", "500"), rng.IntN(900))
	}
	return records
}

func decodeAll(t testing.TB, d *Decoder, records [][]byte, out *column.Batch) {
	out.Reset()
	for _, record := range records {
		if err := d.Decode(record, out); err != nil {
			t.Fatal(err)
		}
	}
}

func TestDecodeDoesNotAllocate(t *testing.T) {
	records, d, out := logRecords(), NewDecoder(logFields), column.NewBatch(column.Types(logFields))
	if n := testing.AllocsPerRun(2, func() { decodeAll(t, d, records, out) }); n != 0 {
		t.Fatalf("%v allocations for %d rows", n, out.Rows)
	}
}

func BenchmarkLogs(b *testing.B) {
	records := logRecords()
	run := func(name string, pass func(b *testing.B)) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				pass(b)
			}
			b.ReportMetric(float64(b.N*len(records))/b.Elapsed().Seconds(), "rows/s")
		})
	}
	for _, fields := range [][]column.Field{logFields[:3], logFields} {
		d, out := NewDecoder(fields), column.NewBatch(column.Types(fields))
		run(fmt.Sprintf("braid/%d_fields", len(fields)), func(b *testing.B) { decodeAll(b, d, records, out) })
	}
	run("encoding_json/3_fields", func(b *testing.B) {
		var row struct {
			TS     time.Time `json:"ts"`
			UserID int64     `json:"user_id"`
			Msg    string    `json:"msg"`
		}
		for _, record := range records {
			if err := stdjson.Unmarshal(record, &row); err != nil {
				b.Fatal(err)
			}
		}
	})
}

// BenchmarkNested reads Nexmark's events, which are objects of three shapes, as its query 0 does.
func BenchmarkNested(b *testing.B) {
	fields := []column.Field{
		field("kind", column.String), at("$.bid.auction", column.Int64), at("$.bid.bidder", column.Int64), at("$.bid.price", column.Int64), at("$.bid.filler", column.String),
	}
	for _, path := range []string{"$.person.ts", "$.auction.ts", "$.bid.ts"} {
		fields = append(fields, column.Field{Name: "ts", Path: path, Type: column.TimestampOf(3)})
	}
	events, records := nexmark.Generator{Start: time.Unix(1767607220, 0), Rate: nexmark.StandardRate}, make([][]byte, 8192)
	for i := range records {
		records[i] = events.Event(i)
	}
	d, out := NewDecoder(fields), column.NewBatch(column.Types(fields))
	for b.Loop() {
		decodeAll(b, d, records, out)
	}
	b.ReportMetric(float64(b.N*len(records))/b.Elapsed().Seconds(), "rows/s")
}
