package parser

import (
	"strings"
	"testing"
)

func TestAtAndPastEachLimit(t *testing.T) {
	const around = len("SELECT a FROM t")
	repeat := strings.Repeat
	for refusal, c := range map[string]struct {
		limit int
		expr  func(n int) string
	}{
		"larger than 1 MiB": {1 << 20, func(n int) string { return "a" + repeat(" ", n-around) }},
		"string is longer":  {64 << 10, func(n int) string { return "'" + repeat("a", n) + "'" }},
		"name is longer":    {255, func(n int) string { return repeat("a", n) }},
		"number is longer":  {100, func(n int) string { return repeat("9", n) }},
		// The SELECT is a level too.
		"nested more than": {100, func(n int) string { return repeat("(", n-1) + "a" + repeat(")", n-1) }},
		"chains more than": {1000, func(n int) string { return repeat("a+", n-1) + "a" }},
	} {
		if _, err := Parse(&File{Text: "SELECT " + c.expr(c.limit) + " FROM t"}); err != nil {
			t.Errorf("at the limit: %.300v", err)
		}
		if got := errorOf(t, "SELECT "+c.expr(c.limit+1)+" FROM t"); !strings.Contains(got, refusal) {
			t.Errorf("want %q, got %.300s", refusal, got)
		}
	}
}
