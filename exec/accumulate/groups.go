package accumulate

import (
	"errors"
	"fmt"
	"slices"

	"braid/column"
	"braid/exec/state"
	"braid/planner/plan"
	"braid/storage"
)

// Groups has the accumulators of some groups, which are numbered from zero. A group's stored form is
//
//	the number of its rows
//	each accumulator that takes the input's rows
//	the root of each set of values
//	each accumulator that takes a set's distinct values
//
// in which numbers are as storage.AppendWord has them, and bytes follow their length.
type Groups struct {
	spec  *Spec
	rows  counts
	parts []accumulator
	sets  []*valueSets
	// The rest is scratch space.
	signed, chosen selection
	stored         decoder
	args           []*column.Vector
}

// accumulator has one function's state for each group.
type accumulator interface {
	// resize drops the groups from n on, or adds empty ones.
	resize(n int)
	// add takes some rows, in which no argument is NULL.
	add(args []*column.Vector, rows *selection)
	// merge adds each of another's groups src to the group in dst at the same position.
	merge(from accumulator, src, dst []int32)
	appendTo(dst []byte, group int32) []byte
	mergeStored(group int32, stored *decoder)
	// result appends a group's value, unless it returns an error.
	result(call *plan.Call, group int32, out *column.Vector) error
	size() int
}

// selection is some rows of a batch, and the group of each.
type selection struct {
	rows, groups []int32
	// sign is 1 where they are added, and -1 where they are retracted.
	sign int64
}

func (s *selection) reset(sign int64) { s.rows, s.groups, s.sign = s.rows[:0], s.groups[:0], sign }

func (s *selection) add(row, group int32) {
	s.rows, s.groups = append(s.rows, row), append(s.groups, group)
}

// keepTrue takes the rows of another whose verdict is 1, with no branch to mispredict.
func (s *selection) keepTrue(all *selection, verdicts []int64) {
	rows, groups, n := resized(s.rows, len(all.rows)), resized(s.groups, len(all.rows)), 0
	for i, row := range all.rows {
		rows[n], groups[n] = row, all.groups[i]
		n += int(verdicts[row] & 1)
	}
	s.rows, s.groups = rows[:n], groups[:n]
}

// ErrStored is for a stored form that is damaged.
var ErrStored = fmt.Errorf("%w: a group's accumulators", storage.ErrCorrupt)

// NewGroups returns no groups. Large sets of values are split into pages, unless that is nil.
func (s *Spec) NewGroups(pages *state.Pages) *Groups {
	g := &Groups{spec: s}
	for _, part := range s.parts {
		g.parts = append(g.parts, s.newAccumulator(part.kind, part.args))
	}
	for i := range s.sets {
		g.sets = append(g.sets, newValueSets(s, &s.sets[i], pages))
	}
	return g
}

// Len is the number of groups.
func (g *Groups) Len() int { return len(g.rows) }

// Grow adds empty groups until there are n.
func (g *Groups) Grow(n int) {
	if n > g.Len() {
		g.resize(n)
	}
}

// Reset drops all groups and keeps the memory. Their pages stay.
func (g *Groups) Reset() { g.resize(0) }

func (g *Groups) resize(n int) {
	g.rows.resize(n)
	for _, part := range g.parts {
		part.resize(n)
	}
	for _, set := range g.sets {
		set.resize(n)
	}
}

// Rows counts those that a group has been given, less those that were retracted.
func (g *Groups) Rows(group int32) int64 { return g.rows[group] }

// Size is the memory that the groups take.
func (g *Groups) Size() int {
	size := g.rows.size()
	for _, part := range g.parts {
		size += part.size()
	}
	for _, set := range g.sets {
		size += set.size()
	}
	return size
}

// PendingValues counts those that wait to go into the groups' sets, where each may rewrite a page.
func (g *Groups) PendingValues() (values int) {
	for _, set := range g.sets {
		values += set.pending.Len()
	}
	return values
}

// Add folds some rows of a batch of the stage's input into their groups, which must exist.
func (g *Groups) Add(batch *column.Batch, rows, groups []int32) {
	if g.spec.deleted == none {
		g.signed.reset(1)
		g.signed.rows, g.signed.groups = append(g.signed.rows, rows...), append(g.signed.groups, groups...)
		g.addSigned(batch.Columns)
		return
	}
	deleted := batch.Columns[g.spec.deleted].Words
	for flag, sign := range [...]int64{1, -1} {
		g.signed.reset(sign)
		for i, row := range rows {
			if deleted[row] == int64(flag) {
				g.signed.add(row, groups[i])
			}
		}
		if len(g.signed.rows) > 0 {
			g.addSigned(batch.Columns)
		}
	}
}

func (g *Groups) addSigned(columns []*column.Vector) {
	g.rows.add(nil, &g.signed)
	for i, part := range g.spec.parts {
		g.args = g.args[:0]
		for _, c := range part.args {
			g.args = append(g.args, columns[c])
		}
		g.parts[i].add(g.args, g.choose(columns, part.args, part.filter))
	}
	for _, set := range g.sets {
		filter := noFilter
		if len(set.filters) == 1 {
			filter = set.filters[0]
		}
		set.add(columns, g.choose(columns, set.notNull, filter))
	}
}

// choose gives the rows at hand that pass a filter, and have no NULL in some columns.
func (g *Groups) choose(columns []*column.Vector, notNull []int, filter int) *selection {
	hasNulls := slices.ContainsFunc(notNull, func(c int) bool { return len(columns[c].Nulls) > 0 })
	if filter == noFilter && !hasNulls {
		return &g.signed
	}
	g.chosen.reset(g.signed.sign)
	if !hasNulls {
		g.chosen.keepTrue(&g.signed, columns[filter].Words)
		return &g.chosen
	}
	for i, row := range g.signed.rows {
		passes := filter == noFilter || columns[filter].Words[row] == 1
		for _, c := range notNull {
			passes = passes && !columns[c].IsNull(int(row))
		}
		if passes {
			g.chosen.add(row, g.signed.groups[i])
		}
	}
	return &g.chosen
}

// Merge adds each of the groups src of from to the group in dst at the same position. from has
// the same Spec, and may be g itself if no group is in both lists.
func (g *Groups) Merge(from *Groups, src, dst []int32) error {
	g.mergeAccumulators(from, src, dst)
	for i, set := range g.sets {
		if err := set.merge(from.sets[i], src, dst); err != nil {
			return err
		}
	}
	return nil
}

// Take is Merge for groups that are of no use afterwards, and that have never been loaded or
// asked for their results or stored forms. Their values go straight into the sets' trees.
func (g *Groups) Take(from *Groups, src, dst []int32) error {
	g.mergeAccumulators(from, src, dst)
	for i, set := range g.sets {
		for n, group := range dst {
			if err := set.settleFrom(from.sets[i], src[n], group); err != nil {
				return err
			}
		}
	}
	return nil
}

func (g *Groups) mergeAccumulators(from *Groups, src, dst []int32) {
	g.rows.merge(&from.rows, src, dst)
	for i, part := range g.parts {
		part.merge(from.parts[i], src, dst)
	}
}

// Append adds a group's stored form to dst.
func (g *Groups) Append(dst []byte, group int32) ([]byte, error) {
	dst = g.rows.appendTo(dst, group)
	for _, part := range g.parts {
		dst = part.appendTo(dst, group)
	}
	for _, set := range g.sets {
		if err := set.settle(group); err != nil {
			return nil, err
		}
		dst = appendBytes(dst, set.roots.get(group))
	}
	for _, set := range g.sets {
		for _, part := range set.once {
			dst = part.appendTo(dst, group)
		}
	}
	return dst, nil
}

// Load puts a stored form into an empty group, which then owns its pages. Once the group has
// changed, only what Append gives is valid.
func (g *Groups) Load(group int32, stored []byte) error {
	d := g.mergeParts(group, stored)
	for _, set := range g.sets {
		set.roots.set(group, d.bytes())
	}
	for _, set := range g.sets {
		for _, part := range set.once {
			part.mergeStored(group, d)
		}
	}
	if d.rest == nil || len(d.rest) > 0 {
		return ErrStored
	}
	return nil
}

// MergeStored adds a stored form to a group. The form stays valid, and keeps its pages.
func (g *Groups) MergeStored(group int32, stored []byte) error {
	d := g.mergeParts(group, stored)
	for _, set := range g.sets {
		if err := set.addTree(set.tree, d.bytes(), group); err != nil {
			return err
		}
		set.absorb()
	}
	if d.rest == nil {
		return ErrStored
	}
	return nil
}

func (g *Groups) mergeParts(group int32, stored []byte) *decoder {
	g.stored.rest = stored
	g.rows.mergeStored(group, &g.stored)
	for _, part := range g.parts {
		part.mergeStored(group, &g.stored)
	}
	return &g.stored
}

// Drop deletes the pages of a group that is no longer needed.
func (g *Groups) Drop(group int32) error {
	for _, set := range g.sets {
		if err := set.tree.Drop(set.roots.get(group)); err != nil {
			return err
		}
		set.roots.set(group, nil)
	}
	return nil
}

// errOverflow is for a value that its type cannot hold, and errTooLong for such a list.
var (
	errOverflow = errors.New("overflow")
	errTooLong  = errors.New("too long")
)

// Results appends to the vector of each call its value for each of some groups. Where a value
// does not fit its type, it appends NULL, and calls fail with the group's position in the list.
func (g *Groups) Results(groups []int32, out []*column.Vector, fail func(i int, reason error)) error {
	for _, set := range g.sets {
		for _, group := range groups {
			if err := set.settle(group); err != nil {
				return err
			}
		}
	}
	for c, call := range g.spec.calls {
		source := g.sourceOf(call)
		for i, group := range groups {
			switch err := source.result(call.Call, group, out[c]); {
			case err == nil:
			case errors.Is(err, errOverflow):
				out[c].AppendNull()
				fail(i, fmt.Errorf("%s is out of range for %s", call.Name, call.Type))
			case errors.Is(err, errTooLong):
				out[c].AppendNull()
				fail(i, fmt.Errorf("%s would be longer than %d MiB", call.Name, maxListBytes>>20))
			default:
				return err
			}
		}
	}
	return nil
}

type resultSource interface {
	result(call *plan.Call, group int32, out *column.Vector) error
}

func (g *Groups) sourceOf(call callSpec) resultSource {
	switch {
	case call.part != none:
		return g.parts[call.part]
	case call.distinct != none:
		return g.sets[call.set].once[call.distinct]
	case call.set != none:
		return g.sets[call.set]
	}
	return &g.rows
}
