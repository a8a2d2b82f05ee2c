package storage

import (
	"errors"
	"fmt"
	"io/fs"
	"sync"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// snapshotDir is there, in the state folder, while a backup is written.
const snapshotDir = "backup.tmp"

// heldFS is the file system of the outbox and the runs. While it is held, no file is removed
// or opened to be written over, so each that a commit names stays as it was named.
type heldFS struct {
	vfs.FS
	hold sync.RWMutex
}

func (h *heldFS) OpenReadWrite(path string, category vfs.DiskWriteCategory, options ...vfs.OpenOption) (vfs.File, error) {
	h.hold.RLock()
	defer h.hold.RUnlock()
	return h.FS.OpenReadWrite(path, category, options...)
}

func (h *heldFS) Remove(path string) error {
	h.hold.RLock()
	defer h.hold.RUnlock()
	return h.FS.Remove(path)
}

func (h *heldFS) RemoveAll(path string) error {
	h.hold.RLock()
	defer h.hold.RUnlock()
	return h.FS.RemoveAll(path)
}

// Snapshot is a state folder as a crash at one moment would leave it. It is mostly hard
// links, which keep their space in use until it is closed.
type Snapshot struct {
	files vfs.FS
	dir   string
}

// Snapshot takes one, with the folders in FilesDir that are named, which the caller keeps
// in place meanwhile. Pipelines may run. A store has one snapshot at a time.
func (s *Store) Snapshot(folders []string) (*Snapshot, error) {
	snapshot := &Snapshot{s.files.FS, s.files.PathJoin(s.dir, snapshotDir)}
	err := snapshot.Close()
	if err == nil {
		err = s.checkpoint(snapshot)
	}
	for i := 0; i < len(folders) && err == nil; i++ {
		err = snapshot.add(s.dir, s.files.PathJoin(FilesDir, folders[i]), vfs.LinkOrCopy)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("taking a snapshot of %s: %w", s.dir, err), snapshot.Close())
	}
	return snapshot, nil
}

func (s *Store) checkpoint(into *Snapshot) error {
	s.files.hold.Lock()
	defer s.files.hold.Unlock()
	s.guard.copying.Store(true)
	defer s.guard.copying.Store(false)
	if err := s.db.Checkpoint(s.files.PathJoin(into.dir, pebbleDir), pebble.WithFlushedWAL()); err != nil {
		return err
	}
	// The outbox's files will be written over, so a link would not keep them.
	return errors.Join(into.add(s.dir, spoolDir, vfs.Copy), into.add(s.dir, indexDir, vfs.LinkOrCopy), into.add(s.dir, formatFile, vfs.Copy))
}

// add takes in a file or folder of the state folder, if it is there.
func (s *Snapshot) add(stateDir, name string, put func(files vfs.FS, from, to string) error) error {
	if _, err := s.files.Stat(s.files.PathJoin(stateDir, name)); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return walkFiles(s.files, stateDir, name, func(name string, _ int64) error {
		to := s.files.PathJoin(s.dir, name)
		if err := s.files.MkdirAll(s.files.PathDir(to), 0o700); err != nil {
			return err
		}
		return put(s.files, s.files.PathJoin(stateDir, name), to)
	})
}

// Close removes the snapshot.
func (s *Snapshot) Close() error {
	if _, err := s.files.Stat(s.dir); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return s.files.RemoveAll(s.dir)
}

// walkFiles visits the files at or under a name in root, by their names in root.
func walkFiles(files vfs.FS, root, name string, visit func(name string, size int64) error) error {
	path := files.PathJoin(root, name)
	info, err := files.Stat(path)
	if err != nil {
		return err
	} else if !info.IsDir() {
		return visit(name, info.Size())
	}
	children, err := files.List(path)
	for i := 0; i < len(children) && err == nil; i++ {
		err = walkFiles(files, root, files.PathJoin(name, children[i]), visit)
	}
	return err
}
