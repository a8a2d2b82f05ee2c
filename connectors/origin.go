package connectors

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"time"

	"braid/column"
)

// SourceSpec is a connector's own settings for one stream or table. It is a struct that never
// changes, is stored as JSON, and holds no secret.
type SourceSpec interface {
	Traits() SourceTraits
	// Explain gives the source's title in EXPLAIN, and any lines below it.
	Explain(connection string) (title string, lines []string)
	// Place names what the positions are positions in, as in "the topic kafka.orders". Two
	// sources with one Place can use each other's positions.
	Place(connection string) string
	// Open makes one bounded attempt to start reading.
	Open(context.Context, *Env, Reading) (Source, error)
	// Sample opens a source that finishes by itself and changes nothing. An Unbounded one gives
	// about the last so many records of each partition. Any other starts at its start.
	Sample(ctx context.Context, env *Env, r Reading, records int) (Source, error)
}

// SourceTraits is all that the rest of braid knows of a kind of source.
type SourceTraits struct {
	// Noun is what is read, as in "topic", and Name is which one. Name is also the column _topic.
	Noun, Name string

	// Unbounded says that records keep arriving, so that a silence may be a delay and not the end.
	Unbounded bool
	// Partitioned says that a cluster's workers can share the partitions. Otherwise one reads all.
	Partitioned bool
	// Paced says that the source goes by SourceRun.NextFetch.
	Paced bool
	// Several says that it reads a list or pattern of topics, which Name then is. Its spec is a Selector.
	Several bool
	// Expires says that old records may be removed, so a second reading may lack some.
	Expires bool
	// Grouped says that the positions are also committed to a consumer group.
	Grouped bool
	// Keyed and Timestamped say that records have keys and timestamps.
	Keyed, Timestamped bool
	// Described says that a database keeps the source's columns and key. Its spec is a KeyFinder.
	Described bool
	// Encoded says that records arrive in the source's format. Otherwise the connector itself
	// turns them into JSON, or into lines for format = 'raw'.
	Encoded bool
	// Files says that Name is a path, each partition a file, and each offset a line's number.
	Files bool
	// Reloads says that the table comes as whole readings, as package refresh gives them. Refresh
	// is the time between two, or zero where there is one at each start.
	Reloads bool
	Refresh time.Duration
	// Logged says that the source is a database's table, read as a snapshot and from a Log. Its
	// records are those of package logged, in one partition. Their offsets count them from 1,
	// while that of a Position is a place in the log.
	Logged bool
	// Internal says that the records are braid's own. They are in no order of time, and only
	// a query may read them.
	Internal bool

	// Start is where a new state begins, and is empty where there is no choice. StartTime
	// goes with AtTime.
	Start     Start
	StartTime time.Time
	// EndTime, unless zero, ends each partition before its first record at or after that time.
	EndTime time.Time
}

// QueryNoun is the Noun of a source whose Name is the text of a query.
const QueryNoun = "query"

// Endless reports whether the source goes on for as long as the pipeline runs.
func (t *SourceTraits) Endless() bool { return t.Unbounded && t.EndTime.IsZero() }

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

// Reading is what a plan and one run of it ask of a source.
type Reading struct {
	Format Format
	Table  bool
	// Fields are the columns that are decoded, and PrimaryKey names a table's key, which may have others.
	Fields     []column.Field
	PrimaryKey []string
	// Keys and Headers say that columns are read from those parts of a record.
	Keys, Headers bool
	// Follows says that the columns follow the source's schema, so it may have lost some of them.
	Follows bool
	// BufferBytes is about the most that the source may hold, or zero for DefaultBufferBytes.
	BufferBytes int
	// Pipeline is the pipeline's name, for messages.
	Pipeline string
	// Group is the consumer group of a Grouped source, or empty for none.
	Group string
	// UntilEnd finishes each partition at the end that it has when it is opened.
	UntilEnd bool
	SourceRun
}

// DefaultBufferBytes is enough to read at full speed.
const DefaultBufferBytes = 18 << 20

// SourceRun is the part of a Reading that depends on the pipeline's state.
type SourceRun struct {
	// Resume holds the stored positions, and is empty for a new state.
	Resume map[int32]Position
	// Rewound says that a table is being read again, whatever its Start.
	Rewound bool
	// Scratch says that the state ends with the run, so that no group is to hear of it.
	Scratch bool
	// AnyOrder says that no row of the result depends on which partition is read first.
	AnyOrder bool
	// Current says that the source is a table with no WATERMARK, which streams may be waiting for.
	Current bool
	// Owns, if set, chooses the partitions of a Partitioned or Logged source.
	Owns func(partition int32) bool
	// Logs is nil for a Logged source that is read alone, and needs no Start or Cut.
	Logs Logs
	// Enrol is set beside Owns for a source of Several topics.
	Enrol Enrol
	// StateID and Epoch name the state that Resume comes from and its last commit. RunID, unless
	// empty, tells this run from those of the state's copies.
	StateID, RunID string
	Epoch          uint64
	// Wake is called, from any goroutine, when Poll has more to return. It must not block.
	Wake func()
	// NextFetch, if set, says when a Paced source that has caught up should next ask its server for
	// records. Any goroutine may call it.
	NextFetch func(now time.Time) time.Time
	// Warn hears of what the user should know, and Throttled of each delay that a quota
	// imposes. Both may be nil.
	Warn      func(message string)
	Throttled func(delay time.Duration)
}

// Origin is where a plan's source gets its records. NewOrigin makes one.
type Origin struct {
	Connector  string
	Connection string `json:",omitempty"`
	// Dir is, for Files, the folder that a relative path starts from.
	Dir  string `json:",omitempty"`
	Spec SourceSpec
	// SourceTraits are those of Spec, kept here so that the hot path reads plain fields.
	SourceTraits `json:"-"`
}

// NewOrigin joins a spec to its connector's name and its connection.
func NewOrigin(connector, connection string, spec SourceSpec) Origin {
	return Origin{Connector: connector, Connection: connection, Spec: spec, SourceTraits: spec.Traits()}
}

// Place names what the source's positions are positions in.
func (o *Origin) Place() string { return o.Spec.Place(o.Connection) }

// FullName is the connection's name, if there is one, and then the source's.
func (o *Origin) FullName() string {
	if o.Connection == "" {
		return o.Name
	} else if o.Noun == QueryNoun {
		return o.Connection + ": " + strings.Join(strings.Fields(o.Name), " ")
	}
	return o.Connection + "." + o.Name
}

// UnmarshalJSON decodes the spec into its connector's type.
func (o *Origin) UnmarshalJSON(encoded []byte) error {
	var stored struct {
		Connector, Connection, Dir string
		Spec                       json.RawMessage
	}
	if err := decodeStrictly(encoded, &stored); err != nil {
		return err
	}
	connector := Find(stored.Connector)
	if connector == nil || connector.Source == nil {
		return errUnknownConnector(stored.Connector)
	}
	spec, err := decodeSpec(stored.Spec, connector.Source.Zero)
	if err != nil && connector.Source.Other != nil {
		spec, err = decodeSpec(stored.Spec, connector.Source.Other)
	}
	if err != nil {
		return err
	}
	*o = NewOrigin(stored.Connector, stored.Connection, spec)
	o.Dir = stored.Dir
	return nil
}

// decodeSpec returns a value of the type that zero has.
func decodeSpec[Spec any](encoded []byte, zero Spec) (Spec, error) {
	spec := reflect.New(reflect.TypeOf(zero))
	err := decodeStrictly(encoded, spec.Interface())
	return spec.Elem().Interface().(Spec), err
}

// decodeStrictly refuses an unknown field, since going on without it would change what the rest means.
func decodeStrictly(encoded []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(encoded))
	decoder.DisallowUnknownFields()
	return decoder.Decode(into)
}

// errUnknownConnector uses the decoder's own words, so that it too is taken for the work of a newer braid.
func errUnknownConnector(name string) error { return fmt.Errorf("json: unknown field %q", name) }
