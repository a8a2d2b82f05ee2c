package state

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"

	"braid/exec/tuple"
	"braid/storage"
)

// spilledRuns is the layer of Keyed that is on disk. Each spill adds a sorted run, and runs merge as
// they pile up. A key's record in a newer run hides those in older ones, and an empty value is a delete.
type spilledRuns struct {
	journal *storage.Journal
	keyLen  int
	// byGroupOnly is set where single keys are so seldom read that the filters need only have groups.
	byGroupOnly bool
	// all has the newest first.
	all    []*spilledRun
	merges []*runMerge
	// replaced is about how many spilled records have been replaced since the last spill.
	replaced int64
	// unlisted is the bytes that have been spilled since the runs were last listed.
	unlisted int
	// cursors is scratch space.
	cursors []*runCursor
}

type spilledRun struct {
	runCursor
	// filter has its groups and keys, or is nil. misses counts the reads since then that found nothing.
	filter storage.Filter
	misses int64
	// merging is set while it is the input of a merge.
	merging bool
}

func (s *spilledRuns) open(journal *storage.Journal, keyLen int) error {
	s.journal, s.keyLen = journal, keyLen
	stored, err := journal.OpenRuns(keyLen)
	for _, r := range stored {
		s.all = append(s.all, s.newRun(r))
	}
	return err
}

func (s *spilledRuns) newRun(stored *storage.SortedRun) *spilledRun {
	return &spilledRun{runCursor: runCursor{SortedRun: stored, keyLen: s.keyLen}}
}

// withUnfinished also yields the runs that merges are writing.
func (s *spilledRuns) withUnfinished(yield func(*spilledRun) bool) {
	for _, r := range s.all {
		if !yield(r) {
			return
		}
	}
	for _, m := range s.merges {
		if !yield(m.output.run) {
			return
		}
	}
}

func (s *spilledRuns) closeCursors() (err error) {
	for _, r := range s.all {
		err = errors.Join(err, r.close())
	}
	return err
}

func (s *spilledRuns) get(key []byte) ([]byte, error) {
	hash := hashOfPrefix(key)
	if s.byGroupOnly {
		hash = hashOfPrefix(key[:tuple.DigestLen])
	}
	for _, r := range s.all {
		if !r.mayHave(hash) {
			continue
		} else if err := r.seek(key); err != nil {
			return nil, err
		} else if bytes.Equal(r.key, key) {
			s.replaced++ // most that are read are then written
			return r.value, nil
		}
		r.misses++
	}
	return nil, nil
}

// scan visits the newest record that some runs have of each key, in order and from some bytes on.
// It keeps to a group, unless that is nil.
func (s *spilledRuns) scan(runs []*spilledRun, group, from []byte, visit func(*runCursor) error) error {
	s.cursors = s.cursors[:0]
	for _, r := range runs {
		if group != nil && !r.mayHave(hashOfPrefix(group)) {
			continue
		} else if err := r.seek(from); err != nil {
			return err
		} else if r.key != nil && bytes.HasPrefix(r.key, group) {
			s.cursors = append(s.cursors, &r.runCursor)
		} else if group != nil {
			r.misses++
		}
	}
	for len(s.cursors) > 0 {
		at, hidden := lowestOf(s.cursors)
		c := s.cursors[at]
		if !hidden {
			if err := visit(c); err != nil {
				return err
			}
		}
		if err := c.next(); err != nil {
			return err
		} else if c.key == nil || group != nil && tuple.Digest(c.key) != tuple.Digest(group) {
			s.cursors = slices.Delete(s.cursors, at, at+1)
		}
	}
	return nil
}

// lowestOf finds the oldest of the cursors that are at the lowest key, and whether a newer one is there too.
func lowestOf(cursors []*runCursor) (at int, hidden bool) {
	lowest := cursors[0].key
	for i := 1; i < len(cursors); i++ {
		key := cursors[i].key
		if a, b := binary.BigEndian.Uint64(key), binary.BigEndian.Uint64(lowest); a < b {
			at, hidden, lowest = i, false, key
		} else if a > b {
			continue
		} else if order := bytes.Compare(key, lowest); order <= 0 {
			at, hidden, lowest = i, order == 0, key
		}
	}
	return at, hidden
}

// runWriter makes a run of records that come in order.
type runWriter struct {
	run *spilledRun
	// isOldest is set if no run is older, so that a delete has nothing to hide.
	isOldest, byGroupOnly bool
	// group is that of the last record.
	group tuple.Digest
}

// newWriter takes the most records and groups that the run will have.
func (s *spilledRuns) newWriter(records, groups int64, isOldest bool, limit int) *runWriter {
	r := s.newRun(s.journal.NewRun())
	if words := s.filterWords(records, groups, limit); words > 0 {
		r.filter = storage.NewFilter(words)
	}
	return &runWriter{run: r, isOldest: isOldest, byGroupOnly: s.byGroupOnly}
}

func (w *runWriter) add(record, value []byte) {
	r := w.run
	if len(value) == 0 {
		if w.isOldest {
			return
		}
		r.Stale++
	}
	r.Add(record)
	if r.keyLen > tuple.DigestLen && (r.Records == 0 || tuple.Digest(record) != w.group) {
		r.Groups, w.group = r.Groups+1, tuple.Digest(record)
	}
	r.Records++
	r.addToFilter(record[:r.keyLen], w.byGroupOnly)
}

// add takes a run that has all that was in memory, which was so many bytes.
func (s *spilledRuns) add(w *runWriter, size int) error {
	r := w.run
	if err := r.Flush(true); err != nil {
		return err
	}
	if !w.isOldest {
		r.Stale += min(s.replaced, r.Records)
	}
	if r.Records > 0 {
		s.all = slices.Insert(s.all, 0, r)
	}
	s.journal.Spill()
	s.replaced, s.unlisted = 0, s.unlisted+size
	// Listing a run has it synced. Most small ones are merged first, and the journal stands in for them.
	const fewBytes = 1 << 20
	if s.unlisted >= fewBytes || r.Records == 0 && size > 0 {
		s.list(nil)
	}
	return nil
}

// list has the next commit store which runs there are, and remove some that are no more.
func (s *spilledRuns) list(dropped []*spilledRun) {
	s.journal.List(storedOf(s.all), storedOf(dropped))
	s.unlisted = 0
}

// clear drops all runs and segments.
func (s *spilledRuns) clear() error {
	err, dropped := s.closeCursors(), slices.Collect(s.withUnfinished)
	s.all, s.merges = nil, nil
	s.journal.Spill()
	s.list(dropped)
	return err
}

// expire drops the runs that have no key from floor on. Merges leave out what the others have before it.
func (s *spilledRuns) expire(floor []byte) error {
	err := s.advanceMerges(0, floor)
	var expired []*spilledRun
	s.all = slices.DeleteFunc(s.all, func(r *spilledRun) bool {
		err = errors.Join(err, r.seek(floor))
		isExpired := r.key == nil && !r.merging
		err = errors.Join(err, r.close())
		if isExpired && err == nil {
			expired = append(expired, r)
		}
		return isExpired && err == nil
	})
	if len(expired) > 0 {
		s.list(expired)
	}
	return err
}

func storedOf(runs []*spilledRun) []*storage.SortedRun {
	stored := make([]*storage.SortedRun, len(runs))
	for i, r := range runs {
		stored[i] = r.SortedRun
	}
	return stored
}
