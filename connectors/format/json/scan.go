package json

import (
	"encoding/binary"
	"math/bits"

	"braid/column"
)

// The scan functions check the syntax of what starts at data[i]. They return the
// index just past it, or else the index where it breaks and what should be there.

// kind is what the scan learned about a value.
type kind uint8

const (
	missing kind = iota
	null
	boolean
	// integer is a number with no point and no exponent.
	integer
	number
	// plainString has only ASCII and no escapes, so its bytes are its value.
	plainString
	mixedString
	array
	object
)

func (k kind) String() string {
	return [...]string{
		missing: "missing", null: "null", boolean: "a boolean", integer: "a number", number: "a number",
		plainString: "a string", mixedString: "a string", array: "an array", object: "an object",
	}[k]
}

func (k kind) isString() bool { return k == plainString || k == mixedString }

// maxDepth is how many objects and arrays a value may nest.
const maxDepth = 1000

// peek returns data[i], or past the end a zero, which is valid nowhere in JSON.
func peek(data []byte, i int) byte {
	if uint(i) < uint(len(data)) {
		return data[i]
	}
	return 0
}

func skipSpace(data []byte, i int) int {
	for ; uint(i) < uint(len(data)); i++ {
		if c := data[i]; c > ' ' || c != ' ' && c != '\n' && c != '\r' && c != '\t' {
			break
		}
	}
	return i
}

func scanEnd(data []byte, i int) (int, expected) {
	if i = skipSpace(data, i); i < len(data) {
		return i, endOfRecord
	}
	return i, nothing
}

// scanWhole scans a value that only spaces may follow.
func (d *Decoder) scanWhole(data []byte, i int) (int, kind, expected) {
	end, k, want := d.scanValue(data, i)
	if want != nothing {
		return end, k, want
	}
	if i, want = scanEnd(data, end); want != nothing {
		return i, k, want
	}
	return end, k, nothing
}

func (d *Decoder) scanValue(data []byte, i int) (int, kind, expected) {
	switch c := peek(data, i); {
	case c-'0' <= 9 || c == '-':
		return scanNumber(data, i)
	case c == '"':
		return scanString(data, i)
	case c == 't':
		return scanWord(data, i, "true", boolean)
	case c == 'f':
		return scanWord(data, i, "false", boolean)
	case c == 'n':
		return scanWord(data, i, "null", null)
	case c == '[':
		end, want := d.scanContainer(data, i)
		return end, array, want
	case c == '{':
		end, want := d.scanContainer(data, i)
		return end, object, want
	}
	return i, missing, aValue
}

// scanContainer scans an object or array. It keeps its own stack, and calls
// scanValue for scalars only.
func (d *Decoder) scanContainer(data []byte, i int) (int, expected) {
	d.closers = d.closers[:0]
	for {
		var want expected
		if n := len(d.closers); n > 0 && d.closers[n-1] == '}' {
			if _, i, want = scanLabel(data, i); want != nothing {
				return i, want
			}
		}
		i = skipSpace(data, i)
		if c := peek(data, i); c == '{' || c == '[' {
			if len(d.closers) == maxDepth {
				return i, lessNesting
			}
			closer := c + ('}' - '{') // The square brackets are as far apart.
			d.closers = append(d.closers, closer)
			if i = skipSpace(data, i+1); peek(data, i) != closer {
				continue
			}
		} else if i, _, want = d.scanValue(data, i); want != nothing {
			return i, want
		}
		for i = skipSpace(data, i); peek(data, i) != ','; i = skipSpace(data, i+1) {
			last := len(d.closers) - 1
			switch closer := d.closers[last]; {
			case peek(data, i) == closer:
				d.closers = d.closers[:last]
			case closer == '}':
				return i, commaOrBrace
			default:
				return i, commaOrBracket
			}
			if last == 0 {
				return i + 1, nothing
			}
		}
		i++
	}
}

// scanLabel scans up to and including the colon after a member's name.
func scanLabel(data []byte, i int) (name []byte, end int, want expected) {
	if i = skipSpace(data, i); peek(data, i) != '"' {
		return nil, i, aName
	}
	if end, _, want = scanString(data, i); want != nothing {
		return nil, end, want
	}
	name = data[i+1 : end-1]
	if end = skipSpace(data, end); peek(data, end) != ':' {
		return nil, end, aColon
	}
	return name, end + 1, nothing
}

func scanWord(data []byte, i int, word string, k kind) (int, kind, expected) {
	if end := i + len(word); end <= len(data) && string(data[i:end]) == word {
		return end, k, nothing
	}
	return i, k, aValue
}

func scanNumber(data []byte, i int) (int, kind, expected) {
	if data[i] == '-' {
		i++
	}
	end, k := i+1, integer
	if peek(data, i) != '0' {
		end = skipDigits(data, i)
	}
	if end > i && peek(data, end) == '.' {
		i, k = end+1, number
		end = skipDigits(data, i)
	}
	if end > i && peek(data, end)|0x20 == 'e' {
		i, k = end+1, number
		if c := peek(data, i); c == '+' || c == '-' {
			i++
		}
		end = skipDigits(data, i)
	}
	if end == i {
		return i, k, aDigit
	}
	return end, k, nothing
}

func skipDigits(data []byte, i int) int {
	for peek(data, i)-'0' <= 9 {
		i++
	}
	return i
}

// Multiplying by eachByte repeats a byte across a word.
const (
	eachByte = 0x0101010101010101
	highBits = 0x80 * eachByte
)

// stops sets the high bit of the first byte of word that is a quote, a backslash
// or a control character, and of no ASCII byte before it. Subtracting from such a
// byte borrows, which may also flag the bytes after it.
func stops(word uint64) uint64 {
	quotes, backslashes := word^('"'*eachByte), word^('\\'*eachByte)
	return ((quotes - eachByte) | (backslashes - eachByte) | (word - ' '*eachByte)) & highBits
}

// scanString is the fast path for a plain string, eight bytes at a time.
func scanString(data []byte, i int) (int, kind, expected) {
	for i++; i+8 <= len(data); i += 8 {
		word := binary.LittleEndian.Uint64(data[i : i+8])
		if flags := stops(word) | word&highBits; flags != 0 {
			if i += bits.TrailingZeros64(flags) / 8; data[i] == '"' {
				return i + 1, plainString, nothing
			}
			break
		}
	}
	return scanRestOfString(data, i)
}

func scanRestOfString(data []byte, i int) (int, kind, expected) {
	k := plainString
	for {
		switch c := peek(data, i); {
		case c == '"':
			return i + 1, k, nothing
		case c == '\\':
			size := column.EscapeSize(data[i:])
			if size == 0 {
				return i, k, anEscape
			}
			i, k = i+size, mixedString
		case c < ' ':
			return i, k, closingQuote
		case c >= 0x80:
			i, k = i+1, mixedString
		default:
			i++
			continue
		}
		// The string is known to be mixed, so other alphabets need no more stops.
		for ; i+8 <= len(data); i += 8 {
			word := binary.LittleEndian.Uint64(data[i : i+8])
			if flags := stops(word) &^ word; flags != 0 {
				i += bits.TrailingZeros64(flags) / 8
				break
			}
		}
	}
}
