package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"braid/internal/localch"
)

// stallLimit is how long an engine may write nothing while rows are still missing.
const stallLimit = time.Minute

// braid runs the whole job, Kafka to ClickHouse, with default settings.
type braid struct {
	binary     string
	clickhouse *localch.Server
	// url is where braid finds ClickHouse, which may be through a proxy.
	url string
	// profiles is a folder for the CPU profile of each run, or "".
	profiles string
}

func buildBraid(ctx context.Context, dir string) (string, error) {
	binary := filepath.Join(dir, "braid")
	// Without the commit's stamp, equal code gives an equal binary, whose runs add up.
	build := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-pgo=cmd/braid/cpu.pgo", "-o", binary, "braid/cmd/braid")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	return binary, runTool(build)
}

func (b braid) command(j job) ([]string, error) {
	sql, err := j.writeSQL(j.braidSQL())
	command := append([]string{b.binary, "run", sql}, b.flags(j)...)
	switch {
	case j.nexmark != nil:
		command = append(command, "--drain")
	case j.rate == 0:
		command = append(command, "--until-end")
	}
	if b.profiles != "" {
		command = append([]string{"env", "BRAID_CPU_PROFILE=" + filepath.Join(b.profiles, j.id+".prof")}, command...)
	}
	if j.cpus != "" {
		command = append([]string{"taskset", "--cpu-list", j.cpus}, command...)
	}
	return command, err
}

func (w workload) braidSQL() (script string) {
	if w.nexmark != nil {
		return w.nexmark.Braid()
	}
	for name := range strings.SplitSeq(w.query, "+") {
		script += readSQL("braid/" + name)
	}
	return script
}

// flags are those that "run" and "serve" share.
func (b braid) flags(j job) []string {
	flags := []string{"--state", j.stateDir(), "--kafka", j.kafka, "--schema-registry", j.registry, "--clickhouse", b.url}
	if j.memory > 0 {
		flags = append(flags, "--memory", fmt.Sprintf("%dMiB", j.memory>>20))
	}
	return flags
}

func (b braid) run(ctx context.Context, j job) (f figures, err error) {
	defer func() { err = errors.Join(err, dropTables(ctx, b.clickhouse, j)) }()
	if j.measure != nil {
		return j.measure(b, ctx, j)
	}
	return b.runChecked(ctx, j, nil)
}

// runChecked does the job and checks its rows. A live feed starts after ready, which may be nil.
func (b braid) runChecked(ctx context.Context, j job, ready func() error) (f figures, err error) {
	before, err := serverCPU(ctx, b.clickhouse)
	if err != nil {
		return f, err
	}
	p, err := j.start(ctx, b)
	if err != nil {
		return f, err
	}
	defer p.kill()
	if j.rate > 0 {
		if err := b.followLive(ctx, j, p, ready); err != nil {
			return f, err
		}
	}
	f.cost, err = p.wait()
	if err != nil {
		return f, err
	}
	after, err := serverCPU(ctx, b.clickhouse)
	if err != nil {
		return f, err
	}
	f.ClickHouseCPU = after - before
	f.State, err = folderSize(j.stateDir())
	if err != nil {
		return f, err
	}
	if j.discards {
		return f, checkDiscarded(p, j.want().rows)
	}
	return f, b.check(ctx, j, p, j.want())
}

// followLive feeds braid once it is up, and stops it once the rows have arrived.
func (b braid) followLive(ctx context.Context, j job, p *process, ready func() error) error {
	if err := b.awaitTable(ctx, j, p); err != nil {
		return err
	}
	if ready != nil {
		if err := ready(); err != nil {
			return err
		}
	}
	if err := j.feedLive(ctx); err != nil {
		return err
	}
	if err := b.awaitRows(ctx, j, p, j.want().rows, stallLimit); err != nil {
		return err
	}
	return p.cmd.Process.Signal(os.Interrupt)
}

func (b braid) awaitTable(ctx context.Context, j job, p *process) error {
	return p.until("it created its table", func() (exists bool, err error) {
		err = b.scan(ctx, "EXISTS TABLE "+j.id, &exists)
		return exists, err
	})
}

// awaitRows fails once the table has not grown for the length of patience.
func (b braid) awaitRows(ctx context.Context, j job, p *process, want uint64, patience time.Duration) error {
	var seen uint64
	grew := time.Now()
	return p.until("all rows had arrived", func() (bool, error) {
		var rows uint64
		if err := b.scan(ctx, "SELECT count() FROM "+j.id, &rows); err != nil {
			return false, err
		}
		if rows > seen {
			seen, grew = rows, time.Now()
		}
		if rows < want && time.Since(grew) > patience {
			return false, fmt.Errorf("ClickHouse has stayed at %d rows of %d for %v; braid's output ends:\n%s", rows, want, patience, p.tail())
		}
		return rows >= want, nil
	})
}

func (b braid) check(ctx context.Context, j job, p *process, want digest) error {
	if err := j.check(ctx, b.clickhouse, want); err != nil {
		return fmt.Errorf("%w; braid's output ends:\n%s", err, p.tail())
	}
	return nil
}

var discardedRows = regexp.MustCompile(`discard: ([\d,]+) written`)

func checkDiscarded(p *process, want uint64) error {
	match := discardedRows.FindStringSubmatch(p.tail())
	if match == nil || strings.ReplaceAll(match[1], ",", "") != strconv.FormatUint(want, 10) {
		return fmt.Errorf("braid does not report %d rows written; its output ends:\n%s", want, p.tail())
	}
	return nil
}

func (b braid) scan(ctx context.Context, query string, into ...any) error {
	return scan(ctx, b.clickhouse, query, into...)
}

func folderSize(dir string) (size int64, err error) {
	err = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err == nil {
			size += info.Size()
		}
		return err
	})
	return size, err
}
