package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"braid/api"
	"braid/exec"
	"braid/planner"
)

func displayName(plan *planner.Plan) string { return cmp.Or(plan.Name, "query") }

func targetName(target planner.Target) string {
	if target.Kind == planner.Kafka {
		return target.Connection + "." + target.Topic
	} else if target.Kind != planner.ClickHouse {
		return string(target.Kind)
	}
	parts := []string{target.Connection, target.Database, target.Table}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ".")
}

// statusOf puts names to a dataflow's counts.
func statusOf(plan *planner.Plan, stats exec.Stats) api.Pipeline {
	status := api.Pipeline{
		Name: displayName(plan), Target: api.Target{Name: targetName(plan.Target)},
		Sources: []api.Source{}, Stages: []api.Stage{},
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

func sourceStatus(plan *planner.Source, stats exec.SourceStats) api.Source {
	source := api.Source{Name: plan.Name, Late: stats.Late, Watermark: stats.Watermark, Partitions: []api.Partition{}}
	for _, tally := range stats.Tallies {
		source.Tallies, source.Read = append(source.Tallies, api.Tally(tally)), tally.In
	}
	for _, p := range stats.Partitions {
		source.Partitions = append(source.Partitions, api.Partition{ID: p.ID, Watermark: p.Watermark, Lag: p.Lag, Idle: p.Idle, Paused: p.Paused})
		source.Lag += p.Lag
	}
	if kind := plan.Time.Kind; len(stats.Partitions) > 0 && (kind == planner.ColumnTime || kind == planner.RecordTime) {
		source.HeldBackBy = &stats.Holder
	}
	return source
}

func stageStatus(plan *planner.Stage, stats exec.StageStats) api.Stage {
	stage := api.Stage{
		ID: plan.ID, In: stats.Sides[0].In + stats.Sides[1].In, Duplicates: stats.Duplicates,
		StateRows: stats.HeldRows, StateBytes: stats.HeldBytes, Evicted: stats.Evicted,
	}
	if plan.Join == nil {
		return stage
	}
	stage.Out = new(api.Tally(stats.Out))
	for i, s := range stats.Sides {
		side := api.Side{Name: plan.Inputs[i].Name, In: s.In, Matched: s.Matched, Waiting: s.Waiting, SetAside: s.SetAside}
		side.Table = plan.Join.OfTables() || i == 1 && (plan.Join.Form == planner.CurrentJoin || plan.Join.Form == planner.VersionedJoin)
		for cause, u := range s.Unmatched {
			if side.Unmatched += u.Rows; u.Rows > 0 {
				side.Causes = append(side.Causes, api.Cause{Name: exec.Cause(cause).String(), Rows: u.Rows, Keys: u.Keys})
			}
		}
		slices.SortStableFunc(side.Causes, func(a, b api.Cause) int { return cmp.Compare(b.Rows, a.Rows) })
		stage.Sides = append(stage.Sides, side)
	}
	return stage
}

// matchWarnings explains each join in which almost nothing matches. While a
// pipeline runs, a few rows are no evidence: their pairs may be on the way.
func matchWarnings(status *api.Pipeline, finished bool) []string {
	const fewRows, almostNoneIn = 100, 50
	var warnings []string
	for _, stage := range status.Stages {
		if stage.Sides == nil || stage.Sides[0].Table {
			continue
		}
		left, right := stage.Sides[0], stage.Sides[1]
		judged := left.In >= fewRows || left.Unmatched >= fewRows/10 || finished && left.In > 0
		if !judged || left.Matched*almostNoneIn >= left.In || right.In > 0 && right.Matched*almostNoneIn >= right.In {
			continue
		}
		text := fmt.Sprintf("%s matched %s of %s rows of %s.", stage.ID, humanize.Comma(left.Matched), humanize.Comma(left.In), left.Name)
		for _, side := range stage.Sides {
			if side.In == 0 {
				text += fmt.Sprintf(" No row of %s has reached it.", side.Name)
			} else if len(side.Causes) > 0 {
				text += fmt.Sprintf(" Most unmatched rows of %s: %s.", side.Name, side.Causes[0])
			}
		}
		if slowest := slowestSource(status); left.Waiting > left.Unmatched && slowest != nil {
			text += fmt.Sprintf(" %s still wait: %s has %s.", humanize.Comma(left.Waiting), slowest.Name, describeWatermark(slowest))
		}
		warnings = append(warnings, text+" EXPLAIN ANALYZE shows more.")
	}
	return warnings
}

func evictedRows(stats exec.Stats) (rows int64) {
	for _, stage := range stats.Stages {
		rows += stage.Evicted
	}
	return rows
}

func evictionWarning(rows int64) string {
	return fmt.Sprintf("%s rows have been evicted to keep to max_state, so pairs may be missing and duplicates let through.", humanize.Comma(rows))
}

func slowestSource(status *api.Pipeline) (slowest *api.Source) {
	for i := range status.Sources {
		if s := &status.Sources[i]; s.HeldBackBy != nil && (slowest == nil || s.Watermark.Before(slowest.Watermark)) {
			slowest = s
		}
	}
	return slowest
}

// describeWatermark is for a source with event time.
func describeWatermark(source *api.Source) string {
	text := "no watermark yet"
	if !source.Watermark.IsZero() {
		text = "watermark " + source.Watermark.Format(time.RFC3339Nano)
	}
	return fmt.Sprintf("%s, held back by partition %d", text, *source.HeldBackBy)
}

// explainWithCounts draws a plan with a run's counts on it.
func explainWithCounts(plan *planner.Plan, status *api.Pipeline) string {
	return plan.Explain(func(part planner.Part) (lines []string) {
		switch part.Kind {
		case planner.SourcePart:
			source := &status.Sources[part.Index]
			for _, tally := range source.Tallies {
				lines = append(lines, source.Describe(tally))
			}
			if source.HeldBackBy != nil {
				lines = append(lines, describeWatermark(source))
			}
		case planner.InputPart:
			if sides := status.Stages[part.Index].Sides; sides != nil {
				lines = append(lines, sides[part.Side].String())
				for _, cause := range sides[part.Side].Causes {
					lines = append(lines, cause.String())
				}
			}
		case planner.StagePart:
			if stage := &status.Stages[part.Index]; stage.Out != nil {
				lines = append(lines, stage.Out.Describe("out"))
			} else {
				lines = append(lines, humanize.Comma(stage.Duplicates)+" duplicate")
			}
			if evicted := status.Stages[part.Index].Evicted; evicted > 0 {
				lines = append(lines, humanize.Comma(evicted)+" evicted")
			}
		case planner.OutputPart:
			lines = append(lines, humanize.Comma(status.Target.In())+" rows")
		}
		return lines
	})
}
