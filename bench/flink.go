package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// flink runs flink/Peer.java.
type flink struct {
	peer
	backend string
	// session is one JVM for all of Nexmark's jobs, which are too short to warm one each.
	session *process
	// submit takes the paths of the session's scripts.
	submit io.WriteCloser
}

func (f *flink) command(j job) ([]string, error) {
	sql, err := f.writeSQL(j)
	return f.java(j.dir, f.backend, sql), err
}

func (*flink) writeSQL(j job) (path string, err error) {
	if j.nexmark != nil {
		settings, query := []string{"flink/settings"}, j.nexmark.Flink()
		if j.changing || strings.Contains(query, "GROUP BY") {
			settings = append(settings, "flink/minibatch", "flink/distinct")
		}
		return j.writeSQL(readSQL(settings...) + query)
	}
	scripts := []string{"flink/settings"}
	if slices.Contains([]string{"tumble", "hop", "sessions", "sum", "tables"}, j.query) {
		scripts = append(scripts, "flink/minibatch")
	}
	if source := j.feeds[0].source; source == "LOGS" || source == "ORDERS" {
		scripts = append(scripts, "flink/"+strings.ToLower(source))
	}
	return j.writeSQL(readSQL(append(scripts, "flink/"+j.query)...))
}

func (f *flink) run(ctx context.Context, j job) (figures, error) {
	if j.nexmark == nil {
		return f.follow(ctx, f, j)
	}
	if f.session == nil {
		if err := f.openSession(ctx, j); err != nil {
			return figures{}, err
		}
		// The first job only warms the JVM.
		if _, err := f.runInSession(ctx, j); err != nil {
			return figures{}, err
		}
	}
	return f.runInSession(ctx, j)
}

func (f *flink) openSession(ctx context.Context, j job) error {
	scripts, submit, err := os.Pipe()
	if err != nil {
		return err
	}
	defer scripts.Close()
	dir := filepath.Dir(j.dir)
	f.submit = submit
	f.session, err = startReading(context.WithoutCancel(ctx), scripts, filepath.Join(dir, "flink-session.log"), f.java(dir, f.backend))
	return err
}

func (f *flink) runInSession(ctx context.Context, j job) (measured figures, err error) {
	sql, err := f.writeSQL(j)
	if err != nil {
		return measured, err
	}
	before, err := os.ReadFile(f.session.log)
	if err != nil {
		return measured, err
	}
	if _, err := fmt.Fprintln(f.submit, sql); err != nil {
		return measured, err
	}
	var output string
	began := time.Now()
	err = f.session.until("its job was done", func() (bool, error) {
		all, err := os.ReadFile(f.session.log)
		if err != nil {
			return false, err
		}
		output = string(all[len(before):])
		return strings.HasSuffix(output, "done\n"), ctx.Err()
	})
	if err != nil {
		f.close()
		return measured, err
	}
	seen := parseProgress(output)
	goal := counts{int64(j.inputRows()), int64(j.want().rows)}
	if j.nexmark.ProcessingTime {
		goal.written = seen.last().written // its windows close by the clock, and the last never does
	}
	measured.CPU, measured.Wall, measured.WarmCPU = seen.last().cpu, time.Since(began), seen.warmCPU(goal)
	return measured, seen.last().mustEqual(goal)
}

// close ends the session, if there is one.
func (f *flink) close() {
	if f.session != nil {
		f.submit.Close()
		f.session.kill()
		f.session = nil
	}
}
