package status

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"braid/api"
	"braid/exec"
	"braid/exec/nanos"
	"braid/exec/operator"
	"braid/planner/plan"
)

// DisplayName is what statuses and notices call a plan.
func DisplayName(plan *plan.Plan) string { return cmp.Or(plan.Name, "query") }

// Of puts names to a dataflow's counts, and says what they mean.
func Of(plan *plan.Plan, stats exec.Stats) api.Pipeline {
	status := countsOf(plan, stats)
	status.Waits = waitsOf(plan, &status, stats)
	for i := range status.Stages {
		// The rows that NOT EXISTS does not match are those that it is there to find.
		if stage := &status.Stages[i]; stage.Sides != nil && !stage.Sides[0].Table && !stage.Anti {
			sides := sidesOf(plan, &status, i, stats.Stages[i].Evidence)
			stage.Diagnosis = diagnose(sides[0], sides[1])
		}
	}
	return status
}

func countsOf(plan *plan.Plan, stats exec.Stats) api.Pipeline {
	status := api.Pipeline{
		Name: DisplayName(plan), Targets: targetsOf(plan), Target: api.Target{Name: TargetNames(plan)},
		Sources: []api.Source{}, Stages: []api.Stage{}, Flows: stats.Flows, Mended: mendedOf(plan, stats), Gaps: gapsOf(plan, stats),
		Discarded: stats.Discarded,
	}
	for i, s := range stats.Sources {
		status.Sources = append(status.Sources, sourceStatus(&plan.Sources[i], s))
	}
	for i, s := range stats.Stages {
		status.Stages = append(status.Stages, stageStatus(&plan.Stages[i], s))
		status.StateRows += s.HeldRows
		status.StateBytes += s.HeldBytes
	}
	return status
}

func sourceStatus(planned *plan.Source, stats exec.SourceStats) api.Source {
	source := api.Source{Name: planned.Name, Late: stats.Late, Watermark: stats.Watermark, Partitions: []api.Partition{}, Refresh: refreshOf(planned, stats)}
	for _, tally := range stats.Tallies {
		source.Tallies, source.Read = append(source.Tallies, api.Tally(tally)), tally.In
	}
	for _, p := range stats.Current() {
		shown := Labelled(p.ID, p.Label)
		shown.Watermark, shown.Lag, shown.Idle, shown.Paused, shown.AwaitedUntil = p.Watermark, p.Lag, p.Idle, p.Paused, p.AwaitedUntil
		source.Partitions = append(source.Partitions, shown)
		source.Lag += p.Lag
	}
	source.Snapshot = snapshotOf(planned, stats, source.Lag)
	if kind := planned.Time.Kind; len(source.Partitions) > 0 && (kind == plan.ColumnTime || kind == plan.RecordTime) {
		source.HeldBackBy = &stats.Holder
	}
	return source
}

func stageStatus(planned *plan.Stage, stats exec.StageStats) api.Stage {
	stage := api.Stage{
		ID: planned.Name, In: stats.Sides[0].In + stats.Sides[1].In, Duplicates: stats.Duplicates,
		StateRows: stats.HeldRows, StateBytes: stats.HeldBytes, Evicted: stats.Evicted, Anti: planned.Test() == plan.Anti,
		LooksUpChanges: planned.LooksUpChanges(),
	}
	for _, tally := range stats.Tallies {
		stage.Tallies = append(stage.Tallies, api.Tally(tally))
	}
	if !planned.Operator.Pairs() {
		return stage
	}
	stage.Out = new(api.Tally)
	if len(stage.Tallies) > 0 {
		*stage.Out = stage.Tallies[0]
	}
	if verb := planned.Operator.Folding(); verb != "" {
		stage.Groups = &api.Groups{Verb: verb, Folded: stats.Folded, Late: stats.Sides[0].SetAside, Waiting: stats.Sides[0].Waiting}
		return stage
	}
	for i, s := range stats.Sides {
		side := api.Side{Name: planned.Inputs[i].Name, In: s.In, Matched: s.Matched, Waiting: s.Waiting, SetAside: s.SetAside}
		if i == 1 && planned.Test() != "" {
			side = api.Side{Name: side.Name, In: side.In, Subquery: true}
		}
		seen := &stats.Evidence[i]
		side.Table, side.Keys = planned.Operator.ReadsTable(i), seen.Keys
		if seen.Newest != 0 {
			side.Oldest, side.Newest = nanos.Time(seen.Oldest), nanos.Time(seen.Newest)
		}
		for cause, u := range s.Unmatched {
			side.Unmatched += u.Rows
			if u.Rows > 0 && !planned.IsForNulls() {
				side.Causes = append(side.Causes, api.Cause{Name: operator.Cause(cause).String(), Rows: u.Rows, Keys: u.Keys})
			}
		}
		slices.SortStableFunc(side.Causes, func(a, b api.Cause) int { return cmp.Compare(b.Rows, a.Rows) })
		stage.Sides = append(stage.Sides, side)
	}
	return stage
}

// DescribeWatermark is for a source with event time.
func DescribeWatermark(source *api.Source) string {
	text := "no watermark yet"
	if !source.Watermark.IsZero() {
		text = "watermark " + source.Watermark.Format(time.RFC3339Nano)
	}
	holder := api.Partition{ID: *source.HeldBackBy}
	if at := slices.IndexFunc(source.Partitions, func(p api.Partition) bool { return p.ID == holder.ID }); at >= 0 {
		holder = source.Partitions[at]
	}
	return fmt.Sprintf("%s, held back by partition %s", text, holder.Name())
}

// Explain draws a plan with a run's counts on it.
func Explain(planned *plan.Plan, status *api.Pipeline) string {
	return planned.Explain(func(part plan.Part) (lines []string) {
		switch part.Kind {
		case plan.SourcePart:
			source := &status.Sources[part.Index]
			lines = describeTallies(source.Tallies, source.Describe)
			lines = append(lines, describeMended(status, source.Name)...)
			if source.HeldBackBy != nil {
				lines = append(lines, DescribeWatermark(source))
			}
		case plan.InputPart:
			if groups := status.Stages[part.Index].Groups; groups != nil {
				lines = append(lines, groups.String())
			}
			if sides := status.Stages[part.Index].Sides; sides != nil {
				lines = append(lines, sides[part.Side].String())
				for _, cause := range sides[part.Side].Causes {
					lines = append(lines, cause.String())
				}
				if samples := sides[part.Side].Samples(); samples != "" && status.Stages[part.Index].Diagnosis != nil {
					lines = append(lines, samples)
				}
			}
		case plan.StagePart:
			if stage := &status.Stages[part.Index]; stage.Tallies != nil {
				lines = describeTallies(stage.Tallies, stage.Describe)
			} else {
				lines = append(lines, humanize.Comma(stage.Duplicates)+" duplicate")
			}
			if diagnosis := status.Stages[part.Index].Diagnosis; diagnosis != nil {
				lines = append(lines, "why rows do not match: "+diagnosis.String())
			}
			if evicted := status.Stages[part.Index].Evicted; evicted > 0 {
				lines = append(lines, humanize.Comma(evicted)+" evicted")
			}
			for _, gap := range status.Gaps {
				if gap.Stage == status.Stages[part.Index].ID {
					lines = append(lines, "gap: "+gap.String())
				}
			}
		case plan.OutputPart:
			lines = append(lines, humanize.Comma(status.Targets[part.Index].In())+" rows")
			if part.Index == len(status.Targets)-1 {
				lines = append(lines, describeMended(status, "")...)
			}
		}
		return lines
	})
}

func describeTallies(tallies []api.Tally, describe func(api.Tally) string) (lines []string) {
	for i, tally := range tallies {
		line := describe(tally)
		if way := api.Way(tallies, i); way != "" {
			line = way + ": " + line
		}
		lines = append(lines, line)
	}
	return lines
}
