package expr

import (
	"strconv"
	"time"

	"braid/planner"
)

// withFormat builds a function of a value, a format and perhaps a zone.
func withFormat(build func(*node, []planner.TimePiece, *zones) rowFunc) builder {
	return func(n *node) (kernel, error) {
		pieces, err := planner.SplitTimeFormat(n.args[1].expr.Text)
		if err != nil {
			return nil, err
		}
		return n.perRow(build(n, pieces, newZones(n.optional(2)))), nil
	}
}

func formatTime(n *node, pieces []planner.TimePiece, zones *zones) rowFunc {
	out := n.vec
	return func(row int) error {
		t, err := zones.local(n.args[0], row)
		if err != nil {
			return err
		}
		for _, piece := range pieces {
			out.Data = appendTimePiece(out.Data, t, piece)
		}
		out.EndValue()
		return nil
	}
}

// goLayouts has the directives that package time spells for us.
var goLayouts = [128]string{
	'Y': "2006", 'y': "06", 'm': "01", 'd': "02", 'e': "_2", 'j': "002", 'H': "15", 'I': "03", 'M': "04", 'S': "05",
	'p': "PM", 'b': "Jan", 'B': "January", 'a': "Mon", 'A': "Monday", 'z': "-0700", 'Z': "MST",
}

func appendTimePiece(dst []byte, t time.Time, piece planner.TimePiece) []byte {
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
	case 's':
		return strconv.AppendInt(dst, t.Unix(), 10)
	}
	return t.AppendFormat(dst, goLayouts[piece.Verb])
}
