package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/twmb/franz-go/pkg/kadm"

	"braid/column"
	"braid/connectors"
	"braid/connectors/format/formats"
	"braid/connectors/format/registry"
	"braid/parser"
	"braid/parser/option"
)

// ReadSpec is what to read: a Topic, a list of Topics, or those that match a Pattern.
type ReadSpec struct {
	Topic           string
	Topics, Pattern string `json:",omitempty"`
	// Except lists the pipeline's own targets, which Pattern does not match.
	Except string `json:",omitempty"`
	// Former is the topic that the state read before it read several. WasSeveral says that it has
	// gone back to one, and still has its partitions' numbers.
	Former     string `json:",omitempty"`
	WasSeveral bool   `json:",omitempty"`

	Start Start
	// StartTime goes with AtTime. A partition ends before its first record at or after
	// EndTime, unless that is zero.
	StartTime, EndTime time.Time `json:",omitzero"`
}

var _ interface {
	connectors.Inferrer
	connectors.Seeker
	connectors.Selector
	connectors.Compacted
	connectors.Measurable
	formats.Registered
} = ReadSpec{}

func readSource(s *parser.CreateSource, options *option.List) connectors.SourceSpec {
	spec := readTopics(s, options)
	spec.EndTime = options.Instant("end")
	if strings.ContainsFunc(options.Given["start"].Value, unicode.IsDigit) {
		spec.Start, spec.StartTime = AtTime, options.Instant("start")
	} else {
		spec.Start = Start(options.Choice("start", string(Earliest), string(Latest), string(Committed)))
	}
	if options.Has("end") && !spec.EndTime.After(spec.StartTime) {
		options.Fail(options.Given["end"].ValuePos.Errorf("end is not after start, so nothing would be read").Hintf("change one of them"))
	}
	return spec
}

// Traits implements connectors.SourceSpec.
func (s ReadSpec) Traits() connectors.SourceTraits {
	noun, name := s.subject()
	return connectors.SourceTraits{
		Noun: noun, Name: name, Several: s.isSeveral(), Start: s.Start, StartTime: s.StartTime, EndTime: s.EndTime,
		Unbounded: true, Partitioned: true, Paced: true, Expires: true, Grouped: true, Keyed: true, Timestamped: true, Encoded: true,
	}
}

// Explain implements connectors.SourceSpec.
func (s ReadSpec) Explain(connection string) (title string, lines []string) {
	start := string(s.Start)
	if s.Start == AtTime {
		start = s.StartTime.Format(time.RFC3339Nano)
	}
	noun, name := s.subject()
	title = fmt.Sprintf("%s %s on %s, from %s", noun, name, parser.QuoteName(connection), start)
	if !s.EndTime.IsZero() {
		title += " until " + s.EndTime.Format(time.RFC3339Nano)
	}
	if s.Except != "" {
		lines = append(lines, "leaves out what the pipeline writes: "+s.Except)
	}
	return title, lines
}

// Place implements connectors.SourceSpec.
func (s ReadSpec) Place(connection string) string {
	noun, name := s.subject()
	return "the " + noun + " " + strings.ToLower(connection) + "." + name
}

func (s ReadSpec) config(env *connectors.Env, r connectors.Reading) (cfg Config, err error) {
	cfg = Config{
		Topic: s.Traits().Name, Start: s.Start, StartTime: s.StartTime, EndTime: s.EndTime,
		Headers: r.Headers, ReadsKeys: r.Keys, FramedValues: formats.Of(r.Format.Name).Schemas || r.Follows, BufferBytes: r.BufferBytes,
		Resume: r.Resume, Owns: r.Owns, Enrol: r.Enrol, UntilEnd: r.UntilEnd,
		Group: r.Group, Pipeline: r.Pipeline, StateID: r.StateID, Epoch: r.Epoch, Run: r.RunID, MayReread: r.Table,
		Wake: r.Wake, NextFetch: r.NextFetch, Warn: r.Warn,
	}
	if s.isSeveral() {
		cfg.Selection = s.selection()
	}
	if r.Rewound && cfg.Start != AtTime {
		cfg.Start = Earliest
	}
	if r.Scratch && cfg.Start != Committed {
		cfg.Group = ""
	}
	cfg.Brokers, cfg.Security, err = Access(env)
	cfg.Security.Client.Throttled = r.Throttled
	return cfg, err
}

// Open implements connectors.SourceSpec.
func (s ReadSpec) Open(ctx context.Context, env *connectors.Env, r connectors.Reading) (connectors.Source, error) {
	cfg, err := s.config(env, r)
	if err != nil {
		return nil, err
	}
	return openSource(ctx, cfg)
}

// Sample implements connectors.SourceSpec.
func (s ReadSpec) Sample(ctx context.Context, env *connectors.Env, r connectors.Reading, records int) (connectors.Source, error) {
	cfg, err := s.config(env, r)
	if err != nil {
		return nil, err
	}
	return openSource(ctx, Config{Brokers: cfg.Brokers, Security: cfg.Security, Topic: cfg.Topic, Selection: cfg.Selection, Start: Latest, Rewind: int64(records), UntilEnd: true, Wake: r.Wake})
}

// openSource is Open with a result that is nil, as an interface, beside an error.
func openSource(ctx context.Context, cfg Config) (connectors.Source, error) {
	source, err := Open(ctx, cfg)
	if err != nil {
		return nil, err
	}
	return source, nil
}

// Since implements connectors.Seeker.
func (s ReadSpec) Since(from time.Time) connectors.SourceSpec {
	s.Start, s.StartTime, s.EndTime = AtTime, from, time.Time{}
	return s
}

// Registry implements formats.Registered.
func (ReadSpec) Registry(env *connectors.Env) (*registry.Client, error) { return schemaRegistry(env) }

// Infer implements connectors.Inferrer, by asking the schema registry.
func (s ReadSpec) Infer(ctx context.Context, env *connectors.Env, r connectors.Reading) (format string, fields []column.Field, _ error) {
	format = r.Format.Name
	if formats.Of(format).Positional {
		return format, nil, errors.New("CSV records in Kafka have no header to take the columns from")
	}
	maySample := !formats.Of(format).Schemas
	client, err := schemaRegistry(env)
	if err == nil && client == nil && !maySample {
		err = formats.NoRegistry("format", format, env.Connection.Name)
	}
	if client == nil || err != nil {
		return format, nil, err
	}
	infer := func(topic string) (format string, fields []column.Field, err error) {
		format = r.Format.Name
		if format == "" {
			format, err = client.FormatOf(ctx, topic)
		}
		if err == nil {
			fields, err = client.Fields(ctx, topic, r.Format.Debezium)
		}
		if maySample && errors.Is(err, registry.ErrNoSubject) {
			return format, nil, nil
		}
		return format, fields, err
	}
	if s.isSeveral() {
		return s.inferSeveral(ctx, env, r, infer)
	}
	return infer(s.Topic)
}

// CanReread implements connectors.Rereader.
func (ReadSpec) CanReread(*connectors.Env, connectors.Reading) bool { return true }

// Reread implements connectors.Rereader.
func (s ReadSpec) Reread(ctx context.Context, env *connectors.Env, r connectors.Reading, spans map[int32]connectors.Span, visit func(int32, []connectors.Record) error) error {
	cfg, err := s.config(env, r)
	if err != nil {
		return err
	}
	return Reread(ctx, cfg, spans, visit)
}

// Cleanup implements connectors.Compacted. Several topics lose records in every way that one of them does.
func (s ReadSpec) Cleanup(ctx context.Context, env *connectors.Env) (connectors.Cleanup, error) {
	cfg, err := s.config(env, connectors.Reading{})
	if err != nil {
		return connectors.Cleanup{}, err
	}
	var all *Cleanup
	err = cfg.eachTopic(ctx, func(one Config) error {
		own, err := CleanupOf(ctx, one)
		if all != nil {
			own = Cleanup{Known: all.Known && own.Known, Compacts: all.Compacts || own.Compacts, Expires: all.Expires || own.Expires,
				TombstoneLife: min(all.TombstoneLife, own.TombstoneLife)}
		}
		all = &own
		return err
	})
	return *cmp.Or(all, &Cleanup{}), err
}

// StableEnds implements connectors.Compacted.
func (s ReadSpec) StableEnds(ctx context.Context, env *connectors.Env) (map[int32]int64, error) {
	cfg, err := s.config(env, connectors.Reading{})
	if err != nil {
		return nil, err
	}
	return StableEnds(ctx, cfg)
}

// StableEnds implements connectors.Compacted for the partitions that still exist.
func (s numberedSpec) StableEnds(ctx context.Context, env *connectors.Env) (map[int32]int64, error) {
	opened, err := s.OpenGauge(ctx, env)
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	return opened.(gauge).client.offsetsOfSeveral(ctx, s, (*kadm.Client).ListCommittedOffsets)
}

// OpenGauge implements connectors.Measurable.
func (ReadSpec) OpenGauge(ctx context.Context, env *connectors.Env) (connectors.Gauge, error) {
	brokers, security, err := Access(env)
	if err != nil {
		return nil, err
	}
	client, err := Connect(ctx, brokers, security)
	if err != nil {
		return nil, err
	}
	return gauge{client}, nil
}

type gauge struct{ client *Client }

func (g gauge) Starts(ctx context.Context, spec connectors.SourceSpec) map[int32]int64 {
	if several, is := spec.(numberedSpec); is {
		starts, _ := g.client.offsetsOfSeveral(ctx, several, (*kadm.Client).ListStartOffsets)
		return starts
	}
	return g.client.Starts(ctx, spec.(ReadSpec).Topic)
}

func (g gauge) Ends(ctx context.Context, spec connectors.SourceSpec) (map[int32]int64, error) {
	if several, is := spec.(numberedSpec); is {
		return g.client.offsetsOfSeveral(ctx, several, (*kadm.Client).ListEndOffsets)
	}
	return g.client.Ends(ctx, spec.(ReadSpec).Topic)
}

func (g gauge) Close() { g.client.Close() }

// consumerGroups implements connectors.Groups.
type consumerGroups struct{}

func configOf(member connectors.GroupMember) (Config, error) {
	return member.Spec.(ReadSpec).config(member.Env, member.Reading)
}

// eachGroup visits the members' groups, each with all its topics.
func eachGroup(members []connectors.GroupMember, isOwn connectors.Ownership, visit func(Handover) error) error {
	var all []Handover
	for _, member := range members {
		cfg, err := configOf(member)
		if err != nil {
			return err
		} else if len(cfg.Brokers) == 0 {
			continue
		}
		at := slices.IndexFunc(all, func(h Handover) bool { return h.Group == cfg.Group && slices.Equal(h.Brokers, cfg.Brokers) })
		if at < 0 {
			at = len(all)
			all = append(all, Handover{
				Brokers: cfg.Brokers, Security: cfg.Security, Group: cfg.Group, IsOwn: isOwn, Keep: member.Keep, Removed: member.Removed,
				Topics: map[string]map[int32]connectors.Position{},
			})
		}
		all[at].include(cfg)
	}
	for _, h := range all {
		if err := visit(h); err != nil {
			return err
		}
	}
	return nil
}

func (consumerGroups) AwaitUnused(ctx context.Context, members []connectors.GroupMember, isOwn connectors.Ownership, waiting func(group string)) error {
	return eachGroup(members, isOwn, func(h Handover) error { return h.AwaitUnused(ctx, func() { waiting(h.Group) }) })
}

func (consumerGroups) Release(ctx context.Context, members []connectors.GroupMember, isOwn connectors.Ownership) error {
	return eachGroup(members, isOwn, func(h Handover) error { return h.Release(ctx) })
}

func (consumerGroups) StartsBehind(ctx context.Context, member connectors.GroupMember) (bool, error) {
	cfg, err := configOf(member)
	if err != nil {
		return false, err
	}
	behind := false
	err = cfg.eachTopic(ctx, func(one Config) (err error) {
		if !behind {
			behind, err = StartsBehindGroup(ctx, one)
		}
		return err
	})
	return behind, err
}

func (consumerGroups) Compare(ctx context.Context, member connectors.GroupMember) (connectors.Standing, error) {
	cfg, err := configOf(member)
	if err != nil {
		return connectors.Standing{}, err
	}
	if cfg.Selection != nil {
		return compareSeveral(ctx, cfg)
	}
	return Compare(ctx, cfg)
}
