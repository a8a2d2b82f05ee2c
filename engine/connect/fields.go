package connect

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"braid/column"
	"braid/connectors"
	"braid/connectors/format/formats"
	"braid/connectors/format/json"
	"braid/parser"
	"braid/planner/plan"
)

// These bound a list of fields, and are stated in docs/limits.md. Past the first two, no more
// objects are opened.
const (
	maxFieldDepth, maxFields   = 8, 2000
	maxExamples, exampleLength = 3, 80
	maxFieldSampleBytes        = 32 << 20
	maxJoinedName              = 240
)

// SampledField is a column that could be declared, and what a sample has in it.
type SampledField struct {
	column.Field
	// Depth is 0 for a field of the record itself. The fields of an object follow it.
	Depth int
	// Present is the share of the sampled rows in which it is not NULL.
	Present  float64
	Examples []string
}

// SampleFields gives the format and the columns that a topic would be inferred with. Each that
// holds objects is followed by its fields, which are inferred by the same rules.
func (c *Connections) SampleFields(ctx context.Context, topic plan.Source) (format string, _ []SampledField, err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*ProbeTimeout) // for two samples
	defer cancel()
	topic.Format = connectors.Format{}
	format, topic.Fields, err = c.Infer(ctx, topic)
	if err != nil {
		return "", nil, err
	}
	topic.Format.Name = cmp.Or(format, formats.JSON)
	if err := formats.Settle(&topic.Format, &parser.CreateSource{}, topic.Fields); err != nil {
		return "", nil, err
	}
	newDecoder, err := c.OpenFormat(ctx, &topic)
	if err != nil {
		return "", nil, err
	}
	decoder, rows, size := newDecoder(), column.NewBatch(column.Types(topic.Fields)), 0
	err = c.Sample(ctx, &topic, SampleRecords, func(_ int32, record connectors.Record) {
		size += len(record.Value)
		if size <= maxFieldSampleBytes && record.Value != nil {
			_ = decoder.Decode(record.Value, rows) // Inference leaves out such records too.
		}
	})
	tree := fieldTree{rows: rows.Rows, taken: map[string]bool{}}
	for _, f := range topic.Fields {
		tree.taken[parser.NameKey(f.Name)] = true
	}
	for i, f := range topic.Fields {
		tree.add(f, rows.Columns[i], 0)
	}
	return topic.Format.Name, tree.fields, err
}

// fieldTree lists fields depth first.
type fieldTree struct {
	fields []SampledField
	rows   int
	// taken has the names in use, by parser.NameKey.
	taken map[string]bool
}

func (t *fieldTree) add(f column.Field, values *column.Vector, depth int) {
	sampled := SampledField{Field: f, Depth: depth, Examples: []string{}}
	var objects [][]byte
	present := 0
	for row := range values.Len() {
		if values.IsNull(row) {
			continue
		}
		present++
		if f.Type.Kind == column.JSON && values.Bytes(row)[0] == '{' {
			objects = append(objects, values.Bytes(row))
		}
		if len(sampled.Examples) < maxExamples {
			if text := fmt.Sprintf("%.*s", exampleLength, values.Format(nil, row)); !slices.Contains(sampled.Examples, text) {
				sampled.Examples = append(sampled.Examples, text)
			}
		}
	}
	sampled.Present = float64(present) / float64(max(t.rows, 1))
	t.fields = append(t.fields, sampled)
	if len(objects) > 0 && depth < maxFieldDepth && len(t.fields) < maxFields {
		t.addMembers(f, objects, depth+1)
	}
}

func (t *fieldTree) addMembers(parent column.Field, objects [][]byte, depth int) {
	members, err := json.Infer(objects)
	if err != nil {
		return // The objects are empty, or their keys are data.
	}
	decoder, rows := json.NewDecoder(members), column.NewBatch(column.Types(members))
	for _, object := range objects {
		_ = decoder.Decode(object, rows) // The members were inferred to fit.
	}
	outer, _ := parent.Steps() // Inference gives only sound paths.
	for i, member := range members {
		inner, _ := member.Steps()
		member.Name, member.Path = t.freeName(parent.Name, member.Name), column.SpellPath(slices.Concat(outer, inner))
		t.add(member, rows.Columns[i], depth)
	}
}

// freeName names the column of a nested field.
func (t *fieldTree) freeName(parent, member string) string {
	base := parent + "_" + member
	if len(base) > maxJoinedName {
		base = member
	}
	name := base
	for n := 2; t.taken[parser.NameKey(name)]; n++ {
		name = fmt.Sprintf("%s_%d", base, n)
	}
	t.taken[parser.NameKey(name)] = true
	return name
}
