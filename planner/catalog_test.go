package planner_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"braid/parser"
	"braid/planner"
)

func define(t *testing.T, catalog *planner.Catalog, sql string) []*planner.Plan {
	t.Helper()
	plans, err := planScript(t, catalog, &parser.File{Text: sql})
	if err != nil {
		t.Fatal(err)
	}
	return plans
}

func TestConnections(t *testing.T) {
	catalog := planner.NewCatalog()
	define(t, catalog, `
		CREATE CONNECTION kafka TO KAFKA WITH (bootstrap.servers = 'a:9092, b:9092');
		CREATE CONNECTION IF NOT EXISTS kafka TO KAFKA WITH (brokers = 'c:9092');
		CREATE CONNECTION Lake TO CLICKHOUSE WITH (url = 'http://old:8123');
		CREATE OR REPLACE CONNECTION Lake TO clickhouse WITH (url = 'http://lake:8123', username = 'u', password = SECRET 'lake', database = 'd');
		CREATE CONNECTION plain TO CLICKHOUSE WITH (url = 'http://plain:8123', password = 'p')`)
	for name, want := range map[string]planner.Connection{
		"clickhouse": {Name: "clickhouse", System: planner.ClickHouseSystem, Default: true},
		"KAFKA":      {Name: "kafka", System: planner.KafkaSystem, Brokers: []string{"a:9092", "b:9092"}},
		"lake":       {Name: "Lake", System: planner.ClickHouseSystem, URL: "http://lake:8123", User: "u", Database: "d", Secret: "lake"},
		"plain":      {Name: "plain", System: planner.ClickHouseSystem, URL: "http://plain:8123", Password: "p"},
	} {
		got, _ := catalog.Connection(name)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
	if _, ok := catalog.Connection("nowhere"); ok {
		t.Error("found a connection that was never defined")
	}
}

func TestPlanHoldsNoPassword(t *testing.T) {
	plan := onePlan(t, &parser.File{Text: twoStreams + `
		CREATE CONNECTION lake TO CLICKHOUSE WITH (url = 'http://u:hunter2@lake:8123', password = 'hunter2');
		CREATE PIPELINE p AS SELECT msg FROM logs INTO lake.logs`})
	text, err := json.Marshal(plan)
	if err != nil || strings.Contains(string(text), "hunter2") {
		t.Errorf("plan %s, error %v", text, err)
	}
}

func TestCloneAndPlansShareNothingThatChanges(t *testing.T) {
	catalog := planner.NewCatalog()
	first := define(t, catalog, twoStreams+"SELECT * FROM users")[0]
	want := first.String()

	first.Sources[0].Kafka.Topic, first.Sources[0].Fields[0].Name = "changed", "changed"
	define(t, catalog.Clone(), `
		CREATE OR REPLACE STREAM users (other INT);
		CREATE CONNECTION kafka TO KAFKA WITH (brokers = 'a:9092')`)
	define(t, catalog, "SELECT msg FROM logs JOIN users WITHIN 1 MINUTE ON user_id")

	if got := define(t, catalog, "SELECT * FROM users")[0].String(); got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
	if conn, _ := catalog.Connection("kafka"); !conn.Default {
		t.Error("the clone's connection reached the original")
	}
}
