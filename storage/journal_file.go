package storage

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"sort"
	"sync"

	"github.com/zeebo/xxh3"
)

// pageFile has a run's pages in a file beside Pebble. There they are written once and not three
// times, and a read allocates nothing. It is a series of these sections, each ending in its XXH3[8]:
//
//	page     records
//	index    after at most indexPages pages, a fence for each of them
//	root     last of all, a fence for each index
//
// A fence is a section's last key, its offset[8] and its size[8], little-endian. Only the root stays in memory.
type pageFile struct {
	owner *SortedRun
	// run has the file, and is nil until the first write.
	*run
	root []byte
	// listed is set once a list has had it.
	listed bool

	// While it is written, out has what follows the first so many bytes, and index the fences of the latest pages.
	written    uint64
	out, index []byte
	err        error
}

// fileSpan is the place of a section, with its checksum.
type fileSpan struct{ Offset, Size uint64 }

const (
	indexPages = 96
	spanSize   = 16
	// transferBytes is about the most that is written or read ahead at once.
	transferBytes = 32 << 10
)

func openPageFile(owner *SortedRun) (_ *pageFile, err error) {
	j := owner.journal
	f := &pageFile{owner: owner, listed: true}
	f.run, err = j.task.runFiles.openRun(j.filePrefix, RunState{Number: owner.Number}, true)
	if err != nil {
		return nil, err
	}
	info, err := f.file.Stat()
	if err != nil {
		return nil, err
	}
	f.written = uint64(info.Size())
	f.root, err = f.readSection(new(readAhead), owner.Root)
	return f, err
}

func (f *pageFile) fenceSize() int { return f.owner.journal.keyLen + spanSize }

func (f *pageFile) add(last, page []byte) {
	if f.out == nil {
		f.out = make([]byte, 0, transferBytes+2*pageBytes)
	}
	f.index = appendFence(f.index, last, f.addSection(page))
	if len(f.index) == indexPages*f.fenceSize() {
		f.endIndex()
	}
	if len(f.out) >= transferBytes {
		f.write()
	}
}

func (f *pageFile) addSection(section []byte) fileSpan {
	span := fileSpan{f.written + uint64(len(f.out)), uint64(len(section) + checksumSize)}
	f.out = binary.LittleEndian.AppendUint64(append(f.out, section...), xxh3.Hash(section))
	return span
}

func appendFence(dst, last []byte, span fileSpan) []byte {
	return binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(append(dst, last...), span.Offset), span.Size)
}

func (f *pageFile) endIndex() {
	if size := f.fenceSize(); len(f.index) > 0 {
		f.root = appendFence(f.root, f.index[len(f.index)-size:][:size-spanSize], f.addSection(f.index))
		f.index = f.index[:0]
	}
}

func (f *pageFile) write() {
	if j := f.owner.journal; f.run == nil && f.err == nil {
		f.run, f.err = j.task.runFiles.openRun(j.filePrefix, RunState{Number: f.owner.Number}, false)
		if f.err == nil {
			f.synced = true // no commit need sync it before it is listed
		}
	}
	if f.err == nil {
		_, f.err = f.file.Write(f.out)
	}
	f.written, f.out = f.written+uint64(len(f.out)), f.out[:0]
}

func (f *pageFile) flush(end bool) error {
	if end && len(f.index)+len(f.root) > 0 {
		f.endIndex()
		f.owner.Root, f.index = f.addSection(f.root), nil
	}
	if len(f.out) > 0 {
		f.write()
	}
	f.out = nil
	return f.err
}

func (f *pageFile) list() {
	if !f.listed {
		f.listed, f.synced = true, false
	}
}

func (f *pageFile) drop() error {
	if f.run == nil {
		return nil
	}
	task := f.owner.journal.task
	return task.runFiles.retire(task.id, f.run)
}

// readAhead has the bytes of a file from an offset on.
type readAhead struct {
	offset uint64
	bytes  []byte
}

// readSection reads twice as much each time that a section is the next in the file.
func (f *pageFile) readSection(held *readAhead, span fileSpan) ([]byte, error) {
	if span.Size < checksumSize || span.Size > f.written || span.Offset > f.written-span.Size {
		return nil, f.damaged()
	}
	if end := held.offset + uint64(len(held.bytes)); span.Offset < held.offset || span.Offset+span.Size > end {
		size := span.Size
		if held.offset < span.Offset && span.Offset <= end {
			size = max(size, min(2*uint64(len(held.bytes)), transferBytes, f.written-span.Offset))
		}
		held.offset, held.bytes = span.Offset, slices.Grow(held.bytes[:0], int(size))[:size]
		n, err := f.file.ReadAt(held.bytes, int64(span.Offset))
		if n < len(held.bytes) {
			held.bytes = held.bytes[:0]
			if errors.Is(err, io.EOF) {
				err = f.damaged()
			}
			return nil, err
		}
	}
	section := held.bytes[span.Offset-held.offset:][:span.Size]
	section, sum := section[:len(section)-checksumSize], section[len(section)-checksumSize:]
	if xxh3.Hash(section) != binary.LittleEndian.Uint64(sum) {
		return nil, f.damaged()
	}
	return section, nil
}

func (f *pageFile) damaged() error {
	return fmt.Errorf("%w: %s fails its checksum; restore it, or reset the pipeline", ErrCorrupt, f.path)
}

// fileReaders keeps the buffers of readers, of which every run needs one in every epoch.
var fileReaders = sync.Pool{New: func() any { return new(fileReader) }}

func (f *pageFile) read() (PageReader, error) {
	r := fileReaders.Get().(*fileReader)
	*r = fileReader{file: f, inRoot: -1, indexes: readAhead{bytes: r.indexes.bytes[:0]}, pages: readAhead{bytes: r.pages.bytes[:0]}}
	return r, nil
}

type fileReader struct {
	file           *pageFile
	indexes, pages readAhead
	// index is the one whose fence has the place inRoot, and inIndex is the place of the page at hand.
	index           []byte
	inRoot, inIndex int
}

// search finds the first fence whose key is not before some bytes.
func (f *pageFile) search(fences, from []byte) int {
	size := f.fenceSize()
	return sort.Search(len(fences)/size, func(i int) bool { return bytes.Compare(fences[i*size:][:size-spanSize], from) >= 0 })
}

// fenceAt gives a nil key for a place past the end.
func (f *pageFile) fenceAt(fences []byte, place int) (last []byte, _ fileSpan) {
	size := f.fenceSize()
	if (place+1)*size > len(fences) {
		return nil, fileSpan{}
	}
	last, span := fences[place*size:][:size-spanSize], fences[(place+1)*size-spanSize:]
	return last, fileSpan{binary.LittleEndian.Uint64(span), binary.LittleEndian.Uint64(span[8:])}
}

func (r *fileReader) Seek(from []byte) (last, page []byte, err error) {
	if err := r.readIndex(r.file.search(r.file.root, from)); err != nil {
		return nil, nil, err
	}
	return r.readPage(r.file.search(r.index, from))
}

func (r *fileReader) Next() (last, page []byte, err error) {
	if (r.inIndex+1)*r.file.fenceSize() < len(r.index) {
		return r.readPage(r.inIndex + 1)
	} else if err := r.readIndex(r.inRoot + 1); err != nil {
		return nil, nil, err
	}
	return r.readPage(0)
}

func (r *fileReader) readIndex(place int) (err error) {
	if place == r.inRoot {
		return nil
	}
	r.inRoot, r.index = -1, nil
	if last, span := r.file.fenceAt(r.file.root, place); last != nil {
		r.index, err = r.file.readSection(&r.indexes, span)
	}
	if err == nil {
		r.inRoot = place
	}
	return err
}

func (r *fileReader) readPage(place int) (last, page []byte, err error) {
	r.inIndex = place
	last, span := r.file.fenceAt(r.index, place)
	if last != nil {
		page, err = r.file.readSection(&r.pages, span)
	}
	return last, page, err
}

func (r *fileReader) Close() error {
	r.file = nil
	fileReaders.Put(r)
	return nil
}
