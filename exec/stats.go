package exec

import (
	"encoding/json"
	"slices"
	"time"
)

// Stats is a dataflow's counts since its state was created.
type Stats struct {
	// Sources and Stages are in the plan's order.
	Sources []SourceStats
	Stages  []StageStats
	// Silent is set while every partition is idle.
	Silent bool
	// Sent counts the rows that have left for a stage. In a cluster, some have yet to come in.
	Sent int64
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
	// Tallies has one for each place where the query reads the source.
	Tallies []Tally
	Late    int64
	// Watermark is zero until every partition has one, and Holder is the
	// partition that holds it back.
	Watermark  time.Time
	Holder     int32
	Partitions []PartitionStats
	// Position is the last that some partition has committed, which tells what it is a position in.
	Position json.RawMessage
}

// PartitionStats describes a partition.
type PartitionStats struct {
	ID           int32
	Watermark    time.Time
	Lag          int64
	Idle, Paused bool
}

// Tally follows the rows of a source or join as far as the next join or the
// result: In + Unnested + Retracted = Passed + Filtered + Duplicate + Rejected + Skipped + Waiting.
type Tally struct {
	In, Passed, Filtered, Duplicate, Rejected, Skipped int64
	// Unnested counts the rows that UNNEST has added.
	Unnested int64
	// Retracted counts the old rows that a table's updates have taken back.
	Retracted int64
	// Waiting counts the rows of a join that a deduplication has yet to decide on, and
	// a table's records that wait for the end of their epoch.
	Waiting int64
	// To is the name under which the rows enter that join, or empty.
	To string
}

// StageStats describes a join or a deduplication.
type StageStats struct {
	// A deduplication has only the first side's In and Waiting, and no Out.
	Sides [2]SideStats
	Out   Tally
	// Duplicates is a deduplication's, or counts a table's records that changed nothing.
	Duplicates, Retracted int64
	// HeldBytes is the size of the state, in memory or not, before compression.
	HeldRows, HeldBytes int64
	// Evicted counts the rows and keys that max_state has taken.
	Evicted int64
}

func (s *StageStats) hold(log *rowLog) {
	s.HeldRows += log.Open
	s.HeldBytes += log.Bytes
}

// SideStats says what became of the rows of one side of a join. For a stream,
// In = Matched + all of Unmatched + Waiting. A table has only In.
type SideStats struct {
	In, Matched int64
	Unmatched   [Causes]Unmatched
	// SetAside counts the unmatched rows that were late and became dead letters.
	SetAside int64 `json:",omitempty"`
	// Waiting is set only in a report.
	Waiting int64 `json:",omitempty"`
}

// Cause is why a row found no pair. The numbers are stored.
type Cause int

// The causes, and their number.
const (
	NullKey Cause = iota
	KeyNotHeld
	OutsideWindow
	ConditionFailed
	Late
	Evicted
	Causes
)

func (c Cause) String() string {
	return [...]string{"NULL key", "key not held", "outside the window", "condition failed", "late", "evicted"}[c]
}

// Unmatched counts the rows of one cause, and has a few of their keys.
type Unmatched struct {
	Rows int64    `json:",omitempty"`
	Keys []string `json:",omitempty"`
}

func (u *Unmatched) sample(key string) {
	const most = 3
	if len(u.Keys) < most && !slices.Contains(u.Keys, key) {
		u.Keys = append(u.Keys, key)
	}
}

func (s *SideStats) add(other *SideStats) {
	s.In += other.In
	s.Matched += other.Matched
	s.SetAside += other.SetAside
	for cause, u := range other.Unmatched {
		s.Unmatched[cause].Rows += u.Rows
		for _, key := range u.Keys {
			s.Unmatched[cause].sample(key)
		}
	}
}

// Stats gathers the counts. They balance straight after an Advance.
func (d *Dataflow) Stats() Stats { return d.stats(func(int) bool { return true }) }

// SlotStats gathers the counts of one of a worker's slots. Only the sum of all balances.
func (d *Dataflow) SlotStats(slot int) Stats {
	return d.stats(func(other int) bool { return other == slot })
}

func (d *Dataflow) stats(inSlot func(int) bool) Stats {
	stats := Stats{Stages: make([]StageStats, len(d.stages)), Silent: d.silence.since != 0}
	flows := make([]flowCounts, len(d.stages))
	for i, st := range d.stages {
		for _, s := range st.shards {
			if !inSlot(s.number) {
				continue
			}
			s.operator.report(&stats.Stages[i])
			stats.Stages[i].Evicted += s.summary.Evicted
			flows[i].add(s.summary.Flow)
		}
	}
	// follow completes a tally along a flow, and on through any deduplications.
	follow := func(tally Tally, r reader, counts flowCounts) Tally {
		for {
			tally.Unnested += counts.Unnested
			tally.Filtered += counts.Filtered
			tally.Rejected += counts.Rejected
			tally.Passed = counts.Passed
			if r.stage == toResult {
				return tally
			}
			stats.Sent += counts.Passed
			if stage := &d.plan.Stages[r.stage]; stage.Join != nil {
				tally.To = stage.Inputs[r.input].Name
				return tally
			}
			tally.Duplicate += stats.Stages[r.stage].Duplicates
			tally.Retracted += stats.Stages[r.stage].Retracted
			// What has been passed on and has not come in is in a cluster's shuffle.
			tally.Waiting += stats.Stages[r.stage].Sides[0].Waiting + counts.Passed - stats.Stages[r.stage].Sides[0].In
			r, counts = d.readersOf(r.stage, true)[0], flows[r.stage]
		}
	}
	for i, st := range d.stages {
		if st.plan.Join != nil {
			stats.Stages[i].Out = follow(Tally{In: flows[i].In}, d.readersOf(i, true)[0], flows[i])
		}
	}
	for _, s := range d.sources {
		source, tally, counts := s.stats(func(p *Partition) bool { return inSlot(SlotOfPartition(d.plan, s.index, p.id)) })
		for i, r := range s.readers {
			source.Tallies = append(source.Tallies, follow(tally, r, counts[i]))
		}
		stats.Sources = append(stats.Sources, source)
	}
	return stats
}

func (s *source) stats(counted func(*Partition) bool) (stats SourceStats, tally Tally, flows []flowCounts) {
	if watermark, holder := s.watermark(); holder != nil {
		stats.Watermark, stats.Holder = timeOrZero(watermark), holder.id
	}
	flows = make([]flowCounts, len(s.readers))
	for _, p := range s.partitions {
		if !counted(p) {
			continue
		}
		stats.Partitions = append(stats.Partitions, PartitionStats{
			ID: p.id, Watermark: timeOrZero(p.summary.Watermark), Lag: p.lag, Idle: p.idle, Paused: p.paused,
		})
		if p.summary.Position != nil {
			stats.Position = p.summary.Position
		}
		stats.Late += p.summary.Late
		tally.In += p.summary.Read
		tally.Rejected += p.summary.Rejected
		tally.Skipped += p.summary.Skipped
		for i := range flows {
			flows[i].add(p.summary.Flows[i])
		}
	}
	return stats, tally, flows
}

func timeOrZero(t int64) time.Time {
	if t == beforeAll {
		return time.Time{}
	}
	return time.Unix(0, t).UTC()
}
