package repl

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"braid/api"
)

var idAndText = []api.Column{{Name: "id", Type: "DECIMAL(38,2)"}, {Name: "text", Type: "STRING"}}

func rowsOf(t *testing.T, lines ...string) (rows [][]cell) {
	t.Helper()
	for _, line := range lines {
		row, err := parseRow([]byte(line), 2)
		if err != nil {
			t.Fatal(err)
		}
		rows = append(rows, row)
	}
	return rows
}

func same[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func TestTableAlignsAndWraps(t *testing.T) {
	got := newTable(idAndText, false, false).draw(rowsOf(t,
		`{"id":18446744073709551615.10,"text":"日本語のとても長い"}`,
		`{"id":null,"text":"NULL"}`,
		`{"id":-1,"text":"\u001b[2J\n and more words"}`,
	), 41)
	same(t, "\n"+got, `
                      id │ text
─────────────────────────┼───────────────
 18446744073709551615.10 │ 日本語のとて
                         │ も長い
                    NULL │ 'NULL'
                      -1 │ \x1b[2J\n and
                         │ more words
`)
}

func TestTableFollowsLaterRows(t *testing.T) {
	table := newTable(idAndText, false, false)
	got := table.draw(rowsOf(t, `{"id":1,"text":"a"}`), 20) + table.draw(rowsOf(t, `{"id":2,"text":"b"}`), 20) +
		table.draw(rowsOf(t, `{"id":300,"text":"c"}`), 20) + table.draw(rowsOf(t, `{"id":1234567890123,"text":"d"}`), 20)
	same(t, "\n"+got, `
 id │ text
────┼──────
  1 │ a
  2 │ b

  id │ text
─────┼──────
 300 │ c
─ row 4 ────────────
id   │ 1234567890123
text │ d
`)
}

func TestTableFitsEveryWidthAndCutsNothing(t *testing.T) {
	text := strings.Repeat("é世界 👨‍👩‍👧x", 30)
	for width := 17; width < 130; width++ {
		drawn := newTable(idAndText, false, false).draw(rowsOf(t, `{"id":1,"text":"`+text+`"}`), width)
		var shown string
		for i, line := range strings.Split(drawn, "\n") {
			if ruler.StringWidth(line) > width {
				t.Fatalf("wider than %d: %s", width, line)
			}
			if _, value, _ := strings.Cut(line, "│"); i > 1 {
				shown += value
			}
		}
		same(t, strings.ReplaceAll(shown, " ", ""), strings.ReplaceAll(text, " ", ""))
	}
}
