package storage

import "math/bits"

// filter is a Bloom filter that keeps the four bits of a hash in one word, so that a
// lookup costs one miss of the processor's cache. It is ours and not Pebble's because it
// can be folded to fit a budget. At 16 bits for each key it lets 1 in 200 absent keys
// through, at 8 bits 1 in 30, and at 4 bits 1 in 6.
type filter []uint64

// maxFilterWords bounds what a merge needs of memory.
const maxFilterWords = 1 << 21

func newFilter(keys int) filter {
	words := min(keys/4+1, maxFilterWords)
	// With few significant bits, the length can be halved again and again.
	step := 1 << max(0, bits.Len(uint(words))-4)
	return make(filter, (words+step-1)/step*step)
}

func (f filter) locate(hash uint32) (word *uint64, mask uint64) {
	spread := uint64(hash) * 0x9e3779b97f4a7c15
	return &f[uint64(hash)*uint64(len(f))>>32], 1<<(spread>>58) | 1<<(spread>>52&63) | 1<<(spread>>46&63) | 1<<(spread>>40&63)
}

func (f filter) add(hash uint32) {
	word, mask := f.locate(hash)
	*word |= mask
}

func (f filter) mayHave(hash uint32) bool {
	word, mask := f.locate(hash)
	return *word&mask == mask
}

func (f filter) canFold() bool { return len(f)%2 == 0 }

// folded returns a filter of half the size that has every hash of f.
func (f filter) folded() filter {
	half := make(filter, len(f)/2)
	for i := range half {
		half[i] = f[2*i] | f[2*i+1]
	}
	return half
}
