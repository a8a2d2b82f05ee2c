package expr

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"unicode"
	"unicode/utf8"
)

// This file has the functions that pad, repeat, turn, join and cut text.

var space = []byte(" ")

//go:noinline
func pad(left bool) func(*node) rowFunc {
	return func(n *node) rowFunc {
		value, lengths, given, out := n.args[0], n.args[1], n.optional(2), n.vec
		return func(row int) error {
			text, length, filler := value.bytes(row), lengths.word(row), space
			if given != nil {
				filler = given.bytes(row)
			}
			if length < 0 || len(filler) == 0 {
				out.AppendNull()
				return nil
			}
			text = firstCharacters(text, length)
			missing, each := length-countCharacters(text), countCharacters(filler)
			if missing/each > maxBuiltBytes/int64(len(filler)) {
				return errTooLong
			}
			if !left {
				out.Data, text = append(out.Data, text...), nil
			}
			out.Data = append(appendRepeated(out.Data, filler, missing/each), firstCharacters(filler, missing%each)...)
			out.AppendBytes(text)
			return nil
		}
	}
}

func repeat(n *node) rowFunc {
	value, counts, out := n.args[0], n.args[1], n.vec
	return func(row int) error {
		text, count := value.bytes(row), counts.word(row)
		if len(text) > 0 {
			if count > max(1, maxBuiltBytes/int64(len(text))) {
				return errTooLong
			}
			out.Data = appendRepeated(out.Data, text, count)
		}
		out.EndValue()
		return nil
	}
}

func appendRepeated(dst, text []byte, count int64) []byte {
	for range count {
		dst = append(dst, text...)
	}
	return dst
}

func appendReversed(dst, text []byte) []byte {
	for len(text) > 0 {
		_, size := utf8.DecodeLastRune(text)
		dst, text = append(dst, text[len(text)-size:]...), text[:len(text)-size]
	}
	return dst
}

func appendInitialCapitals(dst, text []byte) []byte {
	inWord := false
	for _, r := range asString(text) {
		cased := unicode.ToUpper(r)
		if inWord {
			cased = unicode.ToLower(r)
		}
		dst, inWord = utf8.AppendRune(dst, cased), unicode.IsLetter(r) || unicode.IsDigit(r)
	}
	return dst
}

// concatWithSeparator is not rowwise, since only a NULL separator makes it NULL.
func concatWithSeparator(n *node) kernel {
	separator, values, out := n.args[0], n.args[1:], n.vec
	return n.perRowWithNulls(func(row int) error {
		if separator.isNull(row) {
			out.AppendNull()
			return nil
		}
		var between []byte
		start := len(out.Data)
		for _, value := range values {
			if !value.isNull(row) && len(out.Data)-start <= maxBuiltBytes {
				out.Data, between = append(append(out.Data, between...), value.bytes(row)...), separator.bytes(row)
			}
		}
		return endBuilt(out, start, nil)
	})
}

func splitIndex(n *node) rowFunc {
	value, separators, indexes := n.args[0], n.args[1], n.args[2]
	return func(row int) error {
		text, separator, index := value.bytes(row), separators.bytes(row), indexes.word(row)
		if len(separator) == 0 {
			separator = space
		}
		if part, found := partAt(text, separator, index); found && len(text) > 0 && index >= 0 {
			n.vec.AppendBytes(part)
		} else {
			n.vec.AppendNull()
		}
		return nil
	}
}

// partAt gives the part of a text that follows so many separators.
func partAt(text, separator []byte, index int64) (part []byte, found bool) {
	if len(separator) == 1 {
		// Parts are mostly too short to be worth a call each, so this marks the separators in a word at a time.
		const eachByte, lowBits = 0x0101010101010101, 0x7f7f7f7f7f7f7f7f
		start := 0
		for i := 0; i+8 <= len(text); i += 8 {
			word := binary.LittleEndian.Uint64(text[i:]) ^ uint64(separator[0])*eachByte
			for marks := ^((word&lowBits + lowBits) | word | lowBits); marks != 0; marks &= marks - 1 {
				at := i + bits.TrailingZeros64(marks)/8
				if index <= 0 {
					return text[start:at], true
				}
				start, index = at+1, index-1
			}
		}
		text = text[start:]
	}
	for found = true; index > 0 && found; index-- {
		_, text, found = bytes.Cut(text, separator)
	}
	part, _, _ = bytes.Cut(text, separator)
	return part, found
}

func substringIndex(n *node) rowFunc {
	value, separators, counts := n.args[0], n.args[1], n.args[2]
	return func(row int) error {
		n.vec.AppendBytes(upToSeparator(value.bytes(row), separators.bytes(row), counts.word(row)))
		return nil
	}
}

// upToSeparator returns text up to a separator that is counted from the start, or back from the end. With too few it is all of text.
func upToSeparator(text, separator []byte, count int64) []byte {
	if count == 0 || len(separator) == 0 {
		return nil
	}
	rest := text
	for ; count < 0; count++ {
		i := bytes.LastIndex(rest, separator)
		if i < 0 {
			return text
		}
		rest = rest[:i]
		if count == -1 {
			return text[i+len(separator):]
		}
	}
	for ; count > 0; count-- {
		i := bytes.Index(rest, separator)
		if i < 0 {
			return text
		}
		rest = rest[i+len(separator):]
	}
	return text[:len(text)-len(rest)-len(separator)]
}
