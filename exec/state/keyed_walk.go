package state

import (
	"bytes"
	"container/heap"
	"errors"

	"braid/exec/tuple"
)

// Walk visits the groups of all inputs in order, from *next on and while more returns true. It
// moves *next past those visited, and reports whether none is left. Like FlushGroups, it goes
// before the epoch's writes.
func (s *MiniBatch) Walk(next *tuple.Digest, more func() bool, visit func(group *tuple.Digest) error) (done bool, err error) {
	defer func() {
		for _, kept := range s.Keyed {
			err = errors.Join(err, kept.End())
			if done {
				kept.memory.upcoming = upcoming{}
			}
		}
	}()
	for _, kept := range s.Keyed {
		if err := kept.Begin(); err != nil {
			return false, err
		}
	}
	for {
		var lowest lowestDigest
		for _, kept := range s.Keyed {
			if err := kept.firstFrom(next, &lowest); err != nil {
				return false, err
			}
		}
		if !lowest.found || !more() {
			return !lowest.found, nil
		}
		if err := visit(&lowest.digest); err != nil {
			return false, err
		}
		*next = lowest.digest
		if !increment(next) {
			return true, nil
		}
	}
}

// increment returns false where there is no higher digest.
func increment(d *tuple.Digest) bool {
	for i := len(d) - 1; i >= 0; i-- {
		d[i]++
		if d[i] != 0 {
			return true
		}
	}
	return false
}

type lowestDigest struct {
	digest tuple.Digest
	found  bool
}

func (l *lowestDigest) consider(d []byte) {
	if !l.found || bytes.Compare(d, l.digest[:]) < 0 {
		l.digest, l.found = tuple.Digest(d), true
	}
}

// firstFrom has lowest consider the first group of each layer that is not before from. All its
// rows may have been deleted.
func (k *Keyed) firstFrom(from *tuple.Digest, lowest *lowestDigest) error {
	if group := k.memory.firstFrom(from); group != nil {
		lowest.consider(group[:])
	}
	for _, r := range k.spilled.all {
		if err := r.seek(from[:]); err != nil {
			return err
		} else if r.key != nil {
			lowest.consider(r.key[:tuple.DigestLen])
		}
	}
	return nil
}

// upcoming puts the groups of a memtable, which is a hash table, in order for a Walk.
type upcoming struct {
	// groups is a heap of those that are not before from, of the first so many nodes.
	groups digestHeap
	from   tuple.Digest
	nodes  int
}

func (m *memtable) firstFrom(from *tuple.Digest) *tuple.Digest {
	u := &m.upcoming
	if bytes.Compare(from[:], u.from[:]) < 0 {
		*u = upcoming{}
	}
	u.from = *from
	for ; u.nodes < m.keys; u.nodes++ {
		if group := m.record(uint32(u.nodes + 1))[:tuple.DigestLen]; bytes.Compare(group, from[:]) >= 0 {
			heap.Push(&u.groups, tuple.Digest(group))
		}
	}
	for len(u.groups) > 0 && bytes.Compare(u.groups[0][:], from[:]) < 0 {
		heap.Pop(&u.groups)
	}
	if len(u.groups) == 0 {
		return nil
	}
	return &u.groups[0]
}

type digestHeap []tuple.Digest

func (h digestHeap) Len() int           { return len(h) }
func (h digestHeap) Less(i, j int) bool { return bytes.Compare(h[i][:], h[j][:]) < 0 }
func (h digestHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *digestHeap) Push(d any)        { *h = append(*h, d.(tuple.Digest)) }

// Pop gives nothing back, since no caller wants it.
func (h *digestHeap) Pop() any {
	*h = (*h)[:len(*h)-1]
	return nil
}
