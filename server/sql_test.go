package server

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"braid/api"
	"braid/internal/localch"
	"braid/internal/localkafka/kafkatest"
)

const defineNumbers = "CREATE STREAM numbers (n BIGINT) WITH (connector = 'file', path = 'numbers.jsonl');\n"

func TestDefaultReplyIsChangesOrElseRows(t *testing.T) {
	r := newRig(t, Config{})
	r.write("numbers.jsonl", "{\"n\":1}\nbad\n{\"n\":2}\n")
	equal(t, r.sql(defineNumbers).is(http.StatusOK).rest(), `{"kind":"stream","name":"numbers","result":"created"}`+"\n")
	equal(t, r.sql(defineNumbers).rest(), `{"kind":"stream","name":"numbers","result":"unchanged"}`+"\n")

	rows := r.sql(defineNumbers + "SELECT n FROM numbers; SELECT n + 1 AS m FROM numbers LIMIT 1")
	equal(t, rows.rest(), "{\"n\":1}\n{\"n\":2}\n{\"m\":2}\n")
	equal(t, rows.Header.Get("Content-Type"), api.LinesType)
	contains(t, r.log.String(), "rejected numbers, line 2")

	equal(t, r.sql(defineNumbers+"SELECT n FROM numbers WHERE n > 2").is(http.StatusOK).rest(), "")
	contains(t, decode[map[string]string](r.sql("EXPLAIN SELECT n FROM numbers"))["text"], "numbers.jsonl")
}

func TestEventsTellEverything(t *testing.T) {
	r := newRig(t, Config{})
	r.write("numbers.jsonl", "{\"n\":1}\n{\"n\":2}\n")
	equal(t, r.sql(defineNumbers+"SELECT n FROM numbers", "Accept", "text/plain, "+api.EventsType+"; q=0.9").rest(),
		`{"change":{"kind":"stream","name":"numbers","result":"created"}}
{"begin":[{"name":"n","type":"BIGINT"}]}
{"row":{"n":1}}
{"row":{"n":2}}
{"end":true}
{"done":true}
`)
}

func TestEventsTellOutputsApart(t *testing.T) {
	r := newRig(t, Config{})
	r.write("numbers.jsonl", "{\"n\":1}\n")
	const pipeline = "CREATE PIPELINE p AS SELECT n FROM numbers INTO stdout, SELECT n FROM numbers INTO discard, SELECT -n AS m FROM numbers INTO stdout"
	got := r.sql(defineNumbers+pipeline, "Accept", api.EventsType).rest()
	// Either output may be delivered first.
	contains(t, got, `{"begin":[{"name":"n","type":"BIGINT"}]}`+"\n"+`{"begin":[{"name":"m","type":"BIGINT"}]}`+"\n")
	contains(t, got, `{"switch":1}`+"\n"+`{"row":{"n":1}}`+"\n")
	contains(t, got, `{"switch":2}`+"\n"+`{"row":{"m":-1}}`+"\n")
	contains(t, got, "}}\n"+`{"end":true}`+"\n"+`{"done":true}`+"\n")
	equal(t, len(decode[api.PipelineList](r.get("/v1/pipelines")).Pipelines), 0)
}

func TestWrongSQLHasAPlaceAndAppliesNothing(t *testing.T) {
	r := newRig(t, Config{})
	script := "CREATE STREAM logs (msg STRING);\nSELECT mgs FROM logs WHERE msg = 'hunter2'"
	failure := decode[api.Error](r.do(http.MethodPost, "/v1/sql?name=p.sql", script).is(http.StatusBadRequest))
	equal(t, fmt.Sprintf("%s %s:%d:%d", failure.Kind, failure.File, failure.Line, failure.Column), "invalid p.sql:2:8")
	contains(t, failure.Message, `"mgs"`)
	contains(t, failure.Hint, "msg")
	r.get("/v1/catalog").is(http.StatusOK, `"relations":[]`)

	r.stop()
	contains(t, r.log.String(), `"path":"/v1/sql","status":400`)
	if log := r.log.String(); strings.Contains(log, "hunter2") || strings.Contains(log, "mgs") {
		t.Fatalf("the log has SQL:\n%s", log)
	}
}

func TestFailureAfterOutputIsTheLastLine(t *testing.T) {
	r := newRig(t, Config{})
	r.sql(defineNumbers+"SELECT n FROM numbers").is(http.StatusBadRequest, "numbers.jsonl")
	r.sql("PRINT missing").is(http.StatusBadRequest, "missing")
	r.sql(defineNumbers+"PRINT missing").is(http.StatusBadRequest, "missing")

	// VALIDATE is there to try what has been applied.
	down := localch.NewProxy(t, localch.Shared(t))
	down.Down(true)
	applied := r.sql("CREATE CONNECTION c TO CLICKHOUSE WITH (url = '" + down.URL + "'); VALIDATE CONNECTION c").is(http.StatusOK)
	contains(t, applied.line(), `"result":"created"`)
	contains(t, applied.line(), `{"error":{"kind":"unavailable"`)

	topic := kafkatest.Topic(t, r.broker, 1)
	r.produce(topic, `{"n":1}`)
	rows := r.sql("CREATE STREAM s (n INT) WITH (topic = '" + topic + "', on_error = 'fail'); SELECT n FROM s")
	equal(t, rows.line(), `{"n":1}`)
	r.produce(topic, "bad")
	contains(t, rows.line(), `{"error":{"kind":"failure"`)
	equal(t, rows.rest(), "")
}

func TestPreviewAppliesNothing(t *testing.T) {
	r := newRig(t, Config{})
	r.write("numbers.jsonl", "{\"n\":1}\n")
	script := defineNumbers + "CREATE PIPELINE p AS SELECT n FROM numbers INTO discard"
	equal(t, r.do(http.MethodPost, "/v1/sql?preview=true", script).rest(), "{\"n\":1}\n")
	for query, complaint := range map[string]string{
		"dry_run=true": "name and preview and counts", "preview": "true or false", "preview=yes": "true or false",
		"preview=false&preview=true": "more than once", "name=a;preview=true": "malformed",
	} {
		r.do(http.MethodPost, "/v1/sql?"+query, script).is(http.StatusBadRequest, complaint)
	}
	r.get("/v1/catalog").is(http.StatusOK, `"relations":[],"pipelines":[]`)
}

func TestQueryStreamsUntilItsClientLeaves(t *testing.T) {
	r := newRig(t, Config{})
	topic := r.stream("logs")
	rows := r.sql("SELECT id FROM logs").is(http.StatusOK)
	for _, row := range []string{`{"id":1}`, `{"id":2}`} {
		r.produce(topic, row)
		equal(t, rows.line(), row)
	}
	r.must(rows.Body.Close())
	r.awaitNoQueries()
}

func TestShutdownEndsQueriesWithAnError(t *testing.T) {
	r := newRig(t, Config{})
	r.stream("logs", `{"id":1}`)
	rows := r.sql("SELECT id FROM logs")
	equal(t, rows.line(), `{"id":1}`)
	r.stop()
	equal(t, rows.rest(), `{"error":{"kind":"unavailable","message":"the server is stopping"}}`+"\n")
}

func TestQueryTimeout(t *testing.T) {
	r := newRig(t, Config{QueryTimeout: 200 * time.Millisecond})
	r.stream("logs")
	contains(t, r.sql("SELECT id FROM logs").rest(), "the query was ended after 200ms")
}

func TestRequestTimeout(t *testing.T) {
	r := newRig(t, Config{RequestTimeout: time.Nanosecond})
	r.get("/v1/connections/kafka/topics").is(http.StatusGatewayTimeout, "--request-timeout")
	r.sql("SHOW PIPELINES").is(http.StatusGatewayTimeout, "--request-timeout")
	r.write("numbers.jsonl", "{\"n\":1}\n")
	equal(t, r.sql(defineNumbers+"SELECT n FROM numbers").rest(), "{\"n\":1}\n")
}

func TestFullServerCanStillBeOperated(t *testing.T) {
	r := newRig(t, Config{MaxQueries: 1})
	topic := r.joinPipeline()
	running := r.sql("SELECT id FROM logs").is(http.StatusOK)

	for _, refused := range []reply{
		r.sql("CREATE VIEW v AS SELECT id FROM logs; SELECT id FROM v"),
		r.sql("PRINT " + topic),
		r.sql("CREATE PIPELINE q AS SELECT id FROM logs INTO stdout"),
		r.do(http.MethodPost, "/v1/sql?preview=true", "CREATE PIPELINE q AS SELECT id FROM logs INTO discard"),
		r.get("/v1/connections/kafka/topics"),
	} {
		equal(t, refused.is(http.StatusTooManyRequests, "--max-queries").Header.Get("Retry-After"), "5")
	}
	equal(t, r.sql("SHOW VIEWS").is(http.StatusOK).rest(), "")
	r.get("/metrics").is(http.StatusOK, "braid_running_queries 1")
	r.do(http.MethodPost, "/v1/pipelines/p/pause", "").is(http.StatusOK)
	r.sql("SHOW PIPELINES").is(http.StatusOK, "paused")
	r.sql("RESUME PIPELINE p").is(http.StatusOK, "resumed")
	r.do(http.MethodDelete, "/v1/pipelines/p", "").is(http.StatusOK, "dropped")

	r.must(running.Body.Close())
	r.awaitNoQueries()
	r.sql("SELECT id FROM logs LIMIT 1").is(http.StatusOK, `{"id":1}`)
}

// stall starts a query with more rows than a connection buffers, and reads only the first.
func (r *rig) stall() reply {
	r.write("wide.jsonl", strings.Repeat(`{"s":"`+strings.Repeat("x", 8000)+"\"}\n", 1000))
	rows := r.sql("CREATE STREAM wide (s STRING) WITH (connector = 'file', path = 'wide.jsonl');" +
		"SELECT s AS a, s AS b, s AS c, s AS d, s AS e, s AS f FROM wide")
	contains(r.t, rows.line(), "xxx")
	return rows
}

func TestStalledClientHoldsUpNothing(t *testing.T) {
	r := newRig(t, Config{WriteTimeout: time.Hour})
	stalled := r.stall()
	r.joinPipeline()
	r.sql("SELECT id FROM logs LIMIT 1").is(http.StatusOK, `{"id":1}`)
	r.get("/metrics").is(http.StatusOK, "braid_running_queries 1")
	r.stop()
	if _, err := io.Copy(io.Discard, stalled.lines); err == nil {
		t.Fatal("a reply that was cut short ended as a whole one does")
	}
}

func TestStalledClientIsCutOff(t *testing.T) {
	r := newRig(t, Config{WriteTimeout: time.Second})
	stalled := r.stall()
	r.awaitNoQueries()
	contains(t, r.log.String(), "cut off a client that stopped reading")
	if _, err := io.Copy(io.Discard, stalled.lines); err == nil {
		t.Fatal("a reply that was cut short ended as a whole one does")
	}
}

func TestLimitsOnARequest(t *testing.T) {
	r := newRig(t, Config{MaxScriptBytes: 1024, ReadTimeout: 1500 * time.Millisecond})
	r.sql("SHOW VIEWS"+strings.Repeat(" ", 1024)).is(http.StatusRequestEntityTooLarge, "longer than 1.0 KiB")
	r.sql("").is(http.StatusBadRequest, "--data-binary")
	topic := r.stream("logs")
	rows := r.sql("SELECT id FROM logs")

	// unfinished returns what the server says before it closes the connection.
	unfinished := func(request string) string {
		conn, err := net.Dial("tcp", strings.TrimPrefix(r.url, "http://"))
		r.must(err)
		defer conn.Close()
		r.must(conn.SetDeadline(time.Now().Add(patience)))
		_, err = io.WriteString(conn, request)
		r.must(err)
		answer, err := io.ReadAll(conn)
		r.must(err)
		return string(answer)
	}
	const head = "POST /v1/sql HTTP/1.1\r\nHost: localhost\r\n"
	equal(t, unfinished(head), "")
	contains(t, unfinished(head+"Content-Length: 99\r\n\r\nDROP STREAM logs"), "408 Request Timeout")
	r.get("/v1/catalog").is(http.StatusOK, `"name":"logs"`)

	// The query has now outlived the time that its request had to arrive.
	r.produce(topic, `{"id":1}`)
	equal(t, rows.line(), `{"id":1}`)
}
