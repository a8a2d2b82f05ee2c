package main

import (
	"context"
	"embed"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"braid/internal/localkafka"
	"braid/internal/localpostgres"
)

//go:embed sql flink streams debezium
var files embed.FS

// engine is one of the programs that are compared.
type engine interface {
	// run does the job once, and fails if its rows are wrong.
	run(ctx context.Context, j job) (figures, error)
}

// program is an engine that runs as a process for each job.
type program interface {
	engine
	// command writes the job's files into its folder and gives the command that runs it.
	command(j job) ([]string, error)
}

// job is one run of a workload.
type job struct {
	workload
	id       string // names the pipeline, its table and its consumer group
	dir      string // empty at the start
	kafka    string
	broker   *localkafka.Broker
	registry string // URL
	topics   []topic
	postgres *localpostgres.Server // has its ledger
}

// feedLive produces the input of a live workload, whose topics start empty.
func (j job) feedLive(ctx context.Context) error { return produce(ctx, j.kafka, j.topics, j.rate) }

func (j job) stateDir() string { return filepath.Join(j.dir, "state") }

// start runs the engine's command for the job.
func (j job) start(ctx context.Context, e program) (*process, error) {
	command, err := e.command(j)
	if err != nil {
		return nil, err
	}
	return startProcess(ctx, filepath.Join(j.dir, "output.log"), command)
}

// readSQL joins the named files of sql/, which are part of this program.
func readSQL(names ...string) (script string) {
	for _, name := range names {
		text, err := files.ReadFile("sql/" + name + ".sql")
		if err != nil {
			panic(err)
		}
		script += string(text)
	}
	return script
}

// writeSQL puts the expanded script in the job's folder.
func (j job) writeSQL(script string) (path string, err error) {
	sql, err := j.expand(script)
	if err != nil {
		return "", err
	}
	path = filepath.Join(j.dir, "job.sql")
	return path, os.WriteFile(path, []byte(sql), 0o644)
}

// expand fills in a script's ${VARIABLES}.
func (j job) expand(script string) (sql string, err error) {
	values := map[string]string{"NAME": j.id, "KAFKA": j.kafka, "DIR": j.dir, "TARGET": "clickhouse." + j.id,
		"MINUTES": fmt.Sprint(j.window.Minutes()), "MEMORY": fmt.Sprint(j.memory), "LABELS": j.labelsFile()}
	if j.ledger != nil {
		values["POSTGRES"], values["TABLE"] = j.postgres.URL(localpostgres.User, localpostgres.Database), j.table()
	}
	if j.discards {
		values["TARGET"] = "discard"
	}
	for _, t := range j.topics {
		values[t.feed.source], values[t.feed.source+"_ROWS"] = t.name, fmt.Sprint(t.feed.rows)
		if t.feed.inFiles {
			continue
		}
		var ends []string
		for partition, end := range t.feed.endOffsets() {
			ends = append(ends, fmt.Sprintf("partition:%d,offset:%d", partition, end))
		}
		values[t.feed.source+"_END"] = strings.Join(ends, ";")
	}
	sql = os.Expand(script, func(variable string) string {
		value, ok := values[variable]
		if !ok {
			err = fmt.Errorf("the SQL of %s uses ${%s}, which has no value", j.name, variable)
		}
		return value
	})
	return sql, err
}
