package exec

import (
	"braid/exec/state"
	"braid/storage"
)

// memoryLimit keeps a dataflow's state within its share of the budget, by moving the rest to disk.
type memoryLimit struct {
	dataflow *Dataflow
	// shrunkTo is the memory that the state took after the last commit.
	shrunkTo int
	// isShort is set once state has had to leave memory.
	isShort  bool
	headroom headroom
	loading  storage.Loading
}

func (m *memoryLimit) holders() (all state.Holders) {
	for _, st := range m.dataflow.stages {
		for _, s := range st.shards {
			all = append(all, s.operator)
		}
	}
	for _, s := range m.dataflow.sources {
		for _, p := range s.partitions {
			if h := p.changes.Holder(); h != nil {
				all = append(all, h)
			}
			if p.index.table != nil {
				all = append(all, p.index.table)
			}
		}
	}
	return all
}

// MemoryUsed is what the state takes now, with the writes that wait for a commit.
func (d *Dataflow) MemoryUsed() int {
	size := d.memory.holders().Size()
	for _, st := range d.stages {
		for _, s := range st.shards {
			size += s.env.Store.Unwritten()
		}
	}
	return size
}

// allowance records the memory that the state takes, and returns what it may take. Changes
// to tables pass through each stage only as the epoch ends, which needs room of its own.
func (m *memoryLimit) allowance(size int) int {
	d := m.dataflow
	allowed := d.config.Memory.use(size)
	if d.plan.OverTables() || d.HasChanges() {
		return allowed / 2
	}
	return allowed
}

// perShard is what a shard can count on as it opens.
func (m *memoryLimit) perShard() int {
	d := m.dataflow
	return d.config.Memory.use(0) / (len(d.stages) * d.shardCount())
}

// beginLoading goes before the shards open. A state that fitted the budget is read back whole.
func (m *memoryLimit) beginLoading() {
	const leastPeak = 256 << 10
	d, l := m.dataflow, &m.loading
	l.Limit = m.allowance(0)
	l.Peak = max(l.Limit/4/d.config.Workers, leastPeak)
	// A shard has up to two logs or tables.
	l.Rest = l.Limit / max(1, 2*len(d.stages)*d.shardCount())
}

// renewHeadroom goes between rounds, and takes the memory that the state has.
func (m *memoryLimit) renewHeadroom(size int) {
	m.headroom.renew(m.dataflow, m.dataflow.config.Memory.use(size))
}

// isExceeded reports whether a commit would let memory be freed that is needed.
func (m *memoryLimit) isExceeded() bool {
	size := m.holders().Size()
	allowed := m.allowance(size)
	m.renewHeadroom(size)
	// What could not be shrunk at the last commit is no reason for another.
	const leastGrowth = 256 << 10
	return size > allowed && (m.shrunkTo < allowed || size > m.shrunkTo+leastGrowth)
}

// shrink leaves room to grow, so that rows turn cold many at a time.
func (m *memoryLimit) shrink() error {
	all := m.holders()
	size := all.Size()
	limit := m.allowance(size)
	if size > limit/8*7 {
		limit, m.isShort = limit/3*2, true
	}
	level := all.Level(limit)
	err := ForEach(m.dataflow.config.Workers, len(all), func(_, i int) error {
		all[i].Shrink(level)
		return nil
	})
	m.shrunkTo = all.Size()
	m.renewHeadroom(m.shrunkTo)
	return err
}
