package reconcile

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"braid/api"
	"braid/engine/catalog"
	"braid/engine/status"
	"braid/exec"
	"braid/parser"
)

// leadInterval is how often a process looks whether a job has lost its leader, or is due to clean up.
const leadInterval = time.Second

// A duty is what a job needs of its leader.
type duty int

const (
	noDuty duty = iota
	running
	cleaning
)

// lead is this process's work on one job.
type lead struct {
	duty     duty
	pipeline Spec
	retrier  *status.Retrier
	cancel   context.CancelFunc
	done     chan struct{}
}

func (l *lead) stop() {
	l.cancel()
	<-l.done
}

// dutyOf goes by the job's pipeline as this process has it, which may be nil.
func (r *Reconciler) dutyOf(job *catalog.Job, spec *Spec, hasCatalog bool) duty {
	switch {
	case job.Ended == "" && job.Failure == "" && spec != nil && spec.today().Plan.Fingerprint() == job.For:
		return running
	case job.Ended == "" || job.Cleaned || spec == nil && !hasCatalog:
		return noDuty
	case job.Companion != nil || !r.host.Now().Before(job.CleanAt):
		return cleaning
	}
	return noDuty
}

// leadJobs takes the steps of the jobs that this process leads, until the reconciler closes.
func (r *Reconciler) leadJobs() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() {
		<-r.closed
		cancel()
	}()
	leads := map[string]*lead{}
	// known has each job's pipeline as it last was, since its connections may be dropped with it.
	known := map[string]Spec{}
	for ctx.Err() == nil {
		r.mu.Lock()
		jobs, pipelines, hasCatalog, converged := r.jobs, r.pipelines, r.hasCatalog, r.converged
		r.mu.Unlock()
		var tick <-chan time.Time
		for i := range jobs {
			job, spec := &jobs[i], specNamed(pipelines, jobs[i].Pipeline)
			if job.Cleaned {
				delete(known, job.ID)
				continue
			} else if spec != nil {
				known[job.ID] = spec.today()
			}
			tick = time.After(leadInterval)
			due := r.dutyOf(job, spec, hasCatalog)
			if due != noDuty && !r.placement.Leads(ctx, job.ID) {
				due = noDuty
			}
			pipeline := known[job.ID]
			if l := leads[job.ID]; l != nil && (l.duty != due || isClosed(l.done) || due == running && !l.pipeline.sameWiring(pipeline)) {
				l.stop()
				delete(leads, job.ID)
			}
			if leads[job.ID] == nil && due != noDuty {
				leads[job.ID] = r.startLead(ctx, job, due, pipeline)
			}
		}
		select {
		case <-converged:
		case <-tick:
		case <-ctx.Done():
		}
	}
	for _, l := range leads {
		l.stop()
	}
}

func (r *Reconciler) startLead(ctx context.Context, job *catalog.Job, due duty, pipeline Spec) *lead {
	ctx, cancel := context.WithCancel(ctx)
	l := &lead{duty: due, pipeline: pipeline, retrier: status.NewRetrier(job.Pipeline, r.host.Notify), cancel: cancel, done: make(chan struct{})}
	run := &JobRun{Job: *job, Pipeline: pipeline, Connections: r.host.Connect(r.Catalog().Names), Now: r.host.Now, Retrier: l.retrier, reconciler: r}
	if pipeline.Connections != nil {
		run.Connections = r.host.Connect(pipeline.Connections.Catalog)
	}
	r.retriers.Store(job.ID, l.retrier)
	go func() {
		defer close(l.done)
		defer r.retriers.Delete(job.ID)
		work := run.runToEnd
		if due == cleaning {
			work = run.cleanUp
		}
		if err := work(ctx); err != nil && !isInterrupted(ctx, err) {
			run.Notify(true, "its %s could not be stored, and is tried again: %v", job.Kind, err)
			select {
			case <-time.After(status.LongestBackoff):
			case <-ctx.Done():
			}
		}
	}()
	return l
}

func isInterrupted(ctx context.Context, err error) bool {
	return ctx.Err() != nil || errors.Is(err, errOvertaken) || errors.Is(err, ErrClosed)
}

// keepTrying repeats a step of the job's kind.
func (j *JobRun) keepTrying(ctx context.Context, step func(JobKind) error) error {
	kind := j.reconciler.host.Jobs[j.Job.Kind]
	if kind == nil {
		return fmt.Errorf("this braid cannot do a %s", j.Job.Kind)
	}
	return j.KeepTrying(ctx, j.Job.Kind, func() (err error) {
		defer exec.Contain(&err)
		return step(kind)
	})
}

// runToEnd stores the job's end, or its failure.
func (j *JobRun) runToEnd(ctx context.Context) error {
	failure := j.keepTrying(ctx, func(kind JobKind) error { return kind.Run(ctx, j) })
	switch {
	case failure != nil && isInterrupted(ctx, failure):
		return failure
	case failure != nil:
		name := parser.QuoteName(j.Job.Pipeline)
		reason := fmt.Sprintf("%v\nonce the cause is mended, RESUME PIPELINE %s goes on", failure, name)
		if !j.Job.Final {
			reason += fmt.Sprintf("; CANCEL %s %s gives it up", strings.ToUpper(j.Job.Kind), name)
		}
		j.Notify(true, "its %s has failed: %s", j.Job.Kind, reason)
		return j.Save(ctx, func(job *catalog.Job) { job.Failure, job.Running, job.Hold = reason, false, job.Hold && job.Final })
	case j.Job.Ended == "":
		if err := j.Save(ctx, func(job *catalog.Job) { job.End(api.Finished) }); err != nil {
			return err
		}
	}
	j.Tell(strings.TrimSuffix(j.Job.Kind+" finished; "+j.Job.Note, "; "))
	return nil
}

// cleanUp only warns of what it cannot remove, since that server may be gone for good.
func (j *JobRun) cleanUp(ctx context.Context) error {
	err := j.keepTrying(ctx, func(JobKind) error { return j.DropCompanion(ctx) })
	if err != nil || j.Now().Before(j.Job.CleanAt) {
		return err
	}
	err = j.keepTrying(ctx, func(kind JobKind) error { return kind.CleanUp(ctx, j) })
	if err != nil && isInterrupted(ctx, err) {
		return err
	} else if err != nil {
		j.Notify(true, "what its %s has left was not removed: %v", j.Job.Kind, err)
	}
	return j.Save(ctx, func(job *catalog.Job) { job.Cleaned, job.Data = true, nil })
}

// awaitEnd gives the latest instance under a name, or nil, once it has ended and will not be
// started again. waits, which may be nil, can hold that back. It is called under the DDL lock.
func (r *Reconciler) awaitEnd(ctx context.Context, name string, waits func() bool) (*Instance, error) {
	for {
		unlock, err := r.Lock(ctx)
		if err != nil {
			return nil, err
		}
		i, converged := r.Find(name), r.converged
		var done <-chan struct{}
		if i != nil && !i.hasEnded() {
			done = i.done
		}
		isOver := done == nil && (waits == nil || !waits())
		unlock()
		if isOver {
			return i, nil
		}
		select {
		case <-done:
		case <-converged:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// Wait is for braid run. It returns once a pipeline and its jobs have come to an end, through
// all restarts. When ctx ends, it stops the pipeline cleanly.
func (r *Reconciler) Wait(ctx context.Context, name string) error {
	_, _ = r.awaitEnd(ctx, name, func() bool { // it fails only when ctx ends
		return slices.ContainsFunc(r.jobs, func(job catalog.Job) bool {
			return parser.SameName(job.Pipeline, name) && r.dutyOf(&job, specNamed(r.pipelines, name), false) != noDuty
		})
	})
	err := r.Find(name).Wait(ctx)
	if job := r.Jobs().Active(name); err == nil && ctx.Err() == nil && job != nil && job.Failure != "" {
		return fmt.Errorf("its %s has failed: %s", job.Kind, job.Failure)
	}
	return err
}

// WithJob adds a pipeline's last job to its status.
func (r *Reconciler) WithJob(report api.Pipeline) api.Pipeline {
	job := r.Jobs().Latest(report.Name)
	if job == nil || job.For == "" {
		return report
	}
	shown := &api.Job{ID: job.ID, Kind: job.Kind, State: api.Running, Began: job.Began, Step: job.Step, Note: job.Note}
	shown.Read, shown.Lag, shown.Written = job.Counts.Read, job.Counts.Lag, job.Counts.Written
	if retrier, leads := r.retriers.Load(job.ID); leads {
		shown.Reason = retrier.(*status.Retrier).Waiting()
	}
	if i := r.Find(job.CompanionName()); i != nil {
		own := i.Monitor.Status()
		for _, source := range own.Sources {
			shown.Read, shown.Lag = shown.Read+source.Read, shown.Lag+source.Lag
		}
		shown.Written = own.Target.Written
		report.ReplicationSlots = slices.Concat(report.ReplicationSlots, own.ReplicationSlots)
		if own.State == api.Waiting && job.Running {
			shown.Reason = own.Reason
		}
	}
	switch {
	case job.Ended != "":
		shown.State, shown.Step = job.Ended, ""
	case job.Failure != "":
		shown.State, shown.Reason = api.Failed, job.Failure
		report.Warnings = append(slices.Clone(report.Warnings), fmt.Sprintf("Its %s has failed: %s", job.Kind, job.Failure))
	case shown.Reason != "":
		shown.State = api.Waiting
	}
	if job.Hold && report.State != api.Paused {
		report.State, report.Reason = api.Waiting, "it is stopped for a step of its "+job.Kind
	}
	report.Job = shown
	return report
}
