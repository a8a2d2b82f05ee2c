package storage

import (
	"errors"
	"path"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
)

// A first start that is killed leaves folders that the next finds, and a power cut would not.
func TestStartSyncsWhatAKilledOneLeft(t *testing.T) {
	files := vfs.NewCrashableMem()
	must(t, files.MkdirAll("var/state/db", 0o755))
	_, p := openPipeline(t, files, "var/state")
	must(t, commitEntry(p, 1))
	_, p = openPipeline(t, files.CrashClone(vfs.CrashCloneCfg{}), "var/state")
	if p.Epoch() != 1 {
		t.Error("the power cut took an epoch that was synced")
	}
}

// A power cut may keep any of a folder's unsynced changes, and lose the others.
func TestMarkersChangeOneDurableStepAtATime(t *testing.T) {
	disk, steps := vfs.NewCrashableMem(), 0
	files := errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if !strings.HasPrefix(path.Base(op.Path), "marker.") || op.Kind != errorfs.OpCreate && op.Kind != errorfs.OpRemove {
			return nil
		}
		steps++
		names, err := disk.List("state/db")
		durable := disk.CrashClone(vfs.CrashCloneCfg{})
		for _, name := range names {
			if _, err := durable.Stat("state/db/" + name); err != nil && (strings.HasPrefix(name, "marker.") || strings.HasPrefix(name, "MANIFEST")) {
				t.Errorf("%s changes while %s is not durable", op.Path, name)
			}
		}
		return err
	}))
	for range 2 {
		store, err := OpenOn(files, "state")
		must(t, err)
		must(t, errors.Join(store.CreatePipeline("p", nil), store.db.pebble.Flush(), store.Close()))
	}
	if steps == 0 {
		t.Error("no marker was seen")
	}
}
