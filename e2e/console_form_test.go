package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"braid/internal/localregistry"
)

func formWritesANewTable(r *formRig) {
	r.topic("site.logs",
		`{"at":"2026-01-05T10:00:20Z","reader_id":9007199254740993,"from":"a","<img src=\"x\">'":"`+hostile+`"}`,
		`{"at":"2026-01-05T10:00:21Z","reader_id":9007199254740993,"from":"a"}`,
		`{"at":"2026-01-05T10:00:22Z","reader_id":9007199254740992,"from":"b"}`)
	r.topic("readers", `{"id":9007199254740993,"name":"odd","zip":1234}`, `{"id":9007199254740992,"name":"even","zip":99}`)
	b := r.open("Start with the form")
	b.set(readStep, "Topic", "site.logs")
	b.sees(titled(readStep), "9007199254740993", hostile)
	b.set(secondStep, "Topic", "readers")
	b.set(secondStep, "Type of zip", "STRING")
	b.tick(repeatStep, "Deduplicate site_logs by from")
	b.set(targetStep, "Column for readers.name", "user name")
	b.set(targetStep, "Table", "joined logs")
	equal(r.t, b.sql(), `CREATE STREAM site_logs (
  at TIMESTAMP,
  reader_id BIGINT,
  "from" STRING,
  "<img src=""x"">'" STRING,
  WATERMARK FOR at AS at - INTERVAL 5 SECONDS
) WITH (topic = 'site.logs');

CREATE TABLE readers (
  id BIGINT,
  name STRING,
  zip STRING,
  PRIMARY KEY (id)
) WITH (topic = 'readers');

CREATE PIPELINE enriched_site_logs AS
SELECT
  site_logs.at,
  site_logs.reader_id,
  site_logs."from",
  site_logs."<img src=""x"">'",
  readers.name AS "user name",
  readers.zip
FROM site_logs
  DEDUPLICATE BY ("from") WITHIN 1 HOUR
LEFT JOIN readers WITHIN 1 MINUTE
  ON site_logs.reader_id = readers.id
INTO clickhouse."joined logs";
`)
	b.previews("Running · 2 rows · 5 read · 100% of site_logs matched")
	b.sees(titled("Preview"), "9007199254740993 a "+hostile+" odd 1234")
	b.showsOnlyText()
	equal(r.t, r.query("SHOW TABLES FROM $db"), "")
	b.keys(kb.Escape)
	b.sees(titled("Preview"), "Stopped · 2 rows")
	b.create("enriched_site_logs")
	r.awaitRows(`SELECT reader_id, "from", "user name", zip FROM $db."joined logs" ORDER BY at`,
		"9007199254740993\ta\todd\t1234\n9007199254740992\tb\teven\t99")

	// A second pipeline uses both definitions again, and a dot in its table's name names a database.
	r.query("CREATE DATABASE $db_other")
	r.t.Cleanup(func() { r.query("DROP DATABASE $db_other SYNC") })
	b.press("New pipeline")
	b.set(readStep, "Topic", "site.logs")
	b.set(secondStep, "Topic", "readers")
	b.sees(titled(secondStep), "The table readers already reads this topic")
	b.writes("ON site_logs.reader_id = readers.id")
	b.set(secondStep, "Definition", "")
	b.writes("CREATE TABLE readers_2")
	b.set(secondStep, "Definition", "readers")
	b.set(targetStep, "Table", "a.b.c")
	b.writes("Name the new table as table or database.table.")
	b.set(targetStep, "Table", r.query("SELECT '$db_other.mine'"))
	b.create("enriched_site_logs_2")
	r.awaitRows("SELECT count(), max(name) FROM $db_other.mine", "3\todd")
	equal(r.t, r.query("SHOW TABLES FROM $db"), "joined logs")
	equal(r.t, fmt.Sprint(strings.Count(r.server.post("SHOW SOURCES", http.StatusOK), "\n")), "2")
}

func formWritesEachJoin(r *formRig) {
	r.topic("baskets", `{"created_at":1767607220000,"basket_id":"7","total":9.5}`)
	r.topic("checkouts", `{"ts":"2026-01-05T10:00:25Z","basket_id":7,"method":"card"}`)
	b := r.open("New pipeline")
	b.set(readStep, "Topic", "baskets")
	b.set(secondStep, "Topic", "checkouts")
	b.tick(joinStep, "Pair all events close in time")
	b.sees(titled(joinStep), "checkouts is timed by its field ts, and baskets by Kafka's timestamp")
	b.previews("2 read", "· 0% of baskets matched")
	b.set(readStep, "Time of a record", "created_at")
	b.await(`!document.querySelector(".form-steps .callout")`)

	for _, kind := range []struct{ title, sql string }{
		{"Look up its row as it was", "PRIMARY KEY (basket_id), WATERMARK FOR ts"},
		{"Take the nearest event", "JOIN LATEST checkouts WITHIN 1 MINUTE"},
		{"Pair all events of a period", "JOIN checkouts WITHIN TUMBLING 1 MINUTE"},
		{"Pair all events close in time", "JOIN checkouts WITHIN 1 MINUTE ON TRY_CAST(baskets.basket_id AS BIGINT) = checkouts.basket_id"},
	} {
		b.tick(joinStep, kind.title)
		b.writes("created_at TIMESTAMP", "WATERMARK FOR created_at", kind.sql)
		b.previews("2 read")
	}
	b.sees(titled("Preview"), "100% of baskets matched", "9.5", "card")

	// A wrong span is named while it shows, and holds nothing up once it does not.
	b.set(secondStep, "Out of order by up to", "soon")
	b.tick(repeatStep, "Deduplicate checkouts by method")
	b.set(repeatStep, "If it comes within", "1.5")
	b.writes(`"Out of order by up to" needs a whole number.`)
	b.tick(joinStep, "Look up its current row")
	b.previews("100% of baskets matched")

	// Windows can follow a deduplication and a join, and go by Kafka's timestamp.
	b.set(readStep, "Time of a record", "")
	b.tick(repeatStep, "Deduplicate baskets by basket_id")
	b.tick(totalsStep, "Write a count and sums for each window, in place of the rows")
	b.tick(totalsStep, "Group by checkouts.method")
	b.tick(totalsStep, "Sum baskets.total")
	b.writes("sum(baskets.total) AS sum_total", "_timestamp, INTERVAL 1 MINUTE)", "GROUP BY window_start, window_end, checkouts.method")
	b.previews("100% of baskets matched")
}

func formInfers(r *formRig) {
	// The last 50 prices are whole, and some records are arrays of events.
	var sales []string
	for i := range 299 {
		sales = append(sales, fmt.Sprintf(`{"id":%d,"price":%v}`, i, 10+float64(min(i/26, 1)+1)/2))
	}
	r.topic("till.sales", append(sales, `[{"id":299,"price":11},{"id":300,"price":11}]`)...)
	registry := localregistry.Start()
	r.t.Cleanup(registry.Close)
	id := registry.Register("till.avro-value", localregistry.Schema{Text: `{"type":"record","name":"Sale","fields":[{"name":"id","type":"int"},
		{"name":"shop","type":{"type":"record","name":"Shop","fields":[{"name":"city","type":"string"}]}}]}`})
	r.topic("till.avro", string([]byte{0, 0, 0, 0, byte(id), 14, 8})+"Oslo")
	id = registry.Register("till.proto-value", localregistry.Schema{Type: "PROTOBUF",
		Text: `syntax = "proto3"; message Sale { Shop shop = 1; } message Shop { string city = 1; }`})
	r.topic("till.proto", string([]byte{0, 0, 0, 0, byte(id), 0, 10, 6, 10, 4})+"Lima")
	r.topic("till.empty")
	r.topic("till.changes", `{"before":null,"after":{"id":1},"op":"c","source":{"table":"tills"}}`)
	b := r.open("New pipeline", "--schema-registry", registry.URL)

	b.set(readStep, "Topic", "till.sales")
	b.writes("price DOUBLE")
	b.previews("Running · 301 rows · 301 read · nothing is applied")
	equal(r.t, b.value(`document.querySelectorAll(".form-steps .warn").length`), "0")

	b.set(readStep, "Topic", "till.empty")
	b.sees(titled(readStep), "cannot infer the fields")
	b.set(readStep, "Another field", "id")
	b.push("Add")
	b.writes("CREATE STREAM till_empty ( id STRING )")

	b.set(readStep, "Topic", "till.changes")
	b.sees(titled(readStep), "These look like Debezium's change events")

	b.set(readStep, "Topic", "till.proto")
	b.tick(readStep, "Read shop.city")
	b.tick(readStep, "Read shop")
	b.writes("format = 'protobuf'")
	b.previews("1 row")
	b.sees(titled("Preview"), "Lima")

	b.set(readStep, "Topic", "till.avro")
	b.tick(readStep, "Read shop.city")
	b.writes("id INT", "shop_city STRING PATH '$.shop.city'", "format = 'avro'")
	b.create("load_till_avro")
	r.awaitRows("SELECT id, shop_city FROM $db.till_avro", "7\tOslo")
}

func formReadsNestedFields(r *formRig) {
	r.topic("gate.events",
		`{"kind":"in","payload":{"member_id":1,"place":{"door":"north"}}}`, `{"kind":"out","payload":{"member_id":2}}`,
		`{"kind":"in","payload":{"member_id":3}}`, `{"kind":"in","payload":{"member_id":1}}`)
	r.topic("members", `{"v":1,"member":{"id":1,"name":"ann"}}`, `{"v":1,"member":{"id":2,"name":"bob"}}`)
	b := r.open("New pipeline")
	b.set(readStep, "Topic", "gate.events")
	b.sees(titled(readStep), "payload.member_id", "payload.place.door", "in 25%")
	b.push("Fields of payload.place")
	b.await("!" + control(readStep, "Read payload.place.door"))
	b.tick(readStep, "Read payload")
	for _, field := range []string{"payload.place.door", "payload.rare.tag"} {
		b.set(readStep, "Another field", field)
		b.push("Add")
	}
	b.set(secondStep, "Topic", "members")
	b.tick(secondStep, "Read member.name")
	b.set(joinStep, "Wait for a missing key", "0")
	b.writes("payload_member_id BIGINT PATH '$.payload.member_id'", "payload_rare_tag STRING PATH '$.payload.rare.tag'",
		"PRIMARY KEY (member_id)", "ON gate_events.payload_member_id = members.member_id")
	b.previews("4 rows", "75% of gate_events matched")
	b.create("enriched_gate_events")
	r.produce(r.broker, "gate.events", 0, `{"payload":{"member_id":2,"rare":{"tag":"late"}}}`)
	r.awaitRows("SELECT count(), countIf(member_name = 'ann'), max(payload_place_door), max(payload_rare_tag) FROM $db.enriched_gate_events",
		"5\t2\tnorth\tlate")
}

func formAltersAndChecksItsTarget(r *formRig) {
	r.topic("meter.readings", append(slices.Repeat([]string{`{"ts":"2026-01-05T10:00:20Z","day":"2026-01-05","kwh":2}`}, 299),
		`{"ts":"2026-01-06T00:00:00Z","day":"2026-01-06","kwh":3}`)...)
	r.query("CREATE TABLE $db.daily (date Date, kwh UInt8, note String DEFAULT 'none') ENGINE = MergeTree ORDER BY date")
	b := r.open("New pipeline")
	b.set(readStep, "Topic", "meter.readings")
	b.tick(targetStep, "An existing table")
	b.writes("Pick a table.")
	b.set(targetStep, "Table", r.query("SELECT '$db.daily'"))
	b.sees(titled(targetStep), "a pipeline into it is refused", "MODIFY SETTING non_replicated_deduplication_window = 10000")

	b.set(targetStep, "Fill date from", "left.ts")
	b.previews("1 row · 300 read · 299 rejected")
	b.sees(titled("Preview"), `ClickHouse column "date"`, "its time would be lost", "CREATE would be refused")
	b.push("Alter the table")
	b.sees(titled(targetStep), "The table has been altered")
	b.set(targetStep, "Fill date from", "left.day")
	b.previews("300 rows · 300 read · nothing is applied")
	b.create("load_meter_readings")
	r.awaitRows("SELECT date, sum(kwh), any(note) FROM $db.daily GROUP BY date ORDER BY date", "2026-01-05\t598\tnone\n2026-01-06\t3\tnone")
}

func formKeepsChoices(r *formRig) {
	r.topic("fleet.trips", `{"driver_id":1,"km":5,"note":"a private remark","fare":2}`)
	r.topic("drivers", `{"id":1,"name":"ann"}`)
	b := r.open("New pipeline")
	b.set(readStep, "Topic", "fleet.trips")
	b.set(targetStep, "Column for fleet_trips.km", "distance")
	b.tick(targetStep, "Write fleet_trips.note")
	b.tick(readStep, "Read fare")
	b.set(secondStep, "Topic", "drivers")
	b.writes("SELECT fleet_trips.driver_id, fleet_trips.km AS distance, drivers.name FROM")
	sql := b.sql()

	b.do(chromedp.Reload())
	b.sees(titled(readStep), "a private remark")
	equal(r.t, b.sql(), sql)
	equal(r.t, b.value(`JSON.stringify(sessionStorage).includes("a private remark")`), "false")

	b.press("SQL")
	b.fill(editor, "SELECT 'my own work'")
	b.press("New pipeline")
	b.push("Open in the editor")
	b.sees("main", "has replaced your earlier text")
	b.do(chromedp.Reload())
	b.holds(sql)
	b.push("Bring it back")
	b.holds("SELECT 'my own work'")
	b.keys("z", kb.ModifierCtrl)
	b.holds(sql)

	b.press("New pipeline")
	b.push("Start over")
	b.push("Empty the form")
	b.writes("Pick a topic")
	b.do(chromedp.Reload())
	b.writes("Pick a topic")
}

func formOutlastsAVisit(r *formRig) {
	r.topic("slow.pings", `{"id":1}`)
	b := r.open("New pipeline")
	b.set(readStep, "Topic", "slow.pings")
	leaveDuring := func(caption string) {
		r.t.Helper()
		release := r.holdScripts()
		b.push(caption)
		b.sees(titled("Result"), "Running")
		b.press("Pipelines")
		b.sees("h1", "Pipelines")
		release()
	}
	b.set(targetStep, "Table", "no_such_database.pings")
	leaveDuring("Create pipeline")
	b.sees("#announcement", "Creating the pipeline load_slow_pings failed", "no_such_database")
	b.press("Back to the form")
	b.set(targetStep, "Table", "pings")
	leaveDuring("Create pipeline")
	b.sees("#announcement", "The pipeline load_slow_pings has been created.")
	r.awaitRows("SELECT id FROM $db.pings", "1")

	b.press("SQL")
	b.fill(editor, "CREATE VIEW ids AS SELECT id FROM slow_pings; SELECT * FROM ids")
	leaveDuring("Run")
	b.sees("#announcement", "Your script has been applied: view ids created.")
	b.press("New pipeline")
	b.writes("Pick a topic")
}

func formByKeyboardOnAPhone(r *formRig) {
	r.topic("kiosk.orders",
		`{"ts":"2026-01-05T10:00:10Z","outlet_id":1,"amount":2.5,"buyer":{"a_rather_long_name_for_a_field_of_an_object":"x"}}`,
		`{"ts":"2026-01-05T10:00:40Z","outlet_id":1,"amount":4}`, `{"ts":"2026-01-05T10:01:10Z","outlet_id":1,"amount":1}`,
		`{"ts":"2026-01-05T10:02:30Z","outlet_id":1,"amount":9}`)
	r.topic("outlets", `{"id":1,"town":"Oslo"}`)
	b := r.open("New pipeline")
	b.do(chromedp.EmulateViewport(375, 700))
	pick := func(card, topic string) {
		r.t.Helper()
		b.sees(titled(card)+" select", topic)
		b.tabTo("Topic")
		// Typing would depend on how fast the keys come, so it goes down the list.
		for b.value("document.activeElement.value") != topic {
			b.keys(kb.ArrowDown)
			equal(r.t, b.value(focusedLabel), "Topic")
		}
	}
	pick(readStep, "kiosk.orders")
	b.writes("CREATE PIPELINE")
	pick(secondStep, "outlets")
	b.writes("LEFT JOIN outlets")
	b.tabTo("Add a key")
	b.keys(kb.Enter)
	b.tabTo("Remove key 2")
	b.keys(kb.Enter)
	equal(r.t, b.value(focusedLabel), "Key of kiosk_orders")
	for _, box := range []string{"Write a count and sums for each window, in place of the rows", "Group by outlets.town", "Sum kiosk_orders.amount"} {
		b.tabTo(box)
		b.keys(" ")
		equal(r.t, b.value(focusedLabel), box)
	}
	b.tabTo("New connection")
	b.keys(kb.Enter)
	equal(r.t, b.value(focusedLabel), "Connection's name")
	b.fitsItsWidth()
	b.keys(kb.Escape)
	equal(r.t, b.value(focusedLabel), "New connection")
	b.tabTo("Preview")
	b.keys(kb.Enter)
	b.sees(titled("Preview"), "Oslo 2 6.5")
	b.fitsItsWidth()
	b.keys(kb.Escape)
	b.sees(titled("Preview"), "Stopped")
	equal(r.t, b.value(focusedLabel), "Preview")
	b.keys(kb.Tab, kb.ModifierShift)
	b.keys(kb.Enter)
	b.sees("h1", "kiosk_orders_totals")
	r.awaitRows("SELECT window_start, town, count, sum_amount FROM $db.kiosk_orders_totals ORDER BY window_start LIMIT 1",
		"2026-01-05 10:00:00.000000\tOslo\t2\t6.5")

	b.press("SQL")
	b.await(`document.activeElement.id === "sql"`)
	b.keys("SELECT ts, outlet_id, amount, buyer FROM kiosk_orders")
	b.keys(kb.Enter, kb.ModifierCtrl)
	b.sees(titled("Preview"), "Running · 4 rows")
	b.tabTo("Stop")
	b.keys(kb.Enter)
	b.sees(titled("Preview"), "Stopped")
	equal(r.t, b.value(focusedLabel), "Stop")
	b.fitsItsWidth()
}
