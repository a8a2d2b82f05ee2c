package server

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"braid/api"
	"braid/internal/localch"
)

func TestShowFieldsOpensObjects(t *testing.T) {
	r := newRig(t, Config{})
	topic := r.stream("s",
		`{"id":1,"user":{"id":7,"a b":{"at":"2026-01-05T10:00:00Z"}},"user_id":"x"}`, `[{"id":1.5,"user":{"id":7}}]`, "not JSON")
	const want = `{"column":"id","type":"DOUBLE","path":"","depth":0,"present":1,"examples":["1","1.5"],"format":"json"}
{"column":"user","type":"JSON","path":"","depth":0,"present":1,"examples":["{\"id\":7,\"a b\":{\"at\":\"2026-01-05T10:00:00Z\"}}","{\"id\":7}"],"format":"json"}
{"column":"user_id_2","type":"BIGINT","path":"$.user.id","depth":1,"present":1,"examples":["7"],"format":"json"}
{"column":"user_a b","type":"JSON","path":"$.user[\"a b\"]","depth":1,"present":0.5,"examples":["{\"at\":\"2026-01-05T10:00:00Z\"}"],"format":"json"}
{"column":"user_a b_at","type":"TIMESTAMP","path":"$.user[\"a b\"].at","depth":2,"present":0.5,"examples":["2026-01-05T10:00:00Z"],"format":"json"}
{"column":"user_id","type":"STRING","path":"","depth":0,"present":0.5,"examples":["x"],"format":"json"}
`
	r.sql(fmt.Sprintf(`CREATE CONNECTION "eu.west" TO KAFKA WITH (brokers = '%s')`, r.broker.Addr)).is(http.StatusOK)
	for _, name := range []string{topic, "kafka." + topic, `"eu.west".` + topic, "s"} {
		equal(t, r.sql("SHOW FIELDS FROM "+name).is(http.StatusOK).rest(), want)
	}
	r.sql("SHOW FIELDS FROM "+r.stream("empty")).is(http.StatusBadRequest, "no JSON object")
	r.sql("SHOW FIELDS FROM").is(http.StatusBadRequest, "write SHOW FIELDS FROM logs")
}

// warehouse defines the connection dw, with a plain table whose partition depends on a default.
func (r *rig) warehouse() (query func(sql string) string) {
	server := localch.Shared(r.t)
	database := server.Database(r.t)
	query = func(sql string) string { return server.MustQuery(r.t, strings.ReplaceAll(sql, "$db", database)) }
	query("CREATE TABLE $db.small (id UInt8, day Date DEFAULT today()) ENGINE = MergeTree PARTITION BY day ORDER BY id")
	r.sql(fmt.Sprintf("CREATE CONNECTION dw TO CLICKHOUSE WITH (url = '%s/%s')", server.URL, database)).is(http.StatusOK)
	return query
}

const intoSmall = "CREATE PIPELINE p AS SELECT n AS id, CAST('2026-01-05' AS DATE) AS day FROM numbers INTO dw.small"

func TestFixTargetAltersATable(t *testing.T) {
	r := newRig(t, Config{})
	query := r.warehouse()
	r.write("numbers.jsonl", "{\"n\":1}\n")
	before := query("SHOW CREATE $db.small")
	needs := []string{`non_replicated_deduplication_window = 10000","required":true`, `_braid_block`, `"required":false`}
	r.sql("EXPLAIN FIX TARGET dw.small").is(http.StatusOK, needs...)
	r.do(http.MethodPost, "/v1/sql?preview=true", "FIX TARGET dw.small").is(http.StatusOK, needs...)
	equal(t, query("SHOW CREATE $db.small"), before)
	r.sql(defineNumbers+intoSmall).is(http.StatusBadRequest, "FIX TARGET")

	r.sql("FIX TARGET dw.small").is(http.StatusOK, needs...)
	equal(t, r.sql("FIX TARGET dw.small").is(http.StatusOK).rest(), "")
	r.sql(defineNumbers + intoSmall).is(http.StatusOK)

	query("CREATE TABLE $db.log (id UInt8) ENGINE = Log")
	for sql, complaint := range map[string]string{
		"FIX TARGET dw.log": "the engine Log", "FIX TARGET dw.missing": "there is no table", "FIX TARGET kafka.logs": "does not alter kafka.logs",
		"FIX TARGET small": "starts with its connection", "FIX TARGET nowhere.small": "unknown connection", "EXPLAIN ANALYZE FIX TARGET dw.small": "remove ANALYZE",
	} {
		r.sql(sql).is(http.StatusBadRequest, complaint)
	}
}

// countedTranscript also keeps a query's last counts.
type countedTranscript struct {
	transcript
	last api.QueryCounts
}

func (o *countedTranscript) Counts(counts api.QueryCounts) error {
	o.last = counts
	return nil
}

func TestPreviewRejectsWhatItsTargetWould(t *testing.T) {
	r := newRig(t, Config{})
	query := r.warehouse()
	r.write("numbers.jsonl", "{\"n\":300}\n{\"n\":1}\n{\"n\":-1}\n{\"n\":2}\n")
	r.do(http.MethodPost, "/v1/sql?preview=true", defineNumbers+intoSmall, "Accept", api.EventsType).
		is(http.StatusOK, "CREATE would be refused", "has no deduplication window", `does not fit ClickHouse column \"id\"`)
	equal(t, r.do(http.MethodPost, "/v1/sql?preview=true", defineNumbers+intoSmall).rest(),
		`{"id":1,"day":"2026-01-05"}`+"\n"+`{"id":2,"day":"2026-01-05"}`+"\n")

	var out countedTranscript
	r.must(r.client().Execute(t.Context(), api.Script{SQL: defineNumbers + intoSmall, Preview: true}, &out))
	equal(t, fmt.Sprint(out.last), fmt.Sprint(api.QueryCounts{Read: 4, Rejected: 2}))
	r.do(http.MethodPost, "/v1/sql?counts=true", "SHOW VIEWS").is(http.StatusBadRequest, "only as events")

	r.do(http.MethodPost, "/v1/sql?preview=true", defineNumbers+"CREATE PIPELINE p AS SELECT n FROM numbers INTO dw.fresh").is(http.StatusOK, `{"n":300}`)
	equal(t, query("SHOW TABLES FROM $db")+" "+query("SELECT count() FROM $db.small"), "small 0")
}
