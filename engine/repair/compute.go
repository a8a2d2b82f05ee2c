package repair

import (
	"context"
	"slices"
	"time"

	"braid/api"
	"braid/column"
	"braid/connectors"
	"braid/engine/catalog"
	"braid/engine/connect"
	"braid/engine/pipeline"
	"braid/parser"
	"braid/planner/plan"
)

// computation is the pipeline's plan on a temporary state, from the inputs into the staging tables.
type computation struct {
	*connect.Connections
	plan    *plan.Plan
	inputs  []*input
	targets map[plan.ID]*target
	watches map[plan.ID]*chainWatch
}

func (r *repair) newComputation(needs *reach, inputs []*input, followsSessions bool) *computation {
	p, connections := *r.plan, *r.connections
	connections.UntilEnd = true
	c := &computation{Connections: &connections, plan: &p, inputs: inputs, targets: map[plan.ID]*target{}, watches: map[plan.ID]*chainWatch{}}
	p.Stages, p.Outputs, p.Alternatives = slices.Clone(p.Stages), nil, nil
	// The pipeline has copied its dead letters. No time passes before the end, so the state is that of the whole range.
	p.Options.Group, p.Options.DeadLetters, p.Options.DropLetters, p.Options.MaxState, p.Options.EvictState = "", nil, true, 0, false
	for _, t := range r.targets {
		o := *t.output
		o.Flows, o.Added = slices.Clone(o.Flows), false
		for i := range o.Flows {
			o.Flows[i] = withSteps(o.Flows[i], plan.Step{Filter: t.inRanges()})
		}
		p.Outputs, c.targets[o.ID] = append(p.Outputs, o), t
	}
	ids := p.IDs()
	id := slices.Max(slices.Concat(ids.Stages, ids.Outputs))
	for stage, guesses := range needs.chains {
		id++
		w := watchChains(&p, stage, id)
		w.guesses, w.followsSessions, c.watches[id] = guesses, followsSessions, w
	}
	return c
}

func withSteps(f plan.Flow, steps ...plan.Step) plan.Flow {
	f.Steps = slices.Concat(f.Steps, steps)
	return f
}

// inRanges is a condition on the result's columns.
func (t *target) inRanges() (either *plan.Expr) {
	field := t.output.Columns()[t.column]
	call := func(op plan.Op, args ...*plan.Expr) *plan.Expr {
		return &plan.Expr{Op: op, Type: column.Of(column.Bool), Args: args}
	}
	compare := func(op plan.Op, at time.Time) *plan.Expr {
		return call(op, plan.ReadColumn(t.column, field), &plan.Expr{Op: plan.OpLiteral, Type: field.Type, Text: formatTime(at)})
	}
	for _, r := range t.Ranges {
		if in := call(parser.And, compare(">=", r.From), compare("<", r.To)); either == nil {
			either = in
		} else {
			either = call(parser.Or, either, in)
		}
	}
	return either
}

// OpenSource implements pipeline.Endpoints.
func (c *computation) OpenSource(ctx context.Context, p *plan.Plan, source int, run connectors.SourceRun) (connectors.Source, error) {
	if t := c.inputs[source].topic; t != nil {
		return openSpans(t, run.Wake), nil
	}
	start := p.Sources[source].Origin.Start
	run.Rewound = start == connectors.Latest || start == connectors.Committed
	return c.Connections.OpenSource(ctx, p, source, run)
}

// OpenSink implements pipeline.Endpoints.
func (c *computation) OpenSink(ctx context.Context, to connect.Destination, _ connectors.SinkRun) (connectors.Sink, error) {
	if w := c.watches[to.Output]; w != nil {
		return w, nil
	}
	t := c.targets[to.Output]
	return t.OpenStaging(ctx, t.writing())
}

// outcome is what a computation's chains say of it.
func (c *computation) outcome() (fellShort bool, overrun time.Duration) {
	for _, w := range c.watches {
		fellShort, overrun = fellShort || w.fellShort, max(overrun, time.Duration(w.overrun))
	}
	return fellShort, overrun
}

// progressInterval spaces the notes of progress, each of which is stored.
const progressInterval = 3 * time.Second

// compute runs a computation to its end, and gives its counts.
func (r *repair) compute(ctx context.Context, c *computation) (api.Pipeline, error) {
	config := r.config
	config.Notify = func(api.Notice) {} // the pipeline has said the same of its rows
	run := pipeline.New(pipeline.Spec{Plan: c.plan, Config: config, Endpoints: c, Servers: c.Connections, Scratch: true})
	running, stop := context.WithCancel(ctx)
	defer stop()
	ended := make(chan error, 1)
	go func() { ended <- r.runScratch(running, run) }()
	ticker := time.NewTicker(progressInterval)
	defer ticker.Stop()
	for {
		if err := r.show(ctx, progressOf(run.Monitor.Status())); err != nil {
			stop()
			<-ended
			return api.Pipeline{}, err
		}
		select {
		case <-ticker.C:
		case err := <-ended:
			if ctx.Err() != nil {
				err = ctx.Err()
			}
			return run.Monitor.Status(), err
		}
	}
}

func progressOf(run api.Pipeline) progress {
	p := progress{step: stepComputing, note: run.Reason, counts: catalog.JobCounts{Written: run.Target.Written}}
	for _, source := range run.Sources {
		p.counts.Read, p.counts.Lag = p.counts.Read+source.Read, p.counts.Lag+source.Lag
	}
	return p
}
