package planner

import (
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"braid/parser"
)

// Catalog holds the connections, streams, tables and views that queries can
// name. Planning only reads it; Define must not run beside any other call.
type Catalog struct {
	// Infer, which may be nil, finds the columns of a source that lists none, when it is
	// defined, and of a topic that FROM names, each time that is planned. It gets a source
	// with no Fields and returns it with them. It also sets Format.Name, which is empty
	// for a topic whose format is not given.
	Infer func(source Source) (Source, error)

	// Both maps are keyed by folded name, and their values never change.
	connections map[string]connectionDef
	inputs      map[string]inputDef
}

// inputDef is something that FROM can name: a source, or else a view.
type inputDef struct {
	name   parser.Name
	source *sourceDef
	view   *parser.Query
	// size is the length of a view's SQL.
	size int
}

// NewCatalog returns a catalog that knows the connections kafka and clickhouse.
func NewCatalog() *Catalog {
	c := &Catalog{connections: map[string]connectionDef{}, inputs: map[string]inputDef{}}
	for _, system := range []System{KafkaSystem, ClickHouseSystem} {
		name := string(system)
		c.connections[name] = connectionDef{Connection: Connection{Name: name, System: system, Default: true}}
	}
	return c
}

// Clone returns a copy that can be changed without changing c.
func (c *Catalog) Clone() *Catalog {
	return &Catalog{Infer: c.Infer, connections: maps.Clone(c.connections), inputs: maps.Clone(c.inputs)}
}

// Define checks a CREATE CONNECTION, STREAM, TABLE or VIEW and adds what it
// declares. After an error the catalog is as it was.
func (c *Catalog) Define(s parser.Statement) error {
	switch s := s.(type) {
	case *parser.CreateConnection:
		return c.defineConnection(s)
	case *parser.CreateSource:
		return c.defineSource(s)
	case *parser.CreateView:
		return c.defineView(s)
	}
	return s.Position().Errorf("this statement does not define a connection, stream, table or view")
}

func (c *Catalog) defineSource(s *parser.CreateSource) error {
	// Nothing is sampled for a definition that will not be kept.
	if old, taken := c.inputs[nameKey(s.Name.Text)]; taken && !s.OrReplace && len(s.Columns) == 0 {
		return definedTwice(s.Create, old.name.Pos)
	}
	source, err := c.checkSource(s)
	if err != nil {
		return err
	}
	return c.addInput(s.Create, inputDef{name: s.Name, source: source})
}

func (c *Catalog) defineView(s *parser.CreateView) error {
	// A view is planned anew wherever it is used, so it follows a source that is
	// replaced. This first planning only finds its faults.
	b := newBinder(c)
	if s.OrReplace {
		b.openViews = []string{nameKey(s.Name.Text)}
	}
	if _, err := b.subquery(s.Query); err != nil {
		return err
	}
	return c.addInput(s.Create, inputDef{name: s.Name, view: s.Query, size: s.End() - s.Offset})
}

func (c *Catalog) addInput(s parser.Create, def inputDef) error {
	key := nameKey(s.Name.Text)
	if old, taken := c.inputs[key]; taken && !s.OrReplace {
		return definedTwice(s, old.name.Pos)
	}
	c.inputs[key] = def
	return nil
}

// definedTwice is the answer to a CREATE whose name is taken, which is no error
// under IF NOT EXISTS.
func definedTwice(s parser.Create, first parser.Pos) error {
	if s.IfNotExists {
		return nil
	}
	line, column := first.LineColumn()
	return s.Name.Errorf("%q is already defined at %s:%d:%d", s.Name.Text, first.File.Name, line, column).
		Hintf("choose another name, or write CREATE OR REPLACE")
}

func (c *Catalog) unknownInput(name parser.Name) *parser.Error {
	var known []string
	for _, key := range slices.Sorted(maps.Keys(c.inputs)) {
		known = append(known, c.inputs[key].name.Text)
	}
	err := name.Errorf("unknown stream, table or view %q", name.Text)
	if near, ok := parser.Nearest(name.Text, known); ok {
		return err.Hintf("did you mean %s?", parser.QuoteName(near))
	}
	if _, ok := parser.Nearest(name.Text, []string{DeadLettersName, "dead_letters"}); ok {
		return err.Hintf("for rejected records, write SELECT * FROM %s", DeadLettersName)
	}
	return err.Hintf("declare it first: CREATE STREAM %s (column TYPE, ...)", parser.QuoteName(name.Text))
}

// nameKey folds a name, since names ignore letter case.
func nameKey(name string) string { return strings.ToLower(name) }

// sameName folds only as far as it must, since a wide query compares millions of pairs.
func sameName(a, b string) bool {
	const caseBit = 'a' - 'A'
	for i := 0; i < min(len(a), len(b)) && a[i]|b[i] < utf8.RuneSelf; i++ {
		if a[i]|caseBit != b[i]|caseBit {
			return false
		}
	}
	return nameKey(a) == nameKey(b)
}

// suggestName gives err the nearest known name as its hint, or else lists them.
func suggestName(err *parser.Error, name, plural string, known []string) *parser.Error {
	if near, ok := parser.Nearest(name, known); ok {
		return err.Hintf("did you mean %s?", parser.QuoteName(near))
	}
	const most = 12
	if len(known) > most {
		return err.Hintf("the %s are %s and %d more", plural, nameList(known[:most]), len(known)-most)
	}
	return err.Hintf("the %s are %s", plural, nameList(known))
}

func nameList(names []string) string {
	return strings.Join(mapSlice(names, parser.QuoteName), ", ")
}

func mapSlice[T, U any](in []T, f func(T) U) []U {
	var out []U
	for _, v := range in {
		out = append(out, f(v))
	}
	return out
}
