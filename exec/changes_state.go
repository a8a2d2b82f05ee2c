package exec

import "errors"

// tableState is what the operators over tables have in common: they gather an epoch's
// rows, and settle them against what they keep of each input.
type tableState struct {
	*shard
	pending pendingRows
	kept    []*keptRows
}

// keptSummary is the size of a shard's keptRows, in memory or not.
type keptSummary struct{ Rows, Bytes int64 }

func (s *tableState) open(shard *shard, inputs int) error {
	s.shard = shard
	for i := range inputs {
		kept, err := openKeptRows(shard.store.Journal(uint8(i)), inputs > 1)
		if err != nil {
			return err
		}
		s.kept = append(s.kept, kept)
	}
	return nil
}

// keep replaces the value of one of an input's keys. Either may be empty, for none.
func (s *tableState) keep(input int, key, old, value []byte) {
	if total := &s.summary.Kept; len(old) > 0 {
		total.Rows, total.Bytes = total.Rows-1, total.Bytes-int64(len(key)+len(old))
	}
	if total := &s.summary.Kept; len(value) > 0 {
		total.Rows, total.Bytes = total.Rows+1, total.Bytes+int64(len(key)+len(value))
	}
	s.kept[input].put(key, value)
}

// settleGroups hands each group of the epoch's rows to settle.
func (s *tableState) settleGroups(settle func([]rank) error) (err error) {
	defer s.pending.reset()
	if s.unsettled() == 0 {
		return nil
	}
	defer func() {
		for _, kept := range s.kept {
			err = errors.Join(err, kept.end())
		}
	}()
	for _, kept := range s.kept {
		if err := kept.begin(); err != nil {
			return err
		}
	}
	ranks := s.pending.sorted()
	for at, warmed := 0, 0; at < len(ranks); {
		if at >= warmed {
			warmed = min(at+warmRows, len(ranks))
			s.warm(ranks[at:warmed])
		}
		group := s.pending.firstGroup(ranks[at:])
		if err := settle(group); err != nil {
			return err
		}
		at += len(group)
	}
	return nil
}

const warmRows = 128

// warm brings what some rows will look up into the processor's cache. In a tight loop
// the misses overlap, where each lookup would wait for its own.
func (s *tableState) warm(ranks []rank) {
	var groups, keys [warmRows]uint32
	for i, r := range ranks {
		row := s.pending.at(r)
		groups[i], keys[i] = hashOfDigests(&row.group, &row.group), hashOfDigests(&row.group, &row.row)
	}
	for _, kept := range s.kept {
		if recent := &kept.recent; recent.grouped() {
			recent.warm(&recent.byGroup, groups[:len(ranks)])
			recent.warm(&recent.byKey, keys[:len(ranks)])
		} else {
			recent.warm(&recent.byKey, groups[:len(ranks)])
		}
	}
}

func (s *tableState) unsettled() int { return len(s.pending.rows) }

func (s *tableState) advance([]progress) error { return nil }

func (s *tableState) save() error {
	if s.unsettled() > 0 {
		return errors.New("a commit would lose changes that were not settled")
	}
	for _, kept := range s.kept {
		kept.save()
	}
	return nil
}

func (s *tableState) size() int {
	size := s.pending.size()
	for _, kept := range s.kept {
		size += kept.size()
	}
	return size
}

// shrink spills the larger input first. In a join of one to many the smaller is then
// still in memory, and it is the one that most changes look at.
func (s *tableState) shrink(limit int) {
	if s.size() <= limit {
		return
	}
	if s.pending.size() > limit/4 {
		s.pending = pendingRows{}
	}
	var all holders
	for _, kept := range s.kept {
		all = append(all, kept)
	}
	all.shrink(limit - s.pending.size())
}

func (s *tableState) reportHeld(stats *StageStats) {
	stats.HeldRows += s.summary.Kept.Rows
	stats.HeldBytes += s.summary.Kept.Bytes
}
