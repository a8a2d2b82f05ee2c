package column

import (
	"bytes"
	"errors"
	"unicode/utf16"
	"unicode/utf8"
)

var (
	errNotAString = errors.New("it is not a JSON string")
	errBrokenText = errors.New("it is not valid UTF-8, or has half of a surrogate pair")
)

// Unquote appends the content of a JSON string, which is given with its quotes.
// On an error it appends nothing.
func Unquote(dst, quoted []byte) ([]byte, error) {
	if len(quoted) < 2 || quoted[0] != '"' || quoted[len(quoted)-1] != '"' {
		return dst, errNotAString
	}
	return Unescape(dst, quoted[1:len(quoted)-1])
}

// Unescape is Unquote for what is between the quotes.
func Unescape(dst, text []byte) ([]byte, error) {
	start := len(dst)
	if !utf8.Valid(text) {
		return dst, errBrokenText
	}
	for {
		i := bytes.IndexByte(text, '\\')
		if i < 0 {
			return append(dst, text...), nil
		}
		r, size := readEscape(text[i:])
		if size == 0 {
			return dst[:start], errNotAString
		}
		dst, text = append(dst, text[:i]...), text[i+size:]
		if utf16.IsSurrogate(r) {
			low, size := readEscape(text)
			if r = utf16.DecodeRune(r, low); r == utf8.RuneError {
				return dst[:start], errBrokenText
			}
			text = text[size:]
		}
		dst = utf8.AppendRune(dst, r)
	}
}

// shortEscapes maps the letter after a backslash to the byte that it stands for.
var shortEscapes = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// EscapeSize is the length of the JSON escape that text starts with, or 0 if there is
// no valid one.
func EscapeSize(text []byte) int {
	_, size := readEscape(text)
	return size
}

// readEscape reads the escape that text starts with. The size is 0 if there is no valid one.
func readEscape(text []byte) (r rune, size int) {
	const unicodeSize = len(`\u0000`)
	switch letter := peek(text, 1); {
	case peek(text, 0) != '\\':
		return 0, 0
	case shortEscapes[letter] != 0:
		return rune(shortEscapes[letter]), 2
	case letter != 'u' || len(text) < unicodeSize:
		return 0, 0
	}
	for _, c := range text[2:unicodeSize] {
		switch letter := (c | 0x20) - 'a'; {
		case c-'0' <= 9:
			r = r<<4 | rune(c-'0')
		case letter < 6:
			r = r<<4 | rune(letter+10)
		default:
			return 0, 0
		}
	}
	return r, unicodeSize
}

// isPlain reports whether text is printable ASCII with no escape.
func isPlain(text []byte) bool {
	for _, c := range text {
		if c > '~' || c == '\\' {
			return false
		}
	}
	return true
}
