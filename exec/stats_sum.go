package exec

import (
	"cmp"
	"slices"
)

// SumStats gives the counts of a whole cluster from those of its slots.
func SumStats(sources, stages int, slots []Stats) Stats {
	sum := Stats{Sources: make([]SourceStats, sources), Stages: make([]StageStats, stages), Silent: len(slots) > 0}
	for _, slot := range slots {
		sum.Silent, sum.Sent = sum.Silent && slot.Silent, sum.Sent+slot.Sent
		for i := range min(sources, len(slot.Sources)) {
			sum.Sources[i].add(&slot.Sources[i])
		}
		for i := range min(stages, len(slot.Stages)) {
			sum.Stages[i].add(&slot.Stages[i])
		}
	}
	for i := range sum.Sources {
		s := &sum.Sources[i]
		slices.SortFunc(s.Partitions, func(a, b PartitionStats) int { return cmp.Compare(a.ID, b.ID) })
		if len(s.Partitions) > 0 {
			lowest := slices.MinFunc(s.Partitions, func(a, b PartitionStats) int { return a.Watermark.Compare(b.Watermark) })
			s.Watermark, s.Holder = lowest.Watermark, lowest.ID
		}
		// Slots are counted at different moments, so a row may have arrived before it was sent.
		for t := range s.Tallies {
			s.Tallies[t].Waiting = max(0, s.Tallies[t].Waiting)
		}
	}
	for i := range sum.Stages {
		sum.Stages[i].Out.Waiting = max(0, sum.Stages[i].Out.Waiting)
	}
	return sum
}

func (s *SourceStats) add(other *SourceStats) {
	for i, tally := range other.Tallies {
		if i == len(s.Tallies) {
			s.Tallies = append(s.Tallies, Tally{})
		}
		s.Tallies[i].add(tally)
	}
	s.Late += other.Late
	if s.Partitions = append(s.Partitions, other.Partitions...); len(other.Partitions) > 0 {
		s.Position = other.Position
	}
}

func (t *Tally) add(other Tally) {
	*t = Tally{
		In: t.In + other.In, Passed: t.Passed + other.Passed, Filtered: t.Filtered + other.Filtered,
		Duplicate: t.Duplicate + other.Duplicate, Rejected: t.Rejected + other.Rejected, Skipped: t.Skipped + other.Skipped,
		Unnested: t.Unnested + other.Unnested, Retracted: t.Retracted + other.Retracted, Waiting: t.Waiting + other.Waiting,
		To: other.To,
	}
}

func (s *StageStats) add(other *StageStats) {
	for i := range s.Sides {
		s.Sides[i].add(&other.Sides[i])
		s.Sides[i].Waiting += other.Sides[i].Waiting
	}
	s.Out.add(other.Out)
	s.Duplicates += other.Duplicates
	s.Retracted += other.Retracted
	s.HeldRows += other.HeldRows
	s.HeldBytes += other.HeldBytes
	s.Evicted += other.Evicted
}
