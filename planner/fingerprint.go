package planner

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"strings"

	"braid/column"
)

// Fingerprint is a hash of what the plan means: two plans that have the same one
// give the same rows and can use each other's state.
//
// It covers every field that is not cleared here, so that a field added to Plan
// counts unless someone decides otherwise.
func (p *Plan) Fingerprint() string {
	m := *p
	m.Name = nameKey(m.Name)
	m.Sources = mapSlice(m.Sources, sourceMeaning)
	m.Stages = mapSlice(m.Stages, stageMeaning)
	m.Output = flowMeaning(m.Output)
	for i, f := range p.Output.Columns {
		m.Output.Columns[i].Name = p.Target.columnMeaning(f.Name)
	}
	m.Target.Connection, m.Target.OrderBy = nameKey(m.Target.Connection), nameKey(m.Target.OrderBy)
	m.Options.BatchRows, m.Options.FlushInterval = 0, 0

	text, err := json.Marshal(m)
	if err != nil {
		panic("planner: a plan is not plain data: " + err.Error())
	}
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:16])
}

// columnMeaning is what counts in the name of a result column. Outside
// ClickHouse the name may be an expression's text, whose spacing does not.
func (t Target) columnMeaning(name string) string {
	if t.Kind != ClickHouse {
		name = strings.Join(strings.Fields(name), "")
	}
	return nameKey(name)
}

func sourceMeaning(s Source) Source {
	s.Name = nameKey(s.Name)
	s.Fields = mapSlice(s.Fields, func(f column.Field) column.Field {
		f.Name = nameKey(f.Name)
		return f
	})
	s.Time.IdleTimeout, s.FailOnError = 0, false
	if s.Kafka = clonePointer(s.Kafka); s.Kafka != nil {
		s.Kafka.Connection, s.Kafka.Start = nameKey(s.Kafka.Connection), ""
	}
	if s.File = clonePointer(s.File); s.File != nil {
		s.File.Dir = ""
	}
	if s.Table = clonePointer(s.Table); s.Table != nil {
		s.Table.DeleteWhen = exprMeaning(s.Table.DeleteWhen)
	}
	return s
}

func stageMeaning(s Stage) Stage {
	s.Inputs = mapSlice(s.Inputs, func(in Input) Input {
		in.Name, in.Flow = "", flowMeaning(in.Flow)
		return in
	})
	if s.Join = clonePointer(s.Join); s.Join != nil {
		s.Join.Condition = exprMeaning(s.Join.Condition)
	}
	return s
}

func flowMeaning(f Flow) Flow {
	f.Steps = mapSlice(f.Steps, func(s Step) Step {
		s.Filter, s.Project = exprMeaning(s.Filter), mapSlice(s.Project, exprMeaning)
		return s
	})
	f.Columns = mapSlice(f.Columns, func(c column.Field) column.Field {
		c.Name = ""
		return c
	})
	return f
}

func exprMeaning(e *Expr) *Expr {
	return replaceColumns(e, func(c *Expr) *Expr { return readColumn(c.Column, column.Field{Type: c.Type}) })
}
