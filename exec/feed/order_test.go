package feed

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func TestOrderHoldsEveryRow(t *testing.T) {
	start, day := time.Date(2026, 1, 5, 0, 0, 0, 0, time.UTC).UnixNano(), int64(24*time.Hour)
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		strayShare, skew := random.Float64()*random.Float64(), random.Int64N(2*day)-day
		var order Order
		var times, levels []int64
		for offset, now := int64(0), start; offset < 500; offset++ {
			now += random.Int64N(3 * Slack)
			at := now + skew
			if random.Float64() < strayShare {
				at += (random.Int64N(20*day) - 15*day) >> random.IntN(16)
			}
			order.Note(at, offset, now)
			times, levels = append(times, at), append(levels, order.Level)
		}
		if !slices.IsSorted(levels) || len(order.Strays) > mostStrays {
			t.Fatalf("seed %d: the level falls, or there are %d boxes", seed, len(order.Strays))
		}
		for i, at := range times {
			offset, level := int64(i), levels[i]
			if least, most := order.LevelAt(at, offset); level < least || level > most {
				t.Fatalf("seed %d, offset %d: the level %d is not from %d to %d", seed, offset, level, least, most)
			}
			holds := func(s Stretch) bool {
				return s.First <= offset && offset <= s.Last && s.Least <= level && level <= s.Most
			}
			if !slices.ContainsFunc(order.Holding(at, at), holds) {
				t.Fatalf("seed %d: no stretch has offset %d", seed, offset)
			}
		}
	}
}

func TestNearRowsAreNotedAsSingleOnes(t *testing.T) {
	random, now := rand.New(rand.NewPCG(1, 0)), time.Date(2026, 1, 5, 0, 0, 0, 0, time.UTC).UnixMilli()
	var single Order
	near := 0
	for range 300 {
		batch, before, ticks := single, single, make([]int64, 3)
		for i := range ticks {
			now += random.Int64N(30_000)
			ticks[i] = now - random.Int64N(90_000)
			single.Note(ticks[i]*1e6, 0, now*1e6)
		}
		want := before
		if batch.NoteIfNear(ticks, 1e6) {
			want, near = single, near+1
		}
		if batch.Level != want.Level || batch.Leaps != want.Leaps || len(batch.Strays) != len(want.Strays) {
			t.Fatalf("%v gave %+v, want %+v", ticks, batch, want)
		}
	}
	if near < 30 || near > 270 {
		t.Errorf("%d of 300 batches were near the level", near)
	}
}

func TestOneWrongClockIsOneStray(t *testing.T) {
	var order Order
	now := time.Date(2026, 1, 5, 0, 0, 0, 0, time.UTC).UnixNano()
	for offset := range int64(1000) {
		now += int64(time.Second)
		order.Note(now, offset, now)
		if offset == 500 {
			order.Note(now+int64(time.Hour), offset, now)
		}
	}
	if len(order.Strays) != 1 || order.Strays[0].First != 500 || order.Strays[0].Last != 500 || order.Level != now {
		t.Errorf("got %+v", order)
	}
}
