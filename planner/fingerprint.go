package planner

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"strings"
	"time"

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
	m.Target.Create = TableOptions{}
	if m.Target.Sides = clonePointer(m.Target.Sides); m.Target.Sides != nil {
		m.Target.Sides.Joined = nil
	}
	m.Options.BatchRows, m.Options.FlushInterval, m.Options.MaxState, m.Options.EvictState = 0, 0, 0, false
	m.Options.MaxErrorRate, m.Options.MaxDeadLetterBytes, m.Options.DeadLetters = 0, 0, nil

	text, err := json.Marshal(m)
	if err != nil {
		panic("planner: a plan is not plain data: " + err.Error())
	}
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:16])
}

// columnMeaning is what counts in the name of a result column. Outside
// ClickHouse and Kafka the name may be an expression's text, whose spacing does not.
func (t Target) columnMeaning(name string) string {
	if t.Kind != ClickHouse && t.Kind != Kafka {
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
	s.Derived = mapSlice(s.Derived, func(d Derived) Derived {
		d.Value = exprMeaning(d.Value)
		return d
	})
	s.Format = formatMeaning(s.Format)
	s.Time.IdleTimeout, s.FailOnError = 0, false
	if s.Kafka = clonePointer(s.Kafka); s.Kafka != nil {
		s.Kafka.Connection, s.Kafka.Start = nameKey(s.Kafka.Connection), ""
		s.Kafka.StartTime, s.Kafka.EndTime = time.Time{}, time.Time{}
	}
	if s.File = clonePointer(s.File); s.File != nil {
		s.File.Dir, s.File.Refresh = "", 0
	}
	if s.Table = clonePointer(s.Table); s.Table != nil {
		s.Table.DeleteWhen = exprMeaning(s.Table.DeleteWhen)
	}
	return s
}

func formatMeaning(f Format) Format {
	f.SkipTruncates = false
	if f.Proto = clonePointer(f.Proto); f.Proto != nil {
		f.Proto.Dir = ""
	}
	// Columns only give the fields their positions, which a header makes needless.
	f.Columns = mapSlice(f.Columns, func(c column.Field) column.Field { return column.Field{Name: nameKey(c.Name)} })
	if f.Header == "true" {
		f.Columns = nil
	}
	return f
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
		s.Filter, s.Unnest, s.Project = exprMeaning(s.Filter), exprMeaning(s.Unnest), mapSlice(s.Project, exprMeaning)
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
