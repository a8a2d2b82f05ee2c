package engine

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"braid/api"
	"braid/parser"
	"braid/planner"
	"braid/storage"
)

// The files that a project sends for one source are kept in files/DIGEST in the state
// folder, and the source's Dir is sent:DIGEST. Such a folder never changes, and gets and
// loses its name in one step. So the catalog's write switches files and SQL together, and
// a crash leaves at worst a folder that nothing names.
const (
	sentFolder   = storage.FilesDir
	sentPrefix   = "sent:"
	maxSentFiles = 10_000
)

// sentDir gives the folder that a source's Dir stands for, if its files were sent.
func (c *Config) sentDir(dir string) (string, bool) {
	digest, sent := strings.CutPrefix(dir, sentPrefix)
	return filepath.Join(c.StateDir, sentFolder, digest), sent
}

// keepSent stores the files, and starts their sources' paths there.
func (e *Engine) keepSent(files []api.File, definitions []parser.Definition) error {
	bySource, size := map[string][]api.File{}, 0
	for _, file := range files {
		if hasBadPath(file) {
			return api.Errorf(api.Invalid, "a file's path must be relative, with no . or .. in it, and %q is not", file.Path)
		}
		bySource[stateName(file.Source)], size = append(bySource[stateName(file.Source)], file), size+len(file.Data)
	}
	if size > api.MaxFileBytes || len(files) > maxSentFiles {
		return api.Errorf(api.Invalid, "a project can send %d files, of %d MiB in all", maxSentFiles, api.MaxFileBytes>>20)
	}
	for _, definition := range definitions {
		source, ok := definition.(*parser.CreateSource)
		if !ok || bySource[stateName(source.Name.Text)] == nil {
			continue
		}
		dir, err := e.writeSent(bySource[stateName(source.Name.Text)])
		if err != nil {
			return fmt.Errorf("storing the files of %s: %w", source.Name.Text, err)
		}
		source.File = new(*source.File)
		source.File.Dir = dir
		delete(bySource, stateName(source.Name.Text))
	}
	for _, unclaimed := range bySource {
		return api.Errorf(api.Invalid, "the file %q is for %q, which is no source in the project's SQL", unclaimed[0].Path, unclaimed[0].Source)
	}
	return nil
}

func hasBadPath(file api.File) bool {
	return !fs.ValidPath(file.Path) || !filepath.IsLocal(file.Path) || file.Path == "." || strings.ContainsRune(file.Path, 0)
}

func (e *Engine) writeSent(files []api.File) (dir string, err error) {
	digest, taken := sortAndDigest(files), map[string]bool{}
	for _, file := range files {
		for name := file.Path; name != "."; name = filepath.Dir(name) {
			if taken[name] {
				return "", api.Errorf(api.Invalid, "the path %q is given twice", name)
			}
		}
		taken[file.Path] = true
	}
	dir = sentPrefix + digest
	final, _ := e.config.sentDir(dir)
	if err := checkSent(final); !errors.Is(err, storage.ErrCorrupt) {
		return dir, err
	} else if err := os.RemoveAll(final); err != nil {
		return "", err
	}
	parent := filepath.Dir(final)
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return "", err
	}
	staged, err := os.MkdirTemp(parent, "new-")
	for i := 0; i < len(files) && err == nil; i++ {
		path := filepath.Join(staged, files[i].Path)
		if err = os.MkdirAll(filepath.Dir(path), 0o700); err == nil {
			err = os.WriteFile(path, files[i].Data, 0o600)
		}
	}
	if err == nil {
		err = filepath.WalkDir(staged, func(path string, _ fs.DirEntry, err error) error { return errors.Join(err, syncPath(path)) })
	}
	if err == nil {
		err = errors.Join(os.Rename(staged, final), syncPath(parent), syncPath(e.config.StateDir))
	}
	return dir, err
}

func sortAndDigest(files []api.File) string {
	slices.SortFunc(files, func(a, b api.File) int { return strings.Compare(a.Path, b.Path) })
	digest := sha256.New()
	for _, file := range files {
		fmt.Fprintf(digest, "%q %d ", file.Path, len(file.Data))
		digest.Write(file.Data)
	}
	return hex.EncodeToString(digest.Sum(nil)[:16])
}

// checkSent makes sure that a folder holds what its name is the digest of.
func checkSent(dir string) error {
	files, err := readFiles(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("reading %s: %w", dir, err)
	} else if sortAndDigest(files) != filepath.Base(dir) {
		return fmt.Errorf("%w: %s no longer has the files that a project sent; braid apply sends them again", storage.ErrCorrupt, dir)
	}
	return nil
}

func readFiles(dir string) (files []api.File, _ error) {
	folder := os.DirFS(dir)
	err := fs.WalkDir(folder, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := fs.ReadFile(folder, name)
		files = append(files, api.File{Path: name, Data: data})
		return err
	})
	return files, err
}

func isSent(dir string) bool { return strings.HasPrefix(dir, sentPrefix) }

func syncPath(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// sweepSent removes the folders that the catalog does not name. The caller holds the turn.
func (e *Engine) sweepSent() {
	parent := filepath.Join(e.config.StateDir, sentFolder)
	entries, _ := os.ReadDir(parent) // there is none until a file is sent
	for _, entry := range entries {
		name := entry.Name()
		if !sweepable.MatchString(name) || slices.ContainsFunc(e.current().all(), func(o object) bool { return o.Dir == sentPrefix+name }) {
			continue
		}
		path, err := filepath.Join(parent, name), error(nil)
		if !strings.Contains(name, "-") {
			path = filepath.Join(parent, "old-"+name)
			err = errors.Join(os.RemoveAll(path), os.Rename(filepath.Join(parent, name), path))
		}
		if err = errors.Join(err, os.RemoveAll(path)); err != nil {
			e.config.Notify(api.Notice{Warning: true, Text: fmt.Sprintf("files that no source reads were not removed: %v", err)})
		}
	}
}

// sentFolders lists the folders that are in use. The caller holds the turn.
func (e *Engine) sentFolders() (names []string) {
	entries, _ := os.ReadDir(filepath.Join(e.config.StateDir, sentFolder)) // there is none until a file is sent
	for _, entry := range entries {
		if name := entry.Name(); sweepable.MatchString(name) && !strings.Contains(name, "-") {
			names = append(names, name)
		}
	}
	return names
}

// sweepable spares what is not braid's, should the state folder be shared with a person's files.
var sweepable = regexp.MustCompile(`^((old-)?[0-9a-f]{32}|new-[0-9]+)$`)

// rewrittenFile gives a reason for a reset if a sent file that is read only once has
// changed other than by growing.
func (e *Engine) rewrittenFile(old, next *planner.Plan) (reason string, err error) {
	for _, source := range next.Sources {
		i := slices.IndexFunc(old.Sources, func(s planner.Source) bool { return sameName(s.Name, source.Name) })
		if i < 0 || source.File == nil || source.File.Refresh > 0 || old.Sources[i].File == nil || old.Sources[i].File.Refresh > 0 {
			continue
		}
		before, wasSent := e.config.sentDir(old.Sources[i].File.Dir)
		after, isSent := e.config.sentDir(source.File.Dir)
		if !wasSent || !isSent || before == after {
			continue
		}
		err := fs.WalkDir(os.DirFS(before), ".", func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			was, errWas := os.ReadFile(filepath.Join(before, name))
			is, errIs := os.ReadFile(filepath.Join(after, name))
			if errors.Is(errIs, fs.ErrNotExist) {
				return nil
			} else if !bytes.HasPrefix(is, was) {
				reason = fmt.Sprintf("lines of %s that %s has read are changed", name, source.Name)
			}
			return errors.Join(errWas, errIs)
		})
		if err != nil || reason != "" {
			return reason, err
		}
	}
	return "", nil
}
