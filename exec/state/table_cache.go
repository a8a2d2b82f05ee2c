package state

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
)

// tableCache maps keys to values inside a few large slices, so that millions of them
// cost no allocations and give the collector nothing to follow. Entries are only
// appended; shrink copies those worth keeping to new slices.
type tableCache struct {
	// chunks hold the entries, and a large one has its own. An entry's place is its chunk's
	// number from 1, times chunkBytes, plus where it starts.
	chunks [][]byte
	// fullBytes is the memory of all chunks but the last.
	fullBytes int
	index     index
	// dirty lists the entries that storage does not have.
	dirty []dirtyEntry
	// bytes is the size of all entries, and garbage of those that were replaced.
	bytes, garbage int
}

const chunkBytes = 64 << 10

// dirtyEntry has the start of its key as a number, by which most are sorted.
type dirtyEntry struct{ prefix, place uint64 }

// cacheEntry is the start of an entry:
//
//	state[1] previous[4] hash[4] len(key)[4] len(value)[4] key value
//
// where previous is the place of an older entry with the same hash.
type cacheEntry []byte

const cacheEntryHeader = 17

// The bits of an entry's state.
const (
	entryReplaced = 1 << iota
	entryRead
)

func (e cacheEntry) previous() uint64 { return uint64(binary.LittleEndian.Uint32(e[1:])) }

func (e cacheEntry) hash() uint64 { return uint64(binary.LittleEndian.Uint32(e[5:])) }

func (e cacheEntry) key() []byte { return e[cacheEntryHeader:][:binary.LittleEndian.Uint32(e[9:])] }

func (e cacheEntry) value() []byte {
	return e[cacheEntryHeader+len(e.key()):][:binary.LittleEndian.Uint32(e[13:])]
}

func (e cacheEntry) size() int { return cacheEntryHeader + len(e.key()) + len(e.value()) }

func (c *tableCache) at(place uint64) cacheEntry {
	return c.chunks[place/chunkBytes-1][place%chunkBytes:]
}

// warm is index.warm for the entries too.
func (c *tableCache) warm(hashes []uint64, rows []int32) {
	c.index.warm(hashes, rows)
	for _, row := range rows {
		if place := c.index.get(hashes[row]); place != 0 {
			prefetchBytes(c.at(place))
		}
	}
}

// peek finds a key's entry without counting as a use of it.
func (c *tableCache) peek(key []byte, hash uint64) (cacheEntry, bool) {
	for place := c.index.get(hash); place != 0; {
		e := c.at(place)
		if bytes.Equal(e.key(), key) {
			return e, true
		}
		place = e.previous()
	}
	return nil, false
}

func (c *tableCache) get(key []byte, hash uint64) (value []byte, found bool) {
	e, found := c.peek(key, hash)
	if !found {
		return nil, false
	}
	if e[0]&entryRead == 0 { // a write would take the line from the other cores' caches
		e[0] |= entryRead
	}
	return e.value(), true
}

// put stores a copy of a value, and returns the copy.
func (c *tableCache) put(key []byte, hash uint64, value []byte, dirty bool) []byte {
	if old, found := c.peek(key, hash); found {
		old[0] |= entryReplaced
		c.garbage += old.size()
	}
	e, place := c.allocate(cacheEntryHeader + len(key) + len(value))
	if dirty {
		var prefix [8]byte
		copy(prefix[:], key)
		c.dirty = append(c.dirty, dirtyEntry{binary.BigEndian.Uint64(prefix[:]), place})
	}
	e[0] = 0
	binary.LittleEndian.PutUint32(e[1:], uint32(c.index.swap(hash, place, 1)))
	binary.LittleEndian.PutUint32(e[5:], uint32(hash))
	binary.LittleEndian.PutUint32(e[9:], uint32(len(key)))
	binary.LittleEndian.PutUint32(e[13:], uint32(len(value)))
	copy(e.key(), key)
	copy(e.value(), value)
	return e.value()
}

// allocate adds room for an entry. Only the first chunk starts small and grows.
func (c *tableCache) allocate(size int) (e cacheEntry, place uint64) {
	if len(c.chunks) == 0 {
		c.chunks = append(c.chunks, nil)
	} else if last := c.chunks[len(c.chunks)-1]; len(last)+size > chunkBytes {
		c.chunks, c.fullBytes = append(c.chunks, make([]byte, 0, max(chunkBytes, size))), c.fullBytes+cap(last)
	}
	chunk := &c.chunks[len(c.chunks)-1]
	start := len(*chunk)
	*chunk, c.bytes = slices.Grow(*chunk, size)[:start+size], c.bytes+size
	return (*chunk)[start:], uint64(len(c.chunks)*chunkBytes + start)
}

// visitDirty visits the entries that storage does not have.
func (c *tableCache) visitDirty(visit func(key, value []byte)) {
	for _, d := range c.dirty {
		if e := c.at(d.place); e[0]&entryReplaced == 0 {
			visit(e.key(), e.value())
		}
	}
}

// clean visits them for the last time, in the order of their keys, which Pebble takes in faster.
func (c *tableCache) clean(visit func(key, value []byte)) {
	slices.SortFunc(c.dirty, func(a, b dirtyEntry) int {
		if a.prefix != b.prefix {
			return cmp.Compare(a.prefix, b.prefix)
		}
		return bytes.Compare(c.at(a.place).key(), c.at(b.place).key())
	})
	c.visitDirty(visit)
	c.dirty = c.dirty[:0]
}

// maxCacheBytes keeps places within 32 bits, with room for an epoch.
const maxCacheBytes = 2 << 30

// shrink brings a clean cache within a limit, and drops replaced entries once they are half
// of it. If that is not enough, it keeps only entries that were read since the last time,
// and reports that it evicted.
func (c *tableCache) shrink(limit int) (evicted bool) {
	limit = min(limit, maxCacheBytes)
	if c.size() <= limit && c.garbage <= c.bytes/2 {
		return false
	}
	evicted = c.size()-c.garbage > limit
	var kept tableCache
	for i, rest := range c.chunks {
		c.chunks[i] = nil // so that it can be collected meanwhile
		for len(rest) > 0 {
			e := cacheEntry(rest)
			rest = rest[e.size():]
			if evicted && (e[0]&entryRead == 0 || kept.size()+e.size() > limit*3/4) {
				continue
			}
			if e[0]&entryReplaced == 0 && len(e.value()) > 0 {
				kept.put(e.key(), e.hash(), e.value(), false)
			}
		}
	}
	*c = kept
	return evicted
}

func (c *tableCache) size() int {
	if len(c.chunks) == 0 {
		return 0
	}
	return c.fullBytes + len(c.chunks[len(c.chunks)-1]) + c.index.size()
}
