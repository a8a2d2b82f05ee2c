package exec

import "math/bits"

// index maps a key's hash to the place of the newest entry with that hash.
// All places under a rising floor are dead. So nothing is ever
// deleted: dead slots are left behind when the table is next rebuilt.
//
// It stands in for a Go map to get that, and lookups that can be warmed.
type index struct {
	slots []slot
	used  int
	// touched keeps the compiler from dropping the loads of warm.
	touched uint64
}

// slot is empty where place is zero.
type slot struct{ hash, place uint64 }

// get returns the place stored for a hash, or zero.
func (x *index) get(hash uint64) uint64 {
	if len(x.slots) == 0 {
		return 0
	}
	return x.find(hash).place
}

// warm brings the slots of some rows' hashes into the processor's cache. In a loop
// with no branch the misses overlap, where each lookup would wait for its own.
func (x *index) warm(hashes []uint64, rows []int32) {
	if len(x.slots) == 0 {
		return
	}
	var sum uint64
	for _, row := range rows {
		sum += x.slots[hashes[row]&uint64(len(x.slots)-1)].place
	}
	x.touched = sum
}

// swap stores a place for a hash, and returns the one before it, or zero.
func (x *index) swap(hash, place, floor uint64) uint64 {
	if x.used*4 >= len(x.slots)*3 {
		x.rebuild(floor)
	}
	s := x.find(hash)
	previous := s.place
	if previous == 0 {
		x.used++
	}
	*s = slot{hash, place}
	return previous
}

func (x *index) find(hash uint64) *slot {
	mask := uint64(len(x.slots) - 1)
	for i := hash; ; i++ {
		if s := &x.slots[i&mask]; s.place == 0 || s.hash == hash {
			return s
		}
	}
}

// rebuild moves the live slots to a table that they fill by at most half.
func (x *index) rebuild(floor uint64) {
	old := x.slots
	x.used = 0
	for _, s := range old {
		if s.place >= floor {
			x.used++
		}
	}
	x.slots = make([]slot, max(64, 2<<bits.Len(uint(x.used))))
	for _, s := range old {
		if s.place >= floor {
			*x.find(s.hash) = s
		}
	}
}

func (x *index) size() int { return 16 * len(x.slots) }
