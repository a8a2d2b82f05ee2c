package engine

import (
	"encoding/json"
	"os"
	"testing"

	"braid/api"
	"braid/column"
	"braid/connectors"
	"braid/exec"
	"braid/internal/jsonedit"
	"braid/parser"
	"braid/planner"
)

// FuzzCatalog loads any stored definitions, with any inferred columns.
func FuzzCatalog(f *testing.F) {
	type both struct{ Catalog, Inferred json.RawMessage }
	var editor jsonedit.Editor
	e := New(Config{})
	key := (&inference{engine: e}).keyOf(&planner.Source{Name: "s", Kafka: &planner.KafkaSource{Connection: "c", Topic: "s"}})
	seed(f, &editor, map[string]any{
		"Catalog": []object{
			{Kind: parser.ConnectionKind, Name: "c", SQL: `CREATE CONNECTION c TO KAFKA WITH (brokers = 'localhost:1')`},
			{Kind: parser.PipelineKind, Name: "p", SQL: `CREATE PIPELINE p AS SELECT * FROM v JOIN t ON id INTO discard`, Paused: true},
			{Kind: parser.StreamKind, Name: "s", SQL: `CREATE STREAM s WITH (connection = 'c')`},
			{Kind: parser.TableKind, Name: "t", SQL: `CREATE TABLE t (id INT, PRIMARY KEY (id))`, Dir: "."},
			{Kind: parser.ViewKind, Name: "v", SQL: `CREATE VIEW v AS SELECT id, l[1] AS first FROM s`},
		},
		"Inferred": map[string]inferred{key: {"json", []column.Field{
			{Name: "id", Type: column.DecimalOf(9, 0)}, {Name: "l", Type: column.ArrayOf(column.TimestampOf(3))},
		}}},
	})
	f.Add([]byte(`{"Catalog":[{"Kind":"pipeline","Name":"p","SQL":"CREATE STREAM p (id INT)"}],"Inferred":null}`), []byte{})
	f.Fuzz(func(t *testing.T, document, edits []byte) {
		document = editor.Apply(document, edits)
		t.Logf("%s", document)
		var stored both
		known := &inference{engine: e, known: map[string]inferred{}, asked: map[string]string{}}
		if json.Unmarshal(document, &stored) != nil || known.decode(stored.Inferred) != nil {
			return
		}
		c, err := decodeCatalog(stored.Catalog, known)
		if err != nil {
			return
		}
		for _, u := range c.unplanned {
			refuseFault(t, u.status().Reason)
		}
		for _, o := range c.ofKind(parser.PipelineKind) {
			if err := o.plan.Check(); err != nil {
				t.Fatalf("%s: %v", o.Name, err)
			}
			c.wiring(o.plan)
		}
	})
}

func sampleRollout(d definition) *rollout {
	starts := make([]map[int32]connectors.Position, len(d.Plan.Sources))
	for i := range starts {
		starts[i] = map[int32]connectors.Position{0: {Offset: 1}, 1: {}}
	}
	return &rollout{ID: "0123456789abcdef", definition: d, Starts: starts}
}

// sampleHorizon has seen records in each partition of the samples' topics.
var sampleHorizon = &horizon{id: "0123456789abcdef", ends: map[topicAt]map[int32]int64{{"kafka", "a"}: {0: 9, 1: 9, 2: 9}, {"kafka", "b"}: {0: 9}}}

// FuzzClusterCatalog shows and changes whatever is taken for a cluster's pipelines.
func FuzzClusterCatalog(f *testing.F) {
	var editor jsonedit.Editor
	samples := sampleDefinitions(f)
	for i, sample := range samples {
		d := sampleRollout(sample)
		s := shared{Format: ClusterFormat, Pipelines: map[string]*rollout{"p": d}}
		if i == 0 {
			d.Previous, s.Dropped = &sample, []*rollout{{definition: sample}}
		}
		seed(f, &editor, s)
	}
	for _, stored := range []string{`{"Pipelines":null}`, `{"Pipelines":{"p":null}}`, `{"Pipelines":{"p":{}}}`, `{"Dropped":[null]}`} {
		f.Add([]byte(stored), []byte{})
	}
	f.Fuzz(func(t *testing.T, stored, edits []byte) {
		stored = editor.Apply(stored, edits)
		t.Logf("%s", stored)
		s, err := new(peers).decodeChecked(stored)
		if err != nil {
			return
		}
		var w clusterWork
		w.horizon.Store(sampleHorizon)
		for _, d := range s.Pipelines {
			_, _ = d.attempt(), s.withID("")
			w.statusOfSlots(d, allSlots(d), nil)
			for source := range d.running().Plan.Sources {
				if d.started() {
					(&shift{rollout: d}).resumeAt(source, nil)
				}
			}
		}
		for _, d := range s.Dropped {
			destinationsOf(d.Plan)
		}
		for _, sample := range samples {
			s.deploy(sample.Plan, owner{}, orders{retry: true})
		}
		if err := s.check(); err != nil {
			t.Fatalf("after a change, %v", err)
		}
	})
}

// FuzzClusterStatus adds up whatever the slots and workers have posted.
func FuzzClusterStatus(f *testing.F) {
	type posts struct {
		Sample  uint8
		Slots   map[int]slotPost
		Workers []workerPost
	}
	var editor jsonedit.Editor
	samples := sampleDefinitions(f)
	source := exec.SourceStats{Tallies: []exec.Tally{{In: 200}}, Partitions: []exec.PartitionStats{{ID: 0, Lag: 1}, {ID: 2}}}
	stage := exec.StageStats{Sides: [2]exec.SideStats{{In: 200}}, Evicted: 1}
	stage.Sides[0].Unmatched[exec.KeyNotHeld].Rows, stage.Sides[0].Unmatched[exec.KeyNotHeld].Keys = 100, []string{"1"}
	slot := slotPost{Stats: exec.Stats{Sources: []exec.SourceStats{source, source}, Stages: []exec.StageStats{stage, stage}}, Next: map[int]map[int32]int64{0: {0: 1}}}
	for i := range samples {
		seed(f, &editor, posts{uint8(i), map[int]slotPost{0: slot, 1: slot}, []workerPost{
			{Worker: api.Worker{Name: "a", State: api.Running, Slots: []int{0}}, Warnings: []string{"w"}},
			{Worker: api.Worker{Name: "b", State: api.Failed, Reason: "r", Slots: []int{1}, Restore: &api.Restore{Done: 1, Total: 2}}},
		}})
	}
	f.Fuzz(func(t *testing.T, document, edits []byte) {
		document = editor.Apply(document, edits)
		t.Logf("%s", document)
		var posted posts
		if json.Unmarshal(document, &posted) != nil {
			return
		}
		var w clusterWork
		w.horizon.Store(sampleHorizon)
		d := sampleRollout(samples[int(posted.Sample)%len(samples)])
		status := w.statusOfSlots(d, allSlots(d), posted.Slots)
		status.Slots, status.Warnings = len(allSlots(d)), matchWarnings(&status, true)
		for _, worker := range append(posted.Workers, workerPost{}) {
			part := w.statusOfSlots(d, worker.Slots, posted.Slots)
			addWorker(&status, worker, part)
			addCounters(&part, &status, -1)
			if _ = worker.String(); worker.Restore != nil {
				_ = worker.Restore.String()
			}
		}
		sumUpWorkers(&status)
		_, _ = status.Counts(), explainWithCounts(d.Plan, &status)
	})
}

// FuzzSentFiles stores whatever is taken for a project's files in a cluster's catalog.
func FuzzSentFiles(f *testing.F) {
	for _, path := range []string{"a/b.csv", "a", "a/b.csv/c", ".", "../a", "a\x00"} {
		stored, err := json.Marshal([]api.File{{Path: "a/b.csv", Data: []byte("1")}, {Path: path}})
		if err != nil {
			f.Fatal(err)
		}
		f.Add(stored)
	}
	f.Add([]byte(`[{"path":"a/b.csv","data":"MQ=="}]`))
	f.Fuzz(func(t *testing.T, stored []byte) {
		files, ok := decodeSent(stored)
		if !ok {
			return
		}
		e := &Engine{config: Config{StateDir: t.TempDir()}}
		if dir, err := e.writeSent(files); err == nil {
			folder, _ := e.config.sentDir(dir)
			if err := checkSent(folder); err != nil {
				t.Error(err)
			}
		}
		if entries, err := os.ReadDir(e.config.StateDir); err != nil || len(entries) > 1 || len(entries) == 1 && entries[0].Name() != sentFolder {
			t.Errorf("the state folder has %v: %v", entries, err)
		}
	})
}
