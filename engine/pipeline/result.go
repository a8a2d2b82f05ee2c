package pipeline

import (
	"context"
	"crypto/rand"
	"errors"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"braid/column"
	"braid/connectors"
	"braid/engine/connect"
	"braid/planner/plan"
	"braid/storage"
)

// result merges the rows that all tasks give one target into few blocks, and seals them into
// its queue. It is safe for concurrent use, and compresses outside its lock.
type result struct {
	env       *env
	to        connect.Destination
	batchRows int
	// wholeEpochs is set where an epoch has whole transactions of a database. A block that is full
	// then ends the epoch, but stays open for the rest of its rows.
	wholeEpochs bool
	// abort cuts a round short.
	abort context.Context
	// sink gives nil until the target has been reached.
	sink func() connectors.Sink
	// connect, if set, waits for the target at the first row.
	connect func(context.Context) error
	// unsent has, by token, the plain size of each block that this run has sealed and not yet tried to send.
	unsent sync.Map

	mu      sync.Mutex
	filling *blockBuffer
	spare   []*blockBuffer
	// wanted is what remains of the query's LIMIT, and surplus the rows past it.
	wanted  int64
	surplus atomic.Int64
	// mended counts what encoders have mended, until a flow takes it.
	mended column.MendCounts
	// filled is set once a block has filled up in this epoch.
	filled bool
	// fullness is the open block's share of a full one, as of the last round.
	fullness float64
	// largest is the size of the largest block that the spares have held, and neededAt
	// when a block last came near that.
	largest  int
	neededAt time.Time
}

const spareLife = 10 * time.Second

type blockBuffer struct {
	connectors.Encoder
	unencoded bool
	sealed    []byte
}

func newResult(e *env, to connect.Destination) *result {
	r := &result{env: e, to: to, batchRows: e.Plan.Options.BatchRows, abort: context.Background(), wanted: math.MaxInt64}
	r.wholeEpochs = slices.ContainsFunc(e.Plan.Sources, func(s plan.Source) bool { return s.Origin.Logged })
	if e.Plan.Limit != nil {
		r.wanted = *e.Plan.Limit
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
		if err := r.connect(r.abort); err != nil {
			return err
		}
	}
	for from := 0; from < rows.Rows; {
		var full *blockBuffer
		from, full = r.fill(rows, from, reject)
		if full == nil {
			continue
		}
		if err := r.seal(full); err != nil {
			return err
		}
		if err := (diskGuard{r.env}).checkFlood(); err != nil {
			return err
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
		r.filling = r.emptyBuffer()
	}
	mostRows, mostBytes := r.batchRows, r.blockBytes()
	if r.wholeEpochs {
		mostRows, mostBytes = max(mostRows, mostRowsOfEpoch), mostBytes*blocksOfEpoch
	}
	before := r.filling.Rows()
	next = from + int(min(int64(rows.Rows-from), int64(mostRows-before), r.wanted))
	r.filling.Append(rows, from, next, reject)
	if m, mends := r.filling.Encoder.(column.Mender); mends {
		m.DrainMends(&r.mended)
	}
	r.wanted -= int64(r.filling.Rows() - before)
	r.filled = r.filled || r.filling.Rows() >= r.batchRows || r.filling.Size() >= r.blockBytes()
	if r.filling.Rows() >= mostRows || r.filling.Size() >= mostBytes {
		full, r.filling = r.filling, nil
	}
	return next, full
}

// endRound reports whether another round like this one would overfill the open block. The rows
// past its end would be an insert of their own. No task may be running.
func (r *result) endRound() (nearlyFull bool) {
	if r.filling == nil || r.wholeEpochs {
		return false
	}
	before := r.fullness
	r.fullness = max(float64(r.filling.Rows())/float64(r.batchRows), float64(r.filling.Size())/float64(r.blockBytes()))
	// An epoch for each round would save no insert.
	return before > 0 && 2*r.fullness-before > 1
}

// A block that stays open for its whole epoch is sealed anyway at so many rows, or times its usual size.
const mostRowsOfEpoch, blocksOfEpoch = 1_000_000, 4

func (r *result) blockBytes() int { return r.env.Config.Memory.blockBytes(len(r.env.Plan.Outputs)) }

func (r *result) emptyBuffer() (b *blockBuffer) {
	if last := len(r.spare) - 1; last >= 0 {
		b, r.spare = r.spare[last], r.spare[:last]
		return b
	} else if sink := r.sink(); sink != nil {
		return &blockBuffer{Encoder: sink.NewEncoder()}
	}
	return &blockBuffer{Encoder: &unencoder{columns: r.to.Columns}, unencoded: true}
}

// takeMends counts what the encoder of an unencoded block has mended.
func (r *result) takeMends(encoder connectors.Encoder) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if m, mends := encoder.(column.Mender); mends {
		m.DrainMends(&r.mended)
	}
}

// DrainMends implements column.Mender.
func (r *result) DrainMends(into *column.MendCounts) {
	r.mu.Lock()
	defer r.mu.Unlock()
	into.Add(r.mended)
	clear(r.mended)
}

// endEpoch seals the open block. No task may be running.
func (r *result) endEpoch() error {
	r.filled, r.fullness = false, 0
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
	b.sealed, err = b.Seal(b.sealed[:0])
	if err != nil {
		return err
	}
	token := rand.Text()
	r.unsent.Store(token, size)
	err = r.env.state.AddBlock(storage.Block{Queue: QueueOf(r.to), Token: token, Rows: rows, Data: b.sealed, Unencoded: b.unencoded})
	r.mu.Lock()
	defer r.mu.Unlock()
	if !b.unencoded {
		r.spare = append(r.spare, b)
	}
	if size >= r.largest/8 {
		r.largest, r.neededAt = max(r.largest, size), time.Now()
	}
	return err
}
