package planner

import (
	"crypto/sha256"
	"fmt"
	"maps"

	"braid/column"
	"braid/parser"
)

// lineage says where the rows and values of a flow come from, in terms that two plans
// share however their columns are numbered or named.
type lineage struct {
	// columns has a digest of all that goes into each.
	columns []string
	// conditions has the text of each that the rows have met on their way, by its digest.
	conditions map[string]string
}

func digest(parts ...any) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%#v", parts))
	return string(sum[:16])
}

// of gives the digest of an expression, which may be nil, over the columns.
func (l lineage) of(e *Expr) string {
	switch {
	case e == nil:
		return ""
	case e.Op == OpColumn:
		return l.columns[e.Column]
	}
	return digest(e.Op, e.Type, e.Text, mapSlice(e.Args, l.of))
}

func (l lineage) meet(condition *Expr) {
	switch {
	case condition == nil:
	case condition.Op == parser.And:
		for _, part := range condition.Args {
			l.meet(part)
		}
	default:
		l.conditions[l.of(condition)] = condition.String()
	}
}

// lineages traces the inputs of each stage.
func (p *Plan) lineages() [][]lineage {
	inputs := make([][]lineage, len(p.Stages))
	outputs := make([]lineage, len(p.Stages))
	for i, stage := range p.Stages {
		outputs[i].conditions = map[string]string{}
		for side, input := range stage.Inputs {
			var in lineage
			if from := input.Flow.From; input.Flow.FromStage {
				in = outputs[from].through(input.Flow.Steps)
			} else {
				in = p.Sources[from].lineage().through(input.Flow.Steps)
			}
			inputs[i] = append(inputs[i], in)
			// The two sides of a self-join have the same columns, but not the same values.
			for _, c := range in.columns {
				outputs[i].columns = append(outputs[i].columns, digest(i, side, c))
			}
			maps.Copy(outputs[i].conditions, in.conditions)
		}
		if stage.Join != nil {
			outputs[i].meet(stage.Join.Condition)
		}
	}
	return inputs
}

func (s *Source) lineage() lineage {
	l := lineage{conditions: map[string]string{}}
	l.columns = mapSlice(s.Fields, func(f column.Field) string {
		if f.Path != "" {
			f.Name = ""
		}
		return digest(s.place(), nameKey(f.Name), f.Path, f.Format, f.Type)
	})
	for _, derived := range s.Derived {
		l.columns[derived.Field] = digest(s.place(), derived.Metadata, l.of(derived.Value))
	}
	if s.Table != nil {
		l.columns = append(l.columns, digest(s.place(), deleteFlag.Name, l.of(s.Table.DeleteWhen)))
	}
	return l
}

// place names what a source's positions are positions in. A table's file is not named,
// since another can be read in its place.
func (s *Source) place() string {
	switch {
	case s.Kafka != nil:
		return "the topic " + nameKey(s.Kafka.Connection) + "." + s.Kafka.Topic
	case s.File == nil:
		return DeadLettersName
	case s.Table != nil && s.Time.Kind == Untimed:
		return "a file"
	}
	return "the file " + quoteString(s.File.Path)
}

func (l lineage) through(steps []Step) lineage {
	l.conditions = maps.Clone(l.conditions)
	for _, step := range steps {
		switch {
		case step.Filter != nil:
			l.meet(step.Filter)
		case step.Unnest != nil:
			element := digest("element", l.of(step.Unnest))
			l.conditions[element] = "UNNEST(" + step.Unnest.String() + ")"
			l.columns = append(l.columns[:len(l.columns):len(l.columns)], element)
		default:
			l.columns = mapSlice(step.Project, l.of)
		}
	}
	return l
}
