package file

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
)

// shape is how a file of JSON holds its records.
type shape uint8

const (
	unknownShape shape = iota
	lineShape
	// objectShape is objects over several lines each, and arrayShape an array of objects
	// that is not one short line.
	objectShape
	arrayShape
)

func trimStart(text []byte) []byte {
	return bytes.TrimLeft(bytes.TrimPrefix(text, []byte(byteOrderMark)), " \t\r\n")
}

// shapeOf judges a text by its start, which is all that it will get if enough is set.
// Anything doubtful is lines, where a bad record harms no other.
func shapeOf(sample []byte, enough bool) shape {
	text := trimStart(sample)
	line, _, hasLine := bytes.Cut(text, []byte("\n"))
	switch {
	case !hasLine && !enough:
		return unknownShape
	case len(text) == 0 || json.Valid(line):
		return lineShape
	}
	found := objectShape
	if text[0] == '[' {
		if found, text = arrayShape, trimStart(text[1:]); bytes.HasPrefix(text, []byte("]")) {
			return found
		}
	} else if !hasLine {
		return lineShape
	}
	if len(text) > 0 && text[0] != '{' {
		return lineShape
	}
	values := json.NewDecoder(bytes.NewReader(text))
	err := values.Decode(new(json.RawMessage))
	cutShort := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
	switch {
	case cutShort && !enough:
		return unknownShape
	case err == nil && (found == arrayShape || values.InputOffset() > int64(len(line))):
		return found
	case err != nil && len(bytes.TrimSpace(line)) == 1:
		return found // A bracket alone is no line of JSON, whatever follows.
	}
	return lineShape
}

// documents cuts out objects by their braces. It leaves their syntax to the decoder.
type documents struct {
	*reader
	inArray bool
}

func (d *documents) cut(out *batch, limit int) error {
	for len(out.records) < limit {
		text := d.lines.rest()
		if len(text) == 0 {
			if d.lines.ended && d.inArray {
				return fmt.Errorf("it ends at line %d, before its array does", d.line)
			}
			return nil
		}
		size := 1
		switch text[0] {
		case ' ', '\t', '\r', ',':
		case '\n':
			d.line++
		case '[', ']':
			d.inArray = text[0] == '['
		case '{':
			if size = objectSize(text[:min(len(text), maxLineSize)]); size == 0 {
				if d.lines.ended || len(text) >= maxLineSize {
					return fmt.Errorf("the object at line %d has no end within the file or %d MiB", d.line, maxLineSize>>20)
				}
				return nil
			}
			out.add(text[:size:size], d.line, nil)
			d.line += int64(bytes.Count(text[:size], []byte("\n")))
		default:
			if size = len(byteOrderMark); d.lines.position > 0 || !bytes.HasPrefix(text, []byte(byteOrderMark)) {
				return fmt.Errorf("line %d has %q where a JSON object should start", d.line, text[:1])
			}
		}
		d.lines.skip(size)
	}
	return nil
}

// objectSize finds the end of the object that text starts with, or gives 0.
func objectSize(text []byte) int {
	depth, inString := 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			inString = !inString
		case inString:
			if c == '\\' {
				i++
			}
		case c == '{':
			depth++
		case c == '}':
			if depth--; depth == 0 {
				return i + 1
			}
		}
	}
	return 0
}
