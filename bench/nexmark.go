package main

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"braid/internal/nexmark"
)

const (
	nexmarkSuite = "nexmark"
	// nexmarkRate is the number of events in a second of event time.
	nexmarkRate = 20_000
	// wholeRow stands for the columns of a result that ClickHouse works out as well.
	wholeRow = "formatRow('TabSeparated', *)"
)

// nexmark has a workload for each query. They have no want until the rig has asked ClickHouse.
func (d dataset) nexmark(s sizes) (list []workload) {
	g := nexmark.Generator{Seed: 1, Start: d.start, Rate: nexmarkRate}
	events := feed{name: fmt.Sprint("events_", s.events), source: "EVENTS", rows: s.events, partitions: d.partitions,
		sent: g.Time, record: func(i int) (_, _ []byte) { return nil, g.Event(i) }}
	for _, q := range nexmark.Queries {
		list = append(list, workload{name: nexmarkSuite + "/" + q.Name, nexmark: &q, feeds: []feed{events},
			columns: wholeRow, changing: q.Changing, peers: []string{flinkName}})
	}
	return list
}

// prepareNexmark gives the job its file of labels, and ClickHouse's batch answer as its want.
func (r *rig) prepareNexmark(ctx context.Context, j *job) error {
	events := j.feeds[0]
	if len(r.answers) == 0 {
		log.Printf("loading %d events into ClickHouse, for the answers", events.rows)
		if err := r.loadEvents(ctx, events); err != nil {
			return err
		}
	}
	answer, ok := r.answers[j.name]
	if !ok {
		if err := scan(ctx, r.clickhouse, digestQuery(wholeRow, "("+j.nexmark.Answer(events.name)+")"), &answer.rows, &answer.checksum); err != nil {
			return err
		}
		r.answers[j.name] = answer
	}
	j.want = func() digest { return answer }
	return os.WriteFile(j.labelsFile(), nexmark.Labels(), 0o644)
}

func (j job) labelsFile() string { return filepath.Join(j.dir, "labels.csv") }

func (r *rig) loadEvents(ctx context.Context, events feed) error {
	const chunk = 100_000
	// No merge of this table may fall in a measurement.
	for _, statement := range []string{nexmark.EventsTable(events.name), "SYSTEM STOP MERGES " + events.name} {
		if _, err := r.clickhouse.Query(ctx, statement); err != nil {
			return err
		}
	}
	for first := 0; first < events.rows; first += chunk {
		insert := bytes.NewBufferString("INSERT INTO " + events.name + " FORMAT JSONEachRow\n")
		for i := first; i < min(first+chunk, events.rows); i++ {
			_, event := events.record(i)
			insert.Write(append(event, '\n'))
		}
		if _, err := r.clickhouse.Query(ctx, insert.String()); err != nil {
			return err
		}
	}
	return nil
}
