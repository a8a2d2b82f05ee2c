package expr

import (
	"bytes"
	"crypto/md5"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"unicode"
	"unicode/utf8"

	"braid/column"
)

// maxBuiltBytes bounds the result of a function that can multiply its input.
const maxBuiltBytes = 16 << 20

var (
	errTooLong  = errors.New("the result is longer than 16 MiB")
	errPartZero = errors.New("parts count from 1, or back from -1")
)

// transform makes a function from one that appends its result to dst.
//
//go:noinline
func transform(apply func(dst, text []byte) []byte) func(*node) rowFunc {
	return func(n *node) rowFunc {
		text, out := n.args[0], n.vec
		return func(row int) error {
			out.Data = apply(out.Data, text.bytes(row))
			out.EndValue()
			return nil
		}
	}
}

// textPart makes a function from one that returns a part of its argument.
func textPart(part func(text []byte) []byte) func(*node) rowFunc {
	return transform(func(dst, text []byte) []byte { return append(dst, part(text)...) })
}

//go:noinline
func textTest(test func(text, part []byte) bool) func(*node) rowFunc {
	return func(n *node) rowFunc {
		text, part := n.args[0], n.args[1]
		return func(row int) error {
			n.vec.AppendBool(test(text.bytes(row), part.bytes(row)))
			return nil
		}
	}
}

func appendLower(dst, text []byte) []byte { return appendCased(dst, text, 'A', unicode.ToLower) }
func appendUpper(dst, text []byte) []byte { return appendCased(dst, text, 'a', unicode.ToUpper) }

// appendCased flips the 26 ASCII letters that start at first, and leaves other scripts to convert.
func appendCased(dst, text []byte, first byte, convert func(rune) rune) []byte {
	start := len(dst)
	dst = append(dst, text...)
	for i, c := range text {
		if c >= utf8.RuneSelf {
			dst = dst[:start+i]
			for _, r := range asString(text[i:]) {
				dst = utf8.AppendRune(dst, convert(r))
			}
			break
		}
		if c-first < 26 {
			dst[start+i] = c ^ 0x20
		}
	}
	return dst
}

func appendSHA256(dst, data []byte) []byte {
	sum := sha256.Sum256(data)
	return hex.AppendEncode(dst, sum[:])
}

func appendMD5(dst, data []byte) []byte {
	sum := md5.Sum(data)
	return hex.AppendEncode(dst, sum[:])
}

//go:noinline
func trim(cut func(text []byte, characters string) []byte) func(*node) rowFunc {
	return func(n *node) rowFunc {
		text, given := n.args[0], n.optional(1)
		return func(row int) error {
			characters := " "
			if given != nil {
				characters = asString(given.bytes(row))
			}
			n.vec.AppendBytes(cut(text.bytes(row), characters))
			return nil
		}
	}
}

func countCharacters(text []byte) int64 {
	if isASCII(text) {
		return int64(len(text))
	}
	return int64(utf8.RuneCountInString(asString(text)))
}

func isASCII(text []byte) bool {
	var seen uint64
	if len(text) < 8 {
		for _, c := range text {
			seen |= uint64(c)
		}
		return seen < utf8.RuneSelf
	}
	for seen = binary.LittleEndian.Uint64(text[len(text)-8:]); len(text) > 8; text = text[8:] {
		seen |= binary.LittleEndian.Uint64(text)
	}
	return seen&0x8080808080808080 == 0
}

// skipCharacters returns text without its first count characters.
func skipCharacters(text []byte, count int64) []byte {
	for i, c := range text {
		if utf8.RuneStart(c) {
			if count <= 0 {
				return text[i:]
			}
			count--
		}
	}
	return nil
}

func firstCharacters(text []byte, count int64) []byte {
	return text[:len(text)-len(skipCharacters(text, count))]
}

func length(n *node) rowFunc {
	text := n.args[0]
	switch text.typ.Kind {
	case column.Bytes:
		return octetLength(n)
	case column.JSON:
		return jsonLength(n)
	}
	return func(row int) error {
		n.vec.AppendWord(countCharacters(text.bytes(row)))
		return nil
	}
}

func octetLength(n *node) rowFunc {
	data := n.args[0]
	return func(row int) error {
		n.vec.AppendWord(int64(len(data.bytes(row))))
		return nil
	}
}

func position(n *node) rowFunc {
	value, part, starts := n.args[0], n.args[1], n.optional(2)
	return func(row int) error {
		var at, skipped int64
		text := value.bytes(row)
		if starts != nil {
			skipped = max(starts.word(row), 1) - 1
			if skipped > countCharacters(text) {
				n.vec.AppendWord(0)
				return nil
			}
			text = skipCharacters(text, skipped)
		}
		if before, _, found := bytes.Cut(text, part.bytes(row)); found {
			at = skipped + countCharacters(before) + 1
		}
		n.vec.AppendWord(at)
		return nil
	}
}

func substr(n *node) rowFunc {
	value, starts, counts := n.args[0], n.args[1], n.optional(2)
	return func(row int) error {
		text := value.bytes(row)
		// early is how far before the text a negative start lies.
		var early int64
		switch start := starts.word(row); {
		case start > 0:
			text = skipCharacters(text, start-1)
		case start == 0:
			text = nil
		default:
			start += countCharacters(text)
			text, early = skipCharacters(text, start), min(start, 0)
		}
		if counts != nil {
			count := counts.word(row)
			if count < 0 {
				count += countCharacters(text)
			} else {
				count += early
			}
			text = firstCharacters(text, count)
		}
		n.vec.AppendBytes(text)
		return nil
	}
}

func splitPart(n *node) rowFunc {
	value, separators, indexes := n.args[0], n.args[1], n.args[2]
	return func(row int) error {
		text, separator, index := value.bytes(row), separators.bytes(row), indexes.word(row)
		switch {
		case index == 0:
			return errPartZero
		case len(separator) == 0:
			if index != 1 && index != -1 {
				text = nil
			}
			n.vec.AppendBytes(text)
			return nil
		case index < 0:
			index += int64(bytes.Count(text, separator)) + 2
			if index < 1 {
				text = nil
			}
		}
		text, _ = partAt(text, separator, max(index, 1)-1)
		n.vec.AppendBytes(text)
		return nil
	}
}

func replace(n *node) rowFunc {
	value, parts, replacements, out := n.args[0], n.args[1], n.args[2], n.vec
	return func(row int) error {
		text, part, replacement := value.bytes(row), parts.bytes(row), replacements.bytes(row)
		start := len(out.Data)
		for len(part) > 0 && len(out.Data)-start <= maxBuiltBytes {
			before, after, found := bytes.Cut(text, part)
			if !found {
				break
			}
			out.Data, text = append(append(out.Data, before...), replacement...), after
		}
		return endBuilt(out, start, text)
	}
}

func concat(n *node) rowFunc {
	out := n.vec
	return func(row int) error {
		start := len(out.Data)
		for _, arg := range n.args {
			if len(out.Data)-start <= maxBuiltBytes {
				out.Data = append(out.Data, arg.bytes(row)...)
			}
		}
		return endBuilt(out, start, nil)
	}
}

// endBuilt ends with tail the value that began at start, unless that makes it too long.
func endBuilt(out *column.Vector, start int, tail []byte) error {
	if len(out.Data)-start+len(tail) > maxBuiltBytes {
		return errTooLong
	}
	out.AppendBytes(tail)
	return nil
}
