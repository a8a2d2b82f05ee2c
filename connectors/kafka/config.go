package kafka

import (
	"time"

	"braid/connectors"
)

// Start says where a pipeline with no stored positions begins to read.
type Start string

const (
	// Earliest begins at the oldest record that each partition holds.
	Earliest Start = "earliest"
	// Latest begins after the last committed record.
	Latest Start = "latest"
	// Committed begins at the offsets of the consumer group.
	Committed Start = "committed"
	// AtTime begins at each partition's first record stamped StartTime or later.
	AtTime Start = "time"
)

// Config says what to read, from where, and on whose behalf.
type Config struct {
	Brokers  []string
	Security Security
	Topic    string
	// Headers asks for each record's headers.
	Headers bool

	// Start applies only where Resume is empty. The zero value means Earliest.
	Start     Start
	StartTime time.Time
	// Rewind starts Latest that many offsets earlier in each partition.
	Rewind int64
	// Resume holds the stored positions, and is empty for a new state.
	Resume map[int32]connectors.Position
	// UntilEnd finishes each partition at the end that Open finds.
	UntilEnd bool
	// EndTime, unless zero, finishes each partition before its first record stamped
	// then or later, or once that time has passed and the partition is drained.
	EndTime time.Time

	// Group is the consumer group that mirrors the positions. With none, they
	// are neither checked nor mirrored.
	Group string
	// Pipeline is the pipeline's name, for messages.
	Pipeline string
	// StateID and Epoch name the state that Resume comes from and its last commit.
	StateID string
	Epoch   uint64

	// Wake is called, from any goroutine, when Poll has more to return. It must
	// not block.
	Wake func()
}

// firstStampFrom returns the lowest record timestamp that is not before t.
func firstStampFrom(t time.Time) int64 {
	return max(t.Add(time.Millisecond-time.Nanosecond).UnixMilli(), 0)
}
