package storage

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/google/go-cmp/cmp"

	"braid/column"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openPipeline(t *testing.T, files vfs.FS, dir string) (*Store, *Pipeline) {
	t.Helper()
	store, err := OpenOn(files, dir)
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	if _, found, _ := store.Definition("p"); !found {
		must(t, store.CreatePipeline("p", []byte("plan")))
	}
	p, err := store.OpenPipeline("p")
	must(t, err)
	return store, p
}

var segmentTypes = []column.Type{column.Of(column.Int64), column.Of(column.String)}

func sampleSegment() Segment {
	rows := column.NewBatch(segmentTypes)
	for i, word := range []int64{99, 7, -1, 300} {
		rows.Columns[0].AppendWord(word)
		if rows.Rows++; i == 2 {
			rows.Columns[1].AppendNull()
		} else {
			rows.Columns[1].AppendBytes([]byte(strings.Repeat("a", i)))
		}
	}
	return Segment{First: 1025, Rows: rows, From: 1, Times: []int64{10, 12, 11}, Flags: []uint8{1, 0, 2}, Marks: []Mark{{1024, 3}}}
}

// TestStoredBytes pins the format. A change here needs a new FormatVersion.
func TestStoredBytes(t *testing.T) {
	store, p := openPipeline(t, vfs.NewMem(), "state")
	task, segment := p.Task(TaskID{Group: 0x8000, Index: 2}), sampleSegment()
	task.SaveSummary(struct{ N int }{5})
	task.PutEntry(AppendValue(nil, segment.Rows.Columns[0], 3), AppendValue(AppendValue(nil, segment.Rows.Columns[1], 1), segment.Rows.Columns[1], 2))
	task.Log(1).Append(segment)
	must(t, p.AddBlock(Block{Token: "t0", Rows: 1, Data: []byte("sent")}))
	must(t, p.AddBlock(Block{Token: "t1", Rows: 2, Data: []byte("kept")}))
	must(t, p.AddDeadLetter(DeadLetter{Time: time.UnixMilli(1), Source: "s", Partition: 2, Offset: 3, Reason: "r", Record: []byte("x")}))
	must(t, p.Commit([]*Task{task}))
	must(t, p.Sync())
	_, err := p.DeliverNext(func(Block) error { return nil })
	must(t, err)

	var got []string
	must(t, store.scan(p.space, nil, func(key, value []byte) error {
		got = append(got, fmt.Sprintf("%c %x = %x", key[0], key[1:], value))
		return nil
	}))
	want := []string{
		"a  = 010000000000000001000000000000000400000000000000",
		"d 0000000000000000 = 00" + "020406000000" + "0273" + "0272" + "01" + "0278" + "00000000",
		"h  = 0100000000000000" + "020000000000000003000000000000000800000000000000" +
			"00000000000000000100000000000000010000000000000012000000000000000000000000000000",
		"o 0000000000000001 = 00020274316b657074",
		"s 800000000002 = 7b224e223a357d",
		"t 8000000000026b01d804 = 026100",
		// S2's length and literal tag, then first, flags, times, two columns and the marks.
		"t 8000000000026c010000000000000000 = 1c6c" + "8108" + "03010002" + "00140401" + "000e0fda04" + "010101000361616161" + "01801003",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func FuzzSegment(f *testing.F) {
	sample := sampleSegment()
	f.Add(sample.appendTo(nil))
	f.Fuzz(func(t *testing.T, plain []byte) {
		first, second := Segment{Rows: column.NewBatch(segmentTypes)}, Segment{Rows: column.NewBatch(segmentTypes)}
		if first.decode(plain) != nil {
			return
		}
		must(t, second.decode(first.appendTo(nil)))
		if diff := cmp.Diff(first.appendTo(nil), second.appendTo(nil)); diff != "" {
			t.Error(diff)
		}
	})
}

func TestOnlySyncedEpochsAreDelivered(t *testing.T) {
	files := vfs.NewCrashableMem()
	_, p := openPipeline(t, files, "state")
	deliver := func(p *Pipeline) (tokens string) {
		for found := true; found; {
			var err error
			found, err = p.DeliverNext(func(b Block) error { tokens += b.Token; return nil })
			must(t, err)
		}
		return tokens
	}
	must(t, p.AddBlock(Block{Token: "a"}))
	must(t, p.Commit(nil))
	if got := deliver(p); got != "" {
		t.Errorf("delivered %q before the sync", got)
	}
	must(t, p.AddBlock(Block{Token: "b"}))
	must(t, p.AddDeadLetter(DeadLetter{Record: make([]byte, maxAheadBytes)}))
	must(t, p.Sync())

	store, p := openPipeline(t, files.CrashClone(vfs.CrashCloneCfg{}), "state")
	if got := deliver(p); got != "a" {
		t.Errorf("delivered %q after the crash, want only the committed block", got)
	}
	for _, space := range []byte{outboxSpace, deadLetterSpace} {
		must(t, store.scan(p.space.with(space), nil, func(key, _ []byte) error { return fmt.Errorf("%c %x was left", space, key) }))
	}
}

func folderSize(t *testing.T, dir string) (size int64) {
	must(t, filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if info, err := entry.Info(); err == nil {
			size += info.Size()
		}
		return nil
	}))
	return size
}

func TestTrimmedLogsGiveDiskSpaceBack(t *testing.T) {
	dir := t.TempDir()
	_, p := openPipeline(t, vfs.Default, dir)
	const logs, segmentBytes, held, epochs = 8, 256 << 10, 10, 500
	rows := column.NewBatch([]column.Type{column.Of(column.Bytes)})
	noise := make([]byte, segmentBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	rows.Columns[0].AppendBytes(noise)
	task, all := p.Task(TaskID{}), []*Log{}
	for i := range uint8(logs) {
		all = append(all, task.Log(i))
	}
	for epoch := range uint64(epochs) {
		for _, log := range all {
			log.Append(Segment{First: held + epoch, Rows: rows, Times: []int64{0}, Flags: []uint8{0}})
			log.Trim(epoch)
		}
		must(t, p.Commit([]*Task{task}))
	}
	written, size := int64(logs*segmentBytes*epochs), folderSize(t, dir)
	t.Logf("wrote %d MiB, held %d MiB, and the folder has %d MiB", written>>20, logs*segmentBytes*held>>20, size>>20)
	if size > written/3 {
		t.Error("the folder grows with what was written")
	}
}

func TestFolderThatCannotBeTrustedIsRefused(t *testing.T) {
	for name, c := range map[string]struct {
		damage func(dir string) error
		want   string
	}{
		"newer":   {func(dir string) error { return os.WriteFile(filepath.Join(dir, formatFile), []byte("2\n"), 0o600) }, "newer braid"},
		"garbled": {func(dir string) error { return os.WriteFile(filepath.Join(dir, formatFile), []byte("?"), 0o600) }, "damaged"},
		"emptied": {func(dir string) error { return os.RemoveAll(filepath.Join(dir, pebbleDir)) }, "has lost its db folder"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			store, err := Open(dir)
			must(t, err)
			must(t, errors.Join(store.Close(), c.damage(dir)))
			if _, err := Open(dir); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want %q", err, c.want)
			}
		})
	}
}

func TestDropLeavesNothing(t *testing.T) {
	store, p := openPipeline(t, vfs.NewMem(), "state")
	must(t, p.AddBlock(Block{Token: "a"}))
	must(t, p.Commit(nil))
	must(t, store.DropPipeline(t.Context(), "p"))
	for _, space := range []byte{nameSpace, pipelineSpace} {
		must(t, store.scan(prefix{space}, nil, func(key, _ []byte) error { return fmt.Errorf("%c %x was left", space, key) }))
	}
}
