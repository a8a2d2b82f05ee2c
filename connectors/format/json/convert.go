package json

import (
	"encoding/base64"
	"fmt"

	"braid/column"
)

// convert appends a scanned value to v. What a text means for each type is the
// column package's to say; only the shortcuts and base64 are decided here.
func (d *Decoder) convert(v *column.Vector, text []byte, k kind, format *column.TimeFormat) error {
	target := v.Type.Kind
	switch {
	case k <= null:
		v.AppendNull()
		return nil
	case target.IsNested():
		return v.AppendJSONValue(text)
	case k == plainString:
		text = text[1 : len(text)-1]
	case k == mixedString:
		text = text[1 : len(text)-1]
		value, whole := d.unescape(text)
		if !whole {
			return fmt.Errorf("cannot read %s as %s: %w", column.Quote(text), v.Type, errBrokenText)
		}
		text = value
	default:
		if k == integer && target.IsInteger() && appendShortInteger(v, text) {
			return nil
		}
		if k >= array && target != column.String || target == column.Bytes || target == column.UUID {
			return fmt.Errorf("cannot read %s as %s: it is %s", column.Quote(text), v.Type, k)
		}
		return appendText(v, text, format)
	}
	switch target {
	case column.String:
		v.AppendBytes(text)
		return nil
	case column.Bytes:
		return appendBase64(v, text)
	}
	return appendText(v, text, format)
}

func appendText(v *column.Vector, text []byte, format *column.TimeFormat) error {
	if format != nil {
		return format.Append(v, text)
	}
	return v.AppendText(text)
}

// appendShortInteger adds an integer that is too short to overflow a word, if it
// is in the type's range.
func appendShortInteger(v *column.Vector, text []byte) bool {
	const safeDigits = 18
	negative := text[0] == '-'
	if negative {
		text = text[1:]
	}
	if len(text) > safeDigits || negative && v.Type.Kind.IsUnsigned() {
		return false
	}
	var n int64
	for _, c := range text {
		n = n*10 + int64(c-'0')
	}
	if negative {
		n = -n
	}
	if !v.Type.Holds(n) {
		return false
	}
	v.AppendWord(n)
	return true
}

func appendBase64(v *column.Vector, text []byte) error {
	data, err := base64.StdEncoding.AppendDecode(v.Data, text)
	if err != nil {
		return fmt.Errorf("cannot read %s as %s: it is not base64", column.Quote(text), v.Type)
	}
	v.Data = data
	v.EndValue()
	return nil
}
