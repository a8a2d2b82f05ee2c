package storage

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// indexDir is the folder, beside Pebble's, that has a folder of runs for each pipeline's id.
const indexDir = "index"

// runFiles keeps the files of a pipeline's runs. They are not in Pebble because a page is
// read from a file in a tenth of the time, and many a read is a filter's false alarm.
//
// A file is synced before the commit that names it, and is removed once a commit that does
// not is durable. One that no commit names is removed when its index opens.
type runFiles struct {
	store *Store
	dir   string

	mu   sync.Mutex
	open map[*run]bool
	// retired has the paths that the next commit leaves out, and unnamed those that a
	// commit has, by its epoch.
	retired []string
	unnamed map[uint64][]string
}

func (s *Store) newRunFiles(id string) *runFiles {
	return &runFiles{store: s, dir: s.files.PathJoin(s.dir, indexDir, id), open: map[*run]bool{}, unnamed: map[uint64][]string{}}
}

// runPrefix begins the names of one log's files, which end in their numbers.
func runPrefix(task TaskID, log uint8) string {
	return fmt.Sprintf("%d.%d.%d.", task.Group, task.Index, log)
}

// openRun opens the file of a run, which is new unless it is synced.
func (f *runFiles) openRun(prefix string, state RunState, synced bool) (_ *run, err error) {
	files := f.store.files
	r := &run{RunState: state, path: files.PathJoin(f.dir, fmt.Sprint(prefix, state.Number)), synced: synced}
	if synced {
		if r.file, err = files.Open(r.path); errors.Is(err, fs.ErrNotExist) {
			err = fmt.Errorf("%w: %s is missing; restore it, or reset the pipeline", ErrCorrupt, r.path)
		}
	} else if err = files.MkdirAll(f.dir, 0o700); err == nil {
		r.file, err = files.OpenReadWrite(r.path, vfs.WriteCategoryUnspecified)
	}
	if err != nil {
		return nil, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.open[r] = true
	return r, nil
}

// removeOthers removes a log's files, but for those of some runs.
func (f *runFiles) removeOthers(prefix string, runs []*run) error {
	names, err := listFolder(f.store.files, f.dir)
	for _, name := range names {
		path := f.store.files.PathJoin(f.dir, name)
		if strings.HasPrefix(name, prefix) && !slices.ContainsFunc(runs, func(r *run) bool { return r.path == path }) {
			err = errors.Join(err, f.store.files.Remove(path))
		}
	}
	return err
}

func (f *runFiles) retire(r *run) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.open, r)
	if !r.synced {
		return errors.Join(r.file.Close(), f.store.files.Remove(r.path))
	}
	f.retired = append(f.retired, r.path)
	return r.file.Close()
}

// prepare goes before the commit of an epoch.
func (f *runFiles) prepare(epoch uint64) (err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.retired) > 0 {
		f.unnamed[epoch], f.retired = f.retired, nil
	}
	added := false
	for r := range f.open {
		if !r.synced && f.store.durably == pebble.Sync {
			added, err = true, errors.Join(err, r.file.SyncData())
		}
		r.synced = true
	}
	if files := f.store.files; added {
		err = errors.Join(err, syncFolder(files, f.dir), syncFolder(files, files.PathDir(f.dir)), syncFolder(files, f.store.dir))
	}
	return err
}

// durable follows the sync of an epoch.
func (f *runFiles) durable(epoch uint64) (err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for since, paths := range f.unnamed {
		if since <= epoch {
			for _, path := range paths {
				err = errors.Join(err, f.store.files.Remove(path))
			}
			delete(f.unnamed, since)
		}
	}
	return err
}

func (f *runFiles) close() (err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for r := range f.open {
		err = errors.Join(err, r.file.Close())
	}
	clear(f.open)
	return err
}

// listFolder takes one that is not there to be empty.
func listFolder(files vfs.FS, dir string) ([]string, error) {
	names, err := files.List(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return names, err
}
