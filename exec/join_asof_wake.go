package exec

// searches has, for each hash, a time before which a right row may be news to a left row
// that has found nothing yet. Only such rows need to wake anything.
type searches struct {
	byHash map[uint32]int64
	// others stands for the hashes that are not listed, which bounds the list.
	others int64
}

func (s *searches) until(hash uint64) int64 {
	if until, listed := s.byHash[uint32(hash)]; listed {
		return until
	}
	return s.others
}

func (s *searches) set(hash uint64, until int64) {
	const most = 2048
	if len(s.byHash) >= most {
		for _, listed := range s.byHash {
			s.others = max(s.others, listed)
		}
		clear(s.byHash)
	}
	s.byHash[uint32(hash)] = until
}

// wake brings forward the waiting left rows for which a right row is a candidate.
func (j *asOfJoin) wake(right *probe) {
	if j.searching.until(right.hash) <= right.time {
		return
	}
	waiting, first := j.sides[leftSide].log, shift(right.time, -j.plan.Ahead)
	for h := range waiting.between(right.hash, &first, afterAll) {
		if h.flags&closed == 0 {
			waiting.hasten(h, max(h.time, right.time))
		}
	}
	j.searching.set(right.hash, right.time)
}

// search notes that a left row is due at a later time than its own, and returns that.
func (j *asOfJoin) search(p *probe, due int64) int64 {
	if due > j.searching.until(p.hash) {
		j.searching.set(p.hash, due)
	}
	return due
}
