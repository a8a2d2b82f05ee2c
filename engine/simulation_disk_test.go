package engine

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
)

// mount gives a process the disk, on which its fate may strike before any operation.
func (p *process) mount() vfs.FS {
	var files vfs.FS = p.files
	if p.broken == brokenSync {
		files = unsyncedLogs{files}
	}
	return errorfs.Wrap(files, errorfs.InjectorFunc(p.beforeOperation))
}

func (p *process) beforeOperation(op errorfs.Op) error {
	at, event, errno := placeOf(op.Path), "failed write", syscall.EIO
	reads := op.Kind.ReadOrWrite() == errorfs.OpIsRead
	switch op.Kind {
	case errorfs.OpGetDiskUsage, errorfs.OpFilePreallocate:
		return nil // both are only advice
	case errorfs.OpFileSync, errorfs.OpFileSyncData, errorfs.OpFileSyncTo:
		event = "failed sync"
	case errorfs.OpCreate, errorfs.OpMkdirAll, errorfs.OpFileWrite, errorfs.OpFileWriteAt:
		event, errno = "no space", syscall.ENOSPC
	default:
		if reads {
			event = "failed read"
		}
	}
	// braid exits on a failed write of Pebble's, as TestDiskThatFillsAtOnceHalts shows, and a
	// sync opens the folder. An Open that fails at its last listing leaves a compaction to panic.
	fatal := (!reads || op.Kind == errorfs.OpOpenDir || op.Kind == errorfs.OpList) && (at == inLog || at == inTables || at == inManifest)

	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.pass(at, fatal, op.Path); !errors.Is(err, errInjected) {
		return nil
	}
	p.record("disk: "+event, "")
	return fmt.Errorf("%w: %s: %w", errInjected, op.Path, errno)
}

func placeOf(name string) place {
	switch extension := path.Ext(name); {
	case strings.HasPrefix(name, "state/outbox/"):
		return inOutbox
	case strings.HasPrefix(name, "state/index/"):
		return inIndex
	case !strings.HasPrefix(name, "state/db") && name != "state/SYNCED":
		return inFolder
	case extension == ".log":
		return inLog
	case extension == ".sst" || extension == ".blob":
		return inTables
	}
	return inManifest
}

// aftermath gives the disk as a crash leaves it. CrashClone alone would not do: it draws its
// chances in the order of a map, and what it keeps is synced, which after a kill it is not.
func aftermath(files *vfs.MemFS, b blow, seed uint64) *vfs.MemFS {
	left := files.CrashClone(vfs.CrashCloneCfg{})
	if b == powerCut {
		return left
	}
	syncFolders(files, "")
	c := crash{
		left: left, synced: files.CrashClone(vfs.CrashCloneCfg{}), seed: seed, keptPercent: 100,
		written: files.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 100, RNG: chancesOf(seed)}),
	}
	if b == tornPowerCut {
		c.keptPercent, c.rebooted = pick(chancesOf(seed), 20, 50, 90), true
	}
	c.keep("")
	return left
}

// crash adds some of what was not synced to what was.
type crash struct {
	// synced and written both have every file, the first with only its synced bytes.
	left, synced, written *vfs.MemFS
	seed                  uint64
	keptPercent           int
	rebooted              bool
}

// pipelineID is random, so it must have no say in a file's chances.
var pipelineID = regexp.MustCompile(`[0-9a-f]{16}`)

func (c *crash) keep(folder string) {
	before, after := sure(c.left.List(folder)), sure(c.synced.List(folder))
	for _, base := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(before, after)))) {
		name := path.Join(folder, base)
		random := chancesOf(c.seed, pipelineID.ReplaceAllString(name, ""))
		kept := func() bool { return random.IntN(100) < c.keptPercent }
		switch existed, exists, changeKept := slices.Contains(before, base), slices.Contains(after, base), kept(); {
		case !exists && changeKept:
			certain(c.left.RemoveAll(name))
		case !exists, !existed && !changeKept:
		case sure(c.synced.Stat(name)).IsDir():
			certain(c.left.MkdirAll(name, 0o755))
			c.keep(name)
		case existed && bytes.Equal(contents(c.left, name), contents(c.synced, name)):
			c.keepPages(name, kept)
		case changeKept:
			file := sure(c.left.Create(name, vfs.WriteCategoryUnspecified))
			sure(file.Write(contents(c.synced, name)))
			certain(errors.Join(file.Sync(), file.Close()))
			c.keepPages(name, kept)
		}
	}
	if c.rebooted {
		syncFolder(c.left, folder)
	}
}

func (c *crash) keepPages(name string, kept func() bool) {
	const pageSize = 4096
	written := contents(c.written, name)
	if bytes.Equal(written, contents(c.synced, name)) {
		return
	}
	file := sure(c.left.OpenReadWrite(name, vfs.WriteCategoryUnspecified))
	for at := 0; at < len(written); at += pageSize {
		if kept() {
			sure(file.WriteAt(written[at:min(at+pageSize, len(written))], int64(at)))
		}
	}
	if c.rebooted {
		certain(file.Sync())
	}
	certain(file.Close())
}

// contents is nil for a file that another goroutine has just removed.
func contents(files vfs.FS, name string) []byte {
	file, err := files.Open(name)
	if err != nil {
		return nil
	}
	defer file.Close()
	data := make([]byte, sure(file.Stat()).Size())
	sure(io.ReadFull(file, data))
	return data
}

func syncFolders(files vfs.FS, folder string) {
	syncFolder(files, folder)
	for _, base := range sure(files.List(folder)) {
		if info, err := files.Stat(path.Join(folder, base)); err == nil && info.IsDir() {
			syncFolders(files, path.Join(folder, base))
		}
	}
}

func syncFolder(files vfs.FS, folder string) {
	opened := sure(files.OpenDir(folder))
	certain(errors.Join(opened.Sync(), opened.Close()))
}

// certain and sure are for operations on memory, which only a fault in the test can fail.
func certain(err error) {
	if err != nil {
		panic(err)
	}
}

func sure[T any](value T, err error) T {
	certain(err)
	return value
}

// unsyncedLogs is a disk that ignores the syncs of Pebble's log.
type unsyncedLogs struct{ vfs.FS }

func (u unsyncedLogs) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := u.FS.Create(name, category)
	if err == nil && placeOf(name) == inLog {
		file = unsyncedFile{file}
	}
	return file, err
}

type unsyncedFile struct{ vfs.File }

func (unsyncedFile) Sync() error { return nil }

func (unsyncedFile) SyncData() error { return nil }
