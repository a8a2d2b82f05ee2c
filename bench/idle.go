package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"
)

// idleTime is long enough for every partition to turn idle.
const idleTime = 6 * time.Second

// idle is "braid serve" with no pipeline, and with the join on empty topics.
func (d dataset) idle() []workload {
	none := func() digest { return digest{} }
	join := d.join("memory/join")
	join.want, join.measure, join.once = none, braid.measureIdle, true
	for i := range join.feeds {
		join.feeds[i].name, join.feeds[i].rows = "empty_"+join.feeds[i].source, 0
	}
	return []workload{{name: "memory/empty", want: none, measure: braid.measureIdle, once: true}, join}
}

var listeningAt = regexp.MustCompile(`"msg":"listening".*"url":"([^"]+)"`)

// serve starts "braid serve" in the job's folder, and returns once it listens.
func (b braid) serve(ctx context.Context, j job, flags ...string) (p *process, url string, err error) {
	command := slices.Concat([]string{b.binary, "serve", "--listen", "127.0.0.1:0"}, b.flags(j), flags)
	p, err = startProcess(ctx, filepath.Join(j.dir, "output.log"), command)
	if err != nil {
		return nil, "", err
	}
	var listening []string
	err = p.until("it listened", func() (bool, error) {
		listening = listeningAt.FindStringSubmatch(p.tail())
		return listening != nil, nil
	})
	if err != nil {
		return nil, "", err
	}
	return p, listening[1], nil
}

func (b braid) measureIdle(ctx context.Context, j job) (f figures, err error) {
	p, url, err := b.serve(ctx, j)
	if err != nil {
		return f, err
	}
	defer p.kill()
	if j.query != "" {
		if err := postSQL(ctx, j, url); err != nil {
			return f, err
		}
		if err := b.awaitTable(ctx, j, p); err != nil {
			return f, err
		}
	}
	began := time.Now()
	err = p.until("it had idled", func() (bool, error) { return time.Since(began) > idleTime, nil })
	f.cost = p.kill()
	return f, err
}

func postSQL(ctx context.Context, j job, server string) error {
	path, err := j.writeSQL(j.braidSQL())
	if err != nil {
		return err
	}
	sql, err := os.Open(path)
	if err != nil {
		return err
	}
	defer sql.Close()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, server+"/v1/sql", sql)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("braid refused the pipeline: %s", reply)
	}
	return err
}
