package column

import (
	"encoding/json"
	"testing"
)

func FuzzTimeFormat(f *testing.F) {
	f.Add("%d/%b/%Y:%H:%M:%S %z", "01/Mar/2024:00:30:00 +0800")
	f.Add("%Y-%m-%d %I:%M:%S.%f %p", "2024-02-29 12:00:00.123456789 AM")
	f.Add("epoch_ms", "-1.5e3")
	f.Add("epoch_days", "19000")
	f.Add("iso8601", "9999-12-31T23:59:59-23:59")
	f.Fuzz(func(t *testing.T, format, text string) {
		for _, typ := range []Type{Of(Date), TimestampOf(0), TimestampOf(6), TimestampOf(9)} {
			reader, err := ParseTimeFormat(format, typ)
			if err != nil {
				return
			}
			v := NewVector(typ)
			if err := reader.Append(v, []byte(text)); err != nil && v.Len() > 0 || err == nil && !typ.Holds(v.Words[0]) {
				t.Fatalf("%q as %q gives the %s %v, and the error %v", text, format, typ, v.Words, err)
			}
		}
	})
}

func FuzzPath(f *testing.F) {
	for _, path := range []string{"$", "$.a.b[0]", `$["a.b"]['c']."d\"e"`, "$[-1]", "$.", `$["\ud83d`} {
		f.Add(path)
	}
	f.Fuzz(func(t *testing.T, path string) {
		steps, _ := ParsePath(path)
		for _, step := range steps {
			if step.Index < 0 || step.IsIndex && step.Key != "" {
				t.Fatalf("%q has the step %+v", path, step)
			}
		}
	})
}

// FuzzNestedValues holds a value that a nested type takes to being JSON, which it takes
// again unchanged.
func FuzzNestedValues(f *testing.F) {
	for _, text := range []string{`[1,"2",3.0,null]`, `{"b":[1.5],"a":null,"b":["2"]}`, `[{"k":"2024-03-01T00:00:00Z"}]`, `["AP8=","\u00e9"]`} {
		f.Add(text)
	}
	types := []Type{
		Of(JSON), ArrayOf(Of(Int32)), ArrayOf(Of(String)), ArrayOf(Of(Bytes)), ArrayOf(Of(Float32)), MapOf(Of(JSON)),
		MapOf(ArrayOf(DecimalOf(10, 2))), ArrayOf(MapOf(TimestampOf(3))),
	}
	f.Fuzz(func(t *testing.T, text string) {
		for _, typ := range types {
			v := NewVector(typ)
			if v.AppendText([]byte(text)) != nil || v.IsNull(0) {
				continue
			}
			kept := v.Format(nil, 0)
			if !json.Valid(kept) || !typ.AdmitsBytes(kept) || v.AppendText(kept) != nil || !v.Equal(0, v, 1) {
				t.Fatalf("%q as %s does not survive as %q", text, typ, kept)
			}
		}
	})
}
