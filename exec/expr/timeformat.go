package expr

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"braid/column"
)

// withFormat builds a function of a value, a format and perhaps a zone.
func withFormat(build func(*node, column.TimePattern, *zones) rowFunc) builder {
	return func(n *node) (kernel, error) {
		pattern, err := column.ParseTimePattern(n.args[1].expr.Text)
		if err != nil {
			return nil, err
		}
		return n.perRow(build(n, pattern, newZones(n.optional(2)))), nil
	}
}

func parseTime(n *node, pattern column.TimePattern, zones *zones) rowFunc {
	return func(row int) error {
		zone, err := zones.at(row)
		if err != nil {
			return err
		}
		t, zoned, err := pattern.Read(n.args[0].bytes(row))
		if err != nil {
			return err
		}
		if !zoned {
			t = column.FromWallClock(t, zone)
		}
		return appendTime(n.vec, t)
	}
}

func formatTime(n *node, pattern column.TimePattern, zones *zones) rowFunc {
	hasFraction := slices.ContainsFunc(pattern, func(piece column.TimePiece) bool { return strings.IndexByte("LfN", piece.Verb) >= 0 })
	value, last := n.args[0], newLastTime(n.args[0], zones, hasFraction)
	var text []byte
	return func(row int) error {
		if !last.covers(value.word(row)) {
			t, err := zones.local(value, row)
			if err != nil {
				return err
			}
			text = text[:0]
			for _, piece := range pattern {
				text = appendTimePiece(text, t, piece)
			}
			last.set(value.word(row))
		}
		n.vec.AppendBytes(text)
		return nil
	}
}

// goLayouts has the directives that package time spells for us.
var goLayouts = [128]string{
	'Y': "2006", 'y': "06", 'm': "01", 'd': "02", 'e': "_2", 'j': "002", 'H': "15", 'I': "03", 'M': "04", 'S': "05",
	'p': "PM", 'b': "Jan", 'B': "January", 'a': "Mon", 'A': "Monday", 'z': "-0700", 'Z': "MST",
}

func appendTimePiece(dst []byte, t time.Time, piece column.TimePiece) []byte {
	if piece.Flag != 0 {
		return appendFlaggedPiece(dst, t, piece)
	}
	switch piece.Verb {
	case 0:
		return append(dst, piece.Text...)
	case 'L':
		return appendPadded(dst, uint64(t.Nanosecond()/1e6), 3)
	case 'f':
		return appendPadded(dst, uint64(t.Nanosecond()/1e3), 6)
	case 'N':
		return appendPadded(dst, uint64(t.Nanosecond()), 9)
	case 'u':
		return append(dst, '0'+byte(isoWeekday(t)))
	case 'w':
		return append(dst, '0'+byte(t.Weekday()))
	case 'q':
		return append(dst, '0'+byte(t.Month()+2)/3)
	case 'V':
		_, week := t.ISOWeek()
		return appendPadded(dst, uint64(week), 2)
	case 'G':
		year, _ := t.ISOWeek()
		return appendPadded(dst, uint64(year), 4)
	case 's':
		return strconv.AppendInt(dst, t.Unix(), 10)
	}
	return t.AppendFormat(dst, goLayouts[piece.Verb])
}

func appendFlaggedPiece(dst []byte, t time.Time, piece column.TimePiece) []byte {
	start := len(dst)
	switch {
	case piece.Flag == ':':
		return t.AppendFormat(dst, "-07:00")
	case piece.Flag == 'E':
		return t.AppendFormat(dst, "Z07:00")
	case piece.Verb == 'z' && column.OffsetOf(t)%time.Hour == 0:
		return t.AppendFormat(dst, "Z07")
	case piece.Verb == 'z':
		return t.AppendFormat(dst, "-0700")
	case piece.Verb == 'N':
		return appendPadded(dst, uint64(t.Nanosecond()), 9)[:start+int(piece.Flag-'0')]
	}
	dst = t.AppendFormat(dst, goLayouts[piece.Verb])
	for len(dst) > start+1 && dst[start] == '0' {
		dst = append(dst[:start], dst[start+1:]...)
	}
	return dst
}
