package main

import (
	"context"
	"embed"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

//go:embed sql flink
var files embed.FS

// engine is one of the programs that are compared.
type engine interface {
	name() string
	// command writes the job's SQL into its folder and gives the command that runs it.
	command(j job) ([]string, error)
	// run does the job once, and fails if the result is wrong.
	run(ctx context.Context, j job) (cost, error)
}

// job is one run of a workload.
type job struct {
	workload
	id       string // names the pipeline, its table and its consumer group
	dir      string // empty at the start
	kafka    string
	registry string // URL
	topics   []topic
	// feedLive produces the input. It is nil when the topics are already full.
	feedLive func(context.Context) error
}

// start runs the engine's command for the job.
func (j job) start(ctx context.Context, e engine) (*process, error) {
	command, err := e.command(j)
	if err != nil {
		return nil, err
	}
	return startProcess(ctx, filepath.Join(j.dir, "output.log"), command)
}

// writeSQL joins the named files of sql/ into one, with their ${VARIABLES} filled in.
func (j job) writeSQL(names ...string) (path string, err error) {
	values := map[string]string{"NAME": j.id, "KAFKA": j.kafka, "DIR": j.dir}
	for _, t := range j.topics {
		var ends []string
		for partition, end := range t.endOffsets() {
			ends = append(ends, fmt.Sprintf("partition:%d,offset:%d", partition, end))
		}
		values[t.feed.source] = t.name
		values[t.feed.source+"_END"] = strings.Join(ends, ";")
	}
	var parts []string
	for _, name := range names {
		text, err := files.ReadFile("sql/" + name + ".sql")
		if err != nil {
			return "", err
		}
		parts = append(parts, string(text))
	}
	sql := os.Expand(strings.Join(parts, "\n"), func(variable string) string {
		value, ok := values[variable]
		if !ok {
			err = fmt.Errorf("the SQL of %s uses ${%s}, which has no value", j.name, variable)
		}
		return value
	})
	if err != nil {
		return "", err
	}
	path = filepath.Join(j.dir, j.name+".sql")
	return path, os.WriteFile(path, []byte(sql), 0o644)
}
