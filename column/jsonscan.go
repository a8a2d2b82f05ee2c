package column

import (
	"bytes"
	"iter"
)

// MaxJSONDepth is how many objects and arrays a JSON value may nest.
const MaxJSONDepth = 1000

// ValidJSON reports whether text is one JSON value within MaxJSONDepth. Whether
// its strings are UTF-8 is left to Unquote.
func ValidJSON(text []byte) bool {
	c := jsonChecker{text: text}
	return c.whole()
}

// jsonChecker checks the syntax of text. It stops with at on the first wrong byte.
type jsonChecker struct {
	text      []byte
	at, depth int
}

func (c *jsonChecker) whole() bool { return c.value() && c.at == len(c.text) }

// value passes over a value and the spaces around it.
func (c *jsonChecker) value() (ok bool) {
	c.at = skipSpace(c.text, c.at)
	switch peek(c.text, c.at) {
	case '{':
		ok = c.container('}')
	case '[':
		ok = c.container(']')
	case '"':
		ok = c.quoted()
	default:
		ok = c.word("true") || c.word("false") || c.word("null") || c.number()
	}
	if ok {
		c.at = skipSpace(c.text, c.at)
	}
	return ok
}

func (c *jsonChecker) container(closer byte) bool {
	if c.depth++; c.depth > MaxJSONDepth {
		return false
	}
	c.at = skipSpace(c.text, c.at+1)
	for first := true; !c.take(closer); first = false {
		if !first && !c.take(',') || closer == '}' && !c.key() || !c.value() {
			return false
		}
	}
	c.depth--
	return true
}

func (c *jsonChecker) key() bool {
	if c.at = skipSpace(c.text, c.at); !c.quoted() {
		return false
	}
	c.at = skipSpace(c.text, c.at)
	return c.take(':')
}

func (c *jsonChecker) quoted() bool {
	if !c.take('"') {
		return false
	}
	for {
		text, i := c.text, c.at
		for i < len(text) && text[i] >= ' ' && text[i] != '"' && text[i] != '\\' {
			i++
		}
		if c.at = i; peek(text, i) != '\\' {
			return c.take('"')
		}
		_, size := readEscape(text[i:])
		if size == 0 {
			return false
		}
		c.at += size
	}
}

func (c *jsonChecker) number() bool {
	c.take('-')
	if !c.take('0') && !c.digits() || c.take('.') && !c.digits() {
		return false
	}
	if c.take('e') || c.take('E') {
		_ = c.take('+') || c.take('-')
		return c.digits()
	}
	return true
}

func (c *jsonChecker) digits() bool {
	digits, _ := cutDigits(c.text[c.at:])
	c.at += len(digits)
	return len(digits) > 0
}

func (c *jsonChecker) word(word string) bool {
	end := c.at + len(word)
	found := end <= len(c.text) && string(c.text[c.at:end]) == word
	if found {
		c.at = end
	}
	return found
}

func (c *jsonChecker) take(b byte) bool {
	found := peek(c.text, c.at) == b
	if found {
		c.at++
	}
	return found
}

// Elements gives the text of each element of a valid JSON array. Any other value has none.
func Elements(array []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for i := firstItem(array, '['); i >= 0; {
			end := valueEnd(array, i)
			if !yield(array[i:end]) {
				return
			}
			i = itemAfter(array, end, ',')
		}
	}
}

// Members gives the key, still in quotes, and the value of each member of a valid
// JSON object. Any other value has none.
func Members(object []byte) iter.Seq2[[]byte, []byte] {
	return func(yield func(key, value []byte) bool) {
		for i := firstItem(object, '{'); i >= 0; {
			keyEnd := stringEnd(object, i)
			start := itemAfter(object, keyEnd, ':')
			end := valueEnd(object, start)
			if !yield(object[i:keyEnd], object[start:end]) {
				return
			}
			i = itemAfter(object, end, ',')
		}
	}
}

// firstItem finds the first item of a container that starts with opener, or gives -1.
func firstItem(text []byte, opener byte) int {
	i := itemAfter(text, 0, opener)
	if i < 0 || peek(text, i) == ']' || peek(text, i) == '}' {
		return -1
	}
	return i
}

// itemAfter finds what follows the mark that comes next from i on, or gives -1 if another does.
func itemAfter(text []byte, i int, mark byte) int {
	if i = skipSpace(text, i); peek(text, i) != mark {
		return -1
	}
	return skipSpace(text, i+1)
}

// valueEnd finds the end of the valid value that starts at i.
func valueEnd(text []byte, i int) int {
	for depth := 0; i < len(text); {
		switch c := text[i]; {
		case c == '"':
			i = stringEnd(text, i)
		case c == '{' || c == '[':
			depth, i = depth+1, i+1
		case depth == 0 && (c == ',' || c == '}' || c == ']' || c <= ' '):
			return i
		case c == '}' || c == ']':
			depth, i = depth-1, i+1
		default:
			i++
		}
	}
	return i
}

// stringEnd finds the end of the valid string that starts at i.
func stringEnd(text []byte, i int) int {
	for {
		distance := bytes.IndexByte(text[i+1:], '"')
		if distance < 0 {
			return len(text)
		}
		i += 1 + distance
		backslashes := 0
		for text[i-1-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return i + 1
		}
	}
}

func skipSpace(text []byte, i int) int {
	for i < len(text) && (text[i] == ' ' || text[i] == '\n' || text[i] == '\t' || text[i] == '\r') {
		i++
	}
	return i
}

// peek returns text[i], or zero past the end.
func peek(text []byte, i int) byte {
	if i < len(text) {
		return text[i]
	}
	return 0
}
