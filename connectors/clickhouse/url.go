package clickhouse

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"strconv"
	"strings"

	"braid/connectors"
)

// location is what a URL says.
type location struct {
	// scheme is clickhouses also where the URL says clickhouse and secure=true.
	scheme         string
	native, secure bool
	// addresses are each host:port.
	addresses                []string
	user, password, database string
}

var defaultPorts = map[string]string{"http": "8123", "https": "8443", "clickhouse": "9000", "clickhouses": "9440"}

// errURL stands in for the URL parser's own errors, which would quote the password.
var errURL = connectors.Misconfigured(errors.New("the ClickHouse URL must have the form " +
	"scheme://[user:password@]host[:port][,host[:port]...][/database], as in http://localhost:8123, " +
	"with the scheme http, https, clickhouse or clickhouses, and any / ? # or % in the password percent-encoded"))

func parseURL(text string) (*location, error) {
	// The list of hosts is set aside, since the URL parser knows only one.
	scheme, rest, _ := strings.Cut(text, "://")
	end := strings.IndexAny(rest+"/", "/?#")
	start := strings.LastIndexByte(rest[:end], '@') + 1
	u, err := url.Parse(scheme + "://" + rest[:start] + "host" + rest[end:])
	if err != nil || defaultPorts[u.Scheme] == "" || u.Host != "host" || u.Fragment != "" {
		return nil, errURL
	}
	at := &location{scheme: u.Scheme, user: u.User.Username(), database: strings.Trim(u.Path, "/")}
	at.password, _ = u.User.Password()
	switch {
	case strings.ContainsAny(at.database, "@/"):
		return nil, errURL
	case u.RawQuery == "secure=true" && at.scheme != "http":
		at.scheme = strings.TrimSuffix(at.scheme, "s") + "s"
	case u.RawQuery == "secure=false" && !strings.HasSuffix(at.scheme, "s"):
	case u.RawQuery != "":
		return nil, errURL
	}
	at.native, at.secure = strings.HasPrefix(at.scheme, "clickhouse"), strings.HasSuffix(at.scheme, "s")

	for one := range strings.SplitSeq(rest[start:end], ",") {
		h, err := url.Parse("//" + one)
		if err != nil || h.Hostname() == "" || strings.HasSuffix(one, ":") {
			return nil, errURL
		}
		port, err := strconv.ParseUint(cmp.Or(h.Port(), defaultPorts[at.scheme]), 10, 16)
		if err != nil {
			return nil, errURL
		}
		at.addresses = append(at.addresses, net.JoinHostPort(strings.ToLower(h.Hostname()), strconv.FormatUint(port, 10)))
	}
	return at, nil
}

// Origins returns scheme://host:port for each host of a URL: every place to which
// its credentials may be sent.
func Origins(url string) ([]string, error) {
	at, err := parseURL(url)
	if err != nil {
		return nil, err
	}
	var origins []string
	for _, address := range at.addresses {
		origins = append(origins, at.scheme+"://"+address)
	}
	return origins, nil
}

// Address returns a URL for display, with no user or password. It is empty for one
// that cannot be read, any part of which may be a password.
func Address(text string) string {
	at, err := parseURL(text)
	if err != nil {
		return ""
	}
	return strings.TrimSuffix(at.scheme+"://"+strings.Join(at.addresses, ",")+"/"+url.PathEscape(at.database), "/")
}
