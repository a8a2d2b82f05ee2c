package storage

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"log"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/zeebo/xxh3"
)

// guard is the file system that Pebble is given, and takes its reports of damage. After a
// failed write Pebble panics, or tries a flush again forever while every commit waits. So
// the first failure halts the process, as a crash would, but with its cause.
type guard struct {
	vfs.FS
	// dir is the state folder, and db Pebble's. Other paths are a snapshot's, and may fail.
	dir, db string
	halt    func(error)
	halted  sync.Once
	// synced is nil for a scratch store.
	synced *synced
	// copying is set while Pebble copies its logs into a snapshot.
	copying atomic.Bool
}

func exit(err error) { log.Fatal(err) }

func (g *guard) stop(err error) { g.halted.Do(func() { g.halt(err) }) }

// check returns only if a write has worked.
func (g *guard) check(err error) {
	switch {
	case err == nil:
	case IsDiskFull(err):
		g.stop(diskFull(g.dir, err))
	default:
		g.stop(fmt.Errorf("cannot write to %s: %w. Mend that and run braid again, which goes on from the last commit", g.dir, err))
	}
}

func diskFull(dir string, err error) error {
	return fmt.Errorf("the disk of %s is full: %w. Nothing is lost: make room there, and run braid again", dir, err)
}

// IsDiskFull reports whether a write failed for want of space or quota.
func IsDiskFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

func (g *guard) onCorruption(info pebble.DataCorruptionInfo) {
	g.stop(damaged(g.dir, "%s cannot be read (%s)", info.Path, firstLine(info.Details)))
}

// firstLine leaves out the stack that Pebble adds to some reports.
func firstLine(report any) string {
	line, _, _ := strings.Cut(fmt.Sprint(report), "\n")
	return line
}

func (g *guard) Create(path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := g.FS.Create(path, category)
	// Pebble makes a MANIFEST, makes the marker that names it and removes the old marker, and
	// only then syncs the folder. A power cut could keep a later step and lose an earlier one.
	if name := g.PathBase(path); err == nil && g.PathDir(path) == g.db && (strings.HasPrefix(name, "MANIFEST-") || strings.HasPrefix(name, "marker.")) {
		g.check(syncFolder(g.FS, g.db))
	}
	return g.watch(path, file, err)
}

func (g *guard) ReuseForWrite(old, path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	g.forget(old)
	file, err := g.FS.ReuseForWrite(old, path, category)
	return g.watch(path, file, err)
}

func (g *guard) OpenDir(path string) (vfs.File, error) {
	folder, err := g.FS.OpenDir(path)
	if err != nil || path != g.db {
		return folder, err
	}
	return &guardedFile{File: folder, guard: g}, nil
}

func (g *guard) Remove(path string) error {
	g.forget(path)
	return g.FS.Remove(path)
}

// Open ends a log that is being copied where it was last synced. Beyond that, a reused log
// has old records, and a copy that went on to meet new ones would read as damaged.
func (g *guard) Open(path string, options ...vfs.OpenOption) (vfs.File, error) {
	file, err := g.FS.Open(path, options...)
	if name, ok := g.appended(path); ok && name&manifestBit == 0 && err == nil && g.copying.Load() {
		return cutFile{file, io.LimitReader(file, g.synced.size(name))}, nil
	}
	return file, err
}

type cutFile struct {
	vfs.File
	start io.Reader
}

func (f cutFile) Read(p []byte) (int, error) { return f.start.Read(p) }

func (g *guard) appended(path string) (appended, bool) {
	if g.synced == nil || g.PathDir(path) != g.db {
		return 0, false
	}
	return parseAppended(g.PathBase(path))
}

func (g *guard) forget(path string) {
	if name, ok := g.appended(path); ok {
		g.check(g.synced.forget(name))
	}
}

func (g *guard) watch(path string, file vfs.File, err error) (vfs.File, error) {
	if g.PathDir(path) != g.db {
		return file, err
	}
	g.check(err)
	if err != nil {
		return nil, err
	}
	guarded := &guardedFile{File: file, guard: g}
	if name, ok := g.appended(path); ok {
		guarded.name, guarded.hash = name, xxh3.New()
	} else if strings.HasSuffix(path, ".blob") || strings.HasSuffix(path, ".sst") {
		guarded.buffer = writeBuffers.Get().(*bufio.Writer)
		guarded.buffer.Reset(file)
	}
	return guarded, nil
}

// guardedFile is one that Pebble writes, from one goroutine at a time, or its folder.
type guardedFile struct {
	vfs.File
	guard *guard
	// These are set for a log or a MANIFEST.
	name appended
	size uint64
	hash *xxh3.Hasher
	// buffer is set for a table or a blob file.
	buffer *bufio.Writer
}

// writeBuffers gather Pebble's writes of a few KiB. The kernel takes large ones at a lower cost for each byte.
var writeBuffers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 256<<10) }}

func (f *guardedFile) flush() error {
	if f.buffer == nil {
		return nil
	}
	return f.buffer.Flush()
}

func (f *guardedFile) Write(p []byte) (int, error) {
	if f.hash != nil {
		f.size += uint64(len(p))
		_, _ = f.hash.Write(p)
	}
	var to io.Writer = f.File
	if f.buffer != nil {
		to = f.buffer
	}
	n, err := to.Write(p)
	f.guard.check(err)
	return n, err
}

func (f *guardedFile) Sync() error     { return f.afterSync(errors.Join(f.flush(), f.File.Sync())) }
func (f *guardedFile) SyncData() error { return f.afterSync(errors.Join(f.flush(), f.File.SyncData())) }

func (f *guardedFile) afterSync(err error) error {
	if err == nil && f.hash != nil {
		err = f.guard.synced.record(f.name, extent{f.size, f.hash.Sum64()})
	}
	f.guard.check(err)
	return err
}

func (f *guardedFile) SyncTo(length int64) (fullSync bool, err error) {
	err = f.flush()
	if err == nil {
		fullSync, err = f.File.SyncTo(length)
	}
	f.guard.check(err)
	return fullSync, err
}

func (f *guardedFile) Close() error {
	err := errors.Join(f.flush(), f.File.Close())
	if f.buffer != nil {
		writeBuffers.Put(f.buffer)
		f.buffer = nil
	}
	f.guard.check(err)
	return err
}

// logger keeps Pebble's routine chatter off the terminal.
type logger struct{ guard *guard }

func (logger) Infof(string, ...any) {}

func (logger) Errorf(format string, args ...any) {
	log.Print("state folder: ", firstLine(fmt.Sprintf(format, args...)))
}

// Fatalf must not return: Pebble would report a failed commit as a success.
func (l logger) Fatalf(format string, args ...any) {
	err := fmt.Errorf("the store in %s has failed: %s. Run braid again, which goes on from the last commit", l.guard.dir, firstLine(fmt.Sprintf(format, args...)))
	l.guard.stop(err)
	panic(err)
}
