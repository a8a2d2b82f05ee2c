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
		"a pipeline's page":           pipelinePage,
		"a union and several targets": severalTargets,
		"a token and a lost server":   tokenAndLostServer,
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
	query   func(sql string) string
	outage  func(down bool)
	server  *process
}

func newConsoleRig(browser context.Context, t *testing.T) *consoleRig {
	r := &consoleRig{workspace: newWorkspace(t), browser: browser}
	broker, err := localkafka.StartFake()
	r.must(err)
	t.Cleanup(broker.Close)
	r.useKafka(broker)
	query, proxy := r.useClickHouse()
	r.broker, r.query, r.outage = broker, query, proxy.Down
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

func pipelinePage(r *consoleRig) {
	const name = "<img src=x> 50%/#?"
	r.topic("logs", `{"who":"a"}`, `{"who":"<img src=x>"}`, `{}`, "<script>alert(1)</script>\x1b[2J\u202e")
	r.topic("users", `{"who":"a"}`, `{"who":"b"}`)
	b := r.open()
	b.press("SQL")
	b.fill(editor, `CREATE STREAM logs (who STRING); CREATE TABLE users (who STRING, PRIMARY KEY (who));
		CREATE PIPELINE "`+name+`" AS SELECT who FROM logs DEDUPLICATE BY (who) WITHIN 1 HOUR JOIN users ON who INTO clickhouse.known;`)
	b.press("Run")
	b.press(name)

	b.sees("h1", name)
	b.sees(titled("Where every row went"), "logs 4 read 3 passed 1 rejected", "1 matched 2 unmatched", "1 written")
	b.sees(titled("Why rows did not match"), "NULL key", "key not held", "<img src=x>")
	b.sees(titled("Dead letters"), `<script>alert(1)</script>\u001b[2J\u202e`, "partition 0, offset 3")
	b.sees(titled("Watermarks"), "held back by partition 0")
	b.sees(titled("Plan"), "join 1")
	equal(r.t, b.value(`[...document.querySelectorAll(".edge .rows")].map((e) => e.textContent)`), "3,3,2,1")
	b.showsOnlyText()

	// New counts arrive around the user's focus and selection.
	b.value(`(getSelection().selectAllChildren(document.querySelector(".samples code")), document.querySelector(".heading button").focus())`)
	selected := b.value("getSelection()")
	r.outage(true)
	r.produce(r.broker, "logs", 0, `{"who":"b"}`)
	b.sees(".badge", "waiting")
	b.sees(".callout", "ClickHouse")
	if selected == "" || b.value("getSelection()") != selected || b.value("document.activeElement.textContent") != "Pause" {
		r.t.Fatalf("lost the focus, or the selection %q", selected)
	}
	r.outage(false)
	b.sees(titled("Where every row went"), "2 written")
	b.await(`document.querySelectorAll(".chart path.line").length === 5`)

	b.press("Pause")
	b.sees(".badge", "paused")
	b.press("Pipelines")
	b.sees("tbody tr", name+" logs, users → clickhouse.known paused")
	b.press(name)
	b.press("Resume")
	b.sees(".badge", "running")

	r.outage(true)
	r.produce(r.broker, "users", 0, `{"who":"last"}`)
	r.produce(r.broker, "logs", 0, `{"who":"last"}`)
	b.sees(".badge", "waiting")
	b.press("Drop…")
	b.press("Cancel")
	b.press("Drop…")
	b.sees("dialog", "Drop "+name+"?")
	b.sees("dialog", "Its outbox holds 1 row")
	b.value(`document.querySelector("dialog input[name=force]").click()`)
	b.press("Drop pipeline")
	b.sees("main", "No pipelines yet")
	b.value("history.back()")
	b.sees("main", "There is no pipeline named "+name)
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

	b.press("Run")
	b.press("split")
	b.sees(titled("Where every row went"), "clickhouse.everything 4 in 4 written", "kafka.alerts 1 in 1 written")
	equal(r.t, b.value(`[...document.querySelectorAll(".node .kind")].map((e) => e.textContent)`), "stream,stream,deduplicate,target,target")
	equal(r.t, b.value(`[...document.querySelectorAll(".edge .rows")].map((e) => e.textContent)`), "2,3,4,1")

	r.outage(true)
	r.produce(r.broker, "app", 0, `{"id":5}`)
	b.sees(titled("Where every row went"), "4 written 1 in the outbox", "kafka.alerts 2 in 2 written")
	b.sees(".callout", "clickhouse.everything")
	b.press("Pipelines")
	b.sees("tbody tr", "web, app → clickhouse.everything, kafka.alerts")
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
