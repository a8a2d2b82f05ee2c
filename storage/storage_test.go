package storage

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/google/go-cmp/cmp"
	"github.com/zeebo/xxh3"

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

func putSample(log *Log) {
	log.Put(4, 1, func(s *Segment) []byte {
		s.Times, s.Flags, s.Sizes = append(s.Times, 10, 12, 11), append(s.Flags, 1, 0, 2), append(s.Sizes, 1, 0, 2)
		return []byte("abc")
	})
}

// TestStoredBytes pins the format. A change here needs a new FormatVersion.
func TestStoredBytes(t *testing.T) {
	store, p := openPipeline(t, vfs.NewMem(), "state")
	task, text := p.Task(TaskID{Group: 0x8000, Index: 2}), column.NewVector(column.Of(column.String))
	text.AppendBytes([]byte("a"))
	text.AppendNull()
	task.SaveSummary(struct{ N int }{5})
	task.PutEntry(AppendWord(nil, 300), AppendValue(AppendValue(nil, text, 0), text, 1))
	putSample(task.Log(1))
	task.Log(1).PutMarks(4, []uint8{0, 3})
	task.Log(1).PutList(4, 1, []byte{9})
	index, _, err := task.Log(1).OpenIndex(&IndexState{}, 4, 0)
	must(t, err)
	must(t, index.Add(4, []BlockNote{{Oldest: 10, Rows: 4, Bytes: 3}}, []IndexEntry{{Hash: 7, Time: 10, Row: 4*BlockRows + 1}}))
	must(t, p.AddBlock(Block{Token: "t0", Rows: 1, Data: []byte("sent")}))
	must(t, p.AddBlock(Block{Token: "t1", Rows: 2, Data: []byte("kept")}))
	must(t, p.AddDeadLetter(DeadLetter{Time: time.UnixMilli(1), Source: "s", Partition: 2, Offset: 3, Reason: "r", Record: []byte("x")}))
	must(t, p.Commit([]*Task{task}))
	must(t, p.Sync())
	_, err = p.Queue(0).DeliverNext(func(Block) error { return nil })
	must(t, err)

	var got []string
	must(t, store.scan(p.space, nil, func(key, value []byte) error {
		got = append(got, fmt.Sprintf("%c %x = %x", key[0], key[1:], value))
		return nil
	}))
	file, err := store.files.Open(index.runs[0].path)
	must(t, err)
	run, err := io.ReadAll(file)
	must(t, errors.Join(err, file.Close()))
	got = append(got, fmt.Sprintf("%s = %x", filepath.Base(index.runs[0].path), run))
	sum := func(section string) string {
		bytes, _ := hex.DecodeString(section)
		return section + hex.EncodeToString(binary.LittleEndian.AppendUint64(nil, xxh3.Hash(bytes)))
	}
	want := []string{
		"a  = 010000000000000001000000000000000400000000000000",
		"d 0000000000000000 = 00" + "02000406000000" + "0273" + "0272" + "01" + "0278" + "00000000",
		"h  = 0100000000000000" + "020000000000000003000000000000000800000000000000" +
			"00000000000000000100000000000000010000000000000013000000000000000000000000000000" + "0000000000000000",
		"o 0000000000000001 = 00020274316b657074",
		"s 800000000002 = 7b224e223a357d",
		"t 8000000000026b035802 = 026100",
		// The flags, each time and size, and then S2's length and literal tag before the bytes.
		"t 8000000000026c0100000000000000040001 = 03010002" + "140104000102" + "0308" + "616263",
		"t 8000000000026c0100000000000000040101 = 09",
		"t 8000000000026c010000000000000004ffff = 0003",
		// The page, the note, and the fence with the filter, each with its checksum.
		"32768.2.1.0 = " + sum("07000000010000000a00000000000000") + sum("0a000000000000000400000003000000") + sum("070000000a00000000000000"+"0000120000000001"),
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func FuzzSegment(f *testing.F) {
	f.Add([]byte("\x03\x01\x00\x02\x14\x01\x04\x00\x01\x02\x03\x08abc"))
	f.Fuzz(func(t *testing.T, encoded []byte) {
		var s Segment
		if !s.decode(encoded) {
			return
		}
		total := 0
		for _, size := range s.Sizes {
			total += size
		}
		if total != len(s.Data) || len(s.Times) != len(s.Flags) {
			t.Errorf("decoded %+v", s)
		}
	})
}

func FuzzValues(f *testing.F) {
	f.Add(int64(-1<<63), []byte("text"))
	f.Add(int64(0), make([]byte, 200))
	f.Fuzz(func(t *testing.T, word int64, data []byte) {
		types := []column.Type{column.Of(column.Bytes), column.Of(column.Int64)}
		in, out := column.NewBatch(types).Columns, column.NewBatch(types).Columns
		in[0].AppendBytes(data)
		encoded := slices.Clip(AppendWord(AppendValue(nil, in[0], 0), word))
		must(t, ReadValues(encoded, out))
		if !in[0].Equal(0, out[0], 0) || out[0].IsNull(0) || out[1].Words[0] != word {
			t.Errorf("%x gave %x and %d", encoded, out[0].Data, out[1].Words[0])
		}
		if ReadValues(encoded[:len(encoded)-1], out) == nil {
			t.Errorf("%x was read without its last byte", encoded)
		}
		_ = ReadValues(data, out) // whatever it holds, there is no panic
	})
}

func TestOnlySyncedEpochsAreDelivered(t *testing.T) {
	files := vfs.NewCrashableMem()
	_, p := openPipeline(t, files, "state")
	deliver := func(p *Pipeline) (tokens string) {
		for found := true; found; {
			var err error
			found, err = p.Queue(0).DeliverNext(func(b Block) error { tokens += b.Token; return nil })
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
	noise := make([]byte, segmentBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	task := p.Task(TaskID{})
	for epoch := range uint64(epochs) {
		for i := range uint8(logs) {
			task.Log(i).Put(held+epoch, 0, func(*Segment) []byte { return noise })
			task.Log(i).Delete(epoch, 0, segmentBytes)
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
		"newer":   {func(dir string) error { return stampFormat(vfs.Default, dir, FormatVersion+1) }, "newer braid"},
		"garbled": {func(dir string) error { return os.WriteFile(filepath.Join(dir, formatFile), []byte("?"), 0o600) }, "damaged"},
		"emptied": {func(dir string) error { return os.RemoveAll(filepath.Join(dir, pebbleDir)) }, "has lost its db folder"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			store, err := Open(dir, 0)
			must(t, err)
			must(t, errors.Join(store.Close(), c.damage(dir)))
			if _, err := Open(dir, 0); err == nil || !strings.Contains(err.Error(), c.want) {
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

func TestValueThatItsTypeCannotHoldIsDamage(t *testing.T) {
	for encoded, typ := range map[string]column.Type{
		"\x021": column.DecimalOf(9, 2), "\x03ab": column.Of(column.UUID), "\x01": column.Of(column.JSON), "\x03[[": column.ArrayOf(column.Of(column.Int32)),
		string(AppendWord(nil, 0x7ff8<<48)): column.Of(column.Float64),
	} {
		if err := ReadValues([]byte(encoded), []*column.Vector{column.NewVector(typ)}); !errors.Is(err, ErrCorrupt) {
			t.Errorf("%q as %s: %v", encoded, typ, err)
		}
	}
}
