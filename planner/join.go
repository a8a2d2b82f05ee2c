package planner

import (
	"slices"

	"braid/column"
	"braid/parser"
)

// equality is a condition of a join that equates an expression of each side.
type equality struct {
	at          parser.Pos
	left, right *Expr
}

// joinTerms is what ON or USING says.
type joinTerms struct {
	equalities []equality
	further    []*Expr
	// shared holds the one column that each name of USING stands for.
	shared []namedValue
}

func (b *binder) join(left *relation, j parser.Join) (*relation, error) {
	stage := &stageNode{firstRight: b.nextID}
	right, err := b.input(j.Input)
	if err != nil {
		return nil, err
	}
	if err := checkDistinctNames(left, right, j.Input); err != nil {
		return nil, err
	}
	if stage.join, err = joinForm(j, left, right); err != nil {
		return nil, err
	}
	if err := b.checkJoinTime(j, stage.join, left, right); err != nil {
		return nil, err
	}

	var terms joinTerms
	if j.On != nil {
		err = terms.readOn(j.On, stage, left, right)
	} else {
		err = terms.readUsing(j, left, right)
	}
	if err != nil {
		return nil, err
	}
	if right.table != nil {
		if err := terms.keepPrimaryKey(j, right); err != nil {
			return nil, err
		}
	}
	if len(terms.equalities) == 0 {
		return nil, j.On.Position().Errorf("the join has no equality between %q and %q", left.name(), right.name()).
			Hintf("match a column from each side, as in %s, and add other conditions with AND", exampleEquality(left, right))
	}

	var leftKeys, rightKeys []*Expr
	for _, eq := range terms.equalities {
		l, r, err := unifyKeys(eq.at, eq.left, eq.right)
		if err != nil {
			return nil, err
		}
		leftKeys, rightKeys = append(leftKeys, l), append(rightKeys, r)
	}
	stage.inputs = []*stageInput{b.keyedInput(left, leftKeys), b.keyedInput(right, rightKeys)}

	joined := &relation{node: stage, scope: left.scope.beside(right.scope, terms.shared), timedBy: left.timedBy, sketch: "..."}
	if !stage.join.KeepRight {
		joined.timeColumn = left.timeColumn
	}
	if stage.join.Form == TableJoin {
		return joined, b.keepCurrent(j.Pos, joined, left, terms.further)
	}
	stage.join.Condition, err = allOf(j.Pos, terms.further)
	return joined, err
}

func checkDistinctNames(left, right *relation, in parser.Input) error {
	name := right.scope.inputs[0].name
	if !slices.ContainsFunc(left.scope.inputNames(), func(n string) bool { return sameName(n, name) }) {
		return nil
	}
	if in.Alias != nil {
		return in.Alias.Errorf("two inputs are named %q", in.Alias.Text).Hintf("give each its own alias")
	}
	return in.Errorf("two inputs are named %q", name).
		Hintf("give each its own alias: %s AS a JOIN %[1]s AS b", parser.QuoteName(name))
}

func (t *joinTerms) readOn(on parser.Expr, stage *stageNode, left, right *relation) error {
	both := left.scope.beside(right.scope, nil)
	for _, e := range conjunctsOf(on) {
		if call, ok := e.(*parser.Call); ok && call.Name == "=" {
			first, err := bindExpr(call.Args[0], both.resolve)
			if err != nil {
				return err
			}
			second, err := bindExpr(call.Args[1], both.resolve)
			if err != nil {
				return err
			}
			if stage.sideOf(first) == rightSide {
				first, second = second, first
			}
			if stage.sideOf(first) == leftSide && stage.sideOf(second) == rightSide {
				t.equalities = append(t.equalities, equality{call.Pos, first, second})
				continue
			}
		}
		condition, err := bindCondition(e, both.resolve)
		if err != nil {
			return err
		}
		t.further = append(t.further, condition)
	}
	return nil
}

func (t *joinTerms) readUsing(j parser.Join, left, right *relation) error {
	for _, name := range j.Using {
		if indexOfName(t.shared, name.Text) >= 0 {
			return name.Errorf("the join names %q twice", name.Text).Hintf("remove one of them")
		}
		l, err := findColumn(left.scope.columns, name, left.name())
		if err != nil {
			return err
		}
		r, err := findColumn(right.scope.columns, name, right.name())
		if err != nil {
			return err
		}
		// Checked here so that a mismatch is reported as one of keys, not of coalesce.
		if _, _, err := unifyKeys(name.Pos, l.value, r.value); err != nil {
			return err
		}
		t.equalities = append(t.equalities, equality{name.Pos, l.value, r.value})

		shared := l
		switch j.Kind {
		case parser.Right:
			shared = r
		case parser.Full:
			if shared.value, err = apply(name.Pos, "coalesce", l.value, r.value); err != nil {
				return err
			}
		}
		t.shared = append(t.shared, shared)
	}
	return nil
}

// keepPrimaryKey leaves one equality for each column of a table's primary key,
// in the key's order, and makes the others further conditions.
func (t *joinTerms) keepPrimaryKey(j parser.Join, table *relation) error {
	var key []equality
	var whole, missing []string
	for _, c := range table.table.key {
		name, _ := table.nameOf(c)
		whole = append(whole, name)
		i := slices.IndexFunc(t.equalities, func(eq equality) bool { return sameColumn(eq.right, c) })
		if i < 0 {
			missing = append(missing, name)
			continue
		}
		key = append(key, t.equalities[i])
		t.equalities = slices.Delete(t.equalities, i, i+1)
	}
	if len(missing) > 0 {
		return conditionPos(j).Errorf("the join leaves out %s from the primary key of %q", nameList(missing), table.name()).
			Hintf("a table is looked up by its whole key (%s), each column as it is: add %s = ... to ON",
				nameList(whole), namedValue{input: table.scope.inputs[0].name, name: missing[0]})
	}
	var others []*Expr
	for _, eq := range t.equalities {
		condition, err := apply(eq.at, "=", eq.left, eq.right)
		if err != nil {
			return err
		}
		others = append(others, condition)
	}
	t.equalities, t.further = key, append(others, t.further...)
	return nil
}

func conditionPos(j parser.Join) parser.Pos {
	if j.On != nil {
		return j.On.Position()
	}
	return j.Using[0].Pos
}

// exampleEquality guesses a key for a hint: a name that both sides have and that
// is not their time.
func exampleEquality(left, right *relation) string {
	for _, r := range withoutMetadata(right.scope.columns) {
		if i := indexOfName(left.scope.columns, r.name); i >= 0 && r.value.Type.Kind != column.Timestamp {
			return left.scope.columns[i].String() + " = " + r.String()
		}
	}
	return "a.id = b.id"
}
