package planner

import (
	"slices"

	"braid/column"
)

// The columns that a change has beside its values.
var (
	// rowField is a hash of the inputs' primary keys and the join keys.
	rowField     = column.Field{Name: "_row", Type: column.Of(column.UUID), NotNull: true}
	versionField = column.Field{Name: "_version", Type: column.Of(column.Uint64), NotNull: true}
	// ChangeFields are the last columns of a changing result.
	ChangeFields = []column.Field{rowField, versionField, deleteFlag}
)

// OverTables reports whether the plan reads no stream.
func (p *Plan) OverTables() bool {
	return !slices.ContainsFunc(p.Sources, func(s Source) bool { return s.Table == nil })
}

// Values lists the columns of one of a stage's inputs that the stage passes on.
func (s *Stage) Values(input int) []column.Field {
	columns := s.Inputs[input].Flow.Columns
	switch {
	case s.Changes:
		return columns[:len(columns)-1]
	case s.Join != nil && s.Join.Form == TableJoin:
		return columns[:len(columns)-2]
	}
	return columns
}

// Columns lists what a stage gives: the Values of each input, and then any of its own.
func (s *Stage) Columns() (columns []column.Field) {
	for i := range s.Inputs {
		columns = append(columns, s.Values(i)...)
	}
	if s.Changes || s.Join != nil && s.Join.Form == TableJoin {
		columns = append(columns, rowField, deleteFlag)
	}
	return columns
}
