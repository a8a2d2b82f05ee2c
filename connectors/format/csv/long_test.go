package csv

import (
	"cmp"
	"errors"
	"strings"
	"testing"
)

// FuzzLongRow wants a row to end where split ends it, however its text is cut into pieces.
func FuzzLongRow(f *testing.F) {
	for _, row := range []string{
		"a,b\n", "a,b", "a\r", "a\r\r", "a\r\nb", "\n", byteOrderMark + " \"a\n\"\"\r\n\rb\" ,5\" nail\r\nc", "\"a\"",
		"\"stray\r\nb\n\"c\"\n", "\"a\" b,\"c\r\nd\"\n", "\"a\" \"\nb", "\"open\rb\n", "\"open", "\"a\n\"b", "\"a\"\t\"b\n\"\n",
	} {
		for piece := range uint8(3) {
			f.Add([]byte(row), piece, piece)
		}
	}
	f.Fuzz(func(t *testing.T, data []byte, piece, delimiter uint8) {
		r := &Reader{splitter: splitter{delimiter: ",\t ;"[delimiter%4]}}
		row := r.split(data, true)
		if row.Size == 0 {
			return
		}
		want := End{int64(row.Size), int64(len(row.Text)), int64(row.Lines), cmp.Or(row.Fault, ErrTooLong)}
		long, rest := r.LongRow(), data
		for n := len(byteOrderMark); ; n = 1 + int(piece) {
			n = min(n, len(rest))
			if got, found := long.Scan(rest[:n], n == 0); found && got != want {
				t.Fatalf("%q ends at %+v, want %+v", data, got, want)
			} else if found {
				return
			}
			rest = rest[n:]
		}
	})
}

func TestRowsAtAndPastTheirLimits(t *testing.T) {
	s := splitter{delimiter: ','}
	for _, c := range []struct {
		filler string
		count  int
		want   error
	}{{"a", maxRowSize, nil}, {"a", maxRowSize + 1, ErrTooLong}, {",", maxCells - 1, nil}, {",", maxCells, errTooWide}, {",", maxRowSize, errTooWide}} {
		text := strings.Repeat(c.filler, c.count)
		for _, after := range []string{"", "\r\nnext"} {
			row := s.split([]byte(text+after), true)
			if !errors.Is(row.Fault, c.want) || row.Fault == nil && len(row.Text) != c.count || len(s.cells) > maxCells+1 {
				t.Errorf("%d of %q before %q: %d bytes in %d cells, %v", c.count, c.filler, after, len(row.Text), len(s.cells), row.Fault)
			}
		}
	}
}
