package exec

import (
	"bytes"
	"encoding/binary"

	"github.com/zeebo/xxh3"
)

// tableCache maps keys to values inside one byte slice, so that millions of them
// cost no allocations and give the collector nothing to follow. Entries are only
// appended; shrink copies those worth keeping to a new slice.
type tableCache struct {
	budget int
	// arena holds the entries. Its first byte is unused, so that no place is zero.
	arena []byte
	index index
	// dirty lists the places of entries that storage does not have.
	dirty []uint64
	// garbage is the size of the entries that were replaced.
	garbage int
	places  []uint64 // scratch for warm
}

// cacheEntry is the start of an entry:
//
//	state[1] previous[8] len(key)[4] len(value)[4] key value
//
// where previous is the place of an older entry with the same hash.
type cacheEntry []byte

const cacheEntryHeader = 17

// The bits of an entry's state.
const (
	entryReplaced = 1 << iota
	entryRead
)

func (e cacheEntry) previous() uint64 { return binary.LittleEndian.Uint64(e[1:]) }

func (e cacheEntry) key() []byte { return e[cacheEntryHeader:][:binary.LittleEndian.Uint32(e[9:])] }

func (e cacheEntry) value() []byte {
	return e[cacheEntryHeader+len(e.key()):][:binary.LittleEndian.Uint32(e[13:])]
}

func (e cacheEntry) size() int { return cacheEntryHeader + len(e.key()) + len(e.value()) }

func newTableCache(budget int) tableCache { return tableCache{budget: budget, arena: []byte{0}} }

// warm is index.warm for the entries too.
func (c *tableCache) warm(hashes []uint64, rows []int32) {
	c.index.warm(hashes, rows)
	c.places = c.places[:0]
	for _, row := range rows {
		c.places = append(c.places, c.index.get(hashes[row]))
	}
	const cacheLine = 64
	var sum byte
	for _, place := range c.places {
		sum += c.arena[place] + c.arena[min(place+cacheLine, uint64(len(c.arena)-1))]
	}
	c.index.touched = uint64(sum)
}

// peek finds a key's entry without counting as a use of it.
func (c *tableCache) peek(key []byte) (cacheEntry, bool) {
	for place := c.index.get(xxh3.Hash(key)); place != 0; {
		e := cacheEntry(c.arena[place:])
		if bytes.Equal(e.key(), key) {
			return e, true
		}
		place = e.previous()
	}
	return nil, false
}

func (c *tableCache) get(key []byte) (value []byte, found bool) {
	e, found := c.peek(key)
	if !found {
		return nil, false
	}
	e[0] |= entryRead
	return e.value(), true
}

// put stores a copy of a value, and returns the copy.
func (c *tableCache) put(key, value []byte, dirty bool) []byte {
	if old, found := c.peek(key); found {
		old[0] |= entryReplaced
		c.garbage += old.size()
	}
	place := uint64(len(c.arena))
	if dirty {
		c.dirty = append(c.dirty, place)
	}
	c.arena = binary.LittleEndian.AppendUint64(append(c.arena, 0), c.index.swap(xxh3.Hash(key), place, 1))
	c.arena = binary.LittleEndian.AppendUint32(c.arena, uint32(len(key)))
	c.arena = binary.LittleEndian.AppendUint32(c.arena, uint32(len(value)))
	c.arena = append(append(c.arena, key...), value...)
	return c.arena[len(c.arena)-len(value):]
}

// clean visits the entries that storage does not have, for the last time.
func (c *tableCache) clean(visit func(key, value []byte)) {
	for _, place := range c.dirty {
		if e := cacheEntry(c.arena[place:]); e[0]&entryReplaced == 0 {
			visit(e.key(), e.value())
		}
	}
	c.dirty = c.dirty[:0]
}

// shrink drops replaced entries once they are half of a clean cache. Over budget,
// it keeps only entries that were read since the last time, up to half the budget,
// and reports that it evicted.
func (c *tableCache) shrink() (evicted bool) {
	evicted = c.size()-c.garbage > c.budget*3/4 && c.size() > c.budget
	if c.size() <= c.budget && c.garbage <= len(c.arena)/2 {
		return false
	}
	kept := newTableCache(c.budget)
	kept.arena = append(make([]byte, 0, min(len(c.arena), c.budget)+1), 0)
	for rest := c.arena[1:]; len(rest) > 0; {
		e := cacheEntry(rest)
		rest = rest[e.size():]
		if evicted && (e[0]&entryRead == 0 || kept.size() > c.budget/2) {
			continue
		}
		if e[0]&entryReplaced == 0 && len(e.value()) > 0 {
			kept.put(e.key(), e.value(), false)
		}
	}
	*c = kept
	return evicted
}

func (c *tableCache) size() int { return len(c.arena) - 1 + c.index.size() }
