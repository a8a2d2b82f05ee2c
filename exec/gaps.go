package exec

import (
	"slices"

	"braid/exec/nanos"
	"braid/exec/operator"
	"braid/storage"
)

// gapInResults widens a stage's gap by the windows of the later stages, along every path.
func (d *Dataflow) gapInResults(stage int, gap operator.Gap) operator.Gap {
	cover := func(g *operator.Gap, from, to int64) { g.From, g.To = min(g.From, from), max(g.To, to) }
	none := operator.Gap{From: nanos.Max, To: nanos.Min, Cause: gap.Cause, Rows: gap.Rows}
	inResults, inStages := none, map[int]*operator.Gap{stage: &gap}
	for i := stage; i < len(d.stages); i++ {
		own := inStages[i]
		if own == nil {
			continue
		}
		for _, r := range d.stages[i].readers {
			if r.stage == toOutput {
				cover(&inResults, own.From, own.To)
				continue
			}
			if inStages[r.stage] == nil {
				inStages[r.stage] = new(none)
			}
			from, to := d.stages[r.stage].shards[0].operator.Affects(r.input, own.From, own.To)
			cover(inStages[r.stage], from, to)
		}
	}
	return inResults
}

// addGaps adds the shard's to its stage's, as Stats lists them.
func (s *shard) addGaps(listed []operator.Gap) []operator.Gap {
	for _, gap := range s.env.Summary.Gaps {
		listed = operator.AddGap(listed, s.dataflow.gapInResults(s.stage, gap))
	}
	return listed
}

// PurgeGaps forgets the gaps that a state has, and commits that. If any are named, as that state's Stats
// had them, it forgets only those that have got no row since. No row may have been taken since the last commit.
func (d *Dataflow) PurgeGaps(state *storage.Pipeline, only []operator.Gap, with ...*storage.Task) error {
	place := slices.Index(d.states(), state)
	goes := func(listed operator.Gap) bool { return only == nil || slices.Contains(only, listed) }
	for _, st := range d.stages {
		var shards []*shard
		var listed []operator.Gap
		for i, s := range st.shards {
			if len(s.env.Summary.Gaps) > 0 && (d.worker == nil || i == place) {
				shards, listed = append(shards, s), s.addGaps(listed)
			}
		}
		for _, s := range shards {
			s.env.Summary.Gaps = slices.DeleteFunc(s.env.Summary.Gaps, func(own operator.Gap) bool {
				own = d.gapInResults(s.stage, own)
				return only == nil || slices.ContainsFunc(listed, func(whole operator.Gap) bool { return own.IsPartOf(whole) && goes(whole) })
			})
			// The summary counts on what the shard has spilled since its last save, as it does while loading.
			if err := s.operator.Save(); err != nil {
				return err
			}
			s.env.SaveSummary()
			with = append(with, s.env.Store)
		}
	}
	if c := d.carries[state]; len(c.summary.Gaps) > 0 {
		c.summary.Gaps = slices.DeleteFunc(c.summary.Gaps, goes)
		c.store.SaveSummary(&c.summary)
		with = append(with, c.store)
	}
	return state.Commit(with)
}
