package planner

import (
	"braid/column"
	"braid/parser"
)

// unnest gives r a row for each element of an array.
func (b *binder) unnest(r *relation, j parser.Join) (*relation, error) {
	at, name := j.Unnest.Array.Position(), j.Unnest.Name
	if err := b.countInput(j.Position()); err != nil {
		return nil, err
	}
	if r.isTable() {
		return nil, j.Errorf("UNNEST is for streams, and %q is a table, which has one row for each key", r.name()).
			Hintf("join the table to a stream first, and put CROSS JOIN UNNEST after that")
	}
	array, err := bindValue(j.Unnest.Array, r.scope)
	if err == nil && array.Type.Kind == column.JSON {
		array, err = bindCast(at, array, column.ArrayOf(array.Type), false)
	}
	switch {
	case err != nil:
		return nil, err
	case array.Type.Kind != column.Array:
		return nil, at.Errorf("UNNEST takes an ARRAY, but %s is %s", array, array.Type).
			Hintf("declare the column as ARRAY<T>, or for an array inside a string, write CAST(text AS ARRAY<JSON>)")
	case indexOfName(withoutMetadata(r.scope.columns), name.Text) >= 0:
		return nil, name.Errorf("there is already a column named %q", name.Text).Hintf("give the element another name")
	}

	n := &unnestNode{input: r.node, array: array, element: computedColumn{id: b.newIDs(1), name: name.Text}}
	element := readColumn(n.element.id, column.Field{Name: name.Text, Type: array.Type.Element()})
	r.node, r.sketch = n, "..."
	r.scope = r.scope.beside(scope{columns: []namedValue{{name: name.Text, value: element}}}, nil)
	return r, nil
}
