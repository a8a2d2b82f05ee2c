package planner

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"braid/column"
	"braid/parser"
)

// binder resolves the names of one query and builds its tree of nodes.
type binder struct {
	catalog *Catalog
	sources []*sourceUse
	nextID  int
	// inputs and viewBytes count towards their limits.
	inputs, viewBytes int
	// openViews are the views being expanded, to catch one that reads itself.
	openViews []string
	// timed is set once a stage needs to know the time of rows.
	timed bool
	// deadLetters is where the query names braid.dead_letters, if it does.
	deadLetters *parser.Pos
	// keepsRecords leaves a table's records as they are, even in a query over tables alone.
	keepsRecords bool
	// cannotChange is why the query cannot give changes. As a view it may still be looked up.
	cannotChange error
}

func newBinder(c *Catalog) *binder { return &binder{catalog: c} }

// relation is a stream, a lookup table or the changes of tables, and the names of its columns.
type relation struct {
	node  node
	scope scope
	// timedBy is the source from which its rows take their time.
	timedBy *sourceDef
	// timeColumn is the column that holds every row's time, or nil.
	timeColumn *Expr
	table      *lookupTable
	changes    *changeColumns
	// sketch stands for it in the SQL of a hint.
	sketch string
}

// lookupTable is what a relation has if it is a table's records.
type lookupTable struct {
	key     []*Expr
	deleted *Expr
}

// name is what messages and plans call the relation.
func (r *relation) name() string {
	return strings.Join(mapSlice(r.scope.inputs, func(in scopeInput) string { return cmp.Or(in.name, "subquery") }), "+")
}

// nameOf returns what the relation calls a plain column, if it lists it.
func (r *relation) nameOf(c *Expr) (string, bool) {
	for _, v := range r.scope.columns {
		if sameColumn(v.value, c) {
			return v.name, true
		}
	}
	return "", false
}

func sameColumn(a, b *Expr) bool {
	return a != nil && b != nil && a.Op == OpColumn && b.Op == OpColumn && a.Column == b.Column
}

// subquery binds a query that another reads.
func (b *binder) subquery(q *parser.Query) (*relation, error) {
	if err := refuseLimit(q); err != nil {
		return nil, err
	}
	r, err := b.query(q)
	if err != nil || r.table == nil {
		return r, err
	}
	for _, key := range r.table.key {
		if _, ok := r.nameOf(key); !ok {
			return nil, q.Errorf("this query leaves out %q, which is in the primary key of %q", key.Name, r.timedBy.Name).
				Hintf("select %s unchanged, so that its rows can still be found by key", parser.QuoteName(key.Name))
		}
	}
	return r, nil
}

func refuseLimit(q *parser.Query) error {
	if q.Limit == nil {
		return nil
	}
	return q.Limit.Errorf("LIMIT is only for the outermost SELECT of a bare query").
		Hintf("remove it; to see a few rows, run the SELECT by itself with LIMIT at its end")
}

// query binds a SELECT. Each column of the result is a plain column of its node.
func (b *binder) query(q *parser.Query) (*relation, error) {
	r, err := b.input(q.From)
	if err != nil {
		return nil, err
	}
	for _, j := range q.Joins {
		if j.Unnest != nil {
			r, err = b.unnest(r, j)
		} else {
			r, err = b.join(r, j)
		}
		if err != nil {
			return nil, err
		}
	}
	columns, err := selectList(q, r.scope)
	if err != nil {
		return nil, err
	}
	if err := b.where(r, q.Where); err != nil {
		return nil, err
	}
	compute := &computeNode{input: r.node}
	for i, v := range columns {
		value, err := r.sparingDeletes(q.Pos, v.value)
		if err != nil {
			return nil, err
		}
		columns[i].value = b.asColumn(compute, v.name, value)
	}
	r.node, r.scope = compute, scopeOf("", columns)
	return r, nil
}

// asColumn returns a plain column with e's value, which n computes if it must.
func (b *binder) asColumn(n *computeNode, name string, e *Expr) *Expr {
	if e.Op == OpColumn {
		return e
	}
	id := b.newIDs(1)
	n.added = append(n.added, computedColumn{id: id, name: name, value: e})
	return readColumn(id, column.Field{Name: name, Type: e.Type})
}

func (b *binder) newIDs(count int) (first int) {
	b.nextID += count
	return b.nextID - count
}

// sparingDeletes keeps e from rejecting a table's delete, whose columns need not
// make sense. Losing the delete would leave the old row in force.
func (r *relation) sparingDeletes(at parser.Pos, e *Expr) (*Expr, error) {
	if r.table == nil || !e.CanFail() {
		return e, nil
	}
	return apply(at, parser.Case, r.table.deleted, &Expr{Op: OpNull, Type: e.Type}, e)
}

func selectList(q *parser.Query, s scope) ([]namedValue, error) {
	var result []namedValue
	taken := nameSet{}
	for _, item := range q.Items {
		values, err := selectItem(item, s)
		if err != nil {
			return nil, err
		}
		for _, v := range values {
			if item.Expr == nil {
				v = prefixedIfTaken(v, taken)
			}
			if taken[nameKey(v.name)] {
				return nil, item.Errorf("the result has two columns named %q", v.name).
					Hintf("rename one with AS, or leave one out of * with EXCEPT (%s)", parser.QuoteName(v.name))
			}
			if len(result) == maxColumns {
				return nil, tooManyColumns(item.Position(), "the result")
			}
			result, taken[nameKey(v.name)] = append(result, v), true
		}
	}
	if len(result) == 0 {
		return nil, q.Errorf("the result has no columns").Hintf("take a name out of EXCEPT")
	}
	return result, nil
}

func selectItem(item parser.SelectItem, s scope) ([]namedValue, error) {
	if item.Expr == nil {
		return s.star(item)
	}
	v := namedValue{name: item.Text, unnamed: &item.Pos}
	var err error
	if ref, ok := item.Expr.(*parser.ColumnRef); ok {
		v, err = s.column(ref)
	} else {
		v.value, err = bindValue(item.Expr, s)
	}
	if field, ok := lastField(item); ok {
		v.name, v.unnamed = field, nil
	}
	v.metadata = false
	if item.Alias != nil {
		v.name, v.unnamed = item.Alias.Text, nil
	}
	return []namedValue{v}, err
}

// lastField returns the name that ends an item such as kubernetes.pod.name.
func lastField(item parser.SelectItem) (string, bool) {
	call, ok := item.Expr.(*parser.Call)
	if !ok || call.Name != parser.Element || len(call.Args) != 2 || strings.HasSuffix(item.Text, "]") || strings.HasSuffix(item.Text, ")") {
		return "", false
	}
	field, ok := call.Args[1].(*parser.Literal)
	if !ok {
		return "", false
	}
	return field.Text, true
}

// bindValue binds an expression whose value is stored, and so needs a real type.
func bindValue(e parser.Expr, s scope) (*Expr, error) {
	value, err := bindExpr(e, s.resolve)
	if err == nil && value.Type.Kind == column.Null {
		value = &Expr{Op: OpNull, Type: column.Of(column.String)}
	}
	return value, err
}

func (b *binder) where(r *relation, where parser.Expr) error {
	if where == nil {
		return nil
	}
	var conjuncts []*Expr
	for _, e := range conjunctsOf(where) {
		c, err := bindCondition(e, r.scope.resolve)
		if err != nil {
			return err
		}
		conjuncts = append(conjuncts, c)
	}
	if r.table != nil {
		return b.deleteUnless(where.Position(), r, conjuncts)
	}
	var err error
	r.node, err = addWhere(where.Position(), r.node, conjuncts)
	return err
}

// deleteUnless filters a table. A record that fails is not dropped but becomes a
// delete, since it replaces a row that may have passed.
func (b *binder) deleteUnless(at parser.Pos, r *relation, conjuncts []*Expr) error {
	e, err := allOf(at, conjuncts)
	if err != nil {
		return err
	}
	for _, op := range []string{parser.IsTrue, parser.Not} {
		if e, err = apply(at, op, e); err != nil {
			return err
		}
	}
	if e, err = apply(at, parser.Or, r.table.deleted, e); err != nil {
		return err
	}
	compute := &computeNode{input: r.node}
	r.node, r.table.deleted = compute, b.asColumn(compute, deleteFlag.Name, e)
	return nil
}

// input binds one item of FROM or JOIN.
func (b *binder) input(in parser.Input) (*relation, error) {
	if err := b.countInput(in.Position()); err != nil {
		return nil, err
	}
	var r *relation
	var err error
	if in.Query != nil {
		r, err = b.subquery(in.Query)
	} else {
		r, err = b.named(in.Name)
	}
	if err != nil {
		return nil, err
	}
	r.sketch = "(SELECT ...)"
	if in.Query == nil {
		r.sketch = parser.QuoteName(in.Name.Text)
	}
	if in.Alias != nil {
		r.scope = scopeOf(in.Alias.Text, r.scope.columns)
		r.sketch += " " + parser.QuoteName(in.Alias.Text)
	}
	if in.Deduplicate != nil {
		return r, b.deduplicate(r, in.Deduplicate)
	}
	return r, nil
}

func (b *binder) named(name parser.Name) (*relation, error) {
	key := nameKey(name.Text)
	def, defined := b.catalog.inputs[key]
	switch {
	case !defined:
		source, err := b.undeclared(name)
		if err != nil {
			return nil, err
		}
		return b.trackChanges(name.Pos, b.scan(source)), nil
	case slices.Contains(b.openViews, key):
		return nil, name.Errorf("the view %q would read itself", name.Text).Hintf("give the new view another name")
	case def.source != nil:
		return b.trackChanges(name.Pos, b.scan(def.source)), b.catalog.checkConnection(def.source)
	}
	if err := b.countView(name.Pos, def); err != nil {
		return nil, err
	}
	b.openViews = append(b.openViews, key)
	r, err := b.subquery(def.view)
	if err != nil {
		return nil, err
	}
	b.openViews = b.openViews[:len(b.openViews)-1]
	r.scope = scopeOf(def.name.Text, r.scope.columns)
	return r, nil
}

// deleteFlag is the column that follows a table's Fields.
var deleteFlag = column.Field{Name: "_deleted", Type: column.Of(column.Bool), NotNull: true}

func (b *binder) scan(def *sourceDef) *relation {
	i := slices.IndexFunc(b.sources, func(use *sourceUse) bool { return use.def == def })
	if i < 0 {
		i = len(b.sources)
		b.sources = append(b.sources, &sourceUse{def: def, used: columnSet{}})
	}
	scan := &scanNode{use: b.sources[i], first: b.newIDs(len(def.Fields) + 1)}
	read := func(i int) *Expr { return readColumn(scan.first+i, def.Fields[i]) }

	r := &relation{node: scan, scope: def.scope(scan.first), timedBy: def}
	if def.DeadLetters {
		r.scope = scopeOf("dead_letters", r.scope.columns)
	}
	if def.Time.Kind == ColumnTime {
		r.timeColumn = read(def.Time.Column)
	}
	if def.Table != nil {
		r.table = &lookupTable{
			key:     mapSlice(def.Table.Key, read),
			deleted: readColumn(scan.first+len(def.Fields), deleteFlag),
		}
	}
	return r
}

func (b *binder) deduplicate(r *relation, d *parser.Deduplicate) error {
	if r.isTable() {
		return d.Errorf("DEDUPLICATE is for streams, and %q is a table", r.name()).
			Hintf("remove it: a table already has one row for each primary key")
	}
	var keys []*Expr
	for _, e := range d.Keys {
		key, err := bindValue(e, r.scope)
		if err != nil {
			return err
		}
		// Rows are compared by their keys' bytes, as in a join of r with itself.
		if key, _, err = unifyKeys(e.Position(), key, key); err != nil {
			return err
		}
		keys = append(keys, key)
	}
	r.node = &stageNode{inputs: []*stageInput{b.keyedInput(r, keys)}, deduplicate: &Deduplicate{Within: d.Within}}
	b.timed = true
	return r.timedBy.requireTime(d.Pos, "DEDUPLICATE")
}

// keyedInput makes r the input of a stage.
func (b *binder) keyedInput(r *relation, keys []*Expr) *stageInput {
	compute := &computeNode{input: r.node}
	in := &stageInput{name: r.name(), node: compute}
	for i, key := range keys {
		in.key = append(in.key, b.asColumn(compute, fmt.Sprintf("_key%d", i+1), key))
	}
	if r.table != nil {
		in.deleted = r.table.deleted
	} else if r.changes != nil {
		in.row, in.deleted = r.changes.row, r.changes.deleted
	}
	return in
}
