package accumulate

import (
	"math/bits"
	"slices"

	"braid/column"
)

// Index numbers the distinct keys of some batches, from zero in the order in which they come.
// NULL is a key like any other.
type Index struct {
	// Keys and Hashes have a row for each group.
	Keys   []*column.Vector
	Hashes []uint64
	slots  []slot
	// touched keeps the compiler from dropping the loads of warm.
	touched uint32
}

// slot has the low half of a key's hash, and its group plus one. It is empty where that is zero.
type slot struct{ hash, group uint32 }

// NewIndex returns an index for keys of some types. With none, all rows are of one group.
func NewIndex(types []column.Type) *Index { return &Index{Keys: column.NewBatch(types).Columns} }

// Len is the number of groups.
func (x *Index) Len() int { return len(x.Hashes) }

// Find appends the group of each of some rows to groups. hashes is indexed by row.
func (x *Index) Find(keys []*column.Vector, rows []int32, hashes []uint64, groups []int32) []int32 {
	x.reserve(len(rows))
	x.warm(rows, hashes)
	if len(keys) == 1 && keys[0].Offsets == nil && len(keys[0].Nulls) == 0 && len(x.Keys[0].Nulls) == 0 {
		return x.findWords(keys[0].Words, rows, hashes, groups)
	}
	slots, mask := x.slots, uint32(len(x.slots)-1)
	for _, row := range rows {
		hash := uint32(hashes[row])
		for i := hash; ; i++ {
			s := &slots[i&mask]
			if s.group == 0 {
				x.Hashes = append(x.Hashes, hashes[row])
				for c, v := range keys {
					x.Keys[c].AppendFrom(v, int(row))
				}
				*s = slot{hash, uint32(len(x.Hashes))}
			} else if s.hash != hash || !x.hasKey(int(s.group-1), keys, int(row)) {
				continue
			}
			groups = append(groups, int32(s.group-1))
			break
		}
	}
	return groups
}

// findWords is Find for the commonest key.
func (x *Index) findWords(words []int64, rows []int32, hashes []uint64, groups []int32) []int32 {
	slots, mask, known := x.slots, uint32(len(x.slots)-1), x.Keys[0].Words
	for _, row := range rows {
		hash, word := uint32(hashes[row]), words[row]
		for i := hash; ; i++ {
			s := &slots[i&mask]
			if s.group == 0 {
				x.Hashes, known = append(x.Hashes, hashes[row]), append(known, word)
				*s = slot{hash, uint32(len(known))}
			} else if s.hash != hash || known[s.group-1] != word {
				continue
			}
			groups = append(groups, int32(s.group-1))
			break
		}
	}
	x.Keys[0].Words = known
	return groups
}

func (x *Index) hasKey(group int, keys []*column.Vector, row int) bool {
	for c, v := range keys {
		if known := x.Keys[c]; !known.Equal(group, v, row) || known.IsNull(group) != v.IsNull(row) {
			return false
		}
	}
	return true
}

// warm brings the rows' slots into the processor's cache. In a loop with no branch the misses
// overlap, where each lookup would wait for its own.
func (x *Index) warm(rows []int32, hashes []uint64) {
	const cachedGroups = 1024
	if x.Len() < cachedGroups {
		return
	}
	var sum uint32
	for _, row := range rows {
		sum += x.slots[hashes[row]&uint64(len(x.slots)-1)].group
	}
	x.touched = sum
}

// reserve keeps half of the slots empty, even if so many more keys come.
func (x *Index) reserve(more int) {
	if 2*(x.Len()+more) < len(x.slots) {
		return
	}
	x.slots = make([]slot, 1<<bits.Len(uint(2*(x.Len()+more))))
	x.growKeys(len(x.slots)/2 - x.Len())
	mask := uint32(len(x.slots) - 1)
	for group, hash := range x.Hashes {
		i := uint32(hash)
		for x.slots[i&mask].group != 0 {
			i++
		}
		x.slots[i&mask] = slot{uint32(hash), uint32(group + 1)}
	}
}

// growKeys makes room in one step for the keys that the slots now allow, if they are like those so far.
func (x *Index) growKeys(more int) {
	const fewKeys = 1024
	if x.Len() < fewKeys {
		return
	}
	x.Hashes = slices.Grow(x.Hashes, more)
	for _, v := range x.Keys {
		if v.Offsets == nil {
			v.Words = slices.Grow(v.Words, more)
		} else {
			v.Offsets, v.Data = slices.Grow(v.Offsets, more), slices.Grow(v.Data, len(v.Data))
		}
	}
}

// Reset forgets the keys, and keeps the memory.
func (x *Index) Reset() {
	if x.Len() > len(x.slots)/32 {
		clear(x.slots)
	} else {
		x.clearUsedSlots()
	}
	for _, v := range x.Keys {
		v.Reset()
	}
	x.Hashes = x.Hashes[:0]
}

func (x *Index) clearUsedSlots() {
	mask := uint32(len(x.slots) - 1)
	for _, hash := range x.Hashes {
		for i := uint32(hash); x.slots[i&mask].group != 0; i++ {
			x.slots[i&mask] = slot{}
		}
	}
}

// Size is the memory that it takes.
func (x *Index) Size() int {
	size := sizeOf(x.slots) + sizeOf(x.Hashes)
	for _, v := range x.Keys {
		size += sizeOf(v.Words) + sizeOf(v.Offsets) + cap(v.Data) + cap(v.Nulls)
	}
	return size
}
