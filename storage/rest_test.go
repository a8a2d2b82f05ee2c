package storage

import (
	"bytes"
	"runtime"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func TestRestGivesMemoryBackAndLosesNothing(t *testing.T) {
	files := vfs.NewCrashableMem()
	store, err := OpenOn(files, "state")
	must(t, err)
	defer func() { must(t, store.Close()) }()
	must(t, store.CreatePipeline("p", nil))
	p, err := store.OpenPipeline("p")
	must(t, err)
	task, value := p.Task(TaskID{}), bytes.Repeat([]byte{7}, 1<<20)
	put := func(key byte) {
		task.PutEntry([]byte{key}, value)
		must(t, p.Commit([]*Task{task}))
	}
	const keys = 6
	for key := range byte(keys) {
		put(key)
	}
	held := func() uint64 { m := store.db.pebble.Metrics(); return m.MemTable.Size + m.MemTable.ZombieSize }
	must(t, task.Entries(nil, func(_, _ []byte) error {
		if store.Rest() {
			t.Error("it rested under an iterator")
		}
		return ErrStopScan
	}))
	before := held()
	for !store.Rest() {
		runtime.Gosched() // to a compaction
	}
	if after := held(); before < 4<<20 || after > 1<<20 {
		t.Errorf("the memtables took %d KiB, and now take %d", before>>10, after>>10)
	}

	put(keys)
	must(t, p.Sync())
	crashed, err := OpenOn(files.CrashClone(vfs.CrashCloneCfg{}), "state")
	must(t, err)
	defer func() { must(t, crashed.Close()) }()
	p, err = crashed.OpenPipeline("p")
	must(t, err)
	for key := range byte(keys + 1) {
		got, _, err := p.Task(TaskID{}).Entry(nil, []byte{key})
		must(t, err)
		if !bytes.Equal(got, value) {
			t.Errorf("key %d has %d bytes", key, len(got))
		}
	}
}
