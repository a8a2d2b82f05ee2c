// Package avro reads Avro's binary encoding, as JSON text or by a Program.
//
// hamba/avro parses schemas. Each is then compiled to a tree of nodes that is walked
// beside a record's bytes, which unlike decoding into Go values allocates nothing.
package avro

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/hamba/avro/v2"

	"braid/column"
	"braid/connectors/format"
	"braid/connectors/format/direct"
)

// Registries accept names that the specification does not, such as "user-id".
func init() { avro.SkipNameValidation = true }

// Schema is a writer's schema. It is a format.Transcoder of records with no framing,
// and goroutines may share it.
type Schema struct{ root *node }

// node says how to read one value.
type node struct {
	kind    avro.Type
	step    step
	typ     column.Type
	members []member // of a record
	inner   []*node  // a union's branches, or the one type in an array or map
	symbols [][]byte // of an enum, as JSON
	names   [][]byte // the same as text
	cost    int      // of the labels of a record or the longest symbol of an enum, for direct.Row.Spend
	size    int      // of a fixed
	scale   int      // of a decimal, or the digits of a second in a time's unit
	connect *connectType
	// isMapEntry marks the key and value that Kafka Connect writes for a map that Avro's own cannot hold.
	isMapEntry bool
}

type member struct {
	name  string
	label []byte
	*node
}

// step is the way in which a value is read and written.
type step uint8

const (
	asNull step = iota
	asBoolean
	asInt
	asLong
	asFloat
	asDouble
	asString
	asBytes
	asEnum
	asRecord
	asUnion
	asArray
	asMap
	asDecimal
	asBigDecimal
	asUUID
	asDuration
	asDate
	asTime
	asTimestamp
	asLocalTimestamp
	asConnect
)

var plainTypes = map[avro.Type]struct {
	step step
	kind column.Kind
}{
	avro.Null: {asNull, column.JSON}, avro.Boolean: {asBoolean, column.Bool},
	avro.Int: {asInt, column.Int32}, avro.Long: {asLong, column.Int64},
	avro.Float: {asFloat, column.Float32}, avro.Double: {asDouble, column.Float64},
	avro.String: {asString, column.String}, avro.Enum: {asEnum, column.String},
	avro.Bytes: {asBytes, column.Bytes}, avro.Fixed: {asBytes, column.Bytes},
	avro.Record: {asRecord, column.JSON}, avro.Union: {asUnion, column.JSON},
	avro.Array: {asArray, column.JSON}, avro.Map: {asMap, column.JSON},
}

// Compile reads a schema. references are the schemas whose types it uses by name,
// each after those that it uses itself.
func Compile(text string, references ...string) (*Schema, error) {
	var names avro.SchemaCache
	for _, reference := range references {
		if _, err := parse(reference, &names); err != nil {
			return nil, fmt.Errorf("in a reference: %w", err)
		}
	}
	parsed, err := parse(text, &names)
	if err != nil {
		return nil, err
	}
	return &Schema{compiler{}.compile(parsed)}, nil
}

func parse(text string, names *avro.SchemaCache) (avro.Schema, error) {
	var tree any
	if err := json.Unmarshal([]byte(text), &tree); err != nil {
		return nil, fmt.Errorf("it is not JSON: %w", err)
	}
	dropReaderParts(tree)
	lean, err := json.Marshal(tree)
	if err != nil {
		return nil, err
	}
	return avro.ParseBytesWithCache(lean, "", names)
}

// dropReaderParts removes what has no bearing on a writer's bytes. The parser would
// refuse a default of the wrong type, which registries let through.
func dropReaderParts(tree any) {
	switch tree := tree.(type) {
	case []any:
		for _, item := range tree {
			dropReaderParts(item)
		}
	case map[string]any:
		for _, key := range []string{"default", "aliases", "order", "doc"} {
			delete(tree, key)
		}
		for _, key := range []string{"type", "fields", "items", "values"} {
			dropReaderParts(tree[key])
		}
	}
}

// compiler has the records met so far, which may hold themselves.
type compiler map[*avro.RecordSchema]*node

func (c compiler) compile(schema avro.Schema) *node {
	if ref, ok := schema.(*avro.RefSchema); ok {
		schema = ref.Schema()
	}
	plain := plainTypes[schema.Type()]
	n := &node{kind: schema.Type(), step: plain.step, typ: column.Of(plain.kind)}
	switch schema := schema.(type) {
	case *avro.RecordSchema:
		if known := c[schema]; known != nil {
			return known
		}
		c[schema] = n
		n.isMapEntry = schema.FullName() == "io.confluent.connect.avro.MapEntry" || schema.Prop("connect.internal.type") == "MapEntry"
		for _, f := range schema.Fields() {
			n.members = append(n.members, member{f.Name(), format.Label(f.Name()), c.compile(f.Type())})
			n.cost += direct.Cost(n.members[len(n.members)-1].label)
		}
	case *avro.UnionSchema:
		for _, branch := range schema.Types() {
			n.inner = append(n.inner, c.compile(branch))
		}
		if only := n.withoutNull(); only != n {
			n.typ = only.typ
		}
	case *avro.ArraySchema:
		n.inner = []*node{c.compile(schema.Items())}
		n.typ = column.ArrayOf(n.inner[0].typ)
		if entry := n.inner[0]; entry.isMapEntry && len(entry.members) == 2 && !entry.members[0].typ.Kind.IsNested() {
			n.typ = column.MapOf(entry.members[1].typ)
		}
	case *avro.MapSchema:
		n.inner = []*node{c.compile(schema.Values())}
		n.typ = column.MapOf(n.inner[0].typ)
	case *avro.EnumSchema:
		for _, symbol := range schema.Symbols() {
			quoted := format.AppendString(nil, []byte(symbol))
			n.symbols, n.names, n.cost = append(n.symbols, quoted), append(n.names, []byte(symbol)), max(n.cost, direct.Cost(quoted)-1)
		}
	case *avro.FixedSchema:
		n.size = schema.Size()
	}
	if properties, ok := schema.(avro.PropertySchema); ok && !n.takeLogicalType(schema, properties) {
		n.takeConnectType(properties)
	}
	return n
}

// withoutNull gives the one branch of a union that is not null, or else n itself.
func (n *node) withoutNull() *node {
	var values []*node
	for _, branch := range n.inner {
		if branch.step != asNull {
			values = append(values, branch)
		}
	}
	if n.step != asUnion || len(values) != 1 {
		return n
	}
	return values[0]
}

// Fields lists the columns that a record has or, given a path of field names, those
// of a record inside it. An array of records has the columns of one.
func (s *Schema) Fields(path ...string) ([]column.Field, error) {
	n := s.root.withoutNull()
	if n.step == asArray {
		n = n.inner[0].withoutNull()
	}
	for _, name := range path {
		n = n.member(name)
		if n == nil {
			return nil, fmt.Errorf("it has no field %q", strings.Join(path, "."))
		}
	}
	if len(n.members) == 0 {
		return nil, fmt.Errorf("it is of type %s, not a record with fields", n.kind)
	}
	fields := make([]column.Field, len(n.members))
	for i, m := range n.members {
		fields[i] = column.Field{Name: m.name, Type: m.typ}
	}
	return fields, nil
}

func (n *node) member(name string) *node {
	for _, m := range n.members {
		if m.name == name {
			return m.withoutNull()
		}
	}
	return nil
}
