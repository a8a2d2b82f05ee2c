package storage

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/sstable/blob"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// Pebble reports damage to a table, but not to a blob file. It panics at one that is missing
// or has a bad footer, even in a compaction's goroutine, and only returns a bad block's error.

// checkBlobs makes sure that the blob files are there, without starting a compaction.
func (s *Store) checkBlobs(lock *pebble.Lock) error {
	options := pebbleOptions(s.guard, 0)
	options.FS, options.Lock, options.ReadOnly = withoutLogs{s.files.FS}, lock, true
	db, err := pebble.Open(s.guard.db, options)
	if err != nil {
		return s.blame(err)
	}
	for file := range db.DebugCurrentVersion().BlobFiles.All() {
		path := s.files.PathJoin(s.guard.db, file.Physical.FileNum.String()+".blob")
		_, err = s.files.Stat(path)
		if errors.Is(err, fs.ErrNotExist) {
			err = damaged(s.dir, "%s is missing", path)
		}
		if err != nil {
			break
		}
	}
	return errors.Join(err, db.Close())
}

// withoutLogs spares Pebble their replay.
type withoutLogs struct{ vfs.FS }

func (w withoutLogs) List(dir string) ([]string, error) {
	names, err := w.FS.List(dir)
	return slices.DeleteFunc(names, func(name string) bool { return strings.HasSuffix(name, ".log") }), err
}

// blobGuard looks at each blob file before Pebble does.
type blobGuard struct{ *guard }

func (g blobGuard) Open(path string, options ...vfs.OpenOption) (vfs.File, error) {
	if strings.HasSuffix(path, ".blob") {
		if err := readFooter(g.FS, path); errors.Is(err, fs.ErrNotExist) || pebble.IsCorruptionError(err) {
			g.onCorruption(pebble.DataCorruptionInfo{Path: path, Details: err})
		}
	}
	return g.guard.Open(path, options...)
}

func readFooter(files vfs.FS, path string) error {
	file, err := files.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	readable, err := sstable.NewSimpleReadable(file)
	if err == nil {
		_, err = blob.NewFileReader(context.Background(), readable, blob.FileReaderOptions{})
	}
	return err
}

// checkRead halts at a bad block, and passes on any other error.
func (g *guard) checkRead(err error) error {
	if err != nil && pebble.IsCorruptionError(err) {
		g.onCorruption(pebble.DataCorruptionInfo{Path: "a file in " + g.db, Details: err})
	}
	return err
}

func (g *guard) onBackgroundError(err error) { logger{}.Errorf("%v", g.checkRead(err)) }

// valueOf is an iterator's ValueAndErr.
func (s *Store) valueOf(iter iterator) ([]byte, error) {
	value, err := iter.ValueAndErr()
	return value, s.guard.checkRead(err)
}
