package state

import (
	"bytes"
	"math"
	"slices"

	"braid/exec/tuple"
	"braid/storage"
)

// Table keeps the newest version of each key of one shard in storage, behind a
// cache. A key is written once an epoch, however often it changes. A delete is a
// version too, so that an older record from another partition cannot undo it.
type Table struct {
	*TableSummary
	store *storage.Task
	cache tableCache
	// HashOf gives the hash that callers pass with a key.
	HashOf func(key []byte) uint64
	// complete is set while the cache has every stored key, so that a miss needs
	// no read.
	complete bool
	// cursor is the key at which expiry and eviction go on.
	cursor []byte
	quota  quota
	// value is scratch space.
	value []byte
}

// TableSummary is what a table's owner stores of it.
type TableSummary struct {
	// Bytes is the size of its keys and versions.
	Bytes int64
}

// OpenTable opens the table of a task. It reads no row until one is asked for.
func OpenTable(store *storage.Task, summary *TableSummary, hashOf func([]byte) uint64) (*Table, error) {
	t := &Table{TableSummary: summary, store: store, HashOf: hashOf, complete: true}
	return t, store.Entries(nil, func(_, _ []byte) error {
		t.complete = false
		return storage.ErrStopScan
	})
}

// Clear empties a table that has just been opened.
func (t *Table) Clear() {
	t.store.DeleteEntries()
	t.Bytes, t.complete = 0, true
}

// Get returns the version of a key, which is valid until the table is shrunk.
func (t *Table) Get(key []byte, hash uint64) (Version, error) {
	if value, found := t.cache.get(key, hash); found || t.complete {
		return value, nil
	}
	value, found, err := t.store.Entry(t.value[:0], key)
	if err != nil {
		return nil, err
	} else if found && len(value) < versionHeader {
		return nil, ErrTableRow
	}
	t.value = value
	return t.cache.put(key, hash, value, false), nil
}

// Put makes a packed row its key's version and returns that, unless there is a later one.
// A record that is read again replaces its first reading, and keeps its place.
func (t *Table) Put(p *Probe, o tuple.Order, row []byte, f Flags) (Version, error) {
	old, err := t.Get(p.Key, p.Hash)
	if err != nil {
		return nil, err
	}
	v, taken := old.after(t.value[:0], o, row, f&DeletesKey != 0)
	if taken {
		t.value = v
		return t.Replace(p.Key, p.Hash, old, v), nil
	} else if v != nil {
		t.Replace(p.Key, p.Hash, old, v)
	}
	return nil, nil
}

// Replace sets a key's version, of which either may be empty, and returns the table's copy.
func (t *Table) Replace(key []byte, hash uint64, old, v Version) Version {
	if old.Exists() {
		t.Bytes -= int64(len(key) + len(old))
	}
	if v.Exists() {
		t.Bytes += int64(len(key) + len(v))
	}
	return t.cache.put(key, hash, v, true)
}

// VisitSome visits up to count of the stored keys with their latest versions. It starts
// at the cursor and moves that on. At the table's end it leaves the cursor empty.
func (t *Table) VisitSome(cursor *[]byte, count int, visit func(key []byte, hash uint64, v Version)) error {
	from := bytes.Clone(*cursor)
	*cursor = (*cursor)[:0]
	return t.store.Entries(from, func(key, value []byte) error {
		count--
		if count < 0 {
			*cursor = append(*cursor, key...)
			return storage.ErrStopScan
		}
		if len(value) < versionHeader {
			return ErrTableRow
		}
		hash := t.HashOf(key)
		if cached, found := t.cache.peek(key, hash); found {
			value = cached.value()
		} else if t.complete {
			return nil // it was cleared in this epoch
		}
		if Version(value).Exists() {
			visit(key, hash, value)
		}
		return nil
	})
}

// Forget removes versions from before a time. Each call looks at more keys than
// the epoch wrote, so that it keeps up without ever stopping for a full scan.
func (t *Table) Forget(before int64) error {
	return t.VisitSome(&t.cursor, 64+2*len(t.cache.dirty), func(key []byte, hash uint64, v Version) {
		if v.Time() < before {
			t.Replace(key, hash, v, nil)
		}
	})
}

// Evict removes a share of the table's bytes, and returns the number of keys. Nothing is
// sorted by time, so it takes the older half of one sample of keys after another.
func (t *Table) Evict(share float64) (keys int64, err error) {
	type sampled struct {
		key []byte
		v   Version
	}
	const sampleKeys = 1024
	keep := t.quota.keep(t.Bytes, share)
	defer func() { t.quota.record(keep, t.Bytes) }()
	for wraps := 0; float64(t.Bytes) > keep && wraps < 2 && err == nil; {
		var sample []sampled
		err = t.VisitSome(&t.cursor, sampleKeys, func(key []byte, _ uint64, v Version) {
			sample = append(sample, sampled{bytes.Clone(key), bytes.Clone(v)})
		})
		slices.SortFunc(sample, func(a, b sampled) int { return a.v.Order().Compare(b.v.Order()) })
		for i := 0; i < (len(sample)+1)/2 && float64(t.Bytes) > keep; i++ {
			t.Replace(sample[i].key, t.HashOf(sample[i].key), sample[i].v, nil)
			keys++
		}
		if len(t.cursor) == 0 {
			wraps++
		}
	}
	return keys, err
}

// Save adds the changed keys to the task's writes.
func (t *Table) Save() {
	t.cache.clean(func(key, value []byte) {
		if len(value) == 0 {
			t.store.DeleteEntry(key)
		} else {
			t.store.PutEntry(key, value)
		}
	})
}

// Size implements Holder.
func (t *Table) Size() int { return t.cache.size() }

// Shrink implements Holder.
func (t *Table) Shrink(limit int) {
	if t.cache.shrink(limit) {
		t.complete = false
	}
}

// Warm prefetches the cache's entries for some rows' keys.
func (t *Table) Warm(hashes []uint64, rows []int32) { t.cache.warm(hashes, rows) }

// IsFullyCached reports whether memory has every key. Of a table that has just been opened,
// it says that the table is empty.
func (t *Table) IsFullyCached() bool { return t.complete }

// UnsavedKeys lists the keys that have changed since the last save.
func (t *Table) UnsavedKeys() (keys [][]byte) {
	t.cache.visitDirty(func(key, _ []byte) { keys = append(keys, key) })
	return keys
}

// KeysWhere lists the keys whose versions meet a condition. One may be listed twice.
func (t *Table) KeysWhere(meets func(Version) bool) (keys [][]byte, err error) {
	consider := func(key []byte, _ uint64, v Version) {
		if v.Exists() && meets(v) {
			keys = append(keys, bytes.Clone(key))
		}
	}
	t.cache.visitDirty(func(key, value []byte) { consider(key, 0, value) })
	err = t.VisitSome(new([]byte), math.MaxInt, consider)
	return keys, err
}
