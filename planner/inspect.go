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

// Source returns a stream or table with all its declared columns.
func (c *Catalog) Source(name string) (Source, bool) {
	if def := c.inputs[nameKey(name)].source; def != nil {
		return def.Source, true
	}
	return Source{}, false
}

// Columns returns those of a stream, table or view. It fails for a view that a
// later change has broken.
func (c *Catalog) Columns(name parser.Name) ([]column.Field, error) {
	def, err := c.input(name)
	if err != nil {
		return nil, err
	} else if def.source != nil {
		return def.source.Fields, nil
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
	switch d := d.(type) {
	case *parser.CreateSource:
		source, _ := c.Source(d.Name.Text)
		return isConnection && source.Kafka != nil && sameName(source.Kafka.Connection, name)
	case *parser.CreateView:
		return !isConnection && reads(d.Query, name)
	case *parser.CreatePipeline:
		if isConnection {
			return len(d.Target) > 1 && sameName(d.Target[0].Text, name)
		}
		return reads(d.Query, name)
	}
	return false
}

func reads(q *parser.Query, name string) bool {
	inputs := append(mapSlice(q.Joins, func(j parser.Join) parser.Input { return j.Input }), q.From)
	return slices.ContainsFunc(inputs, func(in parser.Input) bool {
		return in.Query == nil && sameName(in.Name.Text, name) || in.Query != nil && reads(in.Query, name)
	})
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
