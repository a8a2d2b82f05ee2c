package planner

import (
	"cmp"
	"fmt"
	"slices"

	"braid/column"
	"braid/parser"
)

// Sides describes a target under state = 'destination'. Its table holds the rows of both
// sides of a join under the join key, and a view pairs them up.
//
// The plan's output is then the columns of the key, those of Columns that are not among
// them, and sideFields.
type Sides struct {
	// Key names the join key's columns.
	Key                 []string
	Columns             []SideColumn
	KeepLeft, KeepRight bool
	// Joined gives the same rows as the view, with its state in braid.
	Joined *Plan `json:",omitempty"`
}

// SideColumn is a column of the view. Unless it is in the key, it belongs to one side.
type SideColumn struct {
	Name  string
	Right bool `json:",omitempty"`
}

// Shown returns the plan that gives the rows which a reader of p's target sees.
func (p *Plan) Shown() *Plan {
	if p.Target.Sides != nil {
		return p.Target.Sides.Joined
	}
	return p
}

// sideFields are the columns that a DestinationJoin adds. _order is a record's place
// among those of its primary key, as a little-endian number of 32 bytes.
var sideFields = []column.Field{
	{Name: "_side", Type: column.Of(column.Uint8), NotNull: true},
	rowField,
	{Name: "_order", Type: column.Of(column.Bytes), NotNull: true},
	deleteFlag,
}

// viewArrays are the names under which the view gathers each side's rows.
var viewArrays = []string{"_left", "_right"}

// unmet is the error for a condition of state = 'destination'.
func unmet(at parser.Pos, format string, args ...any) *parser.Error {
	return at.Errorf("state = 'destination' %s", fmt.Sprintf(format, args...))
}

const orKeepState = "or remove the option, so that braid keeps the join's state"

// destinationJoin is the join of a query under state = 'destination', while it is bound.
type destinationJoin struct {
	*binder
	stage *stageNode
	sides [2]*relation
	terms joinTerms
	// keys has the value of each column of the join key, whichever side a row is of.
	keys []*Expr
}

// planDestination plans anew a query that joined is the usual plan of.
func (c *Catalog) planDestination(q *parser.Query, joined *Plan, option parser.Pos) (*Plan, error) {
	switch {
	case joined.Target.Kind != ClickHouse:
		return nil, unmet(option, "needs a ClickHouse target, whose merges are the state").Hintf("write INTO clickhouse.table, %s", orKeepState)
	case !joined.Changing:
		return nil, unmet(option, "is for a join of two tables, and this query reads a stream").Hintf("remove the option")
	case len(q.Joins) != 1 || len(joined.Stages) != 3:
		return nil, unmet(option, "needs one join, of two tables, in the outermost SELECT").Hintf("join just two, %s", orKeepState)
	}
	d := &destinationJoin{binder: newBinder(c)}
	d.keepsRecords = true
	if err := d.bindJoin(q); err != nil {
		return nil, err
	}
	both := d.sides[0].scope.beside(d.sides[1].scope, d.terms.shared)
	if q.Where != nil {
		for _, e := range conjunctsOf(q.Where) {
			condition, err := bindCondition(e, both.resolve)
			if err == nil {
				err = d.filter(e.Position(), condition, false)
			}
			if err != nil {
				return nil, err
			}
		}
	}
	columns, err := selectList(q, both)
	if err != nil {
		return nil, err
	}
	plan := &Plan{Target: joined.Target}
	plan.Target.OrderBy = ""
	plan.Target.Sides = &Sides{KeepLeft: d.stage.join.KeepLeft, KeepRight: d.stage.join.KeepRight, Joined: joined}
	return plan, d.layOutSides(plan, q, columns)
}

func (d *destinationJoin) bindJoin(q *parser.Query) (err error) {
	j := q.Joins[0]
	if d.sides[0], err = d.input(q.From); err != nil {
		return err
	}
	d.stage = &stageNode{firstRight: d.nextID, join: newJoin(j)}
	d.stage.join.Form = DestinationJoin
	if d.sides[1], err = d.input(j.Input); err != nil {
		return err
	}
	if j.On != nil {
		err = d.terms.readOn(j.On, d.stage, d.sides[0], d.sides[1])
	} else {
		err = d.terms.readUsing(j, d.sides[0], d.sides[1])
	}
	for i := 0; i < len(d.terms.equalities) && err == nil; i++ {
		err = d.addKey(d.terms.equalities[i])
	}
	for i := 0; i < len(d.terms.further) && err == nil; i++ {
		err = d.filter(conditionPos(j), d.terms.further[i], true)
	}
	return err
}

// addKey checks that a row's join key can never change, and that its delete has it too.
func (d *destinationJoin) addKey(eq equality) error {
	for side, e := range []*Expr{eq.left, eq.right} {
		r := d.sides[side]
		if !slices.ContainsFunc(r.table.key, func(c *Expr) bool { return sameColumn(c, e) }) {
			return unmet(eq.at, "needs the join key in both primary keys, and %s is not in that of %q", e, r.name()).
				Hintf("if it never changes for a row, add it to the PRIMARY KEY; %s", orKeepState)
		}
	}
	if l, r := eq.left.Type, eq.right.Type; l != r && (!l.Kind.IsSigned() || !r.Kind.IsSigned()) {
		return unmet(eq.at, "needs one type for the join key, which is %s in %q and %s in %q", l, d.sides[0].name(), r, d.sides[1].name()).
			Hintf("declare both alike, %s", orKeepState)
	}
	key, err := apply(eq.at, "coalesce", eq.left, eq.right)
	d.keys = append(d.keys, key)
	return err
}

// sideOf gives the index of the one side that e reads. A constant counts as a side that
// is never padding, if there is one.
func (d *destinationJoin) sideOf(e *Expr) (side int, single bool) {
	reads := d.stage.sideOf(e)
	if reads == rightSide || reads == 0 && d.mayBePadding(0) {
		side = 1
	}
	return side, reads != leftSide|rightSide
}

func (d *destinationJoin) mayBePadding(side int) bool {
	return [...]bool{d.stage.join.KeepRight, d.stage.join.KeepLeft}[side]
}

// filter applies a condition of ON or WHERE to the records of one side.
func (d *destinationJoin) filter(at parser.Pos, condition *Expr, inOn bool) error {
	side, single := d.sideOf(condition)
	switch {
	case !single:
		return unmet(at, "takes each side by itself, and the condition %s reads both", condition).
			Hintf("apply it in queries on the view, %s", orKeepState)
	case inOn && d.mayBePadding(1-side):
		return unmet(at, "cannot apply %s in ON, since the rows of %q are kept with or without a pair", condition, d.sides[side].name()).
			Hintf("move it to WHERE if it is meant to drop them, %s", orKeepState)
	case !inOn && d.mayBePadding(side):
		return unmet(at, "cannot apply %s in WHERE, since %q may be padding", condition, d.sides[side].name()).
			Hintf("filter that table in a subquery, apply it in queries on the view, %s", orKeepState)
	}
	return d.deleteUnless(at, d.sides[side], []*Expr{condition})
}

// keyIndex returns the column of the join key that a result column always equals, or -1.
func (d *destinationJoin) keyIndex(v namedValue) int {
	for i, eq := range d.terms.equalities {
		shared := i < len(d.terms.shared) && v.value == d.terms.shared[i].value
		own := sameColumn(v.value, eq.left) && !d.mayBePadding(0) || sameColumn(v.value, eq.right) && !d.mayBePadding(1)
		if (shared || own) && v.value.Type == d.keys[i].Type {
			return i
		}
	}
	return -1
}

// layOutSides computes each result column on its own side, and completes the plan.
func (d *destinationJoin) layOutSides(plan *Plan, q *parser.Query, columns []namedValue) error {
	sides := plan.Target.Sides
	sides.Key = make([]string, len(d.keys))
	computes := [...]*computeNode{{input: d.sides[0].node}, {input: d.sides[1].node}}
	var values []namedValue
	for _, v := range columns {
		side, single := d.sideOf(v.value)
		sides.Columns = append(sides.Columns, SideColumn{Name: v.name, Right: side == 1})
		if i := d.keyIndex(v); i >= 0 && sides.Key[i] == "" {
			sides.Key[i] = v.name
			continue
		}
		if !single {
			return unmet(q.Pos, "takes each side by itself, and the column %q reads both", v.name).
				Hintf("select its parts and compute it in queries on the view, %s", orKeepState)
		} else if v.value.Op != OpColumn && d.mayBePadding(side) {
			return unmet(q.Pos, "cannot compute the column %q where %q is padding", v.name, d.sides[side].name()).
				Hintf("compute it in a subquery over that table, so that it is NULL there, %s", orKeepState)
		}
		value, err := d.sides[side].sparingDeletes(q.Pos, v.value)
		if err != nil {
			return err
		}
		values = append(values, namedValue{name: v.name, value: d.asColumn(computes[side], v.name, value)})
	}
	for side, r := range d.sides {
		r.node = computes[side]
		d.stage.inputs = append(d.stage.inputs, d.keyedInput(r, r.table.key))
	}

	output := &computeNode{input: d.stage}
	var own []namedValue
	for i, key := range d.keys {
		if sides.Key[i] == "" {
			sides.Key[i] = fmt.Sprintf("_key%d", i+1)
		}
		own = append(own, namedValue{name: sides.Key[i], value: d.asColumn(output, sides.Key[i], key)})
	}
	for _, f := range sideFields {
		id := d.newIDs(1)
		d.stage.own = append(d.stage.own, slot{Field: f, id: id})
		own = append(own, namedValue{name: f.Name, value: readColumn(id, f)})
	}
	if err := cmp.Or(refuseNames(q, values, sides.Key), refuseNames(q, columns, slices.Concat(mapSlice(sideFields, fieldName), viewArrays))); err != nil {
		return err
	}
	d.layOut(plan, &relation{node: output, scope: scope{columns: slices.Insert(own, len(d.keys), values...)}})
	for i := range d.keys {
		plan.Output.Columns[i].NotNull = true
	}
	return nil
}
