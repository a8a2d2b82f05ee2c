package state

import (
	"errors"

	"braid/storage"
)

// MiniBatch is the state of an operator over changes. It buffers an epoch's rows, and at the
// end applies each key's together to what it keeps of each input.
type MiniBatch struct {
	Buffer Buffer
	Keyed  []*Keyed
	total  *KeyedSummary
}

// KeyedSummary is the size of a shard's keyed state, in memory or not.
type KeyedSummary struct{ Rows, Bytes int64 }

// Replace counts a change to a key's value. Either value may be empty, for none.
func (s *KeyedSummary) Replace(key, old, value []byte) {
	if len(old) > 0 {
		s.Rows, s.Bytes = s.Rows-1, s.Bytes-int64(len(key)+len(old))
	}
	if len(value) > 0 {
		s.Rows, s.Bytes = s.Rows+1, s.Bytes+int64(len(key)+len(value))
	}
}

// Open loads the keyed state of each input. Its caller stores total.
func (s *MiniBatch) Open(store *storage.Task, total *KeyedSummary, inputs int) error {
	s.total = total
	for i := range inputs {
		kept, err := OpenKeyed(store.Journal(uint8(i)), inputs > 1)
		if err != nil {
			return err
		}
		kept.spilled.byGroupOnly = inputs > 1
		s.Keyed = append(s.Keyed, kept)
	}
	return nil
}

// Replace replaces the value of one of an input's keys. Either may be empty, for none.
func (s *MiniBatch) Replace(input int, key, old, value []byte) {
	s.total.Replace(key, old, value)
	kept := s.Keyed[input]
	if len(old) > 0 && kept.spilled.byGroupOnly {
		kept.spilled.replaced++ // a change brings its old row, so no read has counted it
	}
	kept.Put(key, value)
}

// FlushGroups hands each group of the epoch's rows to flush.
func (s *MiniBatch) FlushGroups(flush func([]Rank) error) (err error) {
	defer s.Buffer.reset()
	if s.Buffered() == 0 {
		return nil
	}
	defer func() {
		for _, kept := range s.Keyed {
			err = errors.Join(err, kept.End())
		}
	}()
	for _, kept := range s.Keyed {
		if err := kept.Begin(); err != nil {
			return err
		}
	}
	ranks := s.Buffer.sorted()
	for at, warmed := 0, 0; at < len(ranks); {
		if at >= warmed {
			warmed = min(at+WarmRows, len(ranks))
			s.warm(ranks[at:warmed])
		}
		group := s.Buffer.firstGroup(ranks[at:])
		if err := flush(group); err != nil {
			return err
		}
		at += len(group)
	}
	return nil
}

// WarmRows is how many keys are brought into the processor's cache at a time.
const WarmRows = 128

// warm brings what some rows will look up into the processor's cache. In a tight loop
// the misses overlap, where each lookup would wait for its own.
func (s *MiniBatch) warm(ranks []Rank) {
	var groups, keys [WarmRows]uint32
	for i, r := range ranks {
		row := s.Buffer.At(r)
		prefetchBytes(s.Buffer.ValuesOf(row))
		groups[i], keys[i] = hashOfDigests(&row.Group, &row.Group), hashOfDigests(&row.Group, &row.Row)
	}
	for _, kept := range s.Keyed {
		if recent := &kept.memory; recent.grouped() {
			recent.warm(&recent.byGroup, groups[:len(ranks)])
			recent.warm(&recent.byKey, keys[:len(ranks)])
		} else {
			recent.warm(&recent.byKey, groups[:len(ranks)])
		}
	}
}

// Buffered is the number of rows that wait for FlushGroups.
func (s *MiniBatch) Buffered() int { return len(s.Buffer.rows) }

// Save adds the changes to the task's writes. It follows FlushGroups.
func (s *MiniBatch) Save() error {
	if s.Buffered() > 0 {
		return errors.New("a commit would lose changes that were not flushed")
	}
	for _, kept := range s.Keyed {
		kept.Save()
	}
	return nil
}

// Size implements Holder.
func (s *MiniBatch) Size() int {
	size := s.Buffer.size()
	for _, kept := range s.Keyed {
		size += kept.Size()
	}
	return size
}

// Shrink spills the larger input first. In a join of one to many the smaller is then
// still in memory, and it is the one that most changes look at.
func (s *MiniBatch) Shrink(limit int) {
	if s.Size() <= limit {
		return
	}
	if s.Buffer.size() > limit/4 {
		s.Buffer.release()
	}
	var all Holders
	for _, kept := range s.Keyed {
		all = append(all, kept)
	}
	all.Shrink(limit - s.Buffer.size())
}
