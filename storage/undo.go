package storage

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"
)

// An epoch may change more of a task's state than fits in memory, as when one change to a table
// fans out through several joins. The task then writes ahead of the commit:
//
//  1. What each key holds now goes into the task's undo log.
//  2. The writes are applied. Reads see them, so the task can let go of what they have.
//  3. The epoch's commit deletes the undo log.
//
// Pebble's log keeps that order. So a crash before 3 leaves an undo log that covers every write
// which survived, and opening the pipeline applies it, the newest record first. A cluster's slot
// needs none: its writes wait in the changelog's transaction, and a copy that is ahead is rebuilt.
//
// A record of the log has, for each of some keys,
//
//	len(key)[uvarint] key, less the pipeline's prefix
//	0 if it had no value, or else 1 len(value)[uvarint] value

// undoRecordBytes ends a record.
const undoRecordBytes = 256 << 10

// WriteAhead applies the task's writes before their epoch commits. They count only if it does.
func (t *Task) WriteAhead() error {
	t.note(t.closeReader())
	// Even with no writes, since keys expire without any.
	t.isAhead = t.pipeline.slot == nil && !t.store.scratch
	if t.err != nil || t.writes.Empty() {
		return t.err
	}
	defer t.writes.Reset()
	t.note(t.move(&t.writes))
	return t.err
}

// Unwritten is the size of the writes that wait for a commit or a WriteAhead.
func (t *Task) Unwritten() int { return t.writes.Len() }

// move applies writes outside a commit. Once the task is ahead, even a journal's moves have to be undone.
func (t *Task) move(batch *pebble.Batch) error {
	if t.isAhead {
		if err := t.logUndo(batch); err != nil {
			return err
		}
	}
	return t.pipeline.move(batch)
}

func (t *Task) undoSpace() prefix { return t.pipeline.space.with(undoSpace).task(t.id) }

// endUndo is step 3.
func (t *Task) endUndo() {
	if t.undoRecords > 0 {
		t.note(t.writes.DeleteRange(t.undoSpace(), t.undoSpace().end(), nil))
	}
	t.isAhead, t.undoRecords = false, 0
}

// undoWriter is step 1 for one batch.
type undoWriter struct {
	task   *Task
	iter   iterator
	record []byte
}

func (t *Task) logUndo(batch *pebble.Batch) (err error) {
	iter, err := t.store.db.NewIter(&pebble.IterOptions{LowerBound: t.space, UpperBound: t.space.end()})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, iter.Close()) }()
	w := undoWriter{task: t, iter: iter}
	for writes := batch.Reader(); ; {
		kind, key, end, more, err := writes.Next()
		switch {
		case !more:
			return errors.Join(err, w.flush())
		case kind == pebble.InternalKeyKindRangeDelete:
			for valid := iter.SeekGE(key); valid && err == nil && bytes.Compare(iter.Key(), end) < 0; valid = iter.Next() {
				err = w.add(iter.Key(), true)
			}
		default:
			// Keys come mostly in order, and a filter would have to be read whole for each.
			err = w.add(key, iter.SeekGE(key) && bytes.Equal(iter.Key(), key))
		}
		if err := errors.Join(err, iter.Error()); err != nil {
			return err
		}
	}
}

// add takes a key, at which the iterator stands if it is stored.
func (w *undoWriter) add(key []byte, stored bool) error {
	w.record = appendBytes(w.record, key[len(w.task.pipeline.space):])
	if stored {
		value, err := w.task.store.valueOf(w.iter)
		if err != nil {
			return err
		}
		w.record = appendBytes(append(w.record, 1), value)
	} else {
		w.record = append(w.record, 0)
	}
	if len(w.record) < undoRecordBytes {
		return nil
	}
	return w.flush()
}

func (w *undoWriter) flush() error {
	t, record := w.task, w.record
	if len(record) == 0 {
		return nil
	}
	w.record = record[:0]
	t.undoRecords++
	return t.store.db.Set(t.undoSpace().numbered(t.undoRecords), record, pebble.NoSync)
}

// undo takes back what an unfinished epoch wrote ahead. Each record goes in one write with its
// effect, so a crash meanwhile only leaves less to do.
func (p *Pipeline) undo() error {
	space := p.space.with(undoSpace)
	return p.store.walk(&pebble.IterOptions{LowerBound: space, UpperBound: space.end()}, true, func(number, record []byte) error {
		batch := p.store.db.NewBatch()
		defer batch.Close()
		err := batch.Delete(number, nil)
		for r := (reader{rest: record}); len(r.rest) > 0 && err == nil; {
			key := p.space.with(r.bytes()...)
			if r.uvarint() == 0 {
				err = batch.Delete(key, nil)
			} else {
				err = batch.Set(key, r.bytes(), nil)
			}
			if r.failed || !bytes.HasPrefix(key[len(p.space):], []byte{taskSpace}) {
				return fmt.Errorf("%w: a task's undo log", ErrCorrupt)
			}
		}
		if err != nil {
			return err
		}
		return p.store.db.Apply(batch, pebble.NoSync)
	})
}
