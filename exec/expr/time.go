package expr

import (
	"fmt"
	"slices"
	"time"

	"braid/column"
)

const (
	secondsPerDay = 24 * 60 * 60
	microsPerDay  = secondsPerDay * 1e6
)

// time returns a DATE or TIMESTAMP in UTC.
func (n *node) time(row int) time.Time {
	word := n.word(row)
	if n.typ.Kind == column.Date {
		return time.Unix(word*secondsPerDay, 0).UTC()
	}
	tick := n.typ.NanosPerTick()
	perSecond := 1e9 / tick
	return time.Unix(word/perSecond, word%perSecond*tick).UTC()
}

// appendTime adds t to a vector of dates or timestamps, cut to its precision.
func appendTime(out *column.Vector, t time.Time) error {
	if out.Type.Kind == column.Date {
		return exact{digits: column.Int128Of(floorDiv(t.Unix(), secondsPerDay))}.appendTo(out)
	}
	scale := int(out.Type.Scale)
	ticks, _ := shiftLeft(column.Int128Of(t.Unix()), scale)
	ticks, _ = ticks.Add(column.Int128Of(int64(t.Nanosecond()) / out.Type.NanosPerTick()))
	return exact{ticks, scale}.appendTo(out)
}

func floorDiv(a, b int64) int64 { return a/b - boolWord(a%b < 0) }

// unit is a number of microseconds or, where that is zero, of months.
type unit struct{ micros, months int64 }

var units = map[string]unit{
	"microsecond": {micros: 1}, "millisecond": {micros: 1e3}, "second": {micros: 1e6},
	"minute": {micros: 60e6}, "hour": {micros: 3600e6}, "day": {micros: microsPerDay}, "week": {micros: 7 * microsPerDay},
	"month": {months: 1}, "quarter": {months: 3}, "year": {months: 12},
}

// firstMonday is 1970-01-05, from which units are counted so that weeks start on a Monday.
const firstMonday = 4 * microsPerDay

func (u unit) withinDay() bool { return u.months == 0 && u.micros < microsPerDay }

// ordinal numbers the unit that holds a wall clock's reading.
func (u unit) ordinal(wall time.Time) int64 {
	if u.months == 0 {
		return floorDiv(wall.UnixMicro()-firstMonday, u.micros)
	}
	year, month, _ := wall.Date()
	return floorDiv(int64(year)*12+int64(month)-1, u.months)
}

// start returns the start of the unit that holds t in t's zone.
func (u unit) start(t time.Time) time.Time {
	ordinal := u.ordinal(wallClock(t))
	if u.months != 0 {
		return column.FromWallClock(time.Date(0, time.Month(ordinal*u.months+1), 1, 0, 0, 0, 0, time.UTC), t.Location())
	}
	wall := time.UnixMicro(ordinal*u.micros + firstMonday)
	if u.withinDay() {
		// Keeping t's offset tells apart the two runs of an hour that the clocks repeat.
		return wall.Add(-column.OffsetOf(t))
	}
	return column.FromWallClock(wall, t.Location())
}

// withUnit builds a function whose argument i names a unit.
func withUnit(i int, build func(*node, unit) rowFunc) builder {
	return func(n *node) (kernel, error) {
		u, ok := units[n.args[i].expr.Text]
		if !ok {
			return nil, fmt.Errorf("unknown unit %s", n.args[i].expr)
		}
		return n.perRow(build(n, u)), nil
	}
}

//go:noinline
func addInterval(sign int64) func(*node, unit) rowFunc {
	return func(n *node, u unit) rowFunc {
		value, counts, out := n.args[0], n.args[1], n.vec
		// A longer step leaves the calendar from wherever it starts, and a shorter one overflows no word.
		const years = 10_000
		if u.months == 0 {
			most := years * 366 * microsPerDay / u.micros
			return func(row int) error {
				count := counts.word(row)
				if count < -most || count > most {
					return errOverflow
				}
				t, micros := value.time(row), sign*count*u.micros
				return appendTime(out, time.Unix(t.Unix()+micros/1e6, int64(t.Nanosecond())+micros%1e6*1e3))
			}
		}
		return func(row int) error {
			count := counts.word(row)
			if count < -years*12 || count > years*12 {
				return errOverflow
			}
			return appendTime(out, addMonths(value.time(row), int(sign*count*u.months)))
		}
	}
}

// addMonths keeps the day of the month, or takes the last where the new month is too short.
func addMonths(t time.Time, months int) time.Time {
	moved := t.AddDate(0, months, 0)
	if day := moved.Day(); day != t.Day() {
		return moved.AddDate(0, 0, -day)
	}
	return moved
}

func dateTrunc(n *node, u unit) rowFunc {
	value, zones := n.args[1], newZones(n.optional(2))
	// In UTC, a day and its parts are a fixed number of a timestamp's ticks.
	if zones.names == nil && n.typ.Kind == column.Timestamp && u.months == 0 && u.micros <= microsPerDay {
		step := max(1, u.micros*1e3/n.typ.NanosPerTick())
		return func(row int) error {
			word := value.word(row)
			start := floorDiv(word, step) * step
			if start > word {
				return errOverflow
			}
			n.vec.AppendWord(start)
			return nil
		}
	}
	return func(row int) error {
		t, err := zones.local(value, row)
		if err != nil {
			return err
		}
		return appendTime(n.vec, u.start(t))
	}
}

func dateDiff(n *node, u unit) rowFunc {
	zones := newZones(n.optional(3))
	return func(row int) error {
		from, err := zones.local(n.args[1], row)
		if err != nil {
			return err
		}
		to, err := zones.local(n.args[2], row)
		if err != nil {
			return err
		}
		if u.withinDay() {
			n.vec.AppendWord((u.start(to).UnixMicro() - u.start(from).UnixMicro()) / u.micros)
		} else {
			n.vec.AppendWord(u.ordinal(wallClock(to)) - u.ordinal(wallClock(from)))
		}
		return nil
	}
}

func isoWeekday(t time.Time) int { return int(t.Weekday()+6)%7 + 1 }

var timeFields = map[string]func(time.Time) int{
	"year": time.Time.Year, "day": time.Time.Day, "doy": time.Time.YearDay, "isodow": isoWeekday,
	"hour": time.Time.Hour, "minute": time.Time.Minute, "second": time.Time.Second, "nanosecond": time.Time.Nanosecond,

	"quarter":     func(t time.Time) int { return int(t.Month()+2) / 3 },
	"month":       func(t time.Time) int { return int(t.Month()) },
	"week":        func(t time.Time) int { _, week := t.ISOWeek(); return week },
	"dow":         func(t time.Time) int { return int(t.Weekday()) },
	"millisecond": func(t time.Time) int { return t.Nanosecond() / 1e6 },
	"microsecond": func(t time.Time) int { return t.Nanosecond() / 1e3 },
	"epoch":       func(t time.Time) int { return int(t.Unix()) },
}

func extract(n *node) (kernel, error) {
	field, ok := timeFields[n.args[0].expr.Text]
	if !ok {
		return nil, fmt.Errorf("unknown field %s", n.args[0].expr)
	}
	zones := newZones(n.optional(2))
	hasFraction := slices.Contains([]string{"millisecond", "microsecond", "nanosecond"}, n.args[0].expr.Text)
	value, last := n.args[1], newLastTime(n.args[1], zones, hasFraction)
	var result int64
	return n.perRow(func(row int) error {
		if !last.covers(value.word(row)) {
			t, err := zones.local(value, row)
			if err != nil {
				return err
			}
			result = int64(field(t))
			last.set(value.word(row))
		}
		n.vec.AppendWord(result)
		return nil
	}), nil
}

// toEpoch counts units of 10^-digits seconds.
func toEpoch(digits int) func(*node) rowFunc {
	return func(n *node) rowFunc {
		return func(row int) error {
			x := n.args[0].exact(row)
			x.scale -= digits
			return x.roundTo(0, down).appendTo(n.vec)
		}
	}
}

// fromEpoch reads units of 10^-digits seconds.
func fromEpoch(digits int) func(*node) rowFunc {
	return func(n *node) rowFunc {
		return func(row int) error {
			x := n.args[0].exact(row)
			x.scale += digits
			return x.roundTo(int(n.typ.Scale), down).appendTo(n.vec)
		}
	}
}
