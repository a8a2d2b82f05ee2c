package connectors

import (
	"context"
	"time"

	"braid/column"
)

// Sink writes a pipeline's result. Rows are encoded into blocks, the engine
// stores each block in its outbox, and only then is it delivered, perhaps more
// than once and by a later process.
type Sink interface {
	// NewEncoder returns an empty encoder. Encoders share nothing that changes,
	// with each other or with Deliver.
	NewEncoder() Encoder

	// Deliver makes one attempt to write a block. It neither changes nor keeps
	// the block's bytes. One goroutine calls it, in the outbox's order.
	Deliver(ctx context.Context, block Block) error

	Close() error
}

// ZonedSink is a Sink whose columns may have time zones.
type ZonedSink interface {
	// Zones gives the zone of each result column's target, or nil for UTC or none.
	Zones() []*time.Location
}

// Merger is a Sink whose blocks can be joined, which spares a slow target some writes.
type Merger interface {
	// Merge returns one block with the rows of several, in their order, or false if it cannot.
	// The goroutine that calls Deliver calls it.
	Merge(blocks []Block) (data []byte, ok bool)
}

// Preparer is a Sink with chores that would otherwise hold up its next block.
type Preparer interface {
	// Prepare is called, by the goroutine that calls Deliver, when no block waits. It leaves
	// any failure for Deliver to meet.
	Prepare(ctx context.Context)
}

// Encoder gathers rows into one block. One goroutine uses it at a time.
type Encoder interface {
	// Append adds rows from to to-1 of a batch whose first columns are the
	// result's. A row that the target cannot hold is left out and passed to
	// reject, once, with its index in the batch.
	Append(rows *column.Batch, from, to int, reject func(row int, reason error))

	// Rows is the number of rows held.
	Rows() int

	// Size is about the number of bytes held.
	Size() int

	// Seal appends the block's bytes to dst and empties the encoder.
	Seal(dst []byte) ([]byte, error)
}

// Block is a sealed run of result rows.
type Block struct {
	// Token is random, and the same on every attempt to deliver the block.
	Token string
	Rows  int
	Data  []byte
	// InDoubt says that an earlier run may have delivered the block.
	InDoubt bool
	// Overruled says that the operator has ordered a block sent that was in doubt, or was
	// withheld as such. InDoubt is then false.
	Overruled bool
	// Number rises with each block of an outbox.
	Number uint64
}
