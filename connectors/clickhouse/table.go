package clickhouse

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"braid/column"
)

type tableName struct{ database, name string }

// String quotes the name for a statement or a message.
func (n tableName) String() string { return identifier(n.database) + "." + identifier(n.name) }

// table is what the server says of a table or view.
type table struct {
	id            tableName
	UUID          string
	Engine        string
	EngineFull    string   `json:"engine_full"`
	Definition    string   `json:"create_table_query"`
	ViewDatabases []string `json:"dependencies_database"`
	ViewNames     []string `json:"dependencies_table"`
	columns       []tableColumn
}

type tableColumn struct {
	Name, Type     string
	DefaultKind    string `json:"default_kind"`
	Default        string `json:"default_expression"`
	InPartitionKey uint8  `json:"is_in_partition_key"`
}

var errNoTable = errors.New("does not exist, or the user may not see it")

func (c *client) describe(ctx context.Context, id tableName) (*table, error) {
	database, name := literal(id.database), literal(id.name)
	tables, err := selectRows[table](ctx, c, "SELECT uuid, engine, engine_full, create_table_query, dependencies_database, dependencies_table "+
		"FROM system.tables WHERE database = "+database+" AND name = "+name)
	if err != nil {
		return nil, err
	}
	if len(tables) == 0 {
		return nil, fmt.Errorf("table %s %w", id, errNoTable)
	}
	t := &tables[0]
	t.id = id
	t.columns, err = selectRows[tableColumn](ctx, c, "SELECT name, type, default_kind, default_expression, is_in_partition_key "+
		"FROM system.columns WHERE database = "+database+" AND table = "+name+" ORDER BY position")
	return t, err
}

// createStatement defines a table that holds every value of fields, NULL too.
func createStatement(id tableName, fields []column.Field, orderBy string) (string, error) {
	var columns []string
	key, settings := "tuple()", fmt.Sprintf("%s = %d", plainWindow, ampleWindow)
	for _, f := range fields {
		columns = append(columns, identifier(f.Name)+" "+typeFor(f))
		if f.Name == orderBy {
			key = identifier(f.Name)
			if !f.NotNull {
				settings += ", allow_nullable_key = 1"
			}
		}
	}
	if orderBy != "" && key == "tuple()" {
		return "", fmt.Errorf("cannot order table %s by %q, which is not a result column", id, orderBy)
	}
	return fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s (%s) ENGINE = MergeTree ORDER BY %s SETTINGS %s",
		id, strings.Join(columns, ", "), key, settings), nil
}

// mapping takes a result's columns to a table's. It never changes.
type mapping struct {
	targets []target
	insert  string
	// signature is the list of columns with which its blocks begin.
	signature []byte
}

// target is the table column that one result column goes to.
type target struct {
	dataType
	name, declared string
	hasDefault     bool
	from           column.Field
	route          route
}

// mapColumns matches fields to columns by name, and reports every misfit at once.
func (t *table) mapColumns(fields []column.Field) (*mapping, error) {
	m := &mapping{}
	var names []string
	var problems []error
	for _, f := range fields {
		to, err := t.targetOf(f)
		if err != nil {
			problems = append(problems, err)
			continue
		}
		if i := slices.IndexFunc(m.targets, func(other target) bool { return other.name == to.name }); i >= 0 {
			problems = append(problems, fmt.Errorf("result columns %q and %q both go to column %q of %s; rename one with AS",
				m.targets[i].from.Name, f.Name, to.name, t.id))
		}
		m.targets, names = append(m.targets, to), append(names, identifier(to.name))
	}
	m.insert = fmt.Sprintf("INSERT INTO %s (%s)", t.id, strings.Join(names, ", "))
	m.signature = signatureOf(m.targets)
	return m, errors.Join(problems...)
}

func (t *table) targetOf(f column.Field) (target, error) {
	var matches []tableColumn
	for _, c := range t.columns {
		if c.Name == f.Name {
			matches = []tableColumn{c}
			break
		}
		if strings.EqualFold(c.Name, f.Name) {
			matches = append(matches, c)
		}
	}
	if len(matches) == 0 {
		return target{}, fmt.Errorf("result column %q has no column in %s; rename it with AS, or run: ALTER TABLE %[2]s ADD COLUMN %s %s",
			f.Name, t.id, identifier(f.Name), typeFor(f))
	}
	c := matches[0]
	if len(matches) > 1 {
		return target{}, fmt.Errorf("result column %q could go to %q or %q of %s; spell one exactly with AS", f.Name, c.Name, matches[1].Name, t.id)
	}

	misfit := func(why, remedy, change string) error {
		return fmt.Errorf("result column %q (%s) cannot go to column %q of %s, %s; %s, or run: ALTER TABLE %s MODIFY COLUMN %s %s",
			f.Name, f.Type, c.Name, t.id, why, remedy, t.id, identifier(c.Name), change)
	}
	if c.DefaultKind == "MATERIALIZED" || c.DefaultKind == "ALIAS" {
		return target{}, misfit("which is "+c.DefaultKind, "leave it out", "REMOVE "+c.DefaultKind)
	}
	typ, ok := parseType(c.Type)
	if !ok {
		return target{}, misfit(fmt.Sprintf("whose type %q braid cannot write", c.Type), "leave it out", typeFor(f))
	}
	route := typ.routeFrom(f.Type)
	if route == noRoute {
		return target{}, misfit(fmt.Sprintf("whose type is %q", c.Type), "CAST it", typeFor(f))
	}
	return target{dataType: typ, name: c.Name, declared: c.Type, hasDefault: c.Default != "", from: f, route: route}, nil
}
