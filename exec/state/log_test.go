package state

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"braid/column"
	"braid/exec/nanos"
	"braid/exec/tuple"
	"braid/planner/plan"
	"braid/storage"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func memoryState(t testing.TB) *storage.Pipeline {
	store, err := storage.OpenOn(vfs.NewMem(), "state")
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	must(t, store.CreatePipeline("p", nil))
	state, err := store.OpenPipeline("p")
	must(t, err)
	return state
}

// TestRowLogEqualsAList drives a log with disordered rows, a few of them far ahead
// and a few huge, on keys that are hot or not, and shrinks and reopens it now and then.
func TestRowLogEqualsAList(t *testing.T) {
	type row struct {
		key, time int64
		flags     Flags
	}
	input := &plan.Input{Key: []int{0}, Flows: []plan.Flow{{Columns: []column.Field{{Type: column.Of(column.Int64)}, {Type: column.Of(column.Bytes)}}}}}
	for seed := range uint64(12) {
		random, state := rand.New(rand.NewPCG(seed, 0)), memoryState(t)
		keys, memory := []int64{3, 3, 50}[seed%3], []int{1 << 30, 0, 60 << 10}[seed/4]
		var task *storage.Task
		var summary *LogSummary
		var log *Log
		reopen := func() {
			task, summary = state.Task(storage.TaskID{}), &LogSummary{}
			err := task.LoadSummary(summary)
			must(t, err)
			log, err = OpenLog(task.Log(0), summary, NewPacker(input, nil), memory, func(t int64) int64 { return t })
			must(t, err)
		}
		commit := func() {
			must(t, log.Save())
			task.SaveSummary(summary)
			must(t, state.Commit([]*storage.Task{task}))
			log.Shrink(memory)
		}
		reopen()
		var want []row
		wasCold := false
		for now := int64(0); now < 20_000; now += 100 {
			for range random.IntN(600) * random.IntN(2) {
				r := row{key: random.Int64N(keys), time: now + random.Int64N(800)}
				if seed%2 == 0 && random.IntN(500) == 0 {
					r.time += 1e6
				}
				batch := column.NewBatch(tuple.WithSystem(input.Columns()))
				batch.Columns[0].AppendWord(r.key)
				batch.Columns[1].AppendBytes(make([]byte, 10*blockBytes*(random.IntN(20_000)/19_999)))
				for _, v := range batch.Columns[2:] {
					v.AppendNull()
				}
				log.Append(tuple.Ref{Batch: batch, Row: 0}, Entry{Hash: tuple.Mix(uint64(r.key)), Time: r.time, Due: r.time})
				want = append(want, r)
			}

			k, from := random.Int64N(keys), now+random.Int64N(400)
			to := from + random.Int64N(300)
			var got, expected []row
			for h := range log.Between(tuple.Mix(uint64(k)), &from, to) {
				if h.IsOpenWith(storage.AppendWord(nil, k)) {
					got = append(got, row{k, h.Time, h.Flags})
					log.Mark(h, Matched)
				}
			}
			for i, r := range want {
				if r.key == k && from <= r.time && r.time <= to {
					expected, want[i].flags = append(expected, r), Matched
				}
			}
			byTime := func(a, b row) int { return int(a.time-b.time)*2 + int(a.flags) - int(b.flags) }
			if !slices.Equal(slices.SortedFunc(slices.Values(got), byTime), slices.SortedFunc(slices.Values(expected), byTime)) {
				t.Fatalf("seed %d at %d: got %v, want %v", seed, now, got, expected)
			}

			must(t, log.Sweep(now, func(h Row) error { log.Mark(h, Closed); return nil }))
			want = slices.DeleteFunc(want, func(r row) bool { return r.time < now })
			log.Trim()
			if random.IntN(3) == 0 {
				commit()
				if random.IntN(4) == 0 {
					reopen()
				}
			}
			log.check()
			if int(log.Open) != len(want) || log.rows > 2*len(want)+worthMoving {
				t.Fatalf("seed %d at %d: %d of %d rows are open, want %d", seed, now, log.Open, log.rows, len(want))
			}
			wasCold = wasCold || len(log.cold.blocks) > 0
		}
		if wasCold != (memory < 1<<30) {
			t.Errorf("seed %d: with %d bytes of memory, having cold rows was %t", seed, memory, wasCold)
		}

		must(t, log.Sweep(nanos.Max, func(h Row) error { log.Mark(h, Closed); return nil }))
		log.Trim()
		commit()
		must(t, task.Log(0).Read(0, 1<<62, func(s *storage.Segment) error { return fmt.Errorf("seed %d: block %d was left", seed, s.Block) }))
		if runs := log.Index.Runs; len(runs) > 0 {
			t.Errorf("seed %d: the runs %v were left", seed, runs)
		}
	}
}

// numberLog is a log of rows that have only a key, which is also their time.
type numberLog struct {
	*Log
	t     *testing.T
	state *storage.Pipeline
	task  *storage.Task
}

func newNumberLog(t *testing.T, rows int64) numberLog {
	input := &plan.Input{Key: []int{0}, Flows: []plan.Flow{{Columns: []column.Field{{Type: column.Of(column.Int64)}}}}}
	state, keys := memoryState(t), NewPacker(input, nil)
	keys.KeysOnly = true
	task := state.Task(storage.TaskID{})
	log, err := OpenLog(task.Log(0), &LogSummary{}, keys, 0, func(t int64) int64 { return t })
	must(t, err)
	batch := column.NewBatch(column.Types(input.Columns()))
	for k := range rows {
		batch.Columns[0].AppendWord(k)
		log.Append(tuple.Ref{Batch: batch, Row: int(k)}, Entry{Hash: tuple.Mix(uint64(k)), Time: k, Due: k})
	}
	return numberLog{log, t, state, task}
}

// turnCold commits twice, since the last block goes only once it is stored whole.
func (l numberLog) turnCold() {
	for range 2 {
		must(l.t, l.Save())
		must(l.t, l.state.Commit([]*storage.Task{l.task}))
		l.Shrink(0)
	}
}

func (l numberLog) closeRow(h Row) error {
	l.Mark(h, Closed)
	return nil
}

// TestOpenColdRowsMoveInParts has many open rows in front of more closed ones.
func TestOpenColdRowsMoveInParts(t *testing.T) {
	const open, all = 30_000, 70_000
	log := newNumberLog(t, all)
	log.turnCold()
	must(t, log.Sweep(nanos.Max, func(h Row) error {
		if h.Time >= open {
			return log.closeRow(h)
		}
		return nil
	}))
	for trims := 0; log.isSparse(); trims++ {
		log.Trim()
		if log.hotBytes > leastMoved+2*blockBytes || trims == 10 {
			t.Fatalf("trim %d leaves %d bytes in memory, and %d rows", trims, log.hotBytes, log.rows)
		}
		log.turnCold()
	}
	log.check()
	if log.Open != open {
		t.Errorf("%d rows are open, want %d", log.Open, open)
	}
}

// TestMatchesOutlastARestart marks rows all over a log, which stores them in lists. It is then opened
// with room for all of its blocks or for a few, twice, so that the second has only what the first stored.
func TestMatchesOutlastARestart(t *testing.T) {
	const rows = 20_000
	for _, memory := range []int{1 << 30, 100 << 10} {
		log, random, want := newNumberLog(t, rows), rand.New(rand.NewPCG(1, 0)), make([]bool, rows)
		commit := func() {
			must(t, log.Save())
			must(t, log.state.Commit([]*storage.Task{log.task}))
		}
		commit()
		for range 3 {
			for range 500 {
				k := random.Uint64N(rows)
				log.Mark(log.At(blockRows+k), Matched)
				want[k] = true
			}
			commit()
		}
		for range 2 {
			log.task = log.state.Task(storage.TaskID{})
			log.task.Loading = &storage.Loading{Limit: memory, Peak: memory, Rest: memory / 2}
			var err error
			log.Log, err = OpenLog(log.task.Log(0), log.LogSummary, log.Packer, memory, log.DueAt)
			must(t, err)
			commit()
			log.check()
			for k, matched := range want {
				if got := log.At(blockRows+uint64(k)).Flags == Matched; got != matched {
					t.Fatalf("with %d bytes, row %d is matched: %t", memory, k, got)
				}
			}
		}
		if log.HasColdRows() != (memory < 1<<30) {
			t.Errorf("with %d bytes, having cold rows is %t", memory, log.HasColdRows())
		}
	}
}

func TestSmallLogLosesOnlyItsShare(t *testing.T) {
	log := newNumberLog(t, 10)
	for range 100 {
		_, err := log.Evict(0.001, log.closeRow)
		must(t, err)
	}
	if log.Open != 9 {
		t.Errorf("%d of 10 rows are left after a tenth was evicted", log.Open)
	}
}
