package column

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
)

var (
	errNotBase64 = errors.New("it is not base64")
	errTooDeep   = fmt.Errorf("it has more than %d levels of nesting", MaxJSONDepth)

	errIsObject = errors.New("it is an object")
	errIsArray  = errors.New("it is an array")
	errIsString = errors.New("it is a string")
	errIsBool   = errors.New("it is a boolean")
	errIsNumber = errors.New("it is a number")

	// These two stand for errors whose details are in the workspace.
	errSyntax  = errors.New("it is not JSON")
	errElement = errors.New("an element does not convert")
)

// workspace is the memory that a vector reuses while it reads JSON.
type workspace struct {
	// element takes each element of an ARRAY or MAP in turn.
	element *Vector
	// content is that of the string being converted, and spelling that of one being rewritten.
	content, spelling []byte
	members           []member
	unsorted          []byte

	// What went wrong last, kept apart so that a failure allocates only if it is explained.
	offset     int
	key, value []byte
	cause      error
}

func (v *Vector) workspace() *workspace {
	if v.work == nil {
		v.work = new(workspace)
	}
	return v.work
}

// AppendJSONValue adds one valid JSON value, with no space around it, as a field of
// a record is read. A string converts as its content does, or into BYTES as base64.
// An object or array inside a string is unwrapped for ARRAY, MAP and JSON. On an
// error nothing is added.
func (v *Vector) AppendJSONValue(raw []byte) error {
	if err := v.appendJSONValue(raw); err != nil {
		return v.cannotReadJSON(raw, err)
	}
	return nil
}

// TryAppendJSONValue is AppendJSONValue without the cost of an error.
func (v *Vector) TryAppendJSONValue(raw []byte) bool { return v.appendJSONValue(raw) == nil }

func (v *Vector) cannotReadJSON(raw []byte, cause error) error {
	if raw[0] == '"' {
		raw = raw[1 : len(raw)-1]
	}
	return v.cannotRead(raw, cause)
}

func (v *Vector) appendJSONValue(raw []byte) error {
	switch kind := v.Type.Kind; {
	case raw[0] == '"':
		return v.appendJSONString(raw)
	case raw[0] == 'n' || kind.IsNested():
		return v.appendNested(raw)
	case kind == Bytes || kind == UUID || kind != String && isContainer(raw[0]):
		return errShape(raw)
	}
	return v.appendText(raw)
}

func (v *Vector) appendJSONString(quoted []byte) (err error) {
	text := quoted[1 : len(quoted)-1]
	if !isPlain(text) {
		w := v.workspace()
		if w.content, err = Unquote(w.content[:0], quoted); err != nil {
			return err
		}
		text = w.content
	}
	opener := peek(text, skipSpace(text, 0))
	switch v.Type.Kind {
	case String:
		v.AppendBytes(text)
		return nil
	case Bytes:
		data, err := base64.StdEncoding.AppendDecode(v.Data, text)
		if err != nil {
			return errNotBase64
		}
		v.Data = data
		v.EndValue()
		return nil
	case Array, Map:
		if !isContainer(opener) {
			return errIsString
		}
	case JSON:
		if !isContainer(opener) || !ValidJSON(text) {
			return v.appendNested(quoted)
		}
	}
	return v.appendText(text)
}

func (v *Vector) appendNestedText(text []byte) error {
	c := jsonChecker{text: text}
	switch {
	case c.whole():
		return v.appendNested(bytes.TrimSpace(text))
	case c.depth > MaxJSONDepth:
		return errTooDeep
	}
	v.workspace().offset = c.at
	return errSyntax
}

// appendNested adds a valid JSON value to an ARRAY, MAP or JSON, or a null to any type.
func (v *Vector) appendNested(raw []byte) (err error) {
	start := len(v.Data)
	switch kind := v.Type.Kind; {
	case raw[0] == 'n':
		v.AppendNull()
		return nil
	case kind == JSON:
		err = v.writeCompact(raw)
	case kind == Array && raw[0] == '[':
		err = v.writeArray(raw, (*Vector).writeElement)
	case kind == Map && raw[0] == '{':
		err = v.writeObject(raw, (*Vector).writeElement)
	default:
		err = errShape(raw)
	}
	if err != nil {
		v.Data = v.Data[:start]
		return err
	}
	v.EndValue()
	return nil
}

// writeElement converts a value to the element type, and writes that type's own JSON.
func (v *Vector) writeElement(raw []byte) error {
	w := v.workspace()
	if w.element == nil {
		w.element = NewVector(v.Type.Element())
	}
	w.element.Reset()
	if err := w.element.appendJSONValue(raw); err != nil {
		w.value, w.cause = raw, err
		return errElement
	}
	v.Data = w.element.AppendJSON(v.Data, 0)
	return nil
}

// explain adds the details to the cause of the latest failure.
func (v *Vector) explain(cause error) error {
	switch w := v.work; {
	case errors.Is(cause, errOutOfRange):
		return v.Type.errRange()
	case errors.Is(cause, errSyntax):
		return fmt.Errorf("%w from byte %d on", cause, w.offset+1)
	case errors.Is(cause, errElement) && v.Type.Kind == Map:
		return fmt.Errorf("key %s: %w", Quote(w.key[1:len(w.key)-1]), w.element.cannotReadJSON(w.value, w.cause))
	case errors.Is(cause, errElement):
		return fmt.Errorf("element %d: %w", w.offset+1, w.element.cannotReadJSON(w.value, w.cause))
	}
	return cause
}

func isContainer(opener byte) bool { return opener == '{' || opener == '[' }

// errShape says what a value is, to a type that takes no such thing.
func errShape(raw []byte) error {
	switch raw[0] {
	case '{':
		return errIsObject
	case '[':
		return errIsArray
	case '"':
		return errIsString
	case 't', 'f':
		return errIsBool
	}
	return errIsNumber
}
