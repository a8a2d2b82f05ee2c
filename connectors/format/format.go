// Package format holds what the formats share. Each format but JSON can be rewritten as JSON text,
// so that paths, nesting, conversions and envelopes exist once. Package direct spares most Avro
// and Protobuf records that.
package format

import (
	"fmt"

	"braid/column"
	"braid/connectors"
)

// Transcoder rewrites records as JSON text. One goroutine uses it at a time.
type Transcoder interface {
	// AppendJSON appends a record's JSON to dst, or nothing for a blank record. Where
	// dst is empty and the record ends in that very text, it may return those bytes
	// and not a copy. Errors are marked as a connectors.Decoder's are.
	AppendJSON(dst, record []byte) ([]byte, error)
}

// Framed is a Transcoder of records that name their own schema, as keys then may.
type Framed interface {
	Transcoder
	// AppendKeyJSON is AppendJSON for a key with a registry's framing, whose schema
	// need not be of the values' format.
	AppendKeyJSON(dst, key []byte) ([]byte, error)
	// PassesJSON reports whether a record with no framing is taken for JSON as it is.
	PassesJSON() bool
}

// Mender is a Transcoder that may mend a record.
type Mender interface {
	// Mends says how the last record was mended.
	Mends() column.Mends
}

// Shortcut decodes some records with no JSON in between, and with the same outcome.
type Shortcut interface {
	// Decode leaves out as it was unless it has covered the record with no error.
	Decode(record []byte, out *column.Batch) (covered bool, err error)
}

// Over returns a decoder that hands json the records as t rewrites them. It is a
// ChangeDecoder and a FieldWatcher where json is.
func Over(t Transcoder, json connectors.Decoder) connectors.Decoder { return OverWith(nil, t, json) }

// OverWith is Over for the records that a shortcut, which may be nil, does not cover.
func OverWith(shortcut Shortcut, t Transcoder, json connectors.Decoder) connectors.Decoder {
	d := &decoder{shortcut: shortcut, transcoder: t, json: json}
	d.framed, _ = t.(Framed)
	d.passesJSON = d.framed != nil && d.framed.PassesJSON()
	d.mender, _ = t.(Mender)
	changes, hasChanges := json.(changer)
	watcher, watches := json.(connectors.FieldWatcher)
	switch {
	case hasChanges && watches:
		return struct {
			*decoder
			changer
			connectors.FieldWatcher
		}{d, changes, watcher}
	case hasChanges:
		return struct {
			*decoder
			changer
		}{d, changes}
	case watches:
		return struct {
			*decoder
			connectors.FieldWatcher
		}{d, watcher}
	}
	return d
}

type changer interface{ Change() *column.Change }

type decoder struct {
	shortcut   Shortcut
	transcoder Transcoder
	framed     Framed // nil unless the transcoder is
	mender     Mender // likewise
	passesJSON bool
	json       connectors.Decoder
	buffer     []byte
}

func (d *decoder) Decode(value []byte, out *column.Batch) error {
	// Ordinary JSON is spared the transcoder, since no framing begins with a brace.
	if value == nil || d.passesJSON && len(value) > 0 && value[0] == '{' {
		return d.json.Decode(value, out)
	}
	if d.shortcut != nil {
		if covered, err := d.shortcut.Decode(value, out); err != nil {
			return d.withSchema(err, value)
		} else if covered {
			return nil
		}
	}
	text, err := d.transcoder.AppendJSON(d.buffer[:0], value)
	if err != nil {
		return err
	}
	d.reuse(text, value)
	if d.mender != nil {
		out.Mend(d.mender.Mends())
	}
	if err := d.json.Decode(text, out); err != nil {
		return d.withSchema(err, value)
	}
	return nil
}

// reuse keeps text's memory for the next record, unless it is the record's own.
func (d *decoder) reuse(text, record []byte) {
	if len(text) > 0 && (len(record) == 0 || &text[len(text)-1] != &record[len(record)-1]) {
		d.buffer = text
	}
}

// withSchema names the version of a schema that does not fit the columns.
func (d *decoder) withSchema(err error, record []byte) error {
	if id, _, ok := Unframe(record); ok && d.framed != nil {
		return fmt.Errorf("schema %s: %w", id, err)
	}
	return err
}
