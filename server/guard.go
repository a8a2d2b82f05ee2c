package server

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"braid/api"
)

const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; " +
	"connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

func setSafetyHeaders(header http.Header) {
	header.Set("Content-Security-Policy", contentSecurityPolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")
}

// checkSite keeps out the pages of other sites, which a browser on this machine
// would otherwise let reach a loopback port.
func (s *Server) checkSite(r *http.Request) error {
	// A site can point its own name at 127.0.0.1, and is then no other site to the browser.
	if s.config.Token == "" && !isLocalHost(r.Host) {
		return &api.Error{
			Kind:    api.Denied,
			Message: "a server with no token answers only to localhost or a loopback address",
			Hint:    "to reach it by another name, start it with BRAID_TOKEN or --token-file",
		}
	}
	if isFromOtherSite(r) && !isLinkToConsole(r) {
		return api.Errorf(api.Denied, "requests from another site's page are refused")
	}
	return nil
}

func isLocalHost(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	address, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && address.IsLoopback()
}

// isFromOtherSite follows http.CrossOriginProtection, which would let every GET through.
func isFromOtherSite(r *http.Request) bool {
	switch r.Header.Get("Sec-Fetch-Site") {
	case "same-origin":
		// The browser knows better than Host does, which a proxy may have rewritten.
		return false
	case "", "none":
		origin := r.Header.Get("Origin")
		return origin != "" && !strings.EqualFold(origin, "http://"+r.Host) && !strings.EqualFold(origin, "https://"+r.Host)
	}
	return true
}

// isLinkToConsole is true of a link that is followed from a dashboard or an alert.
func isLinkToConsole(r *http.Request) bool {
	return r.Method == http.MethodGet && r.URL.Path == "/" && r.Header.Get("Sec-Fetch-Dest") == "document"
}

func (s *Server) checkToken(r *http.Request) error {
	if s.config.Token == "" {
		return nil
	}
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	// Digests have one length, so the time taken does not tell even the token's.
	given, wanted := sha256.Sum256([]byte(strings.TrimSpace(token))), sha256.Sum256([]byte(s.config.Token))
	message := "the token is wrong"
	if !strings.EqualFold(scheme, "Bearer") {
		message = "this server needs a token"
	} else if subtle.ConstantTimeCompare(given[:], wanted[:]) == 1 {
		return nil
	}
	return refuse(http.StatusUnauthorized, api.Denied, message, "send the header Authorization: Bearer TOKEN; braid's own prompt reads BRAID_TOKEN")
}

var errStopping = api.Errorf(api.Unavailable, "the server is stopping")

// admitQuery takes one of the places for queries until done is called. The context
// that it returns also ends when the server stops.
func (s *Server) admitQuery(ctx context.Context) (_ context.Context, done func(), _ error) {
	select {
	case s.queries <- struct{}{}:
	default:
		return nil, nil, refuse(http.StatusTooManyRequests, api.Unavailable,
			"the server is running as many queries as it may", "end one or try again later; --max-queries sets the limit")
	}
	ctx, cancel := context.WithCancelCause(ctx)
	forget := context.AfterFunc(s.stopping, func() { cancel(errStopping) })
	return ctx, func() {
		forget()
		cancel(nil)
		<-s.queries
	}, nil
}

func (s *Server) withRequestTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, s.config.RequestTimeout, refuse(http.StatusGatewayTimeout, api.Unavailable,
		"the request took longer than "+s.config.RequestTimeout.String(), "check that Kafka and ClickHouse answer; --request-timeout sets the limit"))
}

func (s *Server) withQueryTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	if s.config.QueryTimeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeoutCause(ctx, s.config.QueryTimeout, refuse(http.StatusGatewayTimeout, api.Unavailable,
		"the query was ended after "+s.config.QueryTimeout.String(), "give it a LIMIT or make it a pipeline; --query-timeout sets the limit"))
}
