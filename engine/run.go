package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"braid/api"
	"braid/connectors"
	"braid/parser"
	"braid/planner"
)

// RunOptions says how to run a file.
type RunOptions struct {
	// Stdout gets the rows of bare queries and of pipelines into stdout, and plans.
	Stdout io.Writer
	// UntilEnd finishes each topic at the end that it has at the start.
	UntilEnd bool
	// Reset names the pipelines that start over.
	Reset []string
	// Commands are statements such as RETRY DEAD LETTERS, for this run only.
	Commands []string
	// Project and Environment are set for a project's script.
	Project, Environment string
}

func (o *RunOptions) owner() owner { return owner{o.Project, o.Environment} }

// job is a statement that does something: a pipeline, a query or an EXPLAIN.
type job struct {
	at      parser.Pos
	plan    *planner.Plan
	explain *parser.Explain
	// catalog is as it was at the statement.
	catalog *planner.Catalog
	orders  orders
}

func (j *job) keepsState() bool { return j.explain == nil && j.plan.Target.Kind != planner.Stdout }

// Run checks a whole file and then runs its pipelines and queries, until they have
// all finished, one has failed or ctx ends. The others then stop cleanly.
func (e *Engine) Run(ctx context.Context, file *parser.File, options RunOptions) error {
	statements, err := parser.Parse(file)
	if err != nil {
		return err
	}
	catalog := planner.NewCatalog()
	keepsState := slices.ContainsFunc(statements, func(s parser.Statement) bool {
		_, isPipeline := s.(*parser.CreatePipeline)
		return isPipeline && changesCatalog(s)
	})
	if err := e.joinCluster(ctx); err != nil {
		return ignoreCancel(ctx, err)
	}
	inference := e.newInference(ctx, keepsState, func() *connections { return e.connections(catalog) })
	// Columns may change only where nothing in the file goes on with the old ones.
	inference.anew = !slices.ContainsFunc(statements, func(s parser.Statement) bool {
		pipeline, ok := s.(*parser.CreatePipeline)
		return ok && changesCatalog(s) && !containsFold(options.Reset, pipeline.Name.Text)
	})
	catalog.Infer = inference.infer
	jobs, err := planFile(file, statements, catalog)
	for _, notice := range inference.finish() {
		e.config.Notify(notice)
	}
	if err != nil {
		return err
	}
	if err := orderAll(jobs, options.Commands); err != nil {
		return err
	}
	if err := e.checkStates(jobs, options.Reset, options.owner()); err != nil {
		return err
	}
	if keepsState {
		if err := inference.save(e.store, false); err != nil {
			return err
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	stdout := &sharedOutput{w: options.Stdout, abandon: make(chan struct{})}
	defer context.AfterFunc(ctx, func() { time.AfterFunc(drainTimeout, func() { close(stdout.abandon) }) })()
	options.Stdout = stdout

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
func planFile(file *parser.File, statements []parser.Statement, catalog *planner.Catalog) ([]*job, error) {
	var jobs []*job
	for _, statement := range statements {
		pipeline, isPipelineDefinition := statement.(*parser.CreatePipeline)
		if command, ok := statement.(*parser.Command); ok {
			if err := order(jobs, command); err != nil {
				return nil, err
			}
			continue
		} else if _, ok := statement.(parser.Definition); ok && !isPipelineDefinition {
			if err := catalog.Define(statement); err != nil {
				return nil, err
			}
			continue
		}
		j, err := planJob(catalog.Clone(), statement)
		if err != nil {
			return nil, err
		}
		switch earlier := slices.IndexFunc(jobs, isPipeline(j.plan.Name)); {
		case !isPipelineDefinition || earlier < 0:
			jobs = append(jobs, j)
		case pipeline.OrReplace:
			jobs[earlier] = j
		case !pipeline.IfNotExists:
			line, _ := jobs[earlier].at.LineColumn()
			return nil, j.at.Errorf("pipeline %q is already defined on line %d", j.plan.Name, line).Hintf("give each pipeline its own name")
		}
	}
	var stateful []*planner.Plan
	for _, j := range jobs {
		if j.keepsState() {
			if err := cmp.Or(checkGroup(j.at, j.plan, stateful), j.plan.CheckTarget(j.at, stateful)); err != nil {
				return nil, err
			}
			stateful = append(stateful, j.plan)
		}
	}
	if len(jobs) == 0 {
		return nil, parser.Pos{File: file, Offset: len(strings.TrimRight(file.Text, " \t\r\n"))}.
			Errorf("there is nothing to run").Hintf("add a CREATE PIPELINE or a SELECT")
	}
	return jobs, nil
}

// order gives a command to a pipeline that the file has defined.
func order(jobs []*job, command *parser.Command) error {
	if !slices.Contains(orderVerbs, command.Verb) {
		return command.Errorf("braid run does not take %s", command.Verb).
			Hintf("it is for what the REPL or braid serve has stored; here, edit the file or pass --reset NAME")
	}
	i := slices.IndexFunc(jobs, isPipeline(command.Name.Text))
	if i < 0 {
		return command.Name.Errorf("unknown pipeline %q", command.Name.Text).Hintf("put this after its CREATE PIPELINE")
	}
	return jobs[i].orders.add(command)
}

// orderAll gives the commands that came beside a file.
func orderAll(jobs []*job, commands []string) error {
	for _, text := range commands {
		statements, err := parser.Parse(&parser.File{Name: "--command", Text: text})
		if err != nil {
			return err
		}
		for _, statement := range statements {
			command, ok := statement.(*parser.Command)
			if !ok {
				return statement.Position().Errorf("--command takes RETRY, PURGE, REJECT, RESEND or FORGET").Hintf("put this in the file")
			}
			if err := order(jobs, command); err != nil {
				return err
			}
		}
	}
	return nil
}

// planJob plans a query, a pipeline or an EXPLAIN, by a catalog that will not change.
func planJob(catalog *planner.Catalog, statement parser.Statement) (j *job, err error) {
	j = &job{at: statement.Position(), catalog: catalog}
	if explain, ok := statement.(*parser.Explain); ok {
		j.explain, statement = explain, explain.Statement
	}
	if pipeline, ok := statement.(*parser.CreatePipeline); ok {
		j.at = pipeline.Name.Pos
		j.plan, err = catalog.PlanPipeline(pipeline)
	} else {
		j.plan, err = catalog.PlanQuery(statement.(*parser.Query))
	}
	return j, err
}

// Started returns the status of every pipeline and query that Run has started.
func (e *Engine) Started() []api.Pipeline {
	e.mu.Lock()
	defer e.mu.Unlock()
	all := make([]api.Pipeline, len(e.started))
	for i, p := range e.started {
		all[i] = p.monitor.status()
	}
	return all
}

func isPipeline(name string) func(*job) bool {
	return func(j *job) bool {
		return j.explain == nil && j.plan.Name != "" && sameName(j.plan.Name, name)
	}
}

func containsFold(names []string, name string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return sameName(other, name) })
}

// checkStates makes sure, before anything starts, that every pipeline can.
func (e *Engine) checkStates(jobs []*job, reset []string, by owner) error {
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
		if err != nil {
			return err
		} else if containsFold(reset, j.plan.Name) {
			continue
		}
		if change, err := e.assess(store, j.plan, by); err != nil {
			return err
		} else if change.Reset != "" {
			return j.at.Errorf("the pipeline %q needs a reset, since %s", j.plan.Name, change.Reset).
				Hintf("restore the SQL to resume, or pass --reset %s to start over: %s", j.plan.Name, resetNote(j.plan))
		}
	}
	return nil
}

// prepare lists a job among the engine's pipelines, and returns what runs it.
func (e *Engine) prepare(ctx context.Context, j *job, options RunOptions) (run func() error) {
	connections := e.connections(j.catalog)
	connections.stdout, connections.untilEnd = options.Stdout, options.UntilEnd
	if j.explain != nil {
		return func() error {
			text, err := explain(ctx, j, connections)
			if err == nil {
				_, err = fmt.Fprintln(options.Stdout, text)
			}
			return err
		}
	}
	p := newPipeline(j.plan, &e.config, connections)
	j.orders.reset = containsFold(options.Reset, j.plan.Name)
	p.follow(j.orders)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.started = append(e.started, p)
	return func() (err error) {
		if !j.keepsState() {
			err = p.runOnScratch(ctx)
		} else if err = e.peers.deployFor(ctx, p, connections, options.owner()); err != nil {
			err = p.conclude(ctx, false, err)
		} else {
			err = e.resume(ctx, p, connections, options.owner())
		}
		if _, ok := errors.AsType[*impasse](err); ok {
			err = fmt.Errorf("%w\nhint: run again with the command in --command \"...\"", err)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", displayName(j.plan), err)
		}
		return nil
	}
}

// explain draws a job's plan. For ANALYZE it first runs the plan over what its
// sources hold now, and writes nothing.
func explain(ctx context.Context, j *job, connections *connections) (string, error) {
	if !j.explain.Analyze {
		return strings.TrimRight(explainWithEstimates(ctx, j.plan, connections), "\n"), nil
	}
	dry := *j.plan
	dry.Target, dry.Options.DeadLetters, connections.untilEnd = planner.Target{Kind: planner.Discard}, nil, true
	p := newPipeline(&dry, connections.config, connections)
	if err := p.runOnScratch(ctx); err != nil {
		return "", err
	}
	text := j.plan.String()
	if status := p.monitor.status(); len(status.Sources) > 0 {
		text = explainWithCounts(j.plan, &status)
	}
	return strings.TrimRight(text, "\n"), nil
}

// sharedOutput keeps the blocks of several pipelines from mixing, and lets a run stop
// whose reader has stopped reading.
type sharedOutput struct {
	mu      sync.Mutex
	w       io.Writer
	abandon chan struct{}
}

func (s *sharedOutput) Write(p []byte) (int, error) {
	written := make(chan error, 1)
	go func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		_, err := s.w.Write(p)
		written <- err
	}()
	select {
	case err := <-written:
		return len(p), err
	case <-s.abandon:
		return 0, errDrainTimeout
	}
}
