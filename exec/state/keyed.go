package state

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"

	"braid/exec/tuple"
	"braid/storage"
)

// Keyed is what one shard keeps of one input: values under keys that are a
// digest, or two for rows in groups. It has two layers.
//
// What was written since the last spill is in memory, and an epoch stores no more than
// what it added there, as segments of a journal. That costs a small part of what a
// stored key for each row does, and a restart reads it back.
//
// When memory runs short, all of it is spilled to keyed entries, in key order. Until
// the first spill nothing is ever read from disk.
type Keyed struct {
	journal *storage.Journal
	memory  memtable
	// spilled is set once there are entries. reader is then open from Begin to End.
	spilled bool
	reader  *storage.EntryReader
	filter  spillFilter
	// failure is from shrink, and is reported by the next Begin.
	failure error
	// floor is the key before which all have expired, or nil.
	floor []byte
}

// OpenKeyed reads a journal back. The keys of grouped rows are two digests: the group's and the row's.
func OpenKeyed(journal *storage.Journal, grouped bool) (_ *Keyed, err error) {
	k := &Keyed{journal: journal, memory: newMemtable(grouped)}
	k.spilled, err = journal.HasEntries()
	if err != nil {
		return nil, err
	}
	load := journal.Load()
	err = k.journal.Read(func(segment []byte) error {
		for len(segment) > 0 {
			key, value, rest, ok := k.memory.cutRecord(segment)
			if !ok {
				return fmt.Errorf("%w: the journal of a table", storage.ErrCorrupt)
			}
			k.memory.put(key, value)
			segment = rest
		}
		load.Fit(k.Size, false, k.Shrink)
		return k.failure
	})
	if err != nil {
		return nil, err
	}
	load.Fit(k.Size, true, k.Shrink)
	k.memory.takeUnsaved(func([]byte) {})
	return k, k.failure
}

// Begin goes before reads and writes, which may be in several runs in an epoch.
func (k *Keyed) Begin() (err error) {
	if err := cmp.Or(k.failure, k.compact()); err != nil || !k.spilled {
		return err
	}
	k.reader, err = k.journal.ReadEntries()
	return err
}

// compact writes the journal anew once most of it has been replaced. That is no part of an
// epoch, so it waits until memory holds only what has been committed.
func (k *Keyed) compact() error {
	const fewBytes = 64 << 10
	if k.memory.replaced < max(fewBytes, k.memory.written/2) || k.memory.hasUnsaved() {
		return nil
	}
	live := newMemtable(k.memory.grouped())
	for key, value := range k.memory.all {
		if (len(value) > 0 || k.spilled) && !k.hasExpired(key) {
			live.put(key, value)
		}
	}
	k.memory = live
	return k.journal.Rewrite(k.memory.takeUnsaved)
}

// End follows an epoch's reads and writes.
func (k *Keyed) End() (err error) {
	if k.reader != nil {
		err, k.reader = k.reader.Close(), nil
	}
	return err
}

// Get returns the value of a key that is in no group, or nothing. It lasts until the next get.
func (k *Keyed) Get(key []byte) ([]byte, error) {
	if value, found := k.memory.get(key); found || !k.spilled || !k.filter.mayHave(key) {
		return value, nil
	}
	value, err := k.reader.Get(key)
	if value == nil {
		k.filter.misses++
	}
	return value, err
}

// Put sets a key's value. An empty one deletes it.
func (k *Keyed) Put(key, value []byte) { k.memory.put(key, value) }

// Scan visits the rows of a group, whose bytes last until visit returns. It
// may return storage.ErrStopScan.
func (k *Keyed) Scan(group *tuple.Digest, visit func(row *tuple.Digest, value []byte) error) error {
	err := k.memory.scan(group, visit)
	if err == nil && k.spilled && k.filter.mayHave(group[:]) {
		err = k.scanSpilled(group, visit)
	}
	if err != nil && errors.Is(err, storage.ErrStopScan) {
		return nil
	}
	return err
}

func (k *Keyed) scanSpilled(group *tuple.Digest, visit func(*tuple.Digest, []byte) error) error {
	key, value, err := k.reader.First(group[:])
	if key == nil {
		k.filter.misses++
	}
	for ; key != nil && err == nil; key, value, err = k.reader.Next() {
		if len(key) != k.memory.keyLen {
			return fmt.Errorf("%w: the key of a table's row", storage.ErrCorrupt)
		}
		if _, replaced := k.memory.get(key); !replaced {
			if err := visit((*tuple.Digest)(key[len(group):]), value); err != nil {
				return err
			}
		}
	}
	return err
}

// All visits every key that has a value, between two epochs' reads and writes.
func (k *Keyed) All(visit func(key, value []byte) error) error {
	for key, value := range k.memory.all {
		if len(value) == 0 {
			continue
		} else if err := visit(key, value); err != nil {
			return err
		}
	}
	if !k.spilled {
		return nil
	}
	reader, err := k.journal.ReadEntries()
	if err != nil {
		return err
	}
	key, value, err := reader.First(nil)
	for key != nil && err == nil {
		if len(key) != k.memory.keyLen {
			err = fmt.Errorf("%w: the key of a table's row", storage.ErrCorrupt)
		} else if _, replaced := k.memory.get(key); !replaced {
			err = visit(key, value)
		}
		if err == nil {
			key, value, err = reader.Next()
		}
	}
	return errors.Join(err, reader.Close())
}

// Save adds what was put to the task's writes.
func (k *Keyed) Save() { k.memory.takeUnsaved(k.journal.Append) }

// Size implements Holder.
func (k *Keyed) Size() int { return k.memory.size() + k.filter.size() }

// Shrink spills all that is in memory, if it is over the limit.
func (k *Keyed) Shrink(limit int) {
	if k.Size() > limit && k.failure == nil {
		k.failure = k.spill(limit)
	}
}

func (k *Keyed) spill(limit int) error {
	recordOf := func(index int) []byte { return k.memory.record(uint32(index + 1)) }
	ranks := new(digestSorter).sort(len(k.memory.nodes)-1, recordOf, func(a, b int) int {
		return bytes.Compare(recordOf(a)[:k.memory.keyLen], recordOf(b)[:k.memory.keyLen])
	})
	hadEntries := k.spilled
	k.spilled = true
	err := k.journal.Spill(func(yield func(key, value []byte) bool) {
		for _, r := range ranks {
			key, value, _, _ := k.memory.cutRecord(recordOf(r.index))
			if len(value) == 0 && !hadEntries || k.hasExpired(key) {
				continue
			}
			k.filter.add(key)
			if !yield(key, value) {
				return
			}
		}
	})
	if err != nil {
		return err
	}
	k.memory = newMemtable(k.memory.grouped())
	return k.filter.fit(k.journal, k.memory.keyLen, limit)
}

// Warm brings what some keys will look up into the processor's cache, where the misses overlap.
// The keys follow each other.
func (k *Keyed) Warm(keys []byte) {
	var hashes [WarmRows]uint32
	for length := k.memory.keyLen; len(keys) > 0; {
		count := min(len(keys)/length, WarmRows)
		for i := range count {
			hashes[i], keys = hashOfPrefix(keys[:length]), keys[length:]
		}
		k.memory.warm(&k.memory.byKey, hashes[:count])
	}
}
