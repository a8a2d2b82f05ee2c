package engine

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"braid/exec"
)

// TestColdRowsWaitForATable reaches what the model cannot, whose current tables are there
// first: keys that arrive, twice each, for rows that wait on disk.
func TestColdRowsWaitForATable(t *testing.T) {
	const rows, keys = 400, 20
	r := newRig(t, `CREATE STREAM a (id INT, k INT); CREATE TABLE b (k INT, v INT, PRIMARY KEY (k));
		CREATE PIPELINE p AS SELECT id, v FROM a LEFT JOIN b WITHIN 1 HOUR ON k INTO discard WITH (shards = 1)`, 1)
	r.config.memory.state = exec.NewBudget(0)
	r.createTopic("a", 1)
	r.createTopic("b", 1)
	r.open()
	var want []string
	for id := range rows {
		r.produce("a", 0, r.now, nil, fmt.Appendf(nil, `{"id":%d,"k":%d}`, id, id%keys))
		if want = append(want, fmt.Sprintf(`{"id":%d,"v":0}`, id)); id%15 == 0 {
			r.settle()
		}
	}
	r.settle()
	for v := range 2 {
		for k := range keys {
			r.produce("b", 0, r.now, nil, fmt.Appendf(nil, `{"k":%d,"v":%d}`, k, v))
			if r.settle(); k%6 == 0 {
				r.crash(50)
			}
		}
	}
	slices.Sort(want)
	if diff := cmp.Diff(want, r.target.take()); diff != "" {
		t.Error(diff)
	}
}

// TestCrashAtEveryStep crashes in each gap of the commit that epoch.go lists, with
// none, some and all of the unsynced writes kept, and more input waiting.
func TestCrashAtEveryStep(t *testing.T) {
	failNth := func(r *rig, n int, stored bool) {
		r.target.fault = func() (bool, bool) {
			n--
			return n == 0 && !stored, n == 0 && stored
		}
		if err := r.drain(); !errors.Is(err, errCrash) {
			r.t.Fatalf("the delivery gave %v", err)
		}
	}
	gaps := map[string]func(r *rig){
		"rows read":            func(*rig) {},
		"blocks written ahead": func(r *rig) { r.must(r.advance()); r.must(r.result.endEpoch()); r.must(r.state.Sync()) },
		"committed":            func(r *rig) { r.epoch() },
		"synced":               func(r *rig) { r.epoch(); r.must(r.state.Sync()) },
		"first block lost":     func(r *rig) { r.epoch(); failNth(r, 1, false) },
		"first reply lost":     func(r *rig) { r.epoch(); failNth(r, 1, true) },
		"second reply lost":    func(r *rig) { r.epoch(); failNth(r, 2, true) },
		"delivered":            func(r *rig) { r.epoch(); r.must(r.drain()) },
	}
	for name, reach := range gaps {
		for _, kept := range []int{0, 50, 100} {
			t.Run(fmt.Sprint(name, "/", kept), func(t *testing.T) {
				r := newRig(t, `CREATE STREAM a (k INT); CREATE STREAM b (k INT);
					CREATE PIPELINE p AS SELECT k FROM a JOIN b WITHIN 1 MINUTE ON k INTO discard WITH (batch_rows = 4)`, 1)
				r.createTopic("a", 1)
				r.createTopic("b", 1)
				var want []string
				send := func(topic string, from, to int) {
					for k := from; k < to; k++ {
						r.produce(topic, 0, r.now, nil, fmt.Appendf(nil, `{"k":%d}`, k))
					}
					r.produce(topic, 0, r.now, nil, []byte("not JSON"))
				}
				r.open()
				send("a", 10, 30)
				send("b", 10, 20)
				r.round()
				reach(r)
				send("b", 20, 30)
				r.crash(kept)
				r.settle()
				for k := 10; k < 30; k++ {
					want = append(want, fmt.Sprintf(`{"k":%d}`, k))
				}
				if diff := cmp.Diff(want, r.target.take()); diff != "" {
					t.Error(diff)
				}
				if letters := r.letters(); len(letters) != 3 {
					t.Errorf("got the dead letters %q, want three", letters)
				}
			})
		}
	}
}
