package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"braid/internal/localch"
)

// kafkaEngine has ClickHouse read the topics itself, through Kafka tables and materialized views.
type kafkaEngine struct{ clickhouse *localch.Server }

// run follows the statements of sql/clickhouse. A SELECT among them is a condition to wait for.
func (k kafkaEngine) run(ctx context.Context, j job) (f figures, err error) {
	if k.clickhouse.PID == 0 {
		return f, errors.New("only a ClickHouse that the benchmark started can be measured: unset BRAID_TEST_CLICKHOUSE")
	}
	script, err := j.expand(readSQL("clickhouse/logs", "clickhouse/"+j.query))
	if err != nil {
		return f, err
	}
	defer func() { err = errors.Join(err, dropTables(ctx, k.clickhouse, j)) }()
	before, err := serverCPU(ctx, k.clickhouse)
	if err != nil {
		return f, err
	}
	began := time.Now()
	for statement := range strings.SplitSeq(strings.TrimSuffix(script, ";\n"), ";\n") {
		if err := k.execute(ctx, strings.TrimSpace(statement)); err != nil {
			return f, err
		}
	}
	after, err := serverCPU(ctx, k.clickhouse)
	if err != nil {
		return f, err
	}
	f.CPU, f.Wall = after-before, time.Since(began)
	want := j.want
	if j.engineWant != nil {
		want = j.engineWant
	}
	return f, j.check(ctx, k.clickhouse, want())
}

func (k kafkaEngine) execute(ctx context.Context, statement string) error {
	if strings.HasPrefix(statement, "SELECT") {
		return await(ctx, k.clickhouse, statement)
	}
	_, err := k.clickhouse.Query(ctx, statement)
	return err
}

// await polls a query until it gives true. It does so seldom, since the server's CPU time is being counted.
func await(ctx context.Context, clickhouse *localch.Server, condition string) error {
	for {
		var met bool
		if err := scan(ctx, clickhouse, condition, &met); met || err != nil {
			return err
		}
		time.Sleep(3 * pollInterval)
	}
}

// serverCPU gives the server's CPU time once its merges are done, so that small inserts are not
// cheap for leaving work behind. It gives 0 for a server that the benchmark did not start.
func serverCPU(ctx context.Context, clickhouse *localch.Server) (time.Duration, error) {
	if clickhouse.PID == 0 {
		return 0, nil
	}
	if err := await(ctx, clickhouse, "SELECT count() = 0 FROM system.merges"); err != nil {
		return 0, err
	}
	return cpuSoFar(clickhouse.PID)
}

// dropTables keeps a job's merges from taking CPU from the next. What reads a table goes before it.
func dropTables(ctx context.Context, clickhouse *localch.Server, j job) error {
	ctx = context.WithoutCancel(ctx)
	statements, err := clickhouse.Query(ctx, fmt.Sprintf(`SELECT format('DROP {} {} SYNC', if(engine = 'Dictionary', 'DICTIONARY', 'TABLE'), name)
		FROM system.tables WHERE database = currentDatabase() AND startsWith(name || '_', '%s_')
		ORDER BY engine NOT LIKE '%%View', engine != 'Dictionary'`, j.id))
	for statement := range strings.Lines(statements) {
		_, dropErr := clickhouse.Query(ctx, statement)
		err = errors.Join(err, dropErr)
	}
	return err
}

func scan(ctx context.Context, clickhouse *localch.Server, query string, into ...any) error {
	reply, err := clickhouse.Query(ctx, query)
	if err == nil {
		_, err = fmt.Fscan(strings.NewReader(reply), into...)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", query, err)
	}
	return nil
}
