package column

import "math"

// The calendar runs from 0001-01-01 to 9999-12-31, counted from 1970.
const (
	firstDay      = -719162
	lastDay       = 2932896
	secondsPerDay = 24 * 60 * 60
)

// wordRange is an inclusive range of words.
type wordRange struct{ low, high int64 }

var kindRanges = func() (ranges [len(kindNames)]wordRange) {
	for k := range Kind(len(ranges)) {
		switch {
		case k == Bool:
			ranges[k] = wordRange{0, 1}
		case k == Date:
			ranges[k] = wordRange{firstDay, lastDay}
		case k.IsSigned():
			ranges[k] = wordRange{-1 << (k.Bits() - 1), 1<<(k.Bits()-1) - 1}
		case k.IsUnsigned() && k != Uint64:
			ranges[k] = wordRange{0, 1<<k.Bits() - 1}
		default:
			ranges[k] = wordRange{math.MinInt64, math.MaxInt64}
		}
	}
	return ranges
}()

var timestampRanges = func() (ranges [MaxTimestampPrecision + 1]wordRange) {
	for scale := range ranges {
		r := wordRange{math.MinInt64, math.MaxInt64}
		ticksPerDay := secondsPerDay * ticksPerSecond(uint8(scale))
		if firstDay >= r.low/ticksPerDay {
			r.low = firstDay * ticksPerDay
		}
		if lastDay < r.high/ticksPerDay {
			r.high = (lastDay+1)*ticksPerDay - 1
		}
		ranges[scale] = r
	}
	return ranges
}()

func (t Type) wordRange() wordRange {
	if t.Kind == Timestamp {
		return timestampRanges[t.Scale]
	}
	return kindRanges[t.Kind]
}

// Holds reports whether word is a value of t, which is kept in Words. A DATE or
// TIMESTAMP runs from the year 1 to 9999, as far as 64 bits allow. Every word is
// a BIGINT UNSIGNED, so the caller rules out a negative number first.
func (t Type) Holds(word int64) bool {
	r := t.wordRange()
	return r.low <= word && word <= r.high
}
