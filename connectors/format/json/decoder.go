// Package json decodes JSON records straight into column vectors.
//
// A record is read in two steps. The first checks the syntax of all of it and
// notes where each wanted value lies. The second converts those values, so a
// value that a later member overrides, or that no column needs, is never
// converted and cannot reject the record.
//
// Text that reaches a column must be whole UTF-8: a stray byte or half of a
// surrogate pair rejects the record, because replacing it would make different
// keys equal. The encoding of skipped strings is not checked.
package json

import (
	"bytes"
	"fmt"

	"braid/column"
)

// maxRecordSize bounds the memory that one row can take.
const maxRecordSize = 64 << 20

const byteOrderMark = "\xef\xbb\xbf"

// Decoder reads records that each hold one JSON object. It implements
// connectors.Decoder.
type Decoder struct {
	fields []column.Field
	names  [][]byte
	labels labels
	// found has the value of each field in the record at hand, and one more
	// place, where the members that match no field land.
	found []located
	// closers has the bracket that ends each container being scanned.
	closers []byte
	// unescaped holds the last string that had to be rewritten.
	unescaped []byte
}

// located is the place of a value in a record. Its zero value is a missing field.
type located struct {
	start, end int32
	kind       kind
	match      match
}

// NewDecoder returns a decoder for the given fields. It fills that many vectors
// of a batch, and leaves any further ones alone.
func NewDecoder(fields []column.Field) *Decoder {
	d := &Decoder{fields: fields, found: make([]located, len(fields)+1)}
	for _, f := range fields {
		d.names = append(d.names, []byte(f.Name))
	}
	return d
}

// Decode appends the row in value to out. A blank value gives no row, and an
// error leaves out as it was.
func (d *Decoder) Decode(value []byte, out *column.Batch) error {
	if len(value) > maxRecordSize {
		return errTooLarge
	}
	start := skipPreamble(value)
	if start == len(value) {
		return nil
	}
	if value[start] != '{' {
		return d.notAnObject(value, start)
	}
	if end, want := d.locate(value, start); want != nothing {
		return syntaxError(value, end, want)
	}
	for i, v := range out.Columns[:len(d.fields)] {
		at := d.found[i]
		if at.kind <= null && d.fields[i].NotNull {
			return d.abandon(out, nullError(d.fields[i].Name, at.kind))
		}
		if err := d.convert(v, value[at.start:at.end], at.kind); err != nil {
			return d.abandon(out, valueError(d.fields[i].Name, err))
		}
	}
	out.Rows++
	return nil
}

// abandon takes back an unfinished row.
func (d *Decoder) abandon(out *column.Batch, reason error) error {
	for _, v := range out.Columns[:len(d.fields)] {
		v.Truncate(out.Rows)
	}
	return reason
}

// skipPreamble returns where the JSON in a record begins.
func skipPreamble(data []byte) int {
	if bytes.HasPrefix(data, []byte(byteOrderMark)) {
		return skipSpace(data, len(byteOrderMark))
	}
	return skipSpace(data, 0)
}

// locate scans the object that opens at data[i], which must be all the rest of
// data, and fills d.found.
func (d *Decoder) locate(data []byte, i int) (int, expected) {
	found := d.found
	clear(found)
	if i = skipSpace(data, i+1); peek(data, i) == '}' {
		return scanEnd(data, i+1)
	}
	for previous := &d.labels.opening; ; i++ {
		var want expected
		l := previous.next
		if l != nil && l.startsAt(data, i) {
			i += int(l.size)
		} else if l, i, want = d.learnLabel(data, i, previous); want != nothing {
			return i, want
		}
		previous = l

		start := skipSpace(data, i)
		var k kind
		if peek(data, start) == '"' {
			i, k, want = scanString(data, start)
		} else {
			i, k, want = d.scanValue(data, start)
		}
		if want != nothing {
			return i, want
		}
		if at := &found[l.field]; l.match >= at.match {
			*at = located{int32(start), int32(i), k, l.match}
		}

		switch i = skipSpace(data, i); peek(data, i) {
		case ',':
		case '}':
			return scanEnd(data, i+1)
		default:
			return i, commaOrBrace
		}
	}
}

// notAnObject explains a record that does not open with a brace.
func (d *Decoder) notAnObject(data []byte, start int) error {
	end, k, want := d.scanWhole(data, start)
	if want != nothing {
		return syntaxError(data, end, want)
	}
	return fmt.Errorf("the record is %s, not a JSON object; send one object in each record", k)
}
