package json

import "braid/column"

// The methods here split Decode into its two steps, for the decoder of an envelope
// that has to look at values, or rewrite them, before they reach a column.

// Locate finds the fields in a record that is exactly one object.
func (d *Decoder) Locate(record []byte) error {
	if err := d.admit(record); err != nil {
		return err
	}
	start := skipPreamble(record)
	if peek(record, start) != '{' {
		return d.notAnObject(record, start)
	}
	end, err := d.locateEvent(record, start, nil)
	if err != nil {
		return err
	}
	if end, want := scanEnd(record, end); want != nothing {
		return syntaxError(record, end, want)
	}
	if len(d.unseen) > 0 {
		d.watch()
	}
	return nil
}

// Value returns the JSON text that Locate found for a field, which is empty if the
// field is missing. It goes stale with the record, and at the next Locate.
func (d *Decoder) Value(field int) []byte { return d.readers[field].text() }

// Member is like Value, but stops at the first step of the field's path.
func (d *Decoder) Member(field int) []byte {
	route := d.readers[field].route
	if len(route) == 0 {
		return d.Value(field)
	}
	at := route[0].located()
	return d.top.data[at.start:at.end]
}

// Append converts a field's value as Decode does. The value is valid JSON with no
// space around it, or empty for a missing one.
func (d *Decoder) Append(v *column.Vector, field int, value []byte) error {
	r, k := &d.readers[field], missing
	if len(value) > 0 {
		_, k, _ = d.scanValue(value, 0)
	}
	if k <= null && r.notNull {
		return nullError(d.fields[field], k)
	}
	if err := d.convert(v, value, k, r.format); err != nil {
		return ValueError(d.fields[field], err)
	}
	return nil
}
