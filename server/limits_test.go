package server

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"
)

// ask calls a server directly, so that the test decides when a body arrives.
func ask(s *Server, method, path, token string, body io.Reader) *httptest.ResponseRecorder {
	request, reply := httptest.NewRequest(method, path, body), httptest.NewRecorder()
	request.Header.Set("Authorization", "Bearer "+token)
	s.ServeHTTP(patientReply{reply}, request)
	return reply
}

type patientReply struct{ *httptest.ResponseRecorder }

func (patientReply) SetWriteDeadline(time.Time) error { return nil }
func (patientReply) SetReadDeadline(time.Time) error  { return nil }

func TestRequestRate(t *testing.T) {
	s, now := New(newRig(t, Config{}).engine, Config{Token: token, MaxRequestRate: 10}), time.Now()
	s.now = func() time.Time { return now }
	get := func(path, token string) int { return ask(s, http.MethodGet, path, token, nil).Code }
	for range 10 {
		equal(t, get("/v1/catalog", "wrong"), http.StatusUnauthorized)
		equal(t, get("/v1/catalog", token), http.StatusOK)
	}
	refused := ask(s, http.MethodPost, "/v1/sql", token, strings.NewReader("CREATE STREAM s (a INT)"))
	equal(t, refused.Code, http.StatusTooManyRequests)
	contains(t, refused.Body.String(), "--max-request-rate")
	equal(t, refused.Header().Get("Retry-After"), "5")
	equal(t, get("/healthz", ""), http.StatusOK)
	equal(t, get("/readyz", ""), http.StatusOK)

	now = now.Add(time.Second / 10)
	contains(t, ask(s, http.MethodGet, "/v1/catalog", token, nil).Body.String(), `"relations":[]`)
	equal(t, get("/v1/catalog", token), http.StatusTooManyRequests)
}

func TestScriptsInMemory(t *testing.T) {
	r := newRig(t, Config{})
	s := New(r.engine, Config{Token: token})
	send := func(body io.Reader) int { return ask(s, http.MethodPost, "/v1/sql", token, body).Code }
	padded := func(size int) io.Reader {
		return strings.NewReader("SHOW VIEWS" + strings.Repeat(" ", size-len("SHOW VIEWS")))
	}

	var senders sync.WaitGroup
	var arriving []io.Closer
	for range scriptsAtOnce {
		body, writer := io.Pipe()
		senders.Go(func() {
			if status := send(body); status != http.StatusOK {
				t.Errorf("a script that had room got status %d", status)
			}
		})
		_, err := io.WriteString(writer, "SHOW VIEWS")
		r.must(err)
		arriving = append(arriving, writer)
	}
	equal(t, send(padded(64<<10+1)), http.StatusTooManyRequests)
	equal(t, send(padded(64<<10)), http.StatusOK)

	for _, writer := range arriving {
		r.must(writer.Close())
	}
	senders.Wait()
	equal(t, send(padded(1<<20)), http.StatusOK)
	equal(t, send(padded(1<<20+1)), http.StatusRequestEntityTooLarge)
}

func TestHeadersHaveALimit(t *testing.T) {
	r := newRig(t, Config{})
	r.get("/healthz", "X-Padding", strings.Repeat("a", 63<<10)).is(http.StatusOK)
	r.get("/healthz", "X-Padding", strings.Repeat("a", 80<<10)).is(http.StatusRequestHeaderFieldsTooLarge)
}
