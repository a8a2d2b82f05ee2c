package exec

import (
	"fmt"
	"runtime/debug"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// ForEach is that of a Pool with no patience.
func ForEach(workers, count int, do func(worker, i int) error) error {
	return Pool{Workers: workers}.ForEach(count, do)
}

// Pool spreads work over goroutines.
type Pool struct {
	// Workers is the most that work at once.
	Workers int
	// Patience is how long the caller works alone before it starts the others. Waking a core, and
	// moving state into its cache, costs more than a small job does.
	Patience time.Duration
}

// ForEach calls do for each number below count, and tells it which worker it is on. With one
// worker the calls are in order, on the caller's goroutine. It stops at the first error.
func (p Pool) ForEach(count int, do func(worker, i int) error) error {
	var next atomic.Int64
	work := func(worker int, goesOn func() bool) (err error) {
		defer Contain(&err)
		for goesOn() {
			i := int(next.Add(1)) - 1
			if i >= count {
				break
			} else if err := do(worker, i); err != nil {
				next.Store(int64(count))
				return err
			}
		}
		return nil
	}
	always := func() bool { return true }
	if min(p.Workers, count) <= 1 {
		return work(0, always)
	}
	start := time.Now()
	if err := work(0, func() bool { return time.Since(start) < p.Patience }); err != nil {
		return err
	}
	var group errgroup.Group
	for worker := range min(p.Workers, count-int(next.Load())) {
		group.Go(func() error { return work(worker, always) })
	}
	return group.Wait()
}

// Contain is deferred to turn a panic into an error, so that a fault in braid stops
// the one pipeline that met it. Nothing uncommitted outlives that pipeline.
func Contain(err *error) {
	if fault := recover(); fault != nil {
		*err = fmt.Errorf("a fault in braid, which we would like to hear of: %v\n%s", fault, debug.Stack())
	}
}
