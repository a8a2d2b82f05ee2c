package repair

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"braid/connectors"
	"braid/engine/status"
	"braid/exec/nanos"
	"braid/exec/operator"
	"braid/parser"
	"braid/planner/plan"
	"braid/storage"
)

// target is one of the pipeline's outputs, and the rows of it that are replaced.
type target struct {
	output *plan.Output
	// column is the result's that the ranges are of.
	column int
	clock  *clock

	connectors.Replacing
	// Replacement is nil until the target has been surveyed.
	connectors.Replacement
	survey connectors.Survey
	// tick is the coarser precision of the result's column and the target's.
	tick time.Duration
	// rowTimes has the event times of each range's rows.
	rowTimes []span
}

// targetsOf refuses a plan whose rows of a time cannot be told from the others.
func targetsOf(p *plan.Plan) (targets []*target, _ error) {
	rebuild := "REBUILD PIPELINE " + parser.QuoteName(p.Name) + " writes the whole table again"
	for _, source := range p.Sources {
		if source.Time.Kind == plan.ProcessingTime {
			return nil, fmt.Errorf("%s goes by processing time, which a second reading would not give again\nhint: give it a WATERMARK", source.Name)
		}
	}
	for _, stage := range p.Stages {
		if j, joins := stage.Operator.(*plan.Join); joins && j.Ahead == plan.Unbounded {
			return nil, fmt.Errorf("%s has no window, so the rows of a time are never complete\nhint: %s", stage.Name, rebuild)
		}
	}
	clocks := clocksOf(p)
	for i := range p.Outputs {
		t := &target{output: &p.Outputs[i]}
		t.column, t.clock = clocks.timeColumn(t.output)
		_, isReplacer := t.output.Target.To.Spec.(connectors.Replacer)
		switch {
		case !isReplacer:
			return nil, fmt.Errorf("the rows that %s has been given cannot be replaced\nhint: only ClickHouse tables can be repaired; "+
				"to write a range's rows once more, run the query with start and end on its sources", t.name())
		case t.output.KeptCurrent():
			return nil, fmt.Errorf("%s holds a changing result, whose rows belong to no one time\nhint: %s", t.name(), rebuild)
		case slices.ContainsFunc(targets, func(other *target) bool { return other.output.Target.SameAs(t.output.Target) }):
			return nil, fmt.Errorf("two of the pipeline's queries write to %s, and their rows cannot be told apart\nhint: join them with UNION ALL", t.name())
		case t.clock == nil:
			return nil, fmt.Errorf("no column of %s has the event time of every row, so the rows of a range cannot be told from the others\n"+
				"hint: a repair needs the stream's WATERMARK column or else its _timestamp, a window's start or end, a session's end, "+
				"or coalesce of both times in a FULL JOIN; without one, %s", t.name(), rebuild)
		}
		targets = append(targets, t)
	}
	return targets, nil
}

func (t *target) name() string { return t.output.Target.To.FullName() }

func (t *target) writing() connectors.Writing {
	return connectors.Writing{Result: t.output.Target.Result(t.output.Columns(), false)}
}

func (t *target) close() {
	if t.Replacement != nil {
		_ = t.Close() // nothing is pending on its connections
		t.Replacement = nil
	}
}

// storable gives about the nearest time that any DateTime holds.
func storable(t time.Time) time.Time {
	if latest := time.Date(2106, 1, 1, 0, 0, 0, 0, time.UTC); t.After(latest) {
		return latest
	} else if t.Unix() < 0 {
		return nanos.Time(0)
	}
	return t
}

// rangeOf gives the values of the column in the rows of some event times.
func (t *target) rangeOf(rowTimes span) connectors.TimeRange {
	values := t.clock.values(rowTimes)
	if !t.clock.isBound {
		values.lo = nanos.Floor(values.lo, time.Second) // the target may have cut the fraction off
	}
	return connectors.TimeRange{From: storable(nanos.Time(values.lo)), To: storable(nanos.Time(nanos.Add(values.hi, 1)))}
}

// roundUp moves a range's ends to whole ticks, since a value is in it if it is there once it has been cut to one.
func (t *target) roundUp(r connectors.TimeRange) connectors.TimeRange {
	return connectors.TimeRange{From: r.From.Add(t.tick - 1).Truncate(t.tick), To: r.To.Add(t.tick - 1).Truncate(t.tick)}
}

// covers reports whether the ranges have all the rows of a gap.
func (t *target) covers(gap operator.Gap) bool {
	needed := t.roundUp(t.rangeOf(span{gap.From, gap.To}))
	return slices.ContainsFunc(t.Ranges, func(r connectors.TimeRange) bool { return !r.From.After(needed.From) && !r.To.Before(needed.To) })
}

func mergeRanges(ranges []connectors.TimeRange) (merged []connectors.TimeRange) {
	slices.SortFunc(ranges, func(a, b connectors.TimeRange) int { return a.From.Compare(b.From) })
	for _, r := range ranges {
		if last := len(merged) - 1; last < 0 || r.From.After(merged[last].To) {
			merged = append(merged, r)
		} else if r.To.After(merged[last].To) {
			merged[last].To = r.To
		}
	}
	return merged
}

// open surveys the target's rows of some ranges.
func (r *repair) open(ctx context.Context, t *target, ranges []connectors.TimeRange, s status.Standing) (err error) {
	field := t.output.Columns()[t.column]
	t.close()
	t.Replacing = connectors.Replacing{ID: r.id, Column: field.Name, Ranges: mergeRanges(ranges), Writer: status.WriterOf(s.StateID, r.plan.Name)}
	t.Replacement, err = replace(r.connections, t.output.Target.To, t.Replacing)
	if err != nil {
		return err
	}
	t.survey, err = t.Survey(ctx, t.writing())
	if err != nil {
		return err
	}
	t.tick, t.rowTimes = max(t.survey.Tick, time.Duration(field.Type.NanosPerTick())), nil
	for i, values := range t.Ranges {
		t.Ranges[i] = t.roundUp(values)
		t.rowTimes = append(t.rowTimes, t.clock.rowTimes(span{t.Ranges[i].From.UnixNano(), t.Ranges[i].To.UnixNano() - 1}))
	}
	if t.survey.Untimed > 0 && !r.Force && !r.KeepRows {
		return fmt.Errorf("%s, so any of them that belong in the range would be there twice\n"+
			"hint: add KEEP ROWS if the range is later than all of them, or else REBUILD PIPELINE %s", t.describeUntimed(), parser.QuoteName(r.plan.Name))
	}
	return r.judgeWriters(ctx, t, s)
}

func (t *target) describeUntimed() string {
	return fmt.Sprintf("%s has %s of this pipeline with no time in %s, as from before that column was added", t.name(), status.RowCount(t.survey.Untimed), parser.QuoteName(t.Column))
}

// judgeWriters decides on the rows that may be the pipeline's, though they do not name its state.
func (r *repair) judgeWriters(ctx context.Context, t *target, s status.Standing) error {
	var doubtful []string
	var rows int64
	for _, writer := range slices.Sorted(maps.Keys(t.survey.Rows)) {
		_, name, _ := strings.Cut(writer, "-")
		isNamesake := parser.SameName(name, r.plan.Name)
		if isNamesake && s.StateID == "" {
			t.Writer = writer // only for the estimate, before the state is loaded
		} else if writer == "" || isNamesake && writer != t.Writer {
			doubtful, rows = append(doubtful, writer), rows+t.survey.Rows[writer]
		}
	}
	switch {
	case r.KeepRows:
		return nil
	case r.Force:
		t.Former = doubtful
		return nil
	case doubtful == nil || s.StateID == "":
		return nil
	case len(doubtful) == 1 && doubtful[0] == "" && t.survey.Rows[t.Writer] > 0:
		// They are another writer's if the target has as many signed rows as the pipeline has written.
		var written int64
		for _, slot := range s.Slots {
			written += slot.Queues[storage.QueueID(t.output.ID)].DeliveredRows
		}
		if signed, err := t.CountSigned(ctx); err != nil || signed >= written && written > 0 {
			return err
		}
	}
	return fmt.Errorf("%s has %s in the range with no writer, or from another state under this pipeline's name, so they may or may not be its own\n"+
		"hint: add FORCE to replace them too, or KEEP ROWS to leave them beside the new rows", t.name(), status.RowCount(rows))
}

// oldRows counts those that the survey has found, by whether they are replaced.
func (t *target) oldRows() (replaced, kept int64) {
	for writer, rows := range t.survey.Rows {
		if writer == t.Writer || slices.Contains(t.Former, writer) {
			replaced += rows
		} else {
			kept += rows
		}
	}
	return replaced, kept
}

// estimate says what the repair does to the target.
func (t *target) estimate() string {
	first, last := t.Ranges[0], t.Ranges[len(t.Ranges)-1]
	inParts := ""
	if len(t.Ranges) > 1 {
		inParts = fmt.Sprintf("in %d ranges ", len(t.Ranges))
	}
	replaced, kept := t.oldRows()
	text := fmt.Sprintf("It replaces %s of %s, with %s %sfrom %s up to %s.", status.RowCount(replaced), t.name(),
		parser.QuoteName(t.Column), inParts, formatTime(first.From), formatTime(last.To))
	if forced := replaced - t.survey.Rows[t.Writer]; forced > 0 {
		text += fmt.Sprintf(" That includes %s with no writer, or from another state.", status.RowCount(forced))
	}
	if t.survey.Untimed > 0 {
		text += " " + t.describeUntimed() + ". They stay."
	}
	if kept > 0 {
		text += fmt.Sprintf(" It leaves %s of other writers there.", status.RowCount(kept))
	}
	return strings.Join(append([]string{text}, t.survey.Notes...), " ")
}

func formatTime(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }
