package operator

import (
	"cmp"
	"slices"
	"time"

	"braid/exec/nanos"
	"braid/exec/rules"
	"braid/exec/state"
)

// Whenever an operator writes or drops a row for want of another, it notes up to what time it
// has stopped expecting one. A row that then comes with such a time shows that rows were written
// without it. If logs up to 10:00:20 have been given their prices, and a price of 10:00:12
// arrives, the result's rows from 10:00:12 to 10:00:20 are a gap.

// Gap is a range of event time in which a result's rows may be missing or wrong.
type Gap struct {
	// From and To are both in it, in Unix nanoseconds.
	From, To int64
	Cause    GapCause
	// Rows counts the rows that came too late, or for FewMatches found no pair, or for NewWindow may lack one.
	Rows int64
}

// IsPartOf reports whether another gap has g's cause and all its times.
func (g Gap) IsPartOf(other Gap) bool {
	return g.Cause == other.Cause && other.From <= g.From && g.To <= other.To
}

// GapCause is why there is a gap. The texts are stored.
type GapCause string

// The causes.
const (
	// LateRows were behind their own partition's watermark.
	LateRows GapCause = "late rows"
	// SilentPartition gave rows after time had gone on without it.
	SilentPartition GapCause = "silent partition"
	// StateLimit had rows evicted that later ones needed.
	StateLimit GapCause = "state limit"
	// FewMatches is a join that has matched far fewer rows than usual.
	FewMatches GapCause = "few matches"
	// NewWindow is a join that a change has added, and that began without the rows from before.
	NewWindow GapCause = "new window"
)

const (
	// nearGaps are merged, and so are the nearest of more than mostGaps.
	nearGaps = time.Minute
	mostGaps = 64
)

// AddGap adds to a list that is in order of cause, and then of time.
func AddGap(gaps []Gap, gap Gap) []Gap {
	at, _ := slices.BinarySearchFunc(gaps, gap, func(a, b Gap) int { return cmp.Or(cmp.Compare(a.Cause, b.Cause), cmp.Compare(a.From, b.From)) })
	gaps = slices.Insert(gaps, at, gap)
	for {
		nearest, distance := 0, nanos.Max
		for i := 1; i < len(gaps); i++ {
			// Halves cannot overflow.
			if half := gaps[i].From/2 - gaps[i-1].To/2; gaps[i].Cause == gaps[i-1].Cause && half < distance {
				nearest, distance = i, half
			}
		}
		if nearest == 0 || distance > int64(nearGaps/2) && len(gaps) <= mostGaps {
			return gaps
		}
		earlier, later := &gaps[nearest-1], gaps[nearest]
		earlier.To, earlier.Rows = max(earlier.To, later.To), earlier.Rows+later.Rows
		gaps = slices.Delete(gaps, nearest, nearest+1)
	}
}

// NoteGap is for a row that has come after the operator stopped expecting it. f has its flags.
func (e *Env) NoteGap(from, to int64, f state.Flags) {
	cause := SilentPartition
	if f&state.ArrivedLate != 0 {
		cause = LateRows
	} else if e.Summary.Evicted > 0 {
		cause = StateLimit
	}
	e.StoreGap(Gap{From: from, To: max(from, to), Cause: cause, Rows: 1})
}

// StoreGap adds a gap to the summary.
func (e *Env) StoreGap(gap Gap) {
	if e.Without.Follows(rules.GapsAreStored) {
		e.Summary.Gaps = AddGap(e.Summary.Gaps, gap)
	}
}

// givenUp has the time up to which a shard has stopped expecting the rows of one input. Keys
// share its buckets, and after a restart all have the highest time of any. So it may find a gap
// where no row differs, but misses none.
type givenUp struct {
	// highest is stored. It is zero until something is given up.
	highest *int64
	// all is for every key.
	all     int64
	buckets []int64
}

func (g *givenUp) open(highest *int64) { g.highest, g.all = highest, cmp.Or(*highest, nanos.Min) }

// Forget is for an input whose rows all come again.
func (g *givenUp) Forget() { *g.highest, g.all, g.buckets = 0, nanos.Min, nil }

func (g *givenUp) NoteAll(t int64) {
	if t > g.all {
		g.all, *g.highest = t, max(t, cmp.Or(*g.highest, nanos.Min))
	}
}

func (g *givenUp) Note(hash uint64, t int64) {
	if g.buckets == nil {
		g.buckets = slices.Repeat([]int64{nanos.Min}, givenUpBuckets)
	}
	// A branch on t would be mispredicted for most rows.
	bucket := &g.buckets[hash%givenUpBuckets]
	*bucket = max(*bucket, t)
	if *g.highest == 0 {
		*g.highest = t
	}
	*g.highest = max(*g.highest, t)
}

// Warm prefetches the buckets that Note will write for some rows.
func (g *givenUp) Warm(hashes []uint64, rows []int32) {
	for i := 0; i < len(rows) && g.buckets != nil; i++ {
		state.Prefetch(&g.buckets[hashes[rows[i]]%givenUpBuckets])
	}
}

// Covers reports whether a row of some time comes too late. For nearly all, it reads no bucket.
func (g *givenUp) Covers(hash uint64, t int64) bool {
	return (t <= *g.highest || *g.highest == 0) && t <= g.Until(hash)
}

func (g *givenUp) Until(hash uint64) int64 {
	if g.buckets == nil {
		return g.all
	}
	return max(g.all, g.buckets[hash%givenUpBuckets])
}

const givenUpBuckets = 512
