package expr

import (
	"time"

	"braid/column"
	"braid/planner/typing"
)

// elapsed counts the whole units from one time to another. With shortMonths, the end of a
// month that has no such day completes a month, as it does when an INTERVAL is added.
//
//go:noinline
func elapsed(shortMonths bool) func(*node, unit) rowFunc {
	return func(n *node, u unit) rowFunc {
		return func(row int) error {
			from, to, sign := n.args[1].time(row), n.args[2].time(row), int64(1)
			if to.Before(from) {
				from, to, sign = to, from, -1
			}
			if u.months == 0 {
				micros := to.UnixMicro() - from.UnixMicro() - boolWord(to.Nanosecond()%1e3 < from.Nanosecond()%1e3)
				n.vec.AppendWord(sign * (micros / u.micros))
				return nil
			}
			month := unit{months: 1}
			months := month.ordinal(to) - month.ordinal(from)
			if due := addMonths(from, int(months)); due.After(to) || !shortMonths && due.Day() != from.Day() {
				months--
			}
			n.vec.AppendWord(sign * (months / u.months))
			return nil
		}
	}
}

func startOfInterval(n *node, u unit) rowFunc {
	zones := newZones(n.optional(3))
	return func(row int) error {
		count := n.args[1].word(row)
		if count < 1 || count > typing.MaxIntervalCount {
			return errOverflow
		}
		t, err := zones.local(n.args[0], row)
		if err != nil {
			return err
		}
		return appendTime(n.vec, u.startOfRun(t, count))
	}
}

// startOfRun returns the start of the run of count units that holds t. Each unit counts from where it does in ClickHouse.
func (u unit) startOfRun(t time.Time, count int64) time.Time {
	cut := func(value, origin, step int64) int64 { return origin + floorDiv(value-origin, step)*step }
	if u.months == 0 && u.micros < time.Hour.Microseconds() {
		return time.UnixMicro(cut(t.UnixMicro(), 0, count*u.micros))
	}
	wall := wallClock(t)
	var origin int64
	switch {
	case u.months != 0:
		if u.months < 12 {
			origin = 1900 * 12
		}
		month := cut(unit{months: 1}.ordinal(wall), origin, count*u.months)
		return column.FromWallClock(time.Date(0, time.Month(month+1), 1, 0, 0, 0, 0, time.UTC), t.Location())
	case u.withinDay():
		origin = cut(wall.UnixMicro(), 0, microsPerDay)
	case u.micros > microsPerDay:
		origin = firstMonday
	}
	return column.FromWallClock(time.UnixMicro(cut(wall.UnixMicro(), origin, count*u.micros)), t.Location())
}
