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

// modelEvents splits a record with encoding/json.
func modelEvents(record []byte) (events []stdjson.RawMessage, valid bool) {
	for rest := record; len(rest) > 0; {
		var value stdjson.RawMessage
		if stdjson.NewDecoder(bytes.NewReader(rest)).Decode(&value) != nil {
			return nil, false
		}
		next := bytes.TrimLeft(rest[len(value):], " \t\r\n")
		if len(next) > 0 && !bytes.Contains(rest[len(value):len(rest)-len(next)], []byte("\n")) {
			return nil, false
		}
		more := []stdjson.RawMessage{value}
		if value[0] == '[' {
			more = nil
			if stdjson.Unmarshal(value, &more) != nil {
				return nil, false
			}
		}
		events, rest = append(events, more...), next
	}
	return events, !slices.ContainsFunc(events, func(event stdjson.RawMessage) bool { return event[0] != '{' })
}

// model reads values with encoding/json. It is unsure of a string in which that
// package may have replaced broken text.
type model struct {
	*testing.T
	unsure bool
}

func (m *model) unquote(value []byte) []byte {
	if len(value) == 0 || value[0] != '"' {
		return value
	}
	var text string
	if err := stdjson.Unmarshal(value, &text); err != nil {
		m.Fatal(err)
	}
	m.unsure = m.unsure || strings.ContainsRune(text, utf8.RuneError)
	return []byte(text)
}

func (m *model) step(container []byte, step column.PathStep) (found []byte) {
	container = m.unquote(container)
	if step.IsIndex {
		var elements []stdjson.RawMessage
		if stdjson.Unmarshal(container, &elements) != nil || step.Index >= len(elements) {
			return nil
		}
		return elements[step.Index]
	}
	tokens := stdjson.NewDecoder(bytes.NewReader(container))
	if opener, _ := tokens.Token(); opener != stdjson.Delim('{') || !stdjson.Valid(container) {
		return nil
	}
	for exact := false; tokens.More(); {
		var value stdjson.RawMessage
		name, err := tokens.Token()
		if err != nil || tokens.Decode(&value) != nil {
			m.Fatalf("encoding/json cannot walk %q", container)
		}
		if name == step.Key || !exact && strings.EqualFold(name.(string), step.Key) {
			found, exact = value, name == step.Key
		}
	}
	return found
}

func (m *model) rows(events []stdjson.RawMessage, fields []column.Field) (rows *column.Batch, accepted bool) {
	rows = column.NewBatch(column.Types(fields))
	for _, event := range events {
		for i, f := range fields {
			value := []byte(event)
			path, _ := PathOf(f)
			for _, step := range path {
				value = m.step(value, step)
			}
			if len(value) == 0 || string(value) == "null" {
				rows.Columns[i].AppendNull()
			} else if !utf8.Valid(value) || rows.Columns[i].AppendText(m.unquote(value)) != nil {
				return nil, false
			}
		}
		rows.Rows++
	}
	return rows, true
}

// FuzzDecode compares validity and values with encoding/json. One decoder reads
// two records, so that the first can mislead its predictions.
func FuzzDecode(f *testing.F) {
	previous := `{"small":-128,"ts":"2024-03-01T00:30:00.5Z","id":1e3,"a rather long name of a field":[true]}`
	for _, c := range slices.Concat(shapes, rejections, nestings, manyEvents) {
		f.Add([]byte(previous), []byte(c[0]))
		previous = c[0]
	}
	fields := slices.Concat([]column.Field{field("small", column.Int8), {Name: "ts", Type: column.TimestampOf(3)}}, idAndNote, userPaths)
	f.Fuzz(func(t *testing.T, first, second []byte) {
		inferred(t, first, second)
		d, validator := NewDecoder(fields), NewDecoder(nil)
		for _, record := range [][]byte{first, second, first, first} {
			_ = d.DecodeKey(record, []int{2}, column.NewBatch(column.Types(fields)))
			got := roomyBatch(fields)
			err := d.Decode(record, got)
			if err != nil && (got.Rows != 0 || !utf8.ValidString(err.Error()) || strings.ContainsFunc(err.Error(), unicode.IsControl)) {
				t.Fatalf("%q: %d rows and the message %q", record, got.Rows, err)
			}
			bare := bytes.Trim(bytes.TrimPrefix(record, []byte(byteOrderMark)), " \t\r\n")
			if bytes.Count(bare, []byte("["))+bytes.Count(bare, []byte("{")) > maxDepth {
				continue
			}
			events, valid := modelEvents(bare)
			if syntax := validator.Decode(record, &column.Batch{}); valid != (syntax == nil) || !valid && err == nil {
				t.Fatalf("%q: valid is %v, but got %v and %v", record, valid, syntax, err)
			}
			m := model{T: t}
			want, accepted := m.rows(events, fields)
			if !valid || m.unsure && (err != nil || !accepted) {
				continue
			}
			if accepted != (err == nil) || accepted && got.Rows != want.Rows {
				t.Fatalf("%q: accepted should be %v, got %d rows and %v", record, accepted, got.Rows, err)
			}
			for row := range got.Rows {
				for i, f := range fields {
					if v := got.Columns[i]; !f.Type.Kind.InWords() && !v.IsNull(row) && !f.Type.AdmitsBytes(v.Bytes(row)) {
						t.Fatalf("%q: %v could not be stored and read back", record, f)
					}
					if a, b := got.Columns[i].AppendJSON(nil, row), want.Columns[i].AppendJSON(nil, row); !bytes.Equal(a, b) {
						t.Fatalf("%q: %v is %s, want %s", record, f, a, b)
					}
				}
			}
		}
	})
}
