package e2e

import (
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"net/http"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"braid/api"
	"braid/internal/localkafka/kafkatest"
	"braid/storage"
)

const cleanedSQL = `
	CREATE STREAM logs (id INT, k INT) WITH (topic = '%s');
	CREATE TABLE users (k INT, name STRING, PRIMARY KEY (k)) WITH (topic = '%s');
	CREATE PIPELINE p AS SELECT id, name FROM logs DEDUPLICATE BY (id) WITHIN 1 HOUR JOIN users ON k
	INTO clickhouse.t WITH (shards = 2, flush_interval = '50ms', order_by = 'id', group = '%[1]s');`

// TestSlow_RebuildAfterApacheCleaner has one worker run at a time. Each joins new logs with the
// names that the earlier ones have read, and drops the logs that those have seen.
func TestSlow_RebuildAfterApacheCleaner(t *testing.T) {
	t.Parallel()
	w, broker, cluster := newWorkspace(t), kafkatest.Apache(t), clusterName()
	w.useKafka(broker)
	query, _ := w.useClickHouse()
	logs, users := kafkatest.Topic(t, broker, 1), kafkatest.Topic(t, broker, 1)
	_, err := broker.Admin().AlterBrokerConfigs(t.Context(), []kadm.AlterConfig{{Name: "log.cleaner.backoff.ms", Value: new("50")}})
	w.must(err)

	var names [8]string
	var rows []string
	var renames int64
	rename := func(k int) {
		// Every third takes more than one record of the changelog, however it is compressed.
		name := make([]byte, []int{450_000, 5, 5}[renames%3])
		_, _ = rand.Read(name)
		names[k], renames = hex.EncodeToString(name), renames+1
		w.produce(broker, users, 0, fmt.Sprintf(`{"k":%d,"name":%q}`, k, names[k]))
	}
	for k := range names {
		rename(k)
	}
	turn, letter := 0, ""
	work := func(disk string) {
		t.Helper()
		s := w.worker(disk, "--cluster", cluster)
		hasLetter := func() bool {
			page, err := s.client.DeadLetters(t.Context(), "p", api.LetterQuery{Limit: 10})
			return err == nil && len(page.DeadLetters) == 1 && strings.HasPrefix(page.DeadLetters[0].Record, letter[:20])
		}
		turn++
		if turn == 1 {
			s.post(fmt.Sprintf(cleanedSQL, logs, users), http.StatusOK)
		} else {
			s.awaitSaying("has replayed")
			s.await("the last worker's dead letter alone", hasLetter)
			s.post("PURGE DEAD LETTERS FOR p", http.StatusOK)
			s.awaitSaying("purged 1 dead letters")
		}

		for _, name := range names {
			rows = append(rows, fmt.Sprintf("%d\t%d", len(rows), crc32.ChecksumIEEE([]byte(name))))
		}
		letter = rand.Text() + strings.Repeat("x", 900_000)
		records := []string{letter}
		for id := range rows {
			records = append(records, fmt.Sprintf(`{"id":%d,"k":%d}`, id, id%len(names)))
		}
		w.produce(broker, logs, 0, records...)
		s.awaitShared("p", 1, int64(len(rows)))
		s.await("its own dead letter", hasLetter)

		for k := turn % 2; k < len(names)-2; k += 2 {
			rename(k)
		}
		s.await("the new names", func() bool { return s.awaitShared("p", 1, int64(len(rows))).Sources[1].Read == renames })
		s.stop(syscall.SIGTERM)
		equal(t, query("SELECT id, CRC32(name) FROM $db.t ORDER BY id"), strings.Join(rows, "\n"))
	}

	work("a")
	log := &cleanedLog{ownTopic: w.changelogOf(broker, cluster)}
	log.clean(dropDeletes)
	work("b") // an empty disk
	log.clean(keepDeletes)
	work("a") // one that has missed some hours at most
	log.clean(dropDeletes)
	w.age("b", 24*time.Hour)
	work("b") // one that has missed deletes which are gone
}

// What the cleaner does with deletes and the markers of transactions: on their first day, and after.
const keepDeletes, dropDeletes = "delete.retention.ms=86400000", "delete.retention.ms=0"

// abortedValue has the form of a value in the changelog, and no state could be loaded from it.
const abortedValue = "\x00aborted"

// cleanedLog is a changelog with the offsets that the cleaner has been through.
type cleanedLog struct {
	ownTopic
	cleaned map[int32]int64
}

// clean has the cleaner go through all that is written, while no worker runs. An aborted
// transaction overwrites every key before that, and another after it.
func (l *cleanedLog) clean(deletes string) {
	t := l.w.t
	t.Helper()
	client, err := kgo.NewClient(kgo.SeedBrokers(l.broker.Addr), kgo.TransactionalID(l.name), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	l.w.must(err)
	defer client.Close()
	abort := func(keys map[logKey]bool) {
		l.w.must(client.BeginTransaction())
		var records []*kgo.Record
		for k := range keys {
			records = append(records, &kgo.Record{Topic: l.name, Partition: k.partition, Key: []byte(k.key), Value: []byte(abortedValue)})
		}
		l.w.must(client.ProduceSync(t.Context(), records...).FirstErr())
		l.w.must(client.EndTransaction(t.Context(), kgo.TryAbort))
	}

	keys := l.survey(l.ends()).keys
	abort(keys)
	ends := l.ends()
	before := l.survey(ends)
	l.set("segment.ms=1", "min.cleanable.dirty.ratio=0", deletes)
	var after survey
	(&process{t: t}).await("the cleaner", func() bool {
		// Only a later record closes a segment.
		later := map[logKey]bool{}
		for partition := range ends {
			later[logKey{partition, "later"}] = true
		}
		abort(later)
		after = l.survey(ends)
		return after.records == len(after.keys) && after.aborted == 0 && (deletes == keepDeletes || after.newDeletes == 0)
	})
	l.set("segment.ms=3600000", "min.cleanable.dirty.ratio=1", keepDeletes)
	abort(keys)
	l.cleaned = ends

	t.Logf("%s: from %s to %s", deletes, before, after)
	if after.parts == 0 || after.parts == before.parts || before.newDeletes == 0 {
		t.Fatal("the cleaner has not had deletes, and parts both to keep and to remove")
	}
}

type logKey struct {
	partition int32
	key       string
}

// survey counts a changelog's records. newDeletes leaves out those of earlier cleanings.
type survey struct {
	keys                                map[logKey]bool
	records, aborted, parts, newDeletes int
}

func (s survey) String() string {
	return fmt.Sprintf("%d records (%d aborted, %d parts, %d new deletes)", s.records, s.aborted, s.parts, s.newDeletes)
}

func (l *cleanedLog) survey(ends map[int32]int64) survey {
	s := survey{keys: map[logKey]bool{}}
	l.read(func(r *kgo.Record) {
		if r.Offset >= ends[r.Partition] || r.Attrs.IsControl() {
			return
		}
		s.keys[logKey{r.Partition, string(r.Key)}] = true
		switch s.records++; {
		case string(r.Value) == abortedValue:
			s.aborted++
		case r.Value == nil && r.Offset >= l.cleaned[r.Partition]:
			s.newDeletes++
		case r.Value != nil && r.Key[0] == 'p':
			s.parts++
		}
	})
	return s
}

// age makes a worker's copies as old as if it had been away for a time.
func (w *workspace) age(disk string, by time.Duration) {
	w.t.Helper()
	store, err := storage.Open(filepath.Join(w.dir, disk), 64<<20)
	w.must(err)
	w.must(store.Replicas(func(id string, slot int, stored []byte) {
		var mark map[string]any
		w.must(json.Unmarshal(stored, &mark))
		mark["At"] = time.Now().Add(-by).Unix()
		aged, err := json.Marshal(mark)
		w.must(err)
		replica, err := store.Replica(id, slot)
		w.must(err)
		w.must(replica.Save(aged))
	}))
	w.must(store.Close())
}
