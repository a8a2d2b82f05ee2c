package json

import (
	"bytes"
	stdjson "encoding/json"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"braid/column"
)

// model reads the fields of a valid object with encoding/json. It is not sure of a
// string in which that package may have replaced broken text.
func model(t *testing.T, record []byte, fields []column.Field) (row *column.Batch, accepted, sure bool) {
	tokens := stdjson.NewDecoder(bytes.NewReader(record))
	if _, err := tokens.Token(); err != nil {
		t.Fatal(err)
	}
	values, exact := make([]stdjson.RawMessage, len(fields)), make([]bool, len(fields))
	for tokens.More() {
		var value stdjson.RawMessage
		name, err := tokens.Token()
		if err != nil || tokens.Decode(&value) != nil {
			t.Fatalf("encoding/json cannot walk %q", record)
		}
		for i, f := range fields {
			if name == f.Name || !exact[i] && strings.EqualFold(name.(string), f.Name) {
				values[i], exact[i] = value, name == f.Name
			}
		}
	}
	row, sure = column.NewBatch(column.Types(fields)), true
	for i, value := range values {
		text := string(value)
		if text == "" || text == "null" {
			row.Columns[i].AppendNull()
			continue
		}
		if text[0] == '"' {
			if err := stdjson.Unmarshal(value, &text); err != nil {
				t.Fatal(err)
			}
			sure = sure && !strings.ContainsRune(text, utf8.RuneError)
		}
		if !utf8.Valid(value) || row.Columns[i].AppendText([]byte(text)) != nil {
			return nil, false, true
		}
	}
	return row, true, sure
}

// FuzzDecode compares validity and values with encoding/json. One decoder reads
// two records, so that the first can mislead its predictions.
func FuzzDecode(f *testing.F) {
	previous := `{"small":-128,"ts":"2024-03-01T00:30:00.5Z","id":1e3,"a rather long name of a field":[true]}`
	for _, c := range slices.Concat(shapes, rejections) {
		f.Add([]byte(previous), []byte(c[0]))
		previous = c[0]
	}
	fields := append([]column.Field{field("small", column.Int8), {Name: "ts", Type: column.TimestampOf(3)}}, idAndNote...)
	f.Fuzz(func(t *testing.T, first, second []byte) {
		d, validator := NewDecoder(fields), NewDecoder(nil)
		for _, record := range [][]byte{first, second, first} {
			_ = d.DecodeKey(record, []int{2}, column.NewBatch(column.Types(fields)))
			got := column.NewBatch(column.Types(fields))
			err := d.Decode(record, got)
			if err != nil && (!utf8.ValidString(err.Error()) || strings.ContainsFunc(err.Error(), unicode.IsControl)) {
				t.Fatalf("%q: unsafe message %q", record, err)
			}
			bare := bytes.Trim(bytes.TrimPrefix(record, []byte(byteOrderMark)), " \t\r\n")
			if len(bare) == 0 || bytes.Count(bare, []byte("["))+bytes.Count(bare, []byte("{")) > maxDepth {
				continue
			}
			valid := bare[0] == '{' && stdjson.Valid(bare)
			if syntax := validator.Decode(record, &column.Batch{}); valid != (syntax == nil) || !valid && err == nil {
				t.Fatalf("%q: valid is %v, but got %v and %v", record, valid, syntax, err)
			}
			if !valid {
				continue
			}
			want, accepted, sure := model(t, bare, fields)
			if accepted != (err == nil) && sure {
				t.Fatalf("%q: accepted should be %v, got %v", record, accepted, err)
			}
			for i := 0; err == nil && i < len(fields); i++ {
				if a, b := got.Columns[i].AppendJSON(nil, 0), want.Columns[i].AppendJSON(nil, 0); !bytes.Equal(a, b) {
					t.Fatalf("%q: %s is %s, want %s", record, fields[i].Name, a, b)
				}
			}
		}
	})
}
