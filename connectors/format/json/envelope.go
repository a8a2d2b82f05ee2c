package json

import (
	"braid/column"
	"braid/column/jsonscan"
)

// The methods here split Decode into its two steps, for the decoder of an envelope
// that has to look at values, or rewrite them, before they reach a column.

// Locate finds the fields in a record that is exactly one object.
func (d *Decoder) Locate(record []byte) error {
	if err := d.admit(record); err != nil {
		return err
	}
	if err := d.locate(record); err != nil {
		return d.locateAgain(record, err)
	}
	return nil
}

func (d *Decoder) locate(record []byte) error {
	start := skipPreamble(record)
	if jsonscan.Peek(record, start) != '{' {
		return d.notAnObject(record, start)
	}
	end, err := d.locateEvent(record, start, nil)
	if err != nil {
		return err
	}
	if end, want := jsonscan.End(record, end); want != jsonscan.Nothing {
		return syntaxError(record, end, want)
	}
	if len(d.unseen) > 0 {
		d.watch()
	}
	return nil
}

// Event returns the object that Locate found, as valid JSON. It goes stale as a Value does.
func (d *Decoder) Event() []byte { return d.top.data[d.event.start:d.event.end] }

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
	k := missing
	if len(value) > 0 {
		_, k, _ = jsonscan.Value(value, 0)
	}
	return d.appendValue(v, field, value, k)
}
