package storage

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
)

// commitEntry makes an epoch durable whose one entry has the epoch's number as its key.
func commitEntry(p *Pipeline, size int) error {
	task := p.Task(TaskID{})
	task.PutEntry(prefix{}.numbered(p.Epoch()), make([]byte, size))
	return errors.Join(p.Commit([]*Task{task}), p.Sync())
}

func countEntries(t *testing.T, p *Pipeline) (count uint64) {
	t.Helper()
	must(t, p.Task(TaskID{}).Entries(nil, func(_, _ []byte) error {
		count++
		return nil
	}))
	return count
}

// writeFolder leaves epochs in tables, and more in the log. It returns the newest file of a pattern.
func writeFolder(t *testing.T, pattern string) (dir, newest string) {
	dir = t.TempDir()
	store, err := Open(dir, 0)
	must(t, err)
	must(t, store.CreatePipeline("p", nil))
	p, err := store.OpenPipeline("p")
	must(t, err)
	for range 2 {
		must(t, errors.Join(store.db.pebble.Flush(), commitEntry(p, 100), commitEntry(p, 100)))
	}
	must(t, store.Close())
	paths, err := filepath.Glob(filepath.Join(dir, pattern))
	must(t, err)
	return dir, slices.Max(paths)
}

func contentsOf(t *testing.T, dir string) map[string]string {
	contents := map[string]string{}
	must(t, walkFiles(vfs.Default, dir, "", func(name string, _ int64) error {
		content, err := os.ReadFile(filepath.Join(dir, name))
		contents[name] = string(content)
		return err
	}))
	return contents
}

// Pebble would take each of these for the clean end of a file.
func TestLostEndOfALogIsRefusedAndNothingIsTouched(t *testing.T) {
	harms := map[string]func(path string, content []byte) error{
		"removed": func(path string, _ []byte) error { return os.Remove(path) },
		"emptied": func(path string, _ []byte) error { return os.Truncate(path, 0) },
		"cut":     func(path string, content []byte) error { return os.Truncate(path, int64(len(content)/4)) },
		"flipped": func(path string, content []byte) error {
			content[len(content)/4] ^= 1
			return os.WriteFile(path, content, 0o600)
		},
	}
	for _, pattern := range []string{"db/*.log", "db/MANIFEST-*"} {
		for name, harm := range harms {
			t.Run(pattern+" "+name, func(t *testing.T) {
				dir, path := writeFolder(t, pattern)
				content, err := os.ReadFile(path)
				must(t, errors.Join(err, harm(path, slices.Clone(content))))
				before := contentsOf(t, dir)
				if _, err := Open(dir, 0); !errors.Is(err, ErrCorrupt) || !strings.Contains(err.Error(), path) {
					t.Fatalf("got %v", err)
				} else if !maps.Equal(contentsOf(t, dir), before) {
					t.Fatal("the folder was changed")
				}
				must(t, os.WriteFile(path, content, 0o600))
				if _, p := openPipeline(t, vfs.Default, dir); countEntries(t, p) != 4 {
					t.Fatalf("got %d entries", countEntries(t, p))
				}
			})
		}
	}
}

func TestMissingFormatIsNotGuessed(t *testing.T) {
	dir, path := writeFolder(t, formatFile)
	must(t, os.Remove(path))
	if _, err := Open(dir, 0); !errors.Is(err, ErrCorrupt) || !strings.Contains(err.Error(), fmt.Sprint("write the number ", FormatVersion)) {
		t.Fatalf("got %v", err)
	}
	must(t, os.RemoveAll(filepath.Join(dir, pebbleDir)))
	if _, err := Open(dir, 0); !errors.Is(err, ErrCorrupt) {
		t.Fatalf("with no db either, got %v", err)
	}
}

func TestFolderStaysLockedWithoutItsLockFile(t *testing.T) {
	dir := t.TempDir()
	openPipeline(t, vfs.Default, dir)
	must(t, os.Remove(filepath.Join(dir, pebbleDir, "LOCK")))
	if _, err := Open(dir+"/.", 0); !errors.Is(err, ErrInUse) {
		t.Fatalf("got %v", err)
	}
}

// A disk that is full from some write on halts the store, wherever Pebble meets it. What a
// power cut then leaves must open, with every epoch that was synced.
func TestDiskThatFillsAtOnceHalts(t *testing.T) {
	for _, writes := range []int64{0, 1, 2, 3, 5, 8, 13, 21, 34, 55, 89, 144, 233, 377, 610, 987} {
		t.Run(fmt.Sprint(writes), func(t *testing.T) {
			var left, synced atomic.Int64
			disk, ended := vfs.NewCrashableMem(), make(chan error, 2)
			left.Store(writes)
			files := errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
				if op.Kind.ReadOrWrite() == errorfs.OpIsWrite && left.Add(-1) < 0 {
					return &os.PathError{Op: "write", Path: op.Path, Err: syscall.ENOSPC}
				}
				return nil
			}))
			go func() {
				store, err := open(files, "state", 0, func(err error) {
					ended <- err
					select {}
				})
				var p *Pipeline
				if err == nil {
					err = store.CreatePipeline("p", nil)
				}
				if err == nil {
					p, err = store.OpenPipeline("p")
				}
				for err == nil {
					synced.Store(int64(p.Epoch()))
					err = commitEntry(p, 40<<10)
				}
				ended <- err
			}()
			if err := <-ended; !IsDiskFull(err) || !strings.Contains(err.Error(), "the disk of state is full") {
				t.Fatalf("got %v", err)
			}
			want := uint64(synced.Load())
			_, p := openPipeline(t, disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 50, RNG: rand.New(rand.NewPCG(uint64(writes), 0))}), "state")
			if p.Epoch() < want || countEntries(t, p) != p.Epoch() {
				t.Fatalf("got epoch %d with %d entries, after %d were synced", p.Epoch(), countEntries(t, p), want)
			}
		})
	}
}
