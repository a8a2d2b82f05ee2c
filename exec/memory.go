package exec

import (
	"slices"
	"sync"
)

// Budget is the memory that all the dataflows of a process may keep state in. It is safe
// for concurrent use.
type Budget struct {
	limit int

	mu           sync.Mutex
	used, shares int
}

// NewBudget returns a budget of so many bytes.
func NewBudget(limit int) *Budget { return &Budget{limit: limit} }

// Share is one dataflow's part of a budget: an equal part, and whatever the others leave
// unused. One that has borrowed gives back at its next commit.
type Share struct {
	budget *Budget
	used   int
}

// Join returns a new share, which must be closed.
func (b *Budget) Join() *Share {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.shares++
	return &Share{budget: b}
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

// holder is whatever keeps state in memory that it can do without.
type holder interface {
	// size is the memory that it takes.
	size() int
	// shrink follows every commit, and gives up memory until about limit bytes are left.
	shrink(limit int)
}

// holders share a limit. The largest give way first, so that the small side of a join
// stays in memory however large the other is.
type holders []holder

func (all holders) size() (size int) {
	for _, h := range all {
		size += h.size()
	}
	return size
}

func (all holders) shrink(limit int) {
	level := all.level(limit)
	for _, h := range all {
		h.shrink(level)
	}
}

// level gives the size to which the larger ones must be cut for all to fit a limit.
func (all holders) level(limit int) int {
	sizes := make([]int, 0, 32)
	for _, h := range all {
		sizes = append(sizes, h.size())
	}
	slices.Sort(sizes)
	for i, size := range sizes {
		if left := len(sizes) - i; size*left > limit || left == 1 {
			return limit / left
		}
		limit -= size
	}
	return limit
}

func (d *Dataflow) holders() (all holders) {
	for _, st := range d.stages {
		for _, s := range st.shards {
			if h, holds := s.operator.(holder); holds {
				all = append(all, h)
			}
		}
	}
	for _, s := range d.sources {
		for _, p := range s.partitions {
			if p.past != nil {
				all = append(all, p.past.table)
			}
		}
	}
	return all
}

// allowance records the memory that the state takes, and returns what it may take. Changes
// to tables pass through each stage only as the epoch ends, which needs room of its own.
func (d *Dataflow) allowance(size int) int {
	allowed := d.config.Memory.use(size)
	if d.plan.OverTables() {
		return allowed / 2
	}
	return allowed
}

// shardMemory is what a shard can count on as it opens.
func (d *Dataflow) shardMemory() int {
	return d.config.Memory.use(0) / (len(d.stages) * d.shardCount())
}

// NeedsCommit reports whether the state has outgrown its memory. Only what is committed
// can leave.
func (d *Dataflow) NeedsCommit() bool {
	size := d.holders().size()
	allowed := d.allowance(size)
	// What could not be shrunk at the last commit is no reason for another.
	const leastGrowth = 256 << 10
	return size > allowed && (d.shrunkTo < allowed || size > d.shrunkTo+leastGrowth)
}

// shrink leaves room to grow, so that rows turn cold many at a time.
func (d *Dataflow) shrink() error {
	all := d.holders()
	size := all.size()
	limit := d.allowance(size)
	if size > limit/8*7 {
		limit, d.shortOfMemory = limit/3*2, true
	}
	level := all.level(limit)
	err := ForEach(d.config.Workers, len(all), func(_, i int) error {
		all[i].shrink(level)
		return nil
	})
	d.shrunkTo = all.size()
	d.config.Memory.use(d.shrunkTo)
	return err
}
