package planner

import (
	"regexp/syntax"

	"braid/parser"
)

// These keep a plan quick to make and small to run. docs/limits.md states them.
const (
	// maxInputs and maxViewBytes bound a query once its views are expanded, which can
	// double it at each level.
	maxInputs    = 256
	maxViewBytes = 2 << 20
	maxColumns   = 4096
	// maxTasks has room for the most inputs, all of them tables, at the default shards.
	maxTasks = 2 * maxInputs * defaultShards
	// maxRegexpSteps is above what a pattern with no counted repeat can reach.
	maxRegexpSteps = 200_000
)

// countInput counts one source, view, subquery or UNNEST.
func (b *binder) countInput(at parser.Pos) error {
	if b.inputs++; b.inputs > maxInputs {
		return at.Errorf("the query has more than %d inputs once its views are expanded", maxInputs).
			Hintf("split it into several pipelines")
	}
	return nil
}

// countView counts one use of a view.
func (b *binder) countView(at parser.Pos, view inputDef) error {
	if b.viewBytes += view.size; b.viewBytes > maxViewBytes {
		return at.Errorf("the query's views come to more than %d MiB of SQL, counting each use", maxViewBytes>>20).
			Hintf("split it into several pipelines")
	}
	return nil
}

func tooManyColumns(at parser.Pos, owner string) error {
	return at.Errorf("%s has more than %d columns", owner, maxColumns).
		Hintf("list only those that you need, or keep a group of them in one JSON column")
}

// regexpSteps is about the size of a pattern's program, which counted repeats multiply.
func regexpSteps(re *syntax.Regexp) int {
	steps := 1
	if re.Op == syntax.OpLiteral {
		steps = len(re.Rune)
	}
	for _, sub := range re.Sub {
		steps += regexpSteps(sub)
	}
	return steps * max(1, re.Min, re.Max)
}
