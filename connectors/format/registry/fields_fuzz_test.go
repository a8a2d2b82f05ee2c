package registry

import "testing"

func FuzzJSONSchema(f *testing.F) {
	f.Add([]byte(`{"properties": {"a":{"type":["null","string"],"format":"date"}, "\u0062" : {"oneOf":[{"type":"array","items":{"type":"integer"}},true]}}}`))
	f.Fuzz(func(t *testing.T, schema []byte) {
		for _, field := range jsonFields(schema) {
			if !field.Type.IsValid() {
				t.Errorf("%q has the type %#v", field.Name, field.Type)
			}
		}
	})
}
