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
// When memory runs short, all of it is spilled to a sorted run. Until the first spill
// nothing is ever read from disk.
type Keyed struct {
	journal *storage.Journal
	memory  memtable
	spilled spilledRuns
	// failure is from a spill or an expiry, and is reported by the next Begin.
	failure error
	// floor is the key before which all have expired, or nil.
	floor []byte
}

// OpenKeyed reads a journal back. The keys of grouped rows are two digests: the group's and the row's.
func OpenKeyed(journal *storage.Journal, grouped bool) (_ *Keyed, err error) {
	k := &Keyed{journal: journal, memory: newMemtable(grouped)}
	if err := k.spilled.open(journal, k.memory.keyLen); err != nil {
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
func (k *Keyed) Begin() error { return cmp.Or(k.failure, k.compact()) }

// compact writes the journal anew once most of it has been replaced. That is no part of an
// epoch, so it waits until memory holds only what has been committed.
func (k *Keyed) compact() error {
	const fewBytes = 64 << 10
	if k.memory.replaced < max(fewBytes, k.memory.written/2) || k.memory.hasUnsaved() {
		return nil
	}
	live := newMemtable(k.memory.grouped())
	for key, value := range k.memory.all {
		if (len(value) > 0 || k.HasSpilled()) && !k.hasExpired(key) {
			live.put(key, value)
		}
	}
	k.memory = live
	return k.journal.Rewrite(k.memory.takeUnsaved)
}

// End follows an epoch's reads and writes.
func (k *Keyed) End() error { return k.spilled.closeCursors() }

// Get returns the value of a key, or nothing. It lasts until the next read.
func (k *Keyed) Get(key []byte) ([]byte, error) {
	if value, found := k.memory.get(key); found || !k.HasSpilled() {
		return value, nil
	}
	return k.spilled.get(key)
}

// Put sets a key's value. An empty one deletes it.
func (k *Keyed) Put(key, value []byte) { k.memory.put(key, value) }

// Scan visits the rows of a group, whose bytes last until visit returns. It
// may return storage.ErrStopScan.
func (k *Keyed) Scan(group *tuple.Digest, visit func(row *tuple.Digest, value []byte) error) error {
	err := k.memory.scan(group, visit)
	if err == nil && k.HasSpilled() {
		err = k.scanSpilled(group, group[:], visit)
	}
	if err != nil && errors.Is(err, storage.ErrStopScan) {
		return nil
	}
	return err
}

// scanSpilled visits a group's rows from a key on.
func (k *Keyed) scanSpilled(group *tuple.Digest, from []byte, visit func(*tuple.Digest, []byte) error) error {
	return k.spilled.scan(k.spilled.all, group[:], from, func(c *runCursor) error {
		if !k.isCurrent(c) {
			return nil
		}
		return visit((*tuple.Digest)(c.key[len(group):]), c.value)
	})
}

// isCurrent reports whether a spilled record is a value that memory has not replaced.
func (k *Keyed) isCurrent(c *runCursor) bool {
	_, replaced := k.memory.get(c.key)
	return !replaced && len(c.value) > 0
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
	err := k.spilled.scan(k.spilled.all, nil, k.floor, func(c *runCursor) error {
		if !k.isCurrent(c) {
			return nil
		}
		return visit(c.key, c.value)
	})
	return errors.Join(err, k.End())
}

// Save adds what was put to the task's writes.
func (k *Keyed) Save() { k.memory.takeUnsaved(k.journal.Append) }

// Size implements Holder.
func (k *Keyed) Size() int { return k.memory.size() + k.spilled.size() }

// Shrink spills all that is in memory, if it is over the limit.
func (k *Keyed) Shrink(limit int) {
	if k.Size() > limit && k.failure == nil {
		k.failure = k.spill(limit)
	}
}

func (k *Keyed) spill(limit int) error {
	recordOf := func(index int) []byte { return k.memory.record(uint32(index + 1)) }
	ranks := new(digestSorter).sort(k.memory.keys, recordOf, func(a, b int) int {
		return bytes.Compare(recordOf(a)[:k.memory.keyLen], recordOf(b)[:k.memory.keyLen])
	})
	w := k.spilled.newWriter(int64(len(ranks)), int64(k.memory.byGroup.used), !k.HasSpilled(), limit)
	for _, r := range ranks {
		record := recordOf(r.index)
		if key, value, rest, _ := k.memory.cutRecord(record); !k.hasExpired(key) {
			w.add(record[:len(record)-len(rest)], value)
		}
	}
	written := k.memory.written
	if err := k.spilled.add(w, written); err != nil {
		return err
	}
	k.memory = newMemtable(k.memory.grouped())
	return errors.Join(k.spilled.mergeSome(written, k.floor, limit), k.spilled.fitFilters(limit), k.End())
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
