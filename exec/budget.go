package exec

import "sync"

// Budget is the memory that all the dataflows of a process may keep state in. It is safe
// for concurrent use.
type Budget struct {
	limit int
	// LeastHeadroom is what stages may give each other at once, however small the budget. Tests lower it.
	LeastHeadroom int

	mu           sync.Mutex
	used, shares int
}

// Join returns a new share, which must be closed.
func (b *Budget) Join() *Share {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.shares++
	return &Share{budget: b}
}

// NewBudget returns a budget of so many bytes.
func NewBudget(limit int) *Budget { return &Budget{limit: limit, LeastHeadroom: 4 << 20} }

// Share is one dataflow's part of a budget: an equal part, and whatever the others leave
// unused. One that has borrowed gives back at its next commit.
type Share struct {
	budget *Budget
	used   int
}

// Close gives the share's memory back.
func (s *Share) Close() {
	b := s.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used, b.shares, s.used = b.used-s.used, b.shares-1, 0
}

// use records how much is used, and returns how much may be.
func (s *Share) use(bytes int) (allowed int) {
	b := s.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	b.used, s.used = b.used-s.used+bytes, bytes
	return max(b.limit/b.shares, b.limit-(b.used-bytes))
}
