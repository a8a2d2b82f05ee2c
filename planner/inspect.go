package planner

import (
	"maps"
	"slices"

	"braid/column"
	"braid/parser"
)

// Connections lists the connections by name.
func (c *Catalog) Connections() []Connection {
	return mapSlice(slices.Sorted(maps.Keys(c.connections)), func(key string) Connection {
		connection, _ := c.Connection(key)
		return connection
	})
}

// Source returns a stream or table with all its own columns, and after them any
// metadata that its definition reads.
func (c *Catalog) Source(name string) (Source, bool) {
	def := c.inputs[nameKey(name)].source
	if def == nil {
		return Source{}, false
	}
	own := columnSet{}
	for i := range def.own {
		own[i] = true
	}
	source, _ := def.narrow(own, false)
	return source, true
}

// Columns returns those of a stream, table, view or undeclared topic. It fails for a
// view that a later change has broken.
func (c *Catalog) Columns(name parser.Name) ([]column.Field, error) {
	def, found := c.inputs[nameKey(name.Text)]
	if !found {
		var err error
		if def.source, err = newBinder(c).undeclared(name); err != nil {
			return nil, err
		}
	}
	if def.source != nil {
		return slices.Clone(def.source.Fields[:def.source.own]), nil
	}
	r, err := newBinder(c).subquery(def.view)
	if err != nil {
		return nil, err
	}
	return mapSlice(r.scope.columns, func(v namedValue) column.Field { return column.Field{Name: v.name, Type: v.value.Type} }), nil
}

// Replace is Define as under OR REPLACE, whatever the definition says.
func (c *Catalog) Replace(d parser.Definition) error {
	switch d := d.(type) {
	case *parser.CreateConnection:
		return c.Define(replacing(*d))
	case *parser.CreateSource:
		return c.Define(replacing(*d))
	case *parser.CreateView:
		return c.Define(replacing(*d))
	}
	return c.Define(d)
}

func replacing[T any, D interface {
	*T
	parser.Definition
}](copied T) D {
	D(&copied).Head().OrReplace = true
	return &copied
}

// Drop removes a definition. A built-in connection goes back to what it was.
func (c *Catalog) Drop(kind parser.Kind, name string) {
	key := nameKey(name)
	if kind != parser.ConnectionKind {
		delete(c.inputs, key)
	} else if builtIn, found := NewCatalog().connections[key]; found {
		c.connections[key] = builtIn
	} else {
		delete(c.connections, key)
	}
}

// Uses reports whether a definition in the catalog, or a pipeline, names an object.
func (c *Catalog) Uses(d parser.Definition, kind parser.Kind, name string) bool {
	isConnection := kind == parser.ConnectionKind
	isNamed := func(input string) bool {
		if !isConnection {
			return sameName(input, name)
		}
		// An input that nothing defines is a topic on kafka.
		_, defined := c.inputs[nameKey(input)]
		return !defined && !sameName(input, DeadLettersName) && sameName(name, string(KafkaSystem))
	}
	switch d := d.(type) {
	case *parser.CreateSource:
		source, _ := c.Source(d.Name.Text)
		return isConnection && source.Kafka != nil && sameName(source.Kafka.Connection, name)
	case *parser.CreateView:
		return reads(d.Query, isNamed)
	case *parser.CreatePipeline:
		return reads(d.Query, isNamed) || isConnection && writesThrough(d, name)
	}
	return false
}

func writesThrough(p *parser.CreatePipeline, connection string) bool {
	through := func(target []parser.Name) bool { return len(target) > 1 && sameName(target[0].Text, connection) }
	return through(p.Target) || slices.ContainsFunc(p.Options, func(o parser.Option) bool {
		return optionKey(o.Name) == "dead_letters" && through(deadLetterParts(o))
	})
}

// reads reports whether a query names an input that is wanted.
func reads(q *parser.Query, wanted func(input string) bool) bool {
	is := func(in parser.Input) bool {
		return in.Query == nil && wanted(in.Name.Text) || in.Query != nil && reads(in.Query, wanted)
	}
	return is(q.From) || slices.ContainsFunc(q.Joins, func(j parser.Join) bool { return j.Unnest == nil && is(j.Input) })
}

// Columns lists those that an expression, which may be nil, reads.
func (e *Expr) Columns() (columns []int) {
	visitColumns(e, func(c *Expr) { columns = append(columns, c.Column) })
	return columns
}

// Summary gives the title and lines that Explain has for a source, a stage or the
// output, without the flows between them.
func (p *Plan) Summary(part Part) (title string, lines []string) {
	e := explainer{plan: p, notes: func(Part) []string { return nil }, shown: map[int]bool{}}
	switch part.Kind {
	case SourcePart:
		b := e.source(part.Index)
		return b.title, b.lines
	case StagePart:
		b := e.stage(part.Index)
		return b.title, append([]string{b.children[0].lines[0]}, b.lines...)
	}
	return describeTarget(p.Target), []string{"columns: " + describeFields(p.Output.Columns)}
}
