package kafka

import (
	"crypto/rand"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"braid/connectors"
)

func TestReadsAndResumes(t *testing.T) {
	onBoth(t, 3, func(f *fixture) {
		f.produce(0, numbers(0, 1000)...)
		f.produce(2, "x")
		r := f.open()
		if c := r.last[0]; len(r.last) != 3 || c.Next.Offset != 0 || c.Lag != 1000 || c.CaughtUp || c.Next.Identity == "" || !r.last[1].CaughtUp {
			f.Fatalf("announced %+v", r.last)
		}
		r.reach(0, 1000, connectors.Drained)
		r.reach(1, 0, connectors.Drained)
		r.reach(2, 1, connectors.Drained)
		r.produce(1, "live")
		r.reach(1, 1, connectors.Drained)
		r.wantValues(0, numbers(0, 1000)...)
		r.wantValues(1, "live")
		if c := r.last[0]; c.Lag != 0 || !c.CaughtUp || c.Next.LeaderEpoch < 0 {
			f.Errorf("at the end: %+v", c)
		}

		r.store()
		at := f.cfg.Resume[0]
		at.Offset = 998 // inside a batch
		f.cfg.Resume[0] = at
		f.produce(2, "y")
		r = f.open()
		r.reach(0, 1000, connectors.Drained)
		r.reach(2, 2, connectors.Drained)
		r.wantValues(0, "998", "999")
		r.wantValues(1)
		r.wantValues(2, "y")
	})
}

func TestRecordsArriveAsWrittenWithEveryCodec(t *testing.T) {
	onBoth(t, 1, func(f *fixture) {
		var want []connectors.Record
		for _, codec := range []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
			var records []*kgo.Record
			for i, kv := range [][2][]byte{{[]byte("k"), []byte(strings.Repeat("v", 5000))}, {[]byte("tombstone"), nil}, {nil, {}}, {{}, []byte("v")}} {
				millis := int64(1700000000000 - i)
				records = append(records, &kgo.Record{
					Topic: f.cfg.Topic, Key: kv[0], Value: kv[1], Timestamp: time.UnixMilli(millis),
					Headers: []kgo.RecordHeader{{Key: "trace", Value: []byte("1")}},
				})
				want = append(want, connectors.Record{Key: kv[0], Value: kv[1], Offset: int64(len(want)), Time: millis})
			}
			f.must(f.client(kgo.ProducerBatchCompression(codec)).ProduceSync(f.Context(), records...).FirstErr())
		}
		r := f.open()
		for read := 0; read < len(want); {
			r.until("records", func() bool { return r.last[0].Next.Offset > int64(read) })
			got := r.last[0].Records
			if diff := cmp.Diff(want[read:read+len(got)], got); diff != "" {
				f.Fatal(diff)
			}
			read += len(got)
		}
	})
}

func TestTransactionMarkers(t *testing.T) {
	onBoth(t, 1, func(f *fixture) {
		commit := f.begin(0, "committed")
		abort := f.begin(0, "aborted")
		f.produce(0, "plain")
		commit(kgo.TryCommit)
		abort(kgo.TryAbort)
		r := f.open()
		r.reach(0, 5, connectors.Drained)
		r.wantValues(0, "committed", "plain")
		if !r.last[0].CaughtUp {
			f.Error("a partition that ends in a marker is not caught up")
		}
	})
}

func TestAbortedTransactionThatSpansReplies(t *testing.T) {
	onBoth(t, 2, func(f *fixture) {
		const batches = 8
		client := f.client(kgo.TransactionalID(f.cfg.Topic), kgo.ProducerBatchCompression(kgo.NoCompression()))
		f.must(client.BeginTransaction())
		for i := range int32(2 * batches) {
			f.must(client.ProduceSync(f.Context(), f.records(i%2, strings.Repeat("x", minReplyBytes/3))...).FirstErr())
		}
		f.must(client.EndTransaction(f.Context(), kgo.TryAbort))
		f.produce(0, "after")
		f.cfg.BufferBytes = 1
		r := f.open()
		r.reach(0, batches+2, connectors.Drained)
		r.reach(1, batches+1, connectors.Drained)
		if got := len(r.values[0]) + len(r.values[1]); got != 1 {
			f.Fatalf("read %d records, and only one was committed", got)
		}
		r.wantValues(0, "after")
	})
}

func TestOpenTransactionIsNotDrained(t *testing.T) {
	onBoth(t, 2, func(f *fixture) {
		f.produce(0, "before")
		r := f.open()
		r.reach(0, 1, connectors.Drained)
		end := f.begin(0, "inside")
		r.reach(0, 1, connectors.More)
		r.drained[0] = 0
		r.reconfirm(1, 2)
		if r.drained[0] != 0 {
			f.Fatal("drained inside an open transaction")
		}
		r.wantValues(0, "before")
		end(kgo.TryCommit)
		r.reach(0, 3, connectors.Drained)
		r.wantValues(0, "before", "inside")
	})
}

func TestUntilEnd(t *testing.T) {
	onBoth(t, 3, func(f *fixture) {
		f.produce(0, "a", "b")
		f.produce(1, "c")
		end := f.begin(1, "open at the start")
		f.cfg.UntilEnd = true
		r := f.open()
		end(kgo.TryCommit)
		f.produce(0, "later")
		r.reach(0, 2, connectors.Finished)
		r.reach(1, 1, connectors.Finished)
		r.reach(2, 0, connectors.Finished)
		r.wantValues(0, "a", "b")
		r.wantValues(1, "c")
	})
}

func TestPartitionsAddedAreReadFromTheirBeginning(t *testing.T) {
	onBoth(t, 2, func(f *fixture) {
		f.produce(0, "old")
		f.cfg.Start = Latest
		r := f.open()
		f.must(f.broker.GrowTopic(f.Context(), f.cfg.Topic, 4))
		f.produce(3, "while running")
		r.source.refresh.raise()
		r.reach(3, 1, connectors.Drained)
		r.wantValues(3, "while running")
		r.wantValues(0)

		r.store()
		f.must(f.broker.GrowTopic(f.Context(), f.cfg.Topic, 5))
		f.produce(4, "while stopped")
		r = f.open()
		r.reach(4, 1, connectors.Drained)
		r.wantValues(4, "while stopped")
	})
}

func TestPause(t *testing.T) {
	onBoth(t, 2, func(f *fixture) {
		r := f.open()
		r.reach(0, 0, connectors.Drained)
		r.source.Pause(0, true)
		r.reach(0, 0, connectors.More)
		r.drained[0] = 0
		r.reconfirm(1, 2) // so no request for partition 0 is left on its way
		f.produce(0, "held")
		r.reconfirm(1, 1)
		r.wantValues(0)
		if r.drained[0] != 0 {
			f.Fatal("drained while paused")
		}
		r.source.Pause(0, false)
		r.reach(0, 1, connectors.Drained)
		r.wantValues(0, "held")
		f.must(r.retried)
	})
}

func TestRecordsGatherUntilTheNextFetchOrAResume(t *testing.T) {
	onBoth(t, 2, func(f *fixture) {
		var resting atomic.Bool
		f.cfg.NextFetch = func(now time.Time) time.Time {
			if resting.Swap(true) {
				return now
			}
			return now.Add(time.Hour)
		}
		r := f.open()
		r.reach(1, 0, connectors.Drained)
		r.source.Pause(1, true)
		r.source.update(func(time.Time) { r.source.byNumber[1].pausedAt = time.Time{} }) // so no resume is expected
		r.reconfirm(0, 2)
		f.produce(0, "first")
		r.until("a record", func() bool { return len(r.values[0]) > 0 })
		f.produce(0, "gathered")
		r.reach(0, 1, connectors.More) // once the broker's word has run out
		if !resting.Load() {
			f.Fatal("the source has not asked when to fetch")
		}
		r.source.Pause(1, false)
		r.reach(0, 2, connectors.Drained)
		r.wantValues(0, "first", "gathered")
	})
}

func TestRecordsThatAReplyHadNoRoomForDoNotGather(t *testing.T) {
	const partitions = 4
	onBoth(t, partitions, func(f *fixture) {
		produced := make(chan struct{})
		var resting atomic.Bool
		f.cfg.BufferBytes = 1
		f.cfg.NextFetch = func(now time.Time) time.Time {
			if resting.Swap(true) {
				return now.Add(time.Hour)
			}
			select {
			case <-produced:
			case <-f.Context().Done():
			}
			return now
		}
		r := f.open()
		for p := range int32(partitions) {
			r.reach(p, 0, connectors.Drained)
		}
		for next := int64(1); !resting.Load(); next++ {
			f.produce(0, "early")
			r.until("a record", func() bool { return r.last[0].Next.Offset == next || resting.Load() })
		}
		// Each partition has one batch, which fills a reply.
		value := make([]byte, minReplyBytes)
		rand.Read(value)
		for p := int32(1); p < partitions; p++ {
			f.produce(p, string(value))
		}
		close(produced)
		r.until("every batch", func() bool { return len(r.values[1]) > 0 && len(r.values[2]) > 0 && len(r.values[3]) > 0 })
	})
}

func TestOffsetsExpiredWhileStopped(t *testing.T) {
	onBoth(t, 1, func(f *fixture) {
		f.produce(0, numbers(0, 100)...)
		f.readTo(100)
		f.produce(0, numbers(100, 400)...)
		f.expire(0, 250)
		f.wantRefusal(nil, "partition 0", "offsets 100 to 249", "at 250", f.cfg.Group, "--reset enrich")

		f.setGroup(0, 250)
		r := f.open()
		r.reach(0, 400, connectors.Drained)
		r.wantValues(0, numbers(250, 400)...)
	})
}

func TestOffsetsExpiredWhileRunning(t *testing.T) {
	onBoth(t, 2, func(f *fixture) {
		r := f.open()
		r.source.Pause(0, true)
		r.reconfirm(1, 2)
		f.produce(0, numbers(0, 10)...)
		f.expire(0, 7)
		r.source.Pause(0, false)
		r.wantStop("partition 0", "offsets 0 to 6")
		r.wantValues(0)
	})
}

func TestStoredOffsetPastTheEnd(t *testing.T) {
	onBoth(t, 1, func(f *fixture) {
		f.produce(0, "a")
		f.cfg.Resume = map[int32]connectors.Position{0: {Offset: 100, LeaderEpoch: noEpoch}}
		f.wantRefusal(nil, "offset 100", "ends at 1", "--reset enrich")
	})
}

func TestTopicRecreatedWhileStopped(t *testing.T) {
	onBoth(t, 2, func(f *fixture) {
		f.produce(0, numbers(0, 100)...)
		f.readTo(100)
		for _, again := range []struct{ partitions, records int }{{2, 5}, {2, 500}, {1, 100}} {
			f.recreate(again.partitions)
			f.produce(0, numbers(0, again.records)...)
			f.wantRefusal(nil, "deleted and created again", f.cfg.Resume[0].Identity, "--reset enrich")
		}
		f.cfg.Resume = map[int32]connectors.Position{0: {}, 1: {}} // from a broker without topic ids
		f.wantRefusal(nil, "had 2 partitions and has 1")
	})
}

func TestTopicRecreatedWhileRunning(t *testing.T) {
	onBoth(t, 1, func(f *fixture) {
		f.produce(0, "a")
		r := f.open()
		r.reach(0, 1, connectors.Drained)
		f.must(f.broker.DeleteTopic(f.Context(), f.cfg.Topic))
		r.until("a complaint", func() bool { return r.retried != nil })
		r.reach(0, 1, connectors.More)
		f.must(f.broker.CreateTopic(f.Context(), f.cfg.Topic, 1))
		f.produce(0, "b", "c", "d")
		r.wantStop("deleted and created again")
		r.wantValues(0, "a")
	})
}

func TestMissingTopicNamesTheNearest(t *testing.T) {
	onBoth(t, 1, func(f *fixture) {
		existing := f.cfg.Topic
		for _, f.cfg.Topic = range []string{existing + "s", existing + "s", existing + " \x1b"} {
			f.wantRefusal(connectors.ErrMisconfigured, "does not exist", `the nearest name is "`+existing+`"`)
		}
	})
}

// Records that compress well must not swell memory, and a backlog in one
// partition must not starve another.
func TestBacklogIsBoundedAndShared(t *testing.T) {
	t.Run("default", func(t *testing.T) { testBacklog(t, 0, 2000, 4<<20) })
	t.Run("small", func(t *testing.T) { testBacklog(t, 9<<19, 1000, 1<<20) })
}

func testBacklog(t *testing.T, bufferBytes, each, step int) {
	const partitions, batchBytes = 6, 1 << 20
	onBoth(t, partitions, func(f *fixture) {
		values := make([]string, each)
		for i := range values {
			values[i] = strings.Repeat("x", 2000)
			for range 50 {
				values[i] += rand.Text()
			}
		}
		for p := range int32(partitions) {
			f.produce(p, values...)
		}
		f.cfg.UntilEnd, f.cfg.BufferBytes = true, bufferBytes
		r := f.open()
		held := func() (bytes int) {
			r.source.mu.Lock()
			defer r.source.mu.Unlock()
			for _, fetcher := range r.source.fetchers {
				bytes += fetcher.held
			}
			return bytes
		}
		for held() < 2*step {
			select {
			case <-r.woken:
			case <-time.After(patience):
				f.Fatalf("fetched only %d bytes ahead", held())
			}
		}
		for p := range int32(partitions) {
			r.until("the end", func() bool {
				if held() > 3*step+batchBytes || r.source.decoder.size > step+2*batchBytes {
					f.Fatalf("holds %d bytes and decoded %d", held(), r.source.decoder.size)
				}
				return r.last[p].Supply == connectors.Finished
			})
			r.wantValues(p, values...)
			if len(r.values[partitions-1]) == 0 {
				f.Fatal("one partition was finished before the last had its turn")
			}
		}
		if held() != 0 {
			f.Errorf("still holds %d bytes", held())
		}
	})
}
