package storage

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"
)

// Adopt divides the state of one machine among all of a cluster's slots, which are empty.
// Its outbox must be empty too. The first slot gets the totals that belong to no task.
func (s *Slots) Adopt(from *Pipeline, slotOfTask func(TaskID) int, slotOfLetter func(DeadLetter) int) error {
	if from.Outbox().PendingBlocks > 0 {
		return errors.New("the outbox is not empty")
	}
	const transactionBytes = 16 << 20
	size := 0
	paced := func(bytes int, err error) error {
		size += bytes
		if size < transactionBytes || err != nil {
			return err
		}
		size = 0
		return s.commit(nil)
	}
	defer from.runFiles.close()
	for _, space := range [...]byte{summarySpace, taskSpace} {
		err := from.store.scan(from.space.with(space), nil, func(key, value []byte) error {
			if len(key) < 6 {
				return fmt.Errorf("%w: the key of a task", ErrCorrupt)
			}
			task := TaskID{binary.BigEndian.Uint16(key), binary.BigEndian.Uint32(key[2:])}
			slot := slotOfTask(task)
			if slot < 0 || slot >= len(s.all) {
				return fmt.Errorf("%w: a task belongs to no slot", ErrCorrupt)
			}
			to := s.all[slot]
			set := func(key, value []byte) error { return paced(len(key)+len(value), to.ahead.Set(key, value, nil)) }
			if rest := key[6:]; space == taskSpace && len(rest) == 3 && rest[0] == journalSpace && rest[2] == runListKey {
				return to.Task(task).Journal(rest[1]).adoptRuns(from.Task(task).Journal(rest[1]), set)
			}
			return set(to.space.with(space).with(key...), value)
		})
		if err != nil {
			return err
		}
	}

	first, letters := s.all[0], from.Letters()
	gone := letters.mark.Next - letters.mark.Count
	first.staged.Letters = letterMark{First: gone, Next: gone, Dropped: letters.mark.Dropped}
	err := letters.From(0, func(letter DeadLetter) error {
		slot := slotOfLetter(letter)
		if slot < 0 || slot >= len(s.all) {
			return fmt.Errorf("%w: dead letter %d belongs to no slot", ErrCorrupt, letter.Number)
		}
		return paced(letter.size, s.all[slot].AddDeadLetter(letter))
	})
	if err != nil {
		return err
	}
	err = from.store.scan(from.space.with(memoSpace), nil, func(key, memo []byte) error {
		return first.ahead.Set(first.space.with(memoSpace).with(key...), memo, pebble.NoSync)
	})
	for _, q := range from.queues {
		to := first.queue(q.id)
		to.staged = q.committed
		err = errors.Join(err, writeFixed(first.ahead, to.space.with(deliveredSpace), q.delivered))
	}
	if err != nil {
		return err
	}
	return s.commit(nil)
}

// adoptRuns copies the list of another journal's runs, and as keys the pages that are in its files.
func (j *Journal) adoptRuns(from *Journal, set func(key, value []byte) error) error {
	listed, err := from.readList()
	if err != nil {
		return err
	}
	for i, l := range listed {
		if l.Root == (fileSpan{}) {
			continue
		}
		file, err := openPageFile(&SortedRun{listedRun: l, journal: from})
		if err != nil {
			return err
		}
		reader, space := fileReader{file: file, inRoot: -1}, j.pebblePages(l.Number).space
		last, page, err := reader.Seek(nil)
		for ; last != nil && err == nil; last, page, err = reader.Next() {
			if err := set(space.with(last...), page); err != nil {
				return err
			}
		}
		if err != nil {
			return err
		}
		listed[i].Root = fileSpan{}
	}
	return set(j.listKey(), from.encodeList(listed))
}
