package engine

import (
	"context"
	"errors"
	"slices"
	"strings"

	"braid/engine/catalog"
	"braid/engine/connect"
	"braid/engine/pipeline"
	"braid/engine/reconcile"
	"braid/engine/status"
	"braid/parser"
	"braid/planner"
	"braid/planner/plan"
	"braid/storage"
)

// job is a statement that does something: a pipeline, a query or an EXPLAIN.
type job struct {
	at      parser.Pos
	plan    *plan.Plan
	explain *parser.Explain
	// previewed is the pipeline that plan stands in for in a preview.
	previewed *plan.Plan
	// names are as they were at the statement.
	names    *planner.Catalog
	commands pipeline.Commands
	requests []reconcile.JobRequest
}

func (j *job) keepsState() bool {
	return j.explain == nil && !slices.ContainsFunc(j.plan.Outputs, func(o plan.Output) bool { return o.Target.To.Shows })
}

// planJob plans a query, a pipeline or an EXPLAIN, by a catalog that will not change.
func planJob(names *planner.Catalog, statement parser.Statement) (j *job, err error) {
	j = &job{at: statement.Position(), names: names}
	if explain, ok := statement.(*parser.Explain); ok {
		j.explain, statement = explain, explain.Statement
	}
	if pipeline, ok := statement.(*parser.CreatePipeline); ok {
		j.at = pipeline.Name.Pos
		j.plan, err = names.PlanPipeline(pipeline)
		// The reconciler judges one that may be stored.
		if err == nil && j.plan.Objection != nil && !j.keepsState() {
			return nil, j.plan.Objection
		}
	} else {
		j.plan, err = names.PlanQuery(statement.(*parser.Query))
	}
	return j, err
}

// newQuery returns a run that keeps nothing afterwards.
func newQuery(p *plan.Plan, config pipeline.Config, connections *connect.Connections) *pipeline.Run {
	return pipeline.New(pipeline.Spec{Plan: p, Config: config, Endpoints: connections, Servers: connections, Scratch: true})
}

// runQuery executes such a run, on a temporary store.
func runQuery(ctx context.Context, run *pipeline.Run) (err error) {
	store, err := storage.OpenScratch(run.Config.Memory.Total / 4)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	state, err := catalog.Definition{Plan: run.Plan}.CreateState(ctx, store)
	if err != nil {
		return err
	}
	return run.Execute(ctx, state)
}

// query runs a job for a client.
func (e *Engine) query(ctx context.Context, j *job, out *output) error {
	config := e.config.forPipelines()
	config.Notify = out.notice
	warnOfTraps(j.plan, out.notice)
	connections := e.connect(j.names)
	connections.Stdout, connections.Results = out, out.resultWriters(j.plan)
	if j.explain != nil {
		text, err := explain(ctx, j, config, connections)
		if err != nil {
			return placed(j.at, err)
		}
		return out.send(func() error { return out.to.Text(text) })
	}
	if j.previewed != nil {
		connections.Rehearse(ctx, j.previewed, out.notice)
	}
	p := newQuery(j.plan, config, connections)
	counts := &countSender{out: out, monitor: p.Monitor}
	// The result begins once the sources are open, so that a missing topic is a plain error.
	begun := false
	p.OnRunning = func() error {
		begun = true
		defer counts.start()
		return out.beginResults(j.plan)
	}
	err := ignoreCancel(ctx, runQuery(ctx, p))
	counts.finish()
	if err != nil || !begun {
		return placed(j.at, err)
	}
	report := p.Monitor.Status()
	for _, warning := range report.Warnings {
		p.Monitor.Notify(true, "%s", warning)
	}
	if report.DeadLetters > status.LettersTold {
		p.Monitor.Notify(true, "rejected %d in all", report.DeadLetters)
	}
	return out.send(out.to.End)
}

// explain draws a job's plan. For ANALYZE it first runs the plan over what its
// sources hold now, and writes nothing.
func explain(ctx context.Context, j *job, config pipeline.Config, connections *connect.Connections) (string, error) {
	if !j.explain.Analyze {
		return strings.TrimRight(explainWithEstimates(ctx, j.plan, connections), "\n"), nil
	}
	dry := *j.plan
	dry.Outputs, dry.Options.DeadLetters, connections.UntilEnd = slices.Clone(dry.Outputs), nil, true
	for i := range dry.Outputs {
		dry.Outputs[i].Target = plan.Discard()
	}
	p := newQuery(&dry, config, connections)
	if err := runQuery(ctx, p); err != nil {
		return "", err
	}
	text := j.plan.String()
	if report := p.Monitor.Status(); len(report.Sources) > 0 {
		text = status.Explain(j.plan, &report)
	}
	return strings.TrimRight(text, "\n"), nil
}
