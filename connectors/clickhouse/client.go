package clickhouse

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"strings"
	"time"
	"unicode"

	driver "github.com/ClickHouse/clickhouse-go/v2"

	"braid/connectors"
)

const (
	dialTimeout = 10 * time.Second
	// attemptTimeout bounds one call of Open, Exec or Deliver.
	attemptTimeout = 2 * time.Minute
)

// client is a connection to one server. It dials at its first use.
type client struct {
	conn driver.Conn
	// address is host:port, the only part of the URL that messages show.
	address  string
	database string
	password string
}

func newClient(cfg Config) (*client, error) {
	// The parser's own error would quote the URL, password and all.
	u, err := url.Parse(cfg.URL)
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" ||
		u.RawQuery != "" || u.Fragment != "" || strings.Contains(u.Path, "@") || strings.Contains(strings.Trim(u.Path, "/"), "/") {
		return nil, connectors.Misconfigured(errors.New("the ClickHouse URL must have the form " +
			"http[s]://[user:password@]host[:port][/database], as in http://localhost:8123, with any / ? # or % in the password percent-encoded"))
	}
	options := &driver.Options{Protocol: driver.HTTP, DialTimeout: dialTimeout, ReadTimeout: attemptTimeout}
	port := "8123"
	if u.Scheme == "https" {
		port = "8443"
		options.TLS = &tls.Config{MinVersion: tls.VersionTLS12}
		// The driver takes an empty password to mean a client certificate.
		options.HttpHeaders = map[string]string{"X-ClickHouse-SSL-Certificate-Auth": "off"}
	}
	password, _ := u.User.Password()
	c := &client{
		address:  net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port)),
		database: cmp.Or(cfg.Database, strings.Trim(u.Path, "/")),
		password: cmp.Or(cfg.Password, password),
	}
	options.Addr = []string{c.address}
	options.Auth = driver.Auth{Username: cmp.Or(cfg.User, u.User.Username()), Password: c.password}
	if c.conn, err = driver.Open(options); err != nil {
		return nil, c.failure(err)
	}
	return c, nil
}

// Exec runs one statement that returns no rows. It uses only the URL and the
// credentials of cfg, so the statement names its own database.
func Exec(ctx context.Context, cfg Config, sql string) error {
	c, err := newClient(cfg)
	if err != nil {
		return err
	}
	defer c.conn.Close()
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	return atStart(c.exec(ctx, sql))
}

func (c *client) exec(ctx context.Context, sql string) error {
	if err := c.conn.Exec(ctx, sql); err != nil {
		return c.failure(err)
	}
	return nil
}

// selectRows returns a query's rows, with columns matched to fields by name.
func selectRows[Row any](ctx context.Context, c *client, sql string) ([]Row, error) {
	body, err := c.conn.QueryFormat(ctx, "JSONEachRow", sql)
	if err != nil {
		return nil, c.failure(err)
	}
	defer body.Close()
	var rows []Row
	for lines := json.NewDecoder(body); ; {
		var row Row
		if err := lines.Decode(&row); errors.Is(err, io.EOF) {
			return rows, nil
		} else if err != nil {
			return nil, c.failure(err)
		}
		rows = append(rows, row)
	}
}

// identifier quotes a name for ClickHouse.
func identifier(name string) string { return "`" + escape(name) + "`" }

// literal quotes a string for ClickHouse.
func literal(text string) string { return "'" + escape(text) + "'" }

// escape spells in hexadecimal whatever could mean something to the server, to a
// terminal, or to the patterns with which the driver takes an INSERT apart.
func escape(text string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) && !strings.ContainsRune("`'\"\\(){}=;", r) {
			out.WriteRune(r)
			continue
		}
		for _, b := range []byte(string(r)) {
			fmt.Fprintf(&out, `\x%02X`, b)
		}
	}
	return out.String()
}

// unquote reads the quoted name or string with which the server's text begins.
func unquote(text string) (value, rest string) {
	var out strings.Builder
	for i := 1; i < len(text); i++ {
		b := text[i]
		if b == text[0] {
			return out.String(), text[i+1:]
		}
		if b == '\\' && i+1 < len(text) {
			i++
			b = text[i]
			if at := strings.IndexByte("0bfnrt", b); at >= 0 {
				b = "\x00\b\f\n\r\t"[at]
			}
		}
		out.WriteByte(b)
	}
	return out.String(), ""
}
