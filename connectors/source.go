package connectors

import (
	"context"

	"braid/column"
)

// Source reads the partitions of one topic or file. One goroutine calls Poll and
// Pause; Acknowledge may be called beside them.
type Source interface {
	// Poll returns what has arrived since the last call, at most one chunk for
	// each partition and a few megabytes in all, and never waits for the
	// network. The chunks and their bytes go stale at the next call.
	//
	// The first call returns a chunk for every partition, with no records, that
	// says where reading starts. A partition that is added later is announced
	// in the same way.
	//
	// A source that returned nothing calls the wake function that it was opened
	// with once there is more. After a retryable error, Poll may be called again.
	Poll() ([]Chunk, error)

	// Pause stops or resumes the reading of a partition. Records that were
	// already on their way may still arrive.
	Pause(partition int32, paused bool)

	// Acknowledge publishes that everything before the positions is safely
	// stored as of an epoch, where the source has a place for that. It is repeated
	// while nothing moves, and fails with ErrFenced once another run has used that place.
	Acknowledge(ctx context.Context, epoch uint64, positions map[int32]Position) error

	Close() error
}

// EndFinder is a Source that can ask where its partitions end now.
type EndFinder interface {
	// FindEnds calls found once, perhaps on another goroutine, with the offset that follows
	// each partition's committed records. It keeps trying until the source is closed.
	FindEnds(found func(ends map[int32]int64))
}

// Chunk is a run of records from one partition, or just news of that partition.
type Chunk struct {
	Partition int32
	Records   []Record
	// Next is where to resume once Records are stored.
	Next Position
	// Lag is the number of records known to follow Next, or an estimate of it.
	Lag int64
	// CaughtUp is set once Next has reached the end found at opening. A refreshed
	// table clears it while it is read again.
	CaughtUp bool
	Supply   Supply
	// Unordered is set for a regular file, which may be sorted in any way.
	Unordered bool
	// Retired is set while the partition's topic is deleted or no longer selected. Joined is set
	// for one of a topic that has appeared since the state began.
	Retired, Joined bool
	// Fields include every column that any of Records has, where the source knows them.
	// It is the same slice until they change.
	Fields []column.Field
}

// Supply says whether a partition may have more records.
type Supply uint8

const (
	// More means that records follow, or may: the partition is behind, out of
	// reach or inside an open transaction.
	More Supply = iota
	// Drained means that the broker has just confirmed that nothing follows
	// Next. A source repeats it about every second for as long as it holds, and
	// reports More when it no longer can.
	Drained
	// Finished means that this run will read nothing more from the partition.
	Finished
)

// Record is one message or line.
type Record struct {
	// Key and Value are nil where the record has none.
	Key, Value []byte
	// Offset is a Kafka offset, or a line number from 1.
	Offset int64
	// Time is the Kafka record's timestamp in Unix milliseconds, or NoTime.
	Time int64
	// Headers is a JSON object of the Kafka headers, where those were asked for or tell
	// of a change of key.
	Headers []byte
	// Fault is set where the source itself could not make a record of Value.
	Fault error
	// Mends says what the source had to mend to make Value.
	Mends column.Mends
}

// NoTime is the Time of a record that carries no timestamp.
const NoTime = -1

// Oldest is the Offset of a Position at the oldest record that a partition holds.
const Oldest = -1

// Position is a place in a partition. It is stored with each commit. Offset means the same for
// every source; the engine hands the other fields back to the connector that set them.
type Position struct {
	// Offset is that of the next record.
	Offset int64
	// LeaderEpoch is that of the last Kafka record read, or -1.
	LeaderEpoch int32 `json:",omitempty"`
	// Byte is where the next line of a file begins.
	Byte int64 `json:",omitempty"`
	// Identity tells the topic or file apart from a later one of the same name.
	Identity string `json:",omitempty"`
	// File is the partition's, where a path names several.
	File string `json:",omitempty"`
	// Topic and Partition say which partition this is, where a source has Several topics.
	Topic     string `json:",omitempty"`
	Partition int32  `json:",omitempty"`
	// Load is, for a refreshed table, when this reading of it began, in Unix
	// milliseconds. It rises with each, and is the Time of that reading's records.
	Load int64 `json:",omitempty"`
	// AsOf is when such a table's rows were last found to be its source's, and Failure is why the
	// attempts since then have failed.
	AsOf    int64  `json:",omitempty"`
	Failure string `json:",omitempty"`
	// Reread asks a Logged table for another snapshot. Its log goes on from here.
	Reread bool `json:",omitempty"`
	// InSnapshot is set while such a table's snapshot is being read, and SnapshotRows counts its rows so far.
	InSnapshot   bool  `json:",omitempty"`
	SnapshotRows int64 `json:",omitempty"`
	// Cursor holds whatever else a connector needs to resume, in a form of its own.
	Cursor string `json:",omitempty"`
}

// Decoder turns records into rows. One goroutine uses it at a time.
//
// An error tells a user what is wrong with the record, and leaves out as it was. One
// that is marked is no fault of the record's: after a retryable one the same record
// is tried again, and a misconfigured one stops the pipeline.
type Decoder interface {
	// Decode appends the rows in value to out, whose columns are the fields that the
	// decoder was made for. A blank value gives no row, and an array of events one
	// for each.
	Decode(value []byte, out *column.Batch) error
}

// SchemaWatch hears of the schemas that a source's records name.
type SchemaWatch struct {
	// Meet gets a schema's columns before a decoder's first record of it, from any goroutine. Its
	// error is the decoder's.
	Meet func(columns []column.Field) error
	// Required says that a record waits for its schema even if it could be read without.
	Required bool
}

// FieldWatcher is a Decoder that notices fields that no record has.
type FieldWatcher interface {
	// Unseen lists the fields that none of the rows so far has had, even as a null.
	Unseen() []UnseenField
}

// UnseenField is a field by its index, and the nearest name that records do have.
type UnseenField struct {
	Field   int
	Nearest string
}
