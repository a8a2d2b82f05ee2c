package planner

import (
	"cmp"
	"slices"

	"braid/column"
	"braid/parser"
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

// OfTables reports whether both sides of the join are tables.
func (j *Join) OfTables() bool { return j.Form == TableJoin || j.Form == DestinationJoin }

func (s *Stage) is(form JoinForm) bool { return s.Join != nil && s.Join.Form == form }

// Values lists the columns of one of a stage's inputs that the stage passes on.
func (s *Stage) Values(input int) []column.Field {
	columns := s.Inputs[input].Flow.Columns
	switch {
	case s.Changes || s.is(DestinationJoin):
		return columns[:len(columns)-1]
	case s.is(TableJoin):
		return columns[:len(columns)-2]
	}
	return columns
}

// Columns lists what a stage gives: the Values of each input, and then any of its own.
func (s *Stage) Columns() (columns []column.Field) {
	for i := range s.Inputs {
		columns = append(columns, s.Values(i)...)
	}
	if s.Changes || s.is(TableJoin) {
		columns = append(columns, rowField, deleteFlag)
	} else if s.is(DestinationJoin) {
		columns = append(columns, sideFields...)
	}
	return columns
}

// changeColumns is what a relation has if its rows are changes.
type changeColumns struct {
	row, deleted *Expr
	// sortBy is the first column of the leftmost table's primary key, or nil where that
	// table may be padding.
	sortBy *Expr
}

// newChangeColumns gives a stage the two columns that it adds.
func (b *binder) newChangeColumns(stage *stageNode, sortBy *Expr) *changeColumns {
	first := b.newIDs(2)
	stage.own = []slot{{Field: rowField, id: first}, {Field: deleteFlag, id: first + 1}}
	return &changeColumns{row: readColumn(first, rowField), deleted: readColumn(first+1, deleteFlag), sortBy: sortBy}
}

// trackChanges turns a table that was just scanned into its changes, if the query is
// over tables alone. Its first input tells, since no stream can follow a table. From here
// on, filters and expressions treat a change as they would any row.
func (b *binder) trackChanges(at parser.Pos, r *relation) *relation {
	if r.table == nil || b.sources[0].def.Table == nil || b.keepsRecords {
		return r
	}
	switch def := r.timedBy; {
	case def.ttl > 0:
		b.cannotChange = at.Errorf("the table %q has a ttl, which a query over tables alone cannot honour", def.Name).
			Hintf("declare it without ttl, and expire the result's rows with the pipeline's own ttl option")
	case def.File != nil && def.File.Refresh > 0:
		b.cannotChange = at.Errorf("the table %q is a file with refresh, which does not say which rows have gone", def.Name).
			Hintf("declare it without refresh, or put its changes in a topic")
	}
	stage := &stageNode{changes: true, inputs: []*stageInput{b.keyedInput(r, r.table.key)}}
	r.node, r.changes, r.table = stage, b.newChangeColumns(stage, r.table.key[0]), nil
	return r
}

func (r *relation) isTable() bool { return r.table != nil || r.changes != nil }

// tableForm is joinForm for two tables.
func tableForm(join *Join, j parser.Join, left, right *relation) error {
	switch {
	case left.changes == nil:
		return j.Errorf("a stream cannot look rows up in a join of two tables").
			Hintf("look up each table in turn: FROM stream JOIN %s ON ... JOIN %s ON ...", left.sketch, right.sketch)
	case j.Latest:
		return j.Errorf("LATEST is for streams, and %q is a table", right.name()).
			Hintf("write %s %s ON ...: a table already has one row for each key", joinWords(j), right.sketch)
	case j.Window != nil:
		return j.Window.Errorf("a join of two tables has no window, since either may change at any time").
			Hintf("write %s %s ON ..., or declare the left side with CREATE STREAM to look each of its records up once", joinWords(j), right.sketch)
	}
	join.Form = TableJoin
	return nil
}

// keepCurrent completes a join of two tables. A further condition becomes a filter
// wherever that gives the same rows, since a filter takes a batch at a time.
func (b *binder) keepCurrent(at parser.Pos, joined, left *relation, further []*Expr) (err error) {
	stage := joined.node.(*stageNode)
	join := stage.join
	if joined.changes = b.newChangeColumns(stage, left.changes.sortBy); join.KeepRight {
		joined.changes.sortBy = nil
	}
	if !join.KeepLeft && !join.KeepRight {
		joined.node, err = addWhere(at, stage, further)
		return err
	}
	var rest []*Expr
	for _, c := range further {
		switch side := stage.sideOf(c); {
		case side == leftSide && !join.KeepLeft && !c.CanFail():
			err = addFilter(at, &stage.inputs[0].node, c)
		case side == rightSide && !join.KeepRight && !c.CanFail():
			err = addFilter(at, &stage.inputs[1].node, c)
		default:
			rest = append(rest, c)
		}
		if err != nil {
			return err
		}
	}
	join.Condition, err = allOf(at, rest)
	return err
}

// addChangeFields ends the columns of a changing result in ChangeFields.
func (b *binder) addChangeFields(q *parser.Query, r *relation) error {
	if err := cmp.Or(b.cannotChange, refuseNames(q, r.scope.columns, mapSlice(ChangeFields, fieldName))); err != nil {
		return err
	}
	// A change is given its version as the target takes it.
	compute := &computeNode{input: r.node}
	version := b.asColumn(compute, versionField.Name, &Expr{Op: OpLiteral, Type: versionField.Type, Text: "0"})
	for i, value := range []*Expr{r.changes.row, version, r.changes.deleted} {
		r.scope.columns = append(r.scope.columns, namedValue{name: ChangeFields[i].Name, value: value})
	}
	r.node = compute
	return nil
}

// refuseNames fails for a result that has a column named like one of braid's own.
func refuseNames(q *parser.Query, columns []namedValue, own []string) error {
	for _, name := range own {
		if i := indexOfName(columns, name); i >= 0 {
			return q.Errorf("the result has a column %q, a name that a query over tables needs for itself", columns[i].name).
				Hintf("rename it with AS, or leave it out of * with EXCEPT (%s)", name)
		}
	}
	return nil
}

// moveLast puts a column at the end of the flow.
func (f *flowBuilder) moveLast(c *Expr) {
	at := f.position(c)
	slots := append(slices.Delete(slices.Clone(f.slots), at, at+1), f.slots[at])
	f.project(mapSlice(slots, func(s slot) *Expr { return f.place(readColumn(s.id, s.Field)) }), slots)
}
