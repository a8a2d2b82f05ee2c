package storage

import (
	"encoding/binary"
	"fmt"

	"github.com/cockroachdb/pebble/v2"
)

// Journal is a table in two parts: sorted runs, and the changes that those do not have
// yet, as numbered segments whose bytes are the task's own. The table is the runs with
// the segments applied in order.
//
// Append and List are parts of an epoch. Rewrite is not: it moves what has been committed,
// and leaves the table the same after each write. So it writes at once, in small batches,
// and a crash may come at any point.
type Journal struct {
	task            *Task
	space, segments prefix
	// filePrefix begins the names of its runs' files.
	filePrefix string
	keyLen     int
	// The segments have the numbers from spilled to next-1. Those before first are also in runs
	// that are yet to be listed.
	spilled, first, next uint64
	// lastRun is the highest number that a run has had.
	lastRun uint64
}

// Journal returns one of the task's journaled tables. Its runs are opened and its segments read
// before it is changed.
func (t *Task) Journal(table uint8) *Journal {
	space := t.space.with(journalSpace, table)
	return &Journal{task: t, space: space, segments: space.with(segmentSpace), filePrefix: fmt.Sprintf("%sj%d.", taskPrefix(t.id), table)}
}

// Read visits the segments in order. The visitor copies what it keeps.
func (j *Journal) Read(visit func(segment []byte) error) error {
	return j.task.store.scan(j.segments, nil, func(number, segment []byte) error {
		if len(number) != 8 {
			return fmt.Errorf("%w: the key of a journal's segment", ErrCorrupt)
		}
		n := binary.BigEndian.Uint64(number)
		if j.next == 0 {
			j.spilled, j.first = n, n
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

// Spill says that runs now have all that the segments have. The next List drops those.
func (j *Journal) Spill() { j.first = j.next }

// Rewrite replaces the segments since the last spill by others that give the same table.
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
	old := j.first
	j.first = first
	return j.move(func(batch *pebble.Batch) error {
		return batch.DeleteRange(j.segments.numbered(old), j.segments.numbered(first), nil)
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
