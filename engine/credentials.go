package engine

import (
	"fmt"
	"maps"
	"net"
	"net/url"
	"slices"
	"strings"

	"braid/connectors"
	"braid/connectors/clickhouse"
	"braid/connectors/format/registry"
	"braid/connectors/kafka"
	"braid/parser"
	"braid/planner"
)

// credentials reads a connection's options. It keeps its first error.
type credentials struct {
	config     *Config
	connection planner.Connection
	err        error
}

func (c *connections) credentials(name string) *credentials {
	connection, _ := c.catalog.Connection(name)
	return &credentials{config: c.config, connection: connection}
}

func (c *credentials) get(option string) string {
	value, err := c.config.option(c.connection, option)
	if err != nil && c.err == nil {
		c.err = connectors.Misconfigured(fmt.Errorf("connection %s: %w", c.connection.Name, err))
	}
	return value
}

// awsSecret stands for the machine's own AWS credentials, which MSK IAM signs with.
const awsSecret = "aws"

// option gives an option's value, which may be a SECRET's. It asks whether that may be
// used before it reads it, so that a refusal does not tell which secrets exist.
func (c *Config) option(connection planner.Connection, option string) (string, error) {
	value := connection.Options[option]
	secret := value.Text
	if option == "sasl_mechanism" && value.Text == "aws-msk-iam" {
		secret = awsSecret
	} else if !value.Secret {
		return value.Text, nil
	}
	origins, err := originsOf(connection, option)
	for i := 0; i < len(origins) && err == nil; i++ {
		err = c.AllowSecret(secret, origins[i])
	}
	if err != nil || !value.Secret {
		return value.Text, err
	}
	return c.Secret(secret)
}

// originsOf lists the places, as scheme://host:port, to which an option's value or
// something made from it is sent.
func originsOf(connection planner.Connection, option string) (origins []string, err error) {
	if connection.System == planner.ClickHouseSystem {
		return clickhouse.Origins(connection.URL)
	}
	var addresses []string
	if strings.HasPrefix(option, "schema_registry") {
		addresses = []string{connection.Options["schema_registry"].Text}
	} else {
		scheme := "kafka://"
		if usesTLS(connection) {
			scheme = "kafkas://"
		}
		for _, broker := range connection.Brokers {
			addresses = append(addresses, scheme+broker)
		}
		if endpoint := connection.Options["oauth_token_url"].Text; endpoint != "" && strings.HasPrefix(option, "oauth") {
			addresses = append(addresses, endpoint)
		}
	}
	for _, address := range addresses {
		u, err := url.Parse(address)
		if err != nil || u.Hostname() == "" || u.User != nil {
			return nil, fmt.Errorf("the address that %s goes to is not a plain host and port", option)
		}
		port := u.Port()
		if port == "" {
			port = map[string]string{"http": "80", "https": "443", "kafka": "9092", "kafkas": "9092"}[u.Scheme]
		}
		origins = append(origins, u.Scheme+"://"+net.JoinHostPort(u.Hostname(), port))
	}
	return origins, nil
}

func usesTLS(connection planner.Connection) bool {
	for option, value := range connection.Options {
		if option == "tls" && value.Text == "true" || strings.HasPrefix(option, "tls_") {
			return true
		}
	}
	return false
}

func (c *connections) kafka(name string) (brokers []string, security kafka.Security, err error) {
	read := c.credentials(name)
	if read.connection.Default {
		return c.config.Kafka, security, nil
	}
	security = kafka.Security{
		TLS: usesTLS(read.connection), CA: read.get("tls_ca"), Certificate: read.get("tls_cert"), Key: read.get("tls_key"),
		Mechanism: read.get("sasl_mechanism"), User: read.get("user"), Password: read.get("password"),
		Token: read.get("oauth_token"), TokenURL: read.get("oauth_token_url"), Scope: read.get("oauth_scope"),
		ClientID: read.get("oauth_client_id"), ClientSecret: read.get("oauth_client_secret"), Region: read.get("aws_region"),
	}
	return read.connection.Brokers, security, read.err
}

// readTopic gives what any reading of a topic starts from.
func (c *connections) readTopic(connection, topic string) (config kafka.Config, err error) {
	config.Topic = topic
	config.Brokers, config.Security, err = c.kafka(connection)
	return config, err
}

// registry gives nil for a connection that has none.
func (c *connections) registry(name string) (*registry.Client, error) {
	read := c.credentials(name)
	config := registry.Config{
		URL: read.get("schema_registry"), CA: read.get("schema_registry_ca"),
		User: read.get("schema_registry_user"), Password: read.get("schema_registry_password"),
	}
	if read.connection.Default {
		config.URL = c.config.SchemaRegistry
	}
	if config.URL == "" || read.err != nil {
		return nil, read.err
	}
	return registry.New(config)
}

func (c *connections) clickHouse(name string) (clickhouse.Config, error) {
	read := c.credentials(name)
	if read.connection.Default {
		return clickhouse.Config{URL: c.config.ClickHouse}, nil
	}
	config := clickhouse.Config{
		URL: read.connection.URL, Database: read.get("database"), CA: read.get("tls_ca"),
		User: read.get("user"), Password: read.get("password"),
	}
	return config, read.err
}

// checkSecrets keeps passwords out of the catalog, and asks whether the connection
// may have its SECRET.
func (d *draft) checkSecrets(s *parser.CreateConnection, names *planner.Catalog) error {
	connection, _ := names.Connection(s.Name.Text)
	for _, option := range slices.Sorted(maps.Keys(connection.Options)) {
		value := connection.Options[option]
		isAddress := slices.Contains([]string{"url", "brokers", "schema_registry", "oauth_token_url"}, option)
		if !value.Secret && (planner.Confidential(option) && value.Text != "" || strings.Contains(value.Text, "PRIVATE KEY") || isAddress && mayHoldPassword(value.Text)) {
			return value.At.Errorf("a stored connection cannot hold a password or key, or a URL that might").
				Hintf("write password = SECRET '%s' or the like, and set BRAID_SECRET_%s where braid runs",
					strings.ToLower(connection.Name), strings.ToUpper(connection.Name))
		}
		_, err := d.config.option(connection, option)
		if err == nil && isAddress {
			_, err = originsOf(connection, option)
		}
		if err != nil {
			return value.At.Errorf("%v", err)
		}
	}
	return nil
}

func mayHoldPassword(address string) bool {
	_, query, _ := strings.Cut(address, "?")
	return strings.ContainsAny(address, "@;#") || query != "" && query != "secure=true" && query != "secure=false"
}
