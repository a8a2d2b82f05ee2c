package kafka

import (
	"cmp"
	"time"

	"braid/connectors"
)

// Start says where a pipeline with no stored positions begins to read.
type Start = connectors.Start

// The places to start.
const (
	Earliest  = connectors.Earliest
	Latest    = connectors.Latest
	Committed = connectors.Committed
	AtTime    = connectors.AtTime
)

// Config says what to read, from where, and on whose behalf.
type Config struct {
	Brokers  []string
	Security Security
	Topic    string
	// Selection is set for a source of several topics, and Topic then describes them. Resume and
	// Owns go by the numbers that the source gives their partitions, through Enrol if that is set.
	Selection *Selection
	Enrol     connectors.Enrol
	// Headers asks for each record's headers.
	Headers bool
	// ReadsKeys and FramedValues ask for a schema id in a header to be put before the key or the
	// value, as a registry's framing. ReadsKeys also asks for the headers of a change of key.
	ReadsKeys, FramedValues bool
	// BufferBytes is about the most that the source holds, fetched and decoded. Zero
	// means DefaultBufferBytes. A batch cannot be split, so large ones take it further,
	// as does a share of less than minReplyBytes for each broker.
	BufferBytes int

	// Start applies only where Resume is empty. The zero value means Earliest.
	Start     Start
	StartTime time.Time
	// Rewind starts Latest that many offsets earlier in each partition.
	Rewind int64
	// Resume holds the stored positions, and is empty for a new state. An offset may be Oldest.
	Resume map[int32]connectors.Position
	// Owns, if set, chooses the partitions to read. Nothing is said of the others.
	Owns func(partition int32) bool
	// UntilEnd finishes each partition at the end that Open finds. That lies before any
	// transaction that is open then, unless AwaitOpen is set.
	UntilEnd, AwaitOpen bool
	// EndTime, unless zero, finishes each partition before its first record stamped
	// then or later, or once that time has passed and the partition is drained.
	EndTime time.Time

	// Group is the consumer group that the positions are committed to. With none, they
	// are neither checked nor committed.
	Group string
	// Pipeline is the pipeline's name, for messages.
	Pipeline string
	// StateID and Epoch name the state that Resume comes from and its last commit.
	StateID string
	Epoch   uint64
	// Run, unless empty, tells this run from those of the state's copies.
	Run string
	// MayReread says that the state may have gone back in the topic on purpose.
	MayReread bool

	// Wake is called, from any goroutine, when Poll has more to return. It must
	// not block.
	Wake func()
	// NextFetch, if set, says until when records may gather at the brokers, once all have been fetched.
	NextFetch func(now time.Time) time.Time
	// Warn, if set, is told of each gap that the user has accepted, and of topics that are missing.
	Warn func(message string)
}

// Oldest stands for the offset of the oldest record that a partition holds, from StartTime on
// where that applies.
const Oldest = connectors.Oldest

func (cfg Config) owns(partition int32) bool { return cfg.Owns == nil || cfg.Owns(partition) }

// DefaultBufferBytes is enough to read at full speed.
const DefaultBufferBytes = connectors.DefaultBufferBytes

// stepBytes is the size of a round of replies, and about the most that one Poll decodes.
// The queues hold up to three steps, and the decoder up to one and a half.
func (cfg Config) stepBytes() int {
	return max(cmp.Or(cfg.BufferBytes, DefaultBufferBytes)/9*2, minReplyBytes)
}

// firstStampFrom returns the lowest record timestamp that is not before t.
func firstStampFrom(t time.Time) int64 {
	return max(t.Add(time.Millisecond-time.Nanosecond).UnixMilli(), 0)
}
