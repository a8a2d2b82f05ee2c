package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"braid/connectors"
	"braid/parser"
	"braid/planner"
	"braid/storage"
)

// RunOptions says how to run a file.
type RunOptions struct {
	// Stdout gets the rows of bare queries and of pipelines into stdout, and plans.
	Stdout io.Writer
	// UntilEnd finishes each topic at the end that it has at the start.
	UntilEnd bool
	// Reset names the pipelines that start over.
	Reset []string
}

// job is a statement that does something: a pipeline, a query or an EXPLAIN.
type job struct {
	at      parser.Pos
	plan    *planner.Plan
	explain *parser.Explain
	// catalog is as it was at the statement.
	catalog *planner.Catalog
}

func (j *job) keepsState() bool { return j.explain == nil && j.plan.Target.Kind != planner.Stdout }

// Run checks a whole file and then runs its pipelines and queries, until they have
// all finished, one has failed or ctx ends. The others then stop cleanly.
func (e *Engine) Run(ctx context.Context, file *parser.File, options RunOptions) error {
	jobs, err := planFile(file)
	if err != nil {
		return err
	}
	if err := e.checkStates(jobs, options.Reset); err != nil {
		return err
	}
	options.Stdout = &lockedWriter{w: options.Stdout}

	group, ctx := errgroup.WithContext(ctx)
	// What prints and will come to an end does so in the file's order.
	var inOrder []func() error
	for _, j := range jobs {
		run := e.prepare(ctx, j, options)
		endless := j.explain == nil && !options.UntilEnd &&
			slices.ContainsFunc(j.plan.Sources, func(s planner.Source) bool { return s.Kafka != nil })
		if j.keepsState() || endless {
			group.Go(run)
		} else {
			inOrder = append(inOrder, run)
		}
	}
	group.Go(func() (err error) {
		for i := 0; i < len(inOrder) && err == nil && ctx.Err() == nil; i++ {
			err = inOrder[i]()
		}
		return err
	})
	return group.Wait()
}

// planFile defines a file's names in order, and plans what is to run.
func planFile(file *parser.File) ([]*job, error) {
	statements, err := parser.Parse(file)
	if err != nil {
		return nil, err
	}
	catalog := planner.NewCatalog()
	var jobs []*job
	for _, statement := range statements {
		j := &job{at: statement.Position()}
		if explain, ok := statement.(*parser.Explain); ok {
			j.explain, statement = explain, explain.Statement
		}
		switch s := statement.(type) {
		case *parser.Query:
			j.plan, err = catalog.PlanQuery(s)
		case *parser.CreatePipeline:
			if j.plan, err = catalog.PlanPipeline(s); err != nil || j.explain != nil {
				break
			}
			j.at = s.Name.Pos
			switch earlier := slices.IndexFunc(jobs, isPipeline(s.Name.Text)); {
			case earlier < 0:
			case s.IfNotExists:
				continue
			case s.OrReplace:
				jobs = slices.Delete(jobs, earlier, earlier+1)
			default:
				line, _ := jobs[earlier].at.LineColumn()
				err = j.at.Errorf("pipeline %q is already defined on line %d", s.Name.Text, line).Hintf("give each pipeline its own name")
			}
		default:
			err = catalog.Define(s)
		}
		if err != nil {
			return nil, err
		}
		if j.plan != nil {
			j.catalog = catalog.Clone()
			jobs = append(jobs, j)
		}
	}
	if len(jobs) == 0 {
		return nil, parser.Pos{File: file, Offset: len(strings.TrimRight(file.Text, " \t\r\n"))}.
			Errorf("there is nothing to run").Hintf("add a CREATE PIPELINE or a SELECT")
	}
	return jobs, nil
}

func isPipeline(name string) func(*job) bool {
	return func(j *job) bool {
		return j.explain == nil && j.plan.Name != "" && strings.EqualFold(j.plan.Name, name)
	}
}

func containsFold(names []string, name string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
}

// checkStates makes sure, before anything starts, that every pipeline can.
func (e *Engine) checkStates(jobs []*job, reset []string) error {
	for _, name := range reset {
		if !slices.ContainsFunc(jobs, isPipeline(name)) {
			return connectors.Misconfigured(fmt.Errorf("--reset %q: the file has no pipeline of that name", name))
		}
	}
	for _, j := range jobs {
		if !j.keepsState() {
			continue
		}
		store, err := e.openStore()
		if err == nil && !containsFold(reset, j.plan.Name) {
			_, err = checkDefinition(store, j.plan)
		}
		if errors.Is(err, errChanged) {
			return j.at.Errorf("pipeline %q has state in %s that other SQL wrote", j.plan.Name, e.config.StateDir).
				Hintf("restore that SQL to resume, or pass --reset %s to start over, which writes every row again", j.plan.Name)
		} else if err != nil {
			return err
		}
	}
	return nil
}

// prepare lists a job among the engine's pipelines, and returns what runs it.
func (e *Engine) prepare(ctx context.Context, j *job, options RunOptions) (run func() error) {
	if j.explain != nil && !j.explain.Analyze {
		return func() error { return printLines(options.Stdout, j.plan.String()) }
	}
	connections := &connections{config: &e.config, catalog: j.catalog, stdout: options.Stdout, untilEnd: options.UntilEnd}
	if j.explain != nil {
		return func() error {
			text, err := e.analyze(ctx, j.plan, connections)
			if err != nil {
				return err
			}
			return printLines(options.Stdout, text)
		}
	}
	p := newPipeline(j.plan, &e.config, connections)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.pipelines = append(e.pipelines, p)
	return func() (err error) {
		if !j.keepsState() {
			err = p.runOnScratch(ctx)
		} else {
			err = e.resume(ctx, p, connections, containsFold(options.Reset, j.plan.Name))
		}
		if err != nil {
			return fmt.Errorf("%s: %w", displayName(j.plan), err)
		}
		return nil
	}
}

func (e *Engine) resume(ctx context.Context, p *pipeline, connections *connections, reset bool) error {
	if reset {
		if err := e.reset(ctx, p, connections); err != nil {
			return ignoreCancel(ctx, err)
		}
	}
	state, err := openState(context.WithoutCancel(ctx), e.store, p.plan)
	if err != nil {
		return err
	}
	return p.run(ctx, state)
}

// reset forgets a pipeline. The group goes first: a crash in between then leaves a
// state with no group, which resumes, and not a group with no state, which stops.
func (e *Engine) reset(ctx context.Context, p *pipeline, connections *connections) error {
	stored, found, err := loadDefinition(e.store, stateName(p.plan))
	if err != nil && !errors.Is(err, storage.ErrCorrupt) {
		return err
	}
	err = p.retry(ctx, "group "+p.plan.Options.Group, func() error {
		if found {
			if err := connections.clearGroup(ctx, stored.Plan); err != nil {
				return err
			}
		}
		return connections.clearGroup(ctx, p.plan)
	})
	if err != nil {
		return err
	}
	p.monitor.notify(false, "reset: starting over; rows that %s already has stay there, and may be written again", targetName(p.plan.Target))
	return e.store.DropPipeline(ctx, stateName(p.plan))
}

func ignoreCancel(ctx context.Context, err error) error {
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

// runOnScratch runs a pipeline that keeps nothing between runs.
func (p *pipeline) runOnScratch(ctx context.Context) (err error) {
	store, err := storage.OpenScratch()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	state, err := openState(context.WithoutCancel(ctx), store, p.plan)
	if err != nil {
		return err
	}
	p.scratch = true
	return p.run(ctx, state)
}

// analyze runs a plan over what its sources hold now, writes nothing, and draws it
// with its counts.
func (e *Engine) analyze(ctx context.Context, plan *planner.Plan, connections *connections) (string, error) {
	dry := *plan
	dry.Target = planner.Target{Kind: planner.Discard}
	connections.untilEnd = true
	p := newPipeline(&dry, &e.config, connections)
	if err := p.runOnScratch(ctx); err != nil {
		return "", err
	}
	status := p.monitor.status()
	return explainWithCounts(plan, &status), nil
}

func printLines(w io.Writer, text string) error {
	_, err := io.WriteString(w, strings.TrimRight(text, "\n")+"\n")
	return err
}

// lockedWriter keeps the blocks of several pipelines from mixing.
type lockedWriter struct {
	mu sync.Mutex
	w  io.Writer
}

func (l *lockedWriter) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.w.Write(p)
}
