package exec

import (
	"cmp"
	"encoding/binary"
	"math/bits"
	"slices"

	"github.com/zeebo/xxh3"
)

// digest is a hash so long that it stands for what was hashed. A change's _row is one.
// Digests are stored, here and in targets, so how they are made must never change.
type digest [16]byte

func digestOf(b []byte) (d digest) {
	hash := xxh3.Hash128(b)
	binary.BigEndian.PutUint64(d[:], hash.Hi)
	binary.BigEndian.PutUint64(d[8:], hash.Lo)
	return d
}

const digestLen = len(digest{})

// rank stands for an item while they are sorted.
type rank struct {
	// prefix is the start of its digest.
	prefix uint64
	index  int
}

// digestSorter orders items whose keys begin with a digest. It deals them into about as
// many buckets by their first bits. Digests are spread evenly, so that leaves little to compare.
type digestSorter struct {
	ranks  []rank
	starts []int32
}

// sort gives ranks that last until the next call. compare is asked only of items whose
// keys begin alike.
func (s *digestSorter) sort(count int, keyOf func(index int) []byte, compare func(a, b int) int) []rank {
	used := bits.Len(uint(count))
	s.ranks, s.starts = resize(s.ranks, count), resize(s.starts, 1<<used+1)
	clear(s.starts)
	for i := range count {
		s.starts[binary.BigEndian.Uint64(keyOf(i))>>(64-used)]++
	}
	for i := 1; i < len(s.starts); i++ {
		s.starts[i] += s.starts[i-1]
	}
	for i := range count {
		prefix := binary.BigEndian.Uint64(keyOf(i))
		start := &s.starts[prefix>>(64-used)]
		*start--
		s.ranks[*start] = rank{prefix, i}
	}
	for i, start := range s.starts[:1<<used] {
		if end := s.starts[i+1]; end-start > 1 {
			slices.SortFunc(s.ranks[start:end], func(a, b rank) int {
				if a.prefix != b.prefix {
					return cmp.Compare(a.prefix, b.prefix)
				}
				return compare(a.index, b.index)
			})
		}
	}
	return s.ranks
}

func (s *digestSorter) size() int { return 16*cap(s.ranks) + 4*cap(s.starts) }
