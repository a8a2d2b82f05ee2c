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
	// Brokers is for Kafka, and URL for ClickHouse.
	Brokers []string
	URL     string
	// Options are keyed by their usual names, whichever synonym was written. If tls is
	// there it is "true" or "false", and sasl_mechanism is in lower case with dashes.
	Options map[string]OptionValue
}

// OptionValue is what a connection gives for one option.
type OptionValue struct {
	// Text is the value or, if Secret is set, the name of a secret to read when connecting.
	Text   string
	Secret bool
	At     parser.Pos `json:"-"`
}

// Confidential reports whether an option's value must never be stored or shown.
func Confidential(option string) bool {
	return slices.Contains([]string{"password", "tls_key", "oauth_token", "oauth_client_secret", "schema_registry_password"}, option)
}

// pemOptions hold certificates or keys.
var pemOptions = []string{"tls_ca", "tls_cert", "tls_key", "schema_registry_ca"}

func canBeSecret(option string) bool {
	return Confidential(option) || slices.Contains(pemOptions, option) || option == "user" || option == "schema_registry_user"
}

type connectionDef struct {
	Connection
	at parser.Pos
}

var clickHouseOptions = optionNames{
	owner:    "a ClickHouse connection",
	known:    []string{"url", "user", "password", "database", "tls_ca"},
	synonyms: map[string]string{"uri": "url", "address": "url", "endpoint": "url", "username": "user", "db": "database"},
}

// Connection returns the connection of that name.
func (c *Catalog) Connection(name string) (Connection, bool) {
	def, ok := c.connections[nameKey(name)]
	def.Brokers, def.Options = slices.Clone(def.Brokers), maps.Clone(def.Options)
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

func clickHouseConnection(s *parser.CreateConnection) (Connection, error) {
	options := readOptions(s.Options, clickHouseOptions)
	if !options.has("url") {
		options.fail(s.Name.Errorf("the connection %q has no url", s.Name.Text).
			Hintf("write WITH (url = 'http://localhost:8123')"))
	}
	conn := Connection{Name: s.Name.Text, System: ClickHouseSystem, URL: options.text("url", ""), Options: options.values()}
	return conn, options.err
}

// values gives the options of a connection. No error shows one of them.
func (l *optionList) values() map[string]OptionValue {
	values := map[string]OptionValue{}
	for _, name := range slices.Sorted(maps.Keys(l.given)) {
		o := l.given[name]
		if name != "password" || o.Secret { // a user may have no password
			l.text(name, "")
		}
		if slices.Contains(pemOptions, name) && !o.Secret && !strings.Contains(o.Value, "-----BEGIN ") {
			l.fail(o.ValuePos.Errorf("%s is not PEM text, which starts with -----BEGIN", name).
				Hintf("to use a file, put it in the secrets folder and write %s = SECRET 'name'", name))
		}
		values[name] = OptionValue{Text: o.Value, Secret: o.Secret, At: o.ValuePos}
	}
	return values
}
