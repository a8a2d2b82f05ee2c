package server

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"braid/api"
)

// transcript writes down the calls to an api.Output.
type transcript struct {
	strings.Builder
	onRows func() error
}

func (o *transcript) note(call string, argument any) error {
	_, err := fmt.Fprintln(o, call, argument)
	return err
}

func (o *transcript) Begin(columns []api.Column) error {
	encoded, err := json.Marshal(columns)
	return errors.Join(err, o.note("begin", string(encoded)))
}

func (o *transcript) Change(change api.Change) error { return o.note("change", change) }
func (o *transcript) Switch(result int) error        { return o.note("switch", result) }
func (o *transcript) End() error                     { return o.note("end", "") }
func (o *transcript) Text(text string) error         { return o.note("text", text) }
func (o *transcript) Notice(notice api.Notice) error { return o.note("notice", notice) }

func (o *transcript) Rows(lines []byte) error {
	o.Write(lines)
	if o.onRows != nil {
		return o.onRows()
	}
	return nil
}

func (r *rig) client() *api.Client {
	client, err := api.NewClient(r.url, api.ClientOptions{Token: r.token})
	r.must(err)
	return client
}

func TestClientAnswersAsItsEngineDoes(t *testing.T) {
	r := newRig(t, Config{Token: token})
	topic, ctx := r.joinPipeline(), t.Context()
	r.write("wide.jsonl", `{"n":18446744073709551615,"s":"<\u001b\n`+strings.Repeat("é", 100_000)+"\"}\n"+strings.Repeat("{\"n\":1}\n", 20_000))
	r.write("bad.jsonl", "bad\n")
	if _, err := r.client().Control(ctx, "p", api.Pause); err != nil {
		t.Fatal(err)
	}
	r.await("the paused pipeline's counts", func() bool { return len(decode[api.Pipeline](r.get("/v1/pipelines/p")).Sources) > 0 })

	execute := func(sql string, preview bool) func(api.Engine) (any, error) {
		return func(e api.Engine) (any, error) {
			var out transcript
			err := e.Execute(ctx, api.Script{Name: "a b&c.sql", SQL: sql, Preview: preview}, &out)
			return out.String(), err
		}
	}
	for name, ask := range map[string]func(api.Engine) (any, error){
		"rows":         execute("CREATE STREAM w (n BIGINT UNSIGNED, s STRING) WITH (connector = 'file', path = 'wide.jsonl'); SELECT * FROM w", true),
		"notice":       execute("CREATE STREAM b (n INT) WITH (connector = 'file', path = 'bad.jsonl'); SELECT * FROM b", true),
		"commands":     execute("DROP VIEW IF EXISTS v; SHOW CREATE p; DESCRIBE logs; SHOW VIEWS", false),
		"wrong SQL":    execute("SELECT mgs FROM logs", false),
		"no SQL":       execute("", false),
		"pipelines":    func(e api.Engine) (any, error) { return e.Pipelines(ctx) },
		"pipeline":     func(e api.Engine) (any, error) { return e.Pipeline(ctx, "p") },
		"odd name":     func(e api.Engine) (any, error) { return e.Pipeline(ctx, "a/b?c#d %2F") },
		"dots":         func(e api.Engine) (any, error) { return e.Control(ctx, "..", api.Drop) },
		"dead letters": func(e api.Engine) (any, error) { return e.DeadLetters(ctx, "p", api.LetterQuery{Limit: 5}) },
		"no such page": func(e api.Engine) (any, error) {
			return e.DeadLetters(ctx, "p", api.LetterQuery{Limit: 5, Reason: "a&b …", Before: "x"})
		},
		"letter groups": func(e api.Engine) (any, error) { return e.DeadLetterGroups(ctx, "p") },
		"catalog":       func(e api.Engine) (any, error) { return e.Catalog(ctx) },
		"topics":        func(e api.Engine) (any, error) { return e.Topics(ctx, "kafka") },
		"sample":        func(e api.Engine) (any, error) { return e.Sample(ctx, "kafka", topic, 2) },
		"tables":        func(e api.Engine) (any, error) { return e.Tables(ctx, "missing") },
	} {
		want, wantErr := ask(r.engine)
		got, gotErr := ask(r.client())
		if diff := cmp.Diff([]any{want, wantErr}, []any{got, gotErr}); diff != "" {
			t.Errorf("%s (-engine +client):\n%s", name, diff)
		}
	}
}

func TestClientStopsAQuery(t *testing.T) {
	r := newRig(t, Config{})
	r.stream("logs", `{"id":1}`)
	script := api.Script{SQL: "SELECT id FROM logs"}

	ctx, cancel := context.WithCancel(t.Context())
	out := &transcript{onRows: func() error { cancel(); return nil }}
	r.must(r.client().Execute(ctx, script, out))
	equal(t, out.String(), `begin [{"name":"id","type":"BIGINT"}]`+"\n{\"id\":1}\nend \n")

	full := errors.New("the output is full")
	equal(t, r.client().Execute(t.Context(), script, &transcript{onRows: func() error { return full }}), full)
	r.awaitNoQueries()

	err := r.client().Execute(t.Context(), script, &transcript{onRows: func() error { r.stop(); return nil }})
	equal(t, fmt.Sprint(err), "the server is stopping")
}

func TestTLS(t *testing.T) {
	// httptest has a certificate for 127.0.0.1.
	donor := httptest.NewTLSServer(nil)
	donor.Close()
	r := newRig(t, Config{Certificate: &donor.TLS.Certificates[0], Token: token, WriteTimeout: 500 * time.Millisecond, QueryTimeout: 2 * time.Second})
	_, err := r.client().Pipelines(t.Context())
	contains(t, fmt.Sprint(err), "CA file")

	r.write("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw})))
	client, err := api.NewClient(r.url, api.ClientOptions{Token: token, CAFile: filepath.Join(r.files, "ca.pem")})
	r.must(err)
	r.http = donor.Client()
	r.stream("logs")
	r.get("/v1/pipelines", "Authorization", "").is(http.StatusUnauthorized, "needs a token")
	// Over HTTP/2, a query that is quiet for longer than the write timeout goes on.
	contains(t, fmt.Sprint(client.Execute(t.Context(), api.Script{SQL: "SELECT id FROM logs"}, &transcript{})), "the query was ended after 2s")
}
