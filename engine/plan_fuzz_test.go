package engine

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"braid/connectors/stdout"
	"braid/internal/jsonedit"
	"braid/parser"
	"braid/planner"
	"braid/storage"
)

// sampleDefinitions has every kind of stage, step and target. Some have been through a change.
func sampleDefinitions(t testing.TB) (samples []definition) {
	const (
		columns = `id INT, k INT, v STRING, ts TIMESTAMP(3), d DECIMAL(9,2), l ARRAY<INT>, n AS k + 1`
		streams = `CREATE STREAM a (` + columns + `, WATERMARK FOR ts AS ts); CREATE STREAM b (` + columns + `);`
		lookup  = `CREATE STREAM a (` + columns + `); CREATE TABLE b (` + columns + `, PRIMARY KEY (k)%s) WITH (ttl = '1 day');`
		tables  = `CREATE TABLE a (` + columns + `, PRIMARY KEY (k, id)); CREATE TABLE b (` + columns + `, PRIMARY KEY (k));`
		create  = ` CREATE PIPELINE p AS SELECT `
	)
	for _, sql := range []string{
		streams + create + `id, n, _offset, e FROM a CROSS JOIN UNNEST(l) AS e WHERE d > 1 INTO kafka.out WITH (key = 'id', dead_letters = 'kafka.bad', shards = 2)`,
		streams + create + `a.id, b.v, a.d FROM a DEDUPLICATE BY (id) WITHIN 1 HOUR FULL JOIN b WITHIN 1 HOUR ON a.k = b.k AND a.id <> b.id INTO discard WITH (shards = 2)`,
		streams + create + `a.id, b.l FROM a JOIN b WITHIN TUMBLING 1 HOUR ON a.v = b.v INTO discard WITH (shards = 2, max_state = '1 MiB', on_state_limit = 'evict')`,
		streams + create + `* FROM (SELECT a.id, b.v FROM a LEFT JOIN LATEST b WITHIN 1 HOUR ON a.k = b.k) DEDUPLICATE BY (id) WITHIN 1 HOUR INTO discard WITH (shards = 2)`,
		fmt.Sprintf(lookup, "") + create + `a.id, b.v FROM a LEFT JOIN b WITHIN 1 HOUR ON a.k = b.k INTO clickhouse.t WITH (shards = 2)`,
		fmt.Sprintf(lookup, ", WATERMARK FOR ts AS ts") + create + `a.id, b.v FROM a JOIN b ON a.k = b.k AND a.d < b.d INTO discard WITH (shards = 2)`,
		tables + create + `a.id, b.v FROM a FULL JOIN b ON a.k = b.k AND a.n < b.id INTO discard WITH (shards = 2)`,
		tables + create + `a.id, b.v FROM a LEFT JOIN b ON a.k = b.k INTO clickhouse.t WITH (state = 'destination', shards = 2)`,
	} {
		var plans []*planner.Plan
		for _, text := range []string{strings.Replace(sql, "SELECT a.id,", "SELECT a.id, b.ts,", 1), sql} {
			jobs, err := plan(&parser.File{Text: text})
			if err != nil {
				t.Fatal(err)
			}
			plans = append(plans, jobs[0].plan)
		}
		samples = append(samples, definition{Plan: plans[1], History: planner.History{}.After(planner.Compare(plans[0], plans[1]))})
	}
	return samples
}

// seed gives a fuzzer of a document and its edits a sample, as it is and with one edit.
func seed(f *testing.F, editor *jsonedit.Editor, sample any) {
	stored, err := json.Marshal(sample)
	if err != nil {
		f.Fatal(err)
	}
	editor.Learn(stored)
	f.Add(stored, []byte{})
	f.Add(stored, []byte{byte(len(stored)), 0, 3, 0})
}

// refuseFault fails for a panic that was contained.
func refuseFault(t *testing.T, message string) {
	t.Helper()
	if strings.Contains(message, "a fault in braid") {
		t.Fatal(message)
	}
}

func TestDamagedPlanIsRefusedByName(t *testing.T) {
	sample, err := json.Marshal(sampleDefinitions(t)[1])
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range [][3]string{
		{`"Shards":2`, `"Shards":2000000000`, "an option is out of its range"},
		{`"Key":[0]`, `"Key":[9]`, "stage 1: its key is not among its columns"},
		{`"From":1,"FromStage":true`, `"From":2,"FromStage":true`, "its output: its rows come from nowhere"},
		{`"Form":"window"`, `"Form":"current"`, "stage 2: it is no form of join that braid knows"},
		{`"Output":[[`, `"Output":[[7,`, "the layouts of its earlier rows do not fit it"},
	} {
		store, err := storage.OpenOn(vfs.NewMem(), "state")
		if err == nil {
			err = store.CreatePipeline("p", bytes.Replace(sample, []byte(c[0]), []byte(c[1]), 1))
		}
		if err != nil {
			t.Fatal(err)
		}
		_, _, err = loadDefinition(store, "p")
		if err = errors.Join(err, store.Close()); !errors.Is(err, storage.ErrCorrupt) || !strings.HasSuffix(err.Error(), "the plan of p: "+c[2]) {
			t.Errorf("with %s: %v", c[1], err)
		}
	}
}

// FuzzStoredPlan explains, compares and runs whatever is taken for a pipeline's plan.
func FuzzStoredPlan(f *testing.F) {
	var editor jsonedit.Editor
	samples := sampleDefinitions(f)
	for _, sample := range samples {
		seed(f, &editor, sample)
	}
	f.Fuzz(func(t *testing.T, stored, edits []byte) {
		stored = editor.Apply(stored, edits)
		t.Logf("%s", stored)
		d, err := decodeDefinition(stored)
		if err != nil {
			return
		}
		_, _, _ = d.Plan.String(), resetNote(d.Plan), d.Plan.AsQuery().Fingerprint()
		for _, sample := range samples {
			for _, pair := range [][2]definition{{d, sample}, {sample, d}} {
				if change := planner.Compare(pair[0].Plan, pair[1].Plan); change.Reset == "" {
					if err := pair[0].History.After(change).Check(pair[1].Plan); err != nil {
						t.Fatalf("after a change, %v", err)
					}
				}
			}
		}
		// Nothing but the rig's topics is to be read.
		if slices.ContainsFunc(d.Plan.Sources, func(s planner.Source) bool { return s.Kafka == nil || s.Format.Proto != nil }) {
			return
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		if err := runStored(t, d.Plan, stored); err != nil {
			refuseFault(t, err.Error())
			if len(edits) == 0 && slices.ContainsFunc(samples, func(s definition) bool { return sameJSON(s, d) }) {
				t.Fatal(err)
			}
		}
		if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > 256<<20 {
			t.Errorf("%d bytes were allocated", after.TotalAlloc-before.TotalAlloc)
		}
	})
}

// runStored starts from a state that has only its definition.
func runStored(t *testing.T, plan *planner.Plan, stored []byte) error {
	r := newRig(t, `CREATE STREAM a (id INT); SELECT id FROM a`, 1)
	r.plan, r.target.Sink = plan, stdout.New(nil, plan.Output.Columns)
	r.createTopic("a", 1)
	r.createTopic("b", 1)
	store, err := storage.OpenOn(r.files, "state")
	r.must(err)
	r.must(errors.Join(store.CreatePipeline(stateName(plan.Name), stored), store.Close()))
	if err := r.tryOpen(); err != nil {
		return err
	}
	defer r.release()
	if r.copies != nil {
		r.copies.sink = stdout.Discard()
	}
	read := func() error {
		r.dataflow.SetTime(r.now)
		_, _, err := r.read()
		return err
	}
	for _, wait := range []time.Duration{0, time.Minute, 48 * time.Hour} {
		r.now = r.now.Add(wait)
		for n := range 8 {
			record := fmt.Appendf(nil, `{"id":%d,"k":%d,"v":%q,"ts":%d,"d":%[1]d.5,"l":[1,null]}`, n, n%3, "12x"[n%3:][:1], r.now.UnixMilli())
			r.produce("ab"[n%2:][:1], 0, r.now, []byte("1"), record)
		}
		r.produce("a", 0, r.now, nil, []byte("not JSON"))
		r.produce("b", 0, r.now, []byte("1"), nil)
		for _, step := range []func() error{read, read, r.advance, r.commit, r.drain} {
			if err := step(); err != nil {
				return err
			}
		}
		explainWithCounts(plan, new(r.monitor.status()))
	}
	return nil
}
