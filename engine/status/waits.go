package status

import (
	"encoding/json"
	"fmt"
	"slices"

	"braid/api"
	"braid/connectors"
	"braid/exec"
	"braid/internal/lists"
	"braid/planner/plan"
)

// snapshotOf goes by the position that was committed last. It is nil unless a snapshot is being read.
func snapshotOf(planned *plan.Source, stats exec.SourceStats, lag int64) *api.Snapshot {
	var position connectors.Position
	if !planned.Origin.Logged || json.Unmarshal(stats.Position, &position) != nil || !position.InSnapshot {
		return nil
	}
	return &api.Snapshot{Read: position.SnapshotRows, Left: lag}
}

// sourcesOf lists those whose rows reach an input.
func sourcesOf(planned *plan.Plan, status *api.Pipeline, input plan.Input) []*api.Source {
	sources, _ := planned.Upstream(input.Flows...)
	return lists.Map(sources, func(i int) *api.Source { return &status.Sources[i] })
}

// waitsOf lists the tables that hold up streams, and then what each stage's rows wait for.
func waitsOf(planned *plan.Plan, status *api.Pipeline, stats exec.Stats) (waits []api.Wait) {
	for i, source := range stats.Sources {
		if !planned.OverTables() && slices.ContainsFunc(source.Partitions, func(p exec.PartitionStats) bool { return p.Owed }) {
			waits = append(waits, api.Wait{For: planned.Sources[i].Name, Text: "The streams that look it up wait until it has been read to its end."})
		}
	}
	for i, stage := range status.Stages {
		inputs := planned.Stages[i].Inputs
		// The watermark that ends a wait is that of the input, or failing that of the rows' own.
		add := func(rows string, ends, own plan.Input) {
			slowest := slowestOf(sourcesOf(planned, status, ends))
			if slowest == nil {
				slowest = slowestOf(sourcesOf(planned, status, own))
			}
			if slowest != nil {
				waits = append(waits, api.Wait{For: slowest.Name, Text: fmt.Sprintf("%s: %s. It has %s.", stage.ID, rows, DescribeWatermark(slowest))})
			}
		}
		if stage.Groups != nil && stage.Groups.Waiting > 0 {
			add(RowCount(stage.Groups.Waiting)+" in windows that its time has yet to pass", inputs[0], inputs[0])
		}
		for side, s := range stage.Sides {
			if s.Waiting > 0 {
				add(fmt.Sprintf("%s of %s with no pair so far, kept until its time passes the window", RowCount(s.Waiting), s.Name), inputs[1-side], inputs[side])
			}
		}
	}
	return waits
}

// slowestOf gives the source with the lowest watermark, or nil if none has event time.
func slowestOf(sources []*api.Source) (slowest *api.Source) {
	for _, s := range sources {
		if s.HeldBackBy != nil && (slowest == nil || s.Watermark.Before(slowest.Watermark)) {
			slowest = s
		}
	}
	return slowest
}
