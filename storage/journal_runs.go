package storage

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
)

// SortedRun is some records of a journaled table in the order of their keys, which all have one
// length. A record is
//
//	key len(value)[uvarint] value
//
// They are stored in pages, each of which is found by its last key. The pages are in a file, or for
// a cluster's slot in Pebble, whose writes alone reach the changelog.
//
// A run counts once a commit lists it. Until then the segments or runs that it was made of are
// kept, and a crash leaves pages that the next start removes.
type SortedRun struct {
	listedRun
	journal *Journal
	pages   pageStore
	// page is the one being written, whose last record begins at last.
	page []byte
	last int
}

// listedRun is a run in the list of a table's runs, which is little-endian:
//
//	the highest number that a run has had[8], the length of a key[1]
//	these fields for each run, the newest first
type listedRun struct {
	// Number is zero for what format 1 spilled: a Pebble key for each record. Its counts are not known.
	Number uint64
	RunCounts
	// Root is zero for a run whose pages are in Pebble.
	Root fileSpan
}

// RunCounts are kept by whoever writes a run.
type RunCounts struct {
	// Groups counts the distinct first digests of its keys. Stale is about how many records of this
	// run and older ones it has made useless.
	Records, Groups, Stale int64
}

// pageStore is where a run's pages are. Writing keeps its first error for flush.
type pageStore interface {
	add(last, page []byte)
	// flush writes what has been added. With end, no more will be.
	flush(end bool) error
	read() (PageReader, error)
	// list and drop go with the writing of a list that has the run, or no longer has it.
	list()
	drop() error
}

// PageReader reads a run's pages. It is fastest where each read lies after the last. A page comes
// with its last key, which is nil after the last page. Both last until the next call.
type PageReader interface {
	// Seek gives the first page that has a key from some bytes on.
	Seek(from []byte) (last, page []byte, err error)
	Next() (last, page []byte, err error)
	Close() error
}

// pageBytes ends a page. In Pebble, it is enough to fill a block, so that a read fetches no more.
const pageBytes = 3800

const listHeader = 9

var errRunList = fmt.Errorf("%w: the list of a table's runs", ErrCorrupt)

func (j *Journal) listKey() prefix { return j.space.with(runListKey) }

// OpenRuns opens the table's runs, the newest first, and removes any that were never listed.
func (j *Journal) OpenRuns(keyLen int) (runs []*SortedRun, _ error) {
	j.keyLen = keyLen
	listed, err := j.readList()
	if err != nil {
		return nil, err
	} else if j.keyLen != keyLen {
		return nil, errRunList
	}
	inPebble, err := j.runsInPebble()
	if err != nil {
		return nil, err
	}
	var files []*run
	for _, l := range listed {
		r := &SortedRun{listedRun: l, journal: j}
		switch {
		case l.Root != (fileSpan{}):
			file, err := openPageFile(r)
			if err != nil {
				return nil, err
			}
			r.pages, files = file, append(files, file.run)
		case inPebble[l.Number]:
			r.pages = j.pebblePages(l.Number)
			delete(inPebble, l.Number)
		case l.Number != 0:
			return nil, fmt.Errorf("%w: a table lacks the pages of run %d", ErrCorrupt, l.Number)
		default:
			continue // format 1 has spilled nothing
		}
		runs = append(runs, r)
	}
	for number := range inPebble {
		j.lastRun, err = max(j.lastRun, number), errors.Join(err, j.pebblePages(number).drop())
	}
	return runs, errors.Join(err, j.task.runFiles.removeOthers(j.filePrefix, files))
}

func (j *Journal) readList() ([]listedRun, error) {
	list, found, err := j.task.store.get(nil, j.listKey())
	if !found {
		return []listedRun{{}}, err
	}
	size := binary.Size(listedRun{})
	if len(list)%size != listHeader {
		return nil, errRunList
	}
	listed := make([]listedRun, len(list)/size)
	j.lastRun, j.keyLen = binary.LittleEndian.Uint64(list), int(list[listHeader-1])
	_, err = binary.Decode(list[listHeader:], binary.LittleEndian, listed)
	if err != nil || slices.ContainsFunc(listed, func(l listedRun) bool { return l.Number > j.lastRun }) {
		return nil, errRunList
	}
	return listed, nil
}

func (j *Journal) encodeList(listed []listedRun) []byte {
	header := append(binary.LittleEndian.AppendUint64(nil, j.lastRun), byte(j.keyLen))
	list, _ := binary.Append(header, binary.LittleEndian, listed) // it has only numbers
	return list
}

// List adds to the task's writes a list of runs, which have all that has been spilled. It drops the
// segments that had that, and some other runs.
func (j *Journal) List(runs, dropped []*SortedRun) {
	listed := make([]listedRun, len(runs))
	for i, r := range runs {
		listed[i] = r.listedRun
		r.pages.list()
	}
	j.task.note(j.task.writes.Set(j.listKey(), j.encodeList(listed), nil))
	for _, r := range dropped {
		j.task.note(r.pages.drop())
	}
	if j.spilled < j.first {
		j.task.note(j.task.writes.DeleteRange(j.segments.numbered(j.spilled), j.segments.numbered(j.first), nil))
		j.spilled = j.first
	}
}

// NewRun returns a run that has no records yet.
func (j *Journal) NewRun() *SortedRun {
	j.lastRun++
	r := &SortedRun{journal: j}
	r.Number = j.lastRun
	if j.task.pipeline.slot != nil {
		r.pages = j.pebblePages(r.Number)
	} else {
		r.pages = &pageFile{owner: r}
	}
	return r
}

// Add copies a record to the end of the run.
func (r *SortedRun) Add(record []byte) {
	if r.page == nil {
		r.page = make([]byte, 0, pageBytes+pageBytes/16)
	}
	r.last, r.page = len(r.page), append(r.page, record...)
	if len(r.page) >= pageBytes {
		r.endPage()
	}
}

func (r *SortedRun) endPage() {
	if len(r.page) > 0 {
		r.pages.add(r.page[r.last:][:r.journal.keyLen], r.page)
	}
	r.page = r.page[:0]
}

// Flush writes the records that were added, and gives up their memory. With end, the run is whole.
func (r *SortedRun) Flush(end bool) error {
	r.endPage()
	r.page = nil
	return r.pages.flush(end)
}

// Read opens a reader of a whole run, which must be closed.
func (r *SortedRun) Read() (PageReader, error) { return r.pages.read() }
