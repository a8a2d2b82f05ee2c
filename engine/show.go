package engine

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"braid/api"
	"braid/column"
	"braid/connectors"
	"braid/connectors/kafka"
	"braid/parser"
	"braid/planner"
)

// checkRead makes sure that what a reading command names will be there.
func (d *draft) checkRead(c *parser.Command) error {
	switch c.Verb {
	case parser.ShowCreate, parser.ShowDeadLetters:
		if c.Limit != nil && c.Limit.Rows > maxDeadLetters {
			return c.Limit.Errorf("at most %d dead letters can be listed at once", maxDeadLetters).Hintf("SELECT from braid.dead_letters has no such limit")
		}
		_, err := d.definitionOf(c.Kind, c.Name)
		return err
	case parser.Describe:
		if c.Kind == "" && d.readsBareTopic(c.Name.Text) {
			return nil
		}
		_, err := d.lookUp(c.Kind, c.Name)
		if _, isConnection := d.names.Connection(c.Name.Text); isConnection && (c.Kind == "" || c.Kind == parser.ConnectionKind) {
			return nil
		}
		return err
	case parser.ShowWorkers:
		if d.config.Cluster == nil {
			return c.Errorf("this braid works alone, and has no workers").Hintf("braid serve --cluster NAME starts one, and braid --server URL reaches it")
		}
	case parser.Validate, parser.ShowTopics:
		connection, found := d.names.Connection(c.Name.Text)
		if c.Name.Text != "" && !found {
			_, err := d.lookUp(parser.ConnectionKind, c.Name)
			return err
		} else if c.Verb == parser.ShowTopics && connection.System == planner.ClickHouseSystem {
			return c.Name.Errorf("%q is a connection to ClickHouse, which has no topics", connection.Name).Hintf("name one to Kafka")
		}
	}
	return nil
}

// show runs a command that only reads.
func (e *Engine) show(ctx context.Context, c *catalog, command *parser.Command, out *output) error {
	var t *listing
	var err error
	switch command.Verb {
	case parser.Print:
		return placed(command.Name.Pos, e.print(ctx, c, command, out))
	case parser.ShowCreate:
		o, err := c.definitionOf(command.Kind, command.Name)
		if err != nil {
			return err
		}
		text := o.SQL + ";"
		if declared, ok := o.definition.(*parser.CreateSource); ok && len(declared.Columns) == 0 {
			source, _ := c.names.Source(o.Name)
			text += "\n-- inferred: " + strings.NewReplacer("\n", " ", "\r", " ").Replace(columnList(source.Fields))
		}
		return out.send(func() error { return out.to.Text(text) })
	case parser.Describe:
		t, err = e.describe(c, command)
	case parser.Validate:
		t, err = e.validate(ctx, c, command.Name.Text)
	case parser.ShowTopics:
		t, err = e.listTopics(ctx, c, command.Name.Text)
	case parser.ShowDeadLetters:
		t, err = e.listDeadLetters(ctx, command)
	case parser.ShowConnections:
		t = e.listConnections(c.names.Connections())
	case parser.ShowPipelines:
		t = e.listPipelines()
	case parser.ShowWorkers:
		t = e.listWorkers()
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

// listing is a small result.
type listing struct {
	columns []api.Column
	lines   []byte
}

// newListing takes columns as "name" for a STRING, or "name TYPE".
func newListing(columns ...string) *listing {
	l := &listing{}
	for _, c := range columns {
		name, kind, typed := strings.Cut(c, " ")
		if !typed {
			kind = column.String.String()
		}
		l.columns = append(l.columns, api.Column{Name: name, Type: kind})
	}
	return l
}

func (l *listing) add(values ...any) {
	separator := byte('{')
	for i, value := range values {
		l.lines = append(column.AppendJSONString(append(l.lines, separator), []byte(l.columns[i].Name)), ':')
		if text, ok := value.(*string); ok && text != nil {
			value = *text
		}
		if text, ok := value.(string); ok {
			l.lines = column.AppendJSONString(l.lines, []byte(text))
		} else if encoded, err := json.Marshal(value); err == nil {
			l.lines = append(l.lines, encoded...)
		} else {
			// Only a time after the year 9999 has no JSON.
			l.lines = append(l.lines, "null"...)
		}
		separator = ','
	}
	l.lines = append(l.lines, '}', '\n')
}

func (l *listing) send(out *output) error {
	if err := out.begin(l.columns); err != nil {
		return err
	}
	if err := l.flush(out); err != nil {
		return err
	}
	return out.send(out.to.End)
}

func (l *listing) flush(out *output) (err error) {
	if len(l.lines) > 0 {
		_, err = out.Write(l.lines)
	}
	l.lines = l.lines[:0]
	return err
}

func listFunctions() *listing {
	l := newListing("function", "summary", "aliases")
	for _, f := range planner.Functions {
		l.add(f.Signature, f.Summary, strings.Join(f.Aliases, ", "))
	}
	return l
}

func listRelations(c *catalog, verb parser.Verb) *listing {
	kinds := map[parser.Verb][]parser.Kind{
		parser.ShowStreams: {parser.StreamKind}, parser.ShowTables: {parser.TableKind},
		parser.ShowViews: {parser.ViewKind}, parser.ShowSources: {parser.StreamKind, parser.TableKind},
	}[verb]
	l := newListing("name", "kind", "reads")
	for _, o := range c.ofKind(kinds...) {
		var reads []string
		if source, found := c.names.Source(o.Name); found && source.File != nil {
			reads = []string{source.File.Path}
		} else if found {
			reads = []string{source.Kafka.Connection + "." + source.Kafka.Topic}
		}
		for _, other := range c.objects {
			if isRelation(other.Kind) && c.names.Uses(o.definition, other.Kind, other.Name) {
				reads = append(reads, other.Name)
			}
		}
		l.add(o.Name, o.Kind, strings.Join(reads, ", "))
	}
	return l
}

func (e *Engine) listConnections(connections []planner.Connection) *listing {
	l := newListing("name", "system", "address")
	for _, connection := range connections {
		shown := e.connectionOf(connection)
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
		l.add(p.Name, p.State, p.Target.Name, read, p.Target.Written, lag, p.DeadLetters, p.Reason)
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

func (e *Engine) listTopics(ctx context.Context, c *catalog, connection string) (*listing, error) {
	topics, err := e.topics(ctx, c, connection)
	l := newListing("name", "partitions INT")
	for _, topic := range topics {
		l.add(topic.Name, topic.Partitions)
	}
	return l, err
}

func (e *Engine) listDeadLetters(ctx context.Context, command *parser.Command) (*listing, error) {
	limit := int64(100)
	if command.Limit != nil {
		limit = command.Limit.Rows
	}
	letters, err := e.DeadLetters(ctx, command.Name.Text, int(limit))
	l := newListing("time TIMESTAMP", "source", "partition INT", "offset BIGINT", "reason", "record")
	for _, letter := range letters {
		record := letter.Record + string(letter.RecordBase64)
		if record == "" {
			record = letter.Row
		}
		l.add(letter.Time, letter.Source, letter.Partition, letter.Offset, letter.Reason, record)
	}
	return l, err
}

func (e *Engine) describe(c *catalog, command *parser.Command) (*listing, error) {
	o, err := c.lookUp(command.Kind, command.Name)
	if command.Kind == "" && c.readsBareTopic(command.Name.Text) {
		o, err = &object{Kind: parser.StreamKind, Name: command.Name.Text}, nil
	}
	if connection, found := c.names.Connection(command.Name.Text); found && (o == nil || o.Kind == parser.ConnectionKind) {
		return e.listConnections([]planner.Connection{connection}), nil
	} else if err != nil {
		return nil, err
	}
	if o.Kind == parser.PipelineKind {
		return e.describePipeline(o.Name)
	}
	fields, err := c.names.Columns(command.Name)
	source, _ := c.names.Source(o.Name)
	l := newListing("column", "type", "note")
	for i, field := range fields {
		var notes []string
		if source.Table != nil && slices.Contains(source.Table.Key, i) {
			notes = append(notes, "primary key")
		} else if field.NotNull {
			notes = append(notes, "not null")
		}
		if source.Time.Kind == planner.ColumnTime && source.Time.Column == i {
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
	status := s.monitor.status()
	l := newListing("part", "status")
	l.add("state", string(status.State))
	if status.Reason != "" {
		l.add("reason", status.Reason)
	}
	for _, warning := range status.Warnings {
		l.add("warning", warning)
	}
	for _, count := range status.Counts() {
		cut := strings.LastIndex(count, ": ")
		l.add(count[:cut], count[cut+2:])
	}
	if status.ShuffleRows > 0 {
		l.add("shuffle", humanize.Comma(status.ShuffleRows)+" rows wait for their worker")
	}
	for _, worker := range status.Workers {
		l.add("worker "+worker.Name, worker.String())
	}
	for _, source := range status.Sources {
		if source.HeldBackBy != nil {
			l.add(source.Name, describeWatermark(&source))
		}
	}
	for _, stage := range status.Stages {
		for _, side := range stage.Sides {
			for _, cause := range side.Causes {
				l.add(stage.ID+", "+side.Name, cause.String())
			}
		}
	}
	return l, nil
}

func (e *Engine) validate(ctx context.Context, c *catalog, name string) (*listing, error) {
	connection, _ := c.names.Connection(name)
	var err error
	if connection.System == planner.KafkaSystem {
		if _, err = e.topics(ctx, c, name); err == nil {
			err = e.connections(c.names).checkRegistry(ctx, name)
		}
	} else {
		_, err = e.tables(ctx, c, name)
	}
	l := newListing("connection", "address", "result")
	l.add(connection.Name, e.connectionOf(connection).Address, "ok")
	return l, err
}

// topicOf reads PRINT's name as a source's, a connection's and a topic's, or a topic's.
func topicOf(c *catalog, name string) (connection, topic string) {
	if source, _ := c.names.Source(name); source.Kafka != nil {
		return source.Kafka.Connection, source.Kafka.Topic
	}
	first, rest, dotted := strings.Cut(name, ".")
	if named, _ := c.names.Connection(first); dotted && named.System == planner.KafkaSystem {
		return first, rest
	}
	return string(planner.KafkaSystem), name
}

// print lists a topic's records from its start, until the LIMIT or the client's end.
func (e *Engine) print(ctx context.Context, c *catalog, command *parser.Command, out *output) error {
	config, err := e.connections(c.names).readTopic(topicOf(c, command.Name.Text))
	if err != nil {
		return err
	}
	wake := newSignal()
	config.Wake = wake.raise
	source, err := kafka.Open(ctx, config)
	if err != nil {
		return err
	}
	defer source.Close()
	l := newListing("partition INT", "offset BIGINT", "timestamp TIMESTAMP", "key", "value")
	if err := out.begin(l.columns); err != nil {
		return err
	}
	wants := func(printed int64) bool { return command.Limit == nil || printed < command.Limit.Rows }
	for printed := int64(0); wants(printed) && ctx.Err() == nil; {
		chunks, err := poll(ctx, source, wake, func(err error) { out.notice(api.Notice{Warning: true, Text: err.Error()}) })
		if err != nil {
			return err
		}
		for _, chunk := range chunks {
			for i := 0; i < len(chunk.Records) && wants(printed); i, printed = i+1, printed+1 {
				r := recordOf(chunk.Partition, chunk.Records[i])
				l.add(r.Partition, r.Offset, r.Timestamp, r.Key, r.Value)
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
	return api.Record{Partition: partition, Offset: r.Offset, Timestamp: at, Key: text(r.Key), Value: text(r.Value)}
}
