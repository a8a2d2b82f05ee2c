package kafka

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"braid/connectors"
)

// logLine returns 200 bytes that compress about as well as real logs do.
func logLine(r *rand.Rand) []byte {
	line := fmt.Appendf(nil, `{"ts":%d,"user_id":%d,"level":"info","trace":"%016x","path":"/api/items/%d","msg":"%s`,
		1700000000000+r.IntN(1e6), r.IntN(1e6), r.Uint64(), r.IntN(1e4), strings.Repeat("request served ", 10))
	return append(line[:198], `"}`...)
}

func logRecords(n int) (payload []byte) {
	r := rand.New(rand.NewPCG(1, 2))
	for i := range n {
		record := kmsg.Record{OffsetDelta: int32(i), TimestampDelta64: int64(i), Value: logLine(r)}
		record.Length = int32(len(record.AppendTo(nil)) - 1)
		payload = record.AppendTo(payload)
	}
	return payload
}

func lz4Frame(data []byte, opts ...lz4.Option) []byte {
	var frame bytes.Buffer
	w := lz4.NewWriter(&frame)
	if err := w.Apply(opts...); err != nil {
		panic(err)
	}
	_, _ = w.Write(data)
	_ = w.Close()
	return frame.Bytes()
}

func makeBatch(base int64, count int, attributes int16, payload []byte) batch {
	b := (&kmsg.RecordBatch{
		FirstOffset: base, Length: int32(batchHeaderSize - 12 + len(payload)), Magic: 2, Attributes: attributes,
		LastOffsetDelta: int32(count - 1), FirstTimestamp: 1000, MaxTimestamp: 9000, NumRecords: int32(count), Records: payload,
	}).AppendTo(nil)
	binary.BigEndian.PutUint32(b[17:], crc32.Checksum(b[21:], castagnoli))
	return b
}

func newDecoder() *decoder {
	d := &decoder{step: Config{}.stepBytes()}
	d.codecs = kgo.DefaultDecompressor(d)
	return d
}

func TestDecodeAllocatesNothing(t *testing.T) {
	d, b := newDecoder(), makeBatch(0, 80, int16(kgo.CodecLz4), lz4Frame(logRecords(80)))
	poll := func() {
		d.reset()
		for d.size < d.step {
			if err := d.decode(b, true, 0, noLimit); err != nil {
				t.Fatal(err)
			}
		}
	}
	poll()
	if n := testing.AllocsPerRun(5, poll); n != 0 {
		t.Fatalf("%v allocations for each Poll", n)
	}
}

func TestDecoderShrinksOnceQuiet(t *testing.T) {
	d, b, now := newDecoder(), makeBatch(0, 80, int16(kgo.CodecLz4), lz4Frame(logRecords(80))), noon
	pollFor := func(seconds, batches int) (held int) {
		for range seconds {
			for range batches {
				if err := d.decode(b, true, 0, noLimit); err != nil {
					t.Fatal(err)
				}
			}
			now = now.Add(time.Second)
			d.reset()
			d.shrink(now)
		}
		return cap(d.arena) + cap(d.records)*recordSize
	}
	busy := pollFor(21, 100)
	if held := pollFor(5, 1); busy < 1<<20 || held != busy {
		t.Errorf("holds %d bytes when busy, and %d after a short lull", busy, held)
	}
	if held := pollFor(20, 1); held > busy/20 {
		t.Errorf("still holds %d bytes of %d", held, busy)
	}
}

func TestRecordsOfEverySize(t *testing.T) {
	var payload []byte
	var want []connectors.Record
	sized := func(n int) []byte {
		if n < 0 {
			return nil
		}
		return bytes.Repeat([]byte{byte(n)}, n)
	}
	// A varint grows at 64 and at 8,192.
	sizes := []int{-1, 0, 63, 64, 8100, 8191, 8192}
	for _, key := range sizes {
		for _, value := range sizes {
			for _, delta := range []int64{-65, -64, 0, 8191, 8192} {
				record := kmsg.Record{OffsetDelta: int32(len(want)), TimestampDelta64: delta, Key: sized(key), Value: sized(value)}
				record.Length = int32(len(record.AppendTo(nil)) - 1)
				payload = record.AppendTo(payload)
				want = append(want, connectors.Record{Key: record.Key, Value: record.Value, Offset: 7 + int64(len(want)), Time: 1000 + delta})
			}
		}
	}
	d := newDecoder()
	if err := d.decode(makeBatch(7, len(want), 0, payload), true, 0, noLimit); err != nil || !reflect.DeepEqual(d.records, want) {
		t.Errorf("%d records of %d, or they differ; the error is %v", len(d.records), len(want), err)
	}
}

func TestLimitAndCompactedGaps(t *testing.T) {
	batches := slices.Concat(makeBatch(0, 4, 0, logRecords(4)), makeBatch(10, 4, 0, logRecords(4)))
	for limit, want := range map[int64][]int64{3: {2}, 7: {2, 3}, 12: {2, 3, 10, 11}} {
		p := Config{UntilEnd: true}.newPartition(0, connectors.Position{Offset: 2}, extent{stable: limit})
		p.queue = []segment{newSegment(batches, nil, &reply{fetcher: &fetcher{}, segments: 1})}
		records, err := p.decode(newDecoder(), 1<<20)
		var got []int64
		for _, r := range records {
			got = append(got, r.Offset)
		}
		if err != nil || !slices.Equal(got, want) || p.next.Offset != limit || len(p.queue) > 0 {
			t.Errorf("limit %d: offsets %v, next %d, error %v", limit, got, p.next.Offset, err)
		}
	}
}

func TestAbortEndsAtItsMarker(t *testing.T) {
	data := func(base int64) batch { return makeBatch(base, 1, transactionalFlag, nil) }
	marker := func(base int64) batch { return makeBatch(base, 1, transactionalFlag|controlFlag, nil) }
	s := newSegment(slices.Concat(data(0), marker(1), data(2), marker(3), data(4), data(5), marker(6)),
		[]abortedTransaction{{FirstOffset: 4}, {FirstOffset: 0}}, nil)
	for len(s.batches) > 0 {
		if b, committed := s.pop(); committed != (b.baseOffset() == 2) {
			t.Errorf("offset %d: committed is %v", b.baseOffset(), committed)
		}
	}
}

func TestFaultyBatches(t *testing.T) {
	good := makeBatch(0, 2, 0, logRecords(2))
	for cut := range good {
		if whole, _, err := wholeBatches(slices.Concat(good, good[:cut])); err != nil || len(whole) != len(good) {
			t.Fatalf("cut at %d: kept %d bytes, error %v", cut, len(whole), err)
		}
	}
	changed := func(at int, to byte) batch {
		b := slices.Clone(good)
		b[at] = to
		return b
	}
	for phrase, b := range map[string]batch{
		"message format 1":       changed(16, 1),
		"impossible length":      changed(8, 0xff),
		"fails its checksum":     changed(100, 0),
		"malformed":              makeBatch(0, 3, 0, logRecords(2)),
		"cannot be decompressed": makeBatch(0, 2, int16(kgo.CodecLz4), lz4Frame(logRecords(2))[:50]),
	} {
		d := newDecoder()
		_, _, err := wholeBatches(b)
		if err == nil {
			err = d.decode(b, true, 0, noLimit)
		}
		if err == nil || !strings.Contains(err.Error(), phrase) || len(d.records) > 0 {
			t.Errorf("want %q, got %v and %d records", phrase, err, len(d.records))
		}
	}
}

// Whatever the decoder accepts, it must read as franz-go does.
func FuzzDecode(f *testing.F) {
	f.Add(logRecords(3), uint8(3), false)
	f.Add(logRecords(2), uint8(2), true)
	f.Fuzz(func(t *testing.T, payload []byte, count uint8, stamped bool) {
		var attributes int16
		if stamped {
			attributes = logAppendTimeFlag
		}
		d, b := newDecoder(), makeBatch(0, int(count), attributes, payload)
		if d.decode(b, true, 0, noLimit) != nil {
			return
		}
		theirs, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{}, &kmsg.FetchResponseTopicPartition{RecordBatches: b}, nil, nil)
		if len(theirs.Records) != len(d.records) {
			return // it also checks the headers and the order of offsets
		}
		for i, r := range theirs.Records {
			want := connectors.Record{Key: r.Key, Value: r.Value, Offset: r.Offset, Time: max(r.Timestamp.UnixMilli(), connectors.NoTime)}
			if got := d.records[i]; got.Time > 1<<43 || got.Time == connectors.NoTime {
				want.Time = got.Time // franz-go's nanoseconds may overflow
			}
			if diff := cmp.Diff(want, d.records[i]); diff != "" {
				t.Fatal(diff)
			}
		}
	})
}

func FuzzExpandLZ4(f *testing.F) {
	f.Add(logRecords(400), uint16(0))
	f.Add([]byte("too short to compress"), uint16(9))
	f.Fuzz(func(t *testing.T, data []byte, damage uint16) {
		frame := lz4Frame(data, lz4.BlockSizeOption(lz4.Block64Kb), lz4.ChecksumOption(damage&1 == 0), lz4.SizeOption(uint64(len(data))*uint64(damage>>1&1)))
		if got, ok := expandLZ4(make([]byte, len(data)), frame); !ok || !bytes.Equal(got, data) {
			t.Fatalf("ok is %v with %d of %d bytes", ok, len(got), len(data))
		}
		if _, ok := expandLZ4(make([]byte, len(data)/2), frame); ok && len(data) > 0 {
			t.Fatal("fitted into too little room")
		}
		frame[int(damage)%len(frame)] ^= byte(damage >> 8)
		expandLZ4(make([]byte, len(data)), frame) // must not panic
	})
}

// pools lets franz-go reuse all that it can, for a fair comparison.
type pools struct{ bytes, records sync.Pool }

func (p *pools) PutDecompressBytes(b []byte) { p.bytes.Put(&b) }
func (p *pools) PutRecords(r []kgo.Record)   { p.records.Put(&r) }

func (p *pools) GetDecompressBytes([]byte, kgo.CompressionCodecType) []byte {
	return pooled[byte](&p.bytes)
}
func (p *pools) GetRecords(int) []kgo.Record { return pooled[kgo.Record](&p.records) }

func pooled[T any](p *sync.Pool) []T {
	if s, ok := p.Get().(*[]T); ok {
		return *s
	}
	return nil
}

// BenchmarkDecode decodes one Poll's worth of the 16 KiB batches that Java's producer makes.
func BenchmarkDecode(b *testing.B) {
	const perBatch, batches = 80, 200
	frame := lz4Frame(logRecords(perBatch), lz4.BlockSizeOption(lz4.Block64Kb), lz4.ChecksumOption(false))
	var data []byte
	for i := range int64(batches) {
		data = append(data, makeBatch(i*perBatch, perBatch, int16(kgo.CodecLz4), frame)...)
	}
	measure := func(name string, poll func() int) {
		b.Run(name, func(b *testing.B) {
			poll()
			poll()
			b.ReportAllocs()
			for b.Loop() {
				if n := poll(); n != perBatch*batches {
					b.Fatalf("%d records", n)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*perBatch*batches), "ns/record")
		})
	}

	d := newDecoder()
	measure("braid", func() int {
		d.reset()
		for s := newSegment(data, nil, nil); len(s.batches) > 0; {
			next, committed := s.pop()
			if err := d.decode(next, committed, 0, noLimit); err != nil {
				b.Fatal(err)
			}
		}
		return len(d.records)
	})

	shared := []kgo.Pool{&pools{}}
	codecs := kgo.DefaultDecompressor(shared...)
	measure("franz-go", func() int {
		p, _ := kgo.ProcessFetchPartition(kgo.ProcessFetchPartitionOpts{Pools: shared}, &kmsg.FetchResponseTopicPartition{RecordBatches: data}, codecs, nil)
		for _, r := range p.Records {
			r.Recycle()
		}
		return len(p.Records)
	})
}
