package exec

import (
	"encoding/json"
	"slices"
	"time"

	"braid/column"
	"braid/exec/feed"
	"braid/exec/nanos"
	"braid/exec/operator"
	"braid/internal/counter"
	"braid/planner/plan"
)

// Stats is a dataflow's counts since its state was created. Package counter sums them.
type Stats struct {
	// Sources and Stages are in the plan's order.
	Sources []SourceStats
	Stages  []StageStats
	// Flows counts the rows that have reached the end of each flow, by its id.
	Flows map[string]int64 `json:",omitempty"`
	// Silent is set while every partition is idle.
	Silent bool
	// Sent counts the rows that have left for a stage. In a cluster, some have yet to come in.
	Sent int64
	// ShuffleOffset is how far a slot had read the shuffle at its last commit.
	ShuffleOffset int64 `json:",omitempty" counter:"-"`
	// Releasing is set if rows of a removed stage had yet to go on at the last commit.
	Releasing bool `json:",omitempty" counter:"-"`
	// Discarded counts the rows that waited in a stage which a change has removed, and had nowhere to go.
	Discarded int64 `json:",omitempty"`
	// FormerGaps are those that such stages had found.
	FormerGaps []operator.Gap `json:",omitempty" counter:"-"`
	// Mended counts what expressions and the targets have mended. Each source has its own.
	Mended column.MendCounts `json:",omitempty"`
}

// Received counts the rows that have come into a stage.
func (s Stats) Received() (rows int64) {
	for i := range s.Stages {
		rows += s.Stages[i].Sides[0].In + s.Stages[i].Sides[1].In
	}
	return rows
}

// SourceStats describes a source.
type SourceStats struct {
	ID plan.ID `json:",omitempty" counter:"key"`
	// Tallies has one for each flow that reads the source.
	Tallies []Tally
	Late    int64
	Mended  column.MendCounts `json:",omitempty"`
	// Watermark is zero until every partition has one, and Holder is the
	// partition that holds it back.
	Watermark  time.Time
	Holder     int32
	Partitions []PartitionStats `counter:"-"`
	// Position is the last that some partition has committed, which tells what it is a position in.
	Position json.RawMessage
	// Repeats counts the rows of a refreshed table's last reading that replaced another of that
	// reading. RepeatedKey is the key of one.
	Repeats     int64  `json:",omitempty" counter:"gauge"`
	RepeatedKey string `json:",omitempty"`
}

// Current lists the partitions that are not retired.
func (s *SourceStats) Current() []PartitionStats {
	return slices.DeleteFunc(slices.Clone(s.Partitions), func(p PartitionStats) bool { return p.Retired })
}

// PartitionStats describes a partition.
type PartitionStats struct {
	ID int32
	feed.Label
	Watermark    time.Time
	Lag          int64
	Idle, Paused bool
	// Retired is set for one of a topic that is deleted or no longer selected.
	Retired bool `json:",omitempty"`
	// Owed is set for one of a table that has yet to catch up.
	Owed bool `json:",omitempty"`
	// Next is the offset of the next record.
	Next int64 `json:"-"`
	// Stamp is the highest time of a record that has been read, or zero.
	Stamp time.Time `json:",omitzero"`
	// AwaitedUntil is set while the partition is stalled.
	AwaitedUntil time.Time          `json:",omitzero"`
	Committed    CommittedPartition `json:",omitzero"`
}

// Tally follows the rows of a source or stage along one flow, as far as the next stage that has
// tallies of its own, or an output. api.Tally has the same fields, and says what they mean.
type Tally struct {
	In, Passed, Filtered, Duplicate, Rejected, Skipped int64
	Unnested, Retracted, Waiting                       int64
	Filled, Earlier, Carried                           int64 `json:",omitempty"`
	To                                                 string
	Into                                               string `json:",omitempty"`
	Flow                                               string `json:",omitempty" counter:"key"`
}

// StageStats describes a stage.
type StageStats struct {
	ID plan.ID `json:",omitempty" counter:"key"`
	operator.Stats
	// Tallies has one for each flow that reads the stage, unless its rows count as those of its input.
	Tallies []Tally `json:",omitempty"`
	// Out is a join's one tally in what a worker of format 1 has posted.
	Out *Tally `json:",omitempty" counter:"-"`
	// Evidence has samples of each side of a join.
	Evidence [2]operator.Evidence `json:",omitzero" counter:"-"`
	// Evicted counts the rows and keys that max_state has taken.
	Evicted int64
	// Gaps are those that the stage has found, in the time of the results' rows.
	Gaps []operator.Gap `json:",omitempty" counter:"-"`
	// Frontier is the time before which it had written all its rows at the last commit, but for late ones.
	Frontier int64 `json:",omitempty" counter:"-"`
}

// hasTallies is false for a stage that only passes on the rows of one flow to another. A
// deduplication of a source is then a term of that source's tally.
func (g *graph) hasTallies(stage int) bool {
	s := &g.plan.Stages[stage]
	return s.Operator.Pairs() || len(s.Inputs[0].Flows) > 1 || len(g.readers[stageNode(stage)]) > 1
}

// path lists the flows that a tally follows, from its first.
func (g *graph) path(r reader) []reader {
	path := []reader{r}
	for r.stage != toOutput && !g.hasTallies(r.stage) {
		r = g.readers[stageNode(r.stage)][0]
		path = append(path, r)
	}
	return path
}

// emptyStats has every source, stage and tally, with no counts.
func (g *graph) emptyStats() Stats {
	stats := Stats{Sources: make([]SourceStats, len(g.plan.Sources)), Stages: make([]StageStats, len(g.plan.Stages)), Flows: map[string]int64{}}
	for i := range stats.Sources {
		stats.Sources[i] = SourceStats{ID: g.plan.Sources[i].ID, Tallies: g.emptyTallies(sourceNode(i))}
	}
	for i := range stats.Stages {
		stats.Stages[i] = StageStats{ID: g.plan.Stages[i].ID, Tallies: g.emptyStageTallies(i)}
	}
	return stats
}

func (g *graph) emptyStageTallies(stage int) []Tally {
	if !g.hasTallies(stage) {
		return nil
	}
	return g.emptyTallies(stageNode(stage))
}

func (g *graph) emptyTallies(from plan.Node) (tallies []Tally) {
	for _, r := range g.readers[from] {
		tally, path := Tally{Flow: r.id}, g.path(r)
		if last := path[len(path)-1]; last.stage == toOutput {
			tally.Into = plan.DescribeTarget(g.plan.Outputs[last.output].Target)
		} else {
			stage := &g.plan.Stages[last.stage]
			tally.Into = stage.Name
			if stage.Operator.Pairs() {
				tally.To = stage.Inputs[last.input].Name
			}
		}
		tallies = append(tallies, tally)
	}
	return tallies
}

// Stats gathers the counts. They balance straight after an Advance.
func (d *Dataflow) Stats() Stats { return d.gatherStats(func(int) bool { return true }) }

// SlotStats gathers the counts of one of a worker's slots. Only the sum of all balances.
func (d *Dataflow) SlotStats(slot int) Stats {
	stats := d.gatherStats(func(other int) bool { return other == slot })
	stats.ShuffleOffset = d.worker.byNumber[slot].committed
	return stats
}

// census is Stats while they are gathered.
type census struct {
	Stats
	*graph
	// flows has the sum over each flow's tasks, and own what each stage's operator has rejected.
	flows map[*plan.Flow]*operator.Reader
	own   []operator.FlowCounts
}

func (d *Dataflow) gatherStats(inSlot func(int) bool) Stats {
	c := census{Stats: d.emptyStats(), graph: d.graph, flows: map[*plan.Flow]*operator.Reader{}, own: make([]operator.FlowCounts, len(d.stages))}
	c.Silent, c.Releasing = areSilent(d.groups), len(d.remains) > 0
	for f := range d.plan.Flows {
		c.flows[f] = new(operator.Reader)
	}
	for i, st := range d.stages {
		c.Stages[i].Frontier = nanos.Max
		for _, s := range st.shards {
			if inSlot(s.number) {
				c.addShard(s, st.readers)
			}
		}
	}
	for state, carried := range d.carries {
		if d.worker == nil || inSlot(state.Slot()) {
			c.addCarry(carried)
		}
	}
	for _, s := range d.sources {
		stats := &c.Sources[s.index]
		stats.Holder, stats.Watermark = s.time.Slowest()
		for _, p := range s.partitions {
			if inSlot(SlotOfPartition(d.plan, s.index, p.id)) {
				c.addPartition(p)
			}
		}
		for i, r := range s.readers {
			c.follow(&stats.Tallies[i], r)
		}
	}
	for i := range d.stages {
		c.tallyStage(i)
	}
	c.sumFlows()
	return c.Stats
}

func (c *census) addShard(s *shard, readers []reader) {
	stats := &c.Stages[s.stage]
	s.operator.Report(&stats.Stats)
	stats.Evicted += s.env.Summary.Evicted
	stats.Frontier = min(stats.Frontier, s.committed)
	stats.Gaps = s.addGaps(stats.Gaps)
	for side := range stats.Evidence {
		stats.Evidence[side].Add(&s.env.Summary.Evidence[side])
	}
	counter.Add(&c.own[s.stage], &s.env.Summary.Flow)
	for i, r := range readers {
		counter.Add(c.flows[r.flow], s.readers[i])
	}
}

func (c *census) addPartition(p *Partition) {
	stats := &c.Sources[p.source.index]
	stats.Partitions = append(stats.Partitions, PartitionStats{
		ID: p.id, Watermark: nanos.Time(p.time.Reached()), Lag: p.time.Lag(), Next: p.summary.Next, Idle: p.time.Idle, Paused: p.time.Paused(),
		AwaitedUntil: p.time.AwaitedUntil(), Committed: p.committed, Stamp: nanos.Time(p.summary.HighestStamp),
		Label: p.summary.Label, Retired: p.time.Retired(), Owed: p.owes(),
	})
	if p.summary.Position != nil && !p.time.Retired() {
		stats.Position = p.summary.Position
	}
	stats.Late += p.summary.Late
	if index := &p.summary.Index; index.Repeats > 0 {
		stats.Repeats, stats.RepeatedKey = index.Repeats, index.RepeatedKey
	}
	stats.Mended.Add(p.summary.Mended)
	for i, r := range p.source.readers {
		tally := &stats.Tallies[i]
		tally.In += p.summary.Read
		tally.Rejected += p.summary.Rejected
		tally.Skipped += p.summary.Skipped
		tally.Duplicate += p.summary.Unchanged
		counter.Add(c.flows[r.flow], p.readers[i])
	}
}

func (c *census) tallyStage(stage int) {
	stats := &c.Stages[stage]
	for i := range stats.Tallies {
		tally, r := &stats.Tallies[i], c.readers[stageNode(stage)][i]
		tally.In = stats.Sides[0].In
		if c.plan.Stages[stage].Operator.Pairs() {
			tally.In = c.own[stage].In + c.flows[r.flow].Offered()
		}
		c.passThrough(tally, stage)
		c.follow(tally, r)
	}
}

// passThrough adds the terms of a stage's operator to a tally. A join's are in its sides.
func (c *census) passThrough(tally *Tally, stage int) {
	tally.Rejected += c.own[stage].Rejected
	if stats := &c.Stages[stage]; !c.plan.Stages[stage].Operator.Pairs() {
		tally.Duplicate += stats.Duplicates
		tally.Retracted += stats.Retracted
		tally.Waiting += stats.Sides[0].Waiting
	}
}

// follow completes a tally along its path.
func (c *census) follow(tally *Tally, first reader) {
	for i, r := range c.path(first) {
		if i > 0 {
			c.passThrough(tally, r.flow.From)
			// What has been passed on and has not come in is in a cluster's shuffle.
			tally.Waiting += tally.Passed - c.Stages[r.flow.From].Sides[0].In
		}
		counts := c.flows[r.flow]
		tally.Unnested += counts.Unnested
		tally.Filtered += counts.Filtered
		tally.Rejected += counts.Rejected
		tally.Filled += counts.Filled
		tally.Earlier += counts.Earlier
		tally.Carried += counts.Carried
		tally.Passed = counts.Passed
	}
}

func (c *census) sumFlows() {
	for _, own := range c.own {
		c.Mended.Add(own.Mended)
	}
	for _, readers := range c.readers {
		for _, r := range readers {
			counts := c.flows[r.flow]
			c.Flows[r.id] = counts.Passed
			c.Mended.Add(counts.Mended)
			if r.stage != toOutput {
				c.Sent += counts.Passed
			}
		}
	}
}
