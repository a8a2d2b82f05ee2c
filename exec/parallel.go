package exec

import (
	"fmt"
	"runtime/debug"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// ForEach calls do for each number below count, on at most the given number of
// goroutines, and tells it which of those it is on. With one worker the calls are
// in order, on the caller's goroutine. It stops at the first error.
func ForEach(workers, count int, do func(worker, i int) error) error {
	var next atomic.Int64
	work := func(worker int) (err error) {
		defer Contain(&err)
		for i := int(next.Add(1)) - 1; i < count; i = int(next.Add(1)) - 1 {
			if err := do(worker, i); err != nil {
				next.Store(int64(count))
				return err
			}
		}
		return nil
	}
	if min(workers, count) <= 1 {
		return work(0)
	}
	var group errgroup.Group
	for worker := range min(workers, count) {
		group.Go(func() error { return work(worker) })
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
