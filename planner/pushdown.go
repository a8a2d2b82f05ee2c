package planner

import (
	"cmp"
	"slices"

	"braid/parser"
)

// addWhere applies the conjuncts of a WHERE to the rows of n. Those that can are
// applied before a join, which then holds fewer rows, or an UNNEST, which then makes fewer.
func addWhere(at parser.Pos, n node, conjuncts []*Expr) (node, error) {
	var rest []*Expr
	for _, c := range conjuncts {
		place := pushTarget(n, c)
		if place == nil {
			rest = append(rest, c)
			continue
		}
		if err := addFilter(at, place, c); err != nil {
			return nil, err
		}
	}
	if len(rest) == 0 {
		return n, nil
	}
	condition, err := allOf(at, rest)
	return &filterNode{input: n, condition: condition}, err
}

// pushTarget returns the earliest input of a join or UNNEST under n where condition
// gives the same result as it does above n, or nil.
func pushTarget(n node, condition *Expr) *node {
	// Lower down it would see, and could reject, rows that the join drops.
	if condition.CanFail() {
		return nil
	}
	switch n := n.(type) {
	case *filterNode:
		return pushTarget(n.input, condition)
	case *computeNode:
		if n.feeds(condition) {
			return nil
		}
		return pushTarget(n.input, condition)
	case *unnestNode:
		if reads := (columnSet{}).with(condition); !reads[n.element.id] {
			return cmp.Or(pushTarget(n.input, condition), &n.input)
		}
	case *stageNode:
		if in := n.filterableInput(condition); in != nil {
			return cmp.Or(pushTarget(in.node, condition), &in.node)
		}
	}
	return nil
}

// feeds reports whether e reads a column that n adds.
func (n *computeNode) feeds(e *Expr) bool {
	reads := columnSet{}.with(e)
	return slices.ContainsFunc(n.added, func(c computedColumn) bool { return reads[c.id] })
}

// filterableInput returns the input whose rows can be dropped in place of the
// results that fail condition, or nil.
//
// That is never a side that may be padded, for dropping its rows adds padding.
// Nor is it one from which the stage chooses a row (DEDUPLICATE, LATEST, a
// table), for dropping the chosen row makes it choose another.
func (n *stageNode) filterableInput(condition *Expr) *stageInput {
	if n.join == nil {
		return nil
	}
	allPairs := n.join.Form == WindowJoin || n.join.Form == TumblingJoin || n.join.Form == TableJoin
	switch side := n.sideOf(condition); {
	case side == leftSide && !n.join.KeepRight:
		return n.inputs[0]
	case side == rightSide && !n.join.KeepLeft && allPairs:
		return n.inputs[1]
	}
	return nil
}

// addFilter drops the rows that fail condition, which cannot reject a row,
// before the input's keys are computed.
func addFilter(at parser.Pos, place *node, condition *Expr) error {
	for {
		compute, ok := (*place).(*computeNode)
		if !ok || compute.feeds(condition) {
			break
		}
		place = &compute.input
	}
	filter, ok := (*place).(*filterNode)
	if !ok {
		*place = &filterNode{input: *place, condition: condition}
		return nil
	}
	var err error
	filter.condition, err = apply(at, parser.And, filter.condition, condition)
	return err
}

// conjunctsOf splits a condition at its ANDs.
func conjunctsOf(e parser.Expr) []parser.Expr {
	call, ok := e.(*parser.Call)
	if !ok || call.Name != parser.And {
		return []parser.Expr{e}
	}
	return slices.Concat(mapSlice(call.Args, conjunctsOf)...)
}

// allOf joins conditions with AND. It returns nil for none.
func allOf(at parser.Pos, conditions []*Expr) (*Expr, error) {
	if len(conditions) == 0 {
		return nil, nil
	}
	all := conditions[0]
	for _, next := range conditions[1:] {
		var err error
		if all, err = apply(at, parser.And, all, next); err != nil {
			return nil, err
		}
	}
	return all, nil
}
