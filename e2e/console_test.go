package e2e

import (
	"context"
	"regexp"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"braid/internal/localkafka"
)

// hostile would run a script, recolour a terminal and reverse its line, were it not
// shown as text. Its JSON is also how the console spells it.
const hostile = `<img src=x onerror=alert(1)>\u001b[31m\u202egnp.exe`

const editor = `document.getElementById("sql")`

func TestSlow_Console(t *testing.T) {
	browser := startChromium(t)
	for name, test := range map[string]func(*consoleRig){
		"a preview of two targets":  severalTargets,
		"a token and a lost server": tokenAndLostServer,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newConsoleRig(browser, t))
		})
	}
}

// consoleRig is a Kafka and a ClickHouse, and after serve, braid and its console.
type consoleRig struct {
	*workspace
	browser context.Context
	broker  *localkafka.Broker
	server  *process
}

func newConsoleRig(browser context.Context, t *testing.T) *consoleRig {
	r := &consoleRig{workspace: newWorkspace(t), browser: browser}
	broker, err := localkafka.StartFake()
	r.must(err)
	t.Cleanup(broker.Close)
	r.useKafka(broker)
	r.useClickHouse()
	r.broker = broker
	return r
}

func (r *consoleRig) topic(name string, records ...string) {
	r.t.Helper()
	r.must(r.broker.CreateTopic(r.t.Context(), name, 1))
	r.produce(r.broker, name, 0, records...)
}

func (r *consoleRig) listen(address string) (origin string) {
	r.t.Helper()
	r.server = r.start("serve", "--listen", address)
	r.server.awaitSaying(`"listening"`)
	return regexp.MustCompile(`"listening","url":"(http://[^"/]+)`).FindStringSubmatch(r.server.stderr.String())[1]
}

func (r *consoleRig) open() *tab {
	r.t.Helper()
	return openTab(r.browser, r.t, r.listen("127.0.0.1:0"))
}

// showsOnlyText fails if data has become an element, or brought a control character into the page.
func (b *tab) showsOnlyText() {
	b.t.Helper()
	equal(b.t, b.value(`document.querySelectorAll("main img, main script, [style]").length`), "0")
	equal(b.t, b.value(`/[\u001b\u202e]/.test(document.documentElement.outerHTML)`), "false")
}

func severalTargets(r *consoleRig) {
	r.topic("web", `{"id":1}`, `{"id":2}`)
	r.topic("app", `{"id":2}`, `{"id":3}`, `{"id":4}`)
	r.topic("alerts")
	b := r.open()
	b.press("SQL")
	b.fill(editor, `CREATE STREAM web (id INT); CREATE STREAM app (id INT);
		CREATE PIPELINE split AS
		WITH fresh AS (SELECT * FROM (SELECT id FROM web UNION ALL SELECT id FROM app) DEDUPLICATE BY (id) WITHIN 1 HOUR)
		SELECT id FROM fresh INTO clickhouse.everything,
		SELECT id * 10 AS code FROM fresh WHERE id > 3 INTO kafka.alerts;`)
	b.press("Preview")
	b.sees(titled("Preview"), "Running · 5 rows", "Output 1", "Output 2")
	equal(r.t, b.value(`[...document.querySelectorAll(".results tbody")].map((e) => e.rows.length)`), "4,1")
	b.press("Stop")
}

func tokenAndLostServer(r *consoleRig) {
	const token = "a-token-that-only-this-test-uses"
	r.env = append(r.env, "BRAID_TOKEN="+token)
	b := r.open()
	b.sees("dialog", "This server needs a token")
	b.do(chromedp.KeyEvent("wrong" + kb.Enter))
	b.sees("dialog", "The server refused that token.")
	b.do(chromedp.KeyEvent(token + kb.Enter))
	b.sees("main", "No pipelines yet")
	b.do(chromedp.Reload())
	b.sees("main", "No pipelines yet")
	equal(r.t, b.value("localStorage.length + document.cookie.length"), "0")

	r.server.kill()
	b.sees("#offline", "The server is out of reach.")
	r.listen(strings.TrimPrefix(b.origin, "http://"))
	b.await(`document.getElementById("offline").hidden`)
}
