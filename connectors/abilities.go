package connectors

import (
	"context"
	"time"

	"braid/column"
)

// A spec may have any of the abilities in this file. Each call is one bounded attempt.

// Inferrer is a SourceSpec with a better way to find its columns than a sample of JSON records.
type Inferrer interface {
	// Infer gives the format's name and the columns. It gives no columns where a sample has to do.
	Infer(context.Context, *Env, Reading) (format string, _ []column.Field, _ error)
}

// KeyFinder is an Inferrer with the trait Described.
type KeyFinder interface {
	Inferrer
	// FindKey names the columns of the table's primary key, or none if it has no key.
	FindKey(context.Context, *Env) ([]string, error)
}

// Seeker is a SourceSpec that can start at a time.
type Seeker interface {
	// Since gives a spec for all the records from that time on.
	Since(time.Time) SourceSpec
}

// Rereader is a SourceSpec that can give again records that it has given.
type Rereader interface {
	CanReread(*Env, Reading) bool
	// Reread visits the records that remain in a span of some partitions, and perhaps some
	// around them. It may narrow the spans to what remains. Reading.Resume has the present
	// positions. The records go stale when visit returns.
	Reread(ctx context.Context, env *Env, r Reading, spans map[int32]Span, visit func(partition int32, records []Record) error) error
}

// Span is the offsets of a partition from From to To-1.
type Span struct {
	From, To int64
	// Near spares a source that cannot seek from starting over. Reread sets it, and the caller
	// passes it on with the partition's next span.
	Near Position
}

// Compacted is a SourceSpec whose log may drop tombstones after a while.
type Compacted interface {
	Rereader
	Cleanup(context.Context, *Env) (Cleanup, error)
	// StableEnds gives the offset after each partition's committed records. Compaction never passes it.
	StableEnds(context.Context, *Env) (map[int32]int64, error)
}

// Cleanup is how a log loses records.
type Cleanup struct {
	// Known is false where the broker does not show the topic's settings, or not to this user.
	Known bool
	// Compacts and Expires are the two words of cleanup.policy.
	Compacts, Expires bool
	// TombstoneLife is delete.retention.ms.
	TombstoneLife time.Duration
}

// Measurable is a SourceSpec whose lag can be measured while nothing reads it.
type Measurable interface {
	// OpenGauge gives a gauge for every source of the connection.
	OpenGauge(context.Context, *Env) (Gauge, error)
}

// Gauge asks where partitions begin and end. It gives those that it can reach, even beside an error.
type Gauge interface {
	Starts(context.Context, SourceSpec) map[int32]int64
	Ends(context.Context, SourceSpec) (map[int32]int64, error)
	Close()
}

// Groups manages the consumer groups of a connector's sources.
type Groups interface {
	// AwaitUnused fails with ErrFenced if another state is committing to one of the groups. It
	// calls waiting before it waits to find out.
	AwaitUnused(ctx context.Context, members []GroupMember, isOwn Ownership, waiting func(group string)) error
	// Release deletes the groups or, where one must stay, takes braid's marks off it.
	Release(ctx context.Context, members []GroupMember, isOwn Ownership) error
	// StartsBehind reports whether a new state would read what braid has already read under the group.
	StartsBehind(context.Context, GroupMember) (bool, error)
	// Compare says how a stored state stands to its group, and changes nothing.
	Compare(context.Context, GroupMember) (Standing, error)
}

// GroupMember is a source under the group that its Reading names. For Release, Reading.Resume has
// the positions up to which the rows are delivered, where those are known.
type GroupMember struct {
	Env     *Env
	Spec    SourceSpec
	Reading Reading
	// Keep says that start = 'committed' needs the group's offsets.
	Keep bool
	// Removed says that the state goes on without this source, so its offsets go even if the group stays.
	Removed bool
}

// Ownership tells a state's commits to a group from those of others.
type Ownership func(state string, epoch uint64) bool

// Standing is how a stored state compares with its group.
type Standing struct {
	// Marked is set if the group has any offset that braid committed.
	Marked bool
	// Behind is set if Open would refuse the state as an older copy. ReadAgain lists the
	// offsets in between, of which there may be none: time alone releases rows too.
	Behind    bool
	ReadAgain string
}

// Previewer is a TargetSpec whose Open may create or alter the target.
type Previewer interface {
	// Preview is Check, and also gives the statements that Open would run.
	Preview(context.Context, *Env, Writing) ([]Statement, error)
}

// Statement is DDL that opening a target would run.
type Statement struct {
	SQL string
	// Fix marks one that is run only under FixTarget.
	Fix bool
}

// Fixer is a TargetSpec that can mend its target by itself, with no result in mind.
type Fixer interface {
	// Fix gives the statements that exactly once needs of the target or gains by, and with apply runs them.
	Fix(ctx context.Context, env *Env, apply bool) ([]Fix, error)
}

// Fix is a statement that alters a target.
type Fix struct {
	SQL string
	// Required says that a pipeline is refused without it.
	Required bool
}

// Rehearser is a TargetSpec that can tell which rows its target would reject, and write none.
type Rehearser interface {
	// Rehearse gives nil for a target that Open would create to fit. It may give a rehearsal
	// beside an error, for a target that takes the columns and is refused for another reason.
	Rehearse(context.Context, *Env, Writing) (Rehearsal, error)
}

// Rehearsal encodes rows as a target's sink would. Its encoders reject rows in their order.
type Rehearsal interface {
	ZonedSink
	NewEncoder() Encoder
}

// Auditor is a TargetSpec that can look for rows which a new state would write again.
type Auditor interface {
	RowsOf(ctx context.Context, env *Env, w Writing, pipeline string) (Holdings, error)
}

// Holdings says whose rows a target has.
type Holdings struct {
	// Own is set if some are from a state of the pipeline.
	Own bool
	// Unsigned is set if some name no writer, and so may be anybody's.
	Unsigned bool
}

// Clearer is a TargetSpec whose sinks leave something behind, such as an open transaction.
type Clearer interface {
	// Clear removes what the sink of an ID has left. That sink must never deliver again.
	Clear(context.Context, *Env, Writing) error
}
