package exec

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"

	"braid/storage"
)

// table keeps the newest version of each key of one shard in storage, behind a
// cache. A key is written once an epoch, however often it changes. A delete is a
// version too, so that an older record from another partition cannot undo it.
type table struct {
	*tableSummary
	store *storage.Task
	cache tableCache
	// hashOf gives the hash that callers pass with a key.
	hashOf func(key []byte) uint64
	// complete is set while the cache has every stored key, so that a miss needs
	// no read.
	complete bool
	// cursor is the key at which the next visit goes on.
	cursor []byte
	quota  quota
	// value is scratch space.
	value []byte
}

// tableSummary is what a table's owner stores of it.
type tableSummary struct {
	// Bytes is the size of its keys and versions.
	Bytes int64
}

// version is a table's stored value, or empty for a key that has none:
//
//	time[8] origin[8] offset[8]    little-endian
//	deleted[1]
//	unless deleted, the row
type version []byte

const versionHeader = 25

var errTableRow = fmt.Errorf("%w: a table's row", storage.ErrCorrupt)

func (v version) exists() bool { return len(v) > 0 }

func (v version) deleted() bool { return v[versionHeader-1] == 1 }

func (v version) word(i int) int64 { return int64(binary.LittleEndian.Uint64(v[8*i:])) }

func (v version) time() int64 { return v.word(0) }

func (v version) order() order { return order{time: v.word(0), origin: v.word(1), offset: v.word(2)} }

func (v version) row() packedRow { return packedRow{v[versionHeader:], v.time()} }

func appendVersion(dst []byte, o order, row []byte, deleted bool) version {
	for _, word := range [...]int64{o.time, o.origin, o.offset} {
		dst = binary.LittleEndian.AppendUint64(dst, uint64(word))
	}
	if deleted {
		return append(dst, 1)
	}
	return append(append(dst, 0), row...)
}

func openTable(store *storage.Task, summary *tableSummary, hashOf func([]byte) uint64) (*table, error) {
	t := &table{tableSummary: summary, store: store, hashOf: hashOf, cache: newTableCache(), complete: true}
	return t, store.Entries(nil, func(_, _ []byte) error {
		t.complete = false
		return storage.ErrStopScan
	})
}

// clear empties a table that has just been opened.
func (t *table) clear() {
	t.store.DeleteEntries()
	t.Bytes, t.complete = 0, true
}

// get returns the version of a key, which is valid until the table is shrunk.
func (t *table) get(key []byte, hash uint64) (version, error) {
	if value, found := t.cache.get(key, hash); found || t.complete {
		return value, nil
	}
	value, found, err := t.store.Entry(t.value[:0], key)
	if err != nil {
		return nil, err
	} else if found && len(value) < versionHeader {
		return nil, errTableRow
	}
	t.value = value
	return t.cache.put(key, hash, value, false), nil
}

// put makes a packed row its key's version and returns that, unless there is a later one.
// A record that is read again replaces its first reading, and keeps its place.
func (t *table) put(p *probe, o order, row []byte, f flags) (version, error) {
	old, err := t.get(p.key, p.hash)
	switch {
	case err != nil:
		return nil, err
	case old.exists() && o.sameRecord(old.order()):
		o.time = max(o.time, old.time())
	case old.exists() && !o.after(old.order()):
		return nil, nil
	}
	t.value = appendVersion(t.value[:0], o, row, f&deletesKey != 0)
	return t.replace(p.key, p.hash, old, t.value), nil
}

// replace sets a key's version, of which either may be empty, and returns the table's copy.
func (t *table) replace(key []byte, hash uint64, old, v version) version {
	if old.exists() {
		t.Bytes -= int64(len(key) + len(old))
	}
	if v.exists() {
		t.Bytes += int64(len(key) + len(v))
	}
	return t.cache.put(key, hash, v, true)
}

// visitSome visits up to count of the stored keys with their latest versions. It goes on
// where it last stopped, and ends at the table's end.
func (t *table) visitSome(count int, visit func(key []byte, hash uint64, v version)) error {
	from := bytes.Clone(t.cursor)
	t.cursor = t.cursor[:0]
	return t.store.Entries(from, func(key, value []byte) error {
		if count--; count < 0 {
			t.cursor = append(t.cursor, key...)
			return storage.ErrStopScan
		}
		if len(value) < versionHeader {
			return errTableRow
		}
		hash := t.hashOf(key)
		if cached, found := t.cache.peek(key, hash); found {
			value = cached.value()
		} else if t.complete {
			return nil // it was cleared in this epoch
		}
		if version(value).exists() {
			visit(key, hash, value)
		}
		return nil
	})
}

// forget removes versions from before a time. Each call looks at more keys than
// the epoch wrote, so that it keeps up without ever stopping for a full scan.
func (t *table) forget(before int64) error {
	return t.visitSome(64+2*len(t.cache.dirty), func(key []byte, hash uint64, v version) {
		if v.time() < before {
			t.replace(key, hash, v, nil)
		}
	})
}

// evict removes a share of the table's bytes, and returns the number of keys. Nothing is
// sorted by time, so it takes the older half of one sample of keys after another.
func (t *table) evict(share float64) (keys int64, err error) {
	type sampled struct {
		key []byte
		v   version
	}
	const sampleKeys = 1024
	keep := t.quota.keep(t.Bytes, share)
	defer func() { t.quota.settle(keep, t.Bytes) }()
	for wraps := 0; float64(t.Bytes) > keep && wraps < 2 && err == nil; {
		var sample []sampled
		err = t.visitSome(sampleKeys, func(key []byte, _ uint64, v version) {
			sample = append(sample, sampled{bytes.Clone(key), bytes.Clone(v)})
		})
		slices.SortFunc(sample, func(a, b sampled) int { return a.v.order().compare(b.v.order()) })
		for i := 0; i < (len(sample)+1)/2 && float64(t.Bytes) > keep; i++ {
			t.replace(sample[i].key, t.hashOf(sample[i].key), sample[i].v, nil)
			keys++
		}
		if len(t.cursor) == 0 {
			wraps++
		}
	}
	return keys, err
}

// save adds the changed keys to the task's writes.
func (t *table) save() {
	t.cache.clean(func(key, value []byte) {
		if len(value) == 0 {
			t.store.DeleteEntry(key)
		} else {
			t.store.PutEntry(key, value)
		}
	})
}

func (t *table) size() int { return t.cache.size() }

func (t *table) shrink(limit int) {
	if t.cache.shrink(limit) {
		t.complete = false
	}
}
