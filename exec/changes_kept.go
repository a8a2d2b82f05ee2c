package exec

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"

	"braid/storage"
)

// keptRows is what one shard keeps of one input: values under keys that are a
// digest, or two for rows in groups. It has two layers.
//
// What was written since the last spill is in memory, and an epoch stores no more than
// what it added there, as segments of a journal. That costs a small part of what a
// stored key for each row does, and a restart reads it back.
//
// When memory runs short, all of it is spilled to keyed entries, in key order. Until
// the first spill nothing is ever read from disk.
type keptRows struct {
	journal *storage.Journal
	recent  recentRows
	// spilled is set once there are entries. reader is then open from begin to end.
	spilled bool
	reader  *storage.EntryReader
	// failure is from shrink, and is reported by the next begin.
	failure error
}

func openKeptRows(journal *storage.Journal, grouped bool) (_ *keptRows, err error) {
	k := &keptRows{journal: journal, recent: newRecentRows(grouped)}
	if k.spilled, err = journal.HasEntries(); err != nil {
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
// committed.
func (k *keptRows) begin() (err error) {
	if err := cmp.Or(k.failure, k.compact()); err != nil || !k.spilled {
		return err
	}
	k.reader, err = k.journal.ReadEntries()
	return err
}

// compact writes the journal anew once most of it has been replaced.
func (k *keptRows) compact() error {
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
	if k.reader != nil {
		err, k.reader = k.reader.Close(), nil
	}
	return err
}

// get returns the value of a key that is in no group, or nothing. It lasts until the next get.
func (k *keptRows) get(key []byte) ([]byte, error) {
	if value, found := k.recent.get(key); found || !k.spilled {
		return value, nil
	}
	return k.reader.Get(key)
}

// put sets a key's value. An empty one deletes it.
func (k *keptRows) put(key, value []byte) { k.recent.put(key, value) }

// scan visits the rows of a group, whose bytes last until visit returns. It
// may return storage.ErrStopScan.
func (k *keptRows) scan(group *digest, visit func(row *digest, value []byte) error) error {
	err := k.recent.scan(group, visit)
	if err == nil && k.spilled {
		err = k.scanSpilled(group, visit)
	}
	if err != nil && errors.Is(err, storage.ErrStopScan) {
		return nil
	}
	return err
}

func (k *keptRows) scanSpilled(group *digest, visit func(*digest, []byte) error) error {
	key, value, err := k.reader.First(group[:])
	for ; key != nil && err == nil; key, value, err = k.reader.Next() {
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

func (k *keptRows) size() int { return k.recent.size() }

// shrink empties memory, if it is over the limit.
func (k *keptRows) shrink(limit int) {
	if k.size() > limit && k.failure == nil {
		k.failure = k.spill()
	}
}

func (k *keptRows) spill() error {
	recordOf := func(index int) []byte { return k.recent.record(uint32(index + 1)) }
	ranks := new(digestSorter).sort(len(k.recent.nodes)-1, recordOf, func(a, b int) int {
		return bytes.Compare(recordOf(a)[:k.recent.keyLen], recordOf(b)[:k.recent.keyLen])
	})
	hadEntries := k.spilled
	k.spilled = true
	err := k.journal.Spill(func(yield func(key, value []byte) bool) {
		for _, r := range ranks {
			key, value, _, _ := k.recent.cutRecord(recordOf(r.index))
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
