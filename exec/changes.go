package exec

import "sync"

// versions numbers the changes of a result, in the order in which it takes them.
type versions struct {
	mu   sync.Mutex
	last int64
}

// settler is an operator that gathers an epoch's changes, and acts on their sum.
type settler interface {
	// settle writes the net change since the last commit. A commit follows.
	settle() error
}

// Settle writes the net change that the epoch has made to a changing result, with
// versions above floor. It goes straight before Commit.
func (d *Dataflow) Settle(floor int64) error {
	stored := &d.stages[len(d.stages)-1].shards[0].summary.Version
	d.versions.last = max(*stored, floor)
	for _, st := range d.stages {
		err := ForEach(d.config.Workers, len(st.shards), func(_, i int) error {
			if err := st.shards[i].operator.(settler).settle(); err != nil {
				return err
			}
			return st.shards[i].flush()
		})
		if err != nil {
			return err
		}
	}
	*stored = d.versions.last
	return nil
}
