package exec

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/google/go-cmp/cmp"

	"braid/column"
	"braid/storage"
)

// TestKeptRowsAgainstMap has values large enough for the journal to be rewritten, and
// crashes that keep any part of a rewrite or a spill.
func TestKeptRowsAgainstMap(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	for seed := range uint64(4) {
		random, files := rand.New(rand.NewPCG(seed, 0)), vfs.NewCrashableMem()
		var store *storage.Store
		var state *storage.Pipeline
		var task *storage.Task
		var kept *keptRows
		open := func(create bool) {
			var err error
			store, err = storage.OpenOn(files, "state")
			if must(err); create {
				must(store.CreatePipeline("p", nil))
			}
			state, err = store.OpenPipeline("p")
			must(err)
			task = state.Task(storage.TaskID{})
			kept, err = openKeptRows(task.Journal(0), true)
			must(err)
		}
		open(true)
		want, rewrites := map[string]string{}, 0
		for epoch := range 60 {
			written := kept.recent.written
			must(kept.begin())
			if kept.recent.written < written {
				rewrites++
			}
			got := map[string]string{}
			for g := range byte(4) {
				group := digestOf([]byte{g})
				must(kept.scan(&group, func(row *digest, value []byte) error {
					got[string(group[:])+string(row[:])] += string(value)
					return nil
				}))
			}
			if !maps.Equal(want, got) {
				t.Fatalf("seed %d, epoch %d: %d rows, want %d, or their values differ", seed, epoch, len(got), len(want))
			}
			must(kept.end())
			if random.IntN(4) == 0 {
				// What was committed is durable, and what was moved since may not be.
				left := files.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: random.IntN(101), RNG: random})
				must(store.Close())
				files = left
				open(false)
				continue
			}
			for range 60 {
				group, row := digestOf([]byte{byte(random.IntN(4))}), digestOf([]byte{byte(random.IntN(30))})
				key, value := slices.Concat(group[:], row[:]), bytes.Repeat([]byte{byte(epoch)}, random.IntN(3)*1500)
				if delete(want, string(key)); len(value) > 0 {
					want[string(key)] = string(value)
				}
				kept.put(key, value)
			}
			kept.save()
			must(state.Commit([]*storage.Task{task}))
			must(state.Sync())
			if seed%2 == 0 && random.IntN(8) == 0 {
				if kept.shrink(0); kept.size() > 0 {
					t.Fatalf("%d bytes are left in memory", kept.size())
				}
			}
		}
		if must(store.Close()); rewrites == 0 {
			t.Errorf("seed %d: the journal was never rewritten", seed)
		}
	}
}

// TestFormatsOfChanges pins what states and targets store.
func TestFormatsOfChanges(t *testing.T) {
	id := column.NewVector(column.Of(column.Int64))
	id.AppendWord(7)
	row := digestOf(key{0}.encode(nil, ref{batch: &column.Batch{Columns: []*column.Vector{id}}}))
	pair := (&tableJoin{group: row}).rowOf(&row, &digest{})
	o := order{time: -1, origin: originOf(1, 2, 3), offset: 4}
	recent := newRecentRows(false)
	recent.put(row[:], appendOrder(nil, o))
	got := []string{hex.EncodeToString(pair[:]), hex.EncodeToString(appendOrderNumber(nil, o))}
	recent.takeUnsaved(func(records []byte) { got = append(got, fmt.Sprintf("%x", records)) })
	want := []string{
		"f029565020fe1e2799d1bd6872d5a216",
		"0300000000000000" + "0400000000000000" + "0200000000000000" + "ffffffffffffff7f",
		"5ae547bca0de6bedcc7889641b3f774a" + "09" + "01" + "84808080a0c001" + "08",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
