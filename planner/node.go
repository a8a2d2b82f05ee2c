package planner

import (
	"maps"
	"slices"

	"braid/column"
)

// node is an operator of a query before it is laid out as a Plan: *scanNode,
// *filterNode, *computeNode, *unnestNode or *stageNode.
//
// In this tree an Expr's Column is an id that is unique in the whole query, so
// moving a filter or dropping a column renumbers nothing. Ids become positions
// only in layout.go.
type node interface {
	// prune tells the node which columns are read above it.
	prune(needed columnSet)
}

// scanNode reads a source. Its columns have the ids from first on,
// and a table's delete flag the one after them.
type scanNode struct {
	use   *sourceUse
	first int
}

// sourceUse gathers what all the scans of one source need.
type sourceUse struct {
	def  *sourceDef
	used columnSet // by position in the declaration
}

// filterNode keeps the rows that meet its condition.
type filterNode struct {
	input     node
	condition *Expr
}

// computeNode adds columns to its input's.
type computeNode struct {
	input  node
	added  []computedColumn
	needed columnSet
}

type computedColumn struct {
	id    int
	name  string
	value *Expr
}

// unnestNode gives a row for each element of an array.
type unnestNode struct {
	input node
	array *Expr
	// element has no value of its own.
	element computedColumn
	needed  columnSet
}

// stageNode is a join, a deduplication or a table's changes.
type stageNode struct {
	inputs      []*stageInput
	join        *Join
	deduplicate *Deduplicate
	changes     bool
	// own are the columns that the stage adds to those of its inputs.
	own []slot
	// firstRight is the lowest id of a join's right side.
	firstRight int
}

type stageInput struct {
	name string
	node node
	key  []*Expr // each a plain column
	// deleted is a table's delete flag, and row the id of a change.
	row, deleted *Expr
	needed       columnSet
}

func (n *scanNode) prune(needed columnSet) {
	for i := range n.use.def.Fields {
		if needed[n.first+i] {
			n.use.used[i] = true
		}
	}
}

func (n *filterNode) prune(needed columnSet) { n.input.prune(needed.with(n.condition)) }

func (n *computeNode) prune(needed columnSet) {
	n.needed = needed
	n.added = slices.DeleteFunc(n.added, func(c computedColumn) bool { return !needed[c.id] })
	n.input.prune(needed.with(mapSlice(n.added, func(c computedColumn) *Expr { return c.value })...))
}

func (n *unnestNode) prune(needed columnSet) {
	n.needed = needed
	n.input.prune(needed.with(n.array))
}

func (n *stageNode) prune(needed columnSet) {
	if n.join != nil {
		needed = needed.with(n.join.Condition)
	}
	for _, in := range n.inputs {
		in.needed = needed.with(in.key...).with(in.row, in.deleted)
		in.node.prune(in.needed)
	}
}

// columnSet is a set of column ids or positions.
type columnSet map[int]bool

// with returns a copy of s that also has the columns that exprs read.
func (s columnSet) with(exprs ...*Expr) columnSet {
	out := columnSet{}
	maps.Copy(out, s)
	for _, e := range exprs {
		visitColumns(e, func(c *Expr) { out[c.Column] = true })
	}
	return out
}

func readColumn(id int, f column.Field) *Expr {
	return &Expr{Op: OpColumn, Type: f.Type, Column: id, Name: f.Name}
}

// visitColumns calls visit for each read of a column in e, which may be nil.
func visitColumns(e *Expr, visit func(*Expr)) {
	if e == nil {
		return
	}
	if e.Op == OpColumn {
		visit(e)
	}
	for _, arg := range e.Args {
		visitColumns(arg, visit)
	}
}

// replaceColumns returns a copy of e, which may be nil, with each read of a
// column replaced.
func replaceColumns(e *Expr, replace func(*Expr) *Expr) *Expr {
	if e == nil {
		return nil
	}
	if e.Op == OpColumn {
		return replace(e)
	}
	out := *e
	out.Args = mapSlice(e.Args, func(arg *Expr) *Expr { return replaceColumns(arg, replace) })
	return &out
}

// joinSide says whose columns an expression reads.
type joinSide uint8

const (
	leftSide joinSide = 1 << iota
	rightSide
)

func (n *stageNode) sideOf(e *Expr) joinSide {
	var side joinSide
	visitColumns(e, func(c *Expr) {
		if c.Column < n.firstRight {
			side |= leftSide
		} else {
			side |= rightSide
		}
	})
	return side
}
