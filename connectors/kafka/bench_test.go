package kafka

import (
	"math/rand/v2"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"braid/connectors"
	"braid/internal/localkafka/kafkatest"
)

// These run against Apache Kafka, so the CPU time of this process is braid's.

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// consume opens a source and passes its chunks to each until that returns false.
func consume(b *testing.B, cfg Config, each func(connectors.Chunk) bool) {
	woken := newSignal()
	cfg.Wake = woken.raise
	s, err := Open(b.Context(), cfg)
	if err != nil {
		b.Error(err)
		return
	}
	defer s.Close()
	for {
		chunks, err := s.Poll()
		if err != nil {
			b.Error(err)
			return
		}
		for _, c := range chunks {
			if !each(c) {
				return
			}
		}
		if len(chunks) == 0 {
			select {
			case <-woken:
			case <-b.Context().Done():
				return
			}
		}
	}
}

func BenchmarkBacklog(b *testing.B) {
	const partitions, total, perCall = 4, 2_000_000, 2000
	broker := kafkatest.Apache(b)
	cfg := Config{Brokers: []string{broker.Addr}, Topic: kafkatest.Topic(b, broker, partitions)}
	r := rand.New(rand.NewPCG(1, 2))
	for range total / perCall {
		records := make([]*kgo.Record, perCall)
		for i := range records {
			records[i] = &kgo.Record{Topic: cfg.Topic, Partition: int32(i % partitions), Value: logLine(r)}
		}
		if err := broker.Produce(b.Context(), records...); err != nil {
			b.Fatal(err)
		}
	}

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	began := cpuTime(b)
	for b.Loop() {
		read := 0
		consume(b, cfg, func(c connectors.Chunk) bool {
			read += len(c.Records)
			return read < total
		})
	}
	b.ReportMetric(float64(cpuTime(b)-began)/float64(b.N*total), "cpu-ns/record")
	runtime.ReadMemStats(&after)
	b.ReportMetric(float64(after.Mallocs-before.Mallocs)/float64(b.N*total), "allocs/record")
}

// BenchmarkIdle keeps 100 sources of 4 partitions open, one second for each iteration.
func BenchmarkIdle(b *testing.B) {
	broker := kafkatest.Apache(b)
	cfg := Config{Brokers: []string{broker.Addr}, Topic: kafkatest.Topic(b, broker, 4)}
	for range 100 {
		drained := newSignal()
		go consume(b, cfg, func(c connectors.Chunk) bool {
			if c.Supply == connectors.Drained {
				drained.raise()
			}
			return true
		})
		<-drained
	}
	began := cpuTime(b)
	for b.Loop() {
		time.Sleep(time.Second)
	}
	b.ReportMetric(100*float64(cpuTime(b)-began)/float64(b.Elapsed()), "%core")
}

// BenchmarkLatency times one record from its producer to Poll.
func BenchmarkLatency(b *testing.B) {
	broker := kafkatest.Apache(b)
	cfg := Config{Brokers: []string{broker.Addr}, Topic: kafkatest.Topic(b, broker, 1)}
	arrived := newSignal()
	go consume(b, cfg, func(c connectors.Chunk) bool {
		if len(c.Records) > 0 {
			arrived.raise()
		}
		return true
	})
	for b.Loop() {
		if err := broker.Produce(b.Context(), &kgo.Record{Topic: cfg.Topic}); err != nil {
			b.Fatal(err)
		}
		<-arrived
	}
}

func BenchmarkSink(b *testing.B) {
	const rows = 50_000
	broker := kafkatest.Apache(b)
	topic := kafkatest.Topic(b, broker, 4)
	s, err := OpenSink(b.Context(), SinkConfig{Brokers: []string{broker.Addr}, Topic: topic, Columns: testColumns, Key: []int{0}, ID: topic})
	if err != nil {
		b.Fatal(err)
	}
	defer s.Close()
	r := rand.New(rand.NewPCG(1, 2))
	names := make([]string, rows)
	for i := range names {
		names[i] = strings.ReplaceAll(string(logLine(r)), `"`, "'")[:178]
	}
	batch, e := named(0, names...), s.NewEncoder()
	block := connectors.Block{Rows: rows}

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	began := cpuTime(b)
	for b.Loop() {
		e.Append(batch, 0, rows, nil)
		block.Data, _ = e.Seal(block.Data[:0])
		block.Token = strconv.FormatUint(r.Uint64(), 16)
		if err := s.Deliver(b.Context(), block); err != nil {
			b.Fatal(err)
		}
	}
	runtime.ReadMemStats(&after)
	b.ReportMetric(float64(cpuTime(b)-began)/float64(b.N*rows), "cpu-ns/row")
	b.ReportMetric(float64(after.Mallocs-before.Mallocs)/float64(b.N*rows), "allocs/row")
}
