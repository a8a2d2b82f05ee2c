// Package jsonedit lets a fuzzer change the values in a JSON document. Changes to its bytes
// would seldom get past the syntax.
package jsonedit

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"maps"
	"slices"
)

// Editor draws its replacements from sample documents.
type Editor struct {
	// values has those seen under each name, and members the names seen inside them.
	values, members map[string][]string
}

// extremes may take the place of any value.
var extremes = []string{`null`, `true`, `-1`, `0`, `1`, `2`, `38`, `255`, `2147483647`, `9223372036854775807`, `-9223372036854775808`, `""`, `[]`, `{}`}

// Learn takes in a sample.
func (e *Editor) Learn(sample []byte) {
	if e.values == nil {
		e.values, e.members = map[string][]string{}, map[string][]string{}
	}
	add := func(to map[string][]string, name, text string) {
		if at, found := slices.BinarySearch(to[name], text); !found {
			to[name] = slices.Insert(to[name], at, text)
		}
	}
	for _, p := range placesIn(nil, place{value: decode(sample)}) {
		add(e.values, p.name, string(encode(p.value)))
		members, _ := p.value.(map[string]any)
		for member := range members {
			add(e.members, p.name, member)
		}
	}
}

// Apply makes one edit for each four bytes of edits, and a few at most. What is not JSON
// stays as it is.
func (e *Editor) Apply(document, edits []byte) []byte {
	const editSize, mostEdits = 4, 4
	if len(edits) < editSize || !json.Valid(document) {
		return document
	}
	root := decode(document)
	for edit := range slices.Chunk(edits[:editSize*min(len(edits)/editSize, mostEdits)], editSize) {
		places := placesIn(nil, place{value: root, set: func(v any) { root = v }})
		e.edit(places[int(binary.LittleEndian.Uint16(edit))%len(places)], edit[2]%4, int(edit[2]/4)<<8|int(edit[3]))
	}
	return encode(root)
}

func (e *Editor) edit(p place, kind byte, choice int) {
	pick := func(from []string) string {
		if len(from) == 0 {
			from = extremes
		}
		return from[choice%len(from)]
	}
	list, _ := p.value.([]any)
	members, isObject := p.value.(map[string]any)
	switch {
	case kind == 0:
		p.set(decode([]byte(pick(extremes))))
	case kind == 1 && len(list) > 0:
		p.set(slices.Delete(list, choice%len(list), choice%len(list)+1))
	case kind == 2 && len(list) > 0:
		p.set(append(list, decode(encode(list[choice%len(list)]))))
	case kind == 1 && isObject:
		name := pick(e.members[p.name])
		members[name] = decode([]byte(pick(e.values[name])))
	default:
		p.set(decode([]byte(pick(e.values[p.name]))))
	}
}

// place is a value in a document. An element goes by its list's name.
type place struct {
	name  string
	value any
	set   func(any)
}

func placesIn(places []place, p place) []place {
	places = append(places, p)
	switch value := p.value.(type) {
	case []any:
		for i := range value {
			places = placesIn(places, place{p.name + "[]", value[i], func(v any) { value[i] = v }})
		}
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			places = placesIn(places, place{name, value[name], func(v any) { value[name] = v }})
		}
	}
	return places
}

func decode(text []byte) (value any) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	_ = decoder.Decode(&value) // it is valid
	return value
}

func encode(value any) []byte {
	text, _ := json.Marshal(value) // it has been decoded
	return text
}
