package main

import (
	"encoding/json"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/hamba/avro/v2"

	"braid/connectors/format"
	"braid/internal/localpostgres"
)

// small has ten minutes of event time, so that every user has several versions.
var small = dataset{start: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC), logs: 3000, logStep: 200 * time.Millisecond,
	users: 40, window: time.Minute, partitions: 4}

func smallWorkloads() []workload {
	return workloads(small, sizes{events: 3000, largeLogs: 3000, groups: 3000, restartRows: 3000, networks: 400, rate: 1, largeMemory: 1 << 20})
}

func smallWorkload(name string) workload {
	all := smallWorkloads()
	return all[slices.IndexFunc(all, func(w workload) bool { return w.name == name })]
}

// record has the fields of every feed.
type record struct {
	TS         time.Time `avro:"ts"`
	Counter    int       `avro:"counter"`
	UserID     int       `json:"user_id" avro:"user_id"`
	TraceID    string    `json:"trace_id" avro:"trace_id"`
	Level      string    `avro:"level"`
	Service    string    `avro:"service"`
	Msg        string    `avro:"msg"`
	OrderID    int       `json:"order_id"`
	CustomerID int       `json:"customer_id"`
	Placed     time.Time
	Cents      int
	Status     any

	Username, Region, Host, Name, Tier string

	key     string
	deleted bool
}

func (r record) log() logRow {
	return logRow{r.TS, r.Counter, r.UserID, r.Level, r.Service, r.TraceID, r.Msg}
}

// decode reads a feed back from its bytes, as an engine would.
func decode(t *testing.T, f feed) (records []record) {
	t.Helper()
	schema := avro.MustParse(logSchema)
	for i := range f.rows {
		key, value := f.record(i)
		r := record{key: string(key), deleted: value == nil}
		var err error
		if _, body, framed := format.Unframe(value); framed {
			err = avro.Unmarshal(schema, body, &r)
		} else if !r.deleted {
			err = json.Unmarshal(value, &r)
		}
		if err != nil {
			t.Fatalf("%s record %d: %v", f.name, i, err)
		}
		records = append(records, r)
	}
	return records
}

func TestExpectedResultsEqualNestedLoops(t *testing.T) {
	type model func(g *digest, l record, earlier, others []record)
	every := func(g *digest, l record, _, _ []record) { g.addLog(l.log()) }
	within := func(window time.Duration) model {
		return func(g *digest, l record, _, users []record) {
			for _, u := range users {
				if u.UserID == l.UserID && !u.TS.Before(l.TS.Add(-window)) && !u.TS.After(l.TS.Add(window)) {
					g.addLog(l.log(), u.Username, u.Region)
				}
			}
		}
	}
	for name, model := range map[string]model{
		"ingest": every, "avro": every,
		"join": within(time.Minute), "skew": within(time.Minute),
		"growth/keys": within(time.Minute), "growth/window": within(10 * time.Minute),
		"dedup": func(g *digest, l record, earlier, _ []record) {
			if !slices.ContainsFunc(earlier, func(e record) bool { return e.TraceID == l.TraceID }) {
				g.addLog(l.log())
			}
		},
		"lookup": func(g *digest, l record, _, users []record) {
			var newest *record
			for i, u := range users {
				if u.UserID == l.UserID && !u.TS.After(l.TS) && (newest == nil || u.TS.After(newest.TS)) {
					newest = &users[i]
				}
			}
			if newest != nil {
				g.addLog(l.log(), newest.Username, newest.Region)
			}
		},
		"large": func(g *digest, l record, _, replies []record) {
			for _, r := range replies {
				if r.TraceID == l.TraceID {
					g.addLog(l.log(), r.Status, r.Host)
				}
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := smallWorkload(name)
			logs, others := decode(t, w.feeds[0]), decode(t, w.feeds[len(w.feeds)-1])
			var want digest
			for i, l := range logs {
				model(&want, l, logs[:i], others)
			}
			if got := w.want(); got != want {
				t.Errorf("expected result is %+v, nested loops give %+v", got, want)
			}
			if share := float64(want.rows) / float64(len(logs)); share < 0.9 || share > 1.01 {
				t.Errorf("%d result rows, want about one for each of %d logs", want.rows, len(logs))
			}
		})
	}
}

func TestExpectedTableJoinEqualsNestedLoops(t *testing.T) {
	w := smallWorkload("tables")
	var tables [2]map[string]record
	for side, f := range w.feeds {
		tables[side] = map[string]record{}
		partitions := map[string]int{}
		var updates, deletes int
		for i, r := range decode(t, f) {
			if p, ok := partitions[r.key]; ok && p != f.partitionOf(i) {
				t.Fatalf("%s has %s in two partitions", f.name, r.key)
			}
			partitions[r.key] = f.partitionOf(i)
			_, held := tables[side][r.key]
			tables[side][r.key] = r
			if r.deleted {
				delete(tables[side], r.key)
				deletes++
			} else if held {
				updates++
			}
		}
		if updates == 0 || deletes == 0 {
			t.Errorf("%s has %d updates and %d deletes", f.name, updates, deletes)
		}
	}
	var want digest
	for _, o := range tables[0] {
		for _, c := range tables[1] {
			if o.CustomerID == c.CustomerID {
				want.add("%d|%d|%d|%s|%d|%s|%s|%s", o.OrderID, o.CustomerID, o.Placed.UnixMilli(), o.Status, o.Cents, c.Name, c.Region, c.Tier)
			}
		}
	}
	if got := w.want(); got != want || want.rows < 1000 {
		t.Errorf("expected result is %+v, nested loops give %+v", got, want)
	}
}

func TestSkewPutsHalfTheLogsOnTenKeys(t *testing.T) {
	d := newDataset(20_000)
	d.hotUsers = 10
	counts := make([]int, d.users)
	for i := range d.logs {
		counts[d.log(i).userID]++
	}
	slices.Sort(counts)
	var hot int
	for _, n := range counts[d.users-10:] {
		hot += n
	}
	if hot < 9700 || hot > 10_300 {
		t.Errorf("the ten hottest keys have %d of %d logs", hot, d.logs)
	}
}

func TestATenthOfRepliesIsSpreadOverThePast(t *testing.T) {
	d := newDataset(100_000)
	var quarters [4]float64
	for i := range d.logs {
		if r := d.reply(i); isTenth(i) {
			quarters[4*r.log.counter/(i+1)]++
		} else if wait := r.ts.Sub(r.log.ts); wait < time.Second || wait > 3*time.Second {
			t.Fatalf("reply %d comes %v after its log", i, wait)
		}
	}
	for _, n := range quarters {
		if math.Abs(n-2500) > 200 {
			t.Fatalf("late replies by quarter of the past: %v, want about 2,500 in each", quarters)
		}
	}
}

func TestVersionsOfAUserLieInEveryPartition(t *testing.T) {
	users, seen := small.userStream().feed(), map[int]bool{}
	for version := range 50 {
		seen[users.partitionOf(version*small.users)] = true
	}
	if len(seen) != small.partitions {
		t.Errorf("one user's records lie in partitions %v only", seen)
	}
}

// A topic is filled once, and then serves every feed of its name.
func TestFeedsOfOneNameAreEqual(t *testing.T) {
	content := func(f feed) (records []string) {
		for i := range f.rows {
			key, value := f.record(i)
			records = append(records, string(key), string(value))
		}
		return records
	}
	first := map[string]feed{}
	for _, w := range smallWorkloads() {
		for _, f := range w.feeds {
			other, ok := first[f.name]
			if !ok {
				first[f.name] = f
			} else if f.partitions != other.partitions || !slices.Equal(content(f), content(other)) {
				t.Errorf("%s has another %s", w.name, f.name)
			}
		}
	}
}

func TestEveryEngineHasACommandForItsWorkloads(t *testing.T) {
	programs := map[string]program{braidName: braid{}, flinkName: &flink{}, rocksDBName: &flink{}, streamsName: streams{}, debeziumName: debezium{}}
	for _, w := range smallWorkloads() {
		j := job{workload: w, id: "job", dir: t.TempDir(), postgres: &localpostgres.Server{}}
		for _, f := range w.feeds {
			j.topics = append(j.topics, topic{name: f.name, feed: f})
		}
		for _, name := range append([]string{braidName}, w.peers...) {
			if p, ok := programs[name]; ok && (w.query != "" || w.nexmark != nil) {
				if _, err := p.command(j); err != nil {
					t.Errorf("%s, %s: %v", w.name, name, err)
				}
			} else if name == clickHouseName {
				if _, err := j.expand(readSQL("clickhouse/logs", "clickhouse/"+j.query)); err != nil {
					t.Errorf("%s, %s: %v", w.name, name, err)
				}
			}
		}
	}
}
