package engine

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"braid/column"
	"braid/connectors"
	"braid/connectors/stdout"
	"braid/exec"
)

// stateBudget is far less than the state of these tests.
const stateBudget = 512 << 10

// gauge is a target that counts its rows, and notes the most memory that the state took as they came.
type gauge struct {
	connectors.Sink
	rig        *rig
	rows, peak int
}

type gaugeEncoder struct {
	connectors.Encoder
	*gauge
}

func (g *gauge) NewEncoder() connectors.Encoder { return gaugeEncoder{g.Sink.NewEncoder(), g} }

func (e gaugeEncoder) Append(rows *column.Batch, from, to int, reject func(int, error)) {
	e.rows, e.peak = e.rows+to-from, max(e.peak, e.rig.Dataflow().MemoryUsed())
	e.Encoder.Append(rows, from, to, reject)
}

func newGaugedRig(t *testing.T, sql string, budget int, topics ...string) (*rig, *gauge) {
	r := newRig(t, sql+" INTO discard WITH (shards = 2)", 1)
	g := &gauge{Sink: stdout.Discard(), rig: r}
	r.target.Sink, r.chunkSize, r.config.Workers, r.now = g, func() int { return 2000 }, 1, rigStart.Add(24*time.Hour)
	r.setBudget(budget)
	for _, topic := range topics {
		r.createTopic(topic, 1)
	}
	r.open()
	return r, g
}

func (r *rig) setBudget(bytes int) {
	r.config.memory.State = exec.NewBudget(bytes)
	r.config.memory.State.LeastHeadroom = 0
}

// readInEpochs ends an epoch after every round, as a pipeline that is short of memory would.
func (r *rig) readInEpochs() {
	for quiet := 0; quiet < 2; quiet++ {
		if r.round() > 0 {
			quiet = -1
		}
		r.epoch()
	}
}

func (r *rig) producef(topic, format string, values ...any) {
	r.produce(topic, 0, r.now, nil, fmt.Appendf(nil, format, values...))
}

// want checks the rows since the last call, and the memory in which they were made.
func (g *gauge) want(rows, peak int) {
	g.rig.t.Helper()
	if g.rows != rows || g.peak > peak {
		g.rig.t.Errorf("got %d rows in %d KiB, want %d in at most %d", g.rows, g.peak>>10, rows, peak>>10)
	}
	g.rows, g.peak = 0, 0
}

func TestFanOutThroughAChainStaysWithinMemory(t *testing.T) {
	r, g := newGaugedRig(t, `CREATE TABLE a (id INT, k INT, note STRING, PRIMARY KEY (id));
		CREATE TABLE b (id INT, k INT, PRIMARY KEY (id));
		CREATE TABLE c (id INT, n INT, PRIMARY KEY (id));
		CREATE PIPELINE p AS SELECT note, n FROM a JOIN b ON k JOIN c ON b.id = c.id`, stateBudget, "a", "b", "c")
	const pairs = 10_000
	for id := range pairs {
		r.producef("b", `{"id":%d,"k":7}`, id)
		r.producef("c", `{"id":%d,"n":1}`, id)
	}
	r.readInEpochs()
	r.producef("a", `{"id":1,"k":7,"note":"%s"}`, strings.Repeat("x", 400))
	r.readInEpochs()
	g.want(pairs, 3*stateBudget)

	// An epoch that wrote ahead, and never committed, must leave no trace.
	r.producef("a", `{"id":1,"k":8}`)
	r.round()
	r.must(r.Advance())
	r.must(r.Dataflow().FlushMiniBatch())
	g.want(pairs, 3*stateBudget)
	records := &r.topics["a"][0].records
	*records = (*records)[:1]
	r.must(r.store.CreatePipeline("a synced write", nil))
	r.crash(100)
	for id := range pairs {
		r.producef("c", `{"id":%d,"n":2}`, id)
	}
	r.readInEpochs()
	g.want(2*pairs, 6*stateBudget)
}

const heldStreams = `CREATE STREAM a (ts TIMESTAMP, k INT, WATERMARK FOR ts AS ts) WITH (idle_timeout = 'never');
	CREATE STREAM b (ts TIMESTAMP, k INT, WATERMARK FOR ts AS ts) WITH (idle_timeout = 'never');`

func (r *rig) produceKeys(topic string, from, to int, at time.Time) {
	for k := from; k < to; k++ {
		r.producef(topic, `{"ts":%d,"k":%d}`, at.UnixMilli(), k)
	}
}

func TestRestartWithLessMemoryLoadsNoMore(t *testing.T) {
	const keys = 40_000
	for name, sql := range map[string]string{
		"row log": heldStreams + "CREATE PIPELINE p AS SELECT k FROM a JOIN b WITHIN 1 HOUR ON k",
		"journal": `CREATE TABLE a (ts TIMESTAMP, k INT, PRIMARY KEY (k)); CREATE TABLE b (ts TIMESTAMP, k INT, PRIMARY KEY (k));
			CREATE PIPELINE p AS SELECT k FROM a JOIN b ON k`,
	} {
		t.Run(name, func(t *testing.T) {
			r, g := newGaugedRig(t, sql, 1<<30, "a", "b")
			r.produceKeys("a", 0, keys, rigStart)
			r.produceKeys("b", -1, 0, rigStart)
			r.readInEpochs()
			r.must(r.state.Sync())
			r.crash(0)
			if used := r.Dataflow().MemoryUsed(); used < 4*stateBudget {
				t.Fatalf("with the same budget, only %d KiB were read back", used>>10)
			}
			r.setBudget(stateBudget)
			// The second crash comes before any commit has named what the first start spilled.
			for range 2 {
				r.crash(50)
				if used := r.Dataflow().MemoryUsed(); used > 2*stateBudget {
					t.Errorf("%d KiB were read back", used>>10)
				}
			}
			r.produceKeys("b", 0, keys, rigStart)
			r.readInEpochs()
			g.want(keys, 6*stateBudget)
		})
	}
}

func TestJumpOfTheWatermarkStaysWithinMemory(t *testing.T) {
	const keys = 40_000
	const windows = "SELECT k, window_end, count(*) AS n FROM TUMBLE(a, ts, INTERVAL 1 MINUTE) GROUP BY k, window_start, window_end"
	for name, query := range map[string]string{
		"sessions":     "SELECT k, count(*) AS n FROM SESSION(a, ts, INTERVAL 1 MINUTE) GROUP BY k, window_start, window_end",
		"held rows":    "SELECT k FROM a LEFT JOIN b WITHIN 1 HOUR ON k",
		"into a total": "SELECT k, max(n) AS most FROM (" + windows + ") GROUP BY k",
		"into a join":  "SELECT a.k FROM a LEFT JOIN b WITHIN 1 HOUR ON a.k = b.k LEFT JOIN b AS c WITHIN 90 MINUTES ON a.k = c.k",
	} {
		t.Run(name, func(t *testing.T) {
			r, g := newGaugedRig(t, heldStreams+"CREATE PIPELINE p AS "+query, stateBudget, "a", "b")
			r.produceKeys("a", 0, keys, rigStart)
			r.produceKeys("b", -1, 0, rigStart)
			r.readInEpochs()
			// One record far ahead would be taken for a wrong clock.
			r.produceKeys("a", -400, -200, rigStart.Add(4*time.Hour))
			r.produceKeys("b", -200, 0, rigStart.Add(4*time.Hour))
			r.readInEpochs()
			g.want(keys, 3*stateBudget)
		})
	}
}

// A purge commits straight after the start, which may have turned rows cold that have had a pair.
func TestPurgeOfGapsKeepsWhatLoadingSpilled(t *testing.T) {
	const keys = 20_000
	r, g := newGaugedRig(t, heldStreams+"CREATE PIPELINE p AS SELECT k FROM a LEFT JOIN b WITHIN 1 HOUR ON k", 1<<30, "a", "b")
	for _, topic := range []string{"a", "b"} {
		r.produceKeys(topic, -400, -200, rigStart.Add(-4*time.Hour))
	}
	r.produceKeys("a", 0, keys, rigStart)
	r.readInEpochs()
	r.produceKeys("b", 0, keys, rigStart)
	r.readInEpochs()
	r.produceKeys("b", -200, 0, rigStart.Add(-3*time.Hour))
	r.readInEpochs()
	if len(r.Monitor.Status().Gaps) == 0 {
		t.Fatal("the late rows have left no gap")
	}
	r.must(r.state.Sync())
	r.setBudget(stateBudget)
	r.crash(0)
	r.must(r.Dataflow().PurgeGaps(r.state, nil))
	r.must(r.state.Sync())
	r.crash(0)

	g.rows = 0
	for _, topic := range []string{"a", "b"} {
		r.produceKeys(topic, -200, 0, rigStart.Add(4*time.Hour))
	}
	r.readInEpochs()
	if g.rows != 200 {
		t.Errorf("%d rows were written, want only the 200 new pairs", g.rows)
	}
}
