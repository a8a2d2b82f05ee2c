package expr

import (
	"bytes"
	"slices"
	"unicode/utf8"

	"braid/planner/typing"
)

// The wildcards of a compiled pattern are bytes that UTF-8 never uses.
const (
	anyRun       = 0xff
	anyCharacter = 0xfe
)

//go:noinline
func like(ignoreCase bool) func(*node) rowFunc {
	return func(n *node) rowFunc {
		value, patterns, escape := n.args[0], n.args[1], []byte(`\`)
		if given := n.optional(2); given != nil {
			escape = given.bytes(0)
		}
		var source, pattern, lowered []byte
		return func(row int) error {
			if next := patterns.bytes(row); !bytes.Equal(next, source) {
				if err := typing.CheckLikePattern(next, escape); err != nil {
					return err
				}
				source, pattern = append(source[:0], next...), compileLike(pattern[:0], next, escape, ignoreCase)
			}
			text := value.bytes(row)
			if ignoreCase {
				lowered = appendLower(lowered[:0], text)
				text = lowered
			}
			n.vec.AppendBool(matchLike(text, pattern))
			return nil
		}
	}
}

func compileLike(dst, source, escape []byte, ignoreCase bool) []byte {
	for len(source) > 0 {
		escaped := len(escape) > 0 && bytes.HasPrefix(source, escape)
		if escaped {
			source = source[len(escape):]
		}
		r, size := utf8.DecodeRune(source)
		switch {
		case r == '%' && !escaped:
			dst = append(dst, anyRun)
		case r == '_' && !escaped:
			dst = append(dst, anyCharacter)
		case ignoreCase:
			dst = appendLower(dst, source[:size])
		default:
			dst = append(dst, source[:size]...)
		}
		source = source[size:]
	}
	return dst
}

// matchLike takes each piece between two % at its first occurrence, which leaves
// the most for those after it, and so never has to go back.
func matchLike(text, pattern []byte) bool {
	piece, pattern, more := bytes.Cut(pattern, []byte{anyRun})
	text, ok := cutPiece(text, piece)
	if !more {
		return ok && len(text) == 0
	}
	for ok {
		piece, pattern, more = bytes.Cut(pattern, []byte{anyRun})
		if !more {
			return endsInPiece(text, piece)
		}
		text, ok = findPiece(text, piece)
	}
	return false
}

// cutPiece returns what follows piece at the start of text.
func cutPiece(text, piece []byte) (rest []byte, ok bool) {
	for _, c := range piece {
		switch {
		case len(text) == 0:
			return nil, false
		case c == anyCharacter:
			text = skipCharacters(text, 1)
		case c == text[0]:
			text = text[1:]
		default:
			return nil, false
		}
	}
	return text, true
}

// findPiece returns what follows the first occurrence of piece in text.
func findPiece(text, piece []byte) (rest []byte, ok bool) {
	if !slices.Contains(piece, anyCharacter) {
		_, rest, ok = bytes.Cut(text, piece)
		return rest, ok
	}
	for ; len(text) > 0 && !ok; text = skipCharacters(text, 1) {
		rest, ok = cutPiece(text, piece)
	}
	return rest, ok
}

func endsInPiece(text, piece []byte) bool {
	if !slices.Contains(piece, anyCharacter) {
		return bytes.HasSuffix(text, piece)
	}
	// A wildcard, being no UTF-8, counts as one character.
	_, ok := cutPiece(skipCharacters(text, countCharacters(text)-countCharacters(piece)), piece)
	return ok
}
