// Under these tags, Pebble and the runtime allocate for their own checks.
//go:build !invariants && !race

package engine

import (
	"fmt"
	"testing"
	"time"
)

// TestNoAllocationPerRow counts from the records' bytes to the committed outbox,
// once a window has filled and blocks are being reused. What it allows is for each
// epoch and for Pebble's flushes, which run beside it.
func TestNoAllocationPerRow(t *testing.T) {
	const stream = "STREAM users (ts TIMESTAMP, k INT, name STRING, WATERMARK FOR ts AS ts)"
	for name, c := range map[string]struct{ users, from string }{
		"window":      {stream, "logs LEFT JOIN users WITHIN 1 SECOND ON logs.k = users.k AND logs.name <> 'x'"},
		"latest":      {stream, "logs JOIN LATEST users WITHIN 1 SECOND ON k"},
		"deduplicate": {stream, "logs DEDUPLICATE BY (k, name) WITHIN 1 SECOND"},
		"current":     {"TABLE users (k INT, name STRING, PRIMARY KEY (k))", "logs JOIN users ON k"},
		"versioned":   {"TABLE users (ts TIMESTAMP, k INT, name STRING, PRIMARY KEY (k), WATERMARK FOR ts AS ts)", "logs JOIN users ON k"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, fmt.Sprintf(`CREATE STREAM logs (ts TIMESTAMP, k INT, name STRING, WATERMARK FOR ts AS ts); CREATE %s;
				CREATE PIPELINE p AS SELECT logs.name || '!' AS name, logs.k + 1 AS k FROM %s WHERE logs.k > 0 INTO discard WITH (shards = 2)`, c.users, c.from), 1)
			const warmUp, runs, rows = 6, 4, 20_000
			r.chunkSize, r.now = func() int { return rows }, rigStart.Add(time.Hour)
			r.createTopic("logs", 1)
			r.createTopic("users", 1)
			r.open()
			for i := range (warmUp + runs + 1) * rows {
				at := rigStart.Add(time.Duration(i) * time.Second / rows)
				value := fmt.Appendf(nil, `{"ts":%d,"k":%d,"name":"n%d"}`, at.UnixMicro(), i%rows, i%10)
				r.produce("logs", 0, at, nil, value)
				r.produce("users", 0, at, nil, value)
			}
			epoch := func() {
				r.round()
				r.must(r.advance())
				r.must(r.commit())
			}
			for range warmUp {
				epoch()
			}
			if allocations := testing.AllocsPerRun(runs, epoch); allocations > rows/20 {
				t.Errorf("%v allocations in an epoch of %d logs", allocations, rows)
			} else {
				t.Log(allocations)
			}
			if status := r.monitor.status(); status.Target.OutboxRows < runs*rows {
				t.Errorf("only %d rows came out", status.Target.OutboxRows)
			}
		})
	}
}
