package repl

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/dustin/go-humanize"

	"braid/api"
)

// mostCurrentRows is the size of the largest result that is summed up after its changes.
const mostCurrentRows = 1000

// changes shows a changing result as rows that are added and taken back, and keeps
// their sum.
type changes struct {
	// columns are the query's own, without the _row, _version and _deleted after them.
	columns []api.Column
	// current has each row under its _row, or is nil once there have been too many.
	current map[string]currentRow
	// added and removed count the changes.
	added, removed int64
}

type currentRow struct {
	cells []cell
	since int64
}

// changesIn returns nil for a result that is not a changing one.
func changesIn(columns []api.Column) *changes {
	own := slices.IndexFunc(columns, func(c api.Column) bool { return c.Bookkeeping })
	if own < 0 {
		return nil
	}
	return &changes{columns: columns[:own], current: map[string]currentRow{}}
}

// shown lists the columns of what take returns.
func (c *changes) shown() []api.Column {
	return append([]api.Column{{Type: "BOOLEAN"}}, c.columns...)
}

// take applies a change, and returns it with a sign in place of its bookkeeping.
func (c *changes) take(row []cell) []cell {
	values, id, deleted := row[:len(c.columns)], row[len(c.columns)].text, row[len(row)-1].text == "true"
	if deleted {
		c.removed++
		delete(c.current, id)
		return append([]cell{{"-", red}}, values...)
	}
	if c.added++; c.current != nil && len(c.current) < mostCurrentRows {
		c.current[id] = currentRow{values, c.added}
	} else {
		c.current = nil
	}
	return append([]cell{{"+", cyan}}, values...)
}

// sumUp follows the changes with the current result, unless they were just that.
func (o *output) sumUp() {
	c := o.changes
	switch count := c.added - c.removed; {
	case c.removed == 0:
	case c.current == nil:
		o.repl.screen.say(faint, fmt.Sprintf("The result now has %s rows. Only one that stays within %s is shown.", humanize.Comma(count), humanize.Comma(mostCurrentRows)))
	default:
		o.repl.screen.say(faint, "The result now:")
		var rows [][]cell
		for _, row := range slices.SortedFunc(maps.Values(c.current), func(a, b currentRow) int { return cmp.Compare(a.since, b.since) }) {
			rows = append(rows, row.cells)
		}
		o.table = newTable(c.columns, o.format == Vertical, o.table.painter)
		o.draw(rows)
	}
}
