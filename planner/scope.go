package planner

import (
	"slices"

	"braid/parser"
)

// namedValue is a column as a query sees it.
type namedValue struct {
	// input is empty for a subquery with no alias.
	input, name string
	value       *Expr
	// unnamed is the place of an expression whose name is only its text.
	unnamed *parser.Pos
}

func (v namedValue) String() string {
	if v.input == "" {
		return parser.QuoteName(v.name)
	}
	return parser.QuoteName(v.input) + "." + parser.QuoteName(v.name)
}

func valueNames(values []namedValue) []string {
	return mapSlice(values, func(v namedValue) string { return v.name })
}

func indexOfName(values []namedValue, name string) int {
	return slices.IndexFunc(values, func(v namedValue) bool { return sameName(v.name, name) })
}

// scope holds the names that an expression can use.
type scope struct {
	// columns are what * lists and a bare name can mean. The two columns that
	// USING matches are one here.
	columns []namedValue
	inputs  []scopeInput
}

type scopeInput struct {
	name    string
	columns []namedValue
}

// scopeOf returns the scope of a single input.
func scopeOf(input string, columns []namedValue) scope {
	columns = mapSlice(columns, func(v namedValue) namedValue {
		v.input = input
		return v
	})
	return scope{columns: columns, inputs: []scopeInput{{input, columns}}}
}

// beside returns the scope of a join. Its shared columns come first, and stand
// for those of the same name on both sides.
func (s scope) beside(right scope, shared []namedValue) scope {
	others := slices.DeleteFunc(slices.Concat(s.columns, right.columns), func(v namedValue) bool {
		return indexOfName(shared, v.name) >= 0
	})
	return scope{columns: slices.Concat(shared, others), inputs: slices.Concat(s.inputs, right.inputs)}
}

func (s scope) inputNames() []string {
	names := mapSlice(s.inputs, func(in scopeInput) string { return in.name })
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}

func (s scope) input(name parser.Name) (scopeInput, error) {
	for _, in := range s.inputs {
		if sameName(in.name, name.Text) {
			return in, nil
		}
	}
	err := name.Errorf("unknown input %q", name.Text)
	if len(s.inputNames()) == 0 {
		return scopeInput{}, err.Hintf("give the subquery that name: (SELECT ...) AS %s", parser.QuoteName(name.Text))
	}
	return scopeInput{}, suggestName(err, name.Text, "inputs here", s.inputNames())
}

func (s scope) column(ref *parser.ColumnRef) (namedValue, error) {
	if ref.Input == nil {
		return findColumn(s.columns, ref.Column, "")
	}
	in, err := s.input(*ref.Input)
	if err != nil {
		return namedValue{}, err
	}
	return findColumn(in.columns, ref.Column, in.name)
}

func (s scope) resolve(ref *parser.ColumnRef) (*Expr, error) {
	found, err := s.column(ref)
	if err != nil {
		return nil, err
	}
	return new(*found.value), nil
}

// findColumn returns the one column of that name. Errors name the columns' owner, if given.
func findColumn(columns []namedValue, name parser.Name, owner string) (namedValue, error) {
	i := indexOfName(columns, name.Text)
	if i < 0 {
		return namedValue{}, unknownColumn(name, owner, valueNames(columns))
	}
	rest := columns[i+1:]
	j := indexOfName(rest, name.Text)
	if j < 0 {
		return columns[i], nil
	}
	err := name.Errorf("the column %q is ambiguous", name.Text)
	if columns[i].input == "" || rest[j].input == "" {
		return namedValue{}, err.Hintf("give each subquery an alias, and write alias.%s", parser.QuoteName(name.Text))
	}
	return namedValue{}, err.Hintf("write %s or %s", columns[i], rest[j])
}

var metadataColumns = []string{"_key", "_topic", "_partition", "_offset", "_timestamp", "_headers"}

func unknownColumn(name parser.Name, owner string, known []string) error {
	if slices.Contains(metadataColumns, nameKey(name.Text)) {
		return name.Errorf("record metadata such as %s is not supported yet", nameKey(name.Text)).
			Hintf("use a field of the record's value")
	}
	err := name.Errorf("unknown column %q", name.Text)
	if owner != "" {
		err = name.Errorf("%q has no column %q", owner, name.Text)
	}
	var distinct []string
	for _, n := range known {
		if !slices.Contains(distinct, n) {
			distinct = append(distinct, n)
		}
	}
	return suggestName(err, name.Text, "columns", distinct)
}

// star lists the columns of [input.]* [EXCEPT (names)].
func (s scope) star(item parser.SelectItem) ([]namedValue, error) {
	all := s.columns
	if item.Input != nil {
		in, err := s.input(*item.Input)
		if err != nil {
			return nil, err
		}
		all = in.columns
	}
	// Prefixes come before EXCEPT, so that leaving one column out renames no other.
	var listed []namedValue
	for _, v := range all {
		listed = append(listed, prefixedIfTaken(v, listed))
	}
	known := valueNames(listed)
	for _, name := range item.Except {
		i := indexOfName(listed, name.Text)
		switch {
		case i >= 0:
			listed = slices.Delete(listed, i, i+1)
		case slices.ContainsFunc(known, func(n string) bool { return sameName(n, name.Text) }):
			return nil, name.Errorf("%q is in EXCEPT twice", name.Text).Hintf("remove one of them")
		default:
			return nil, unknownColumn(name, "", known)
		}
	}
	return listed, nil
}

func prefixedIfTaken(v namedValue, earlier []namedValue) namedValue {
	if v.input != "" && indexOfName(earlier, v.name) >= 0 {
		v.name = v.input + "_" + v.name
	}
	return v
}
