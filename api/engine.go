package api

import (
	"context"
	"io"
	"time"

	"github.com/dustin/go-humanize/english"
)

// Engine is an engine in this process, or a Client of one in another. It is safe
// for concurrent use. An error that the caller can act on is an *Error.
type Engine interface {
	// Execute checks a whole script, and applies its definitions and commands
	// entirely or not at all. It then runs the statements that only read, in
	// order. A query on a topic runs until its LIMIT or until ctx ends, which is
	// no error. An error from out ends the script, and is returned.
	Execute(ctx context.Context, script Script, out Output) error

	// Plan says what applying a project would do, and changes nothing.
	Plan(ctx context.Context, project Project) (Plan, error)
	// Apply carries out a project's plan entirely or not at all, if that is still the
	// one that was approved, and returns it.
	Apply(ctx context.Context, project Project, approval Approval) (Plan, error)

	// Pipelines returns the stored pipelines by name, without their Detail.
	Pipelines(ctx context.Context) ([]Pipeline, error)
	// Pipeline returns one stored pipeline, with its Detail.
	Pipeline(ctx context.Context, name string) (Pipeline, error)
	// Control pauses, resumes or drops a pipeline, as the statement would.
	Control(ctx context.Context, name string, action Action) (Change, error)
	// DeadLetters returns a page of a pipeline's letters, and DeadLetterGroups counts them by reason.
	DeadLetters(ctx context.Context, name string, query LetterQuery) (DeadLetterList, error)
	DeadLetterGroups(ctx context.Context, name string) (LetterGroups, error)

	// Catalog returns what has been defined.
	Catalog(ctx context.Context) (Catalog, error)
	// Topics lists those of a Kafka connection, and Sample returns a few recent
	// records of one of them without waiting for more.
	Topics(ctx context.Context, connection string) ([]Topic, error)
	Sample(ctx context.Context, connection, topic string, limit int) ([]Record, error)
	// Tables lists those of a ClickHouse connection.
	Tables(ctx context.Context, connection string) ([]Table, error)

	// Backup writes the state folder as of one moment, as an archive, while pipelines
	// go on. An archive that an error cuts short fails its own checks.
	Backup(ctx context.Context, to io.Writer) error
}

// Script is one or more statements.
type Script struct {
	// Name is what errors call the script.
	Name string
	SQL  string
	// Dir is where relative paths start. A server goes by its own folder of files.
	Dir string
	// Preview applies nothing: the definitions last only for the script's own
	// queries, and a CREATE PIPELINE runs as its query, less the rows that its target would reject.
	Preview bool
}

// Output takes a script's results. Its methods are never called at once, and may
// block: a slow output holds up only its own script.
type Output interface {
	// Change tells what a definition or command did.
	Change(Change) error
	// Begin starts the result of a query, SHOW, DESCRIBE, PRINT or VALIDATE. Rows
	// then gives whole lines, each a JSON object with those columns in order, which
	// go stale when it returns. End follows unless the script fails.
	//
	// A pipeline with several outputs calls Begin for each, and End once for all.
	Begin(columns []Column) error
	// Switch says which of those results the next rows are of, counting from 1. Until
	// then they are of the last that began.
	Switch(result int) error
	Rows(lines []byte) error
	End() error
	// Text is the result of EXPLAIN or SHOW CREATE.
	Text(text string) error
	// Notice is a remark on the script or its running query.
	Notice(Notice) error
}

// Change is what a statement did to one object.
type Change struct {
	// Kind is connection, stream, table, view or pipeline, or else rebuild or repair.
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Result is created, replaced, unchanged, dropped, absent, paused, resumed, reset,
	// retried, purged, started or cancelled.
	Result string `json:"result"`
	// Discarded is what went with the state of a pipeline that was dropped or reset.
	Discarded Discarded `json:"discarded,omitzero"`
}

// Discarded counts what a state held that no target has.
type Discarded struct {
	// OutboxRows is zero without FORCE. WaitingRows were held for a pair, and had none yet.
	OutboxRows  int64 `json:"outbox_rows"`
	WaitingRows int64 `json:"waiting_rows"`
	DeadLetters int64 `json:"dead_letters"`
}

// String is empty if nothing was discarded.
func (d Discarded) String() string {
	var parts []string
	add := func(count int64, noun string) {
		if count > 0 {
			parts = append(parts, english.Plural(int(count), noun, ""))
		}
	}
	add(d.OutboxRows, "undelivered row")
	add(d.WaitingRows, "waiting row")
	add(d.DeadLetters, "dead letter")
	if parts == nil {
		return ""
	}
	return english.WordSeries(parts, "and") + " went with the state"
}

// Action is something done to a pipeline.
type Action string

// The actions.
const (
	Pause  Action = "pause"
	Resume Action = "resume"
	Drop   Action = "drop"
	// ForceDrop gives up the rows that the target has not taken.
	ForceDrop Action = "force-drop"
)

// Column is a name and a type, as SQL spells it.
type Column struct {
	Name string `json:"name"`
	Type string `json:"type"`
	// Bookkeeping marks _row, _version and _deleted, with which a changing result ends.
	Bookkeeping bool `json:"bookkeeping,omitempty"`
	// Sort is set on the other columns of a changing aggregate or ranking, whose current rows are best shown sorted.
	Sort *Sort `json:"sort,omitempty"`
}

// Sort is a column's part in the order of a result's rows.
type Sort struct {
	// Position is 1 for the column that counts most.
	Position   int  `json:"position"`
	Descending bool `json:"descending,omitempty"`
	NullsFirst bool `json:"nulls_first,omitempty"`
}

// Catalog lists the definitions by name.
type Catalog struct {
	Connections []Connection `json:"connections"`
	Relations   []Relation   `json:"relations"`
	Pipelines   []string     `json:"pipelines"`
}

// Connection is a way to Kafka, ClickHouse or PostgreSQL. Its address holds no password.
type Connection struct {
	Name string `json:"name"`
	// System is kafka, clickhouse or postgres.
	System  string `json:"system"`
	Address string `json:"address"`
}

// Relation is something that FROM can name.
type Relation struct {
	Name string `json:"name"`
	// Kind is stream, table or view.
	Kind    string   `json:"kind"`
	Columns []Column `json:"columns"`
	// Reads is a source's topic, table, query or path, and Connection where that is. A view has neither.
	Connection string   `json:"connection,omitempty"`
	Reads      string   `json:"reads,omitempty"`
	PrimaryKey []string `json:"primary_key,omitempty"`
	// EventTime is the column of its WATERMARK.
	EventTime string `json:"event_time,omitempty"`
}

// Topic is a Kafka topic.
type Topic struct {
	Name       string `json:"name"`
	Partitions int    `json:"partitions"`
}

// Record is a Kafka record. In Key and Value, which are null where it has none,
// bytes that are not UTF-8 are replaced.
type Record struct {
	Partition int32     `json:"partition"`
	Offset    int64     `json:"offset"`
	Timestamp time.Time `json:"timestamp"`
	Key       *string   `json:"key"`
	Value     *string   `json:"value"`
}

// Table is a ClickHouse table, with its columns' types as ClickHouse spells them.
type Table struct {
	Database string   `json:"database"`
	Name     string   `json:"name"`
	Columns  []Column `json:"columns"`
}

// DeadLetter is a record or row that was set aside.
type DeadLetter struct {
	Time   time.Time `json:"time"`
	Source string    `json:"source"`
	// Topic is set where the source has several.
	Topic     string `json:"topic,omitempty"`
	Partition int32  `json:"partition"`
	// Offset is a Kafka offset, or a file's line number.
	Offset int64  `json:"offset"`
	Reason string `json:"reason"`
	// Record is the record as it was read, or where that is not UTF-8, RecordBase64.
	// Truncated says that only its start is given.
	Record       string `json:"record,omitempty"`
	RecordBase64 []byte `json:"record_base64,omitempty"`
	Truncated    bool   `json:"truncated,omitempty"`
	// Row has, as JSON, the values of a row that failed after a join or deduplication.
	Row string `json:"row,omitempty"`
}
