package engine

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/tools/txtar"

	"braid/api"
	"braid/internal/localch"
	"braid/internal/localkafka"
	"braid/internal/localkafka/kafkatest"
)

var update = flag.Bool("update", false, "rewrite the transcripts in testdata/catalog")

// transcript writes down a script's results.
type transcript struct{ strings.Builder }

func (t *transcript) line(format string, args ...any) error {
	_, err := fmt.Fprintf(t, format+"\n", args...)
	return err
}

func (t *transcript) Change(c api.Change) error {
	return t.line("%s %s: %s", c.Kind, c.Name, strings.TrimSuffix(c.Result+"; "+c.Discarded.String(), "; "))
}

func (t *transcript) Switch(int) error          { return nil }
func (t *transcript) Begin([]api.Column) error  { return nil }
func (t *transcript) Rows(lines []byte) error   { return t.line("%s", lines[:len(lines)-1]) }
func (t *transcript) End() error                { return t.line("(end)") }
func (t *transcript) Text(text string) error    { return t.line("%s", text) }
func (t *transcript) Notice(n api.Notice) error { return t.line("notice: %s", n.Text) }

func started(t *testing.T, config Config) *Engine {
	t.Helper()
	e := New(config)
	if err := e.Start(t.Context()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := e.Close(); err != nil {
			t.Error(err)
		}
	})
	return e
}

func execute(t *testing.T, e *Engine, script api.Script) string {
	var out transcript
	if err := e.Execute(t.Context(), script, &out); err != nil {
		known, _ := errors.AsType[*api.Error](err)
		_ = out.line("%s: %v", known.Kind, err)
	}
	return out.String()
}

func await(t *testing.T, e *Engine, what string, holds func(api.Pipeline) bool) {
	t.Helper()
	ticker, deadline := time.NewTicker(5*time.Millisecond), time.Now().Add(time.Minute)
	defer ticker.Stop()
	for slices.ContainsFunc(e.statuses(), func(p api.Pipeline) bool { return !holds(p) }) {
		if now := <-ticker.C; now.After(deadline) {
			t.Fatalf("gave up waiting until %s: %+v", what, e.statuses())
		}
	}
}

// TestCatalog replays the transcripts in testdata/catalog, whose archives also hold
// the files that they read. A line that starts with "> " is a script, one with "? " a
// preview, and the lines after it are its results. The engine restarts after every
// script, so each also shows that the catalog is stored whole.
func TestCatalog(t *testing.T) {
	paths, err := filepath.Glob("testdata/catalog/*.txtar")
	if err != nil || len(paths) == 0 {
		t.Fatal("no transcripts: ", err)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			archive, err := txtar.ParseFile(path)
			if err != nil {
				t.Fatal(err)
			}
			files, err := txtar.FS(archive)
			dir := t.TempDir()
			if err := errors.Join(err, os.CopyFS(dir, files)); err != nil {
				t.Fatal(err)
			}
			config := Config{
				StateDir: filepath.Join(t.TempDir(), "state"), Files: &dir,
				Kafka: []string{"broker.invalid:9092"}, ClickHouse: "http://me:hidden@warehouse.invalid/db",
				Secret: func(name string) (string, error) {
					if name != "known" {
						return "", errors.New("no such secret")
					}
					return "hidden", nil
				},
			}
			var got strings.Builder
			for line := range strings.Lines(string(archive.Comment)) {
				if strings.HasPrefix(line, "#") || line == "\n" {
					got.WriteString(line)
				} else if strings.HasPrefix(line, "> ") || strings.HasPrefix(line, "? ") {
					e := started(t, config)
					settle := func() {
						await(t, e, "the files are read", func(p api.Pipeline) bool {
							return p.State == api.Finished || p.State == api.Failed || p.State == api.Paused && len(p.Sources) > 0
						})
					}
					settle()
					got.WriteString(line + execute(t, e, api.Script{SQL: line[2:], Preview: line[0] == '?'}))
					settle()
					if err := e.Close(); err != nil {
						t.Fatal(err)
					}
				}
			}
			if diff := cmp.Diff(string(archive.Comment), got.String()); *update {
				archive.Comment = []byte(got.String())
				if err := os.WriteFile(path, txtar.Format(archive), 0o600); err != nil {
					t.Fatal(err)
				}
			} else if diff != "" {
				t.Error(diff)
			}
		})
	}
}

// live is an engine with a topic of three records, and an empty database.
type live struct {
	*Engine
	t       *testing.T
	topic   string
	broker  *localkafka.Broker
	produce func(values ...string)
	query   func(sql string) string
	proxy   *localch.Proxy
	groups  func() []string
}

func newLive(t *testing.T) *live {
	broker, server := kafkatest.Fake(t), localch.Shared(t)
	database := server.Database(t)
	l := &live{broker: broker, t: t, topic: kafkatest.Topic(t, broker, 1), proxy: localch.NewProxy(t, server)}
	l.Engine = started(t, Config{StateDir: t.TempDir(), Kafka: []string{broker.Addr}, ClickHouse: l.proxy.URL + "/" + database})
	l.query = func(sql string) string { return server.MustQuery(t, strings.ReplaceAll(sql, "$db", database)) }
	l.produce = func(values ...string) {
		for _, value := range values {
			if err := broker.Produce(t.Context(), &kgo.Record{Topic: l.topic, Value: []byte(value)}); err != nil {
				t.Fatal(err)
			}
		}
	}
	l.groups = func() []string {
		groups, err := broker.Admin().ListGroups(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		return groups.Groups()
	}
	l.produce(`{"id":1}`, `{"id":2}`, "\xff\x1b")
	l.want("CREATE STREAM s (id INT) WITH (topic = '$topic')", "created")
	return l
}

func (l *live) want(sql string, parts ...string) {
	l.t.Helper()
	got := execute(l.t, l.Engine, api.Script{SQL: strings.ReplaceAll(sql, "$topic", l.topic)})
	for _, part := range parts {
		if !strings.Contains(got, part) {
			l.t.Fatalf("%s\nlacks %q:\n%s", sql, part, got)
		}
	}
}

func (l *live) awaitWritten(rows int64) {
	l.t.Helper()
	await(l.t, l.Engine, "the rows are written", func(p api.Pipeline) bool { return p.Target.Written == rows })
}

const livePipeline = "CREATE PIPELINE p AS SELECT id FROM s INTO clickhouse.t WITH (flush_interval = '20ms', group = '$topic');"

func TestPauseResumeResetAndDrop(t *testing.T) {
	l := newLive(t)
	l.want(livePipeline, "created")
	l.awaitWritten(2)
	l.want("PAUSE PIPELINE p; SHOW PIPELINES", `"state":"paused"`)
	l.produce(`{"id":3}`)
	l.want(livePipeline+"SHOW PIPELINES", "unchanged", `"state":"paused"`, `"written":2`)
	l.want("RESUME PIPELINE p", "resumed")
	l.awaitWritten(3)

	p, err := l.Pipeline(t.Context(), "P")
	if err != nil || len(p.Graph) != 2 || p.Graph[1].Inputs[0].Rows != 3 {
		t.Errorf("got %v and %+v", err, p.Detail)
	}
	await(t, l.Engine, "latency is measured", func(p api.Pipeline) bool { return p.Latency.Count > 0 })
	page, err := l.DeadLetters(t.Context(), "p", api.LetterQuery{Limit: 10})
	if letters := page.DeadLetters; err != nil || len(letters) != 1 || string(letters[0].RecordBase64) != "\xff\x1b" || letters[0].Offset != 2 {
		t.Errorf("got %v and the letters %+v", err, letters)
	}

	l.want("SHOW DEAD LETTERS FOR p GROUP BY reason", `"letters":1`)

	l.want("RESET PIPELINE p", "invalid", "a reset would write them again", "RESET PIPELINE p KEEP ROWS")
	l.want("RESET PIPELINE p KEEP ROWS", "reset; 1 dead letter went with the state")
	l.awaitWritten(3)
	if got := l.query("SELECT arraySort(groupArray(id)) FROM $db.t"); got != "[1,1,2,2,3,3]" {
		t.Errorf("the table has %s", got)
	}
	if _, err := l.Control(t.Context(), "p", api.Drop); err != nil || slices.Contains(l.groups(), l.topic) {
		t.Errorf("got %v, and the groups %q", err, l.groups())
	}
	_, err = l.Control(t.Context(), "p", api.Pause)
	if known, _ := errors.AsType[*api.Error](err); known == nil || known.Kind != api.NotFound {
		t.Errorf("got %v for a dropped pipeline", known)
	}
}

func TestScriptIsCheckedAgainstTheServers(t *testing.T) {
	l := newLive(t)
	l.query("CREATE TABLE $db.narrow (other UInt8) ENGINE = MergeTree ORDER BY tuple()")
	l.want(livePipeline+"CREATE PIPELINE q AS SELECT id FROM s INTO clickhouse.narrow", "invalid: sql:1:", "ADD COLUMN")
	l.want(livePipeline+"CREATE STREAM nope (id INT); CREATE PIPELINE q AS SELECT id FROM nope INTO discard", "invalid", "does not exist")
	l.want("CREATE STREAM nope (id INT); SELECT id FROM nope", "invalid: sql:1:30", "does not exist")
	l.want("SHOW CREATE nope", "unknown name")
	if got := l.query("SHOW TABLES FROM $db"); got != "narrow" || len(l.statuses()) > 0 {
		t.Errorf("a script that was refused left the tables %q and the pipelines %v", got, l.statuses())
	}

	l.proxy.Down(true)
	l.want("VALIDATE CONNECTION clickhouse", "unavailable")
	l.want(livePipeline, "created", "not checked")
	await(t, l.Engine, "it says why it waits", func(p api.Pipeline) bool {
		return p.State == api.Waiting && strings.Contains(p.Reason, "clickhouse.t")
	})
	l.proxy.Down(false)
	l.awaitWritten(2)
}

func TestLatestBeginsAtTheScriptEvenIfTheTargetIsDown(t *testing.T) {
	l := newLive(t)
	l.proxy.Down(true)
	l.want("CREATE OR REPLACE STREAM s (id INT) WITH (topic = '$topic', start = 'latest');"+livePipeline, "created")
	l.produce(`{"id":7}`)
	l.proxy.Down(false)
	l.awaitWritten(1)
}

func TestRowsThatStayUndeliveredAreNamed(t *testing.T) {
	l := newLive(t)
	l.want(livePipeline, "created")
	l.awaitWritten(2)
	l.proxy.Down(true)
	l.produce(`{"id":3}`)
	await(t, l.Engine, "it waits", func(p api.Pipeline) bool { return p.State == api.Waiting })
	l.want("PAUSE PIPELINE p", "paused")
	await(t, l.Engine, "it says what is left", func(p api.Pipeline) bool { return strings.HasPrefix(p.Reason, "1 row could not be delivered") })
	l.want("DROP PIPELINE p FORCE", "dropped; 1 undelivered row and 1 dead letter went with the state")
}

func TestRetryAndPurgeInAScript(t *testing.T) {
	l := newLive(t)
	l.query("CREATE TABLE $db.t (id UInt8) ENGINE = MergeTree ORDER BY tuple() SETTINGS non_replicated_deduplication_window = 100")
	l.produce(`{"id":300}`, `{"id":4}`)
	l.want(livePipeline, "created")
	l.awaitWritten(3)
	l.query("ALTER TABLE $db.t MODIFY COLUMN id UInt16")
	l.want("RETRY DEAD LETTERS FOR p; SELECT offset, record, bytes FROM braid.dead_letters",
		"retried 2 dead letters, of which 1 are", `{"offset":2,"record":null,"bytes":"/xs="}`+"\n(end)")
	l.awaitWritten(4)
	l.want("PURGE DEAD LETTERS FOR p; SHOW DEAD LETTERS FOR p", "purged\n(end)")
}

func TestBareTopicKeepsItsColumns(t *testing.T) {
	l := newLive(t)
	const pipeline = `CREATE PIPELINE p AS SELECT * FROM "$topic" INTO discard WITH (flush_interval = '20ms', group = '$topic');`
	l.want(pipeline+`DESCRIBE "$topic"`, "inferred the columns (id BIGINT)", `"column":"id"`)
	l.awaitWritten(2)
	l.produce(`{"id":3,"added":true}`)
	l.want("CREATE STREAM other (n INT);"+pipeline, "pipeline p: unchanged")
	l.want(`CREATE STREAM "$topic" (id STRING) WITH (connector = 'file', path = 'execute_test.go')`, "needs a reset, since its positions are in the topic")
	l.want("DROP PIPELINE p;"+pipeline, "inferred the columns (id BIGINT, added BOOLEAN)")
}

func TestLookingAtServers(t *testing.T) {
	l := newLive(t)
	l.query("CREATE TABLE $db.listed (a UInt8, b UInt8 MATERIALIZED a) ENGINE = MergeTree ORDER BY a")
	l.want("VALIDATE CONNECTION kafka; VALIDATE CONNECTION clickhouse; SHOW TOPICS", `"result":"ok"`, l.topic+`","partitions":1`)
	l.want("PRINT '$topic' LIMIT 3", `"key":null,"value":"{\"id\":1}"`, `\u001b"}`+"\n(end)")
	l.want("PRINT s LIMIT 1; PRINT kafka.nope", `"offset":0`, `topic "nope" does not exist`)
	l.want("SELECT id FROM s LIMIT 1; EXPLAIN ANALYZE SELECT id FROM s", "{\"id\":1}\n", "3 read = 2 passed")

	records, err := l.Sample(t.Context(), "kafka", l.topic, 2)
	if err != nil || len(records) != 2 || *records[0].Value != `{"id":2}` {
		t.Errorf("got %v and the sample %+v", err, records)
	}
	tables, err := l.Tables(t.Context(), "clickhouse")
	if i := slices.IndexFunc(tables, func(table api.Table) bool { return table.Name == "listed" }); i < 0 || len(tables[i].Columns) != 1 {
		t.Errorf("got %v and the tables %+v", err, tables)
	}
}

// stuck is a client that never takes its rows.
type stuck struct {
	transcript
	offered chan struct{}
	left    <-chan struct{}
}

func (s *stuck) Rows([]byte) error {
	close(s.offered)
	<-s.left
	return errors.New("the client has left")
}

func TestSlowClientHoldsUpNothingElse(t *testing.T) {
	l := newLive(t)
	ctx, leave := context.WithCancel(t.Context())
	client := &stuck{offered: make(chan struct{}), left: ctx.Done()}
	var querying sync.WaitGroup
	querying.Go(func() {
		_ = l.Execute(ctx, api.Script{SQL: "CREATE VIEW v AS SELECT id FROM s; SELECT id FROM v"}, client)
	})
	<-client.offered
	l.want(livePipeline, "created")
	l.awaitWritten(2)
	leave()
	querying.Wait()
}

func TestExplainEstimatesState(t *testing.T) {
	l := newLive(t)
	topic := kafkatest.Topic(t, l.broker, 2)
	var records []*kgo.Record
	for i := range 5001 {
		value := fmt.Appendf(nil, `{"id":%d,"msg":"%050d","unused":"%0500d"}`, 1000+i, i, i)
		records = append(records, &kgo.Record{Topic: topic, Partition: int32(i % 2), Value: value, Timestamp: rigStart.Add(time.Duration(i) * time.Second / 50)})
	}
	if err := l.broker.Produce(t.Context(), records...); err != nil {
		t.Fatal(err)
	}
	l.want(fmt.Sprintf(`CREATE STREAM a (id INT, msg STRING) WITH (topic = '%s'); CREATE TABLE b (id INT, PRIMARY KEY (id)) WITH (topic = '%[1]s');
		CREATE STREAM gone (id INT); EXPLAIN SELECT x.msg FROM a x JOIN a y WITHIN 7 DAYS ON id JOIN b ON id`, topic),
		"state: about 2.5 GiB, for 50.0 rows a second held 7 DAYS, at 88 bytes each",
		"state: about 210 KiB, if each of 5,001 records has its own key",
		"state: about 3.5 GiB in all")
	l.want("EXPLAIN SELECT msg FROM a JOIN gone WITHIN 1 HOUR ON id", `state: not estimated: gone: topic "gone" does not exist`)
}
