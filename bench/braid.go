package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"braid/internal/localch"
)

// stallLimit is how long a live run may write nothing while rows are still missing.
const stallLimit = time.Minute

// braid runs the whole job, Kafka to ClickHouse, with default settings.
type braid struct {
	binary     string
	clickhouse *localch.Server
}

func buildBraid(ctx context.Context, dir string) (string, error) {
	binary := filepath.Join(dir, "braid")
	build := exec.CommandContext(ctx, "go", "build", "-o", binary, "braid/cmd/braid")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	return binary, runTool(build)
}

func (braid) name() string { return "braid" }

func (b braid) command(j job) ([]string, error) {
	sql, err := j.writeSQL("braid/" + j.name)
	command := []string{b.binary, "run", sql, "--state", filepath.Join(j.dir, "state"), "--kafka", j.kafka,
		"--schema-registry", j.registry, "--clickhouse", b.clickhouse.URL}
	if j.feedLive == nil {
		command = append(command, "--until-end")
	}
	return command, err
}

func (b braid) run(ctx context.Context, j job) (cost, error) {
	p, err := j.start(ctx, b)
	if err != nil {
		return cost{}, err
	}
	defer p.kill()
	if j.feedLive != nil {
		if err := b.followLive(ctx, j, p); err != nil {
			return cost{}, err
		}
	}
	c, err := p.wait()
	if err != nil {
		return cost{}, err
	}
	var got digest
	if err := b.scan(ctx, j.digestQuery(j.id), &got.rows, &got.checksum); err != nil {
		return cost{}, err
	}
	if want := j.want(); got != want {
		return cost{}, fmt.Errorf("ClickHouse has %d rows with checksum %d, want %d with %d; braid's output ends:\n%s",
			got.rows, got.checksum, want.rows, want.checksum, p.tail())
	}
	// The table's merges would take CPU from the next run.
	_, err = b.clickhouse.Query(ctx, "DROP TABLE "+j.id+" SYNC")
	return c, err
}

// followLive feeds braid once it is up, and stops it once the rows have arrived.
func (b braid) followLive(ctx context.Context, j job, p *process) error {
	err := p.until("it created its table", func() (exists bool, err error) {
		err = b.scan(ctx, "EXISTS TABLE "+j.id, &exists)
		return exists, err
	})
	if err != nil {
		return err
	}
	if err := j.feedLive(ctx); err != nil {
		return err
	}
	var seen uint64
	grew := time.Now()
	err = p.until("all rows had arrived", func() (bool, error) {
		var rows uint64
		err := b.scan(ctx, "SELECT count() FROM "+j.id, &rows)
		if rows > seen {
			seen, grew = rows, time.Now()
		}
		return rows >= j.want().rows || time.Since(grew) > stallLimit, err
	})
	if err != nil {
		return err
	}
	return p.cmd.Process.Signal(os.Interrupt)
}

func (b braid) scan(ctx context.Context, query string, into ...any) error {
	reply, err := b.clickhouse.Query(ctx, query)
	if err == nil {
		_, err = fmt.Fscan(strings.NewReader(reply), into...)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", query, err)
	}
	return nil
}
