package planner

import (
	"regexp"
	"slices"
	"strings"
	"time"

	"braid/column"
	"braid/parser"
)

const (
	recordTimeDisorder = 5 * time.Second
	defaultIdleTimeout = 5 * time.Second
)

var sourceOptions = optionNames{
	owner: "a stream or table",
	known: []string{
		"connector", "path", "connection", "topic", "format", "start",
		"late", "idle_timeout", "time", "on_error", "ttl",
	},
	unsupported: []string{"envelope", "end", "refresh"},
}

var topicName = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)

// sourceDef is a checked stream or table.
type sourceDef struct {
	// Source has every declared column. A plan gets a copy with those it needs.
	Source
	ttl time.Duration
	// connection is looked up again for each plan, as it may have been replaced.
	connection parser.Name
}

func (c *Catalog) checkSource(s *parser.CreateSource) (*sourceDef, error) {
	def := &sourceDef{Source: Source{Name: s.Name.Text}}
	if err := def.declareColumns(s); err != nil {
		return nil, err
	}
	if err := def.declareWatermark(s.Watermark); err != nil {
		return nil, err
	}
	if err := def.declareTable(s); err != nil {
		return nil, err
	}

	options := readOptions(s.Options, sourceOptions)
	if options.choice("connector", "kafka", "file") == "file" {
		def.readFile(s, options)
	} else {
		def.readTopic(s, options)
	}
	options.refuseValues("format", "braid reads 'json'", "csv", "avro", "protobuf")
	options.choice("format", "json")
	def.FailOnError = options.choice("on_error", "dead_letter", "fail") == "fail"
	if !s.Table {
		options.refuse("a stream", "a stream's rows are held for as long as WITHIN says", "ttl")
	}
	def.ttl = options.span("ttl", 0)
	def.readTime(options)
	if options.err != nil {
		return nil, options.err
	}
	return def, c.checkConnection(def)
}

func (d *sourceDef) declareColumns(s *parser.CreateSource) error {
	if len(s.Columns) == 0 {
		return s.Name.Errorf("%q has no columns", d.Name).Hintf("list them after the name: (id BIGINT, name STRING, ...)")
	}
	seen := map[string]bool{}
	for _, c := range s.Columns {
		if seen[nameKey(c.Name.Text)] {
			return c.Name.Errorf("the column %q is declared twice", c.Name.Text).
				Hintf("remove one of them; names ignore letter case")
		}
		seen[nameKey(c.Name.Text)] = true
		d.Fields = append(d.Fields, column.Field{Name: c.Name.Text, Type: c.Type, NotNull: c.NotNull})
	}
	return nil
}

func (d *sourceDef) field(name parser.Name) (int, error) {
	names := mapSlice(d.Fields, fieldName)
	if i := slices.IndexFunc(names, func(n string) bool { return sameName(n, name.Text) }); i >= 0 {
		return i, nil
	}
	return 0, unknownColumn(name, d.Name, names)
}

func fieldName(f column.Field) string { return f.Name }

func (d *sourceDef) declareWatermark(w *parser.Watermark) error {
	if w == nil {
		return nil
	}
	i, err := d.field(w.Column)
	if err != nil {
		return err
	}
	if f := d.Fields[i]; f.Type.Kind != column.Timestamp {
		return w.Column.Errorf("the WATERMARK column %q is %s, not TIMESTAMP", f.Name, f.Type).
			Hintf("declare it as TIMESTAMP, which reads ISO 8601 text and epoch numbers alike")
	}
	d.Time = Time{Kind: ColumnTime, Column: i, Disorder: w.Disorder}
	return nil
}

func (d *sourceDef) declareTable(s *parser.CreateSource) error {
	const useTable = "write CREATE TABLE to keep the newest row of each key"
	switch {
	case !s.Table && len(s.PrimaryKey) > 0:
		return s.PrimaryKey[0].Errorf("a stream has no PRIMARY KEY").Hintf(useTable)
	case !s.Table && s.DeleteWhen != nil:
		return s.DeleteWhen.Position().Errorf("a stream has no DELETE WHEN").Hintf(useTable)
	case !s.Table:
		return nil
	case len(s.PrimaryKey) == 0:
		return s.Name.Errorf("the table %q has no PRIMARY KEY", d.Name).
			Hintf("add PRIMARY KEY (column) after its columns, or write CREATE STREAM if its records are events")
	}

	d.Table = &Table{}
	for _, name := range s.PrimaryKey {
		i, err := d.field(name)
		if err != nil {
			return err
		}
		if slices.Contains(d.Table.Key, i) {
			return name.Errorf("%q is in the PRIMARY KEY twice", name.Text).Hintf("remove one of them")
		}
		d.Fields[i].NotNull = true
		d.Table.Key = append(d.Table.Key, i)
	}
	if s.DeleteWhen == nil {
		return nil
	}
	var columns []namedValue
	for i, f := range d.Fields {
		columns = append(columns, namedValue{input: d.Name, name: f.Name, value: readColumn(i, f)})
	}
	var err error
	d.Table.DeleteWhen, err = bindCondition(s.DeleteWhen, scopeOf(d.Name, columns).resolve)
	return err
}

func (d *sourceDef) readFile(s *parser.CreateSource, options *optionList) {
	options.refuse("a file", "remove it, or remove connector = 'file' to read Kafka", "connection", "topic", "start")
	if !options.has("path") {
		options.fail(options.given["connector"].ValuePos.Errorf("a file source needs a path").
			Hintf("add path = 'records.jsonl'"))
	}
	d.File = &FileSource{Path: options.text("path", "")}
	if s.File != nil {
		d.File.Dir = s.File.Dir
	}
}

func (d *sourceDef) readTopic(s *parser.CreateSource, options *optionList) {
	options.refuse("a Kafka topic", "add connector = 'file' to read a file", "path")
	// An option that is not given is blamed on the source's name.
	placeOf := func(name string) parser.Pos {
		if o, ok := options.given[name]; ok {
			return o.ValuePos
		}
		return s.Name.Pos
	}
	if start := options.given["start"].Value; strings.IndexAny(start, "0123456789") == 0 {
		options.fail(placeOf("start").Errorf("starting at a time is not supported yet").
			Hintf("write 'earliest' or 'latest' or 'committed'"))
	}
	d.connection = parser.Name{Pos: placeOf("connection"), Text: options.text("connection", string(KafkaSystem))}
	d.Kafka = &KafkaSource{
		Connection: d.connection.Text,
		Topic:      options.text("topic", d.Name),
		Start:      Start(options.choice("start", string(Earliest), string(Latest), string(Committed))),
	}
	if !topicName.MatchString(d.Kafka.Topic) {
		options.fail(placeOf("topic").Errorf("%q cannot be the name of a Kafka topic", d.Kafka.Topic).
			Hintf("set topic to a name of up to 249 letters, digits, dots, dashes and underscores"))
	}
}

func (d *sourceDef) readTime(options *optionList) {
	if d.Table != nil && d.Time.Kind == Untimed {
		options.refuse("a table with no WATERMARK", "its rows have no time; remove the option, or add a WATERMARK",
			"time", "late", "idle_timeout")
	}
	if options.choice("time", "event", "processing") == "processing" {
		if d.Time.Kind == ColumnTime {
			options.fail(options.given["time"].ValuePos.Errorf("%q has both a WATERMARK and time = 'processing'", d.Name).
				Hintf("remove one: its rows are timed either by a column or as they are read"))
		}
		options.refuse("processing time", "remove it: a row that is timed as it is read is never late", "late")
		d.Time.Kind = ProcessingTime
	}
	if !options.is("idle_timeout", "never") {
		d.Time.IdleTimeout = options.span("idle_timeout", defaultIdleTimeout)
	}
	d.Time.SetLateAside = options.choice("late", "join", "dead_letter") == "dead_letter"
	if d.Time.SetLateAside {
		options.fail(d.requireTime(options.given["late"].Name.Pos, "late = 'dead_letter'"))
	}
}

// requireTime fails for the one kind of stream that has no time to fall back on.
func (d *sourceDef) requireTime(at parser.Pos, user string) error {
	if d.File == nil || d.Time.Kind != Untimed {
		return nil
	}
	name := "ts"
	if i := slices.IndexFunc(d.Fields, func(f column.Field) bool { return f.Type.Kind == column.Timestamp }); i >= 0 {
		name = parser.QuoteName(d.Fields[i].Name)
	}
	return at.Errorf("%s needs a time for the rows of %q, and a file gives none", user, d.Name).
		Hintf("add WATERMARK FOR %s AS %[1]s - INTERVAL 5 SECOND to its columns, or set time = 'processing'", name)
}

func (c *Catalog) checkConnection(d *sourceDef) error {
	if d.Kafka == nil {
		return nil
	}
	conn, err := c.connection(d.connection)
	if err != nil {
		return err
	}
	if conn.System != KafkaSystem {
		return d.connection.Errorf("%q cannot be read through %q, which is a ClickHouse connection", d.Name, conn.Name).
			Hintf("set connection to one made with CREATE CONNECTION ... TO KAFKA")
	}
	return nil
}

// narrow returns the source as a plan reads it, and the declared columns that
// remain: those that the query uses, and those that decide whether a record is
// accepted, when it happened and what it deletes.
func (d *sourceDef) narrow(used columnSet, timed bool) (Source, []int) {
	needed := used.with()
	if d.Time.Kind == ColumnTime {
		needed[d.Time.Column] = true
	}
	if d.Table != nil {
		needed = needed.with(d.Table.DeleteWhen)
	}
	s := d.Source
	s.Kafka, s.File, s.Fields = clonePointer(d.Kafka), clonePointer(d.File), nil
	var kept []int
	for i, f := range d.Fields {
		if needed[i] || f.NotNull {
			kept = append(kept, i)
			s.Fields = append(s.Fields, f)
		}
	}

	moved := func(i int) int { return slices.Index(kept, i) }
	switch {
	case s.Time.Kind == ColumnTime:
		s.Time.Column = moved(s.Time.Column)
	case s.Time.Kind == Untimed && d.Table == nil && (timed || s.Time.SetLateAside):
		s.Time.Kind, s.Time.Disorder = RecordTime, recordTimeDisorder
	}
	if d.Table != nil {
		s.Table = &Table{
			Key: mapSlice(d.Table.Key, moved),
			DeleteWhen: replaceColumns(d.Table.DeleteWhen, func(e *Expr) *Expr {
				return readColumn(moved(e.Column), d.Fields[e.Column])
			}),
		}
	}
	return s, kept
}

func clonePointer[T any](p *T) *T {
	if p == nil {
		return nil
	}
	return new(*p)
}
