package repl

import (
	"context"
	"os"
	"strings"
	"testing"

	"braid/api"
)

// slowEngine answers completion's questions once it is let.
type slowEngine struct {
	api.Engine
	let chan struct{}
}

func (e slowEngine) Catalog(context.Context) (api.Catalog, error) {
	<-e.let
	return api.Catalog{
		Connections: []api.Connection{{Name: "kafka", System: "kafka"}, {Name: "eu", System: "kafka"}, {Name: "ch", System: "clickhouse"}},
		Relations: []api.Relation{
			{Name: "logs", Kind: "stream", Columns: []api.Column{{Name: "user_id"}, {Name: "log level"}}},
			{Name: "users", Kind: "table", Columns: []api.Column{{Name: "user_id"}, {Name: "username"}}},
			{Name: "loud", Kind: "view"},
		},
		Pipelines: []string{"load"},
	}, nil
}

func (e slowEngine) Topics(_ context.Context, connection string) ([]api.Topic, error) {
	<-e.let
	return []api.Topic{{Name: "app-" + connection + ".v1"}}, nil
}

func (e slowEngine) Tables(context.Context, string) ([]api.Table, error) {
	<-e.let
	return []api.Table{{Database: "db", Name: "events"}}, nil
}

// offered completes a text at its "|".
func offered(n *names, text string) string {
	before, after, _ := strings.Cut(text, "|")
	start := strings.LastIndexAny(before, wordSeparators) + 1
	var texts []string
	for _, s := range n.complete(before[:start], before[start:], after) {
		texts = append(texts, s.Text)
	}
	return strings.Join(texts, " ")
}

func TestCompletion(t *testing.T) {
	t.Chdir(t.TempDir())
	must(t, os.Mkdir("sql", 0o700))
	must(t, os.WriteFile("sql/a.sql", nil, 0o600))
	engine := slowEngine{let: make(chan struct{})}
	n, fetched := newNames(t.Context(), engine), make(chan struct{})
	n.background = func(fetch func()) {
		fetch()
		fetched <- struct{}{}
	}

	// Nothing waits for the engine, and each list is asked for once.
	same(t, offered(n, "SELECT * FROM lo|")+offered(n, "PRINT a|")+offered(n, "PRINT ap|"), "")
	close(engine.let)
	<-fetched
	<-fetched
	same(t, offered(n, "PRINT eu.|")+offered(n, "x INTO ch.|"), "")
	<-fetched
	<-fetched

	for text, want := range map[string]string{
		"s|":                              "SELECT SHOW",
		"SHOW VIEWS; create p|":           "PIPELINE",
		"ins|":                            "INSERT",
		"INSERT |":                        "INTO",
		"INSERT INTO ch.|":                "ch.db.events",
		"DESCRIBE a|":                     "app-kafka.v1",
		"SELECT * FROM logs aso|":         "ASOF",
		"SELECT * FROM a JOIN b FOR sys|": "SYSTEM_TIME",
		"SELECT * FROM a JOIN b FOR SYSTEM_TIME |": "AS OF",
		"select|":                                "",
		"SELECT * FROM lo|":                      "logs loud",
		"SELECT * FROM logs\n JOIN u|":           "users",
		"DROP VIEW IF EXISTS |":                  "loud",
		"RESET PIPELINE load |":                  "KEEP ROWS FORCE",
		"DROP PIPELINE load f|":                  "FORCE",
		"EXPLAIN REPAIR PIPELINE |":              "load",
		"REPAIR PIPELINE load |":                 "FROM GAPS",
		"REPAIR PIPELINE load FROM '2026' |":     "TO",
		"CANCEL REBUILD |":                       "load",
		"PAUSE PIPELINE |":                       "load",
		"VALIDATE CONNECTION |":                  "kafka eu ch",
		`\d lo|`:                                 "logs loud load",
		`\f|`:                                    `\format`,
		`\format j|`:                             "json",
		`\i s|`:                                  "sql/",
		`\i sql/|`:                               "sql/a.sql",
		"PRINT |":                                "app-kafka.v1 kafka. eu.",
		"SHOW FIELDS FROM eu.a|":                 "eu.app-eu.v1",
		"EXPLAIN FIX |":                          "TARGET",
		"PRINT eu.a|":                            "eu.app-eu.v1",
		"x WITH (connection = 'eu', topic = 'a|": "app-eu.v1",
		"x WITH (format = 'o|":                   "otlp",
		"x WITH (signal = '|":                    "logs traces",
		"x INTO ch.|":                            "ch.db.events",
		"SELECT user|":                           "user_id username users",
		"SELECT user| FROM logs":                 "user_id",
		"SELECT 1+u.| FROM logs JOIN users AS u": "1+u.user_id 1+u.username",
		`SELECT "log| FROM logs`:                 `"log level" logs`,
		"SELECT coal|":                           "coalesce(",
		"SHOW DEAD LETTERS FOR p GR|":            "GROUP BY reason",
		"SELECT * FROM br|":                      "braid.dead_letters",
		"SELECT * FROM logs CROSS JOIN u|":       "UNNEST( users",
		"SELECT * FROM logs unio|":               "UNION",
		"SELECT * FROM logs UNION |":             "ALL",
		"SELECT * FROM logs UNION ALL s|":        "SELECT",
		"WITH low AS (SELECT * FROM logs), lost AS (SELECT 1 AS lone FROM low) SELECT * FROM lo|": "low lost logs loud",
		"x WITH (connection = 'ch', table = 'd|":                                                  "db.events",
		"x WITH (connection = 'e|":                                                                "eu",
		"CREATE CONNECTION shop TO p|":                                                            "POSTGRES",
		"SHOW TABLES FROM c|":                                                                     "ch",
		"SHOW REPLICATION |":                                                                      "SLOTS",
		"retry dead l|":                                                                           "LETTERS",
		"SELECT * FROM logs DEDU|":                                                                "DEDUPLICATE",
		"SELECT 'a user|":                                                                         "",
		"SELECT -- a user|":                                                                       "",
	} {
		if got := offered(n, text); got != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}
