// Package planner resolves names, checks types and turns a query into a Plan:
// plain data, with no connections or buffers, that prints itself.
package planner

import (
	"time"

	"braid/column"
)

// Plan is everything needed to run one query. It holds no secret.
//
// Rows start at Sources and pass through Stages, which hold state and are split
// into shards by key. A Flow is the stateless stretch that leads into a stage or
// to the target.
type Plan struct {
	// Name is the pipeline's, or empty for a bare query.
	Name string
	// Sources lists each stream or table once, however many flows read it.
	Sources []Source
	// Stages are in the order of the data: a stage reads only earlier ones, and
	// exactly one flow reads each.
	Stages []Stage
	Output Flow
	Target Target
	// Changing is set where the result is changes: Output then ends in ChangeFields.
	Changing bool `json:",omitempty"`
	// Limit ends a bare query after that many rows.
	Limit   *int64 `json:",omitempty"`
	Options Options
}

// Source is a stream or table as one plan reads it.
type Source struct {
	Name string
	// Exactly one of Kafka, File and DeadLetters is set.
	Kafka *KafkaSource `json:",omitempty"`
	File  *FileSource  `json:",omitempty"`
	// DeadLetters is braid.dead_letters, whose Fields are among DeadLetterFields.
	DeadLetters bool `json:",omitempty"`
	Format      Format
	// Fields are the columns that the plan needs. Those that Derived does not list
	// are decoded from each record, and nothing else is.
	Fields []column.Field
	// Derived is in the order in which its columns are to be filled.
	Derived []Derived `json:",omitempty"`
	Time    Time
	// FailOnError stops the pipeline at a record that would be a dead letter.
	FailOnError bool `json:",omitempty"`
	// Table is set for a table. Its flows then see one more column after Fields:
	// a BOOLEAN, never NULL, that says whether the record deletes its key.
	Table *Table `json:",omitempty"`
}

// Format is how a source's records are encoded.
type Format struct {
	// Name is json, csv, avro or protobuf.
	Name string
	// Debezium is envelope = 'debezium', and SkipTruncates on_truncate = 'skip'.
	Debezium      bool `json:",omitempty"`
	SkipTruncates bool `json:",omitempty"`
	// Proto is a .proto file to use in place of the registry, and Message a type in it.
	Proto   *FileSource `json:",omitempty"`
	Message string      `json:",omitempty"`
	// These are for CSV, and are found from the file where they are empty. Header is
	// "true" or "false".
	Delimiter, DecimalMark, Header, Encoding string `json:",omitempty"`
	// Columns lists, for CSV, every declared column that is decoded, needed or not,
	// since a record with no header goes by position.
	Columns []column.Field `json:",omitempty"`
}

// Derived is a source's column that is not decoded: metadata, or else computed.
type Derived struct {
	// Field is its index in Source.Fields.
	Field    int
	Metadata Metadata `json:",omitempty"`
	// Value is over Source.Fields, of which it reads only decoded ones and those
	// derived before it.
	Value *Expr `json:",omitempty"`
}

// Metadata is a part of a record beside its value.
type Metadata string

// The metadata columns.
const (
	KeyMetadata       Metadata = "_key"       // STRING
	TopicMetadata     Metadata = "_topic"     // STRING; for a file, its path
	PartitionMetadata Metadata = "_partition" // INT
	OffsetMetadata    Metadata = "_offset"    // BIGINT
	TimestampMetadata Metadata = "_timestamp" // TIMESTAMP(3)
	HeadersMetadata   Metadata = "_headers"   // MAP<STRING,STRING>
)

// DeadLetterFields are the columns of braid.dead_letters. record is NULL where the
// bytes are not UTF-8.
var DeadLetterFields = []column.Field{
	{Name: "pipeline", Type: column.Of(column.String)},
	{Name: "time", Type: column.TimestampOf(3)},
	{Name: "source", Type: column.Of(column.String)},
	{Name: "partition", Type: column.Of(column.Int32)},
	{Name: "offset", Type: column.Of(column.Int64)},
	{Name: "reason", Type: column.Of(column.String)},
	{Name: "record", Type: column.Of(column.String)},
	{Name: "bytes", Type: column.Of(column.Bytes)},
	{Name: "row", Type: column.Of(column.String)},
}

// KafkaSource is a topic.
type KafkaSource struct {
	Connection string
	Topic      string
	Start      Start
	// StartTime goes with AtTime. A partition ends before its first record at or after
	// EndTime, unless that is zero.
	StartTime, EndTime time.Time `json:",omitzero"`
}

// Start is where a pipeline with no state begins to read a topic.
type Start string

// The places to start.
const (
	Earliest  Start = "earliest"
	Latest    Start = "latest"
	Committed Start = "committed"
	AtTime    Start = "time"
)

// FileSource is a file, or a pattern of files.
type FileSource struct {
	// Path is as the user wrote it. A relative one starts from Dir.
	Path string
	Dir  string
	// Refresh is how often a table with no WATERMARK looks for a new file, or zero.
	Refresh time.Duration `json:",omitempty"`
}

// TimeKind says where the rows of a source get their time.
type TimeKind string

// The kinds of time. A table with no WATERMARK is Untimed, and so is a stream
// that declares nothing about time in a plan that needs none.
const (
	Untimed        TimeKind = ""
	ColumnTime     TimeKind = "column"
	RecordTime     TimeKind = "record"
	ProcessingTime TimeKind = "processing"
)

// Time is how a source's rows are timed.
type Time struct {
	Kind TimeKind `json:",omitempty"`
	// Column is the TIMESTAMP in Fields, for ColumnTime.
	Column   int           `json:",omitempty"`
	Disorder time.Duration `json:",omitempty"`
	// IdleTimeout is zero for 'never'.
	IdleTimeout time.Duration `json:",omitempty"`
	// SetLateAside is late = 'dead_letter'.
	SetLateAside bool `json:",omitempty"`
}

// Table is what a table has beyond a stream.
type Table struct {
	// Key lists the primary key's columns in Fields. They are NotNull.
	Key []int
	// DeleteWhen is a condition on Fields, or nil.
	DeleteWhen *Expr `json:",omitempty"`
}

// Flow takes the rows of a source or stage through stateless steps.
type Flow struct {
	// From is an index in Plan.Stages if FromStage is set, else in Plan.Sources.
	From      int
	FromStage bool   `json:",omitempty"`
	Steps     []Step `json:",omitempty"`
	// Columns are what comes out of the last step.
	Columns []column.Field
}

// Step does one of three things. It keeps the rows for which Filter is true; or gives
// a row for each element of the ARRAY Unnest, with the element as one more column; or
// else replaces the columns by Project. A row on which an expression fails is rejected.
type Step struct {
	Filter  *Expr   `json:",omitempty"`
	Unnest  *Expr   `json:",omitempty"`
	Project []*Expr `json:",omitempty"`
}

// Stage is one keyed operator: a Join of two inputs, or a Deduplicate or Changes of
// one. Columns says what it gives.
type Stage struct {
	// ID is unique in the plan and shown to users, as in "join 1".
	ID          string
	Inputs      []Input
	Join        *Join        `json:",omitempty"`
	Deduplicate *Deduplicate `json:",omitempty"`
	// Changes turns a table's records into changes: each takes back the row that its
	// primary key had, and adds the new one. The input's last column flags a delete.
	Changes bool `json:",omitempty"`
}

// Input is one side of a stage.
type Input struct {
	// Name is what the query calls this side.
	Name string
	Flow Flow
	// Key lists the key's columns in Flow.Columns. Both sides of a join have the
	// same types there, so equal keys have equal bytes.
	Key []int
}

// JoinForm says how a join picks the right rows for a left row.
type JoinForm string

// The forms of join.
const (
	// WindowJoin gives every pair from Back before a left row to Ahead after it.
	WindowJoin JoinForm = "window"
	// TumblingJoin gives every pair in one window of length Ahead.
	TumblingJoin JoinForm = "tumbling"
	// LatestJoin takes the newest right row up to Back before a left row, else
	// the first up to Ahead after it.
	LatestJoin JoinForm = "latest"
	// VersionedJoin takes the version of a table in force at the left row's
	// time, else the first up to Ahead after it.
	VersionedJoin JoinForm = "versioned"
	// CurrentJoin takes a table's current row, and waits Ahead for a missing one.
	CurrentJoin JoinForm = "current"
	// TableJoin keeps the join of two tables current. Its inputs are changes, whose
	// last columns are _row and _deleted.
	TableJoin JoinForm = "table"
	// DestinationJoin pairs nothing: it passes on the records of two tables for the target
	// to pair. Each input's Key is its primary key, and its last column flags a delete.
	DestinationJoin JoinForm = "destination"
)

// Join pairs the rows of two inputs that have equal keys.
type Join struct {
	// KeepLeft and KeepRight say which sides are padded when they have no pair.
	KeepLeft, KeepRight bool
	Form                JoinForm
	Back, Ahead         time.Duration
	// Condition is what a pair must also meet, over the stage's columns, or nil.
	Condition *Expr `json:",omitempty"`
	// Deleted is, for a table, the right input's column that flags a delete.
	Deleted int `json:",omitempty"`
	// TTL is how long a table's row lasts, or zero for ever.
	TTL time.Duration `json:",omitempty"`
}

// Deduplicate drops a row when one that was kept has its key and a time within
// Within of it.
type Deduplicate struct {
	Within time.Duration
}

// TargetKind says where a result goes.
type TargetKind string

// The kinds of target.
const (
	Stdout     TargetKind = "stdout"
	Discard    TargetKind = "discard"
	ClickHouse TargetKind = "clickhouse"
	Kafka      TargetKind = "kafka"
)

// Target is where a result goes. A bare query's is Stdout.
type Target struct {
	Kind       TargetKind
	Connection string `json:",omitempty"`
	// Database is empty for the connection's own.
	Database string `json:",omitempty"`
	Table    string `json:",omitempty"`
	// OrderBy names the result's column that carries the rows' event time, if
	// one does. A table that braid creates is sorted by it.
	OrderBy string `json:",omitempty"`
	// Create holds the options for a table that braid creates.
	Create TableOptions `json:",omitzero"`
	// Sides is set under state = 'destination'. Table then names the view.
	Sides *Sides `json:",omitempty"`

	// Topic is a Kafka target's, and Key lists the result's columns that make a
	// record's key.
	Topic string `json:",omitempty"`
	Key   []int  `json:",omitempty"`
}

// TableOptions are expressions in ClickHouse's own SQL, as the user wrote them.
type TableOptions struct {
	OrderBy, PartitionBy, TTL string `json:",omitempty"`
}

// Options are a pipeline's WITH list, with the defaults filled in.
type Options struct {
	BatchRows     int
	FlushInterval time.Duration
	AtLeastOnce   bool `json:",omitempty"`
	Shards        int
	Group         string
	// MaxState is the size past which the pipeline fails or, with EvictState, drops its
	// oldest rows. It is zero for no limit.
	MaxState   int64 `json:",omitempty"`
	EvictState bool  `json:",omitempty"`
	// MaxErrorRate is the share of recent records that may be rejected, or zero for any.
	MaxErrorRate float64 `json:",omitempty"`
	// MaxDeadLetterBytes is the size past which the oldest letters are dropped.
	MaxDeadLetterBytes int64 `json:",omitempty"`
	// DeadLetters is a ClickHouse or Kafka target that gets a copy of each letter.
	DeadLetters *Target `json:",omitempty"`
}

// Op says what an Expr does: one of the constants below, or the name of an
// operator or function.
type Op string

// The leaves of an expression.
const (
	OpColumn  Op = "column"
	OpLiteral Op = "literal"
	OpNull    Op = "null"
)

// Expr is a typed expression, in which every conversion is spelled out.
type Expr struct {
	Op   Op
	Type column.Type
	Args []*Expr `json:",omitempty"`
	// Column is the input column that an OpColumn reads, and Name what to call it.
	Column int    `json:",omitempty"`
	Name   string `json:",omitempty"`
	// Text is an OpLiteral's value, as column.Vector.AppendText reads it.
	Text string `json:",omitempty"`
}
