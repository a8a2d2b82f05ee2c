// Package repair is REPAIR PIPELINE: it computes the rows of some ranges of event time again, beside
// the running pipeline, and puts them in the place of its targets' rows.
package repair

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"braid/api"
	"braid/connectors"
	"braid/engine/connect"
	"braid/engine/pipeline"
	"braid/engine/status"
	"braid/exec"
	"braid/exec/nanos"
	"braid/exec/operator"
	"braid/internal/lists"
	"braid/planner/plan"
)

// request is what a statement asks for.
type request struct {
	// Range is nil for the pipeline's gaps.
	Range           *connectors.TimeRange `json:",omitempty"`
	Force, KeepRows bool                  `json:",omitempty"`
}

// repair is the part of a job that changes no target: it ends with the new rows staged.
type repair struct {
	request
	id          string
	plan        *plan.Plan
	targets     []*target
	connections *connect.Connections
	config      pipeline.Config
	runScratch  func(context.Context, *pipeline.Run) error
	// standing asks the running pipeline, and show sets what the job's status says.
	standing func() status.Standing
	show     func(context.Context, progress) error
}

// setPlan refuses what needs no server to be seen.
func (r *repair) setPlan(p *plan.Plan) (err error) {
	r.plan = p
	r.targets, err = targetsOf(p)
	if err != nil {
		return err
	}
	return r.checkSources()
}

func (r *repair) close() {
	for _, t := range r.targets {
		t.close()
	}
}

func replace(c *connect.Connections, to connectors.Destination, r connectors.Replacing) (connectors.Replacement, error) {
	spec, can := to.Spec.(connectors.Replacer)
	if !can {
		return nil, fmt.Errorf("the rows of %s cannot be replaced", to.FullName())
	}
	return spec.Replace(c.Env(to.Connection), r)
}

// gapsOf lists a pipeline's, in the time of its results' rows.
func gapsOf(s status.Standing) []operator.Gap {
	if len(s.Slots) == 0 {
		return nil
	}
	return gapsIn(exec.SumStats(s.Plan, lists.Map(s.Slots, func(slot status.SlotStanding) exec.Stats { return slot.Stats })))
}

// gapsOfSlots lists them as each slot has them, which is how they are forgotten.
func gapsOfSlots(s status.Standing) (gaps []operator.Gap) {
	for _, slot := range s.Slots {
		gaps = append(gaps, gapsIn(slot.Stats)...)
	}
	return gaps
}

func gapsIn(counts exec.Stats) (gaps []operator.Gap) {
	for _, stage := range counts.Stages {
		gaps = append(gaps, stage.Gaps...)
	}
	return append(gaps, counts.FormerGaps...)
}

// survey looks at each target's rows of the range, or of some gaps, each made longer by overrun.
func (r *repair) survey(ctx context.Context, s status.Standing, gaps []operator.Gap, overrun time.Duration) error {
	for _, t := range r.targets {
		ranges := lists.Map(gaps, func(gap operator.Gap) connectors.TimeRange {
			return t.rangeOf(span{nanos.Floor(gap.From, time.Second), nanos.Add(gap.To, overrun)})
		})
		if r.Range != nil {
			ranges = []connectors.TimeRange{*r.Range}
		}
		if err := r.open(ctx, t, ranges, s); err != nil {
			return err
		}
	}
	return nil
}

func (r *repair) reach(growth int64) *reach {
	needs := newReach(r.plan, growth)
	for _, t := range r.targets {
		for _, wanted := range t.rowTimes {
			needs.add(t.output, wanted)
		}
	}
	return needs
}

// estimate says what the repair does, in sentences. inputs is nil where the pipeline has yet to start.
func (r *repair) estimate(inputs []*input) []string {
	lines := lists.Map(r.targets, (*target).estimate)
	if inputs != nil {
		lines = append(lines, describeReading(inputs))
	}
	if lookups := describeLookups(r.plan); lookups != "" {
		lines = append(lines, lookups)
	}
	return lines
}

// staged is a repair whose new rows are complete.
type staged struct {
	// gaps are those that the new rows mend, as they were just before the cut.
	gaps   []operator.Gap
	counts api.Pipeline
}

// stage computes the new rows. It gives nil if there is no gap to repair. tell hears the first estimate.
func (r *repair) stage(ctx context.Context, tell func(estimate []string)) (*staged, error) {
	s, err := r.awaitCaughtUp(ctx)
	if err == nil && r.Range == nil {
		_, err = r.awaitDelivered(ctx) // so that the rows which are on their way have made their gaps
		s = r.standing()
	}
	gaps := gapsOf(s)
	if err != nil || r.Range == nil && gaps == nil {
		return nil, err
	}
	// A late row may have changed a session that ends long after its gap.
	followsSessions, overrun := r.Range == nil, time.Duration(0)
	for growth := int64(1); ; {
		if err := r.survey(ctx, s, gaps, overrun); err != nil {
			return nil, err
		}
		c, done, err := r.attempt(ctx, growth, followsSessions, tell)
		if err != nil {
			return nil, err
		}
		tell = func([]string) {}
		switch fellShort, further := c.outcome(); {
		case fellShort:
			growth *= 4
		case followsSessions && further > 0:
			followsSessions, overrun = false, further
		default:
			return done, r.seal(ctx, done.counts)
		}
	}
}

// attempt takes a cut, and computes the rows from it into empty staging tables.
func (r *repair) attempt(ctx context.Context, growth int64, followsSessions bool, tell func([]string)) (*computation, *staged, error) {
	for _, t := range r.targets {
		if err := t.Prepare(ctx); err != nil {
			return nil, nil, err
		}
	}
	at, gaps, err := r.cut(ctx)
	if err != nil {
		return nil, nil, err
	}
	done := &staged{gaps: slices.DeleteFunc(gaps, func(gap operator.Gap) bool {
		return slices.ContainsFunc(r.targets, func(t *target) bool { return !t.covers(gap) })
	})}
	needs := r.reach(growth)
	inputs, err := r.findInputs(ctx, needs, at)
	if err != nil {
		return nil, nil, err
	}
	for _, t := range r.targets {
		// Rows may have come since the first survey.
		t.survey, err = t.Survey(ctx, t.writing())
		if err != nil {
			return nil, nil, err
		}
	}
	tell(r.estimate(inputs))
	c := r.newComputation(needs, inputs, followsSessions)
	done.counts, err = r.compute(ctx, c)
	for i := 0; i < len(inputs) && err == nil; i++ {
		err = r.checkRead(inputs[i], done.counts.Sources[i])
	}
	return c, done, err
}

func (r *repair) seal(ctx context.Context, counts api.Pipeline) (err error) {
	for i, t := range r.targets {
		t.Staged, err = t.Seal(ctx)
		if err != nil {
			return err
		} else if t.Staged.Rows > counts.Targets[i].Written {
			return connectors.Retryable(fmt.Errorf("rows of an earlier attempt have reached the staging table of %s", t.name()))
		}
	}
	return nil
}

// summary says what the repair has done, once it has.
func (r *repair) summary(counts api.Pipeline) string {
	var read int64
	for _, source := range counts.Sources {
		read += source.Read
	}
	parts := lists.Map(r.targets, func(t *target) string {
		replaced, _ := t.oldRows()
		return fmt.Sprintf("replaced %s of %s by %s", status.RowCount(replaced), t.name(), status.RowCount(t.Staged.Rows))
	})
	parts = append(parts, "read "+status.RowCount(read))
	if counts.DeadLettersTotal > 0 {
		parts = append(parts, "rejected "+status.RowCount(counts.DeadLettersTotal))
	}
	return strings.Join(parts, ", ")
}
