package protobuf_test

import (
	"encoding/json"
	"strings"
	"testing"

	"braid/connectors/format"
	"braid/connectors/format/protobuf"
)

// FuzzSchema reads any framed record by any schema that a registry could give.
func FuzzSchema(f *testing.F) {
	for _, c := range values {
		f.Add(source(c.fields), append([]byte{0}, encode(f, source(c.fields), strings.Split(c.message, "|")...)...))
	}
	f.Fuzz(func(t *testing.T, text string, body []byte) {
		schema, err := protobuf.CompileRegistered(text, nil)
		if err != nil {
			return
		}
		schema.Fields()
		if out, err := schema.NewTranscoder().AppendJSON(nil, append(format.Frame(nil, 1), body...)); err == nil && !json.Valid(out) {
			t.Errorf("not JSON: %s", out)
		}
	})
}
