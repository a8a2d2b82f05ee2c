package e2e

import (
	"fmt"
	"strings"
	"syscall"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"braid/api"
)

var (
	countsCard  = titled("Where every row went")
	waitsCard   = titled("Waiting for")
	lettersCard = titled("Dead letters")
)

const latencyShown = `[...document.querySelectorAll(".chart")].find((e) => e.firstChild.textContent === "Latency").querySelector(".readout")?.textContent`

func pageCountsAndControls(r *pageRig) {
	const name = `<img src=x> "50%/#?`
	r.topic("logs", `{"who":"a"}`, `{"who":"<img src=x>"}`, `{}`, "<script>alert(1)</script>\x1b[2J\u202e")
	r.topic("users", `{"who":"a"}`, `{"who":"b"}`)
	b := r.open(`CREATE STREAM logs (who STRING) WITH (topic = '$logs'); CREATE TABLE users (who STRING, PRIMARY KEY (who)) WITH (topic = '$users');
		CREATE PIPELINE "<img src=x> ""50%/#?" AS SELECT who FROM logs DEDUPLICATE BY (who) WITHIN 1 HOUR JOIN users ON who
		INTO clickhouse.known WITH (group = '$', flush_interval = '100ms');`)
	b.sees("tbody tr", name+" logs, users → clickhouse.known running")
	b.fitsAPhone("list")
	b.useKeys(name)

	b.sees("h1", name)
	b.sees(countsCard, "logs 4 read 3 passed 1 rejected", "1 matched 2 unmatched", "1 written")
	b.sees(titled("Why rows did not match"), "1 NULL key", "1 key not held", "<img src=x>")
	b.sees(lettersCard, `<script>alert(1)</script>\u001b[2J\u202e`, "partition 0, offset 3")
	b.sees(waitsCard, "held back by partition 0")
	b.sees(titled("Plan"), "join 1")
	b.await(`[...document.querySelectorAll(".edge .rows")].map((e) => e.textContent).join() === "3,3,2,1"`)
	b.showsOnlyText()

	// New counts arrive around the user's focus and selection.
	b.tabTo("Pause")
	b.value(`getSelection().selectAllChildren(document.querySelector("h1"))`)
	r.outage(true)
	r.send("logs", `{"who":"b"}`)
	b.sees(".badge", "waiting")
	b.sees(".callout", "ClickHouse")
	b.sees(waitsCard, "clickhouse.known 1 row in the outbox")
	equal(r.t, b.value("getSelection()"), name)
	b.hasFocusOn("Pause")

	// The latency goes on growing through the outage.
	b.await(`/\d/.test(window.latency = ` + latencyShown + `)`)
	b.await(`((now) => /\d/.test(now) && now !== window.latency)(` + latencyShown + `)`)
	b.fitsAPhone("outage")
	b.tabTo("Charts")
	b.do(chromedp.KeyEvent(kb.ArrowLeft))
	b.await(`document.querySelectorAll(".chart path.cursor").length === 4`)

	b.useKeys("Drop…")
	b.sees("dialog", "Drop "+name+"?", "Its outbox holds 1 row")
	b.do(chromedp.KeyEvent(kb.Escape))
	b.await(`!document.querySelector("dialog")`)
	b.hasFocusOn("Drop…")
	b.useKeys("Drop…")
	b.sees("dialog", "Drop "+name+"?")
	b.value("history.back()")
	b.sees("h1", "Pipelines")
	b.await(`!document.querySelector("dialog")`)

	// The name is quoted in the statement that a button sends.
	b.press(name)
	b.useKeys("Purge…")
	b.press("Purge letters")
	b.sees(lettersCard, "1 retried or purged")

	b.useKeys("Drop…")
	b.click(`document.querySelector("dialog input[name=force]")`)
	b.press("Drop pipeline")
	b.sees("main", "No pipelines yet")
	b.value("history.back()")
	b.sees("main", "There is no pipeline named "+name)
}

func pageThroughAHangAndARestart(r *pageRig) {
	r.topic("events", `{"id":1}`, `{"id":2}`, `{"id":3}`)
	b := r.open(copyOf("p"))
	b.press("p")
	b.sees(".heading", "running 3 read · 3 written")
	b.value(`new MutationObserver(() => /\b0 read/.test(document.querySelector("main").textContent) && (window.sawZero = true))
		.observe(document.body, {subtree: true, childList: true, characterData: true})`)

	b.tabTo("Pause")
	r.must(r.server.Process.Signal(syscall.SIGSTOP))
	b.do(chromedp.KeyEvent(kb.Enter))
	b.hasFocusOn("Pausing…")
	b.sees("#offline", "The server is not answering.")
	b.sees(".badge", "unknown")
	r.must(r.server.Process.Signal(syscall.SIGCONT))
	b.sees(".heading", "paused 3 read")
	b.await(`document.getElementById("offline").hidden`)
	b.hasFocusOn("Resume")
	b.await(latencyShown + ` === "–"`)
	b.useKeys("Resume")
	b.sees(".heading", "running 3 read")

	// From its first answer on, a status has the stored counts or says that it has none.
	hasCounts := func(p api.Pipeline) bool {
		if !p.Loading && (len(p.Sources) == 0 || p.Sources[0].Read != 3) {
			r.t.Fatalf("the status has wrong counts: %+v", p)
		}
		return !p.Loading
	}
	r.sql("PAUSE PIPELINE p")
	r.sql("RESUME PIPELINE p")
	r.server.awaitStatus("the counts after a resume", hasCounts)
	r.server.kill()
	b.sees("#offline", "The server is ")
	r.server = r.serve("--listen", strings.TrimPrefix(b.origin, "http://"))
	r.server.awaitStatus("the counts after a restart", hasCounts)
	b.sees(".heading", "running 3 read · 3 written")
	equal(r.t, b.value("window.sawZero"), "undefined")
}

func pageNamesWhyRowsDoNotMatch(r *pageRig) {
	at := func(clock, key string) string { return fmt.Sprintf(`{"ts":"2026-01-05T%sZ","k":%q}`, clock, key) }
	r.topic("logs", at("09:00:00", "u1"), at("09:00:01", "u1"))
	r.topic("users", at("10:00:00", "u1"), at("10:00:01", "u1"))
	r.topic("empty")
	r.topic("others", `{"k":"USER-1"}`)
	const behind = "SELECT logs.k FROM logs JOIN users WITHIN 1 MINUTE ON logs.k = users.k"
	b := r.open(`CREATE STREAM logs (ts TIMESTAMP, k STRING, WATERMARK FOR ts AS ts) WITH (topic = '$logs');
		CREATE STREAM users (ts TIMESTAMP, k STRING, WATERMARK FOR ts AS ts) WITH (topic = '$users');
		CREATE TABLE nobody (k STRING, PRIMARY KEY (k)) WITH (topic = '$empty');
		CREATE TABLE others (k STRING, PRIMARY KEY (k)) WITH (topic = '$others');
		CREATE PIPELINE p AS ` + behind + ` INTO clickhouse.a,
			SELECT k FROM logs JOIN nobody ON k INTO clickhouse.b,
			SELECT k FROM logs JOIN others ON k INTO clickhouse.c WITH (group = '$', flush_interval = '100ms');`)
	b.press("p")
	why := titled("Why rows did not match") + " li"
	b.sees(why, "times apart in join 1 The times of logs are 1h behind those of users",
		`logs 2 in Times from 2026-01-05 09:00:00 to 2026-01-05 09:00:01 UTC Keys such as "u1"`,
		`users 2 in Times from 2026-01-05 10:00:00 to 2026-01-05 10:00:01 UTC Keys such as "u1"`)
	b.sees(why, "empty side in join 2 No row of nobody has reached the join, since it has had no record.")
	b.sees(why, "keys differ in join 3", `Compare "u1" with "USER-1"`)
	b.fitsAPhone("unmatched")
	r.sql("EXPLAIN ANALYZE "+behind, "times apart. The times of logs are 1h behind those of users", "times from 2026-01-05T10:00:00Z")
	r.sql("DESCRIBE p", "join 2, why rows do not match", "empty side")

	r.send("others", `{"k":"u1"}`)
	b.sees(why, `pairs come late in join 3 The keys come in others after the rows of logs are given up: "u1" came`)
}

func pageOfDeadLetters(r *pageRig) {
	records := []string{`{"id":300}`, "not JSON " + strings.Repeat("long ", 2000)}
	for n := range 25 {
		records = append(records, fmt.Sprintf(`{"id":"word %d"}`, n))
	}
	r.topic("events", records...)
	r.query("CREATE TABLE $db.t (id UInt8) ORDER BY tuple() SETTINGS non_replicated_deduplication_window = 100")
	b := r.open(copyOf("p"))
	b.press("p")

	// The 25 of one kind do not hide the two older ones.
	b.sees(".reasons", "27 of any reason", `25 field "id": cannot read … as INT`, `1 … does not fit ClickHouse column "id"`)
	r.sql("SHOW DEAD LETTERS FOR p GROUP BY reason LIMIT 1", `cannot read … as INT`, `"letters":25`)
	const letters = `document.querySelectorAll("[aria-label=Letters] li")`
	b.useKeys("25 field")
	b.sees("[aria-pressed=true]", "25 field")
	for page, text := range []string{"word 14", "word 4"} {
		b.useKeys("Older")
		b.sees(lettersCard, fmt.Sprint("Page ", page+2), text)
		b.hasFocusOn("Older")
	}
	b.await(letters + ".length === 5")
	b.useKeys("Newer")
	b.sees(lettersCard, "Page 2", "word 14")

	b.useKeys("27 of any reason")
	b.sees(lettersCard, "Page 1")
	for page := range 2 {
		b.useKeys("Older")
		b.sees(lettersCard, fmt.Sprint("Page ", page+2))
	}
	b.sees(lettersCard, "not JSON long")
	equal(r.t, b.value("[..."+letters+"].every((e) => e.offsetHeight < 120)"), "true")
	b.useKeys("not JSON long")
	b.sees(lettersCard+" pre", strings.Repeat("long ", 1999))
	b.fitsAPhone("letters")

	r.query("ALTER TABLE $db.t MODIFY COLUMN id UInt16")
	b.useKeys("Retry…")
	b.sees("dialog", "Retry 27 dead letters?")
	b.useKeys("Retry letters")
	r.server.awaitResult(r.query, "SELECT id FROM $db.t", "300")
	b.sees(".reasons", "26 of any reason")
	b.hasFocusOn("Retry…")
	b.photograph("retried")

	b.useKeys("Purge…")
	b.useKeys("Purge letters")
	b.sees(lettersCard, "set aside: 0 kept")
	b.sees(countsCard, "26 rejected")
	equal(r.t, b.value(`document.body.innerText.includes("Nothing has been set aside")`), "false")
}

// overlaps counts the pairs of the graph's boxes and labels that lie on each other.
const overlaps = `[...document.querySelectorAll(".node rect, .edge .rows")].map((e) => e.getBoundingClientRect()).flatMap((a, i, all) =>
	all.slice(0, i).filter((b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom)).length`

func pageOfAUnionAnAggregateAndTwoTargets(r *pageRig) {
	r.topic("web", `{"id":1,"tags":["a","b"]}`, `{"id":2,"tags":["a"]}`)
	r.topic("app", `{"id":2,"tags":["a"]}`, `{"id":3,"tags":["a"]}`, `{"id":4,"tags":["a"]}`)
	r.topic("alerts")
	b := r.open(`CREATE STREAM web (id INT, tags ARRAY<STRING>) WITH (topic = '$web'); CREATE STREAM app (id INT, tags ARRAY<STRING>) WITH (topic = '$app');
		CREATE PIPELINE split AS
		WITH fresh AS (SELECT * FROM (SELECT id, tags FROM web UNION ALL SELECT id, tags FROM app) DEDUPLICATE BY (id) WITHIN 1 HOUR)
		SELECT tag, count(*) AS n FROM fresh CROSS JOIN UNNEST(tags) AS t (tag) GROUP BY tag INTO clickhouse.tags,
		SELECT id * 10 AS code FROM fresh WHERE id > 3 INTO kafka."$alerts" WITH (group = '$', flush_interval = '100ms');`)
	b.press("split")
	alerts := "kafka." + r.own + "alerts"
	b.sees(countsCard, "deduplicate 1 into aggregate 1 as fresh+t 6 in or unnested 5 passed 1 duplicate", "aggregate 1 5 in 5 folded into groups 2 held", alerts+" 1 in 1 written")
	equal(r.t, b.value(`[...document.querySelectorAll(".node .kind")].map((e) => e.textContent)`), "stream,stream,deduplicate,aggregate,target,target")
	b.sees(".edge title, .edge text", "union 1 of 2", "union 2 of 2", "where id > 3")
	// How many changes the aggregate has written depends on where the commits fell.
	b.await(`/^2,3,5,\d,1$/.test([...document.querySelectorAll(".edge .rows")].map((e) => e.textContent))`)
	equal(r.t, b.value(overlaps), "0")
	b.fitsAPhone("graph")

	r.server.awaitResult(r.query, "SELECT count() FROM system.tables WHERE database = '$db' AND name = 'tags_current'", "1")
	r.outage(true)
	r.send("app", `{"id":5,"tags":["c"]}`)
	b.sees(countsCard, "in the outbox", alerts+" 2 in 2 written")
	b.sees(waitsCard, "clickhouse.tags")
	b.press("Pipelines")
	b.sees("tbody tr", "web, app → clickhouse.tags, "+alerts)
}
