// Package terminal shows text and progress on a terminal.
package terminal

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Escape spells out every character that a terminal would act on, so that users'
// text stays text. It keeps those in except.
func Escape(text, except string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		invalid := r == utf8.RuneError && size == 1
		if acts := unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r); invalid || acts && !strings.ContainsRune(except, r) {
			quoted := strconv.QuoteToASCII(text[:size])
			out.WriteString(quoted[1 : len(quoted)-1])
		} else {
			out.WriteString(text[:size])
		}
		text = text[size:]
	}
	return out.String()
}
