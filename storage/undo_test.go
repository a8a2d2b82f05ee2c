package storage

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// keysOf gives all that a pipeline's tasks and undo logs have stored.
func keysOf(t *testing.T, p *Pipeline) map[string]string {
	t.Helper()
	all := map[string]string{}
	for _, space := range []byte{taskSpace, undoSpace} {
		must(t, p.store.scan(p.space.with(space), nil, func(key, value []byte) error {
			all[fmt.Sprintf("%c %x", space, key)] = string(value)
			return nil
		}))
	}
	return all
}

// Each check is of a crash, which loses some of the unsynced writes, and at the end of a backup.
func TestWritesAheadCountOnlyWithTheirCommit(t *testing.T) {
	rng, files := rand.New(rand.NewPCG(1, 2)), vfs.NewCrashableMem()
	store, p := openPipeline(t, files, "state")
	tasks, committed := []*Task{p.Task(TaskID{}), p.Task(TaskID{Index: 1})}, map[string]string{}
	writeAhead := func() {
		task := tasks[rng.IntN(len(tasks))]
		for range rng.IntN(40) {
			switch key, step := []byte{byte(rng.IntN(30))}, rng.IntN(40); {
			case step == 0:
				task.DeleteEntries()
			case step < 8:
				task.DeleteEntry(key)
			default: // large enough that a batch needs several records
				task.PutEntry(key, bytes.Repeat([]byte{byte(step)}, rng.IntN(3)*undoRecordBytes/16))
			}
		}
		must(t, task.WriteAhead())
	}
	for step := range 24 {
		writeAhead()
		if step%6 == 5 {
			must(t, p.Commit(tasks))
			must(t, p.Sync())
			committed = keysOf(t, p)
		} else if rng.IntN(2) == 0 {
			must(t, store.db.LogData(nil, store.durably)) // as any other pipeline may
		}
		_, crashed := openPipeline(t, files.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 50 * rng.IntN(3), RNG: rng}), "state")
		if got := keysOf(t, crashed); !maps.Equal(got, committed) {
			t.Fatalf("step %d: a crash leaves %d keys, want %d, or their values differ", step, len(got), len(committed))
		}
	}

	writeAhead()
	writeAhead()
	dir := t.TempDir()
	_, err := Restore(bytes.NewReader(backUp(t, store)), dir)
	must(t, err)
	_, restored := openPipeline(t, vfs.Default, dir)
	if got := keysOf(t, restored); !maps.Equal(got, committed) || maps.Equal(keysOf(t, p), committed) {
		t.Errorf("a backup has %d keys, want %d, or their values differ", len(got), len(committed))
	}
}

// A window that closes has its keys expire with no write. The rewrite that leaves them out must wait
// for the commit all the same.
func TestRewriteAfterAnEmptyWriteAheadIsUndone(t *testing.T) {
	files := vfs.NewCrashableMem()
	store, p := openPipeline(t, files, "state")
	task := p.Task(TaskID{})
	journal := task.Journal(0)
	journal.Append([]byte("open and closed"))
	must(t, p.Commit([]*Task{task}))
	committed := keysOf(t, p)

	must(t, task.WriteAhead())
	must(t, journal.Rewrite(func(add func([]byte)) { add([]byte("open")) }))
	must(t, store.db.LogData(nil, store.durably))
	_, crashed := openPipeline(t, files.CrashClone(vfs.CrashCloneCfg{}), "state")
	if got := keysOf(t, crashed); !maps.Equal(got, committed) {
		t.Errorf("a crash leaves %q, want %q", got, committed)
	}
}

func TestStoredBytesOfAnUndoLog(t *testing.T) {
	_, p := openPipeline(t, vfs.NewMem(), "state")
	task := p.Task(TaskID{Index: 2})
	task.PutEntry([]byte{1}, []byte("old"))
	must(t, p.Commit([]*Task{task}))
	task.DeleteEntry([]byte{1})
	task.PutEntry([]byte{2}, []byte("new"))
	must(t, task.WriteAhead())
	const key, want = "u 000000000002" + "0000000000000001", "09740000000000026b01" + "01036f6c64" + "09740000000000026b02" + "00"
	if got := fmt.Sprintf("%x", keysOf(t, p)[key]); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
