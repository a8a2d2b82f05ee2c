package expr

import (
	"errors"
	"unicode"
	"unicode/utf8"
)

var errNegativeCount = errors.New("the count is negative")

// maskedRange gives the characters to mask in a text of some length, from the first up to the last.
type maskedRange func(length, count int64) (from, to int64)

func maskAll(length, _ int64) (from, to int64)           { return 0, length }
func maskLeft(_, count int64) (from, to int64)           { return 0, count }
func maskRight(length, count int64) (from, to int64)     { return length - count, length }
func maskKeepLeft(length, count int64) (from, to int64)  { return count, length }
func maskKeepRight(length, count int64) (from, to int64) { return 0, length - count }

// mask takes a text, perhaps a count, and what replaces capitals, small letters, digits and the rest.
//
//go:noinline
func mask(masked maskedRange) builder {
	return func(n *node) (kernel, error) {
		value, masks, out := n.args[0], n.args[len(n.args)-4:], n.vec
		counted := len(n.args) == 6
		return n.perRowWithNulls(func(row int) error {
			var count int64
			if value.isNull(row) || counted && n.args[1].isNull(row) {
				out.AppendNull()
				return nil
			} else if counted {
				count = n.args[1].word(row)
			}
			if count < 0 {
				return errNegativeCount
			}
			text := value.bytes(row)
			from, to := masked(countCharacters(text), count)
			for i := int64(0); len(text) > 0; i++ {
				r, size := utf8.DecodeRune(text)
				if with := masks[maskKind(r)]; from <= i && i < to && !with.isNull(row) {
					out.Data = append(out.Data, with.bytes(row)...)
				} else {
					out.Data = append(out.Data, text[:size]...)
				}
				text = text[size:]
			}
			out.EndValue()
			return nil
		}), nil
	}
}

func maskKind(r rune) int {
	switch {
	case unicode.IsUpper(r):
		return 0
	case unicode.IsLower(r):
		return 1
	case unicode.IsDigit(r):
		return 2
	}
	return 3
}
