package storage

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// OpenScratch opens a store that lasts until it is closed. It is on disk so that
// tables and the outbox can exceed memory, but nothing is logged or synced.
func OpenScratch(memory int) (*Store, error) {
	sweepScratch()
	dir, err := os.MkdirTemp("", scratchPrefix)
	if err != nil {
		return nil, fmt.Errorf("creating scratch space: %w", err)
	}
	s := newStore(vfs.Default, dir, filepath.Clean(dir), exit)
	s.scratch, s.durably = true, pebble.NoSync
	options := pebbleOptions(s.guard, memory)
	options.DisableWAL = true
	s.db, err = openDatabase(s.guard.db, options)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("creating scratch space: %w", err), s.Close())
	}
	s.held = append(s.held, s.db)
	return s, nil
}

const scratchPrefix = "braid-scratch-"

// sweepScratch removes what killed processes have left. A store in use holds its lock,
// and one that is just being opened is young.
var sweepScratch = sync.OnceFunc(func() {
	entries, _ := os.ReadDir(os.TempDir()) // whatever fails here fails again, with a message
	for _, entry := range entries {
		if !entry.IsDir() || !strings.HasPrefix(entry.Name(), scratchPrefix) {
			continue
		}
		if info, err := entry.Info(); err != nil || time.Since(info.ModTime()) < time.Hour || !ownedByUser(info) {
			continue
		}
		dir := filepath.Join(os.TempDir(), entry.Name())
		if lock, err := pebble.LockDirectory(dir, vfs.Default); err == nil {
			_, _ = os.RemoveAll(dir), lock.Close()
		}
	}
})

func ownedByUser(info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && int(stat.Uid) == os.Getuid()
}
