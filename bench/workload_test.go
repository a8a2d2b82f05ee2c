package main

import (
	"encoding/json"
	"slices"
	"testing"
	"time"

	"github.com/hamba/avro/v2"

	"braid/connectors/format"
)

// decode reads a feed back from its bytes, as an engine would.
func decode(t *testing.T, f feed) (logs []logRow, users []userRow) {
	t.Helper()
	schema := avro.MustParse(logSchema)
	for i := range f.rows {
		var r struct {
			TS               time.Time `avro:"ts"`
			Counter          int       `avro:"counter"`
			UserID           int       `json:"user_id" avro:"user_id"`
			TraceID          string    `json:"trace_id" avro:"trace_id"`
			Level            string    `avro:"level"`
			Service          string    `avro:"service"`
			Msg              string    `avro:"msg"`
			Username, Region string
		}
		_, value := f.record(i)
		var err error
		if _, body, framed := format.Unframe(value); framed {
			err = avro.Unmarshal(schema, body, &r)
		} else {
			err = json.Unmarshal(value, &r)
		}
		if err != nil {
			t.Fatalf("%s record %d: %v", f.name, i, err)
		}
		logs = append(logs, logRow{r.TS, r.Counter, r.UserID, r.Level, r.Service, r.TraceID, r.Msg})
		users = append(users, userRow{r.TS, r.UserID, r.Username, r.Region})
	}
	return logs, users
}

func TestExpectedResultsEqualNestedLoops(t *testing.T) {
	models := map[string]func(g *digest, l logRow, earlier []logRow, users []userRow){
		"ingest": func(g *digest, l logRow, _ []logRow, _ []userRow) { g.add(l, nil) },
		"avro":   func(g *digest, l logRow, _ []logRow, _ []userRow) { g.add(l, nil) },
		"dedup": func(g *digest, l logRow, earlier []logRow, _ []userRow) {
			if !slices.ContainsFunc(earlier, func(e logRow) bool { return e.traceID == l.traceID }) {
				g.add(l, nil)
			}
		},
		"join": func(g *digest, l logRow, _ []logRow, users []userRow) {
			for _, u := range users {
				if u.userID == l.userID && !u.ts.Before(l.ts.Add(-time.Minute)) && !u.ts.After(l.ts.Add(time.Minute)) {
					g.add(l, &u)
				}
			}
		},
		"lookup": func(g *digest, l logRow, _ []logRow, users []userRow) {
			var newest *userRow
			for _, u := range users {
				if u.userID == l.userID && !u.ts.After(l.ts) && (newest == nil || u.ts.After(newest.ts)) {
					newest = &u
				}
			}
			if newest != nil {
				g.add(l, newest)
			}
		},
	}
	// Ten minutes of event time, so that every user has several versions.
	d := dataset{start: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC), logs: 3000, logStep: 200 * time.Millisecond, users: 40}
	for _, w := range workloads(d) {
		t.Run(w.name, func(t *testing.T) {
			logs, _ := decode(t, w.feeds[0])
			var users []userRow
			if len(w.feeds) > 1 {
				_, users = decode(t, w.feeds[1])
			}
			var model digest
			for i, l := range logs {
				models[w.name](&model, l, logs[:i], users)
			}
			if got := w.want(); got != model {
				t.Errorf("expected result is %+v, nested loops give %+v", got, model)
			}
			if model.rows < 2700 || model.rows > 3030 {
				t.Errorf("%d result rows, want about one for each distinct log", model.rows)
			}
		})
	}
}

func TestVersionsOfAUserLieInEveryPartition(t *testing.T) {
	seen := map[int32]bool{}
	for version := range 50 {
		seen[partitionOf(version*newDataset(1).users)] = true
	}
	if len(seen) != partitions {
		t.Errorf("one user's records lie in partitions %v only", seen)
	}
}
