package json

import (
	"bytes"
	"unicode/utf16"
	"unicode/utf8"
)

// shortEscapes maps the letter after a backslash to the byte that it stands for.
var shortEscapes = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

const unicodeEscapeSize = len(`\u0000`)

// escapeSize is the length of the escape that text starts with, or 0 if it is
// not a valid one.
func escapeSize(text []byte) int {
	switch {
	case shortEscapes[peek(text, 1)] != 0:
		return 2
	case unicodeEscape(text) >= 0:
		return unicodeEscapeSize
	}
	return 0
}

// unicodeEscape returns the code of the \uXXXX that text starts with, or -1.
func unicodeEscape(text []byte) rune {
	if len(text) < unicodeEscapeSize || text[0] != '\\' || text[1] != 'u' {
		return -1
	}
	var r rune
	for _, c := range text[2:unicodeEscapeSize] {
		switch letter := (c | 0x20) - 'a'; {
		case c-'0' <= 9:
			r = r<<4 | rune(c-'0')
		case letter < 6:
			r = r<<4 | rune(letter+10)
		default:
			return -1
		}
	}
	return r
}

// unescape returns the value of a scanned string, given without its quotes, and
// whether that is whole UTF-8. The value goes stale at the next call.
func (d *Decoder) unescape(text []byte) (value []byte, whole bool) {
	if !utf8.Valid(text) {
		return nil, false
	}
	i := bytes.IndexByte(text, '\\')
	if i < 0 {
		return text, true
	}
	value = d.unescaped[:0]
	for ; i >= 0; i = bytes.IndexByte(text, '\\') {
		value, text = append(value, text[:i]...), text[i:]
		if c := shortEscapes[text[1]]; c != 0 {
			value, text = append(value, c), text[2:]
			continue
		}
		r := unicodeEscape(text)
		text = text[unicodeEscapeSize:]
		if utf16.IsSurrogate(r) {
			if r = utf16.DecodeRune(r, unicodeEscape(text)); r == utf8.RuneError {
				return nil, false
			}
			text = text[unicodeEscapeSize:]
		}
		value = utf8.AppendRune(value, r)
	}
	value = append(value, text...)
	d.unescaped = value
	return value, true
}
