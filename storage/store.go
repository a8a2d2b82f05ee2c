// Package storage keeps pipelines' state in Pebble: row logs, tables, dead
// letters and the outbox, all changed by one atomic commit for each epoch.
package storage

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// A state folder holds a file with its format version, Pebble's folder, spoolDir and indexDir.
const (
	formatFile = "FORMAT"
	pebbleDir  = "db"
)

// ErrCorrupt marks stored bytes that braid cannot have written.
var ErrCorrupt = errors.New("the stored state is damaged")

// ErrInUse says that another process has the state folder open.
var ErrInUse = errors.New("in use by another braid")

// Store is an open state folder. It is safe for concurrent use.
type Store struct {
	db    *pebble.DB
	files vfs.FS
	dir   string
	// scratch is set where dir is removed on Close.
	scratch bool
	durably *pebble.WriteOptions
	// readers has the tasks that hold an iterator open.
	readers sync.Map
}

// Open opens the state folder at dir, or creates it. Its buffers take about an eighth of
// memory, which is the budget of the process.
func Open(dir string, memory int) (*Store, error) { return open(vfs.Default, dir, memory) }

// OpenOn is Open on another file system, such as one that a test can crash.
func OpenOn(files vfs.FS, dir string) (*Store, error) { return open(files, dir, 1<<30) }

func open(files vfs.FS, dir string, memory int) (*Store, error) {
	stamped, err := checkFormat(files, dir)
	if err != nil {
		return nil, err
	}
	options := pebbleOptions(files, memory)
	options.ErrorIfNotExists = stamped
	db, err := pebble.Open(files.PathJoin(dir, pebbleDir), options)
	switch {
	case errors.Is(err, syscall.EAGAIN):
		return nil, fmt.Errorf("the state folder %s is %w: stop that one, or name another folder with --state", dir, ErrInUse)
	case errors.Is(err, pebble.ErrDBDoesNotExist):
		return nil, fmt.Errorf("%w: %s has lost its %s folder; restore it, or remove %[2]s to start over", ErrCorrupt, dir, pebbleDir)
	case err != nil:
		return nil, fmt.Errorf("opening the state folder %s: %w", dir, err)
	}
	if !stamped {
		if err := stampFormat(files, dir); err != nil {
			return nil, errors.Join(fmt.Errorf("creating the state folder %s: %w", dir, err), db.Close())
		}
	}
	s := &Store{db: db, files: files, dir: dir, durably: pebble.Sync}
	if err := s.sweepFiles(); err != nil {
		return nil, errors.Join(fmt.Errorf("opening the state folder %s: %w", dir, err), db.Close())
	}
	return s, nil
}

// Close releases the folder.
func (s *Store) Close() error {
	err := errors.Join(s.closeReaders(nil), s.db.Close())
	if s.scratch {
		err = errors.Join(err, os.RemoveAll(s.dir))
	}
	return err
}

func pebbleOptions(files vfs.FS, memory int) *pebble.Options {
	// Pebble takes its two memtables out of the cache's size.
	memTable := min(max(memory/20, 1<<20), 32<<20)
	options := &pebble.Options{
		FS:                    files,
		Logger:                logger{},
		FormatMajorVersion:    pebble.FormatValueSeparation,
		CacheSize:             int64(min(max(memory/32, 2<<20), 256<<20) + 2*memTable),
		MemTableSize:          uint64(memTable),
		FlushDelayDeleteRange: 10 * time.Second,
	}
	options.Levels[0].FilterPolicy = bloom.FilterPolicy(10)
	// Segments and small outbox blocks arrive compressed, and die young. In blob files
	// they are written once, and no compaction copies them.
	options.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	options.Experimental.ValueSeparationPolicy = func() pebble.ValueSeparationPolicy {
		return pebble.ValueSeparationPolicy{
			Enabled:               true,
			MinimumSize:           1 << 10,
			MaxBlobReferenceDepth: 100,
			RewriteMinimumAge:     5 * time.Minute,
			TargetGarbageRatio:    0.5,
		}
	}
	return options
}

// logger keeps Pebble's routine chatter off the terminal.
type logger struct{}

func (logger) Infof(string, ...any) {}

func (logger) Errorf(format string, args ...any) { log.Printf("state folder: "+format, args...) }

// Fatalf must not return: Pebble would report a failed commit as a success.
func (logger) Fatalf(format string, args ...any) { log.Fatalf("state folder: "+format, args...) }

// checkFormat reports whether dir has a format stamp, and refuses a newer one.
func checkFormat(files vfs.FS, dir string) (stamped bool, err error) {
	path := files.PathJoin(dir, formatFile)
	file, err := files.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, fmt.Errorf("opening the state folder %s: %w", dir, err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, 64))
	if err != nil {
		return false, fmt.Errorf("opening the state folder %s: %w", dir, err)
	}
	version, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil || version < 1 {
		return false, fmt.Errorf("%w: %s should hold a format version, but holds %q", ErrCorrupt, path, text)
	}
	if version > FormatVersion {
		return false, fmt.Errorf("the state folder %s has format %d, and this braid reads up to %d: run the newer braid that wrote it",
			dir, version, FormatVersion)
	}
	return true, nil
}

func stampFormat(files vfs.FS, dir string) error {
	path := files.PathJoin(dir, formatFile)
	file, err := files.Create(path+".new", vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(file, FormatVersion)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := files.Rename(path+".new", path); err != nil {
		return err
	}
	return syncFolder(files, dir)
}

// get appends the value under key to dst.
func (s *Store) get(dst, key []byte) (value []byte, found bool, err error) {
	stored, closer, err := s.db.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return dst, false, nil
	} else if err != nil {
		return dst, false, err
	}
	dst = append(dst, stored...)
	return dst, true, closer.Close()
}

// ErrStopScan is returned by a visitor to end a scan without an error.
var ErrStopScan = errors.New("stop the scan")

// scan visits the keys in a space from space+from on, without the prefix. The
// visitor copies what it keeps.
func (s *Store) scan(space prefix, from []byte, visit func(key, value []byte) error) error {
	bounds := pebble.IterOptions{LowerBound: space.with(from...), UpperBound: space.end()}
	return s.walk(&bounds, false, func(key, value []byte) error { return visit(key[len(space):], value) })
}

func (s *Store) walk(bounds *pebble.IterOptions, backward bool, visit func(key, value []byte) error) error {
	iter, err := s.db.NewIter(bounds)
	if err != nil {
		return err
	}
	first, next := iter.First, iter.Next
	if backward {
		first, next = iter.Last, iter.Prev
	}
	for valid := first(); valid && err == nil; valid = next() {
		var value []byte
		if value, err = iter.ValueAndErr(); err == nil {
			err = visit(iter.Key(), value)
		}
	}
	if errors.Is(err, ErrStopScan) {
		err = nil
	}
	return errors.Join(err, iter.Close())
}
