package state

import (
	"math"
	"math/bits"
)

// index maps the low half of a key's hash to the place of the newest entry with that hash.
// All places under a rising floor are dead. So nothing is ever deleted: dead slots are left
// behind when the table is next rebuilt.
//
// It stands in for a Go map to get that, slots of 8 bytes, and lookups that can be warmed.
type index struct {
	slots []slot
	used  int
	// base is what the slots' places are counted from.
	base uint64
}

// slot is empty where place is zero.
type slot struct{ hash, place uint32 }

// get returns the place stored for a hash, or one that is under the floor.
func (x *index) get(hash uint64) uint64 {
	if len(x.slots) == 0 {
		return x.base
	}
	return x.base + uint64(x.find(uint32(hash)).place)
}

// warm prefetches the slots of some rows' hashes.
func (x *index) warm(hashes []uint64, rows []int32) {
	if len(x.slots) == 0 {
		return
	}
	for _, row := range rows {
		Prefetch(x.home(hashes[row]))
	}
}

// home is the slot at which the search for a hash begins.
func (x *index) home(hash uint64) *slot { return &x.slots[hash&uint64(len(x.slots)-1)] }

// swap stores a place for a hash, and returns what get would have. floor is above zero.
func (x *index) swap(hash, place, floor uint64) uint64 {
	if x.used*4 >= len(x.slots)*3 || place-x.base > math.MaxUint32 {
		x.rebuild(floor)
	}
	s := x.find(uint32(hash))
	previous := s.place
	if previous == 0 {
		x.used++
	}
	*s = slot{uint32(hash), uint32(place - x.base)}
	return x.base + uint64(previous)
}

func (x *index) find(hash uint32) *slot {
	mask := uint32(len(x.slots) - 1)
	for i := hash; ; i++ {
		if s := &x.slots[i&mask]; s.place == 0 || s.hash == hash {
			return s
		}
	}
}

// rebuild moves the live slots to a table that they fill by at most half.
func (x *index) rebuild(floor uint64) {
	old, dead := x.slots, uint32(min(floor-1-x.base, math.MaxUint32))
	// Live and dead slots alternate at random, so the live ones are gathered with no branch.
	live := 0
	for _, s := range old {
		old[live] = s
		live += int((uint64(dead) - uint64(s.place)) >> 63)
	}
	x.slots, x.used, x.base = make([]slot, max(16, 2<<bits.Len(uint(live)))), live, floor-1
	for _, s := range old[:live] {
		*x.find(s.hash) = slot{s.hash, s.place - dead}
	}
}

func (x *index) size() int { return 8 * len(x.slots) }
