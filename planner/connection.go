package planner

import (
	"maps"
	"slices"
	"strings"

	"braid/parser"
)

// System is what a connection leads to.
type System string

// The systems.
const (
	KafkaSystem      System = "kafka"
	ClickHouseSystem System = "clickhouse"
)

// Connection says how to reach a Kafka cluster or a ClickHouse server. A plan
// holds only its name.
type Connection struct {
	Name   string
	System System
	// Default is set for a built-in connection that was not redefined. Its
	// address comes from the command line.
	Default bool
	// Brokers is for Kafka, and the fields after it for ClickHouse.
	Brokers             []string
	URL, User, Database string
	// Password is a literal one, which stays in memory. Secret is the name of one
	// to read when connecting.
	Password string `json:"-"`
	Secret   string
}

type connectionDef struct {
	Connection
	at parser.Pos
}

var kafkaOptions = optionNames{
	owner: "a Kafka connection",
	known: []string{"brokers"},
	synonyms: map[string]string{
		"broker": "brokers", "broker_list": "brokers", "servers": "brokers",
		"bootstrap_servers": "brokers", "bootstrap.servers": "brokers", "username": "user",
	},
	unsupported: []string{"user", "password", "sasl", "sasl_mechanism", "security_protocol", "tls", "schema_registry"},
}

var clickHouseOptions = optionNames{
	owner:    "a ClickHouse connection",
	known:    []string{"url", "user", "password", "database"},
	synonyms: map[string]string{"uri": "url", "address": "url", "endpoint": "url", "username": "user", "db": "database"},
}

// Connection returns the connection of that name.
func (c *Catalog) Connection(name string) (Connection, bool) {
	def, ok := c.connections[nameKey(name)]
	def.Brokers = slices.Clone(def.Brokers)
	return def.Connection, ok
}

func (c *Catalog) connection(name parser.Name) (Connection, error) {
	if conn, ok := c.Connection(name.Text); ok {
		return conn, nil
	}
	var known []string
	for _, key := range slices.Sorted(maps.Keys(c.connections)) {
		known = append(known, c.connections[key].Name)
	}
	return Connection{}, suggestName(name.Errorf("unknown connection %q", name.Text), name.Text, "connections", known)
}

func (c *Catalog) defineConnection(s *parser.CreateConnection) error {
	var conn Connection
	var err error
	switch System(nameKey(s.System.Text)) {
	case KafkaSystem:
		conn, err = kafkaConnection(s)
	case ClickHouseSystem:
		conn, err = clickHouseConnection(s)
	default:
		err = s.System.Errorf("braid cannot connect to %q", s.System.Text).Hintf("write TO KAFKA or TO CLICKHOUSE")
	}
	if err != nil {
		return err
	}
	key := nameKey(s.Name.Text)
	if old, taken := c.connections[key]; taken && !old.Default && !s.OrReplace {
		return definedTwice(s.Create, old.at)
	}
	c.connections[key] = connectionDef{Connection: conn, at: s.Name.Pos}
	return nil
}

func kafkaConnection(s *parser.CreateConnection) (Connection, error) {
	const example = "write WITH (brokers = 'host1:9092,host2:9092')"
	options := readOptions(s.Options, kafkaOptions)
	if !options.has("brokers") {
		options.fail(s.Name.Errorf("the connection %q has no brokers", s.Name.Text).Hintf(example))
	}
	brokers := mapSlice(strings.Split(options.text("brokers", ""), ","), strings.TrimSpace)
	if slices.Contains(brokers, "") {
		options.fail(options.given["brokers"].ValuePos.Errorf("the list of brokers has an empty entry").Hintf(example))
	}
	return Connection{Name: s.Name.Text, System: KafkaSystem, Brokers: brokers}, options.err
}

func clickHouseConnection(s *parser.CreateConnection) (Connection, error) {
	options := readOptions(s.Options, clickHouseOptions)
	if !options.has("url") {
		options.fail(s.Name.Errorf("the connection %q has no url", s.Name.Text).
			Hintf("write WITH (url = 'http://localhost:8123')"))
	}
	conn := Connection{
		Name:     s.Name.Text,
		System:   ClickHouseSystem,
		URL:      options.text("url", ""),
		User:     options.text("user", ""),
		Database: options.text("database", ""),
	}
	if password := options.given["password"]; password.Secret {
		conn.Secret = options.text("password", "")
	} else {
		conn.Password = password.Value
	}
	return conn, options.err
}
