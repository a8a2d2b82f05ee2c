package e2e

import (
	"bytes"
	"context"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"braid/internal/localch"
	"braid/internal/localkafka"
	"braid/internal/localkafka/kafkatest"
)

func TestSlow_ConsoleForm(t *testing.T) {
	browser := startChromium(t)
	for name, test := range map[string]func(*formRig){
		"to a new table":            formWritesANewTable,
		"each kind of join":         formWritesEachJoin,
		"the engine's inference":    formInfers,
		"nested fields":             formReadsNestedFields,
		"an existing table":         formAltersAndChecksItsTarget,
		"choices are kept":          formKeepsChoices,
		"a slow creation":           formOutlastsAVisit,
		"databases and passwords":   formAddsConnections,
		"a Kafka that signs in":     formAddsAKafka,
		"by keyboard on a phone":    formByKeyboardOnAPhone,
		"the editor":                editorRunsScripts,
		"the editor keeps its text": editorKeepsText,
		"the editor's live results": editorShowsChanges,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := &formRig{workspace: newWorkspace(t), browser: browser, broker: kafkatest.Apache(t)}
			r.lifetime = 6 * patience
			r.useKafka(r.broker)
			r.query, _ = r.useClickHouse()
			test(r)
		})
	}
}

// The titles of the form's cards.
const (
	readStep, secondStep, joinStep     = "Read a topic", "Join a topic or table", "Choose the join"
	repeatStep, totalsStep, targetStep = "Drop repeats", "Count or sum", "Write to ClickHouse"
)

// formRig is a braid of one test's own, on the Apache Kafka and the ClickHouse that all share.
type formRig struct {
	*workspace
	browser context.Context
	broker  *localkafka.Broker
	query   func(sql string) string
	server  *served
	// gate, while it is set, holds back the scripts that are no previews until it is closed.
	gate atomic.Pointer[chan struct{}]
}

// topic takes a name that no other test has.
func (r *formRig) topic(name string, records ...string) {
	r.t.Helper()
	r.must(r.broker.CreateTopic(r.t.Context(), name, 1))
	r.t.Cleanup(func() { r.must(r.broker.DeleteTopic(context.Background(), name)) })
	r.produce(r.broker, name, 0, records...)
}

// open starts braid, and goes to one of its console's pages.
func (r *formRig) open(page string, flags ...string) formTab {
	r.t.Helper()
	r.server = r.serve(flags...)
	address, err := url.Parse(r.server.url)
	r.must(err)
	proxy := httputil.NewSingleHostReverseProxy(address)
	proxy.Transport = patientTransport{}
	// A stopped query, or a server that has ended, is no news.
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	proxy.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if gate := r.gate.Load(); gate != nil && request.Method == http.MethodPost && !request.URL.Query().Has("preview") {
			select {
			case <-*gate:
			case <-r.t.Context().Done():
			}
		}
		proxy.ServeHTTP(w, request)
	}))
	r.t.Cleanup(front.Close)
	b := formTab{openTab(r.browser, r.t, front.URL)}
	b.press(page)
	return b
}

// patientTransport asks again when braid says that a server is unavailable. braid gives one only a few
// seconds, which on a busy machine is too little for such things as Kafka's first TLS handshake.
type patientTransport struct{}

func (patientTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	var body bytes.Buffer
	if request.Body != nil {
		defer request.Body.Close()
		if _, err := body.ReadFrom(request.Body); err != nil {
			return nil, err
		}
	}
	for {
		attempt := request.Clone(request.Context())
		if request.Body != nil {
			attempt.Body = io.NopCloser(bytes.NewReader(body.Bytes()))
		}
		response, err := http.DefaultTransport.RoundTrip(attempt)
		if err != nil || response.StatusCode != http.StatusServiceUnavailable {
			return response, err
		}
		response.Body.Close()
	}
}

// awaitRows waits for a result from ClickHouse, also of a table that braid has yet to create.
func (r *formRig) awaitRows(sql, want string) {
	r.t.Helper()
	inDatabase := strings.ReplaceAll(sql, "$db", r.query("SELECT '$db'"))
	r.server.awaitResult(func(sql string) string {
		rows, _ := localch.Shared(r.t).Query(r.t.Context(), sql)
		return strings.TrimSuffix(rows, "\n")
	}, inDatabase, want)
}

func (r *formRig) holdScripts() (release func()) {
	gate := make(chan struct{})
	r.gate.Store(&gate)
	return func() { close(gate) }
}

// formTab is a tab on the form or the editor.
type formTab struct{ *tab }

// push clicks a button once it can be used. The page may be moving under the pointer, so it aims at the element.
func (b formTab) push(caption string) {
	b.t.Helper()
	b.activate(script(`[...document.querySelectorAll("button:not([aria-disabled])")].find((e) => (e.ariaLabel ?? e.textContent) === %s)`, caption))
}

func (b formTab) activate(element string) {
	b.t.Helper()
	b.await("((e) => e && (e.focus(), e.click(), true))(" + element + ")")
}

func (b formTab) tick(card, label string) {
	b.t.Helper()
	b.activate(control(card, label))
}

func (b formTab) set(card, label, value string) {
	b.t.Helper()
	b.fill(control(card, label), value)
}

func (b formTab) writes(parts ...string) {
	b.t.Helper()
	b.sees(titled("SQL"), parts...)
}

func (b formTab) sql() string { return b.value(`document.querySelector(".output .code").textContent`) }

// previews waits until the preview's status line has each text.
func (b formTab) previews(status ...string) {
	b.t.Helper()
	b.push("Preview")
	b.sees(".results [role=status]", status...)
}

func (b formTab) create(pipeline string) {
	b.t.Helper()
	b.push("Create pipeline")
	b.sees("h1", pipeline)
}

func (b formTab) keys(keys string, modifiers ...kb.Modifier) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys, chromedp.KeyModifiers(modifiers...)))
}

const focusedLabel = `(document.activeElement.ariaLabel ?? document.activeElement.textContent)`

// tabTo presses Tab until a control has the focus. Each on the way must have a name and show its focus.
func (b formTab) tabTo(label string) {
	b.t.Helper()
	for range 200 {
		b.keys(kb.Tab)
		state := b.value(`((e) => !e.closest("main > *") || Boolean(` + focusedLabel + ` || e.labels?.length) && getComputedStyle(e).outlineStyle !== "none" || e.id === "sql"
			? ` + focusedLabel + ` : "FAULT " + e.outerHTML)(document.activeElement)`)
		if state == label {
			return
		} else if element, faulty := strings.CutPrefix(state, "FAULT "); faulty {
			b.t.Fatalf("no name, or no sign of the focus: %s", element)
		}
	}
	b.t.Fatalf("Tab never reaches %q", label)
}

// fitsItsWidth fails if the page scrolls sideways, or a card cuts a control off.
func (b formTab) fitsItsWidth() {
	b.t.Helper()
	equal(b.t, b.value(`document.documentElement.scrollWidth`), "375")
	equal(b.t, b.value(`[...document.querySelectorAll("main :is(input, select, button)")]
		.filter((e) => e.getBoundingClientRect().right > 375).map((e) => e.outerHTML)`), "")
}
