package clickhouse

import (
	"regexp"
	"strings"
)

// token is a word, a number, a quoted name or string, or one other character of
// ClickHouse's SQL.
type token struct {
	text string
	at   int
	// depth is the number of brackets around it, its own not counted.
	depth int
}

var tokenPattern = regexp.MustCompile(`(?s)'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|` + "`(?:\\\\.|[^`\\\\])*`" + `|[A-Za-z_]\w*|\d+(?:[eE]\d+)?|\S`)

func tokensOf(sql string) []token {
	var tokens []token
	depth := 0
	for _, span := range tokenPattern.FindAllStringIndex(sql, -1) {
		t := token{text: sql[span[0]:span[1]], at: span[0], depth: depth}
		switch t.text {
		case "(", "[":
			depth++
		case ")", "]":
			depth--
			t.depth = depth
		}
		tokens = append(tokens, t)
	}
	return tokens
}

// name returns a word, or a quoted name without its quotes, and else nothing.
func (t token) name() string {
	if first := t.text[0]; first == '`' || first == '"' || first == '_' || 'a' <= first|' ' && first|' ' <= 'z' {
		return bare(t.text)
	}
	return ""
}

// is reports whether t is one of the given keywords, which are separated by spaces.
func (t token) is(keywords string) bool {
	return strings.Contains(" "+keywords+" ", " "+strings.ToUpper(t.text)+" ")
}

// splitList cuts at the commas that are outside any bracket or quote.
func splitList(list string) []string {
	var items []string
	start := 0
	for _, t := range tokensOf(list) {
		if t.text == "," && t.depth == 0 {
			items, start = append(items, strings.TrimSpace(list[start:t.at])), t.at+1
		}
	}
	return append(items, strings.TrimSpace(list[start:]))
}
