package main

import (
	"fmt"
	"io"
	"math"
	"strings"

	"github.com/dustin/go-humanize"
)

// table is a section of the report.
type table struct {
	title, note string
	header      []string
	labels      int // how many columns at the left hold words
	rows        [][]string
}

func (t *table) add(cells ...string) { t.rows = append(t.rows, cells) }

// write prints nothing for a table with no rows.
func (t *table) write(w io.Writer) {
	if len(t.rows) == 0 {
		return
	}
	fmt.Fprintf(w, "\n## %s\n\n", t.title)
	if t.note != "" {
		fmt.Fprintf(w, "%s\n\n", t.note)
	}
	fmt.Fprintf(w, "| %s |\n", strings.Join(t.header, " | "))
	fmt.Fprintf(w, "|%s%s\n", strings.Repeat("---|", t.labels), strings.Repeat("--:|", len(t.header)-t.labels))
	for _, cells := range t.rows {
		cells = append(cells, make([]string, len(t.header)-len(cells))...)
		fmt.Fprintf(w, "| %s |\n", strings.Join(cells, " | "))
	}
}

// unit writes a figure as text.
type unit func(float64) string

// blankAtZero leaves the cell of a missing figure empty.
func blankAtZero(u unit) unit {
	return func(x float64) string {
		if x == 0 {
			return ""
		}
		return u(x)
	}
}

func printed(format string, scale float64) unit {
	return blankAtZero(func(x float64) string { return fmt.Sprintf(format, x*scale) })
}

var (
	asCount        = blankAtZero(func(x float64) string { return humanize.Comma(int64(math.Round(x))) })
	asRate         = blankAtZero(func(x float64) string { return asCount(100 * math.Round(x/100)) })
	asBytes        = blankAtZero(func(x float64) string { return humanize.IBytes(uint64(x)) })
	asSeconds      = printed("%.1f s", 1)
	asMilliseconds = printed("%.0f ms", 1e3)
	asMicroseconds = printed("%.2f µs", 1e6)
	asTimes        = printed("%.1f", 1)
	asFineTimes    = printed("%.2f", 1)
	asPercent      = printed("%.0f%%", 100)
)

// spread is empty for a single value.
func (s sample) spread(u unit) string {
	if len(s) < 2 {
		return ""
	}
	return u(s[0]) + " to " + u(s.highest())
}
