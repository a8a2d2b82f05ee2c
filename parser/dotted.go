package parser

import (
	"strings"
	"unicode/utf8"
)

// dottedName reads what follows the first word of a name such as kafka.app-logs.2026,
// and returns the parts between the dots. what says what a part is, for the error.
func (p *parser) dottedName(first Name, what string) []Name {
	parts := []Name{first}
	for {
		t, previous, last := p.peek(), p.tokens[p.index-1], &parts[len(parts)-1]
		afterDot := last.Text == ""
		if afterDot {
			last.Pos = t.Pos
		}
		glued := t.Offset == previous.end && (previous.kind != quotedToken || strings.HasPrefix(t.text, "."))
		switch {
		case afterDot && t.kind == quotedToken:
			last.Text = t.text
		case afterDot && t.key != "." && t.fitsTopic(),
			!afterDot && (t.key == "." || t.fitsTopic() && glued):
			// A number may have dots of its own.
			pieces := strings.Split(t.text, ".")
			last.Text += pieces[0]
			for _, piece := range pieces[1:] {
				parts = append(parts, Name{t.Pos, piece})
			}
		case afterDot:
			fail(p.notAName(what))
		default:
			return parts
		}
		p.next()
	}
}

func (t token) fitsTopic() bool {
	return t.kind == wordToken || t.kind == numberToken || t.kind == topicEndToken || t.key == "-" || t.key == "."
}

var beforeTopics = wordSet("FROM JOIN LATEST INTO PRINT")

// scanTopicEnd reads what would be a malformed number, were it not the end of a
// topic's name, as in logs.2026.01 or orders-2b.
func scanTopicEnd(pos Pos, before []token) (token, bool) {
	i := len(before) - 1
	for start := pos.Offset; i >= 0 && before[i].end == start; i-- {
		if t := before[i]; t.kind == topicEndToken || !t.fitsTopic() && t.kind != quotedToken {
			return token{}, false
		}
		start = before[i].Offset
	}
	if i < 0 || i == len(before)-1 || !beforeTopics[before[i].key] {
		return token{}, false
	}
	text, end := pos.File.Text, pos.Offset
	for end < len(text) && !strings.HasPrefix(text[end:], "--") {
		r, size := utf8.DecodeRuneInString(text[end:])
		if !isWordPart(r) && r != '.' && r != '-' {
			break
		}
		end += size
	}
	return token{Pos: pos, end: end, kind: topicEndToken, text: text[pos.Offset:end]}, end > pos.Offset && end-pos.Offset <= maxNameLength
}
