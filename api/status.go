// Package api is what a client can ask of an engine, and what it is told.
package api

import (
	"fmt"
	"time"
)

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
	// Loading is set while it reads its state, and so has no counts yet.
	Loading bool `json:"loading,omitempty"`
	// Waits lists the sources that rows wait for.
	Waits []Wait `json:"waits,omitempty" counter:"-"`
	// Warnings point at things that run, but may not be what was meant.
	Warnings []string `json:"warnings,omitempty"`

	Sources []Source `json:"sources"`
	Stages  []Stage  `json:"stages"`
	// Targets has one for each output, in order. Target is their sum, and has all their names.
	Targets []Target `json:"targets"`
	Target  Target   `json:"target"`
	// Flows counts the rows at the end of each flow of the plan, by its id, for the graph's edges.
	Flows map[string]int64 `json:"flows,omitempty"`
	// Mended has each kind of mending that there has been.
	Mended []Mended `json:"mended,omitempty"`
	// ReplicationSlots has one for each connection whose log is read, once its server has shown it.
	ReplicationSlots []ReplicationSlot `json:"replication_slots,omitempty" counter:"-"`
	// Gaps are in order of time, and stay until they are purged.
	Gaps []Gap `json:"gaps,omitempty" counter:"-"`
	// Job is its last rebuild or repair.
	Job *Job `json:"job,omitempty" counter:"-"`

	// DeadLetters counts those that are kept. The total also has those that were
	// retried, purged, or dropped by the size limit.
	DeadLettersTotal   int64 `json:"dead_letters_total"`
	DeadLetters        int64 `json:"dead_letters" counter:"gauge"`
	DeadLettersDropped int64 `json:"dead_letters_dropped"`
	// Discarded counts the rows that waited in a stage which a change has removed, and had nowhere to go.
	Discarded int64 `json:"discarded,omitempty"`
	// StateRows and StateBytes are what the stages hold, in memory or on disk, before
	// compression.
	StateRows  int64 `json:"state_rows" counter:"gauge"`
	StateBytes int64 `json:"state_bytes" counter:"gauge"`

	Latency Latency `json:"latency"`
	// ThrottledSeconds adds up the delays that Kafka's quotas have imposed since the pipeline last started.
	ThrottledSeconds float64 `json:"throttled_seconds,omitempty"`

	// The rest is set only in a cluster, where the counts above are of all workers. Slots is
	// the number that they share, and Workers says who owns what.
	Slots   int      `json:"slots,omitempty"`
	Workers []Worker `json:"workers,omitempty" counter:"-"`
	// ShuffleRows counts those that have been read, and wait in Kafka for their stage's worker.
	ShuffleRows int64 `json:"shuffle_rows,omitempty" counter:"gauge"`
	// Share is the answering worker's part, for its metrics: its state, what its slots hold
	// now, and the rows that it has handled itself since it started the pipeline.
	Share *Pipeline `json:"-" counter:"-"`

	*Detail `counter:"-"`
}

// Detail is what does not change while a pipeline runs, and its graph.
type Detail struct {
	// SQL is the statement that created the pipeline, and Plan what EXPLAIN prints.
	SQL  string `json:"sql"`
	Plan string `json:"plan"`
	// Graph lists each node after its inputs, so the targets are last.
	Graph []Node `json:"graph"`
}

// Node is a source, a stage or a target.
type Node struct {
	ID string `json:"id"`
	// Kind is stream, table, join, deduplicate, aggregate, rank, changes or target.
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
	// Label names the side of a join, the branch of a union, and any filter on the way.
	Label string `json:"label,omitempty"`
}

// Latency is a histogram, since the pipeline last started, with one observation for
// each delivered epoch that read Kafka records: the seconds from the timestamp of
// its oldest record until the target had all its rows.
type Latency struct {
	Last float64 `json:"last_seconds"`
	// Current is Last while that is recent, or else how long a target has kept rows waiting. It is
	// zero when no rows are on their way.
	Current float64 `json:"current_seconds,omitempty"`
	Count   uint64  `json:"count"`
	Sum     float64 `json:"sum_seconds"`
	// Buckets counts the observations at or under each of LatencyBounds.
	Buckets [len(LatencyBounds)]uint64 `json:"buckets"`
}

// LatencyBounds are in seconds.
var LatencyBounds = [...]float64{0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 3600}

// Source is the status of a stream or table in a pipeline.
type Source struct {
	Name string `json:"name" counter:"key"`
	// Tallies has one for each place where the query reads the source.
	Tallies []Tally `json:"tallies"`
	Read    int64   `json:"read"`
	Late    int64   `json:"late"`
	Lag     int64   `json:"lag" counter:"gauge"`
	// Watermark is zero until every partition has one. HeldBackBy is the partition
	// with the lowest, in a source that has event time.
	Watermark  time.Time   `json:"watermark,omitzero"`
	HeldBackBy *int32      `json:"held_back_by,omitempty"`
	Partitions []Partition `json:"partitions" counter:"-"`
	// Refresh is set for a table that is read whole again and again.
	Refresh *Refresh `json:"refresh,omitempty" counter:"-"`
	// Snapshot is set while the rows that a database's table already had are being read.
	Snapshot *Snapshot `json:"snapshot,omitempty" counter:"-"`
}

// Partition is the status of a source's partition.
type Partition struct {
	ID int32 `json:"id"`
	// Topic and Partition say which it is where the source has several topics. ID is then braid's own number for it.
	Topic     string    `json:"topic,omitempty"`
	Partition *int32    `json:"partition,omitempty"`
	Watermark time.Time `json:"watermark,omitzero"`
	Lag       int64     `json:"lag"`
	Idle      bool      `json:"idle"`
	Paused    bool      `json:"paused"`
	// AwaitedUntil is set while the partition is stalled: it was steady, and has fallen silent.
	AwaitedUntil time.Time `json:"awaited_until,omitzero"`
	// Worker is its owner, in a cluster.
	Worker string `json:"worker,omitempty"`
}

// Name is what follows the word "partition" in a message, as in "2" or "2 of app.web".
func (p *Partition) Name() string {
	if p.Partition == nil {
		return fmt.Sprint(p.ID)
	}
	return fmt.Sprintf("%d of %s", *p.Partition, p.Topic)
}

// Tally follows the rows of a source or stage along one way, as far as a target or the next stage
// that has tallies of its own:
//
//	In + Unnested + Retracted + Filled + Carried = Passed + Filtered + Duplicate + Rejected + Skipped + Waiting + Earlier
//
// terms lists them for all that prints or checks that sum.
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
	Waiting int64 `json:"waiting,omitempty" counter:"gauge"`
	// Earlier counts the rows that did not go this way, since it was added to the pipeline later.
	// If they were changes, Filled counts the rows that it got from the state instead.
	Filled  int64 `json:"filled,omitempty"`
	Earlier int64 `json:"earlier,omitempty"`
	// Carried counts the rows that came to the way's end along one that a change has removed, or
	// that waited in a stage which it has removed.
	Carried int64 `json:"carried,omitempty"`
	// To is the name under which the rows enter a join, or empty. Into names that stage, or the target.
	To   string `json:"to,omitempty"`
	Into string `json:"into,omitempty"`
	// Flow is the id of the way's first flow.
	Flow string `json:"flow,omitempty" counter:"key"`
}

// Stage is the status of a stage. Only a join has Sides, and only an aggregate or a ranking has Groups.
type Stage struct {
	ID string `json:"id" counter:"key"`
	// In counts the rows of all inputs.
	In     int64   `json:"in"`
	Sides  []Side  `json:"sides,omitempty"`
	Groups *Groups `json:"groups,omitempty"`
	// Diagnosis is set for a join that has given up on rows, or has matched none so far.
	Diagnosis *Diagnosis `json:"diagnosis,omitempty" counter:"-"`
	// Anti is set for a join that gives the unmatched rows of its first side, as NOT EXISTS does.
	Anti bool `json:"anti,omitempty"`
	// LooksUpChanges is set for a lookup in a changing result, whose waiting rows may not have looked yet.
	LooksUpChanges bool `json:"-"`
	// Tallies has one for each reader of a join or an aggregate, of a stage with several readers, and of one that
	// takes a union. Any other stage is a term in the tally of its input. Out is the first
	// of a join or an aggregate.
	Tallies    []Tally `json:"tallies,omitempty"`
	Out        *Tally  `json:"out,omitempty"`
	Duplicates int64   `json:"duplicates"`
	StateRows  int64   `json:"state_rows" counter:"gauge"`
	StateBytes int64   `json:"state_bytes" counter:"gauge"`
	// Evicted counts the rows and keys that were dropped early to keep to max_state.
	Evicted int64 `json:"evicted"`
}

// Groups says what became of the rows of an aggregate or a ranking, whose In = Folded + Late.
type Groups struct {
	// Verb is what to call Folded: "folded into groups" or "ranked".
	Verb   string `json:"verb"`
	Folded int64  `json:"folded"`
	// Late counts the rows that came after their window had closed, and became dead letters.
	Late int64 `json:"late"`
	// Waiting counts those of Folded that are in a final window which has yet to be written.
	Waiting int64 `json:"waiting,omitempty" counter:"gauge"`
}

// Side says what became of the rows of one side of a join. For a stream,
// In = Matched + Unmatched + Waiting. A table has only In.
type Side struct {
	Name      string `json:"name"`
	Table     bool   `json:"table"`
	In        int64  `json:"in"`
	Matched   int64  `json:"matched"`
	Unmatched int64  `json:"unmatched"`
	Waiting   int64  `json:"waiting" counter:"gauge"`
	// Causes divides Unmatched, the commonest first.
	Causes []Cause `json:"causes,omitempty"`
	// SetAside counts the unmatched rows that were late and became dead letters.
	SetAside int64 `json:"set_aside"`
	// Subquery is set for the second side of a semi or an anti join.
	Subquery bool `json:"subquery,omitempty"`
	// Keys has a few of its first keys. Oldest and Newest are sampled times of its rows, where the join goes by time.
	Keys   []string  `json:"keys,omitempty"`
	Oldest time.Time `json:"oldest,omitzero"`
	Newest time.Time `json:"newest,omitzero"`
}

// OnlySearched reports whether the side's rows are only looked for, so that it has no count but In.
func (s Side) OnlySearched() bool { return s.Table || s.Subquery }

// Cause counts the rows that found no pair for one reason, with a few of their keys.
type Cause struct {
	Name string   `json:"name" counter:"key"`
	Rows int64    `json:"rows"`
	Keys []string `json:"keys,omitempty"`
}

// Target is the status of one of a pipeline's outputs.
type Target struct {
	Name    string `json:"name" counter:"key"`
	Written int64  `json:"written"`
	// OutboxRows and OutboxBytes are committed, but not yet known to be written.
	OutboxRows  int64 `json:"outbox_rows" counter:"gauge"`
	OutboxBytes int64 `json:"outbox_bytes" counter:"gauge"`
	// SetAside counts the rows of the blocks that became dead letters, until they are sent again.
	SetAside int64 `json:"set_aside" counter:"gauge"`
	// Retries counts the failed attempts to write, since the pipeline last started.
	Retries int64 `json:"retries"`
	// Reason says why the target takes no rows at the moment, if it does not.
	Reason string `json:"reason,omitempty"`
}

// In is the number of rows that have been committed for the target.
func (t Target) In() int64 { return t.Written + t.OutboxRows + t.SetAside }

// Notice is something that a pipeline wants its operator to hear.
type Notice struct {
	Pipeline string `json:"pipeline,omitempty"`
	Warning  bool   `json:"warning"`
	Text     string `json:"text"`
}
