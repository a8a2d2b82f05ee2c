package storage

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/zeebo/xxh3"
)

// listSampleRun commits a run of one record, whose key is "ab".
func listSampleRun(t *testing.T, p *Pipeline) {
	t.Helper()
	task := p.Task(TaskID{})
	journal := task.Journal(1)
	_, err := journal.OpenRuns(2)
	must(t, err)
	run := journal.NewRun()
	run.Add([]byte("ab\x01v"))
	run.Records = 1
	must(t, run.Flush(true))
	journal.List([]*SortedRun{run}, nil)
	must(t, p.Commit([]*Task{task}))
}

func TestStoredBytesOfASortedRun(t *testing.T) {
	files := vfs.NewMem()
	_, p := openPipeline(t, files, "state")
	listSampleRun(t, p)
	word := func(n uint64) string { return string(binary.LittleEndian.AppendUint64(nil, n)) }
	section := func(s string) string { return s + word(xxh3.HashString(s)) }
	// The page, the index and the root.
	want := section("ab\x01v") + section("ab"+word(0)+word(12)) + section("ab"+word(12)+word(26))
	got, err := readStart(files, fmt.Sprintf("state/index/%s/0.0.j1.1", p.ID()), 1<<10)
	must(t, err)
	if string(got) != want {
		t.Errorf("the file has %x, want %x", got, want)
	}
	want = word(1) + "\x02" + word(1) + word(1) + word(0) + word(0) + word(38) + word(26)
	if got := keysOf(t, p)["t 0000000000006a0172"]; got != want {
		t.Errorf("the list is %x, want %x", got, want)
	}
}

func TestLostRunIsDamage(t *testing.T) {
	files, log := vfs.NewMem(), &memoryChangelog{}
	_, alone := openPipeline(t, files, "state")
	listSampleRun(t, alone)
	must(t, errors.Join(alone.CloseTasks(), files.RemoveAll("state/index")))

	_, _, slot := log.takeOver(t, vfs.NewMem())
	listSampleRun(t, slot)
	log.committed = slices.DeleteFunc(log.committed, func(w Write) bool { return string(w.Value) == "ab\x01v" })
	_, _, slot = log.takeOver(t, vfs.NewMem())

	for name, p := range map[string]*Pipeline{"a file": alone, "a slot's pages": slot} {
		if runs, err := p.Task(TaskID{}).Journal(1).OpenRuns(2); !errors.Is(err, ErrCorrupt) {
			t.Errorf("without %s, there are %d runs and the error is %v", name, len(runs), err)
		}
	}
}
