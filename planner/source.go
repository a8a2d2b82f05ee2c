package planner

import (
	"maps"
	"slices"
	"strconv"
	"time"

	"braid/column"
	"braid/parser"
)

const (
	recordTimeDisorder = 5 * time.Second
	defaultIdleTimeout = 5 * time.Second
)

// metadataFields are the columns that every stream and table has beside its own.
var metadataFields = []column.Field{
	{Name: string(KeyMetadata), Type: column.Of(column.String)},
	{Name: string(TopicMetadata), Type: column.Of(column.String)},
	{Name: string(PartitionMetadata), Type: column.Of(column.Int32)},
	{Name: string(OffsetMetadata), Type: column.Of(column.Int64)},
	{Name: string(TimestampMetadata), Type: column.TimestampOf(3)},
	{Name: string(HeadersMetadata), Type: column.MapOf(column.Of(column.String))},
}

// sourceDef is a checked stream or table.
type sourceDef struct {
	// Source has every column: its own, then the metadata whose names they leave free.
	// A plan gets a copy with those it needs.
	Source
	// own is the number of columns before the metadata.
	own int
	ttl time.Duration
	// connection is looked up again for each plan, as it may have been replaced.
	connection parser.Name
}

func (c *Catalog) checkSource(s *parser.CreateSource) (*sourceDef, error) {
	if err := checkTableClauses(s); err != nil {
		return nil, err
	}
	def := &sourceDef{Source: Source{Name: s.Name.Text}}
	if s.Table {
		def.Table = &Table{}
	}
	options := readOptions(s.Options, sourceOptions)
	if def.readOrigin(s, options); options.err != nil {
		return nil, options.err
	}
	if err := c.checkConnection(def); err != nil {
		return nil, err
	}

	var err error
	if len(s.Columns) > 0 {
		err = def.declareColumns(s.Columns)
	} else {
		err = c.inferColumns(def, s)
	}
	if err != nil {
		return nil, err
	}
	if err := def.declareWatermark(s.Watermark); err != nil {
		return nil, err
	}
	if err := def.declareKey(s); err != nil {
		return nil, err
	}
	if def.Format.Name == csvFormat {
		def.Format.Columns = def.decoded()
	}
	def.readTime(options)
	return def, options.err
}

func checkTableClauses(s *parser.CreateSource) error {
	const useTable = "write CREATE TABLE to keep the newest row of each key"
	switch {
	case !s.Table && len(s.PrimaryKey) > 0:
		return s.PrimaryKey[0].Errorf("a stream has no PRIMARY KEY").Hintf(useTable)
	case !s.Table && s.DeleteWhen != nil:
		return s.DeleteWhen.Position().Errorf("a stream has no DELETE WHEN").Hintf(useTable)
	case s.Table && len(s.PrimaryKey) == 0:
		return s.Name.Errorf("the table %q has no PRIMARY KEY", s.Name.Text).
			Hintf("add PRIMARY KEY (column) after its columns, or write CREATE STREAM if its records are events")
	}
	return nil
}

func (d *sourceDef) declareColumns(columns []parser.ColumnDef) error {
	if len(columns) > maxColumns {
		return tooManyColumns(columns[maxColumns].Name.Pos, strconv.Quote(d.Name))
	}
	var fields []column.Field
	seen := map[string]bool{}
	for _, c := range columns {
		if seen[nameKey(c.Name.Text)] {
			return c.Name.Errorf("the column %q is declared twice", c.Name.Text).
				Hintf("remove one of them; names ignore letter case")
		}
		seen[nameKey(c.Name.Text)] = true
		field, err := declaredField(c)
		if err != nil {
			return err
		}
		fields = append(fields, field)
	}
	d.setColumns(fields)
	for i, c := range columns {
		if c.Value == nil {
			continue
		}
		value, err := bindValue(c.Value, d.scope(0))
		if err != nil {
			return err
		}
		d.Fields[i].Type = value.Type
		d.Derived = append(d.Derived, Derived{Field: i, Value: value})
	}
	return nil
}

// declaredField leaves a computed column without a type, until its value is bound.
func declaredField(c parser.ColumnDef) (column.Field, error) {
	field := column.Field{Name: c.Name.Text, Type: c.Type, NotNull: c.NotNull}
	if c.Path != nil {
		field.Path = c.Path.Text
		if _, err := column.ParsePath(field.Path); err != nil {
			return field, c.Path.Errorf("%v", err).Hintf(`write a PATH as in '$.user.id', '$.items[0]' or '$["a.b"]'`)
		}
	}
	if c.Format == nil {
		return field, nil
	}
	if !isTimeKind(c.Type.Kind) {
		return field, c.Format.Errorf("FORMAT is for a TIMESTAMP or a DATE, and %q is %s", field.Name, field.Type).
			Hintf("remove it, or change the column's type")
	}
	field.Format = c.Format.Text
	if _, err := column.ParseTimeFormat(field.Format, field.Type); err != nil {
		return field, c.Format.Errorf("%v", err).Hintf("write a FORMAT as in 'epoch_ms', 'iso8601' or '%%d/%%m/%%Y %%H:%%M'")
	}
	return field, nil
}

// setColumns gives the source its own columns, and the metadata after them.
func (d *sourceDef) setColumns(own []column.Field) {
	d.Fields, d.own = slices.Clone(own), len(own)
	for _, f := range metadataFields {
		if indexOfField(own, f.Name) < 0 {
			d.Derived = append(d.Derived, Derived{Field: len(d.Fields), Metadata: Metadata(f.Name)})
			d.Fields = append(d.Fields, f)
		}
	}
}

// decoded lists the columns that are read from a record's value.
func (s Source) decoded() (fields []column.Field) {
	for i, f := range s.Fields {
		if !slices.ContainsFunc(s.Derived, func(derived Derived) bool { return derived.Field == i }) {
			fields = append(fields, f)
		}
	}
	return fields
}

// scope names the source's columns, whose ids start at first.
func (d *sourceDef) scope(first int) scope {
	var columns []namedValue
	for i, f := range d.Fields {
		columns = append(columns, namedValue{name: f.Name, value: readColumn(first+i, f), metadata: i >= d.own})
	}
	return scopeOf(d.Name, columns)
}

func (d *sourceDef) field(name parser.Name) (int, error) {
	found, err := findColumn(d.scope(0).columns, name, d.Name)
	if err != nil {
		return 0, err
	}
	return found.value.Column, nil
}

func fieldName(f column.Field) string { return f.Name }

func indexOfField(fields []column.Field, name string) int {
	return slices.IndexFunc(fields, func(f column.Field) bool { return sameName(f.Name, name) })
}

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

func (d *sourceDef) declareKey(s *parser.CreateSource) error {
	for _, name := range s.PrimaryKey {
		i, err := d.field(name)
		switch {
		case err != nil:
			return err
		case slices.Contains(d.Table.Key, i):
			return name.Errorf("%q is in the PRIMARY KEY twice", name.Text).Hintf("remove one of them")
		case d.Fields[i].Type.Kind.IsNested():
			return name.Errorf("%q is %s, which cannot be in a PRIMARY KEY", name.Text, d.Fields[i].Type).
				Hintf("give the part that is the key a column of its own, as in id BIGINT PATH '$.user.id'")
		}
		d.Fields[i].NotNull = true
		d.Table.Key = append(d.Table.Key, i)
	}
	if s.DeleteWhen == nil {
		return nil
	}
	var err error
	d.Table.DeleteWhen, err = bindCondition(s.DeleteWhen, d.scope(0).resolve)
	return err
}

// requireTime fails for the kinds of stream that have no time to fall back on.
func (d *sourceDef) requireTime(at parser.Pos, user string) error {
	switch {
	case d.DeadLetters:
		return at.Errorf("%s needs rows in order of time, and those of %s are not", user, DeadLettersName).
			Hintf("copy them to ClickHouse with the pipeline's dead_letters option, and query them there")
	case d.File == nil || d.Time.Kind != Untimed:
		return nil
	}
	name := "ts"
	if i := slices.IndexFunc(d.Fields[:d.own], func(f column.Field) bool { return f.Type.Kind == column.Timestamp }); i >= 0 {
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

// needs returns the columns that a query uses, those that decide whether a record
// is accepted, when it happened and what it deletes, and all that these are computed from.
func (d *sourceDef) needs(used columnSet) columnSet {
	needed := used.with()
	for i, f := range d.Fields {
		if f.NotNull || d.Time.Kind == ColumnTime && d.Time.Column == i {
			needed[i] = true
		}
	}
	if d.Table != nil {
		needed = needed.with(d.Table.DeleteWhen)
	}
	for _, derived := range slices.Backward(d.Derived) {
		if needed[derived.Field] {
			visitColumns(derived.Value, func(c *Expr) { needed[c.Column] = true })
		}
	}
	return needed
}

// narrow returns the source as a plan reads it, and where each of its Fields is in d's.
func (d *sourceDef) narrow(used columnSet, timed bool) (Source, []int) {
	needed := d.needs(used)
	kept := slices.Sorted(maps.Keys(needed))
	moved := func(i int) int { return slices.Index(kept, i) }
	place := func(e *Expr) *Expr {
		return replaceColumns(e, func(c *Expr) *Expr { return readColumn(moved(c.Column), d.Fields[c.Column]) })
	}

	s := d.Source
	s.Kafka, s.File, s.Format.Proto = clonePointer(d.Kafka), clonePointer(d.File), clonePointer(d.Format.Proto)
	s.Format.Columns = slices.Clone(d.Format.Columns)
	s.Fields, s.Derived = mapSlice(kept, func(i int) column.Field { return d.Fields[i] }), nil
	for _, derived := range d.Derived {
		if needed[derived.Field] {
			s.Derived = append(s.Derived, Derived{Field: moved(derived.Field), Metadata: derived.Metadata, Value: place(derived.Value)})
		}
	}
	switch {
	case s.Time.Kind == ColumnTime:
		s.Time.Column = moved(s.Time.Column)
	case s.Time.Kind == Untimed && d.Table == nil && (timed || s.Time.SetLateAside):
		s.Time.Kind, s.Time.Disorder = RecordTime, recordTimeDisorder
	}
	if d.Table != nil {
		s.Table = &Table{Key: mapSlice(d.Table.Key, moved), DeleteWhen: place(d.Table.DeleteWhen)}
	}
	return s, kept
}

func clonePointer[T any](p *T) *T {
	if p == nil {
		return nil
	}
	return new(*p)
}
