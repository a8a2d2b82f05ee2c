package engine

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"braid/api"
	"braid/connectors"
	"braid/connectors/clickhouse"
	"braid/exec"
	"braid/parser"
	"braid/planner"
	"braid/storage"
)

// judge gives a proposal its plan.
func (e *Engine) judge(ctx context.Context, store *storage.Store, p *proposal, project api.Project) error {
	var objects []*object
	for _, definition := range p.given {
		objects = append(objects, p.find(definition.Kind(), definition.Head().Name.Text))
	}
	given := len(objects)
	for i := range p.objects {
		o := &p.objects[i]
		if old := p.old.find(o.Kind, o.Name); o.plan != nil && !slices.Contains(objects, o) && (old == nil || !p.runsTheSame(old, o)) {
			objects = append(objects, o)
		}
	}
	p.plan.Steps = []api.Step{}
	for i, o := range objects {
		step, err := e.stepOf(ctx, store, p, o)
		switch {
		case err != nil:
			return err
		case o.Owner != p.owner && step.Verdict == api.Reset:
			return api.Errorf(api.Invalid, "the pipeline %q is not in this project, and would need a reset, since %s", o.Name, step.Reason)
		case i >= given:
			step.Notes = append(step.Notes, "it is not among what was sent, but uses something that changes")
		}
		p.plan.Steps = append(p.plan.Steps, step)
	}
	if err := e.preview(ctx, p); err != nil {
		return err
	}
	for _, o := range p.removed {
		step := api.Step{Kind: string(o.Kind), Name: o.Name, Verdict: api.Removed}
		if o.plan != nil {
			step.Notes = []string{fmt.Sprintf("its state and dead letters go, and the rows in %s stay", targetName(o.plan.Target))}
		}
		p.plan.Steps = append(p.plan.Steps, step)
	}

	// Notes may tell of the moment, so they are no part of the id.
	steps := slices.Clone(p.plan.Steps)
	for i := range steps {
		steps[i].Notes = nil
	}
	digest := sha256.New()
	err := json.NewEncoder(digest).Encode([]any{p.old.objects, project, steps})
	p.plan.ID = hex.EncodeToString(digest.Sum(nil)[:8])
	return err
}

func (e *Engine) stepOf(ctx context.Context, store *storage.Store, p *proposal, o *object) (api.Step, error) {
	step := api.Step{Kind: string(o.Kind), Name: o.Name, Verdict: api.Changed}
	old := p.old.find(o.Kind, o.Name)
	switch {
	case old == nil:
		step.Verdict = api.Created
	case old.Owner != o.Owner:
		step.Notes = append(step.Notes, "it was made outside any project, and this one takes it over")
	case o.plan == nil && p.sameDefinition(old, o), o.plan != nil && p.runsTheSame(old, o):
		step.Verdict = api.Unchanged
	case old.Dir != o.Dir:
		step.Notes = append(step.Notes, "its files change")
	}
	if o.plan == nil {
		return step, nil
	}
	if old != nil {
		if status := e.find(o.Name).monitor.status(); status.State == api.Paused {
			step.Notes = append(step.Notes, "it is paused, and stays so")
		} else if status.State == api.Failed {
			step.Notes = append(step.Notes, "it has failed: "+status.Reason)
		}
	}
	if step.Verdict == api.Unchanged {
		return step, nil
	}

	// A new one too may find a state, which braid run has left in this folder.
	change, err := e.assessDraft(ctx, store, p.draft, o)
	if err == nil && change.Reset == "" && old != nil {
		change.Reset, err = e.rewrittenFile(old.plan, o.plan)
	}
	if step.Reason = change.Reset; step.Reason != "" {
		step.Verdict, change.Notes = api.Reset, []string{resetNote(o.plan)}
	}
	step.Notes = append(step.Notes, change.Notes...)
	if old != nil && p.movesTarget(old.plan.Target, o.plan.Target) {
		step.Notes = append(step.Notes, fmt.Sprintf("the connection %s gets another address, and the rows already written are not copied there", o.plan.Target.Connection))
	}
	return step, err
}

// movesTarget reports whether a target keeps its connection, and that leads elsewhere.
func (p *proposal) movesTarget(old, next planner.Target) bool {
	was, _ := p.old.names.Connection(old.Connection)
	is, _ := p.names.Connection(next.Connection)
	return sameName(old.Connection, next.Connection) && (was.URL != is.URL || !slices.Equal(was.Brokers, is.Brokers))
}

func (p *proposal) sameDefinition(old, o *object) bool {
	// A source's name may be its topic's, in which letter case counts.
	was, _ := p.old.names.Source(o.Name)
	is, _ := p.names.Source(o.Name)
	if isRelation(o.Kind) && was.Kafka != nil && is.Kafka != nil && was.Kafka.Topic != is.Kafka.Topic {
		return false
	}
	return parser.SameFolded(old.definition, o.definition) && old.Dir == o.Dir
}

func (p *proposal) runsTheSame(old, o *object) bool {
	return old.plan.Fingerprint() == o.plan.Fingerprint() && sameJSON(p.old.settings(old.plan), p.settings(o.plan))
}

// settings is the wiring that a fingerprint leaves out, without how names are spelled.
func (c *catalog) settings(plan *planner.Plan) any {
	bare := planner.Plan{Options: plan.Options, Target: planner.Target{Connection: stateName(plan.Target.Connection), Create: plan.Target.Create}}
	if plan.Target.Kind == planner.Kafka {
		// Its records spell their fields as the result does.
		bare.Output.Columns = plan.Output.Columns
	}
	for _, s := range plan.Sources {
		if s.Kafka != nil {
			s.Kafka = new(*s.Kafka)
			s.Kafka.Connection = stateName(s.Kafka.Connection)
		}
		s.Name, s.Fields, s.Derived, s.Table, s.Format.Columns = "", nil, nil, nil, nil
		bare.Sources = append(bare.Sources, s)
	}
	return c.wiring(&bare)
}

// fixing gives connections that may alter a table.
func (e *Engine) fixing(catalog *planner.Catalog) *connections {
	c, config := e.connections(catalog), e.config
	c.config, config.FixTarget = &config, true
	return c
}

// preview checks the pipelines that would start against their servers, and finds their DDL.
func (e *Engine) preview(ctx context.Context, p *proposal) error {
	const atOnce = 8
	c, failures := e.fixing(p.names), make([]error, len(p.plan.Steps))
	err := exec.ForEach(atOnce, len(p.plan.Steps), func(_, i int) error {
		step := &p.plan.Steps[i]
		if step.Kind != string(parser.PipelineKind) || step.Verdict == api.Unchanged {
			return nil
		}
		ctx, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()
		plan := p.find(parser.PipelineKind, step.Name).plan
		err := c.eachTable(plan, func(config clickhouse.Config) error {
			statements, err := clickhouse.Preview(ctx, config)
			for _, s := range statements {
				step.DDL = append(step.DDL, api.DDL{SQL: s.SQL, NeedsFixTarget: s.Fix && !e.config.FixTarget})
			}
			return err
		})
		if err = cmp.Or(c.probe(ctx, plan), err); errors.Is(err, connectors.ErrRetryable) || errors.Is(err, context.DeadlineExceeded) {
			step.Notes = append(step.Notes, fmt.Sprintf("not checked: %v; it will wait until that passes", err))
		} else if err != nil {
			failures[i] = p.placeOf(step.Name).Errorf("%s: %v", step.Name, err)
		}
		return nil
	})
	return cmp.Or(err, ctx.Err(), cmp.Or(failures...))
}

func (c *connections) eachTable(plan *planner.Plan, visit func(clickhouse.Config) error) error {
	for _, to := range destinationsOf(plan) {
		if to.Kind != planner.ClickHouse {
			continue
		}
		config, err := c.clickHouseSink(to)
		if err == nil {
			err = visit(config)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// fixTargets runs the ALTERs that were approved, which the running pipelines do not mind.
func (e *Engine) fixTargets(ctx context.Context, p *proposal, notify func(api.Notice)) error {
	for _, step := range p.plan.Steps {
		if !slices.ContainsFunc(step.DDL, func(ddl api.DDL) bool { return ddl.NeedsFixTarget }) {
			continue
		}
		err := e.fixing(p.names).eachTable(p.find(parser.PipelineKind, step.Name).plan, func(config clickhouse.Config) error {
			config.Notify = func(text string) {
				notice := api.Notice{Pipeline: step.Name, Text: text}
				notify(notice)
				e.config.Notify(notice)
			}
			sink, err := clickhouse.Open(ctx, config)
			if err != nil {
				return err
			}
			return sink.Close()
		})
		if err != nil {
			return fmt.Errorf("%s: %w", step.Name, err)
		}
	}
	return nil
}
