package e2e

import (
	"context"
	"crypto/rand"
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"braid/internal/localkafka"
	"braid/internal/localkafka/kafkatest"
	"braid/parser"
)

var screenshots = flag.String("screenshots", "", "a folder for pictures of the console's pages, wide and narrow")

func TestSlow_ConsolePage(t *testing.T) {
	browser, broker := startChromium(t), kafkatest.Apache(t)
	for name, test := range map[string]func(*pageRig){
		"counts and controls":    pageCountsAndControls,
		"a hang and a restart":   pageThroughAHangAndARestart,
		"unmatched rows":         pageNamesWhyRowsDoNotMatch,
		"dead letters":           pageOfDeadLetters,
		"the graph":              pageOfAUnionAnAggregateAndTwoTargets,
		"a repair and rebuild":   pageRepairsAndRebuilds,
		"a snapshot":             pageOfASnapshot,
		"a cluster":              pageOfACluster,
		"the page of braid docs": pageOfDocs,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := &pageRig{workspace: newWorkspace(t), browser: browser, broker: broker, own: strings.ToLower(rand.Text()[:6])}
			r.lifetime = 6 * patience
			r.useKafka(broker)
			query, proxy := r.useClickHouse()
			r.query, r.outage = query, proxy.Down
			test(r)
		})
	}
}

// pageRig is one test's part of the shared servers, and after open, its own braid.
type pageRig struct {
	*workspace
	browser context.Context
	broker  *localkafka.Broker
	query   func(sql string) string
	outage  func(down bool)
	server  *served
	// own goes before the names of its topics and groups. In SQL it is written $.
	own string
}

func (r *pageRig) topic(name string, records ...string) {
	r.t.Helper()
	r.must(r.broker.CreateTopic(r.t.Context(), r.own+name, 1))
	r.send(name, records...)
}

func (r *pageRig) send(topic string, records ...string) {
	r.t.Helper()
	r.produce(r.broker, r.own+topic, 0, records...)
}

func (r *pageRig) sql(script string, parts ...string) {
	r.t.Helper()
	r.server.post(strings.ReplaceAll(script, "$", r.own), http.StatusOK, parts...)
}

// open runs a script, on a new server unless there is one, and shows the list of pipelines.
func (r *pageRig) open(script string) *tab {
	r.t.Helper()
	if r.server == nil {
		r.server = r.serve()
	}
	r.sql(script)
	return openTab(r.browser, r.t, r.server.url)
}

// copyOf is a pipeline that copies the topic events.
func copyOf(name string) string {
	return fmt.Sprintf(`CREATE STREAM events (id INT) WITH (topic = '$events');
		CREATE PIPELINE %s AS SELECT id FROM events INTO clickhouse.t WITH (group = '$', flush_interval = '100ms');`, parser.QuoteName(name))
}

// useKeys presses Tab, or Shift and Tab, until a control whose text begins with a caption has the focus, and then Enter.
func (b *tab) useKeys(caption string) {
	b.t.Helper()
	b.tabTo(caption)
	b.do(chromedp.KeyEvent(kb.Enter))
}

// tabTo fails if the focus does not show on the way.
func (b *tab) tabTo(caption string) {
	b.t.Helper()
	isIt := script(`((e) => e.matches("a, button:not([aria-disabled]), summary, [tabindex='0']") && (e.ariaLabel ?? e.textContent).startsWith(%s))`, caption)
	target := `[...document.querySelectorAll("*")].find(` + isIt + `)`
	b.await(target)
	var modifiers []chromedp.KeyOption
	if b.value(target+"?.compareDocumentPosition(document.activeElement) === Node.DOCUMENT_POSITION_FOLLOWING") == "true" {
		modifiers = append(modifiers, chromedp.KeyModifiers(kb.ModifierShift))
	}
	for presses := 0; b.value(isIt+"(document.activeElement)") != "true"; presses++ {
		if presses == 200 {
			b.t.Fatalf("Tab does not reach %q", caption)
		}
		b.do(chromedp.KeyEvent(kb.Tab, modifiers...))
		if hidden := b.value(`((e) => e.matches(":focus") && getComputedStyle(e).outlineStyle === "none" ? e.outerHTML : "")(document.activeElement)`); hidden != "" {
			b.t.Fatalf("the focus does not show on %.200s", hidden)
		}
	}
}

func (b *tab) hasFocusOn(caption string) {
	b.t.Helper()
	b.await(script(`document.activeElement !== document.body && document.activeElement.textContent.startsWith(%s)`, caption))
}

// fitsAPhone fails if the page scrolls sideways at 375 pixels, or a card cuts off a button.
func (b *tab) fitsAPhone(picture string) {
	b.t.Helper()
	b.photograph(picture)
	b.do(chromedp.EmulateViewport(375, 667))
	b.await("innerWidth === 375")
	b.photograph(picture + "-phone")
	equal(b.t, b.value("document.documentElement.scrollWidth <= 375"), "true")
	equal(b.t, b.value(`[...document.querySelectorAll("button, h1, h2, .badge")].filter((e) => !e.closest(".scroll") && e.getBoundingClientRect().right > 375).map((e) => e.textContent)`), "")
	b.do(chromedp.EmulateViewport(1366, 900))
	b.await("innerWidth === 1366")
}

func (b *tab) photograph(name string) {
	b.t.Helper()
	if *screenshots != "" {
		b.save(filepath.Join(*screenshots, name+".png"), chromedp.FullScreenshot(100))
	}
}

func (b *tab) save(path string, shoot chromedp.Action[[]byte]) {
	b.t.Helper()
	picture, err := chromedp.Run(b.ctx, shoot)
	if err == nil {
		err = os.WriteFile(path, picture, 0o600)
	}
	if err != nil {
		b.t.Fatal(err)
	}
}
