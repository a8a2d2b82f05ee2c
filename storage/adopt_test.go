package storage

import (
	"errors"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func TestAdoptRefusesWhatBelongsToNoSlot(t *testing.T) {
	store, p := openPipeline(t, vfs.NewMem(), "state")
	task := p.Task(TaskID{})
	task.SaveSummary(1)
	must(t, errors.Join(p.AddDeadLetter(DeadLetter{}), p.Commit([]*Task{task})))
	replica, err := store.Replica("0123456789abcdef", 0)
	must(t, err)
	slots, err := OpenSlots([]*Replica{replica}, nil)
	must(t, err)
	defer slots.Close()
	for _, of := range [][2]int{{-1, 0}, {1, 0}, {0, -1}, {0, 1}} {
		if err := slots.Adopt(p, func(TaskID) int { return of[0] }, func(DeadLetter) int { return of[1] }); !errors.Is(err, ErrCorrupt) {
			t.Errorf("with the slots %v: %v", of, err)
		}
	}
}
