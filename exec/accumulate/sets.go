package accumulate

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"

	"braid/column"
	"braid/exec/sortkey"
	"braid/exec/state"
	"braid/exec/tuple"
	"braid/planner/plan"
)

// valueSets has an ordered multiset of values for each group. It serves DISTINCT, lists and
// quantiles, and on changing input min, max and the like.
//
// New rows only add to a hash table of pending values. When a group's result or stored form is
// needed, its values are sorted and go into its tree in one pass.
type valueSets struct {
	*setSpec
	tree  *state.Tree
	roots blobs
	// once has the accumulators of setSpec.distinct, over the values that are in the trees.
	once []accumulator

	// pending numbers each pair of a group and a sort key, and counts has len(filters) for each.
	pending *Index
	counts  []int64
	// A group's pending values are a list, from first[group] along next. Both hold a number plus
	// one, or endOfList. next is zero for a value that is in no list.
	first, next []int32

	// staged has the pairs that absorb will add to pending, and stagedCounts their counts.
	staged       *column.Batch
	stagedCounts []int64

	// The rest is scratch space.
	keys         keyReader
	hashes       []uint64
	rows, found  []int32
	places       []int32
	sorted       []sortedValue
	deltas       []state.Delta
	one          selection
	foldDistinct state.Changed
	failure      error
}

const endOfList = -1

// sortedValue stands for a pending value while they are sorted. Most differ in their first bytes.
type sortedValue struct {
	prefix uint64
	number int32
}

var pairTypes = []column.Type{column.Of(column.Int64), column.Of(column.Bytes)}

func newValueSets(spec *Spec, set *setSpec, pages *state.Pages) *valueSets {
	s := &valueSets{
		setSpec: set, tree: state.NewTree(pages, len(set.filters)), pending: NewIndex(pairTypes), staged: column.NewBatch(pairTypes),
		keys: newKeyReader(spec.types, set.key), one: selection{rows: []int32{0}, groups: []int32{0}},
	}
	for _, d := range set.distinct {
		s.once, s.foldDistinct = append(s.once, spec.newAccumulator(d.kind, set.notNull)), s.valueChanged
	}
	return s
}

func (s *valueSets) resize(n int) {
	s.roots.resize(n)
	s.first = resized(s.first, n)
	for _, part := range s.once {
		part.resize(n)
	}
	if n == 0 {
		s.pending.Reset()
		s.counts, s.next = s.counts[:0], s.next[:0]
	}
}

func (s *valueSets) add(columns []*column.Vector, in *selection) {
	s.places = resized(s.places[:0], len(in.rows))
	if v := columns[s.key[0].Column]; len(s.key) == 1 && v.Offsets == nil && len(v.Nulls) == 0 {
		s.stageWords(columns, v.Words, in)
	} else {
		for i, row := range in.rows {
			s.places[i] = s.stageRow(columns, row, in.groups[i])
		}
	}
	width := len(s.filters)
	s.stagedCounts = resized(s.stagedCounts, s.staged.Columns[0].Len()*width)
	for n, filter := range s.filters {
		counts := s.stagedCounts
		if filter == noFilter {
			for _, place := range s.places {
				counts[int(place)*width+n] += in.sign
			}
			continue
		}
		passes := columns[filter].Words
		for i, row := range in.rows {
			counts[int(s.places[i])*width+n] += in.sign * passes[row]
		}
	}
	s.absorb()
}

// stageWords gives most rows that repeat a group and a word the place of the first. A small
// table finds those for much less than a sort key and a lookup among the pending values.
func (s *valueSets) stageWords(columns []*column.Vector, words []int64, in *selection) {
	var recent [1024]int32 // a position in the selection, plus one
	for i, row := range in.rows {
		group := in.groups[i]
		entry := &recent[tuple.Mix(uint64(words[row])+uint64(group)<<32)%uint64(len(recent))]
		if earlier := *entry - 1; earlier >= 0 && words[in.rows[earlier]] == words[row] && in.groups[earlier] == group {
			s.places[i] = s.places[earlier]
		} else {
			s.places[i], *entry = s.stageRow(columns, row, group), int32(i+1)
		}
	}
}

// stageRow returns the place of a row's pair in staged. It leaves the counts to its caller.
func (s *valueSets) stageRow(columns []*column.Vector, row, group int32) int32 {
	groups, keys := s.staged.Columns[0], s.staged.Columns[1]
	if s.bucketed {
		keys.Data = sortkey.AppendInt(keys.Data, bucketOf(columns[s.key[0].Column], int(row)))
	} else {
		for _, c := range s.key {
			keys.Data = sortkey.Append(keys.Data, columns[c.Column], int(row), orderOf(c))
		}
	}
	keys.EndValue()
	groups.AppendWord(int64(group))
	return int32(len(groups.Words) - 1)
}

func (s *valueSets) stage(group int32, key []byte, counts []int64) {
	s.staged.Columns[0].AppendWord(int64(group))
	s.staged.Columns[1].AppendBytes(key)
	s.stagedCounts = append(s.stagedCounts, counts...)
	if s.staged.Columns[0].Len() >= tuple.ChunkRows {
		s.absorb()
	}
}

// absorb adds the staged values to the pending ones.
func (s *valueSets) absorb() {
	groups, width := s.staged.Columns[0].Words, len(s.filters)
	s.staged.Rows = len(groups)
	for len(s.rows) < len(groups) {
		s.rows = append(s.rows, int32(len(s.rows)))
	}
	s.hashes = tuple.Key{0, 1}.Hash(s.hashes, s.staged)
	s.found = s.pending.Find(s.staged.Columns, s.rows[:len(groups)], s.hashes, s.found[:0])
	s.counts, s.next = resized(s.counts, s.pending.Len()*width), resized(s.next, s.pending.Len())
	for row, number := range s.found {
		for i, count := range s.stagedCounts[row*width:][:width] {
			s.counts[int(number)*width+i] += count
		}
		if s.next[number] == 0 {
			first := &s.first[groups[row]]
			s.next[number], *first = cmp.Or(*first, endOfList), number+1
		}
	}
	s.staged.Reset()
	s.stagedCounts = s.stagedCounts[:0]
}

func (s *valueSets) pendingKey(number int32) []byte { return s.pending.Keys[1].Bytes(int(number)) }

func (s *valueSets) pendingCounts(number int32) []int64 {
	return s.counts[int(number)*len(s.filters):][:len(s.filters)]
}

// addTree stages the values of a stored set for a group.
func (s *valueSets) addTree(tree *state.Tree, root []byte, group int32) error {
	return tree.Ascend(root, func(key []byte, counts []int64) bool {
		s.stage(group, key, counts)
		return true
	})
}

func (s *valueSets) merge(from *valueSets, src, dst []int32) error {
	defer s.absorb()
	for i, group := range dst {
		if err := s.addTree(from.tree, from.roots.get(src[i]), group); err != nil {
			return err
		}
		for at := from.first[src[i]]; at > 0; at = from.next[at-1] {
			s.stage(group, from.pendingKey(at-1), from.pendingCounts(at-1))
		}
	}
	return nil
}

// settle moves a group's pending values into its tree.
func (s *valueSets) settle(group int32) error { return s.settleFrom(s, group, group) }

// settleFrom is settle for the pending values of the group src of from.
func (s *valueSets) settleFrom(from *valueSets, src, group int32) error {
	if from.first[src] == 0 {
		return nil
	}
	from.takeSorted(src)
	s.one.groups[0], s.failure = group, nil
	// A part at a time keeps the scratch space small, but without pages each would rewrite the whole set.
	step := len(from.sorted)
	if s.tree.HasPages() {
		step = 8 * tuple.ChunkRows
	}
	for values := range slices.Chunk(from.sorted, max(step, 1)) {
		s.deltas = s.deltas[:0]
		for _, v := range values {
			s.deltas = append(s.deltas, state.Delta{Key: from.pendingKey(v.number), Counts: from.pendingCounts(v.number)})
		}
		root, err := s.tree.Apply(s.roots.get(group), s.deltas, s.foldDistinct)
		if err != nil {
			return err
		}
		s.roots.set(group, root)
		for _, d := range s.deltas {
			clear(d.Counts)
		}
	}
	return s.failure
}

// takeSorted empties a group's list into sorted, less the values that came and went.
func (s *valueSets) takeSorted(group int32) {
	s.sorted = s.sorted[:0]
	for at := s.first[group]; at > 0; {
		number := at - 1
		at, s.next[number] = s.next[number], 0
		if slices.ContainsFunc(s.pendingCounts(number), func(count int64) bool { return count != 0 }) {
			var prefix [8]byte
			copy(prefix[:], s.pendingKey(number))
			s.sorted = append(s.sorted, sortedValue{binary.BigEndian.Uint64(prefix[:]), number})
		}
	}
	s.first[group] = 0
	slices.SortFunc(s.sorted, func(a, b sortedValue) int {
		if a.prefix != b.prefix {
			return cmp.Compare(a.prefix, b.prefix)
		}
		return bytes.Compare(s.pendingKey(a.number), s.pendingKey(b.number))
	})
}

// valueChanged has the distinct accumulators take a value that has come, or give up one that has gone.
func (s *valueSets) valueChanged(key []byte, before, after []int64) {
	for i, d := range s.distinct {
		was, is := before[d.count] > 0, after[d.count] > 0
		if was == is {
			continue
		}
		if d.kind != counting {
			if _, err := s.keys.read(key); err != nil {
				s.failure = err
				return
			}
		}
		s.one.sign = -1
		if is {
			s.one.sign = 1
		}
		s.once[i].add(s.keys.row.Columns, &s.one)
	}
}

// result is for the calls that read the set itself. The group is settled.
func (s *valueSets) result(call *plan.Call, group int32, out *column.Vector) (err error) {
	var key []byte
	switch root := s.roots.get(group); call.Function {
	case plan.Quantile:
		return s.quantile(root, call.Fraction, out)
	case plan.Min, plan.ArgMin:
		key, err = s.tree.First(root)
	case plan.Max, plan.ArgMax:
		key, err = s.tree.Last(root)
	default:
		return s.list(call, root, out)
	}
	if err != nil {
		return err
	}
	return s.keys.appendValue(out, key)
}

func (s *valueSets) size() int {
	size := s.tree.Size() + s.roots.size() + s.pending.Size() + sizeOf(s.counts) + sizeOf(s.first) + sizeOf(s.next) +
		cap(s.staged.Columns[1].Data) + sizeOf(s.sorted) + sizeOf(s.deltas)
	for _, part := range s.once {
		size += part.size()
	}
	return size
}
