package csv

import (
	"encoding/json"
	"testing"

	"braid/column"
)

// FuzzTranscoder reads any bytes as a Kafka record, in each encoding and with or without a header.
func FuzzTranscoder(f *testing.F) {
	for options, record := range []string{"1,a,3.4.2026,\"1,5\"\r\n2,b,,", "sep=;\nname;user_id;at;n\nZo\xeb;1;4/13/2026 1:00 PM;1.234,5", "\xff\xfe1\x00,\x00a\x00"} {
		f.Add([]byte(record), uint8(options))
	}
	fields := []column.Field{users[0], users[1], {Name: "at", Type: timestamp}, {Name: "n", Type: double}}
	f.Fuzz(func(t *testing.T, record []byte, options uint8) {
		o := Options{Fields: fields, Header: []string{"", "true", "false"}[options%3], Encoding: []string{"", "utf-16be", "latin1"}[options/3%3]}
		if out, err := NewTranscoder(o).AppendJSON(nil, record); len(out) > 0 && (err != nil || !json.Valid(out)) {
			t.Errorf("%q gives %s, %v", record, out, err)
		}
	})
}
