package e2e

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"braid/api"
	"braid/internal/localch"
	"braid/internal/localkafka/kafkatest"
)

// tripwire is a proxy that lets the server carry out the next statement of some kind, and then holds its reply back.
type tripwire struct {
	pattern atomic.Pointer[regexp.Regexp]
	// tripped gets a channel whose closing drops the connection.
	tripped chan chan struct{}
}

func newTripwire(w *workspace, server *localch.Server, database string) *tripwire {
	wire := &tripwire{tripped: make(chan chan struct{}, 1)}
	to, err := url.Parse(server.URL)
	w.must(err)
	forward := localch.Forward(func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = to.Scheme, to.Host })
	proxy := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // the server refuses one that is cut short
		r.Body = io.NopCloser(bytes.NewReader(body))
		pattern := wire.pattern.Load()
		if pattern == nil || !pattern.MatchString(r.URL.Query().Get("query")+string(body)) || !wire.pattern.CompareAndSwap(pattern, nil) {
			forward.ServeHTTP(reply, r)
			return
		}
		forward.ServeHTTP(httptest.NewRecorder(), r)
		release := make(chan struct{})
		wire.tripped <- release
		select {
		case <-release:
		case <-w.t.Context().Done():
		}
		panic(http.ErrAbortHandler)
	}))
	w.t.Cleanup(proxy.Close)
	through := *to
	through.Host = proxy.Listener.Addr().String()
	w.env = append(w.env, "BRAID_CLICKHOUSE="+through.String()+"/"+database)
	return wire
}

func TestSlow_RepairThroughKills(t *testing.T) {
	w, broker := newWorkspace(t), kafkatest.Apache(t)
	w.useKafka(broker)
	server, query := w.useOwnClickHouse()
	wire, topic := newTripwire(w, server, "own"), kafkatest.Topic(t, broker, 2)

	// Row n is of minute n, or late and of the minute n - 10000. The range is from minute 60 to 180.
	start, sent, late := time.Date(2026, 1, 5, 10, 0, 0, 0, time.UTC), 0, 0
	send := func(n int) {
		value := fmt.Appendf(nil, `{"ts":%d,"n":%d}`, start.Add(time.Duration(n%10_000)*time.Minute).UnixMilli(), n)
		w.must(broker.Produce(t.Context(), &kgo.Record{Topic: topic, Partition: int32(n % 2), Value: value}))
	}
	traffic := func(rows int) {
		for range rows {
			send(sent)
			sent++
		}
	}
	sql := func(factor int) string {
		return fmt.Sprintf("CREATE OR REPLACE STREAM s (ts TIMESTAMP, n INT, WATERMARK FOR ts AS ts - INTERVAL 5 SECOND) WITH (topic = '%s');"+
			"CREATE OR REPLACE PIPELINE p AS SELECT ts, n, n * %d AS v FROM s INTO clickhouse.t WITH (flush_interval = '20ms', partition_by = 'toStartOfHour(ts)', group = '%[1]s')", topic, factor)
	}
	traffic(240)
	s := w.serve()
	s.post(sql(1), http.StatusOK)
	s.awaitPipeline("p", api.Running, 240)
	s.post(sql(2), http.StatusOK)

	const inRange = "ts >= '2026-01-05 11:00:00' AND ts < '2026-01-05 13:00:00'"
	steps := []struct {
		statement    string
		ofClickHouse bool
	}{
		{statement: "CREATE TABLE .*_repair_"}, {statement: "INSERT INTO .*_old"}, {statement: "INSERT INTO \\S*_repair_[0-9a-f]+` "},
		{statement: "ATTACH PARTITION"}, {statement: "ATTACH PARTITION", ofClickHouse: true},
		{statement: "`t` DELETE WHERE"}, {statement: "DROP TABLE"},
	}
	wire.pattern.Store(regexp.MustCompile(steps[0].statement))
	const statement = "REPAIR PIPELINE p FROM '2026-01-05 11:00' TO '2026-01-05 13:00'"
	s.post("EXPLAIN "+statement, http.StatusOK, "It replaces 120 rows")
	s.post(statement, http.StatusOK, "started")
	for i, step := range steps {
		s.await(step.statement, func() bool {
			traffic(1)
			return len(wire.tripped) > 0
		})
		release := <-wire.tripped
		send(10_100 + late)
		late++
		// The pipeline writes that late row while the repair is held up, and no row is ever missing.
		s.awaitResult(query, "SELECT count() > 0 FROM $db.t WHERE n = "+strconv.Itoa(10_099+late), "1")
		equal(t, query("SELECT uniqExact(n) FROM $db.t WHERE "+inRange), strconv.Itoa(120+late))
		if step.ofClickHouse {
			w.must(server.Stop(syscall.SIGKILL))
			w.must(server.Start(t.Context()))
		} else {
			s.kill()
		}
		if i+1 < len(steps) {
			wire.pattern.Store(regexp.MustCompile(steps[i+1].statement))
		}
		close(release)
		if !step.ofClickHouse {
			s = w.serve()
		}
	}
	s.awaitResult(query, "SELECT count() FROM system.tables WHERE database = '$db'", "1")
	all := fmt.Sprintf("%d\t%[1]d\t0", sent+late)
	s.awaitResult(query, "SELECT count(), uniqExact(n), countIf(v != if(n < 60 OR n BETWEEN 180 AND 239, n, 2 * n)) FROM $db.t", all)

	repair := []string{"repair", "p", "--server", s.url, "--from", "2026-01-05T11:00:00+01:00", "--to", "2026-01-05 14:00"}
	w.run(exitUsage, repair...).prints(fmt.Sprintf("It replaces %d rows of clickhouse.t", 240+late)).says("pass --yes")
	w.run(exitDone, append(repair, "--yes")...).says("repair finished; replaced")
	equal(t, query("SELECT count(), uniqExact(n), countIf(v != 2 * n) FROM $db.t"), all)
}
