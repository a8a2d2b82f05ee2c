package expr

import "braid/column"

// lastTime is the second for which a function of a time was last computed. A stream's times are
// close together, so most rows can take that result, and need no calendar.
type lastTime struct {
	// from is its first tick, and ticks its length, or zero before there is a result.
	from, ticks int64
	// unit is zero where the zone may differ from row to row.
	unit int64
}

// newLastTime goes by single ticks for a function that shows fractions of a second.
func newLastTime(value *node, zones *zones, hasFraction bool) *lastTime {
	switch {
	case zones.names != nil && !zones.names.isConstant():
		return &lastTime{}
	case hasFraction || value.typ.Kind != column.Timestamp:
		return &lastTime{unit: 1}
	}
	return &lastTime{unit: 1e9 / value.typ.NanosPerTick()}
}

func (l *lastTime) covers(word int64) bool {
	return word >= l.from && uint64(word-l.from) < uint64(l.ticks)
}

func (l *lastTime) set(word int64) {
	l.ticks = 0
	if l.unit == 0 {
		return
	}
	// The lowest times' second begins before the lowest word.
	if from := floorDiv(word, l.unit) * l.unit; from <= word {
		l.from, l.ticks = from, l.unit
	}
}
