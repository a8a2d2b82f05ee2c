package parser

import (
	"strings"
	"testing"

	"braid/internal/localch"
)

func TestClickHouseTakesTheViewsInHints(t *testing.T) {
	server := localch.Shared(t)
	database := server.Database(t)
	server.MustQuery(t, "CREATE TABLE "+database+".events (ts Nullable(DateTime64(6)), user_id Nullable(Int64)) ENGINE = MergeTree ORDER BY tuple()")
	for _, hint := range []string{aggregateHint, windowHint} {
		_, view, _ := strings.Cut(hint, "\n")
		server.MustQuery(t, strings.ReplaceAll(view, " events", " "+database+".events"))
	}
	server.MustQuery(t, "INSERT INTO "+database+".events VALUES (60, 1), (61, 1)")
	if got := server.MustQuery(t, "SELECT sum(total) FROM "+database+".events_per_minute"); strings.TrimSpace(got) != "2" {
		t.Errorf("the view counts %s rows, want 2", got)
	}
}
