package state

import (
	"encoding/binary"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"braid/exec/tuple"
	"braid/storage"
)

func TestSpilledKeysAreFoundAndNewOnesSpareTheDisk(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	store, err := storage.OpenOn(vfs.NewMem(), "state")
	must(err)
	defer store.Close()
	must(store.CreatePipeline("p", nil))
	state, err := store.OpenPipeline("p")
	must(err)
	task := state.Task(storage.TaskID{})
	kept, err := OpenKeyed(task.Journal(0), true)
	must(err)

	has := func(i int) (key []byte, byKey, byGroup bool) {
		group := tuple.DigestOf(binary.AppendUvarint(nil, uint64(i)))
		row := tuple.DigestOf(group[:])
		key = slices.Concat(group[:], row[:])
		value, err := kept.Get(key)
		must(err)
		must(kept.Scan(&group, func(*tuple.Digest, []byte) error { byGroup = true; return nil }))
		return key, len(value) > 0, byGroup
	}
	const perEpoch = 1000
	misses := func() (sum int64) {
		for _, r := range kept.spilled.all {
			sum += r.misses
		}
		return sum
	}
	isFiltered := func() bool {
		return !slices.ContainsFunc(kept.spilled.all, func(r *spilledRun) bool { return r.filter == nil })
	}
	for epoch, step := range []struct {
		limit     int
		reopen    bool
		hasFilter bool
	}{
		{48 << 10, false, true},
		{48 << 10, false, true},
		{48 << 10, false, true},
		{48 << 10, true, true},  // built again
		{20 << 10, false, true}, // folded
		{0, false, false},
		{-132, false, false}, // its owner's other memory is over the limit
		{100, false, false},  // too small to be of use
		{64 << 10, false, true},
		{64 << 10, false, true},
	} {
		if step.reopen {
			kept.spilled.list(nil)
			must(state.Commit([]*storage.Task{task}))
			kept, err = OpenKeyed(task.Journal(0), true)
			must(err)
		}
		must(kept.Begin())
		var reads int64
		for i := range (epoch + 1) * perEpoch {
			before := misses()
			key, byKey, byGroup := has(i)
			if old := i < epoch*perEpoch; byKey != old || byGroup != old {
				t.Fatalf("epoch %d: row %d is found by its key: %t, and by its group: %t", epoch, i, byKey, byGroup)
			} else if !old {
				reads += misses() - before
				kept.Put(key, []byte("row"))
			}
		}
		if isFiltered() && reads > 2*perEpoch/10 {
			t.Errorf("epoch %d: %d of %d searches for new rows read the disk", epoch, reads, 2*perEpoch)
		}
		must(kept.End())
		kept.Save()
		must(state.Commit([]*storage.Task{task}))
		kept.Shrink(step.limit)
		if kept.Size() > max(step.limit, 0) || isFiltered() != step.hasFilter {
			t.Fatalf("epoch %d: %d bytes are left of %d, of which the filter has %d", epoch, kept.Size(), step.limit, kept.spilled.size())
		}
	}
}
