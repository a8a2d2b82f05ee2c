package storage

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/cockroachdb/pebble/v2"
)

// IndexEntry says that a row of a log has a hash and a time.
type IndexEntry struct {
	Hash uint32
	Time int64
	Row  uint64
}

func compareEntries(a, b IndexEntry) int {
	if a.Hash != b.Hash {
		return cmp.Compare(a.Hash, b.Hash)
	}
	return cmp.Compare(a.Time, b.Time)
}

// BlockNote is what is known of a block without reading it.
type BlockNote struct {
	// Oldest is the lowest time of the rows that were open when it was indexed.
	Oldest      int64
	Rows, Bytes uint32
}

// run is the index of a stretch of a log's blocks: their entries sorted by hash and time,
// in pages. It never changes, and is stored, little-endian, as these parts:
//
//	header    the runHeader's fields, 8 bytes each
//	          each page's first hash[4] and time[8]
//	          the filter's words[8]
//	notes     each block's BlockNote[16]
//	pages     each entry's hash[4], row[4] counted from the run's first, and time[8]
type run struct {
	runHeader
	space  prefix
	fences []fence
	filter filter
}

type runHeader struct {
	Number, FirstBlock, EndBlock, Entries uint64
	Earliest, Latest                      int64
}

type fence struct {
	hash uint32
	time int64
}

// The parts of a run, of which the pages follow the others.
const (
	headerPart = iota
	notesPart
	firstPage
)

const (
	// BlockRows is the most rows in a block. A row's id is its block's number times this,
	// plus its position.
	BlockRows = 256

	entrySize   = 16
	fenceSize   = 12
	pageEntries = 256
)

var errRunDamaged = fmt.Errorf("%w: the index of a row log", ErrCorrupt)

func (r *run) key(part int) []byte {
	return binary.BigEndian.AppendUint32(r.space.with(), uint32(part))
}

// page is the stored form of some of a run's entries.
type page []byte

func (p page) len() int { return len(p) / entrySize }

func (r *run) entry(p page, i int) IndexEntry {
	e := p[i*entrySize:][:entrySize]
	return IndexEntry{
		Hash: binary.LittleEndian.Uint32(e),
		Row:  r.FirstBlock*BlockRows + uint64(binary.LittleEndian.Uint32(e[4:])),
		Time: int64(binary.LittleEndian.Uint64(e[8:])),
	}
}

// part reads one into a buffer.
func (r *run) part(store *Store, buffer []byte, part int) ([]byte, error) {
	value, found, err := store.get(buffer[:0], r.key(part))
	if err == nil && !found {
		err = errRunDamaged
	}
	return value, err
}

func (r *run) notes(store *Store) ([]BlockNote, error) {
	encoded, err := r.part(store, nil, notesPart)
	if err != nil {
		return nil, err
	}
	notes := make([]BlockNote, len(encoded)/binary.Size(BlockNote{}))
	if _, err := binary.Decode(encoded, binary.LittleEndian, notes); err != nil || uint64(len(notes)) != r.EndBlock-r.FirstBlock {
		return nil, errRunDamaged
	}
	return notes, nil
}

func (r *run) appendHeader(dst []byte) ([]byte, error) {
	dst, err := binary.Append(dst, binary.LittleEndian, r.runHeader)
	if err != nil {
		return nil, err
	}
	for _, f := range r.fences {
		dst = binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint32(dst, f.hash), uint64(f.time))
	}
	return binary.Append(dst, binary.LittleEndian, []uint64(r.filter))
}

func (r *run) decodeHeader(encoded []byte) error {
	n, err := binary.Decode(encoded, binary.LittleEndian, &r.runHeader)
	pages := (r.Entries + pageEntries - 1) / pageEntries
	if err != nil || pages*fenceSize+8 > uint64(len(encoded)-n) {
		return errRunDamaged
	}
	encoded, r.fences = encoded[n:], make([]fence, pages)
	for i := range r.fences {
		r.fences[i] = fence{binary.LittleEndian.Uint32(encoded), int64(binary.LittleEndian.Uint64(encoded[4:]))}
		encoded = encoded[fenceSize:]
	}
	r.filter = make(filter, len(encoded)/8)
	_, err = binary.Decode(encoded, binary.LittleEndian, []uint64(r.filter))
	return err
}

// runWriter writes a run ahead of the commit that names it, so that one of any size takes
// little memory.
type runWriter struct {
	*run
	batch *pebble.Batch
	page  page
	err   error
}

func (x *Index) newRun(firstBlock uint64, entries int) *runWriter {
	r := &run{
		runHeader: runHeader{Number: x.state.Next, FirstBlock: firstBlock, Earliest: math.MaxInt64, Latest: math.MinInt64},
		space:     x.space.numbered(x.state.Next), filter: newFilter(entries),
	}
	x.state.Next++
	return &runWriter{run: r, batch: x.task.store.db.NewBatch(), page: make(page, 0, pageEntries*entrySize)}
}

// add takes the entries in order.
func (w *runWriter) add(e IndexEntry) {
	if len(w.page) == 0 {
		w.fences = append(w.fences, fence{e.Hash, e.Time})
	}
	w.page = binary.LittleEndian.AppendUint32(w.page, e.Hash)
	w.page = binary.LittleEndian.AppendUint32(w.page, uint32(e.Row-w.FirstBlock*BlockRows))
	w.page = binary.LittleEndian.AppendUint64(w.page, uint64(e.Time))
	w.filter.add(e.Hash)
	w.Entries, w.Earliest, w.Latest = w.Entries+1, min(w.Earliest, e.Time), max(w.Latest, e.Time)
	if w.page.len() == pageEntries {
		w.endPage()
	}
}

func (w *runWriter) endPage() {
	w.put(firstPage+len(w.fences)-1, w.page)
	w.page = w.page[:0]
}

func (w *runWriter) put(part int, value []byte) {
	const batchBytes = 256 << 10
	if w.err = cmp.Or(w.err, w.batch.Set(w.key(part), value, nil)); w.err == nil && w.batch.Len() >= batchBytes {
		w.err = w.batch.Commit(pebble.NoSync)
		w.batch.Reset()
	}
}

func (w *runWriter) finish(notes []BlockNote) (*run, error) {
	if len(w.page) > 0 {
		w.endPage()
	}
	w.EndBlock, w.fences = w.FirstBlock+uint64(len(notes)), slices.Clip(w.fences)
	encoded, errNotes := binary.Append(nil, binary.LittleEndian, notes)
	w.put(notesPart, encoded)
	encoded, errHeader := w.appendHeader(encoded[:0])
	w.put(headerPart, encoded)
	return w.run, errors.Join(w.err, errNotes, errHeader, w.batch.Commit(pebble.NoSync), w.batch.Close())
}

// runCursor reads a run's entries in order.
type runCursor struct {
	*run
	page       page
	next, read int
	current    IndexEntry
}

func (c *runCursor) advance(store *Store) (more bool, err error) {
	for c.next == c.page.len() {
		if c.read == len(c.fences) {
			return false, nil
		}
		if c.page, err = c.part(store, c.page, firstPage+c.read); err != nil {
			return false, err
		}
		c.next, c.read = 0, c.read+1
	}
	c.current = c.entry(c.page, c.next)
	c.next++
	return true, nil
}
