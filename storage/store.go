// Package storage keeps pipelines' state in Pebble: row logs, tables, dead
// letters and the outbox, all changed by one atomic commit for each epoch.
package storage

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// Store is an open state folder. It is safe for concurrent use.
type Store struct {
	db    *database
	guard *guard
	files *heldFS
	dir   string
	// held is what Close closes, the last first.
	held []io.Closer
	// scratch is set where dir is removed on Close.
	scratch bool
	durably *pebble.WriteOptions
	// readers has the tasks that hold an iterator open.
	readers sync.Map
	// format is what the folder is stamped with, and migrating guards it.
	format    int
	migrating sync.Mutex
}

// Open opens the state folder at dir, or creates it. Its buffers take about an eighth of
// memory, which is the budget of the process. Damage that Pebble finds later, or a write
// of Pebble's that fails, ends the process with status 1.
func Open(dir string, memory int) (*Store, error) { return open(vfs.Default, dir, memory, exit) }

// OpenOn is Open on another file system, such as one that a test can crash.
func OpenOn(files vfs.FS, dir string) (*Store, error) { return OpenHalting(files, dir, exit) }

// OpenHalting is OpenOn that calls halt, once, instead of ending the process. If halt
// returns, Pebble meets the failure itself.
func OpenHalting(files vfs.FS, dir string, halt func(error)) (*Store, error) {
	return open(files, dir, 1<<30, halt)
}

func newStore(files vfs.FS, dir, db string, halt func(error)) *Store {
	return &Store{guard: &guard{FS: files, dir: dir, db: db, halt: halt}, files: &heldFS{FS: files}, dir: dir, durably: pebble.Sync, format: FormatVersion}
}

func open(files vfs.FS, dir string, memory int, halt func(error)) (*Store, error) {
	s := newStore(files, dir, files.PathJoin(dir, pebbleDir), halt)
	format, err := checkFormat(files, dir)
	if err != nil {
		return nil, err
	}
	switch err = s.open(format != 0, memory); {
	case err == nil:
		return s, nil
	case errors.Is(err, syscall.EAGAIN):
		err = fmt.Errorf("the state folder %s is %w: stop that one, or name another folder with --state", dir, ErrInUse)
	case IsDiskFull(err):
		err = diskFull(dir, err)
	case !errors.Is(err, ErrCorrupt):
		err = fmt.Errorf("opening the state folder %s: %w", dir, err)
	}
	return nil, errors.Join(err, s.Close())
}

// open lets Pebble in only when its files are known to be whole, since it removes
// whatever it finds no use for.
func (s *Store) open(stamped bool, memory int) error {
	files, db := s.files.FS, s.guard.db
	if _, err := files.Stat(db); stamped && errors.Is(err, fs.ErrNotExist) {
		return damaged(s.dir, "%s has lost its %s folder", s.dir, pebbleDir)
	}
	if err := makeFolder(files, db); err != nil {
		return err
	}
	lock, err := lockFolder(files, db)
	if err != nil {
		return err
	}
	s.held = append(s.held, lock)
	// Until it was locked, another braid may have upgraded it.
	if stamped {
		s.format, err = checkFormat(files, s.dir)
		if err != nil {
			return err
		}
	}

	found, err := pebble.Peek(db, files)
	if err != nil {
		return s.blame(err)
	} else if !found.Exists && (stamped || hasTables(files, db)) {
		return damaged(s.dir, "%s has lost the marker file that names its MANIFEST", db)
	}
	s.guard.synced, err = openSynced(files, s.dir, files.PathBase(found.ManifestFilename))
	if err != nil {
		return err
	}
	s.held = append(s.held, s.guard.synced.file)

	if hasTables(files, db) {
		if err := s.checkBlobs(lock.pebble); err != nil {
			return err
		}
	}
	options := pebbleOptions(s.guard, memory)
	options.Lock = lock.pebble
	s.db, err = openDatabase(db, options)
	if err != nil {
		return s.blame(err)
	}
	s.held = append(s.held, s.db)
	if !stamped {
		if err := s.stampNew(); err != nil {
			return err
		}
	}
	if err := s.migrateToRead(migrations); err != nil {
		return err
	}
	return errors.Join(s.sweepFiles(), (&Snapshot{files, files.PathJoin(s.dir, snapshotDir)}).Close())
}

func hasTables(files vfs.FS, db string) bool {
	names, _ := files.List(db) // Peek has just listed it
	return slices.ContainsFunc(names, func(name string) bool { return strings.HasSuffix(name, ".sst") })
}

// blame takes for damage whatever Pebble refuses that is not the system's doing.
func (s *Store) blame(err error) error {
	if _, system := errors.AsType[syscall.Errno](err); system && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return damaged(s.dir, "Pebble cannot open %s (%s)", s.guard.db, firstLine(err))
}

// stampNew stamps a folder that holds nothing yet. One that does has lost its stamp.
func (s *Store) stampNew() error {
	err := s.walk(nil, false, func(_, _ []byte) error { return lostFormat(s.files.PathJoin(s.dir, formatFile), "is missing") })
	if err != nil {
		return err
	}
	return stampFormat(s.files, s.dir, FormatVersion)
}

// Close releases the folder.
func (s *Store) Close() error {
	err := s.closeReaders(nil)
	for _, held := range slices.Backward(s.held) {
		err = errors.Join(err, held.Close())
	}
	if s.scratch {
		err = errors.Join(err, os.RemoveAll(s.dir))
	}
	return err
}

func pebbleOptions(files *guard, memory int) *pebble.Options {
	// Pebble takes its two memtables out of the cache's size.
	memTable := min(max(memory/20, 1<<20), 32<<20)
	options := &pebble.Options{
		FS:                    blobGuard{files},
		Logger:                logger{files},
		EventListener:         &pebble.EventListener{DataCorruption: files.onCorruption, BackgroundError: files.onBackgroundError},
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

// get appends the value under key to dst.
func (s *Store) get(dst, key []byte) (value []byte, found bool, err error) {
	value, found, err = s.db.get(dst, key)
	return value, found, s.guard.checkRead(err)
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
		value, err = s.valueOf(iter)
		if err == nil {
			err = visit(iter.Key(), value)
		}
	}
	if errors.Is(err, ErrStopScan) {
		err = nil
	}
	return errors.Join(err, iter.Close())
}

// readFixed reads a struct of numbers, and leaves it as it is where none was stored.
func (s *Store) readFixed(key []byte, into any) error {
	value, found, err := s.get(nil, key)
	if !found {
		return err
	}
	if n, err := binary.Decode(value, binary.LittleEndian, into); err != nil || n != len(value) {
		return fmt.Errorf("%w: the pipeline's record %q", ErrCorrupt, key[len(key)-1])
	}
	return nil
}

// closeReaders is for those that no commit has closed, in a space of keys that is not in use.
func (s *Store) closeReaders(space prefix) (err error) {
	for task := range s.readers.Range {
		if task := task.(*Task); bytes.HasPrefix(task.space, space) {
			err = errors.Join(err, task.closeReader())
		}
	}
	return err
}
