package storage

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"iter"

	"github.com/cockroachdb/pebble/v2"
)

// Journal is a table in two parts: keyed entries, and the changes that those do not have
// yet, as numbered segments whose bytes are the task's own. The table is the entries with
// the segments applied in order.
//
// Append is a part of an epoch. Spill and Rewrite are not: they move what has been
// committed, and leave the table the same after each write. So they write at once, in
// small batches, and a crash may come at any point.
type Journal struct {
	task              *Task
	segments, entries prefix
	// The segments have the numbers from first to next-1.
	first, next uint64
}

// Journal returns one of the task's journaled tables, which must be read before it is changed.
func (t *Task) Journal(table uint8) *Journal {
	return &Journal{task: t, segments: t.space.with(journalSpace, table, 's'), entries: t.space.with(journalSpace, table, 'e')}
}

// HasEntries reports whether anything has been spilled.
func (j *Journal) HasEntries() (found bool, err error) {
	err = j.task.store.scan(j.entries, nil, func(_, _ []byte) error {
		found = true
		return ErrStopScan
	})
	return found, err
}

// Read visits the segments in order. The visitor copies what it keeps.
func (j *Journal) Read(visit func(segment []byte) error) error {
	return j.task.store.scan(j.segments, nil, func(number, segment []byte) error {
		if len(number) != 8 {
			return fmt.Errorf("%w: the key of a journal's segment", ErrCorrupt)
		}
		n := binary.BigEndian.Uint64(number)
		if j.next == 0 {
			j.first = n
		}
		j.next = n + 1
		return visit(segment)
	})
}

// Append adds a segment to the task's writes.
func (j *Journal) Append(segment []byte) {
	j.task.note(j.task.writes.Set(j.segments.numbered(j.next), segment, nil))
	j.next++
}

// DeleteEntries adds to the task's writes the deletion of the entries from one key up to another.
func (j *Journal) DeleteEntries(from, to []byte) {
	j.task.note(j.task.writes.DeleteRange(j.entries.with(from...), j.entries.with(to...), nil))
}

// Clear adds to the task's writes the deletion of the whole table.
func (j *Journal) Clear() {
	j.task.note(j.task.writes.DeleteRange(j.entries, j.entries.end(), nil))
	j.task.note(j.task.writes.DeleteRange(j.segments, j.segments.end(), nil))
	j.first = j.next
}

// Rewrite replaces the segments by others that give the same table.
func (j *Journal) Rewrite(segments func(add func(segment []byte))) (err error) {
	first := j.next
	segments(func(segment []byte) {
		if err == nil {
			err = j.move(func(batch *pebble.Batch) error { return batch.Set(j.segments.numbered(j.next), segment, nil) })
			j.next++
		}
	})
	if err != nil {
		return err
	}
	return j.dropBefore(first)
}

// Spill writes the sum of the segments to the entries, and drops them. An empty value
// deletes its key.
func (j *Journal) Spill(entries iter.Seq2[[]byte, []byte]) (err error) {
	const batchBytes = 256 << 10
	batch := j.task.store.db.NewBatch()
	defer batch.Close()
	whole := bytes.Clone(j.entries)
	for key, value := range entries {
		whole = append(whole[:len(j.entries)], key...)
		if len(value) == 0 {
			err = batch.Delete(whole, nil)
		} else {
			err = batch.Set(whole, value, nil)
		}
		if err == nil && batch.Len() >= batchBytes {
			err = j.task.move(batch)
			batch.Reset()
		}
		if err != nil {
			return err
		}
	}
	if err := j.task.move(batch); err != nil {
		return err
	}
	return j.dropBefore(j.next)
}

func (j *Journal) dropBefore(end uint64) error {
	first := j.first
	j.first = end
	return j.move(func(batch *pebble.Batch) error {
		return batch.DeleteRange(j.segments.numbered(first), j.segments.numbered(end), nil)
	})
}

func (j *Journal) move(write func(*pebble.Batch) error) error {
	batch := j.task.store.db.NewBatch()
	defer batch.Close()
	if err := write(batch); err != nil {
		return err
	}
	return j.task.move(batch)
}

// EntryReader reads a journal's entries, as they were when it was opened. It is
// fastest where each read lies after the last. What it returns lasts until its next call.
type EntryReader struct {
	store *Store
	iter  iterator
	// prefix is that of the run, of which the first space bytes are the table's.
	prefix []byte
	space  int
}

// ReadEntries opens a reader, which must be closed.
func (j *Journal) ReadEntries() (*EntryReader, error) {
	entries := j.entries
	iter, err := j.task.store.db.NewIter(&pebble.IterOptions{LowerBound: entries, UpperBound: entries.end(), UseL6Filters: true})
	if err != nil {
		return nil, err
	}
	return &EntryReader{store: j.task.store, iter: iter, prefix: bytes.Clone(entries), space: len(entries)}, nil
}

// Get returns one key's value, or nothing. Filters spare it most reads for a missing key.
func (r *EntryReader) Get(key []byte) (value []byte, err error) {
	r.prefix = append(r.prefix[:r.space], key...)
	_, value, err = r.entry(r.iter.SeekPrefixGE(r.prefix))
	return value, err
}

// First starts the run of the entries whose keys begin with a prefix. A nil key ends it.
func (r *EntryReader) First(prefix []byte) (key, value []byte, err error) {
	r.prefix = append(r.prefix[:r.space], prefix...)
	return r.entry(r.iter.SeekGE(r.prefix))
}

// Seek starts the run of all entries from a key on.
func (r *EntryReader) Seek(from []byte) (key, value []byte, err error) {
	r.prefix = append(r.prefix[:r.space], from...)
	valid := r.iter.SeekGE(r.prefix)
	r.prefix = r.prefix[:r.space]
	return r.entry(valid)
}

// Next goes on with the run.
func (r *EntryReader) Next() (key, value []byte, err error) { return r.entry(r.iter.Next()) }

func (r *EntryReader) entry(valid bool) (key, value []byte, err error) {
	if !valid || !bytes.HasPrefix(r.iter.Key(), r.prefix) {
		return nil, nil, r.iter.Error()
	}
	value, err = r.store.valueOf(r.iter)
	return r.iter.Key()[r.space:], value, err
}

// Close releases the reader.
func (r *EntryReader) Close() error { return r.iter.Close() }
