package planner

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"braid/column"
	"braid/parser"
)

// DeadLettersName is what FROM calls the dead letters of every pipeline.
const DeadLettersName = "braid.dead_letters"

// inferColumns gives a source that lists no columns those that its records have.
func (c *Catalog) inferColumns(d *sourceDef, s *parser.CreateSource) error {
	fields, err := c.infer(d)
	if err != nil {
		return s.Name.Errorf("cannot infer the columns of %q: %v", d.Name, err).
			Hintf("list them after the name: (id BIGINT, name STRING, ...)")
	}
	// A sample cannot tell an epoch time from any other number, but a WATERMARK can.
	if s.Watermark != nil {
		i := indexOfField(fields, s.Watermark.Column.Text)
		if i >= 0 && (fields[i].Type.Kind.IsNumber() || fields[i].Type.Kind == column.String) {
			fields[i].Type = column.TimestampOf(column.DefaultTimestampPrecision)
		}
	}
	d.setColumns(fields)
	return nil
}

// infer returns a source's columns, and settles its format.
func (c *Catalog) infer(d *sourceDef) ([]column.Field, error) {
	if c.Infer == nil {
		return nil, errors.New("its records cannot be read from here")
	}
	found, err := c.Infer(d.Source)
	if err != nil {
		return nil, err
	}
	if len(found.Fields) == 0 {
		return nil, errors.New("its records have no fields")
	} else if len(found.Fields) > maxColumns {
		return nil, fmt.Errorf("its records have more than %d fields", maxColumns)
	}
	spellings := map[string]string{}
	for _, f := range found.Fields {
		if !f.Type.IsValid() {
			return nil, fmt.Errorf("the type that is stored for its field %q is damaged", f.Name)
		}
		if other, taken := spellings[nameKey(f.Name)]; taken {
			return nil, fmt.Errorf("its fields %q and %q would be one column, as names ignore letter case", other, f.Name)
		}
		spellings[nameKey(f.Name)] = f.Name
	}
	d.Format.Name = cmp.Or(d.Format.Name, found.Format.Name, jsonFormat)
	return slices.Clone(found.Fields), nil
}

// undeclared returns what a name in FROM means if nothing defines it: the dead
// letters, or else the topic of that name.
func (b *binder) undeclared(name parser.Name) (*sourceDef, error) {
	isDeadLetters := sameName(name.Text, DeadLettersName)
	for _, use := range b.sources {
		if use.def.Name == name.Text || isDeadLetters && use.def.DeadLetters {
			return use.def, nil
		}
	}
	if isDeadLetters {
		b.deadLetters = &name.Pos
		return &sourceDef{Source: Source{Name: DeadLettersName, DeadLetters: true, Fields: DeadLetterFields}, own: len(DeadLetterFields)}, nil
	}

	c := b.catalog
	unknown := c.unknownInput(name)
	def := &sourceDef{connection: parser.Name{Pos: name.Pos, Text: string(KafkaSystem)}}
	def.Source = Source{
		Name:  name.Text,
		Kafka: &KafkaSource{Connection: def.connection.Text, Topic: name.Text, Start: Earliest},
		Time:  Time{IdleTimeout: defaultIdleTimeout},
	}
	if c.Infer == nil || !isTopicName(name.Text) || c.checkConnection(def) != nil {
		return nil, unknown
	}
	fields, err := c.infer(def)
	if err != nil {
		unknown.Problem += fmt.Sprintf(", and it cannot be read as a topic: %v", err)
		return nil, unknown
	}
	def.setColumns(fields)
	return def, nil
}
