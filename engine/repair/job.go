package repair

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"braid/api"
	"braid/connectors"
	"braid/engine/catalog"
	"braid/engine/connect"
	"braid/engine/pipeline"
	"braid/engine/reconcile"
	"braid/engine/status"
	"braid/exec/operator"
	"braid/internal/lists"
	"braid/parser"
	"braid/planner/plan"
)

// A repair goes through these steps. Each is stored before it is taken.
//
//	waiting     for a cut                            after a kill, both begin again
//	computing   the new rows, into staging tables    and no target has changed
//	replacing   each target's rows: first the new    after a kill, it goes on; the target
//	            are put in, then the old deleted     shows what it has of the new rows
//
// TestSlow_RepairThroughKills kills braid after each statement that changes a table, and ClickHouse after an ATTACH.
const (
	stepWaiting   = "waiting"
	stepComputing = "computing"
	stepReplacing = "replacing"
)

// Kind implements reconcile.JobKind.
type Kind struct {
	// RunScratch executes a run on a temporary store.
	RunScratch func(context.Context, *pipeline.Run) error
}

// Data is what a job stores.
type Data struct {
	request
	Targets []storedTarget
	// Told is set once the estimate has been given in full.
	Told bool `json:",omitempty"`
	// Gaps and Summary are set for the last step.
	Gaps    []operator.Gap `json:",omitempty"`
	Summary string         `json:",omitempty"`
}

type storedTarget struct {
	To connectors.Destination
	connectors.Replacing
	// Inserted is set once it has the new rows.
	Inserted bool `json:",omitempty"`
}

const (
	// beginTimeout bounds the estimate, for which others wait.
	beginTimeout = time.Minute
	// furthestAhead is how far in the future a range may end while rows keep coming.
	furthestAhead = time.Hour
)

// Begin implements reconcile.JobKind.
func (k Kind) Begin(ctx context.Context, start *reconcile.JobStart) error {
	c := start.Command
	r := &repair{request: request{Force: c.Force, KeepRows: c.KeepRows}, id: start.Job.ID, connections: start.Pipeline.Connections}
	defer r.close()
	switch {
	case start.Pipeline.Paused && !c.Explain:
		return c.Name.Errorf("the pipeline %q is paused, and a repair needs to see how far it has written", c.Name.Text).
			Hintf("RESUME PIPELINE %s first", parser.QuoteName(c.Name.Text))
	case c.Range != nil:
		r.Range = &connectors.TimeRange{From: storable(c.Range.From), To: storable(c.Range.To)}
	}
	ctx, cancel := context.WithTimeout(ctx, beginTimeout)
	defer cancel()
	data, err := r.begin(ctx, start)
	if err != nil && !errors.Is(err, reconcile.ErrNothingToDo) && !errors.Is(err, connectors.ErrRetryable) {
		return connectors.Misconfigured(err)
	}
	start.Job.Step = stepWaiting
	start.Job.Encode(data)
	return err
}

func (r *repair) begin(ctx context.Context, start *reconcile.JobStart) (data Data, _ error) {
	p := start.Pipeline.Plan
	s, isCurrent := currentStanding(ctx, start)
	if isCurrent {
		p = s.Plan
	}
	if err := r.setPlan(p); err != nil {
		return data, err
	}
	data.request, data.Targets = r.request, r.stored()
	if r.Range != nil && r.Range.To.After(start.Now().Add(furthestAhead)) && !r.connections.UntilEnd &&
		slices.ContainsFunc(p.Sources, func(s plan.Source) bool { return s.Origin.Endless() }) {
		return data, errors.New("the range ends in the future, so the pipeline has yet to write its rows\nhint: end it earlier; a time with no zone is in UTC")
	}
	gaps := gapsOf(s)
	if r.Range == nil && gaps == nil && !isCurrent {
		start.Tell("Its gaps are looked at once the pipeline has started.")
		return data, nil
	} else if r.Range == nil && gaps == nil {
		start.Job.Note = noGaps
		return data, reconcile.ErrNothingToDo
	}
	if err := r.survey(ctx, s, gaps, 0); errors.Is(err, connectors.ErrUnprepared) && (!isCurrent || s.State == api.Starting) {
		start.Tell("Its targets are looked at once the pipeline has started.")
		return data, nil
	} else if err != nil {
		return data, err
	}
	var inputs []*input
	if isCurrent {
		var err error
		inputs, err = r.findInputs(ctx, r.reach(1), s)
		if err != nil {
			return data, err
		}
	}
	for _, line := range r.estimate(inputs) {
		start.Tell(line)
	}
	data.Told = isCurrent
	return data, nil
}

// currentStanding gives a pipeline that has just started a moment for its first commit. isCurrent
// is false without one, or where the same script changes the pipeline.
func currentStanding(ctx context.Context, start *reconcile.JobStart) (_ status.Standing, isCurrent bool) {
	ctx, cancel := context.WithTimeout(ctx, connect.ProbeTimeout)
	defer cancel()
	for {
		s, hasSameSQL := start.Standing()
		if !hasSameSQL || isLoaded(s) || s.State != api.Starting && s.State != api.Running || sleep(ctx, pollInterval) != nil {
			return s, hasSameSQL && isLoaded(s)
		}
	}
}

const noGaps = "the pipeline has no gaps"

func (r *repair) stored() []storedTarget {
	return lists.Map(r.targets, func(t *target) storedTarget {
		t.ID = r.id
		return storedTarget{To: t.output.Target.To, Replacing: t.Replacing}
	})
}

// job is a stored repair in its leader's hands.
type job struct {
	*reconcile.JobRun
	Data
}

func (j *job) save(ctx context.Context, step, note string, final bool) error {
	return j.Save(ctx, func(stored *catalog.Job) {
		stored.Step, stored.Note, stored.Final, stored.Counts = step, note, final, catalog.JobCounts{}
		stored.Encode(j.Data)
	})
}

// progress is what the job's status says.
type progress struct {
	step, note string
	counts     catalog.JobCounts
}

func (j *job) show(ctx context.Context, p progress) error {
	if p == (progress{j.Job.Step, j.Job.Note, j.Job.Counts}) {
		return nil
	}
	return j.Save(ctx, func(stored *catalog.Job) {
		stored.Step, stored.Note, stored.Counts = p.step, p.note, p.counts
		stored.Encode(j.Data)
	})
}

// Run implements reconcile.JobKind.
func (k Kind) Run(ctx context.Context, run *reconcile.JobRun) error {
	j := &job{JobRun: run}
	if err := run.Job.Decode(&j.Data); err != nil {
		return err
	}
	if run.Job.Step != stepReplacing {
		if found, err := j.stage(ctx, k); err != nil {
			return err
		} else if !found {
			return j.save(ctx, stepWaiting, noGaps, false)
		}
	}
	if err := j.save(ctx, stepReplacing, "", true); err != nil {
		return err
	}
	for i := range j.Targets {
		err := j.replace(ctx, &j.Targets[i])
		if errors.Is(err, connectors.ErrMisconfigured) {
			// It may be cancelled again, since a new repair mends whatever this one leaves.
			err = errors.Join(fmt.Errorf("%w; until a repair of the range ends, %s may have both its old and its new rows", err, j.Targets[i].To.FullName()),
				j.save(ctx, stepReplacing, "", false))
		}
		if err != nil {
			return err
		}
	}
	return j.finish(ctx)
}

// stage takes the first two steps, and reports whether there is anything to replace.
func (j *job) stage(ctx context.Context, k Kind) (found bool, _ error) {
	r := &repair{
		request: j.request, id: j.Job.ID, connections: j.Connections, config: j.Config(), runScratch: k.RunScratch,
		standing: j.Standing, show: j.show,
	}
	defer r.close()
	s, err := r.awaitLoaded(ctx)
	if err != nil {
		return false, err
	} else if err := r.setPlan(s.Plan); err != nil {
		return false, err
	}
	done, err := r.stage(ctx, func(estimate []string) {
		for i := 0; i < len(estimate) && !j.Told; i++ {
			j.Tell(estimate[i])
		}
		j.Told = true
	})
	if done == nil || err != nil {
		return false, err
	}
	j.Targets, j.Gaps, j.Summary = r.stored(), done.gaps, r.summary(done.counts)
	return true, nil
}

func (j *job) replace(ctx context.Context, t *storedTarget) error {
	replacement, err := replace(j.Connections, t.To, t.Replacing)
	if err != nil {
		return err
	}
	defer replacement.Close()
	name := t.To.FullName()
	if !t.Inserted {
		if err := j.KeepTrying(ctx, name, func() error { return replacement.Insert(ctx) }); err != nil {
			return err
		}
		t.Inserted = true
		if err := j.save(ctx, stepReplacing, "", true); err != nil {
			return err
		}
	}
	for pause := pollInterval; ; pause = min(2*pause, status.LongestBackoff) {
		var left int64
		err := j.KeepTrying(ctx, name, func() (err error) {
			left, err = replacement.DeleteOld(ctx)
			return err
		})
		if err != nil || left == 0 {
			return err
		}
		if pause >= time.Second {
			err = j.show(ctx, progress{step: stepReplacing, note: fmt.Sprintf("%s has yet to delete %s; system.mutations says why", name, status.RowCount(left))})
		}
		if err := errors.Join(err, sleep(ctx, pause)); err != nil {
			return err
		}
	}
}

// forgetGaps has the pipeline forget those that are mended, and remarks on any that stay.
func (j *job) forgetGaps(ctx context.Context) (remark string, _ error) {
	if len(j.Gaps) == 0 {
		return "", nil
	}
	waiter := &repair{standing: j.Standing, show: func(context.Context, progress) error { return nil }}
	s, err := waiter.awaitLoaded(ctx)
	if err != nil {
		// The job ends all the same, since no change could mend a failed pipeline until it has.
		return "; the pipeline does not run, so it still lists the gaps", ctx.Err()
	}
	now := gapsOfSlots(s)
	if slices.ContainsFunc(now, func(gap operator.Gap) bool {
		return !slices.Contains(j.Gaps, gap) && slices.ContainsFunc(j.Gaps, func(old operator.Gap) bool { return old.IsPartOf(gap) })
	}) {
		remark = "; more late rows have come since, so a gap remains"
	}
	mended := slices.DeleteFunc(slices.Clone(j.Gaps), func(gap operator.Gap) bool { return !slices.Contains(now, gap) })
	if len(mended) == 0 {
		return remark, nil
	}
	return remark, j.Command(ctx, pipeline.Commands{PurgeGaps: true, RepairedGaps: mended})
}

func (j *job) finish(ctx context.Context) error {
	remark, err := j.forgetGaps(ctx)
	if err != nil {
		return err
	}
	note := j.Summary + remark
	if counts, err := j.Status(ctx); err == nil && counts.DeadLetters > 0 {
		note += "; RETRY DEAD LETTERS would write any of the range's rows a second time"
	}
	return j.save(ctx, stepReplacing, note, true)
}

// CleanUp implements reconcile.JobKind.
func (Kind) CleanUp(ctx context.Context, run *reconcile.JobRun) error {
	var data Data
	if err := run.Job.Decode(&data); err != nil {
		return err
	}
	if run.Job.Step == stepReplacing && run.Job.Ended == api.Cancelled {
		run.Notify(true, "its repair was cancelled while it replaced rows, so the range may have both the old and the new ones until it is repaired again")
	}
	for _, t := range data.Targets {
		replacement, err := replace(run.Connections, t.To, t.Replacing)
		if err != nil {
			return err
		}
		if err := errors.Join(replacement.Drop(ctx), replacement.Close()); err != nil {
			return err
		}
	}
	return nil
}
