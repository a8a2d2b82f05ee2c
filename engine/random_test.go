package engine

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"

	"braid/exec"
)

var seeds = flag.Int("seeds", 300, "number of seeds for each random test; replay one with -run 'Test.../seed=N$'")

func forEachSeed(t *testing.T, count int, test func(t *testing.T, random *rand.Rand)) {
	for seed := range count {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			test(t, rand.New(rand.NewPCG(uint64(seed), 0)))
		})
	}
}

// TestJoinsEqualTheModel runs each random query twice, as a backfill and live, with
// its own batch size, shard and worker count, read order and crashes.
func TestJoinsEqualTheModel(t *testing.T) {
	forEachSeed(t, *seeds, func(t *testing.T, random *rand.Rand) {
		q := randomQuery(random, false)
		want := q.run()
		for _, live := range []bool{false, true} {
			r := runRandomly(t, q, random, live)
			if got := r.target.take(); !slices.Equal(got, want) {
				t.Fatalf("live=%t: %d rows, want %d\n%s\n%.2000s", live, len(got), len(want), q.sql("INT", ""), gocmp.Diff(want, got))
			}
			for _, source := range r.monitor.status().Sources {
				if source.Read != int64(len(q.topics[source.Name])) || source.Late != 0 {
					t.Fatalf("live=%t: %s has %d records, but %d were read and %d late", live, source.Name, len(q.topics[source.Name]), source.Read, source.Late)
				}
			}
		}
	})
}

// TestLateRowsNeverVanish has no one right result. The rig checks that the counts
// balance at every epoch, and a row that every join keeps must come out.
func TestLateRowsNeverVanish(t *testing.T) {
	forEachSeed(t, *seeds/3, func(t *testing.T, random *rand.Rand) {
		q := randomQuery(random, true)
		q.filtered, q.inputs[0].deduplicate = -1, 0
		keepAll := random.IntN(2) == 0
		for i := range q.inputs {
			q.inputs[i].keepLeft = q.inputs[i].keepLeft || keepAll
		}
		checkNoneVanished(t, q, runRandomly(t, q, random, random.IntN(2) == 0).target.take(), keepAll)
	})
}

func checkNoneVanished(t *testing.T, q *modelQuery, rows []string, keepAll bool) {
	t.Helper()
	if len(slices.Compact(slices.Clone(rows))) != len(rows) {
		t.Fatalf("a row came out twice\n%s", q.sql("INT", ""))
	}
	for _, record := range q.topics["t0"] {
		prefix := fmt.Sprintf(`{"id0":%d,`, record.id)
		if i, _ := slices.BinarySearch(rows, prefix); keepAll && (i == len(rows) || !strings.HasPrefix(rows[i], prefix)) {
			t.Fatalf("record %d vanished\n%s", record.id, q.sql("INT", ""))
		}
	}
}

// TestEvictedRowsNeverVanish holds eviction to the same, and an inner join of streams to
// writing no pair that the model lacks.
func TestEvictedRowsNeverVanish(t *testing.T) {
	forEachSeed(t, *seeds/4, func(t *testing.T, random *rand.Rand) {
		q := randomQuery(random, false)
		q.filtered, q.inputs[0].deduplicate = -1, 0
		keepAll, inner := random.IntN(2) == 0, true
		for i := range q.inputs {
			input := &q.inputs[i]
			input.keepLeft = keepAll
			inner = inner && !keepAll && !input.keepRight && input.deduplicate == 0 && input.form <= tumblingForm
		}
		r := runRandomly(t, q, random, random.IntN(2) == 0, fmt.Sprintf("max_state = '%d B', on_state_limit = 'evict'", pick(random, 100, 1000, 5000)))
		rows, model := r.target.take(), q.run()
		checkNoneVanished(t, q, rows, keepAll)
		for _, row := range rows {
			if _, found := slices.BinarySearch(model, row); inner && !found {
				t.Fatalf("the model lacks %s\n%s", row, q.sql("INT", ""))
			}
		}
		if evictedRows(r.dataflow.Stats()) == 0 && !slices.Equal(rows, model) {
			t.Fatalf("the result changed, and no eviction was counted\n%s", q.sql("INT", ""))
		}
	})
}

// TestDeduplicatedJoinDependsOnTheDataAlone has no model, since which copy is first
// among a join's rows is ours to say. Whatever it is, two runs must agree.
func TestDeduplicatedJoinDependsOnTheDataAlone(t *testing.T) {
	forEachSeed(t, *seeds/4, func(t *testing.T, random *rand.Rand) {
		q := randomQuery(random, false)
		for len(q.inputs) == 1 || q.inputs[1].form == currentForm {
			q = randomQuery(random, false)
		}
		q.deduplicateResult = true
		backfill, live := runRandomly(t, q, random, false).target.take(), runRandomly(t, q, random, true).target.take()
		if !slices.Equal(backfill, live) {
			t.Fatalf("%s\n%.2000s", q.sql("INT", ""), gocmp.Diff(backfill, live))
		}
	})
}

// TestColdRowsWaitForATable reaches what the model cannot, whose current tables are there
// first: keys that arrive, twice each, for rows that wait on disk.
func TestColdRowsWaitForATable(t *testing.T) {
	const rows, keys = 400, 20
	r := newRig(t, `CREATE STREAM a (id INT, k INT); CREATE TABLE b (k INT, v INT, PRIMARY KEY (k));
		CREATE PIPELINE p AS SELECT id, v FROM a LEFT JOIN b WITHIN 1 HOUR ON k INTO discard WITH (shards = 1)`, 1)
	r.config.memory.state = exec.NewBudget(0)
	r.createTopic("a", 1)
	r.createTopic("b", 1)
	r.open()
	var want []string
	for id := range rows {
		r.produce("a", 0, r.now, nil, fmt.Appendf(nil, `{"id":%d,"k":%d}`, id, id%keys))
		if want = append(want, fmt.Sprintf(`{"id":%d,"v":0}`, id)); id%15 == 0 {
			r.settle()
		}
	}
	r.settle()
	for v := range 2 {
		for k := range keys {
			r.produce("b", 0, r.now, nil, fmt.Appendf(nil, `{"k":%d,"v":%d}`, k, v))
			if r.settle(); k%6 == 0 {
				r.crash(50)
			}
		}
	}
	slices.Sort(want)
	if diff := gocmp.Diff(want, r.target.take()); diff != "" {
		t.Error(diff)
	}
}

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

func runRandomly(t *testing.T, q *modelQuery, random *rand.Rand, live bool, more ...string) *rig {
	options := fmt.Sprintf("shards = %d, batch_rows = %d", pick(random, 1, 1, 2, 5, 16), pick(random, 7, 100, 100_000))
	r := newRig(t, q.sql(pick(random, "INT", "STRING"), strings.Join(append(more, options), ", ")), random.Uint64())
	r.config.Workers, r.config.memory.state = 1+random.IntN(3), exec.NewBudget(pick(random, 0, 0, 32<<10, 1<<30))

	type arrival struct {
		topic string
		*record
	}
	var arrivals []arrival
	produce := func(a arrival) {
		r.produce(a.topic, a.partition, rigStart.Add(time.Duration(a.arrival)*time.Millisecond), nil, a.json())
	}
	for i, input := range q.inputs {
		if input.topic != fmt.Sprint("t", i) {
			continue
		}
		r.createTopic(input.topic, 4)
		for _, record := range q.topics[input.topic] {
			// What a current table gives depends on when it is read, so it is there first.
			if live && input.form != currentForm {
				arrivals = append(arrivals, arrival{input.topic, record})
			} else {
				produce(arrival{input.topic, record})
			}
		}
	}
	slices.SortStableFunc(arrivals, func(a, b arrival) int { return cmp.Compare(a.arrival, b.arrival) })

	largest := pick(random, 3, 40, 3000) * (1 + len(q.topics["t0"])/200)
	r.chunkSize = func() int { return random.IntN(2) * random.IntN(largest+1) }
	r.staggered = true
	crashesLeft := random.IntN(6)
	r.target.fault = func() (before, after bool) {
		return crashesLeft > 0 && random.IntN(20) == 0, crashesLeft > 0 && random.IntN(20) == 0
	}
	r.open()
	for !r.untilEnd || !r.dataflow.Finished() {
		r.now = r.now.Add(time.Duration(500*random.IntN(8)) * time.Millisecond)
		if !live {
			r.now = rigStart.Add(48 * time.Hour)
		}
		for len(arrivals) > 0 && !rigStart.Add(time.Duration(arrivals[0].arrival)*time.Millisecond).After(r.now) {
			produce(arrivals[0])
			arrivals = arrivals[1:]
		}
		r.untilEnd = len(arrivals) == 0
		r.round()
		if r.actRandomly(crashesLeft > 0) {
			crashesLeft--
			r.crash(pick(random, 0, 50, 100))
		}
	}
	crashesLeft = 0
	r.epoch()
	r.must(r.drain())
	return r
}

// actRandomly goes some way through the end of an epoch, and may call for a crash there.
func (r *rig) actRandomly(mayCrash bool) (crash bool) {
	steps := r.random.IntN(6)
	switch {
	case steps >= 3:
		r.epoch()
	case steps == 2:
		r.must(r.advance())
	}
	if steps >= 4 {
		if err := r.drain(); errors.Is(err, errCrash) {
			return true
		} else if err != nil {
			r.t.Fatal(err)
		}
	}
	return mayCrash && r.random.IntN(25) == 0
}

// TestCrashAtEveryStep crashes in each gap of the commit that epoch.go lists, with
// none, some and all of the unsynced writes kept, and more input waiting.
func TestCrashAtEveryStep(t *testing.T) {
	failNth := func(r *rig, n int, stored bool) {
		r.target.fault = func() (bool, bool) {
			n--
			return n == 0 && !stored, n == 0 && stored
		}
		if err := r.drain(); !errors.Is(err, errCrash) {
			r.t.Fatalf("the delivery gave %v", err)
		}
	}
	gaps := map[string]func(r *rig){
		"rows read":            func(*rig) {},
		"blocks written ahead": func(r *rig) { r.must(r.advance()); r.must(r.result.endEpoch()); r.must(r.state.Sync()) },
		"committed":            func(r *rig) { r.epoch() },
		"synced":               func(r *rig) { r.epoch(); r.must(r.state.Sync()) },
		"first block lost":     func(r *rig) { r.epoch(); failNth(r, 1, false) },
		"first reply lost":     func(r *rig) { r.epoch(); failNth(r, 1, true) },
		"second reply lost":    func(r *rig) { r.epoch(); failNth(r, 2, true) },
		"delivered":            func(r *rig) { r.epoch(); r.must(r.drain()) },
	}
	for name, reach := range gaps {
		for _, kept := range []int{0, 50, 100} {
			t.Run(fmt.Sprint(name, "/", kept), func(t *testing.T) {
				r := newRig(t, `CREATE STREAM a (k INT); CREATE STREAM b (k INT);
					CREATE PIPELINE p AS SELECT k FROM a JOIN b WITHIN 1 MINUTE ON k INTO discard WITH (batch_rows = 4)`, 1)
				r.createTopic("a", 1)
				r.createTopic("b", 1)
				var want []string
				send := func(topic string, from, to int) {
					for k := from; k < to; k++ {
						r.produce(topic, 0, r.now, nil, fmt.Appendf(nil, `{"k":%d}`, k))
					}
					r.produce(topic, 0, r.now, nil, []byte("not JSON"))
				}
				r.open()
				send("a", 10, 30)
				send("b", 10, 20)
				r.round()
				reach(r)
				send("b", 20, 30)
				r.crash(kept)
				r.settle()
				for k := 10; k < 30; k++ {
					want = append(want, fmt.Sprintf(`{"k":%d}`, k))
				}
				if diff := gocmp.Diff(want, r.target.take()); diff != "" {
					t.Error(diff)
				}
				if letters := r.letters(); len(letters) != 3 {
					t.Errorf("got the dead letters %q, want three", letters)
				}
			})
		}
	}
}
