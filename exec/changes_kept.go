package exec

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"braid/storage"
)

// keptRows is the lasting state of one shard over tables: values under keys that are a
// digest, or two for rows in groups. It has two layers.
//
// What was written since the last spill is in memory, and an epoch stores no more than
// what it added there, as segments of a journal. That costs a small part of what a
// stored key for each row does, and a restart reads it back.
//
// When memory runs short, all of it is spilled to the task's entries, in key order. Until
// the first spill nothing is ever read from disk.
type keptRows struct {
	journal *storage.Journal
	recent  recentRows
	// spilled is set once the task has entries.
	spilled bool
	// readers are open from the first read of an epoch until its end. A scan may hold one
	// while it makes another, of the other side.
	readers [2]*storage.EntryReader
}

func openKeptRows(store *storage.Task, grouped bool) (*keptRows, error) {
	k := &keptRows{journal: store.Journal(), recent: newRecentRows(grouped)}
	err := store.Entries(nil, func(_, _ []byte) error {
		k.spilled = true
		return storage.ErrStopScan
	})
	if err != nil {
		return nil, err
	}
	err = k.journal.Read(func(segment []byte) error {
		for len(segment) > 0 {
			key, value, rest, ok := k.recent.cutRecord(segment)
			if !ok {
				return fmt.Errorf("%w: the journal of a table", storage.ErrCorrupt)
			}
			k.recent.put(key, value)
			segment = rest
		}
		return nil
	})
	k.recent.takeUnsaved(func([]byte) {})
	return k, err
}

// begin goes before an epoch's reads and writes, when memory holds only what has been
// committed. Once most of that has been replaced, it writes the journal anew.
func (k *keptRows) begin() error {
	const fewBytes = 64 << 10
	if k.recent.replaced < max(fewBytes, k.recent.written/2) {
		return nil
	}
	live := newRecentRows(k.recent.grouped())
	for key, value := range k.recent.all {
		if len(value) > 0 || k.spilled {
			live.put(key, value)
		}
	}
	k.recent = live
	return k.journal.Rewrite(k.recent.takeUnsaved)
}

// end follows an epoch's reads and writes.
func (k *keptRows) end() (err error) {
	for i, reader := range k.readers {
		if reader != nil {
			err, k.readers[i] = errors.Join(err, reader.Close()), nil
		}
	}
	return err
}

func (k *keptRows) reader(side int) (_ *storage.EntryReader, err error) {
	if k.readers[side] == nil {
		k.readers[side], err = k.journal.ReadEntries()
	}
	return k.readers[side], err
}

// get returns the value of a key that is in no group, or nothing. It lasts until the next get.
func (k *keptRows) get(key []byte) ([]byte, error) {
	if value, found := k.recent.get(key); found || !k.spilled {
		return value, nil
	}
	reader, err := k.reader(0)
	if err != nil {
		return nil, err
	}
	_, value, err := reader.First(key)
	return value, err
}

// put sets a key's value. An empty one deletes it.
func (k *keptRows) put(key, value []byte) { k.recent.put(key, value) }

// scan visits the rows of one side's group, whose bytes last until visit returns. It
// may return storage.ErrStopScan.
func (k *keptRows) scan(side int, group *digest, visit func(row *digest, value []byte) error) error {
	err := k.recent.scan(group, visit)
	if err == nil && k.spilled {
		err = k.scanSpilled(side, group, visit)
	}
	if err != nil && errors.Is(err, storage.ErrStopScan) {
		return nil
	}
	return err
}

func (k *keptRows) scanSpilled(side int, group *digest, visit func(*digest, []byte) error) error {
	reader, err := k.reader(side)
	if err != nil {
		return err
	}
	key, value, err := reader.First(group[:])
	for ; key != nil && err == nil; key, value, err = reader.Next() {
		if len(key) != k.recent.keyLen {
			return fmt.Errorf("%w: the key of a table's row", storage.ErrCorrupt)
		}
		if _, replaced := k.recent.get(key); !replaced {
			if err := visit((*digest)(key[len(group):]), value); err != nil {
				return err
			}
		}
	}
	return err
}

func (k *keptRows) save() { k.recent.takeUnsaved(k.journal.Append) }

// spill empties memory. It goes straight after a commit.
func (k *keptRows) spill() error {
	if k.recent.written == 0 {
		return nil
	}
	ranks := make([]rank, len(k.recent.nodes)-1)
	for i := range ranks {
		ranks[i] = rank{binary.BigEndian.Uint64(k.recent.record(uint32(i + 1))), i + 1}
	}
	keyOf := func(r rank) []byte { return k.recent.record(uint32(r.index))[:k.recent.keyLen] }
	slices.SortFunc(ranks, func(a, b rank) int {
		switch {
		case a.prefix < b.prefix:
			return -1
		case a.prefix > b.prefix:
			return +1
		}
		return bytes.Compare(keyOf(a), keyOf(b))
	})
	hadEntries := k.spilled
	k.spilled = true
	err := k.journal.Spill(func(yield func(key, value []byte) bool) {
		for _, r := range ranks {
			key, value, _, _ := k.recent.cutRecord(k.recent.record(uint32(r.index)))
			if (len(value) > 0 || hadEntries) && !yield(key, value) {
				return
			}
		}
	})
	if err == nil {
		k.recent = newRecentRows(k.recent.grouped())
	}
	return err
}

// tableState is what the operators over tables have in common: they gather an epoch's
// rows, and settle them against what they keep.
type tableState struct {
	*shard
	pending pendingRows
	kept    *keptRows
	// failure is from shrink, and is reported by the next settle.
	failure error
}

// settleGroups hands each group of the epoch's rows to settle.
func (s *tableState) settleGroups(settle func([]rank) error) (err error) {
	if s.failure != nil {
		return s.failure
	}
	defer s.pending.reset()
	if len(s.pending.rows) == 0 {
		return nil
	}
	defer func() { err = errors.Join(err, s.kept.end()) }()
	if err := s.kept.begin(); err != nil {
		return err
	}
	for group := range s.pending.groups {
		if err := settle(group); err != nil {
			return err
		}
	}
	return nil
}

func (s *tableState) advance([]progress) error { return nil }

func (s *tableState) save() error {
	if len(s.pending.rows) > 0 {
		return errors.New("a commit would lose changes that were not settled")
	}
	s.kept.save()
	return nil
}

func (s *tableState) size() int { return s.pending.size() + s.kept.recent.size() }

func (s *tableState) shrink(limit int) {
	if s.size() > limit && s.kept.recent.size() > limit/2 && s.failure == nil {
		s.failure = s.kept.spill()
	}
	if s.size() > limit {
		s.pending = pendingRows{}
	}
}

func (s *tableState) reportHeld(stats *StageStats) {
	stats.HeldRows += int64(len(s.pending.rows) + s.kept.recent.live)
	stats.HeldBytes += int64(s.size())
}
