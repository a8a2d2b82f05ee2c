package avro_test

import (
	"encoding/json"
	"testing"

	"braid/connectors/format/avro"
)

// FuzzSchema reads any record by any schema that compiles.
func FuzzSchema(f *testing.F) {
	for _, c := range values {
		f.Add(`{"type":"record","name":"R","fields":[{"name":"v","type":`+c.typ+`}]}`, c.data)
	}
	f.Fuzz(func(t *testing.T, text string, record []byte) {
		schema, err := avro.Compile(text)
		if err != nil {
			return
		}
		_, _ = schema.Fields()
		if out, err := schema.AppendJSON(nil, record); err == nil && !json.Valid(out) {
			t.Errorf("not JSON: %s", out)
		}
	})
}
