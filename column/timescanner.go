package column

import (
	"encoding/binary"
	"time"
)

// TimeScanner reads the commonest spellings of a TIMESTAMP quickly, and gives what
// AppendText would. A stream's times are close together, so it remembers the last minute.
type TimeScanner struct {
	// Zone is that of a time that names none. Nil is UTC.
	Zone *time.Location

	// minute is text such as 2024-03-01T12:30, seconds is its value in UTC, and east is
	// Zone's offset at that time.
	minute        [2]uint64
	seconds, east int64
}

// Append adds a time such as 2024-03-01T12:30:59, with any fraction and zone, to a vector
// of timestamps. It reports false for other text, which may still be valid.
func (s *TimeScanner) Append(v *Vector, text []byte) bool {
	const minuteSize, secondSize = 16, 19
	if len(text) < secondSize || text[minuteSize] != ':' {
		return false
	}
	minute := [2]uint64{binary.LittleEndian.Uint64(text), binary.LittleEndian.Uint64(text[8:])}
	if (minute != s.minute || minute[0] == 0) && !s.learn(text[:minuteSize], minute) {
		return false
	}
	second := pair(text, minuteSize+1)
	if uint64(second) > 59 {
		return false
	}
	ticks, i, missing := s.seconds+second, secondSize, v.Type.Scale
	// Milliseconds, in UTC or with no zone, are the commonest ending, and are spared the loop.
	if size := len(text) - secondSize; (size == len(".000") || size == len(".000Z") && text[i+4] == 'Z') && text[i] == '.' && missing >= 3 {
		if a, b, c := text[i+1]-'0', text[i+2]-'0', text[i+3]-'0'; a <= 9 && b <= 9 && c <= 9 {
			if size == len(".000") {
				ticks -= s.east
			}
			v.AppendWord((ticks*1000 + int64(a)*100 + int64(b)*10 + int64(c)) * ticksPerSecond(missing-3))
			return true
		}
	}
	if i+1 < len(text) && text[i] == '.' && text[i+1]-'0' <= 9 {
		for i++; i < len(text) && text[i]-'0' <= 9; i++ {
			if missing > 0 {
				ticks, missing = ticks*10+int64(text[i]-'0'), missing-1
			}
		}
	}
	ticks *= ticksPerSecond(missing)
	if zone := text[i:]; string(zone) != "Z" {
		east := s.east
		if len(zone) > 0 {
			var err error
			east, err = parseZone(zone)
			if err != nil {
				return false
			}
		}
		ticks -= east * ticksPerSecond(v.Type.Scale)
	}
	v.AppendWord(ticks)
	return true
}

func (s *TimeScanner) learn(text []byte, minute [2]uint64) bool {
	// Within this many seconds of 1970, a time fits every precision.
	const reach = 9e9
	if text[4] != '-' || text[7] != '-' || text[13] != ':' {
		return false
	}
	at, err := parseISO(text)
	if err != nil || at.seconds < -reach || at.seconds > reach {
		return false
	}
	if s.Zone != nil {
		// Long ago, some zones changed their clocks within a minute.
		east := at.in(s.Zone).zone
		if east != (isoTime{seconds: at.seconds + 59}).in(s.Zone).zone {
			return false
		}
		s.east = east
	}
	s.minute, s.seconds = minute, at.seconds
	return true
}
