package repl

import (
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"braid/api"
)

// FuzzKeys holds the text that is typed or pasted to having nothing that a terminal would act on.
func FuzzKeys(f *testing.F) {
	f.Add([]byte("é世\x1b[A\x1b[99~\x1bOH\x1b[200~a\tb\x1b[31m\r"), []byte("\nc\x1b[201~\x1b\x03"))
	f.Fuzz(func(t *testing.T, first, second []byte) {
		var d decoder
		for _, k := range slices.Concat(d.decode(first), d.decode(second)) {
			if k.isText() && (!utf8.ValidString(string(k)) || strings.ContainsFunc(showStandIns(string(k)), needsStandIn)) {
				t.Fatalf("%q and %q give the text %q", first, second, k)
			}
		}
	})
}

func FuzzCompletion(f *testing.F) {
	for _, text := range []string{"SELECT l.| FROM logs l JOIN users u", "CREATE STREAM s (a INT) WITH (connection = eu, topic = '|", "DROP PIPELINE IF EXISTS |", `\|`} {
		f.Add(text)
	}
	engine := slowEngine{let: make(chan struct{})}
	close(engine.let)
	f.Fuzz(func(t *testing.T, text string) {
		if strings.ContainsAny(text, "/~") {
			return // It could list any folder.
		}
		if got := offered(newNames(t.Context(), engine), text); utf8.ValidString(text) && !utf8.ValidString(got) {
			t.Fatalf("%q offers %q", text, got)
		}
	})
}

// FuzzTable draws any row that a server could send, at any width.
func FuzzTable(f *testing.F) {
	f.Add([]byte(`{"a":"世\u001b[2J\n","b":[1,{"c":null}]}`), uint8(20), false)
	f.Fuzz(func(t *testing.T, line []byte, width uint8, vertical bool) {
		columns := []api.Column{{Name: "a"}, {Name: "b"}}
		row, err := parseRow(line, len(columns))
		if err != nil {
			return
		}
		drawn := newTable(columns, vertical, painter(false)).draw([][]cell{row}, int(width))
		if strings.ContainsFunc(strings.ReplaceAll(drawn, "\n", ""), unicode.IsControl) {
			t.Fatalf("%q is drawn as %q", line, drawn)
		}
	})
}
