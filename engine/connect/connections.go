package connect

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"braid/api"
	"braid/connectors"
	"braid/planner/plan"
)

// Describe gives a connection's address without anything that could be a password.
func (c *Connections) Describe(connection connectors.Connection) api.Connection {
	env := connectors.Env{Host: &c.Host, Connection: connection}
	return api.Connection{Name: connection.Name, System: connection.System, Address: connection.Type().Show(env.Address())}
}

// AddressOf is Describe's address for the connection of a name.
func (c *Connections) AddressOf(connection string) string {
	env := c.Env(connection)
	if env.Connection.System == "" {
		return ""
	}
	return c.Describe(env.Connection).Address
}

// Validate makes sure that the system of a connection in the catalog lets it in.
func (c *Connections) Validate(ctx context.Context, connection string) error {
	ctx, cancel := context.WithTimeout(ctx, ProbeTimeout)
	defer cancel()
	env := c.Env(connection)
	return env.Connection.Type().Validate(ctx, env)
}

// able gives the Env of a connection whose system has an ability.
func (c *Connections) able(connection string, has func(*connectors.ConnectionType) bool) (*connectors.Env, error) {
	env := c.Env(connection)
	if has(env.Connection.Type()) {
		return env, nil
	}
	var systems []string
	for _, connector := range connectors.All() {
		if connector.Connection != nil && has(connector.Connection) {
			systems = append(systems, connector.Name)
		}
	}
	return nil, api.Errorf(api.NotFound, "there is no %s connection %q", strings.Join(systems, " or "), connection)
}

func hasTopics(system *connectors.ConnectionType) bool { return system.Topics != nil }

// Topics lists those of a connection, or of the default one if the name is empty.
func (c *Connections) Topics(ctx context.Context, connection string) ([]api.Topic, error) {
	if connection == "" {
		connection = connectors.Default().Name
	}
	env, err := c.able(connection, hasTopics)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, ProbeTimeout)
	defer cancel()
	found, err := env.Connection.Type().Topics(ctx, env)
	topics := make([]api.Topic, len(found))
	for i, topic := range found {
		topics[i] = api.Topic(topic)
	}
	return topics, err
}

// Topic gives a source of JSON records that reads a connection's topic from its start.
func (c *Connections) Topic(connection, topic string) (*plan.Source, error) {
	env, err := c.able(connection, hasTopics)
	if err != nil {
		return nil, err
	}
	spec, _ := connectors.Find(env.Connection.System).Source.Named(topic) // The brokers will refuse a bad name.
	return &plan.Source{Name: topic, Origin: connectors.NewOrigin(env.Connection.System, connection, spec), Format: connectors.Format{Name: "json"}}, nil
}

// TopicNamed is Topic for the name in a PRINT: a source's, a connection's and a topic's, or a topic's.
func (c *Connections) TopicNamed(name string) (*plan.Source, error) {
	if source, _ := c.Catalog.Source(name); source.Origin.Several {
		from := source.Origin
		whole := connectors.NewOrigin(from.Connector, from.Connection, from.Spec.(connectors.Seeker).Since(time.Unix(0, 0)))
		return &plan.Source{Name: name, Origin: whole, Format: connectors.Format{Name: "json"}}, nil
	} else if hasTopics(c.Env(source.Origin.Connection).Connection.Type()) {
		return c.Topic(source.Origin.Connection, source.Origin.Name)
	} else if source.Origin.Connection != "" {
		return nil, api.Errorf(api.Invalid, "PRINT shows a topic's records, and %q reads a %s; SELECT from it instead", source.Name, source.Origin.Noun)
	}
	// A connection's name may have dots too.
	for at, r := range name {
		if r == '.' && hasTopics(c.Env(name[:at]).Connection.Type()) {
			return c.Topic(name[:at], name[at+1:])
		}
	}
	return c.Topic(connectors.Default().Name, name)
}

// Tables lists those of a connection, with their columns.
func (c *Connections) Tables(ctx context.Context, connection string) ([]api.Table, error) {
	env, err := c.able(connection, func(system *connectors.ConnectionType) bool { return system.Tables != nil })
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, ProbeTimeout)
	defer cancel()
	columns, err := env.Connection.Type().Tables(ctx, env)
	tables := []api.Table{}
	for _, c := range columns {
		if last := len(tables) - 1; last < 0 || tables[last].Database != c.Database || tables[last].Name != c.Table {
			tables = append(tables, api.Table{Database: c.Database, Name: c.Table})
		}
		table := &tables[len(tables)-1]
		table.Columns = append(table.Columns, api.Column{Name: c.Name, Type: c.Type})
	}
	return tables, err
}

// CheckSecrets refuses a connection that is to be stored if it holds a password, or may not
// have its SECRET.
func (c *Connections) CheckSecrets(name string) error {
	env := c.Env(name)
	connection, system := env.Connection, env.Connection.Type()
	for _, option := range slices.Sorted(maps.Keys(connection.Options)) {
		value, isAddress := connection.Options[option], slices.Contains(system.Addresses, option)
		isConfidential := slices.Contains(system.Confidential, option) && value.Text != "" || strings.Contains(value.Text, "PRIVATE KEY")
		if !value.Secret && (isConfidential || isAddress && mayHoldPassword(system, value.Text)) {
			return value.At.Errorf("a stored connection cannot hold a password or key, or a URL that might").
				Hintf("write password = SECRET '%s' or the like, and set BRAID_SECRET_%s where braid runs",
					strings.ToLower(connection.Name), strings.ToUpper(connection.Name))
		}
		_, err := env.Option(option)
		if err == nil && isAddress {
			_, err = system.Origins(connection, option)
		}
		if err != nil {
			return value.At.Errorf("%v", err)
		}
	}
	return nil
}

func mayHoldPassword(system *connectors.ConnectionType, address string) bool {
	if system.HoldsPassword != nil {
		return system.HoldsPassword(address)
	}
	_, query, _ := strings.Cut(address, "?")
	return strings.ContainsAny(address, "@;#") || query != "" && query != "secure=true" && query != "secure=false"
}
