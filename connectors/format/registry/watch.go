package registry

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	"braid/column"
	"braid/connectors"
	"braid/connectors/format"
)

// NewWatchedTranscoder is NewTranscoder for values, whose schemas it reports to a watch if there is one.
func NewWatchedTranscoder(ctx context.Context, client *Client, f connectors.Format, w *connectors.SchemaWatch) format.Framed {
	t := newTranscoder(ctx, client, f.Name)
	if w != nil && client != nil {
		t.watch = &watch{SchemaWatch: w, debezium: f.Debezium, reported: map[format.SchemaID]bool{}}
	}
	return t
}

// watch knows which schemas a transcoder has reported. last is one of them.
type watch struct {
	*connectors.SchemaWatch
	debezium bool
	reported map[format.SchemaID]bool
	last     format.SchemaID
}

// report tells the watch of a record's schema, unless it has before.
func (t *transcoder) report(id format.SchemaID, record []byte) error {
	if !t.watch.reported[id] {
		w, err := t.writer(id)
		switch {
		case err != nil && (t.format != "json" || t.watch.Required):
			return err
		case err == nil && w.format == t.format:
			if err := t.watch.Meet(w.rowFields(record, t.watch.debezium)); err != nil {
				return err
			}
		}
		// The ids of JSON need not be the registry's, so there may be any number of them.
		if len(t.watch.reported) >= maxRefusals {
			clear(t.watch.reported)
		}
		t.watch.reported[id] = true
	}
	t.watch.last = id
	return nil
}

// rowFields gives the columns of a record's row, or none where the schema does not list them.
func (s *schema) rowFields(record []byte, debezium bool) (fields []column.Field) {
	switch {
	case s.avro != nil && debezium:
		fields, _ = s.avro.Fields("after") // A record with no such row is rejected as it is decoded.
	case s.avro != nil:
		fields, _ = s.avro.Fields()
	case s.protobuf != nil:
		fields = s.protobuf.FieldsOf(record)
	case debezium:
		fields = envelopeFields(s.json)
	default:
		fields = jsonFields(s.json)
	}
	return fields
}

// envelopeFields gives the columns of the row in the JSON Schema of Debezium's envelope.
func envelopeFields(text []byte) []column.Field {
	var envelope struct {
		Properties  struct{ After json.RawMessage }
		Definitions map[string]json.RawMessage
	}
	var after jsonSchema
	if json.Unmarshal(text, &envelope) != nil || json.Unmarshal(envelope.Properties.After, &after) != nil {
		return nil
	}
	for _, row := range slices.Concat([]json.RawMessage{envelope.Properties.After}, after.OneOf, after.AnyOf) {
		var link struct {
			Ref string `json:"$ref"`
		}
		if json.Unmarshal(row, &link) == nil && link.Ref != "" {
			row = envelope.Definitions[strings.TrimPrefix(link.Ref, "#/definitions/")]
		}
		if fields := jsonFields(row); fields != nil {
			return fields
		}
	}
	return nil
}
