package server

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"braid/api"
	"braid/internal/localch"
)

// TestOpenAPIDescribesRealReplies calls every operation, and allows a reply no field
// that the document does not have.
func TestOpenAPIDescribesRealReplies(t *testing.T) {
	r := newRig(t, Config{})
	document, err := openapi3.NewLoader().LoadFromData([]byte(r.get("/openapi.json").is(http.StatusOK).rest()))
	r.must(err)
	r.must(document.Validate(t.Context()))
	for _, schema := range document.Components.Schemas {
		schema.Value.WithoutAdditionalProperties()
	}

	topic, clickHouse := r.joinPipeline(), localch.Shared(t)
	clickHouse.MustQuery(t, "CREATE TABLE "+clickHouse.Database(t)+".sink (id Int64) ENGINE = MergeTree ORDER BY id")
	r.sql(fmt.Sprintf("CREATE CONNECTION dw TO CLICKHOUSE WITH (url = '%s')", clickHouse.URL)).is(http.StatusOK)
	r.await("a sample", func() bool { return len(r.server.history.of("p")) > 0 })

	var called []string
	check := func(route string, status int, reply reply, parts ...string) {
		t.Helper()
		reply.is(status, parts...)
		called = append(called, route)
		method, path, _ := strings.Cut(route, " ")
		responses := document.Paths.Value(path).GetOperation(method).Responses
		response := responses.Status(status)
		if response == nil {
			response = responses.Default()
		}
		content := response.Value.Content.Get(reply.Header.Get("Content-Type"))
		if content == nil {
			t.Fatalf("%s: the document lacks %s", route, reply.Header.Get("Content-Type"))
		}
		for line := range strings.Lines(reply.rest()) {
			var value any = line
			if route != "GET /metrics" && route != "GET /v1/backup" {
				r.must(json.Unmarshal([]byte(line), &value))
			}
			if err := content.Schema.Value.VisitJSON(value); err != nil {
				t.Errorf("%s: %v", route, err)
			}
		}
	}
	call := func(route, name string, status int, parts ...string) {
		t.Helper()
		method, path, _ := strings.Cut(strings.NewReplacer("{name}", name, "{topic}", topic).Replace(route), " ")
		check(route, status, r.do(method, path, ""), parts...)
	}

	const script = "CREATE VIEW v AS SELECT id FROM logs; EXPLAIN SELECT id FROM v; SELECT id FROM v LIMIT 1"
	check("POST /v1/sql", 200, r.sql(script, "Accept", api.EventsType), `{"change"`, `{"text"`, `{"row"`, `{"done"`)
	check("POST /v1/sql", 200, r.sql(script), `{"id":1}`)
	check("POST /v1/sql", 400, r.sql("SELEC"), `"excerpt"`)
	const project = `{"name":"shop","environment":"dev","sql":"CREATE PIPELINE q AS SELECT id FROM logs INTO dw.fresh"}`
	planID := decode[api.Plan](r.do("POST", "/v1/plan", project)).ID
	check("POST /v1/plan", 200, r.do("POST", "/v1/plan", project), `"verdict":"create"`, `"ddl"`)
	check("POST /v1/plan", 400, r.do("POST", "/v1/plan", `{"partal":true}`), `unknown field`)
	check("POST /v1/plan", 400, r.do("POST", "/v1/plan", project+project), `more follows`)
	approved := fmt.Sprintf(`{"project":%s,"approval":{"plan_id":%q}}`, project, planID)
	check("POST /v1/apply", 200, r.do("POST", "/v1/apply", approved), planID)
	check("POST /v1/apply", 409, r.do("POST", "/v1/apply", approved), `"kind":"conflict"`)
	call("GET /v1/pipelines", "", 200, `"causes"`)
	call("GET /v1/pipelines/{name}", "p", 200, `"graph"`)
	call("GET /v1/pipelines/{name}/dead-letters", "p", 200, `"record_base64":"/w=="`)
	call("GET /v1/pipelines/{name}/history", "P", 200, `"latency_seconds"`)
	call("GET /v1/catalog", "", 200, `"name":"users"`)
	call("GET /v1/connections/{name}/topics", "kafka", 200, topic)
	call("GET /v1/connections/{name}/topics/{topic}/sample", "kafka", 200, `"key":null`)
	call("GET /v1/connections/{name}/tables", "dw", 200, `"name":"sink"`)
	call("GET /v1/backup", "", 200, "SHA256SUMS")
	call("GET /healthz", "", 200)
	call("GET /readyz", "", 200)
	call("GET /metrics", "", 200)
	call("GET /openapi.json", "", 200)
	call("POST /v1/pipelines/{name}/pause", "p", 200, "paused")
	call("GET /v1/pipelines/{name}", "p", 200, `"state":"paused"`)
	call("POST /v1/pipelines/{name}/resume", "p", 200, "resumed")
	call("DELETE /v1/pipelines/{name}", "p", 200, "dropped")

	manual, err := os.ReadFile("../docs/http.md")
	r.must(err)
	var described, documented []string
	for _, row := range regexp.MustCompile("(?m)^\\| `([A-Z]+ /[^`]*)` \\|").FindAllStringSubmatch(string(manual), -1) {
		documented = append(documented, row[1])
	}
	for path, item := range document.Paths.Map() {
		for method := range item.Operations() {
			described = append(described, method+" "+path)
			if strings.Contains(path, "{name}") {
				call(method+" "+path, "missing", 404, `"kind":"not_found"`)
			}
		}
	}
	equal(t, asSet(called), asSet(described))
	equal(t, asSet(documented), asSet(described))
}

func asSet(items []string) string {
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(items))), "\n")
}

func TestLimitParameter(t *testing.T) {
	r := newRig(t, Config{})
	sample := "/v1/connections/kafka/topics/" + r.stream("logs", "1", "2", "3") + "/sample?limit="
	equal(t, len(decode[api.RecordList](r.get(sample+"2")).Records), 2)
	equal(t, len(decode[api.RecordList](r.get(sample+"100")).Records), 3)
	for _, limit := range []string{"", "0", "-1", "101", "ten"} {
		r.get(sample+limit).is(http.StatusBadRequest, "from 1 to 100")
	}
}
