package exec

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"github.com/zeebo/xxh3"

	"braid/column"
	"braid/storage"
)

// table keeps the newest version of each key of one shard in storage, behind a
// cache. A key is written once an epoch, however often it changes. A delete is a
// version too, so that an older record from another partition cannot undo it.
type table struct {
	store *storage.Task
	cache tableCache
	// complete is set while the cache has every stored key, so that a miss needs
	// no read.
	complete bool
	// cursor is the key at which forget goes on.
	cursor []byte
	// These are scratch space.
	key, value []byte
	hashes     []uint64
}

// version is a table's stored value, or empty for a key that has none:
//
//	time[8] origin[8] offset[8]    little-endian
//	deleted[1]
//	unless deleted, each column as storage.AppendValue has it
type version []byte

const versionHeader = 25

func (v version) exists() bool { return len(v) > 0 }

func (v version) deleted() bool { return v[versionHeader-1] == 1 }

func (v version) order() order {
	word := func(i int) int64 { return int64(binary.LittleEndian.Uint64(v[8*i:])) }
	return order{time: word(0), origin: word(1), offset: word(2)}
}

func (v version) appendTo(rows *column.Batch) error {
	rows.Rows++
	return storage.ReadValues(v[versionHeader:], rows.Columns)
}

func appendVersion(dst []byte, columns []*column.Vector, row int, o order, deleted bool) version {
	for _, word := range [...]int64{o.time, o.origin, o.offset} {
		dst = binary.LittleEndian.AppendUint64(dst, uint64(word))
	}
	if deleted {
		return append(dst, 1)
	}
	dst = append(dst, 0)
	for _, v := range columns {
		dst = storage.AppendValue(dst, v, row)
	}
	return dst
}

func openTable(store *storage.Task, cacheBytes int) (*table, error) {
	t := &table{store: store, cache: newTableCache(cacheBytes), complete: true}
	return t, store.Entries(nil, func(_, _ []byte) error {
		t.complete = false
		return storage.ErrStopScan
	})
}

// warm prepares the processor's cache for the lookups of some rows.
func (t *table) warm(batch *column.Batch, k key, rows []int32) {
	t.hashes = resize(t.hashes, batch.Rows)
	for _, row := range rows {
		t.key = k.encode(t.key[:0], ref{batch, int(row)})
		t.hashes[row] = xxh3.Hash(t.key)
	}
	t.cache.warm(t.hashes, rows)
}

// get returns the version of a row's key, which is valid until the next save.
func (t *table) get(p *probe) (version, error) {
	return t.getKey(p.key.encode(t.key[:0], p.ref))
}

// getKey is get for a key's bytes.
func (t *table) getKey(key []byte) (version, error) {
	t.key = append(t.key[:0], key...)
	if value, found := t.cache.get(t.key); found || t.complete {
		return value, nil
	}
	value, found, err := t.store.Entry(t.value[:0], t.key)
	if err != nil {
		return nil, err
	} else if found && len(value) < versionHeader {
		return nil, fmt.Errorf("%w: a table's row", storage.ErrCorrupt)
	}
	t.value = value
	return t.cache.put(t.key, value, false), nil
}

// put makes a row its key's version, unless there is a later one.
func (t *table) put(p *probe, deleted bool) (applied bool, err error) {
	o := trailerOf(p.batch).order(p.row)
	if old, err := t.get(p); err != nil || old.exists() && !o.after(old.order()) {
		return false, err
	}
	t.replace(appendVersion(t.value[:0], p.batch.Columns[:width(p.batch)], p.row, o, deleted))
	return true, nil
}

// replace sets the version of the key that was last passed to get.
func (t *table) replace(v version) {
	t.cache.put(t.key, v, true)
	if v != nil {
		t.value = v
	}
}

// forget removes versions from before a time. Each call looks at more keys than
// the epoch wrote, so that it keeps up without ever stopping for a full scan.
func (t *table) forget(before int64) error {
	quota := 64 + 2*len(t.cache.dirty)
	from := bytes.Clone(t.cursor)
	t.cursor = t.cursor[:0]
	return t.store.Entries(from, func(key, value []byte) error {
		if quota--; quota < 0 {
			t.cursor = append(t.cursor, key...)
			return storage.ErrStopScan
		}
		if cached, found := t.cache.peek(key); found {
			value = cached.value()
		}
		if len(value) >= versionHeader && version(value).order().time < before {
			t.cache.put(key, nil, true)
		}
		return nil
	})
}

// save adds the changed keys to the task's writes. They are committed before the
// table is next read, so the cache may evict them.
func (t *table) save() {
	t.cache.clean(func(key, value []byte) {
		if len(value) == 0 {
			t.store.DeleteEntry(key)
		} else {
			t.store.PutEntry(key, value)
		}
	})
	if t.cache.shrink() {
		t.complete = false
	}
}

func (t *table) size() int { return t.cache.size() }
