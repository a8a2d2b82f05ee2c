package server

import (
	"net"
	"net/http"
	"strings"
	"testing"
)

const token = "a-token-for-tests"

func TestOnlyLoopbackGoesWithoutAToken(t *testing.T) {
	for ip, open := range map[string]bool{"127.0.0.1": true, "127.8.0.1": true, "::1": true, "": false, "0.0.0.0": false, "::": false, "192.0.2.1": false} {
		address := &net.TCPAddr{IP: net.ParseIP(ip), Port: 8642}
		if err := (Config{}).checkAddress(address); (err == nil) != open {
			t.Errorf("%s with no token: %v", address, err)
		}
		if err := (Config{Token: token}).checkAddress(address); err != nil {
			t.Errorf("%s with a token: %v", address, err)
		}
	}
}

// seemsPublic listens on loopback, and says otherwise.
type seemsPublic struct{ net.Listener }

func (seemsPublic) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4zero, Port: 8642} }

func TestServeChecksAListenerThatItIsGiven(t *testing.T) {
	r := newRig(t, Config{})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	r.must(err)
	contains(t, New(r.engine, Config{}).Serve(t.Context(), seemsPublic{listener}).Error(), "needs a token")
}

func TestTokenGuardsAllButProbesAndTheConsole(t *testing.T) {
	r := newRig(t, Config{Token: token})
	for _, route := range append(r.server.routes(), route{method: http.MethodGet, path: "/nowhere"}, route{method: http.MethodPut, path: "/v1/sql"}) {
		for _, given := range []string{"", "Bearer", "Bearer " + token[1:], "Bearer " + token + "x", "Basic " + token, token} {
			reply := r.do(route.method, route.path, "", "Authorization", given)
			if route.path == "/healthz" || route.path == "/readyz" {
				equal(t, reply.is(http.StatusOK).rest(), "{\"ok\":true}\n")
			} else {
				contains(t, reply.is(http.StatusUnauthorized, `"kind":"denied"`).Header.Get("WWW-Authenticate"), "Bearer")
			}
		}
	}
	r.get("/", "Authorization", "").is(http.StatusOK, "<html")
	r.get("/v1/pipelines", "Authorization", "bearer "+token).is(http.StatusOK, `{"pipelines":[]}`)
	r.get("/v1/pipelines", "Host", "braid.example.com").is(http.StatusOK)
	r.get("/v1/pipelines", "Origin", "https://example.com").is(http.StatusForbidden)
	if strings.Contains(r.log.String(), token[1:]) {
		t.Fatalf("the log has the token:\n%s", &r.log)
	}
}

func TestOtherSitesAndHostsAreRefused(t *testing.T) {
	r := newRig(t, Config{})
	for _, headers := range [][]string{
		{"Origin", "https://example.com"},
		{"Origin", "null"},
		{"Origin", "http://127.0.0.1:1"},
		{"Sec-Fetch-Site", "cross-site"},
		{"Sec-Fetch-Site", "same-site"},
		{"Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "document"},
		{"Host", "example.com", "Origin", "http://example.com", "Sec-Fetch-Site", "same-origin"},
		{"Host", "localhost.example.com"},
		{"Host", "127.0.0.1.example.com:8642"},
	} {
		r.sql(defineNumbers, headers...).is(http.StatusForbidden, `"kind":"denied"`)
		r.get("/v1/catalog", headers...).is(http.StatusForbidden)
	}
	for _, headers := range [][]string{
		{"Origin", r.url},
		{"Origin", r.url, "Sec-Fetch-Site", "same-origin"},
		{"Sec-Fetch-Site", "none"},
		{"Host", "localhost:9000"},
		{"Host", "[::1]:8642"},
	} {
		r.get("/v1/catalog", headers...).is(http.StatusOK, `"relations":[]`)
	}
	r.get("/", "Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "document").is(http.StatusOK)
	r.get("/", "Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "iframe").is(http.StatusForbidden)
}

func TestEveryReplyHasTheSafetyHeaders(t *testing.T) {
	r := newRig(t, Config{})
	for _, reply := range []reply{
		r.get("/").is(http.StatusOK),
		r.get("/assets/none").is(http.StatusNotFound),
		r.get("/metrics").is(http.StatusOK),
		r.sql("SHOW VIEWS").is(http.StatusOK),
		r.get("/nowhere").is(http.StatusNotFound, `"kind":"not_found"`),
		r.get("/v1/sql").is(http.StatusMethodNotAllowed, "takes POST"),
		r.get("/healthz", "Host", "example.com").is(http.StatusForbidden),
	} {
		equal(t, reply.Header.Get("X-Content-Type-Options"), "nosniff")
		contains(t, reply.Header.Get("Content-Security-Policy"), "frame-ancestors 'none'")
	}
}
