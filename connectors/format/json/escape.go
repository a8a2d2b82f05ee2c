package json

import (
	"bytes"
	"unicode/utf8"

	"braid/column"
)

// unescape returns the value of a scanned string, given without its quotes, and
// whether that is whole UTF-8. The value goes stale at the next call.
func (d *Decoder) unescape(text []byte) (value []byte, whole bool) {
	if bytes.IndexByte(text, '\\') < 0 {
		return text, utf8.Valid(text)
	}
	var err error
	d.unescaped, err = column.Unescape(d.unescaped[:0], text)
	return d.unescaped, err == nil
}
