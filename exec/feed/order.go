package feed

import (
	"math/bits"
	"slices"
	"time"
)

// Order says where in a partition the rows of an event time can be, so that a repair need not read
// it all. It goes by the partition's level: the highest believed time so far, which never falls.
//
// Nearly all rows are at most Slack below the level, so a binary search finds them. The others are
// strays, and a few boxes say where those are:
//
//	offset   100    101    102    103    104
//	time     10:00  10:01  07:30  10:02  07:31
//	level    10:00  10:01  10:01  10:02  10:02     one box: 07:30 to 07:31, offsets 102 to 104
type Order struct {
	// Clock is a digest of how the rows are timed. When that changes, the order begins anew.
	Clock uint64 `json:",omitempty"`
	// Since is the first offset that has been noted, and SinceStamp the highest record timestamp then.
	// FromStart is set if the pipeline had read nothing before it.
	Since, SinceStamp int64 `json:",omitempty"`
	FromStart         bool  `json:",omitempty"`
	Level             int64 `json:",omitempty"`
	// Leaps counts the last rows, if each was far above the level.
	Leaps  int     `json:",omitempty"`
	Strays []Stray `json:",omitempty"`
}

// Stray is a box around some rows that were far from the level. All its bounds are inclusive.
type Stray struct {
	// From and To are times, and First and Last offsets.
	From, To, First, Last int64
	// Least and Most bound how far the level was above a row. They are negative for rows ahead of it.
	Least, Most int64
}

const (
	// Slack is how far below the level a row that is no stray may be.
	Slack = int64(time.Minute)
	// FurthestAhead is how far past its partition's clock an event time may lie.
	FurthestAhead = 24 * time.Hour

	// A leap that the record's timestamp does not confirm is believed after so many rows.
	believedLeaps = 100
	mostStrays    = 24
	// latestTime leaves room in an int64 for the sums of times and distances.
	latestTime = 1<<62 - 1
)

// Clamp gives the time that an Order takes a row to have.
func Clamp(t int64) int64 { return min(max(t, 0), latestTime) }

// Note takes the next row's time and offset. clock is its partition's.
func (o *Order) Note(t, offset, clock int64) {
	t = Clamp(t)
	below := o.Level - t
	if below < -Slack {
		o.Leaps = min(o.Leaps+1, believedLeaps)
		if ahead := t - clock; ahead <= Slack || o.Leaps == believedLeaps && ahead <= int64(FurthestAhead) {
			o.Level = t
			return
		}
	} else if below <= Slack {
		o.Level, o.Leaps = max(o.Level, t), 0
		return
	}
	o.addStray(Stray{From: t, To: t, First: offset, Last: offset, Least: below, Most: below})
}

// NoteIfNear is Note for some rows whose times are in ticks of a unit, if each is within Slack of
// the level, as in nearly every batch. Otherwise it notes none.
func (o *Order) NoteIfNear(ticks []int64, unit int64) (noted bool) {
	level := o.Level
	for _, tick := range ticks {
		t := Clamp(tick * unit)
		if below := level - t; below < -Slack || below > Slack {
			return false
		}
		level = max(level, t)
	}
	o.Level, o.Leaps = level, 0
	return true
}

// NoteRetried takes a row that is read out of turn, from a dead letter. All that is known of the
// level there is that it was no higher than now.
func (o *Order) NoteRetried(t, offset int64) {
	t = Clamp(t)
	if offset >= o.Since {
		o.addStray(Stray{From: t, To: t, First: offset, Last: offset, Least: -t, Most: o.Level - t})
	}
}

func (o *Order) addStray(row Stray) {
	// A box takes the rows that come within a few minutes of event time of it, and are about as far off.
	const near = 5 * Slack
	for i := len(o.Strays) - 1; i >= 0; i-- {
		if s := &o.Strays[i]; s.class() == row.class() && s.From-near <= row.From && row.From <= s.To+near {
			s.cover(row)
			return
		}
	}
	o.Strays = append(o.Strays, row)
	if len(o.Strays) > mostStrays {
		o.mergeNearest(row.Last)
	}
}

// class is the same for distances from the level that are within a factor of four or so.
func (s *Stray) class() int {
	if s.Most < 0 {
		return -1 - bits.Len64(uint64(-s.Most/Slack))/2
	}
	return bits.Len64(uint64(s.Most/Slack)) / 2
}

func (s *Stray) cover(other Stray) {
	s.From, s.First, s.Least = min(s.From, other.From), min(s.First, other.First), min(s.Least, other.Least)
	s.To, s.Last, s.Most = max(s.To, other.To), max(s.Last, other.Last), max(s.Most, other.Most)
}

// mergeNearest prefers boxes of one class, and old ones, whose records are the first to expire.
func (o *Order) mergeNearest(offset int64) {
	into, from, lowest := 0, 0, 0.0
	for i := range o.Strays {
		for j := i + 1; j < len(o.Strays); j++ {
			a, b := &o.Strays[i], &o.Strays[j]
			cost := float64(max(b.First-a.Last, 1)) / float64(max(offset-max(a.Last, b.Last), 0)+1)
			if a.class() != b.class() {
				cost = (cost + 1) * 1e9
			}
			if from == 0 || cost < lowest {
				into, from, lowest = i, j, cost
			}
		}
	}
	o.Strays[into].cover(o.Strays[from])
	o.Strays = slices.Delete(o.Strays, from, from+1)
}

// LevelAt bounds the level at a row that has been noted.
func (o *Order) LevelAt(t, offset int64) (least, most int64) {
	t = Clamp(t)
	least, most = t, t+Slack
	for _, s := range o.Strays {
		if s.First <= offset && offset <= s.Last && s.From <= t && t <= s.To {
			least, most = min(least, t+s.Least), max(most, t+s.Most)
		}
	}
	return least, most
}

// Stretch is the records from offset First to Last at which the level was from Least to Most.
type Stretch struct{ First, Last, Least, Most int64 }

// Holding lists stretches that have all the noted rows from one time to another, both included.
func (o *Order) Holding(from, to int64) []Stretch {
	from, to = Clamp(from), Clamp(to)
	stretches := []Stretch{{First: o.Since, Last: latestTime, Least: from, Most: to + Slack}}
	for _, s := range o.Strays {
		if s.From <= to && from <= s.To {
			stretches = append(stretches, Stretch{s.First, s.Last, max(from, s.From) + s.Least, min(to, s.To) + s.Most})
		}
	}
	return stretches
}
