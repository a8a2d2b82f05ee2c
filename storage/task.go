package storage

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"
)

// TaskID names the owner of a piece of state: a partition of a source, or a
// shard of a stage.
type TaskID struct {
	Group uint16
	Index uint32
}

// Task is one task's state: a summary, row logs and a table. Changes gather in a
// self-contained list of writes until Pipeline.Commit, and reads do not see them
// before that, or a WriteAhead. One goroutine uses a Task at a time.
type Task struct {
	// Loading, if set, bounds the memory into which its logs and journals are read back.
	Loading *Loading

	id         TaskID
	pipeline   *Pipeline
	runFiles   *runFiles
	store      *Store
	summaryKey prefix
	space      prefix
	entries    prefix
	summary    []byte
	key        []byte

	reader iterator
	writes pebble.Batch
	// err is the first failure to add to writes. The commit reports it.
	err error
	// isAhead is set from a WriteAhead until the commit, and undoRecords counts those of its undo log.
	isAhead     bool
	undoRecords uint64
}

// Task returns a task's state, which is empty if nothing was ever stored.
func (p *Pipeline) Task(id TaskID) *Task {
	space := p.space.with(taskSpace).task(id)
	return &Task{
		id:         id,
		pipeline:   p,
		runFiles:   p.runFiles,
		store:      p.store,
		summaryKey: p.space.with(summarySpace).task(id),
		space:      space,
		entries:    space.with(entrySpace),
	}
}

// Tasks lists the indexes of a group's tasks that have stored a summary.
func (p *Pipeline) Tasks(group uint16) ([]uint32, error) {
	var indexes []uint32
	space := binary.BigEndian.AppendUint16(p.space.with(summarySpace), group)
	err := p.store.scan(space, nil, func(index, _ []byte) error {
		if len(index) != 4 {
			return fmt.Errorf("%w: the key of a task", ErrCorrupt)
		}
		indexes = append(indexes, binary.BigEndian.Uint32(index))
		return nil
	})
	return indexes, err
}

// AllTasks lists the tasks of every group that have stored a summary.
func (p *Pipeline) AllTasks() ([]TaskID, error) {
	var ids []TaskID
	err := p.store.scan(p.space.with(summarySpace), nil, func(key, _ []byte) error {
		if len(key) != 6 {
			return fmt.Errorf("%w: the key of a task", ErrCorrupt)
		}
		ids = append(ids, TaskID{binary.BigEndian.Uint16(key), binary.BigEndian.Uint32(key[2:])})
		return nil
	})
	return ids, err
}

// Delete has the next commit remove all that the task has stored. None of its logs may be open.
func (t *Task) Delete() {
	t.note(t.writes.Delete(t.summaryKey, nil))
	t.note(t.writes.DeleteRange(t.space, t.space.end(), nil))
	t.note(t.runFiles.retireAll(t.id))
}

// LoadSummary reads the task's summary into a struct, and leaves that as it is
// where none was stored. A summary is small, and is stored as JSON.
func (t *Task) LoadSummary(into any) error {
	summary, found, err := t.store.get(nil, t.summaryKey)
	if !found {
		return err
	}
	if err := DecodeJSON("a task's summary", summary, into); err != nil {
		return err
	}
	t.summary = summary
	return nil
}

// HasSummary reports whether one has been loaded or saved.
func (t *Task) HasSummary() bool { return t.summary != nil }

// SaveSummary replaces the task's summary, if it has changed.
func (t *Task) SaveSummary(from any) {
	summary, err := json.Marshal(from)
	t.note(err)
	if !bytes.Equal(summary, t.summary) {
		t.summary = summary
		t.note(t.writes.Set(t.summaryKey, summary, nil))
	}
}

// Entry appends to dst the value under a key of the task's table.
func (t *Task) Entry(dst, key []byte) (value []byte, found bool, err error) {
	// Get would pass by the filters of the last level, where most of a large table is.
	iter, err := t.store.db.NewIter(&pebble.IterOptions{UseL6Filters: true})
	if err != nil {
		return dst, false, err
	}
	found = iter.SeekPrefixGE(t.entryKey(key))
	if found {
		value, err = t.store.valueOf(iter)
		dst = append(dst, value...)
	}
	return dst, found, errors.Join(err, iter.Close())
}

// PutEntry sets the value under a key.
func (t *Task) PutEntry(key, value []byte) { t.note(t.writes.Set(t.entryKey(key), value, nil)) }

// DeleteEntry removes a key.
func (t *Task) DeleteEntry(key []byte) { t.note(t.writes.Delete(t.entryKey(key), nil)) }

// DeleteEntries empties the task's table.
func (t *Task) DeleteEntries() { t.note(t.writes.DeleteRange(t.entries, t.entries.end(), nil)) }

// Entries visits the table in key order from a key on. The visitor copies what it
// keeps, and may return ErrStopScan.
func (t *Task) Entries(from []byte, visit func(key, value []byte) error) error {
	return t.store.scan(t.entries, from, visit)
}

func (t *Task) entryKey(key []byte) []byte {
	t.key = append(append(t.key[:0], t.entries...), key...)
	return t.key
}

func (t *Task) note(err error) {
	if t.err == nil {
		t.err = err
	}
}

func (t *Task) moveWrites(to *pebble.Batch) error {
	t.note(t.closeReader())
	t.endUndo()
	if t.writes.Empty() {
		return t.err
	}
	defer t.writes.Reset()
	return errors.Join(t.err, to.Apply(&t.writes, nil))
}
