package json

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"braid/column"
)

// inferred also checks that the columns read every sample that is JSON.
func inferred(t *testing.T, samples ...[]byte) string {
	t.Helper()
	fields, err := Infer(samples)
	if err != nil {
		return err.Error()
	}
	whole := []column.Field{at("$", column.JSON)}
	for _, sample := range samples {
		if NewDecoder(whole).Decode(sample, column.NewBatch(column.Types(whole))) != nil {
			continue
		}
		if err := NewDecoder(fields).Decode(sample, column.NewBatch(column.Types(fields))); err != nil {
			t.Errorf("%v do not read %q: %v", fields, sample, err)
		}
	}
	var columns []string
	for _, f := range fields {
		columns = append(columns, strings.TrimSpace(fmt.Sprint(f.Name, " ", f.Type, " ", f.Path)))
	}
	return strings.Join(columns, ", ")
}

func TestInferWidensTypes(t *testing.T) {
	for _, c := range [][2]string{
		{`9007199254740993 -1 null`, "BIGINT"},
		{`1 18446744073709551615`, "BIGINT UNSIGNED"},
		{`-1 18446744073709551615`, "DECIMAL(38,0)"},
		{`100000000000000000000`, "DECIMAL(38,0)"},
		{`1 1.5 1e300 -0.0 0.30000000000000004 0.10000000000000001`, "DOUBLE"},
		{`1.0`, "DOUBLE"},
		{`9007199254740993 0.125`, "DECIMAL(38,3)"},
		{`1234567890123456.78`, "DECIMAL(38,2)"},
		{`1e400`, "STRING"},
		{`1e-400`, "STRING"},
		{`true false`, "BOOLEAN"},
		{`"2024-03-01T00:30:00+08:00" "2024-03-01" "0001-01-01T00:00:00Z"`, "TIMESTAMP"},
		{`"2024-03-01T00:30:00.123456789Z" "2024-03-01"`, "TIMESTAMP(9)"},
		{`"2024-03-01" "soon"`, "STRING"},
		{`"1700000000"`, "STRING"},
		{`null`, "STRING"},
		{`1 "a"`, "STRING"},
		{`{} [1]`, "STRING"},
		{`{"a":1} {}`, "JSON"},
		{`[1] [] [null,2.5]`, "ARRAY<DOUBLE>"},
		{`[["a"]]`, "ARRAY<ARRAY<STRING>>"},
		{`[{"a":1}]`, "ARRAY<JSON>"},
		{`[1,"a"]`, "ARRAY<JSON>"},
		{`[]`, "ARRAY<STRING>"},
	} {
		var samples [][]byte
		for value := range strings.FieldsSeq(c[0]) {
			samples = append(samples, []byte(`{"v":`+value+`}`))
		}
		if got := inferred(t, samples...); got != "v "+c[1] {
			t.Errorf("%s: got %s, want %s", c[0], got, c[1])
		}
	}
}

func TestInferFindsColumns(t *testing.T) {
	var wide []string
	for i := range maxInferred + 1 {
		wide = append(wide, fmt.Sprintf(`{"k%d":1}`, i))
	}
	for _, c := range [][2]string{
		{`{"id":9007199254740992,"price":1}|not JSON||[{"note":"x","price":1.5},{"a.b":true}]`, "id BIGINT, price DOUBLE, note STRING, a.b BOOLEAN"},
		{`{"id":1}|{"ID":1.5}`, "id DOUBLE"},
		{`{"t":1,"T":2,"t_2":3}`, `t BIGINT, T_3 BIGINT $.T, t_2 BIGINT`},
		{`{"t":1}|{"T":2,"t":3}`, `t BIGINT, T_2 BIGINT $.T`},
		{`{"t":1,"T":true}|{"t":2}`, `t BIGINT, T_2 STRING $.T`},
		{`{"":1,"a\n":2}`, `field BIGINT $[""], field_2 BIGINT $["a\n"]`},
		{`{}|[]|`, errNoSample.Error()},
		{`a,b`, `cannot infer columns, as no sampled record could be read: invalid JSON at byte 1: expected a value, found "a,b"`},
		{strings.Join(wide, "|"), errTooWide.Error()},
	} {
		if got := inferred(t, bytes.Split([]byte(c[0]), []byte("|"))...); got != c[1] {
			t.Errorf("%.80s\n got %s\nwant %s", c[0], got, c[1])
		}
	}
}
