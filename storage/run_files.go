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

// runFiles keeps the files of a pipeline's runs, its indexes' and its journals'. They are not in Pebble because a page is
// read from a file in a tenth of the time, and many a read is a filter's false alarm.
//
// A file is synced before the commit that names it, and is removed once a commit that does
// not is durable. One that no commit names is removed when its index opens.
type runFiles struct {
	store *Store
	dir   string

	mu   sync.Mutex
	open map[*run]bool
	// retired has the paths that each task's next commit leaves out. A commit without that task
	// keeps its summary, which still names them. unnamed has those that a commit has left out, by its epoch.
	retired map[TaskID][]string
	unnamed map[uint64][]string
}

func (s *Store) newRunFiles(id string) *runFiles {
	return &runFiles{
		store: s, dir: s.files.PathJoin(s.dir, indexDir, id),
		open: map[*run]bool{}, retired: map[TaskID][]string{}, unnamed: map[uint64][]string{},
	}
}

// runPrefix begins the names of one log's files, which end in their numbers.
func runPrefix(task TaskID, log uint8) string { return fmt.Sprintf("%s%d.", taskPrefix(task), log) }

func taskPrefix(task TaskID) string { return fmt.Sprintf("%d.%d.", task.Group, task.Index) }

// openRun opens the file of a run, which is new unless it is synced.
func (f *runFiles) openRun(prefix string, state RunState, synced bool) (_ *run, err error) {
	files := f.store.files
	r := &run{RunState: state, path: files.PathJoin(f.dir, fmt.Sprint(prefix, state.Number)), synced: synced}
	if synced {
		r.file, err = files.Open(r.path)
		if errors.Is(err, fs.ErrNotExist) {
			err = fmt.Errorf("%w: %s is missing; restore it, or reset the pipeline", ErrCorrupt, r.path)
		}
	} else {
		err = files.MkdirAll(f.dir, 0o700)
		if err == nil {
			r.file, err = files.OpenReadWrite(r.path, vfs.WriteCategoryUnspecified)
		}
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

func (f *runFiles) retire(task TaskID, r *run) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.open, r)
	if !r.synced {
		return errors.Join(r.file.Close(), f.store.files.Remove(r.path))
	}
	f.retired[task] = append(f.retired[task], r.path)
	return r.file.Close()
}

// retireAll retires the files of a task that is not open.
func (f *runFiles) retireAll(task TaskID) error {
	names, err := listFolder(f.store.files, f.dir)
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, name := range names {
		if strings.HasPrefix(name, taskPrefix(task)) {
			f.retired[task] = append(f.retired[task], f.store.files.PathJoin(f.dir, name))
		}
	}
	return err
}

// prepare goes before the commit of an epoch that has some tasks.
func (f *runFiles) prepare(epoch uint64, tasks []*Task) (err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, task := range tasks {
		if paths := f.retired[task.id]; len(paths) > 0 && task.runFiles == f {
			f.unnamed[epoch] = append(f.unnamed[epoch], paths...)
			delete(f.retired, task.id)
		}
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
	// A task that is opened again has its last summary, which still names these.
	clear(f.retired)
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
