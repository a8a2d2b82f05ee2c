package status

import (
	"fmt"

	"github.com/dustin/go-humanize"

	"braid/api"
	"braid/exec"
	"braid/internal/lists"
)

// A join matches almost nothing if under one row in almostNoneIn finds a pair.
const almostNoneIn = 50

// Warnings gives those that follow from a status's counts. finished says that its input has ended.
func Warnings(status *api.Pipeline, finished bool) []string {
	return append(matchWarnings(status, finished), lossWarnings(status)...)
}

// lossWarnings tells of stalls, gaps, repeated keys and evictions.
func lossWarnings(status *api.Pipeline) []string {
	var evicted int64
	for _, stage := range status.Stages {
		evicted += stage.Evicted
	}
	warnings := append(TimeWarnings(status), repeatWarnings(status)...)
	if evicted > 0 {
		return append(warnings, evictionWarning(evicted))
	}
	return warnings
}

// matchWarnings explains each join in which almost nothing matches. While a
// pipeline runs, a few rows are no evidence: their pairs may be on the way.
func matchWarnings(status *api.Pipeline, finished bool) []string {
	const fewRows = 100
	var warnings []string
	for _, stage := range status.Stages {
		if stage.Sides == nil || stage.Sides[0].Table {
			continue
		}
		left, right := stage.Sides[0], stage.Sides[1]
		// EXISTS is often there to pick out a few rows, and NOT EXISTS to drop a few.
		if stage.Anti || right.Subquery && left.Matched > 0 {
			continue
		}
		if stage.LooksUpChanges && !finished {
			left.In, left.Waiting = left.In-left.Waiting, 0
		}
		judged := left.In >= fewRows || left.Unmatched >= fewRows/10 || finished && left.In > 0
		if !judged || left.Matched*almostNoneIn >= left.In || right.In > 0 && right.Matched*almostNoneIn >= right.In {
			continue
		}
		text := fmt.Sprintf("%s matched %s of %s rows of %s.", stage.ID, humanize.Comma(left.Matched), humanize.Comma(left.In), left.Name)
		if stage.Diagnosis != nil {
			text += " " + stage.Diagnosis.Text
		}
		if slowest := slowestSource(status); left.Waiting > left.Unmatched && slowest != nil {
			text += fmt.Sprintf(" %s still wait: %s has %s.", humanize.Comma(left.Waiting), slowest.Name, DescribeWatermark(slowest))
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

func slowestSource(status *api.Pipeline) *api.Source {
	return slowestOf(lists.Map(status.Sources, func(s api.Source) *api.Source { return &s }))
}
