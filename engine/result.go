package engine

import (
	"context"
	"crypto/rand"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"braid/column"
	"braid/connectors"
	"braid/planner"
	"braid/storage"
)

// result merges the rows of all tasks into few blocks, and seals them into the
// outbox. It is safe for concurrent use, and compresses outside its lock.
type result struct {
	to destination
	// sink and abort are set before the first row.
	abort     context.Context
	sink      connectors.Sink
	state     *storage.Pipeline
	batchRows int
	memory    *memory
	// connect, if set, opens the sink at the first row instead.
	connect func() error

	mu      sync.Mutex
	filling *blockBuffer
	spare   []*blockBuffer
	// wanted is what remains of the query's LIMIT, and surplus the rows past it.
	wanted  int64
	surplus atomic.Int64
	// filled is set once a block has filled up in this epoch.
	filled bool
	// largest is the size of the largest block that the spares have held, and neededAt
	// when a block last came near that.
	largest  int
	neededAt time.Time
}

const spareLife = 10 * time.Second

type blockBuffer struct {
	connectors.Encoder
	sealed []byte
}

func newResult(plan *planner.Plan, to destination, state *storage.Pipeline) *result {
	r := &result{to: to, state: state, batchRows: plan.Options.BatchRows, wanted: math.MaxInt64}
	if plan.Limit != nil {
		r.wanted = *plan.Limit
	}
	return r
}

// errFarPastLimit cuts short the round of a hot key, whose pairs nobody wants.
var errFarPastLimit = errors.New("far past the LIMIT")

const maxSurplus = 1 << 20

// Append implements exec.Result.
func (r *result) Append(rows *column.Batch, reject func(row int, reason error)) error {
	switch {
	case r.abort.Err() != nil:
		return context.Cause(r.abort)
	case r.surplus.Load() > maxSurplus:
		return errFarPastLimit
	case r.connect != nil:
		if err := r.connect(); err != nil {
			return err
		}
	}
	for from := 0; from < rows.Rows; {
		var full *blockBuffer
		if from, full = r.fill(rows, from, reject); full != nil {
			if err := r.seal(full); err != nil {
				return err
			}
		}
	}
	return nil
}

// fill adds rows to the open block until they end or it is full.
func (r *result) fill(rows *column.Batch, from int, reject func(int, error)) (next int, full *blockBuffer) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.wanted == 0 {
		r.surplus.Add(int64(rows.Rows - from))
		return rows.Rows, nil
	}
	if r.filling == nil {
		if last := len(r.spare) - 1; last >= 0 {
			r.filling, r.spare = r.spare[last], r.spare[:last]
		} else {
			r.filling = &blockBuffer{Encoder: r.sink.NewEncoder()}
		}
	}
	before := r.filling.Rows()
	next = from + int(min(int64(rows.Rows-from), int64(r.batchRows-before), r.wanted))
	r.filling.Append(rows, from, next, reject)
	r.wanted -= int64(r.filling.Rows() - before)
	if r.filling.Rows() >= r.batchRows || r.filling.Size() >= r.memory.blockBytes() {
		full, r.filling, r.filled = r.filling, nil, true
	}
	return next, full
}

// endEpoch seals the open block. No task may be running.
func (r *result) endEpoch() error {
	r.filled = false
	// A backlog leaves buffers that a quiet pipeline has no use for.
	if r.largest > 0 && time.Since(r.neededAt) > spareLife {
		defer func() { r.spare, r.largest = nil, 0 }()
	}
	open := r.filling
	if open == nil || open.Rows() == 0 {
		return nil
	}
	r.filling = nil
	return r.seal(open)
}

// seal draws the block's token. It is random, and not made from the epoch, because
// ClickHouse would take the blocks of a fresh or restored state for repeats.
func (r *result) seal(b *blockBuffer) (err error) {
	rows, size := b.Rows(), b.Size()
	if b.sealed, err = b.Seal(b.sealed[:0]); err != nil {
		return err
	}
	err = r.state.AddBlock(storage.Block{Token: rand.Text(), Rows: rows, Data: b.sealed, Letters: r.to.letters})
	r.mu.Lock()
	defer r.mu.Unlock()
	r.spare = append(r.spare, b)
	if size >= r.largest/8 {
		r.largest, r.neededAt = max(r.largest, size), time.Now()
	}
	return err
}
