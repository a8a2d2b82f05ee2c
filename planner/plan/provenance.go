package plan

import (
	"cmp"
	"slices"

	"braid/internal/lists"
)

// Provenance says which columns of the sources go into a column of a result.
type Provenance struct {
	Columns []SourceColumn
	// Computed is set unless the values are those of the columns, as they are.
	Computed bool
}

// SourceColumn names a column of a stream or table.
type SourceColumn struct{ Source, Column string }

// ProvenanceOf traces each column of an output back to the sources.
func (p *Plan) ProvenanceOf(output *Output) []Provenance {
	given := map[Node][]Provenance{}
	for i, source := range p.Sources {
		n := Node{Index: i}
		given[n] = make([]Provenance, len(p.ColumnsOf(n)))
		for c, field := range source.Fields {
			given[n][c].Columns = []SourceColumn{{source.Name, field.Name}}
		}
	}
	for i := range p.Stages {
		stage := &p.Stages[i]
		var columns, input []Provenance
		for side := range stage.Inputs {
			input = provenanceOfUnion(given, stage.Inputs[side].Flows)
			columns = append(columns, input[:len(stage.Values(side))]...)
		}
		given[Node{i, true}] = append(columns, ownProvenance(stage.Operator, input)...)
	}
	return provenanceOfUnion(given, output.Flows)
}

// ownProvenance is for the columns that an operator adds. Only an aggregate's calls read any others.
func ownProvenance(op Operator, input []Provenance) []Provenance {
	own := slices.Repeat([]Provenance{{Computed: true}}, len(op.ownColumns()))
	if a, aggregates := op.(*Aggregate); aggregates {
		for i, call := range a.Calls {
			own[len(a.Windows.Bounds())+i] = computedFrom(input, call.Args)
		}
	}
	return own
}

func provenanceOfUnion(given map[Node][]Provenance, flows []Flow) []Provenance {
	all := make([]Provenance, len(flows[0].Columns))
	for _, f := range flows {
		branch := provenanceThrough(given[f.Start()], f.Steps)
		for c := range all {
			all[c].add(branch[c])
		}
	}
	return all
}

func provenanceThrough(columns []Provenance, steps []Step) []Provenance {
	for _, step := range steps {
		if step.Unnest != nil {
			columns = append(slices.Clip(columns), computedFrom(columns, step.Unnest.Columns()))
		} else if step.Filter == nil {
			columns = lists.Map(step.Project, func(e *Expr) Provenance {
				if e.Op == OpColumn {
					return columns[e.Column]
				}
				return computedFrom(columns, e.Columns())
			})
		}
	}
	return columns
}

func computedFrom(columns []Provenance, read []int) Provenance {
	result := Provenance{Computed: true}
	for _, c := range read {
		result.add(columns[c])
	}
	return result
}

func (p *Provenance) add(other Provenance) {
	p.Columns, p.Computed = append(p.Columns, other.Columns...), p.Computed || other.Computed
	slices.SortFunc(p.Columns, func(a, b SourceColumn) int {
		return cmp.Or(cmp.Compare(a.Source, b.Source), cmp.Compare(a.Column, b.Column))
	})
	p.Columns = slices.Compact(p.Columns)
}
