// Package api is what a client can ask of an engine, and what it is told.
package api

import "time"

// State is what a pipeline is doing.
type State string

// The states of a pipeline.
const (
	// Starting is connecting and loading state.
	Starting State = "starting"
	Running  State = "running"
	// Waiting is held up by something that it will keep trying.
	Waiting State = "waiting"
	// Paused stays so until it is resumed, through restarts too.
	Paused State = "paused"
	// Stopped ended with its engine, and Finished came to the end of its input.
	Stopped  State = "stopped"
	Finished State = "finished"
	Failed   State = "failed"
)

// Pipeline is a pipeline's status. Its counts run from its creation or last reset.
type Pipeline struct {
	Name  string `json:"name"`
	State State  `json:"state"`
	// Reason says why a pipeline is waiting or has failed, and what to do.
	Reason string `json:"reason,omitempty"`
	// WaitingForDisk is set while it reads nothing because the disk is nearly full.
	WaitingForDisk bool `json:"waiting_for_disk,omitempty"`
	// Warnings point at things that run, but may not be what was meant.
	Warnings []string `json:"warnings,omitempty"`

	Sources []Source `json:"sources"`
	Stages  []Stage  `json:"stages"`
	Target  Target   `json:"target"`

	// DeadLetters counts those that are kept. The total also has those that were
	// retried, purged, or dropped by the size limit.
	DeadLettersTotal   int64 `json:"dead_letters_total"`
	DeadLetters        int64 `json:"dead_letters"`
	DeadLettersDropped int64 `json:"dead_letters_dropped"`
	// StateRows and StateBytes are what the stages hold, in memory or on disk, before
	// compression.
	StateRows  int64 `json:"state_rows"`
	StateBytes int64 `json:"state_bytes"`

	Latency Latency `json:"latency"`

	// The rest is set only in a cluster, where the counts above are of all workers. Slots is
	// the number that they share, and Workers says who owns what.
	Slots   int      `json:"slots,omitempty"`
	Workers []Worker `json:"workers,omitempty"`
	// ShuffleRows counts those that have been read, and wait in Kafka for their stage's worker.
	ShuffleRows int64 `json:"shuffle_rows,omitempty"`
	// Share is the answering worker's part, for its metrics: its state, what its slots hold
	// now, and the rows that it has handled itself since it started the pipeline.
	Share *Pipeline `json:"-"`

	*Detail
}

// Detail is what does not change while a pipeline runs, and its graph.
type Detail struct {
	// SQL is the statement that created the pipeline, and Plan what EXPLAIN prints.
	SQL  string `json:"sql"`
	Plan string `json:"plan"`
	// Graph lists each node after its inputs, so the target is last.
	Graph []Node `json:"graph"`
}

// Node is a source, a stage or the target.
type Node struct {
	ID string `json:"id"`
	// Kind is stream, table, join, deduplicate, changes or target.
	Kind  string `json:"kind"`
	Title string `json:"title"`
	// Details are a few short lines, such as the topic or the window.
	Details []string `json:"details"`
	Inputs  []Edge   `json:"inputs"`
}

// Edge leads into a node, and counts the rows that have come along it.
type Edge struct {
	From string `json:"from"`
	Rows int64  `json:"rows"`
	// Label names the side of a join, and any filter on the way.
	Label string `json:"label,omitempty"`
}

// Latency is a histogram, since the pipeline last started, with one observation for
// each delivered epoch that read Kafka records: the seconds from the timestamp of
// its oldest record until the target had all its rows.
type Latency struct {
	Last  float64 `json:"last_seconds"`
	Count uint64  `json:"count"`
	Sum   float64 `json:"sum_seconds"`
	// Buckets counts the observations at or under each of LatencyBounds.
	Buckets [len(LatencyBounds)]uint64 `json:"buckets"`
}

// LatencyBounds are in seconds.
var LatencyBounds = [...]float64{0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 3600}

// Source is the status of a stream or table in a pipeline.
type Source struct {
	Name string `json:"name"`
	// Tallies has one for each place where the query reads the source.
	Tallies []Tally `json:"tallies"`
	Read    int64   `json:"read"`
	Late    int64   `json:"late"`
	Lag     int64   `json:"lag"`
	// Watermark is zero until every partition has one. HeldBackBy is the partition
	// with the lowest, in a source that has event time.
	Watermark  time.Time   `json:"watermark,omitzero"`
	HeldBackBy *int32      `json:"held_back_by,omitempty"`
	Partitions []Partition `json:"partitions"`
}

// Partition is the status of a source's partition.
type Partition struct {
	ID        int32     `json:"id"`
	Watermark time.Time `json:"watermark,omitzero"`
	Lag       int64     `json:"lag"`
	Idle      bool      `json:"idle"`
	Paused    bool      `json:"paused"`
	// Worker is its owner, in a cluster.
	Worker string `json:"worker,omitempty"`
}

// Tally follows the rows of a source or join as far as the next join or the target:
// In + Unnested + Retracted = Passed + Filtered + Duplicate + Rejected + Skipped + Waiting.
type Tally struct {
	In        int64 `json:"in"`
	Passed    int64 `json:"passed"`
	Filtered  int64 `json:"filtered"`
	Duplicate int64 `json:"duplicate"`
	Rejected  int64 `json:"rejected"`
	Skipped   int64 `json:"skipped"`
	// Unnested counts the rows that UNNEST has added.
	Unnested int64 `json:"unnested,omitempty"`
	// Retracted counts the old rows that a table's updates have taken back.
	Retracted int64 `json:"retracted,omitempty"`
	// Waiting counts the rows of a join that a deduplication has yet to decide on, and
	// a table's records that wait for the end of their epoch.
	Waiting int64 `json:"waiting,omitempty"`
	// To is the name under which the rows enter that join, or empty.
	To string `json:"to,omitempty"`
}

// Stage is the status of a join, which has Sides and Out, or of a deduplication.
type Stage struct {
	ID string `json:"id"`
	// In counts the rows of all inputs.
	In         int64  `json:"in"`
	Sides      []Side `json:"sides,omitempty"`
	Out        *Tally `json:"out,omitempty"`
	Duplicates int64  `json:"duplicates"`
	StateRows  int64  `json:"state_rows"`
	StateBytes int64  `json:"state_bytes"`
	// Evicted counts the rows and keys that were dropped early to keep to max_state.
	Evicted int64 `json:"evicted"`
}

// Side says what became of the rows of one side of a join. For a stream,
// In = Matched + Unmatched + Waiting. A table has only In.
type Side struct {
	Name      string `json:"name"`
	Table     bool   `json:"table"`
	In        int64  `json:"in"`
	Matched   int64  `json:"matched"`
	Unmatched int64  `json:"unmatched"`
	Waiting   int64  `json:"waiting"`
	// Causes divides Unmatched, the commonest first.
	Causes []Cause `json:"causes,omitempty"`
	// SetAside counts the unmatched rows that were late and became dead letters.
	SetAside int64 `json:"set_aside"`
}

// Cause counts the rows that found no pair for one reason, with a few of their keys.
type Cause struct {
	Name string   `json:"name"`
	Rows int64    `json:"rows"`
	Keys []string `json:"keys,omitempty"`
}

// Target is the status of a pipeline's output.
type Target struct {
	Name    string `json:"name"`
	Written int64  `json:"written"`
	// OutboxRows and OutboxBytes are committed, but not yet known to be written.
	OutboxRows  int64 `json:"outbox_rows"`
	OutboxBytes int64 `json:"outbox_bytes"`
	// SetAside counts the rows of the blocks that became dead letters, until they are sent again.
	SetAside int64 `json:"set_aside"`
	// Retries counts the failed attempts to write, since the pipeline last started.
	Retries int64 `json:"retries"`
}

// In is the number of rows that have been committed for the target.
func (t Target) In() int64 { return t.Written + t.OutboxRows + t.SetAside }

// Notice is something that a pipeline wants its operator to hear.
type Notice struct {
	Pipeline string `json:"pipeline,omitempty"`
	Warning  bool   `json:"warning"`
	Text     string `json:"text"`
}
