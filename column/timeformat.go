package column

import (
	"errors"
	"fmt"
	"strings"
)

var (
	errNotISO      = errors.New("expected ISO 8601, such as 2024-03-01T12:30:00Z")
	errPartOfADay  = errors.New("it is not a whole number of days")
	epochUnitNames = map[string]int{"epoch_s": 0, "epoch_ms": 3, "epoch_us": 6, "epoch_ns": 9}
)

// TimeFormat reads the values of a column that has a FORMAT. It is safe for concurrent use.
type TimeFormat struct {
	format string
	read   func(text []byte) (word int64, err error)
}

// ParseTimeFormat prepares to read values of t, a TIMESTAMP or DATE. The format is
// epoch_s, epoch_ms, epoch_us, epoch_ns, epoch_days, iso8601 or a TimePattern.
func ParseTimeFormat(format string, t Type) (*TimeFormat, error) {
	if t.Kind != Timestamp && t.Kind != Date {
		return nil, fmt.Errorf("FORMAT is for TIMESTAMP and DATE, not %s", t)
	}
	f, name := &TimeFormat{format: format}, strings.ToLower(format)
	switch unit, isEpoch := epochUnitNames[name]; {
	case isEpoch:
		f.read = func(text []byte) (int64, error) { return t.parseEpoch(text, unit) }
	case name == "epoch_days":
		f.read = t.parseEpochDays
	case name == "iso8601":
		f.read = t.parseOnlyISO
	case !strings.Contains(format, "%"):
		return nil, errors.New("expected epoch_s, epoch_ms, epoch_us, epoch_ns, epoch_days, iso8601 or a pattern such as %d/%m/%Y %H:%M")
	default:
		pattern, err := ParseTimePattern(format)
		if err != nil {
			return nil, err
		}
		if problem, hint := pattern.Unreadable(); problem != "" {
			return nil, fmt.Errorf("it %s; %s", problem, hint)
		}
		f.read = func(text []byte) (int64, error) {
			at, _, err := pattern.Read(text)
			if err != nil {
				return 0, err
			}
			return t.wordOf(isoTime{seconds: at.Unix(), nanos: int64(at.Nanosecond())})
		}
	}
	return f, nil
}

// Append adds the time that text, which has no quotes, spells. v has the format's
// type. On an error nothing is added.
func (f *TimeFormat) Append(v *Vector, text []byte) error {
	word, err := f.read(text)
	if err != nil {
		return fmt.Errorf("cannot read %s as %s with FORMAT %q: %w", Quote(text), v.Type, f.format, v.explain(err))
	}
	v.AppendWord(word)
	return nil
}

// parseEpoch reads a number of 10^-unit seconds.
func (t Type) parseEpoch(text []byte, unit int) (int64, error) {
	var n numeral
	if !n.parse(text) {
		return 0, errNotANumber
	}
	if t.Kind == Timestamp {
		return t.ticksIn(&n, unit)
	}
	seconds, err := TimestampOf(0).ticksIn(&n, unit)
	if err != nil {
		return 0, err
	}
	if _, exact, _ := n.scaled(-unit); !exact {
		return 0, errTimeOfDay
	}
	return t.wordOf(isoTime{seconds: seconds})
}

func (t Type) parseEpochDays(text []byte) (int64, error) {
	days, err := Of(Date).parseInteger(text)
	switch {
	case errors.Is(err, errFraction):
		return 0, errPartOfADay
	case err != nil:
		return 0, err
	}
	return t.wordOf(isoTime{seconds: days * secondsPerDay})
}

func (t Type) parseOnlyISO(text []byte) (int64, error) {
	at, err := parseISO(text)
	switch {
	case errors.Is(err, errNotATime):
		return 0, errNotISO
	case err != nil:
		return 0, err
	}
	return t.wordOf(at)
}
