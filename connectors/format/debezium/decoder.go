// Package debezium decodes the change events that Debezium writes as JSON, with or
// without Kafka Connect's {schema, payload} wrapper.
package debezium

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"braid/column"
	"braid/connectors"
	"braid/connectors/format/json"
)

var errTruncate = connectors.Misconfigured(errors.New(
	"the source table was truncated, and braid cannot take back its rows; set on_truncate = 'skip' to keep them, or start past this record"))

// Decoder gives the row of each change. It implements connectors.ChangeDecoder and
// connectors.FieldWatcher.
type Decoder struct {
	fields        []column.Field
	skipTruncates bool
	// Keys have their own schemas, and say nothing of which fields rows have.
	values, keys side
	change       connectors.Change
	// resolved holds the last value that had a logical type.
	resolved []byte
}

// side reads either the values or the keys of records.
type side struct {
	envelope *envelope
	row      *json.Decoder
	// readings are the fields' under each schema, and under none.
	readings map[*schema][]reading
}

// NewDecoder returns a decoder for the given fields, whose names and paths are those
// inside a row. A truncate gives an error marked as misconfigured, unless it is skipped.
func NewDecoder(fields []column.Field, skipTruncates bool) *Decoder {
	newSide := func() side { return side{newEnvelope(), json.NewDecoder(fields), map[*schema][]reading{}} }
	return &Decoder{fields: fields, skipTruncates: skipTruncates, values: newSide(), keys: newSide()}
}

// Change describes the row that was appended last.
func (d *Decoder) Change() connectors.Change { return d.change }

// Unseen lists the fields that no row has had.
func (d *Decoder) Unseen() []connectors.UnseenField { return d.values.row.Unseen() }

// Decode appends the row that a change leaves or deletes. A record that changes no
// row gives none.
func (d *Decoder) Decode(value []byte, out *column.Batch) error {
	e, err := d.values.envelope.read(value)
	switch {
	case err != nil:
		return err
	case e.op == opTruncate && !d.skipTruncates:
		return errTruncate
	case e.row == nil:
		return nil
	}
	if err := d.values.row.Locate(e.row); err != nil {
		return err
	}
	d.change = connectors.Change{Delete: e.op == opDelete, Time: e.time, Unchanged: d.change.Unchanged[:0]}
	for i, r := range d.values.readingsFor(e.schema, d.fields) {
		v, raw := out.Columns[i], d.values.row.Value(i)
		switch {
		// A path may lead into the column that the placeholder stands for.
		case isPlaceholder(d.values.row.Member(i)):
			v.AppendNull()
			if !d.change.Delete {
				d.change.Unchanged = append(d.change.Unchanged, i)
			}
		case d.change.Delete && isLeftOut(raw, v.Type):
			v.AppendNull()
		default:
			if err := d.append(v, d.values.row, i, r); err != nil {
				return d.abandon(out, err)
			}
		}
	}
	out.Rows++
	return nil
}

// isLeftOut reports whether a deleted row has no value for a column. Debezium fills
// in "" where the database logged only the key of the row.
func isLeftOut(raw []byte, t column.Type) bool {
	return isAbsent(raw) || string(raw) == `""` && t.Kind != column.String && t.Kind != column.Bytes
}

// DecodeKey appends a row that has only the given columns, from a tombstone's key.
func (d *Decoder) DecodeKey(key []byte, columns []int, out *column.Batch) error {
	d.change = connectors.Change{Delete: true, Time: connectors.NoTime, Unchanged: d.change.Unchanged[:0]}
	if !bytes.HasPrefix(bytes.TrimSpace(key), []byte("{")) {
		return d.keys.row.DecodeKey(key, columns, out)
	}
	key, s, err := d.keys.envelope.unwrap(key)
	if err != nil {
		return fmt.Errorf("key: %w", err)
	}
	if d.keys.row.Locate(key) != nil || slices.ContainsFunc(columns, func(i int) bool { return isAbsent(d.keys.row.Value(i)) }) {
		// It is a bare value, or else wrong in a way that the JSON decoder explains.
		return d.keys.row.DecodeKey(key, columns, out)
	}
	for i, r := range d.keys.readingsFor(s, d.fields) {
		if !slices.Contains(columns, i) {
			out.Columns[i].AppendNull()
		} else if err := d.append(out.Columns[i], d.keys.row, i, r); err != nil {
			return d.abandon(out, fmt.Errorf("key: %w", err))
		}
	}
	out.Rows++
	return nil
}

// append adds a field of the row that has been located.
func (d *Decoder) append(v *column.Vector, row *json.Decoder, field int, r reading) error {
	raw := row.Value(field)
	if r.schema == nil || isAbsent(raw) {
		return row.Append(v, field, raw)
	}
	resolved, err := r.schema.appendResolved(d.resolved[:0], raw)
	if err == nil {
		if d.resolved = resolved; !r.overridesFormat {
			return row.Append(v, field, resolved)
		}
		err = v.AppendJSONValue(resolved)
	}
	if err != nil {
		return json.ValueError(d.fields[field], err)
	}
	return nil
}

func (d *Decoder) abandon(out *column.Batch, reason error) error {
	for _, v := range out.Columns[:len(d.fields)] {
		v.Truncate(out.Rows)
	}
	return reason
}

func (s *side) readingsFor(row *schema, fields []column.Field) []reading {
	readings, ok := s.readings[row]
	if !ok {
		if len(s.readings) == maxSchemas {
			clear(s.readings)
		}
		for _, f := range fields {
			readings = append(readings, readingOf(f, row))
		}
		s.readings[row] = readings
	}
	return readings
}
