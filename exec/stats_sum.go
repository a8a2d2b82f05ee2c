package exec

import (
	"cmp"
	"slices"

	"braid/exec/operator"
	"braid/internal/counter"
	"braid/planner/plan"
)

// SumStats gives the counts of a whole cluster from those of its slots. Some may have been posted
// under an earlier plan, and what this one lacks is left out.
func SumStats(p *plan.Plan, slots []Stats) Stats {
	g := newGraph(p)
	sum := g.emptyStats()
	sum.Silent = len(slots) > 0
	for _, slot := range slots {
		if slot.Flows == nil {
			slot = g.withIDs(slot)
		}
		counter.Add(&sum, &slot)
		sum.Silent = sum.Silent && slot.Silent
		g.addDetails(&sum, &slot)
	}
	sum.Sources, sum.Stages = sum.Sources[:len(p.Sources)], sum.Stages[:len(p.Stages)]
	for i := range sum.Sources {
		s := &sum.Sources[i]
		s.Tallies = trimTallies(s.Tallies, len(g.readers[sourceNode(i)]))
		slices.SortFunc(s.Partitions, func(a, b PartitionStats) int { return cmp.Compare(a.ID, b.ID) })
		if current := s.Current(); len(current) > 0 {
			lowest := slices.MinFunc(current, func(a, b PartitionStats) int { return a.Watermark.Compare(b.Watermark) })
			s.Watermark, s.Holder = lowest.Watermark, lowest.ID
		}
	}
	for i := range sum.Stages {
		s := &sum.Stages[i]
		s.Tallies = trimTallies(s.Tallies, len(g.emptyStageTallies(i)))
	}
	return sum
}

func trimTallies(tallies []Tally, count int) []Tally {
	// Slots are counted at different moments, so a row may have arrived before it was sent.
	for i := range tallies {
		tallies[i].Waiting = max(0, tallies[i].Waiting)
	}
	return tallies[:count]
}

// addDetails adds what is no count.
func (g *graph) addDetails(sum, slot *Stats) {
	for _, source := range slot.Sources {
		if i, found := g.sourceAt[source.ID]; found && len(source.Partitions) > 0 {
			sum.Sources[i].Partitions = append(sum.Sources[i].Partitions, source.Partitions...)
			sum.Sources[i].Position, sum.Sources[i].RepeatedKey = source.Position, source.RepeatedKey
		}
	}
	for _, gap := range slot.FormerGaps {
		sum.FormerGaps = operator.AddGap(sum.FormerGaps, gap)
	}
	for _, stage := range slot.Stages {
		i, found := g.stageAt[stage.ID]
		if !found {
			continue
		}
		for side := range stage.Sides {
			sum.Stages[i].Sides[side].AddSamples(&stage.Sides[side])
			sum.Stages[i].Evidence[side].Add(&stage.Evidence[side])
		}
		for _, gap := range stage.Gaps {
			sum.Stages[i].Gaps = operator.AddGap(sum.Stages[i].Gaps, gap)
		}
	}
}

// withIDs names the parts of what a worker of format 1 has posted, which go by position.
func (g *graph) withIDs(slot Stats) Stats {
	name := func(tallies []Tally, readers []reader) []Tally {
		tallies = slices.Clone(tallies[:min(len(tallies), len(readers))])
		for i := range tallies {
			tallies[i].Flow = readers[i].id
		}
		return tallies
	}
	slot.Sources, slot.Stages = slices.Clone(slot.Sources), slices.Clone(slot.Stages)
	for id := range slot.Sources {
		s := &slot.Sources[id]
		s.ID = plan.ID(id)
		if i, found := g.sourceAt[s.ID]; found {
			s.Tallies = name(s.Tallies, g.readers[sourceNode(i)])
		}
	}
	for id := range slot.Stages {
		s := &slot.Stages[id]
		s.ID = plan.ID(id)
		if i, found := g.stageAt[s.ID]; found && s.Out != nil {
			s.Tallies = name([]Tally{*s.Out}, g.readers[stageNode(i)])
		}
	}
	return slot
}
