package window

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"braid/column"
	"braid/exec/nanos"
	"braid/exec/operator"
	"braid/exec/operator/operatortest"
	"braid/exec/state"
	"braid/exec/timing"
	"braid/exec/tuple"
	"braid/planner/plan"
)

func forEachKind(t *testing.T, seeds uint64, test func(t *testing.T, random *rand.Rand, w plan.Windows)) {
	for name, w := range kinds {
		t.Run(name, func(t *testing.T) {
			operatortest.Seeds(t, seeds, func(t *testing.T, random *rand.Rand) { test(t, random, w) })
		})
	}
}

func lowestTime(rows []row) int64 {
	lowest := nanos.Max
	for _, r := range rows {
		lowest = min(lowest, r.Time)
	}
	return lowest
}

// isClosed reports whether a watermark has closed the window of a final row.
func isClosed(w plan.Windows, r row, watermark int64) bool {
	return r.Time+1 < watermark || r.Time+1 == watermark && w.Kind != plan.Session
}

func TestAgainstAModel(t *testing.T) {
	forEachKind(t, 10, func(t *testing.T, random *rand.Rand, w plan.Windows) {
		keys := random.IntN(3)
		stage, rows := newStage(keys, w), workload(random, 2500, keys)
		s := operatortest.Open(t, random, stage, open)
		combiner, want, count := NewCombiner(stage, true, &s.Closed), model(w, keys, rows), int64(len(rows))
		for len(rows) > 0 {
			n := min(random.IntN(300), len(rows))
			s.PushCombined(combiner, rows[:n]...)
			rows = rows[n:]
			// The last watermark is far ahead, but frees each group as any other would.
			watermark := min(lowestTime(rows), 2_000_000_000*second)
			if len(rows) == 0 && random.IntN(2) == 0 {
				watermark = nanos.Max
			}
			s.Advance(watermark)
			closed := slices.DeleteFunc(slices.Clone(want), func(r row) bool { return !isClosed(w, r, watermark) })
			if !w.Changes && len(closed) != len(s.Emitted) {
				s.Expect(closed)
			}
			if w.Kind != plan.Hop && !w.Changes {
				checkWaiting(t, s, count-int64(len(rows)))
			}
			if len(rows) == 0 || random.IntN(2) == 0 {
				s.Commit()
			}
		}
		operatortest.Compare(t, want, resultOf(s))
		if stats := s.Stats(); stats.Folded != count || stats.Sides[0].In != count || stats.Sides[0].Waiting != 0 || stats.HeldRows != 0 || stats.HeldBytes != 0 {
			t.Errorf("%d rows are counted as %+v", count, stats)
		}
		s.Must(s.Env.Store.Entries(nil, func(key, _ []byte) error {
			t.Errorf("the entry %x is left", key)
			return nil
		}))
	})
}

// checkWaiting is for final windows, of which each row is in one.
func checkWaiting(t *testing.T, s *operatortest.Shard, pushed int64) {
	for _, r := range s.Emitted {
		pushed -= r.Values[len(r.Values)-4].(int64)
	}
	if waiting := s.Stats().Sides[0].Waiting; waiting != pushed {
		t.Fatalf("%d rows wait, and %d are counted", pushed, waiting)
	}
}

func TestLateRows(t *testing.T) {
	tumble := plan.Windows{Kind: plan.Tumble, Size: 10 * time.Second}
	hop := plan.Windows{Kind: plan.Hop, Size: 20 * time.Second, Slide: 10 * time.Second}
	session := plan.Windows{Kind: plan.Session, Size: 10 * time.Second}
	withGrace := func(w plan.Windows) plan.Windows {
		w.Changes, w.Grace = true, 20*time.Second
		return w
	}
	for name, c := range map[string]struct {
		windows   plan.Windows
		early     []row
		watermark int64
		// counted come late and count in the result, and refused are dead letters.
		counted, refused []row
		gap              [2]int64
	}{
		"tumble":          {tumble, []row{at(101, 1, 1)}, 115, []row{at(110, 1, 2)}, []row{at(109, 1, 3), at(100, 2, 3)}, [2]int64{100, 109}},
		"tumble changes":  {withGrace(tumble), []row{at(101, 1, 1), at(111, 1, 1)}, 130, []row{at(110, 1, 2)}, []row{at(109, 1, 3)}, [2]int64{100, 109}},
		"hop":             {hop, []row{at(101, 1, 1)}, 125, []row{at(120, 1, 2)}, []row{at(105, 1, 3)}, [2]int64{90, 119}},
		"written session": {session, []row{at(100, 1, 1)}, 115, []row{at(111, 1, 2), at(105, 2, 2)}, []row{at(110, 1, 3)}, [2]int64{100, 121}},
		"long session":    {session, []row{at(100, 1, 1), at(110, 1, 1), at(120, 1, 1)}, 125, []row{at(101, 1, 2)}, []row{at(101, 2, 3)}, [2]int64{91, 125}},
		"session changes": {withGrace(session), []row{at(100, 1, 1), at(120, 1, 1)}, 130, []row{at(110, 1, 2)}, []row{at(99, 2, 3)}, [2]int64{89, 110}},
	} {
		t.Run(name, func(t *testing.T) {
			operatortest.Seeds(t, 6, func(t *testing.T, random *rand.Rand) {
				s := openKeyed(t, random, c.windows)
				s.Push(0, c.early...)
				s.Advance(c.watermark * second)
				s.Commit()
				s.Push(0, slices.Concat(c.counted, c.refused)...)
				s.Advance(nanos.Max)
				s.Commit()
				operatortest.Compare(t, model(c.windows, 1, slices.Concat(c.early, c.counted)), resultOf(s))
				gaps, late := s.Env.Summary.Gaps, int64(len(c.refused))
				if len(gaps) != 1 || [2]int64{gaps[0].From / second, gaps[0].To / second} != c.gap || gaps[0].Rows != late {
					t.Errorf("the gaps are %+v", gaps)
				}
				if stats := s.Stats(); len(s.Letters) != len(c.refused) || stats.Sides[0].SetAside != late || stats.Folded+late != stats.Sides[0].In {
					t.Errorf("%d dead letters are counted as %+v", len(s.Letters), stats)
				}
			})
		})
	}
}

func TestLateRowCountsInTheHopsThatAreOpen(t *testing.T) {
	operatortest.Seeds(t, 12, func(t *testing.T, random *rand.Rand) {
		w := kinds[[]string{"hop", "long hop"}[random.IntN(2)]]
		s := openKeyed(t, random, w)
		s.Advance(100 * second)
		var rows, want []row
		for now := int64(100); now < 140; now++ {
			rows = append(rows, at(now, random.Int64N(3), now), at(now-random.Int64N(25), random.Int64N(3), now))
			s.Push(0, rows[len(rows)-2:]...)
			s.Advance((now + 1) * second)
			want = append(want, slices.DeleteFunc(model(w, 1, rows), func(r row) bool { return r.Time/second != now })...)
			if random.IntN(8) == 0 {
				s.Commit()
			}
		}
		s.Expect(want)
		if late := s.Stats().Sides[0].SetAside; late == 0 || int(late) != len(s.Letters) {
			t.Errorf("%d late rows gave %d dead letters", late, len(s.Letters))
		}
	})
}

func TestWrongGuessRefusesOnlyWhatWasWritten(t *testing.T) {
	for _, name := range []string{"tumble", "hop", "session"} {
		operatortest.Seeds(t, 4, func(t *testing.T, random *rand.Rand) {
			s, rows := openKeyed(t, random, kinds[name]), []row{at(100, 1, 1), at(200, 1, 2)}
			s.Push(0, rows[0])
			_, err := s.Env.Advance(s.Operator, []timing.Progress{{Watermark: 90 * second, EmitFrontier: 500 * second}}, false)
			s.Must(err)
			s.Expect(model(kinds[name], 1, rows[:1]))
			s.Commit()
			s.Push(0, at(100, 1, 3), rows[1])
			s.Advance(nanos.Max)
			s.Expect(model(kinds[name], 1, rows))
			if gaps := s.Env.Summary.Gaps; len(s.Letters) != 1 || len(gaps) != 1 || gaps[0].Cause != operator.SilentPartition {
				t.Errorf("%s: %d dead letters, and the gaps %+v", name, len(s.Letters), gaps)
			}
		})
	}
}

func TestEachLateRowOfACombinedBatchIsALetter(t *testing.T) {
	w := kinds["tumble"]
	s := openKeyed(t, rand.New(rand.NewPCG(1, 0)), w)
	s.Advance(700 * second)
	onTime, late := slices.Repeat([]row{at(700, 1, 1)}, 500), slices.Repeat([]row{at(699, 1, 1)}, 3)
	s.PushCombined(NewCombiner(s.Env.Stage, false, &s.Closed), slices.Concat(late, onTime)...)
	s.Advance(nanos.Max)
	s.Expect(model(w, 1, onTime))
	if len(s.Letters) != len(late) {
		t.Errorf("there are %d dead letters", len(s.Letters))
	}
}

func TestOverflowAndEndlessTimesAreLetters(t *testing.T) {
	forEachKind(t, 1, func(t *testing.T, random *rand.Rand, w plan.Windows) {
		s, good := openKeyed(t, random, w), at(90, 2, 1)
		s.Push(0, at(90, 1, math.MaxInt64), at(90, 1, 1), good)
		overflows := len(model(w, 1, []row{good}))
		s.Push(0, row{Values: good.Values, Time: nanos.Min + 1}, row{Values: good.Values, Time: nanos.Max - 1})
		s.Advance(nanos.Max)
		s.Commit()
		operatortest.Compare(t, model(w, 1, []row{good}), resultOf(s))
		if len(s.Letters) != overflows+2 {
			t.Errorf("there are %d dead letters", len(s.Letters))
		}
	})
}

func TestFillsANewReaderWhileRowsChange(t *testing.T) {
	for name, w := range kinds {
		if !w.Changes {
			continue
		}
		t.Run(name, func(t *testing.T) {
			operatortest.Seeds(t, 6, func(t *testing.T, random *rand.Rand) { testFill(t, random, w) })
		})
	}
}

func testFill(t *testing.T, random *rand.Rand, w plan.Windows) {
	s := operatortest.OpenFilling(t, random, newStage(1, w), open)
	var rows []row
	push := func(count int) {
		for range count {
			rows = append(rows, at(random.Int64N(300), random.Int64N(40), random.Int64N(1000)))
		}
		s.Push(0, rows[len(rows)-count:]...)
	}
	push(800)
	s.Commit()
	s.Fill(10, func() { push(100) })
	operatortest.Compare(t, model(w, 1, rows), s.Current())
}

// withMemory has a shard count on so much memory.
func withMemory(bytes int) func(*operator.Env) (operator.Operator, error) {
	return func(env *operator.Env) (operator.Operator, error) {
		env.Memory = bytes
		return open(env)
	}
}

func TestWindowLargerThanMemory(t *testing.T) {
	forEachKind(t, 1, func(t *testing.T, random *rand.Rand, w plan.Windows) {
		const limit = 64 << 10
		s := operatortest.Open(t, random, newStage(1, w), withMemory(limit))
		var rows []row
		for epoch := range int64(4) {
			first := len(rows)
			for i := range int64(1500) {
				rows = append(rows, at(epoch, random.Int64N(4000), i), at(epoch, -1, random.Int64N(1<<40)))
			}
			s.Push(0, rows[first:]...)
			s.Commit()
			s.Operator.Shrink(limit)
			if size := s.Operator.Size(); size > limit {
				t.Fatalf("it takes %d bytes", size)
			}
		}
		s.Advance(1000 * second)
		s.Commit()
		operatortest.Compare(t, model(w, 1, rows), resultOf(s))
		for journal := range uint8(2) {
			kept, err := state.OpenKeyed(s.Env.Store.Journal(journal), journal == 0 && w.Kind != plan.Session)
			s.Must(err)
			left := kept.HasSpilled()
			if stats := s.Stats(); stats.HeldBytes != 0 || left && journal == 0 && w.Kind != plan.Session {
				t.Errorf("it holds %d bytes, and entries are left: %t", stats.HeldBytes, left)
			}
		}
	})
}

func TestClosedWindowsGiveTheirSpaceBack(t *testing.T) {
	for _, name := range []string{"tumble", "hop", "session", "tumble changes"} {
		s := openKeyed(t, rand.New(rand.NewPCG(2, 0)), kinds[name])
		s.Env.Host = discarding{}
		for epoch := range int64(60) {
			var rows []row
			for key := range int64(1000) {
				rows = append(rows, at(20*epoch, 1000*epoch+key, 1))
			}
			s.Push(0, rows...)
			s.Advance(20 * epoch * second)
			s.Commit()
			s.Emitted = nil
		}
		stored := 0
		s.Must(s.Env.Store.Journal(0).Read(func(segment []byte) error {
			stored += len(segment)
			return nil
		}))
		if held := s.Stats().HeldBytes; held > 100_000 || int64(stored) > 6*held {
			t.Errorf("%s holds %d bytes, and its journal has %d", name, held, stored)
		}
	}
}

// discarding is a host that keeps nothing.
type discarding struct{ operator.Host }

func (discarding) Emit(*column.Batch) error { return nil }

func TestNoAllocationForEachRow(t *testing.T) {
	forEachKind(t, 1, func(t *testing.T, random *rand.Rand, w plan.Windows) {
		s := operatortest.Open(t, random, newStage(1, w), withMemory(1<<30))
		s.Env.Host = discarding{}
		batch, now := column.NewBatch(tuple.WithSystem(s.Env.Stage.Inputs[0].Columns())), int64(0)
		for ; batch.Rows < 4096; batch.Rows++ {
			batch.Columns[0].AppendWord(random.Int64N(500))
			batch.Columns[1].AppendWord(random.Int64N(5))
			tuple.SystemOf(batch).AppendOrder(tuple.Order{})
		}
		rows, hashes := new(counter).upTo(batch.Rows), tuple.Key{0}.Hash(nil, batch)
		step := func() {
			now += 10 * second
			for i := range rows {
				tuple.SystemOf(batch).Time.Words[i] = now + int64(i%5)*second
			}
			s.Must(s.Operator.Push(0, batch, rows, hashes))
			s.Advance(now)
			s.Must(s.Operator.Flush())
		}
		for range 30 {
			step()
		}
		// The keyed state takes its memory in chunks.
		if allocations := testing.AllocsPerRun(10, step); allocations > 60 {
			t.Errorf("%v allocations for %d rows", allocations, len(rows))
		}
	})
}
