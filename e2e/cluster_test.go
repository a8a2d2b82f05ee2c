package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"braid/api"
	"braid/internal/localproxy"
)

const clusterSQL = `
	CREATE STREAM logs (id INT, k INT, note STRING); CREATE STREAM users (k INT, name STRING);
	CREATE PIPELINE p AS SELECT id, name, length(note) AS size FROM logs JOIN users WITHIN 1 HOUR ON k
	INTO clickhouse.t WITH (shards = 4, flush_interval = '100ms', order_by = 'name');`

func TestSQLSentToAnyWorkerReachesAll(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	query, _ := w.useClickHouse()
	broker := w.ownKafka("users")
	w.must(broker.CreateTopic(t.Context(), "logs", 2))
	query("CREATE TABLE $db.t (id UInt8, name String, size UInt32) ORDER BY name SETTINGS non_replicated_deduplication_window = 1000")
	a, b := w.worker("a"), w.worker("b")
	a.post(clusterSQL, http.StatusOK)
	b.post("CREATE STREAM logs (id INT)", http.StatusBadRequest, "another definition")
	w.produce(broker, "users", 0, `{"k":1,"name":"ann"}`, `{"k":2,"name":"bob"}`, `{"k":3,"name":"cy"}`)
	w.produce(broker, "logs", 0, `{"id":1,"k":1,"note":""}`, `{"id":300,"k":2,"note":""}`, "not JSON")
	w.produce(broker, "logs", 1, `{"id":2,"k":3,"note":""}`, `{"id":301,"k":3,"note":""}`, "nor this")
	b.await("the partitions and slots to be shared out", func() bool {
		workers := b.awaitShared("p", 2, 2).Workers
		return workers[0].Partitions+workers[1].Partitions == 3 && len(workers[0].Slots) == 2
	})

	// Either worker has every slot's dead letters, and a retry reaches them all.
	for _, s := range []*served{a, b} {
		s.await("four letters", func() bool {
			page, err := s.client.DeadLetters(t.Context(), "p", api.LetterQuery{Limit: 10})
			w.must(err)
			return len(page.DeadLetters) == 4
		})
		s.post("SELECT record FROM braid.dead_letters", http.StatusOK, "not JSON", "nor this")
	}
	query("ALTER TABLE $db.t MODIFY COLUMN id UInt16")
	b.post("RETRY DEAD LETTERS FOR p", http.StatusOK)
	a.awaitShared("p", 2, 4)
	a.post("PURGE DEAD LETTERS FOR p", http.StatusOK)
	b.await("no letters", func() bool { return b.awaitShared("p", 2, 4).DeadLetters == 0 })
	equal(t, query("SELECT id, name FROM $db.t ORDER BY id FORMAT CSV"), "1,\"ann\"\n2,\"cy\"\n300,\"bob\"\n301,\"cy\"")

	a.post("PAUSE PIPELINE p", http.StatusOK)
	b.awaitPipeline("p", api.Paused, 4)
	w.produce(broker, "logs", 1, `{"id":3,"k":1,"note":""}`)
	b.post("RESUME PIPELINE p", http.StatusOK)
	a.awaitShared("p", 2, 5)

	// Under on_error = 'fail', a row that the table refuses stops every worker in turn, until it is set aside.
	for _, s := range []*served{a, b} {
		s.post("CREATE OR REPLACE STREAM users (k INT, name STRING) WITH (on_error = 'fail')", http.StatusOK)
		s.awaitShared("p", 2, 5)
	}
	query("ALTER TABLE $db.t ADD CONSTRAINT lucky CHECK id != 13")
	w.produce(broker, "logs", 1, `{"id":13,"k":1,"note":""}`)
	reject := ""
	for _, s := range []*served{a, b} {
		s.awaitSaying("REJECT BLOCK")
		_, reject, _ = strings.Cut(s.awaitPipeline("p", api.Failed, 5).Reason, "REJECT BLOCK")
	}
	reject, _, _ = strings.Cut(reject, "\n")
	a.post("REJECT BLOCK"+reject, http.StatusOK)
	w.produce(broker, "logs", 0, `{"id":4,"k":1,"note":""}`)
	b.await("the block to be set aside", func() bool { return b.awaitShared("p", 2, 6).Target.SetAside == 1 })
	query("ALTER TABLE $db.t DROP CONSTRAINT lucky")
	b.post("RESEND BLOCK"+reject, http.StatusOK)
	a.awaitShared("p", 2, 7)

	// The table's window is enough for two workers.
	c := w.worker("c")
	c.await("a refusal", func() bool {
		return strings.Contains(a.stderr.String()+b.stderr.String()+c.stderr.String(), "a cluster needs 500 for each worker, of which it has 3")
	})
	query("ALTER TABLE $db.t MODIFY SETTING non_replicated_deduplication_window = 1500")
	c.post("RESUME PIPELINE p", http.StatusOK)
	c.awaitShared("p", 3, 7)

	before := w.internalTopics(broker)
	query("TRUNCATE TABLE $db.t")
	b.post("RESET PIPELINE p", http.StatusOK)
	a.awaitResult(query, "SELECT arraySort(groupArray(id)) FROM $db.t", "[1,2,3,4,13,300,301]")
	a.await("new topics in place of the old", func() bool {
		after := w.internalTopics(broker)
		return len(after) == 4 && !slices.Equal(before, after)
	})
	c.post("DROP PIPELINE p", http.StatusOK)
	a.await("the topics to go", func() bool { return fmt.Sprint(w.internalTopics(broker)) == "[braid.c.catalog braid.c.status]" })
	b.post("SHOW CREATE PIPELINE p", http.StatusBadRequest, "unknown")
	b.post("CREATE PIPELINE p AS SELECT id FROM logs INTO clickhouse.again", http.StatusOK)
	a.awaitResult(query, "EXISTS $db.again", "1")
	a.awaitResult(query, "SELECT count() FROM $db.again", "7")
	for _, s := range []*served{a, b, c} {
		s.stop(syscall.SIGTERM)
	}
}

func TestSlow_ClusterOutlivesItsTarget(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	query, proxy := w.useClickHouse()
	broker := w.ownKafka()
	w.must(broker.CreateTopic(t.Context(), "logs", 2))
	address, database, _ := strings.Cut(strings.TrimPrefix(w.env[0], "BRAID_CLICKHOUSE=http://"), "/")
	line := localproxy.New(t, address)
	a, b := w.worker("a"), w.worker("b", "--clickhouse", "http://"+line.Addr+"/"+database)
	const sql = "CREATE OR REPLACE STREAM logs (id INT); CREATE OR REPLACE PIPELINE p AS SELECT id FROM logs INTO clickhouse.%s WITH (shards = 2, flush_interval = '50ms')"
	a.post(fmt.Sprintf(sql, "t"), http.StatusOK)
	sent := int64(0)
	send := func() {
		for partition := range 2 {
			w.produce(broker, "logs", partition, fmt.Sprintf(`{"id":%d}`, sent))
			sent++
		}
	}
	a.awaitShared("p", 2, 0)
	send()
	a.awaitShared("p", 2, sent)

	// While one worker cannot deliver, the other's inserts would push out its token.
	line.Cut()
	inserts, unread := 0, 0
	a.await("the other to stop reading", func() bool {
		send()
		linger(200 * time.Millisecond)
		if proxy.Counts().Inserts > inserts {
			inserts, unread = proxy.Counts().Inserts, 0
		}
		unread++
		return unread > 30
	})
	line.Restore()
	a.awaitShared("p", 2, sent)
	equal(t, query("SELECT count(), uniqExact(id) FROM $db.t"), fmt.Sprintf("%d\t%[1]d", sent))

	// One command covers every slot's memory of a table.
	query("DROP TABLE $db.t")
	send()
	_, forget, _ := strings.Cut(a.awaitPipeline("p", api.Failed, sent-2).Reason, "FORGET TABLE")
	forget, _, _ = strings.Cut(forget, "\n")
	b.post("FORGET TABLE"+forget, http.StatusOK)
	// A block that finds another's rows in the new table cannot tell that they were not copied there.
	a.await("the blocks in doubt", func() bool {
		p, err := a.client.Pipeline(t.Context(), "p")
		if _, resend, named := strings.Cut(p.Reason, "RESEND BLOCK"); named && p.State == api.Failed {
			resend, _, _ = strings.Cut(resend, "\n")
			a.post("RESEND BLOCK"+resend, http.StatusOK)
		}
		return err == nil && p.Target.Written == sent
	})
	a.awaitShared("p", 2, sent)
	equal(t, query("SELECT count() FROM $db.t"), "2")

	// A change away from a table that has gone needs nothing of it.
	query("DROP TABLE $db.t")
	b.post(fmt.Sprintf(sql, "other"), http.StatusOK)
	a.awaitResult(query, "EXISTS $db.other", "1")
	send()
	a.awaitShared("p", 2, sent)
	equal(t, query("SELECT count() FROM $db.other"), "2")
}

// A replay is accepted for one start, and travels with no backup.
func TestOlderStateStaysOutOfACluster(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	query, _ := w.useClickHouse()
	broker := w.ownKafka("logs")
	w.write("p.sql", "CREATE STREAM logs (id INT); CREATE PIPELINE p AS SELECT id FROM logs INTO clickhouse.t")
	run := func(status int, flags ...string) *process {
		return w.run(status, append([]string{"run", "p.sql", "--until-end"}, flags...)...)
	}
	w.produce(broker, "logs", 0, `{"id":1}`)
	run(exitDone)
	if folder, err := os.Stat(filepath.Join(w.dir, ".braid")); err != nil || folder.Mode().Perm() != 0o700 {
		t.Errorf("other users may read the state: %v %v", folder.Mode(), err)
	}
	w.run(exitDone, "state", "replay", "p")
	w.run(exitDone, "state", "backup", "old.backup")
	w.produce(broker, "logs", 0, `{"id":2}`)
	run(exitDone)
	_ = w.start("state", "restore", "old.backup", "--state", "old").Wait() // its status says that the state is behind

	run(exitUsage, "--state", "old").says("older copy")
	run(exitUsage, "--state", "old", "--cluster", "c").says("not moved into the cluster", "offsets 1 to 1")
	w.run(exitDone, "state", "replay", "p", "--state", "old")
	run(exitDone, "--state", "old", "--cluster", "c")
	equal(t, query("SELECT arraySort(groupArray(id)) FROM $db.t"), "[1,2,2]")
}

// TestServerMovesIntoACluster has rows, and so blocks and letters, larger than Kafka takes by default.
func TestServerMovesIntoACluster(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	query, proxy := w.useClickHouse()
	broker := w.ownKafka("users")
	w.must(broker.CreateTopic(t.Context(), "logs", 2))
	// These compress, as the records must. Kafka's limit on the shuffle is before that.
	large := strings.Repeat("0123456789", 90_000)
	sql := strings.Replace(clusterSQL, "length(note) AS size FROM logs", "note FROM (SELECT id, k, concat(note, note, note) AS note FROM logs) l", 1)

	alone := w.serve("--state", "a")
	alone.post(sql, http.StatusOK)
	w.produce(broker, "users", 0, `{"k":1,"name":"ann"}`)
	w.produce(broker, "logs", 0, `{"id":1,"k":1,"note":"x"}`, `{"id":2,"k":2,"note":"`+large+`"}`)
	w.produce(broker, "logs", 1, `{"id":3,"k":3,"note":"x"}`, large)
	alone.awaitPipeline("p", api.Running, 1)
	proxy.Down(true)
	w.produce(broker, "logs", 1, `{"id":4,"k":1,"note":"x"}`)
	alone.awaitPipeline("p", api.Waiting, 1)
	alone.stop(syscall.SIGTERM)

	// The state is wanted before anything starts, and its outbox goes out first.
	a := w.worker("a")
	b := w.worker("b")
	b.awaitSaying("has yet to bring it in")
	proxy.Down(false)
	b.awaitShared("p", 2, 2)
	a.says("moving its state into the cluster c").stop(syscall.SIGTERM)
	w.produce(broker, "logs", 0, `{"id":5,"k":5,"note":"`+large+`"}`)
	w.produce(broker, "users", 0, `{"k":2,"name":"bob"}`, `{"k":3,"name":"cy"}`)
	b.awaitShared("p", 1, 4)
	b.kill()

	// A cluster of one needs no disk, and Kafka may compact what it has.
	broker.Cluster.Compact()
	w.produce(broker, "users", 0, `{"k":5,"name":"di"}`)
	c := w.worker("c")
	c.awaitShared("p", 1, 5)
	equal(t, query("SELECT id, name, length(note) FROM $db.t ORDER BY id FORMAT CSV"),
		"1,\"ann\",3\n2,\"bob\",2700000\n3,\"cy\",3\n4,\"ann\",3\n5,\"di\",2700000")
	c.awaitStatus("six logs and a dead letter", func(p api.Pipeline) bool { return p.Sources[0].Read == 6 && p.DeadLetters == 1 })
	c.post("SELECT length(record) AS n FROM braid.dead_letters", http.StatusOK, "900000")

	// The folder that it left has nothing to run alone.
	w.write("p.sql", sql)
	w.run(exitUsage, "run", "p.sql", "--state", "a").says("another braid is running this pipeline")
	c.stop(syscall.SIGTERM)
	w.run(exitUsage, "run", "p.sql", "--state", "a").says("has rows of an earlier state")
	w.run(exitUsage, "run", "p.sql", "--state", "a", "--keep-rows").says("its state is missing")
}

func TestProjectFilesReachEveryWorker(t *testing.T) {
	t.Parallel()
	w := exampleProject(t)
	query, _ := w.useClickHouse()
	broker := w.ownKafka("dev.orders", "dev.users")
	a := w.worker("a")
	w.run(exitDone, "apply", "--yes", "--server", a.url).prints("Applied.")
	a.awaitShared("enriched_orders", 1, 0)
	a.stop(syscall.SIGTERM)

	b := w.worker("b")
	w.run(exitDone, "plan", "--detailed-exitcode", "--server", b.url).prints("No changes.")
	w.produce(broker, "dev.users", 0, ann)
	w.produce(broker, "dev.orders", 0, order(1, 7))
	b.awaitShared("enriched_orders", 1, 1)
	w.edit("data/countries.csv", "DE,EMEA", "DE,DACH")
	w.run(exitDone, "apply", "--yes", "--server", w.worker("c").url).prints("Applied.")
	w.run(exitDone, "plan", "--detailed-exitcode", "--server", b.url).prints("No changes.")
	b.awaitShared("enriched_orders", 2, 1)
	w.produce(broker, "dev.orders", 0, order(1, 7), order(2, 7))
	b.awaitResult(query, "SELECT order_id, region FROM $db.enriched_orders ORDER BY 1", "1\tEMEA\n2\tDACH")
}

// TestTimePassesInACluster has a silent partition, a lookup behind a backlog, and then silence.
func TestTimePassesInACluster(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	query, _ := w.useClickHouse()
	broker := w.ownKafka("names")
	for _, topic := range []string{"logs", "replies"} {
		w.must(broker.CreateTopic(t.Context(), topic, 4))
	}
	var names []string
	for k := range 100_000 {
		names = append(names, fmt.Sprintf(`{"k":%d,"name":"n%[1]d"}`, 99_999-k))
	}
	w.produce(broker, "names", 0, names...)
	w.produce(broker, "logs", 1, `{"ts":"2026-01-05T10:00:00Z","k":1}`, `{"ts":"2026-01-05T10:00:00Z","k":2}`)
	w.produce(broker, "replies", 2, `{"ts":"2026-01-05T10:00:01Z","k":1,"code":200}`)
	w.write("p.sql", `
		CREATE STREAM logs (ts TIMESTAMP, k INT, WATERMARK FOR ts AS ts - INTERVAL 1 SECOND) WITH (idle_timeout = '1 SECOND');
		CREATE STREAM replies (ts TIMESTAMP, k INT, code INT, WATERMARK FOR ts AS ts - INTERVAL 1 SECOND) WITH (idle_timeout = '1 SECOND');
		CREATE TABLE names (k INT, name STRING, PRIMARY KEY (k));
		CREATE PIPELINE p AS SELECT k, name, code FROM logs LEFT JOIN names WITHIN 0 SECONDS ON k LEFT JOIN replies WITHIN 2 SECONDS ON k
		INTO clickhouse.t WITH (shards = 4, flush_interval = '100ms', order_by = 'tuple()')`)
	var workers []*process
	for _, state := range []string{"a", "b"} {
		workers = append(workers, w.start("run", "p.sql", "--cluster", "c", "--state", state))
	}
	for _, p := range workers {
		p.awaitSaying(", of 4")
	}
	workers[0].awaitResult(query, "EXISTS $db.t", "1")
	const rows = "SELECT k, name, code FROM $db.t ORDER BY k"
	workers[0].awaitResult(query, rows, "1\tn1\t200\n2\tn2\t\\N")
	w.produce(broker, "logs", 0, `{"ts":"2026-01-05T10:01:00Z","k":3}`)
	workers[0].awaitResult(query, rows, "1\tn1\t200\n2\tn2\t\\N\n3\tn3\t\\N")
	for _, p := range workers {
		p.stop(syscall.SIGTERM)
	}
}

func TestClusterRefusals(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	broker := w.ownKafka("logs", "out")
	w.write("p.sql", "CREATE STREAM logs (id INT); CREATE PIPELINE p AS SELECT id FROM logs INTO kafka.out WITH (shards = 1)")
	run := func(status int, flags ...string) *process {
		return w.run(status, append([]string{"run", "p.sql", "--until-end"}, flags...)...)
	}
	run(exitUsage, "--cluster", "a.b").says("cannot name a cluster")
	run(exitUsage, "--worker", "a").says("needs --cluster")
	run(exitUsage, "--cluster", "c", "--cluster-connection", "p.sql").says("one CREATE CONNECTION")

	// The cluster may be in another Kafka than the topics.
	other := (&workspace{t: t}).ownKafka()
	w.write("c.sql", fmt.Sprintf("CREATE CONNECTION home TO KAFKA WITH (brokers = '%s')", other.Addr))
	flags := []string{"--cluster", "c", "--cluster-connection", "c.sql"}
	w.produce(broker, "logs", 0, `{"id":1}`)
	run(exitDone, flags...).says("1 written")
	topics := w.internalTopics(other)
	equal(t, fmt.Sprint(len(topics), w.internalTopics(broker)), "4 []")

	shuffle, changelog := topics[1], topics[2]
	alter := func(value string) {
		_, err := other.Admin().AlterTopicConfigs(t.Context(), []kadm.AlterConfig{{Name: "retention.ms", Value: &value}}, shuffle)
		w.must(err)
	}
	alter("1000")
	run(exitUsage, flags...).says("retention.ms=1000", "--add-config retention.ms=-1")
	alter("-1")
	w.must(other.DeleteTopic(t.Context(), changelog))
	run(exitFailed, flags...).says(changelog, "state is lost")
	run(exitUsage, append(flags, "--reset", "p")...).says("kafka.out has rows of this pipeline")
	run(exitDone, append(flags, "--reset", "p", "--keep-rows")...).says("1 written")
}
