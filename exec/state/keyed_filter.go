package state

import (
	"braid/exec/tuple"
	"braid/storage"
)

// A run's Bloom filter spares the disk for the keys and groups that it lacks, such as the new groups
// of an aggregate. It is made with the run and is not stored. After a restart, or once there is
// more room for it, it is built again when enough reads have found nothing to pay for that.

const (
	// A filter has a word for keysInWord if there is room. With more than mostKeysInWord, it would
	// let most absent keys pass.
	keysInWord, mostKeysInWord = 5, 32
	// recordsForMiss is how many records can be scanned in the time of a read that finds nothing.
	recordsForMiss = 32
)

// filterRoom is the words that all of a table's filters may have. They get most of its memory: a read
// that they spare costs more than the larger spills would save.
func filterRoom(limit int) int { return max(limit, 0) / 3 * 2 / 8 }

func (r *spilledRun) mayHave(hash uint32) bool { return r.filter == nil || r.filter.MayHave(hash) }

func (r *spilledRun) addToFilter(key []byte, byGroupOnly bool) {
	if r.filter == nil {
		return
	}
	if !byGroupOnly {
		r.filter.Add(hashOfPrefix(key))
	}
	if len(key) > tuple.DigestLen {
		r.filter.Add(hashOfPrefix(key[:tuple.DigestLen]))
	}
}

func (s *spilledRuns) filterKeys(records, groups int64) int64 {
	if s.byGroupOnly {
		return groups
	}
	return records + groups
}

// filterWords gives a run the part of the room that it has of the records, or zero if that is of no use.
func (s *spilledRuns) filterWords(records, groups int64, limit int) int {
	keys := s.filterKeys(records, groups)
	part := float64(records) / float64(max(records, sumOf(s.all).Records, 1))
	// NewFilter may add an eighth.
	words := min(keys/keysInWord+1, int64(min(part, 1)*float64(filterRoom(limit)))/9*8)
	if keys <= 0 || words*mostKeysInWord < keys {
		return 0
	}
	return int(words)
}

func (s *spilledRuns) size() (size int) {
	for r := range s.withUnfinished {
		size += 8 * len(r.filter)
	}
	return size
}

// fitFilters follows a spill. The largest filter gives way first, since a false alarm costs one read
// whatever the size of its run.
func (s *spilledRuns) fitFilters(limit int) error {
	for i, r := range s.all {
		words := s.filterWords(r.Records, r.Groups, limit)
		if words <= 2*len(r.filter) || r.misses*recordsForMiss < r.Records || r.merging {
			continue
		}
		r.filter, r.misses = storage.NewFilter(words), 0
		err := s.scan(s.all[i:i+1], nil, nil, func(c *runCursor) error {
			r.addToFilter(c.key, s.byGroupOnly)
			return nil
		})
		if err != nil {
			return err
		}
	}
	for s.size() > 8*filterRoom(limit) {
		var largest *spilledRun
		for r := range s.withUnfinished {
			if largest == nil || len(r.filter) > len(largest.filter) {
				largest = r
			}
		}
		if f := largest.filter; f.CanFold() && int64(len(f)/2*mostKeysInWord) >= s.filterKeys(largest.Records, largest.Groups) {
			largest.filter = f.Folded()
		} else {
			largest.filter = nil
		}
	}
	return nil
}
