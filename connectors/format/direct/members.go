package direct

import (
	"slices"
	"strings"

	"braid/column"
)

// Wanted is what the columns want of one value of a record. The record itself is the root.
type Wanted struct {
	// Value is where a program puts it. It is nil if only values inside are wanted.
	Value *Value
	name  string
	inner []*Wanted
}

// add returns the place of the value at a path.
func (w *Wanted) add(path []column.PathStep) *Wanted {
	if len(path) == 0 {
		return w
	}
	i := slices.IndexFunc(w.inner, func(inner *Wanted) bool { return inner.name == path[0].Key })
	if i < 0 {
		i, w.inner = len(w.inner), append(w.inner, &Wanted{name: path[0].Key})
	}
	return w.inner[i].add(path[1:])
}

// HasInner reports whether paths lead into the value.
func (w *Wanted) HasInner() bool { return len(w.inner) > 0 }

// Members says what is wanted of each member of a record that lies at w. It reports false where
// names are ambiguous, or mean something to the general way.
func (r *Row) Members(w *Wanted, names []string) ([]Wanted, bool) {
	if w == r.Root && !isPlainRow(names) || slices.ContainsFunc(names, isDebeziums) {
		return nil, false
	}
	members := make([]Wanted, len(names))
	for _, inner := range w.inner {
		found := indexes(names, func(name string) bool { return name == inner.name })
		if len(found) == 0 {
			found = indexes(names, func(name string) bool { return strings.EqualFold(name, inner.name) })
		}
		for n, i := range found {
			if n > 0 || members[i].Value != nil || members[i].HasInner() {
				return nil, false
			}
			members[i] = *inner
		}
	}
	for i := range members {
		// In a table's row, a placeholder matters even if no column reads it.
		if m := &members[i]; w == r.Root && r.table && m.Value == nil && !m.HasInner() {
			m.Value = r.newValue()
		}
	}
	return members, true
}

func indexes(names []string, match func(string) bool) (found []int) {
	for i, name := range names {
		if match(name) {
			found = append(found, i)
		}
	}
	return found
}

// isDebeziums finds the members of a change that has been flattened.
func isDebeziums(name string) bool { return name == "__op" || strings.HasPrefix(name, "__de") }

// isPlainRow rules out Kafka Connect's wrapper.
func isPlainRow(names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return name != "schema" && name != "payload" })
}
