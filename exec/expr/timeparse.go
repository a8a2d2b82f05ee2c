package expr

import (
	"errors"
	"math"
	"strings"
	"time"

	"braid/planner"
)

var (
	errFormat     = errors.New("the text does not fit the format")
	errNoSuchTime = errors.New("there is no such day")
)

// parseTime does not use time.Parse, whose layouts cannot hold arbitrary plain text.
func parseTime(n *node, pieces []planner.TimePiece, zones *zones) rowFunc {
	return func(row int) error {
		zone, err := zones.at(row)
		if err != nil {
			return err
		}
		s := timeScanner{text: n.args[0].bytes(row), month: 1, day: 1, weekday: -1}
		for _, piece := range pieces {
			s.scan(piece)
		}
		t, err := s.instant(zone)
		if err != nil {
			return err
		}
		return appendTime(n.vec, t)
	}
}

// timeScanner gathers the fields of a time from the front of text.
type timeScanner struct {
	text []byte
	bad  bool

	year, month, day, yearDay, weekday int
	hour, minute, second, nanos        int
	offset, epoch                      int

	twelveHour, afternoon, hasOffset, hasEpoch bool
}

func (s *timeScanner) scan(piece planner.TimePiece) {
	switch piece.Verb {
	case 0:
		s.bad = !s.skip(piece.Text) || s.bad
	case 'Y':
		s.year = s.number(4, 4, 1, 9999)
	case 'y':
		s.year = 1969 + (s.number(2, 2, 0, 99)+31)%100
	case 'm':
		s.month = s.number(1, 2, 1, 12)
	case 'd', 'e':
		s.skip(" ")
		s.day = s.number(1, 2, 1, 31)
	case 'j':
		s.yearDay = s.number(1, 3, 1, 366)
	case 'H':
		s.hour = s.number(1, 2, 0, 23)
	case 'I':
		s.hour, s.twelveHour = s.number(1, 2, 1, 12)%12, true
	case 'M':
		s.minute = s.number(1, 2, 0, 59)
	case 'S':
		s.second = s.number(1, 2, 0, 59)
	case 'L', 'f', 'N':
		left := len(s.text)
		s.nanos = s.number(1, 9, 0, 1e9)
		s.nanos *= int(math.Pow10(9 - left + len(s.text)))
	case 'p':
		s.afternoon = s.skip("PM")
		s.bad = !s.afternoon && !s.skip("AM") || s.bad
	case 'b', 'B':
		s.month = s.name(1, 12, func(i int) string { return time.Month(i).String() })
	case 'a', 'A':
		s.weekday = s.name(0, 6, func(i int) string { return time.Weekday(i).String() })
	case 'u':
		s.weekday = s.number(1, 1, 1, 7) % 7
	case 'w':
		s.weekday = s.number(1, 1, 0, 6)
	case 'z':
		s.offset, s.hasOffset = s.zoneOffset(), true
	case 's':
		sign := 1 - 2*int(boolWord(s.skip("-")))
		s.epoch, s.hasEpoch = sign*s.number(1, 12, 0, 1e12), true
	default:
		s.bad = true
	}
}

// skip passes over word, in any letter case, if it comes next.
func (s *timeScanner) skip(word string) bool {
	found := len(s.text) >= len(word) && strings.EqualFold(asString(s.text[:len(word)]), word)
	if found {
		s.text = s.text[len(word):]
	}
	return found
}

func (s *timeScanner) number(fewest, most, low, high int) int {
	n, digits := 0, 0
	for ; digits < min(most, len(s.text)) && isDigit(s.text[digits]); digits++ {
		n = n*10 + int(s.text[digits]-'0')
	}
	s.text, s.bad = s.text[digits:], s.bad || digits < fewest || n < low || n > high
	return n
}

// name reads an English name, whole or as its first three letters.
func (s *timeScanner) name(low, high int, spell func(int) string) int {
	for i := low; i <= high; i++ {
		if name := spell(i); s.skip(name) || s.skip(name[:3]) {
			return i
		}
	}
	s.bad = true
	return low
}

func (s *timeScanner) zoneOffset() int {
	sign := 1
	switch {
	case s.skip("Z"):
		return 0
	case s.skip("-"):
		sign = -1
	case !s.skip("+"):
		s.bad = true
	}
	minutes := 60 * s.number(2, 2, 0, 23)
	if s.skip(":") || len(s.text) > 0 && isDigit(s.text[0]) {
		minutes += s.number(2, 2, 0, 59)
	}
	return sign * minutes * 60
}

func (s *timeScanner) instant(zone *time.Location) (time.Time, error) {
	if s.bad || len(s.text) > 0 {
		return time.Time{}, errFormat
	}
	if s.hasEpoch {
		return time.Unix(int64(s.epoch), int64(s.nanos)), nil
	}
	if s.twelveHour && s.afternoon {
		s.hour += 12
	}
	wall := time.Date(s.year, time.Month(s.month), s.day, s.hour, s.minute, s.second, s.nanos, time.UTC)
	exists := wall.Day() == s.day
	if s.yearDay > 0 {
		wall = wall.AddDate(0, 0, s.yearDay-wall.YearDay())
	}
	if !exists || wall.Year() != s.year || s.weekday >= 0 && int(wall.Weekday()) != s.weekday {
		return time.Time{}, errNoSuchTime
	}
	if s.hasOffset {
		return wall.Add(-time.Duration(s.offset) * time.Second), nil
	}
	return fromWallClock(wall, zone), nil
}
