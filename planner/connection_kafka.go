package planner

import (
	"maps"
	"net/url"
	"slices"
	"strings"

	"braid/parser"
)

var kafkaOptions = optionNames{
	owner: "a Kafka connection",
	known: []string{
		"brokers", "tls", "tls_ca", "tls_cert", "tls_key", "security_protocol", "sasl_mechanism", "user", "password",
		"oauth_token", "oauth_token_url", "oauth_client_id", "oauth_client_secret", "oauth_scope", "aws_region",
		"schema_registry", "schema_registry_user", "schema_registry_password", "schema_registry_ca",
	},
	// A synonym of a confidential option must also be one that the parser masks.
	synonyms: map[string]string{
		"broker": "brokers", "broker_list": "brokers", "servers": "brokers", "bootstrap_servers": "brokers",
		"ssl": "tls", "ssl_ca_pem": "tls_ca", "ssl_certificate_pem": "tls_cert", "ssl_key_pem": "tls_key",
		"ssl_truststore_certificates": "tls_ca", "ssl_keystore_certificate_chain": "tls_cert", "ssl_keystore_key": "tls_key",
		"sasl_mechanisms": "sasl_mechanism", "username": "user", "sasl_username": "user", "sasl_password": "password",
		"sasl_oauthbearer_token_endpoint_url": "oauth_token_url", "sasl_oauthbearer_scope": "oauth_scope",
		"sasl_oauthbearer_client_id": "oauth_client_id", "sasl_oauthbearer_client_secret": "oauth_client_secret",
		"schema_registry_url": "schema_registry", "schema_registry_username": "schema_registry_user",
	},
	advice: map[string]string{
		"sasl_jaas_config":         "give its parts as sasl_mechanism, user and password",
		"basic_auth_user_info":     "give its parts as schema_registry_user and schema_registry_password",
		"ssl_ca_location":          "put the file in the secrets folder, and write tls_ca = SECRET 'name'",
		"ssl_certificate_location": "put the file in the secrets folder, and write tls_cert = SECRET 'name'",
		"ssl_key_location":         "put the file in the secrets folder, and write tls_key = SECRET 'name'",
		"ssl_truststore_location":  "export its certificates as PEM, and give them as tls_ca",
		"ssl_keystore_location":    "export its certificate and key as PEM, and give them as tls_cert and tls_key",
	},
}

var (
	saslMechanisms = []string{"plain", "scram-sha-256", "scram-sha-512", "oauthbearer", "aws-msk-iam"}
	oauthClient    = []string{"oauth_token_url", "oauth_client_id", "oauth_client_secret"}
)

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
	settleTLS(options)
	settleSASL(options)
	checkRegistry(options)
	delete(options.given, "security_protocol") // tls and sasl_mechanism now say all that it did
	return Connection{Name: s.Name.Text, System: KafkaSystem, Brokers: brokers, Options: options.values()}, options.err
}

// settleTLS sets tls from the options that have a say in it, which must agree.
func settleTLS(options *optionList) {
	wants := map[string]string{}
	if options.has("tls") {
		wants["tls"] = options.choice("tls", "true", "false")
	}
	if options.has("security_protocol") {
		wants["security_protocol"] = "false"
		if strings.HasSuffix(options.choice("security_protocol", "plaintext", "ssl", "sasl_plaintext", "sasl_ssl"), "ssl") {
			wants["security_protocol"] = "true"
		}
	}
	for _, name := range []string{"tls_ca", "tls_cert", "tls_key"} {
		if options.has(name) {
			wants[name] = "true"
		}
	}
	names := slices.Sorted(maps.Keys(wants))
	for _, name := range names {
		if first := names[0]; wants[name] != wants[first] {
			options.fail(options.given[name].Name.Errorf("%s and %s disagree on whether to use TLS", first, name).Hintf("remove one of them"))
		}
	}
	if len(names) > 0 {
		options.given["tls"] = parser.Option{ValuePos: options.given[names[0]].ValuePos, Value: wants[names[0]]}
	}
	options.require("tls_cert", "tls_key")
	options.require("tls_key", "tls_cert")
}

// settleSASL gives sasl_mechanism its usual spelling, and checks that it has the
// credentials that it needs and no others.
func settleSASL(options *optionList) {
	mechanism, owner := "", "a connection with no sasl_mechanism"
	if o, ok := options.given["sasl_mechanism"]; ok {
		mechanism = options.choice("sasl_mechanism", saslMechanisms...)
		o.Value, owner = mechanism, "sasl_mechanism = '"+mechanism+"'"
		options.given["sasl_mechanism"] = o
	}
	if protocol, ok := options.given["security_protocol"]; ok {
		if strings.HasPrefix(nameKey(protocol.Value), "sasl") {
			options.require("security_protocol", "sasl_mechanism")
		} else {
			options.refuse("this security_protocol", "write security_protocol = 'sasl_ssl' or 'sasl_plaintext'", "sasl_mechanism")
		}
	}

	if mechanism == "plain" || strings.HasPrefix(mechanism, "scram") {
		options.require("sasl_mechanism", "user", "password")
	} else {
		options.refuse(owner, "it goes with sasl_mechanism = 'plain', 'scram-sha-256' or 'scram-sha-512'", "user", "password")
	}
	if mechanism != "aws-msk-iam" {
		options.refuse(owner, "it goes with sasl_mechanism = 'aws-msk-iam'", "aws_region")
	}
	switch {
	case mechanism != "oauthbearer":
		options.refuse(owner, "it goes with sasl_mechanism = 'oauthbearer'", slices.Concat(oauthClient, []string{"oauth_scope", "oauth_token"})...)
	case options.has("oauth_token"):
		options.refuse("a connection with an oauth_token", "give either a token, or the client that fetches one",
			slices.Concat(oauthClient, []string{"oauth_scope"})...)
	case !slices.ContainsFunc(oauthClient, options.has):
		options.fail(options.given["sasl_mechanism"].ValuePos.Errorf("%s needs a token, or a client that fetches one", owner).
			Hintf("add oauth_token, or else %s", strings.Join(oauthClient, ", ")))
	default:
		options.require("sasl_mechanism", oauthClient...)
		options.checkURL("oauth_token_url", "oauth_client_id and oauth_client_secret")
	}
}

func checkRegistry(options *optionList) {
	options.require("schema_registry_user", "schema_registry", "schema_registry_password")
	options.require("schema_registry_password", "schema_registry", "schema_registry_user")
	options.require("schema_registry_ca", "schema_registry")
	options.checkURL("schema_registry", "schema_registry_user and schema_registry_password")
}

// checkURL keeps credentials out of a URL, which is stored and shown.
func (l *optionList) checkURL(name, credentials string) {
	o, ok := l.given[name]
	if !ok {
		return
	}
	switch u, err := url.Parse(o.Value); {
	case strings.Contains(o.Value, "@"):
		l.fail(o.ValuePos.Errorf("%s cannot hold a user or a password", name).Hintf("give them as %s", credentials))
	case err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https":
		l.fail(o.ValuePos.Errorf("%s is not a URL", name).Hintf("start it with https:// or http://"))
	}
}
