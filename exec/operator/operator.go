// Package operator is the contract between a dataflow and its keyed operators. Each operator is
// a folder here, is built from an Env alone, and has a line in exec/operators.go.
package operator

import (
	"braid/column"
	"braid/exec/state"
	"braid/exec/timing"
	"braid/exec/tuple"
)

// Operator is the keyed logic of one shard. It takes no locks and reads no clock. It appends its
// rows to Env.Out, which is passed on after each Advance and Flush, if not before.
//
// What the plan alone can say of an operator is asked of plan.Operator.
type Operator interface {
	// Push takes some rows of a batch from one input. hashes has the hash of the key of every row
	// of the batch. The batch is the caller's, and is stale once Push returns.
	Push(input int, batch *column.Batch, rows []int32, hashes []uint64) error

	// HoldBack goes before Advance, and may lower the progress of an input that has to wait for another.
	HoldBack(inputs []timing.Progress)
	// Advance writes and frees what time has passed.
	Advance(inputs []timing.Progress) error
	// OutputTime is the lowest time of a row that it may still write, once its first and its
	// last input have passed the given times.
	OutputTime(first, last int64) int64
	// Affects gives the times of the rows that it may write otherwise, if an input lacks rows of a range of time.
	Affects(input int, from, to int64) (int64, int64)
	// NeedsThrough reports whether it takes rows in the order of their records, for which a
	// cluster must keep Env.Through.
	NeedsThrough() bool

	// Buffered is the number of rows that wait for Flush.
	Buffered() int
	// Flush ends a mini-batch: it writes the net change since the last Flush. Save follows.
	Flush() error

	// DeleteLost deletes the keys of a table whose tombstones were compacted away unread.
	DeleteLost(Lost) error
	// Retry writes the row of a dead letter that it made with Env.RejectForRetry.
	Retry(values []byte) error

	// Save adds its changes, all but its summary, to the writes of Env.Store. A commit
	// follows, or in the middle of an epoch a WriteAhead, and then Shrink.
	Save() error
	// Evict removes a share of its state's bytes, the oldest first, and writes what those rows still owe.
	Evict(share float64) error
	// Report adds its counts to those of its stage.
	Report(*Stats)
	state.Holder
}

// Changing is an operator whose rows are changes. Its Flush calls Env.BeginKey.
type Changing interface {
	Operator
	// Replay writes the rows that its state makes, as if they had just been added. It goes through
	// the keys from *next on while more returns true, moves *next past them, and reports whether
	// none is left.
	Replay(next *tuple.Digest, more func() bool) (done bool, err error)
}

// Router picks the shards for one input of an operator whose rows meet by more than equal keys.
// Its Push gets no hashes.
type Router interface {
	// Route appends each row of a batch to the list of one shard or more.
	Route(batch *column.Batch, shards [][]int32)
}

// Lost describes the records that a table's topic no longer has.
type Lost struct {
	// Since is the earliest time of a tombstone that may have been missed.
	Since int64
	Has   func(origin, offset int64) bool
}

// HasRow reports whether a stored version is a row whose key's last record is lost.
func (l Lost) HasRow(v state.Version) bool {
	return !v.Deleted() && l.Has(v.Order().Origin, v.LastOffset())
}
