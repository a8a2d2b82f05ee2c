package e2e

import (
	"fmt"
	"io"
	"math"
	"net"
	"regexp"
	"strings"
	"sync/atomic"

	"braid/internal/localch"
	"braid/internal/localpostgres"
	"braid/internal/localproxy"
	"braid/internal/localserver"
)

func pageRepairsAndRebuilds(r *pageRig) {
	wire := newTripwire(r.workspace, localch.Shared(r.t), r.query("SELECT '$db'"))
	// holds keeps a job at its first insert into a table, until the function that it returns is called.
	holds := func(table string) (release func()) {
		wire.pattern.Store(regexp.MustCompile(`INSERT INTO \S*` + table))
		return func() { close(<-wire.tripped) }
	}
	at := func(clock string) string { return fmt.Sprintf(`{"ts":"2026-01-05T%sZ"}`, clock) }
	r.topic("hits", at("10:00:10"), at("10:00:50"), at("10:01:20"), at("10:01:50"), at("10:02:10"), at("10:02:11"))
	b := r.open(`CREATE STREAM hits (ts TIMESTAMP, WATERMARK FOR ts AS ts) WITH (topic = '$hits', idle_timeout = '1 hour');
		CREATE PIPELINE p AS SELECT window_start, count(*) AS n FROM TUMBLE(hits, ts, INTERVAL 1 MINUTE) GROUP BY window_start, window_end
		INTO clickhouse.t WITH (group = '$', flush_interval = '100ms');`)
	b.press("p")
	b.sees(".heading", "6 read · 2 written")
	b.sees(waitsCard, "hits aggregate 1: 2 rows in windows that its time has yet to pass")
	r.send("hits", at("10:00:30"))
	b.sees(titled("Gaps"), "2026-01-05 10:00:00", "aggregate 1 late rows 1")

	release := holds("_repair_[0-9a-f]+` ")
	b.useKeys("Repair…")
	b.sees("dialog", "Repair 1 gap?", "It replaces")
	b.fitsAPhone("gaps")
	b.useKeys("Repair gaps")
	b.sees(titled("Repair")+" [aria-current=step]", "computing")
	b.sees(titled("Repair"), "records read")
	b.fitsAPhone("repair")
	release()
	b.sees(titled("Repair"), "finished")
	b.await(script(`!document.querySelector(%s)`, titled("Gaps")))
	equal(r.t, r.query("SELECT n FROM $db.t ORDER BY window_start LIMIT 1"), "3")

	holds("_braid_new_") // until the test ends
	r.sql("REBUILD PIPELINE p")
	b.sees(titled("Rebuild"), "7 of 7 records read")
	b.await(`document.querySelector("progress").position === 1 && document.querySelector("[aria-current=step]")`)
	b.fitsAPhone("rebuild")
	b.press("Pipelines")
	b.sees("tbody tr", "rebuild ")
	b.press("p")
	b.useKeys("Cancel…")
	b.press("Cancel rebuild")
	b.sees(titled("Rebuild"), "cancelled")
}

func pageOfASnapshot(r *pageRig) {
	server := localpostgres.Shared(r.t)
	db, address := server.Database(r.t), localserver.Address(server.Port)
	db.MustQuery(r.t, `CREATE TABLE people (id integer PRIMARY KEY, note text);
		INSERT INTO people SELECT id, repeat('x', 1000) FROM generate_series(1, 10000) id; ANALYZE people`)
	// Half of the table gets through.
	var left atomic.Int64
	left.Store(5_000_000)
	proxy := localproxy.NewWith(r.t, func(string) (io.ReadWriteCloser, error) {
		conn, err := net.Dial("tcp", address)
		return &rationed{Conn: conn, left: &left}, err
	})
	r.topic("clicks", `{"id":9999}`)
	b := r.open(fmt.Sprintf(`CREATE CONNECTION shop TO POSTGRES WITH (url = '%s');
		CREATE TABLE people WITH (connection = 'shop'); CREATE STREAM clicks (id INT) WITH (topic = '$clicks');
		CREATE PIPELINE p AS SELECT id, note FROM clicks JOIN people ON id INTO clickhouse.t WITH (group = '$', flush_interval = '100ms');`,
		strings.Replace(db.URL, address, proxy.Addr, 1)))
	b.sees("tbody tr", "snapshot of people: ")
	b.press("p")
	b.await(`((bar) => bar?.position > 0 && bar.position < 1)(document.querySelector("progress[aria-label='Snapshot of people']"))`)
	b.sees(titled("Snapshots"), "of about 10,000 rows")
	b.sees(waitsCard, "people The streams that look it up wait until it has been read to its end.")
	r.sql("DESCRIBE p", "its snapshot has read", "waiting for people")
	b.fitsAPhone("snapshot")

	left.Store(math.MaxInt64)
	b.sees(".heading", "1 written")
	b.await(script(`!document.querySelector(%s)`, titled("Snapshots")))
	b.sees(titled("Replication slots"), "shop")
	r.sql("DROP PIPELINE p")
}

func pageOfACluster(r *pageRig) {
	r.topic("logs", `{"k":"a"}`, `{"k":"b"}`, "not JSON")
	r.topic("users", `{"k":"A"}`)
	worker := func(name string) *served { return r.serve("--cluster", r.own, "--worker", name, "--state", name) }
	r.server = worker("first")
	worker("second")
	b := r.open(`CREATE STREAM logs (k STRING) WITH (topic = '$logs'); CREATE TABLE users (k STRING, PRIMARY KEY (k)) WITH (topic = '$users');
		CREATE PIPELINE p AS SELECT k FROM logs LEFT JOIN users ON k INTO clickhouse.t WITH (group = '$', shards = 2, flush_interval = '100ms');`)
	b.sees("tbody tr", "2 workers")
	b.press("p")
	b.sees(titled("Workers"), "2 slots", "first serves this page running", "second running")
	b.await(`[...document.querySelectorAll(".workers tbody tr")].map((row) => row.cells[2].textContent).sort().join() === "0,1"`)
	b.sees(titled("Why rows did not match"), "keys differ", `with "A"`)
	b.sees(lettersCard, "1 of any reason", "not JSON")
	b.fitsAPhone("cluster")
}
