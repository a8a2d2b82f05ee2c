package engine

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"braid/api"
	"braid/connectors"
	"braid/connectors/format/formats"
	"braid/engine/catalog"
	"braid/engine/status"
	"braid/parser"
	"braid/planner/plan"
	"braid/planner/typing"
)

// checkRead makes sure that what a reading command names will be there.
func checkRead(in *catalog.Catalog, c *parser.Command, hasWorkers bool) error {
	switch c.Verb {
	case parser.Rebuild, parser.Repair:
		_, err := in.LookUp(c.Kind, c.Name)
		return err
	case parser.ShowCreate, parser.ShowDeadLetters, parser.ShowGaps:
		if c.Limit != nil && c.Limit.Rows > maxDeadLetters {
			return c.Limit.Errorf("at most %d dead letters can be listed at once", maxDeadLetters).Hintf("SELECT from braid.dead_letters has no such limit")
		}
		_, err := in.LookUpSQL(c.Kind, c.Name)
		return err
	case parser.Describe:
		_, err := described(in, c)
		return err
	case parser.FixTarget:
		_, _, err := fixerOf(in, c)
		return err
	case parser.ShowWorkers:
		if !hasWorkers {
			return c.Errorf("this braid works alone, and has no workers").Hintf("braid serve --cluster NAME starts one, and braid --server URL reaches it")
		}
	case parser.Validate, parser.ShowTopics, parser.ShowTables:
		connection, found := in.Names.Connection(c.Name.Text)
		switch {
		case c.Name.Text != "" && !found:
			_, err := in.LookUp(parser.ConnectionKind, c.Name)
			return err
		case c.Verb == parser.ShowTopics && found && connection.Type().Topics == nil:
			return c.Name.Errorf("%q is a connection to %s, which has no topics", connection.Name, connection.Type().Title).Hintf("name one to Kafka")
		case c.Verb == parser.ShowTables && found && connection.Type().Tables == nil:
			return c.Name.Errorf("%q is a connection to %s, which has no tables", connection.Name, connection.Type().Title).Hintf("name one to a database")
		}
	}
	return nil
}

// show runs a command that only reads.
func (e *Engine) show(ctx context.Context, c *catalog.Catalog, command *parser.Command, out *output) error {
	var t *listing
	var err error
	switch command.Verb {
	case parser.Rebuild, parser.Repair:
		return e.explainJob(ctx, c, command, out)
	case parser.Print:
		return placed(command.Name.Pos, e.print(ctx, c, command, out))
	case parser.ShowCreate:
		o, err := c.LookUpSQL(command.Kind, command.Name)
		if err != nil {
			return err
		}
		text := o.SQL + ";"
		if declared, ok := o.Syntax.(*parser.CreateSource); ok && len(declared.Columns) == 0 {
			source, _ := c.Names.Source(o.Name)
			text += "\n-- inferred: " + strings.NewReplacer("\n", " ", "\r", " ").Replace(catalog.ColumnList(source.Fields))
		}
		return out.send(func() error { return out.to.Text(text) })
	case parser.Describe:
		t, err = e.describe(c, command)
	case parser.Validate:
		t, err = e.validate(ctx, c, command.Name.Text)
	case parser.ShowTopics:
		t, err = e.listTopics(ctx, c, command.Name.Text)
	case parser.ShowFields:
		t, err = e.listFields(ctx, c, command.Name.Text)
	case parser.FixTarget:
		t, err = e.fixTarget(ctx, c, command)
	case parser.ShowDeadLetters:
		t, err = e.listDeadLetters(ctx, command)
	case parser.ShowGaps:
		t, err = e.listGaps(command)
	case parser.ShowConnections:
		t = e.listConnections(c.Names.Connections())
	case parser.ShowPipelines:
		t = e.listPipelines()
	case parser.ShowWorkers:
		t = e.listWorkers()
	case parser.ShowSlots:
		t = e.listReplicationSlots()
	case parser.ShowTables:
		if command.Name.Text == "" {
			t = listRelations(c, command.Verb)
		} else {
			t, err = e.listTables(ctx, c, command.Name.Text)
		}
	case parser.ShowFunctions:
		t = listFunctions()
	default:
		t = listRelations(c, command.Verb)
	}
	if err != nil {
		return placed(command.Pos, err)
	}
	return t.send(out)
}

// docsLink matches a link in a function's summary, which leads somewhere only in the docs.
var docsLink = regexp.MustCompile(`\[([^\[\]]+)\]\([^()]*(?:\.md|#)[^()]*\)`)

func listFunctions() *listing {
	l := newListing("function", "summary", "aliases")
	for _, f := range slices.Concat(typing.Functions, typing.Aggregates) {
		l.add(f.Signature, docsLink.ReplaceAllString(f.Summary, "$1"), strings.Join(f.Aliases, ", "))
	}
	return l
}

func listRelations(c *catalog.Catalog, verb parser.Verb) *listing {
	kinds := map[parser.Verb][]parser.Kind{
		parser.ShowStreams: {parser.StreamKind}, parser.ShowTables: {parser.TableKind},
		parser.ShowViews: {parser.ViewKind}, parser.ShowSources: {parser.StreamKind, parser.TableKind},
	}[verb]
	l := newListing("name", "kind", "reads")
	for _, o := range c.OfKind(kinds...) {
		var reads []string
		if source, found := c.Names.Source(o.Name); found {
			reads = []string{source.Origin.FullName()}
		}
		for _, other := range c.Objects {
			if catalog.IsRelation(other.Kind) && c.Names.Uses(o.Syntax, other.Kind, other.Name) {
				reads = append(reads, other.Name)
			}
		}
		l.add(o.Name, o.Kind, strings.Join(reads, ", "))
	}
	return l
}

func (e *Engine) listConnections(connections []connectors.Connection) *listing {
	l := newListing("name", "system", "address")
	for _, connection := range connections {
		shown := e.connect(nil).Describe(connection)
		l.add(shown.Name, shown.System, shown.Address)
	}
	return l
}

func (e *Engine) listPipelines() *listing {
	l := newListing("name", "state", "target", "read BIGINT", "written BIGINT", "lag BIGINT", "dead_letters BIGINT", "reason")
	for _, p := range e.statuses() {
		var read, lag int64
		for _, source := range p.Sources {
			read, lag = read+source.Read, lag+source.Lag
		}
		if p.Job != nil && !p.Job.HasEnded() {
			p.Reason = strings.TrimPrefix(p.Reason+"; "+p.Job.String(), "; ")
		}
		if p.Loading {
			l.add(p.Name, p.State, p.Target.Name, nil, nil, nil, nil, p.Reason)
		} else {
			l.add(p.Name, p.State, p.Target.Name, read, p.Target.Written, lag, p.DeadLetters, p.Reason)
		}
	}
	return l
}

func (e *Engine) listWorkers() *listing {
	l := newListing("pipeline", "worker", "state", "slots", "partitions INT", "read BIGINT", "lag BIGINT", "state_bytes BIGINT", "reason")
	for _, p := range e.statuses() {
		for _, w := range p.Workers {
			l.add(p.Name, w.Name, w.State, api.Ranges(w.Slots), w.Partitions, w.Read, w.Lag, w.StateBytes, w.Reason)
		}
	}
	return l
}

func (e *Engine) listTopics(ctx context.Context, c *catalog.Catalog, connection string) (*listing, error) {
	topics, err := e.connect(c.Names).Topics(ctx, connection)
	l := newListing("name", "partitions INT")
	for _, topic := range topics {
		l.add(topic.Name, topic.Partitions)
	}
	return l, err
}

// insertIf gives the values of a listing's row, with one more at a place where that is wanted.
func insertIf[T any](wanted bool, at int, extra T, values ...T) []T {
	if wanted {
		return slices.Insert(values, at, extra)
	}
	return values
}

// described finds what a DESCRIBE names. A name that nothing defines is taken for a topic, as in FROM.
func described(c *catalog.Catalog, command *parser.Command) (*catalog.Object, error) {
	name, anyKind := command.Name.Text, command.Kind == ""
	topic := &catalog.Object{Kind: parser.StreamKind, Name: name}
	o, err := c.LookUp(command.Kind, command.Name)
	switch _, isConnection := c.Names.Connection(name); {
	case anyKind && c.ReadsBareTopic(name):
		return topic, nil
	case o == nil && isConnection && (anyKind || command.Kind == parser.ConnectionKind):
		return &catalog.Object{Kind: parser.ConnectionKind, Name: name}, nil
	case o != nil || !anyKind || c.FindInvalid("", name) != nil:
		return o, err
	}
	_, notATopic := c.Names.Columns(command.Name)
	if fault, ok := errors.AsType[*parser.Error](notATopic); ok {
		unknown, _ := errors.AsType[*parser.Error](err)
		fault.Hint = unknown.Hint // which also knows of pipelines
	}
	return topic, notATopic
}

func (e *Engine) describe(c *catalog.Catalog, command *parser.Command) (*listing, error) {
	o, err := described(c, command)
	switch {
	case err != nil:
		return nil, err
	case o.Kind == parser.ConnectionKind:
		connection, _ := c.Names.Connection(o.Name)
		return e.listConnections([]connectors.Connection{connection}), nil
	case o.Kind == parser.PipelineKind:
		return e.describePipeline(o.Name)
	}
	fields, err := c.Names.Columns(command.Name)
	source, _ := c.Names.Source(o.Name)
	l := newListing("column", "type", "note")
	for i, field := range fields {
		var notes []string
		if source.Table != nil && slices.Contains(source.Table.Key, i) {
			notes = append(notes, "primary key")
		} else if field.NotNull {
			notes = append(notes, "not null")
		}
		if source.Time.Kind == plan.ColumnTime && source.Time.Column == i {
			notes = append(notes, "event time, with "+parser.FormatSpan(source.Time.Disorder)+" of disorder")
		}
		l.add(field.Name, field.Type.String(), strings.Join(notes, "; "))
	}
	return l, err
}

func (e *Engine) describePipeline(name string) (*listing, error) {
	s, err := e.stored(name)
	if err != nil {
		return nil, err
	}
	report := e.statusOf(s)
	l := newListing("part", "status")
	l.add("state", string(report.State))
	if report.Reason != "" {
		l.add("reason", report.Reason)
	}
	if report.Job != nil {
		l.add("job", report.Job.String())
	}
	for _, warning := range report.Warnings {
		l.add("warning", warning)
	}
	if report.Loading {
		l.add("counts", "unknown until its state is loaded")
		return l, nil
	}
	for _, wait := range report.Waits {
		l.add("waiting for "+wait.For, wait.Text)
	}
	for _, count := range report.Counts() {
		cut := strings.LastIndex(count, ": ")
		l.add(count[:cut], count[cut+2:])
	}
	for _, slot := range report.ReplicationSlots {
		l.add("replication slot on "+slot.Connection, describeSlot(slot))
	}
	if report.ShuffleRows > 0 {
		l.add("shuffle", humanize.Comma(report.ShuffleRows)+" rows wait for their worker")
	}
	for _, worker := range report.Workers {
		l.add("worker "+worker.Name, worker.String())
	}
	for _, source := range report.Sources {
		switch {
		case source.Snapshot != nil:
			l.add(source.Name, source.Snapshot.String())
		case source.HeldBackBy != nil:
			l.add(source.Name, status.DescribeWatermark(&source))
		case source.Refresh != nil:
			l.add(source.Name, source.Refresh.Describe(e.config.Now()))
		}
	}
	for _, stage := range report.Stages {
		if stage.Diagnosis != nil {
			l.add(stage.ID+", why rows do not match", stage.Diagnosis.String())
		}
		for _, side := range stage.Sides {
			for _, cause := range side.Causes {
				l.add(stage.ID+", "+side.Name, cause.String())
			}
		}
	}
	return l, nil
}

func (e *Engine) validate(ctx context.Context, c *catalog.Catalog, name string) (*listing, error) {
	connection, _ := c.Names.Connection(name)
	err := e.connect(c.Names).Validate(ctx, name)
	l := newListing("connection", "address", "result")
	l.add(connection.Name, e.connect(nil).Describe(connection).Address, "ok")
	return l, err
}

// print lists a topic's records from its start, until the LIMIT or the client's end.
func (e *Engine) print(ctx context.Context, c *catalog.Catalog, command *parser.Command, out *output) error {
	connections := e.connect(c.Names)
	topic, err := connections.TopicNamed(command.Name.Text)
	if err != nil {
		return err
	}
	source, err := connections.Follow(ctx, topic)
	if err != nil {
		return err
	}
	defer source.Close()
	l := newListing(insertIf(topic.Origin.Several, 0, "topic", "partition INT", "offset BIGINT", "timestamp TIMESTAMP", "key", "value")...)
	if err := out.begin(l.columns); err != nil {
		return err
	}
	wants := func(printed int64) bool { return command.Limit == nil || printed < command.Limit.Rows }
	for printed := int64(0); wants(printed) && ctx.Err() == nil; {
		chunks, err := source.Next(ctx, func(err error) { out.notice(api.Notice{Warning: true, Text: err.Error()}) })
		if err != nil {
			return err
		}
		for _, chunk := range chunks {
			for i := 0; i < len(chunk.Records) && wants(printed); i, printed = i+1, printed+1 {
				r := recordOf(chunk.Partition, chunk.Records[i])
				if topic.Origin.Several {
					r.Partition = chunk.Next.Partition
				}
				l.add(insertIf[any](topic.Origin.Several, 0, chunk.Next.Topic, r.Partition, r.Offset, r.Timestamp, r.Key, r.Value)...)
			}
		}
		if err := l.flush(out); ignoreCancel(ctx, err) != nil {
			return err
		}
	}
	return out.send(out.to.End)
}

func recordOf(partition int32, r connectors.Record) api.Record {
	text := func(b []byte) *string {
		if b == nil {
			return nil
		}
		return new(strings.ToValidUTF8(string(b), "\uFFFD"))
	}
	const lastMillisecond = 253402300799999 // of the year 9999
	at := time.UnixMilli(min(max(r.Time, 0), lastMillisecond)).UTC()
	return api.Record{Partition: partition, Offset: r.Offset, Timestamp: at, Key: text(r.Key), Value: text(formats.Readable(r.Value))}
}

func (e *Engine) listGaps(command *parser.Command) (*listing, error) {
	s, err := e.stored(command.Name.Text)
	if err != nil {
		return nil, err
	}
	l := newListing("from TIMESTAMP", "to TIMESTAMP", "stage", "cause", "rows BIGINT")
	for _, gap := range s.Monitor.Status().Gaps {
		l.add(gap.From, gap.To, gap.Stage, gap.Cause, gap.Rows)
	}
	return l, nil
}
