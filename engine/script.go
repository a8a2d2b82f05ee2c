package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"

	"braid/api"
	"braid/engine/catalog"
	"braid/engine/connect"
	"braid/engine/pipeline"
	"braid/engine/reconcile"
	"braid/internal/lists"
	"braid/parser"
	"braid/planner"
	"braid/planner/plan"
)

// script is a client's statements on their way to the reconciler: a transaction on the catalog,
// the admin commands, and what is to be read afterwards. A project is one too.
type script struct {
	engine    *Engine
	tx        *catalog.Tx
	inference *catalog.Inference
	// preview has a pipeline run as a query.
	preview  bool
	commands map[string]pipeline.Commands
	requests []reconcile.JobRequest
	// reads are the statements that only read, in order.
	reads []read
	// started lists the instances that apply has started.
	started []*reconcile.Instance

	mu sync.Mutex
	// notices wait for the client, so that a slow one cannot hold the DDL lock.
	notices []api.Notice
}

// read is a job or a command.
type read struct {
	job     *job
	command *parser.Command
	// catalog is as it was at the command.
	catalog *catalog.Catalog
}

func newScript(ctx context.Context, e *Engine, preview bool) *script {
	s := &script{engine: e, preview: preview, commands: map[string]pipeline.Commands{}}
	s.inference = catalog.NewInference(e.inferenceConfig(ctx, e.placement, func() *planner.Catalog { return s.tx.Names }))
	s.tx = e.reconciler.Catalog().Begin(catalog.TxOptions{
		Inference: s.inference, FixedDir: e.config.Files != nil,
		CheckConnection: func(name string, names *planner.Catalog) error { return e.connect(names).CheckSecrets(name) },
	})
	return s
}

func (s *script) notify(notice api.Notice) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.notices = append(s.notices, notice)
}

// changesCatalog reports whether a statement defines, drops or controls something.
func changesCatalog(statement parser.Statement) bool {
	switch s := statement.(type) {
	case *parser.CreatePipeline:
		return !s.Prints()
	case *parser.Command:
		return slices.Contains([]parser.Verb{parser.Pause, parser.Resume, parser.Reset, parser.Drop}, s.Verb) || slices.Contains(pipeline.CommandVerbs, s.Verb) ||
			isJobCommand(s) && !s.Explain
	}
	_, defines := statement.(parser.Definition)
	return defines
}

func (s *script) add(statement parser.Statement) error {
	command, isCommand := statement.(*parser.Command)
	_, isPipeline := statement.(*parser.CreatePipeline)
	switch changes := changesCatalog(statement); {
	case isCommand && changes && isJobCommand(command):
		return s.request(command)
	case isCommand && changes:
		return s.control(command)
	case isCommand:
		if s.preview && command.Verb == parser.FixTarget {
			command.Explain = true
		}
		s.reads = append(s.reads, read{command: command, catalog: s.tx.Clone()})
		return checkRead(s.tx.Catalog, command, s.engine.config.Cluster != nil)
	case changes && (!isPipeline || !s.preview):
		return s.tx.Define(statement.(parser.Definition))
	}
	j, err := planJob(s.tx.Names, statement)
	if err == nil && j.explain == nil {
		if j.keepsState() {
			j.previewed = j.plan
		}
		j.plan = j.plan.AsQuery()
	}
	s.reads = append(s.reads, read{job: j})
	return err
}

func (s *script) control(c *parser.Command) error {
	if deployed := s.unlisted(c); deployed != nil {
		for _, connection := range connect.NamesIn(deployed) {
			if _, defined := s.tx.Names.Connection(connection); !defined {
				s.tx.Notices = append(s.tx.Notices, api.Notice{Pipeline: deployed.Name, Warning: true,
					Text: fmt.Sprintf("the connection %s is not defined here, so the groups that it has there stay; to run it again, give --reset", connection)})
			}
		}
		return s.tx.DropUnlisted(c, deployed.Name)
	}
	if err := s.tx.Control(c); err != nil || !slices.Contains(pipeline.CommandVerbs, c.Verb) {
		return err
	}
	key := parser.NameKey(c.Name.Text)
	commands := s.commands[key]
	err := commands.Add(c)
	s.commands[key] = commands
	return err
}

// unlisted gives the plan that a DROP names if a cluster has it from braid run, so that no
// catalog lists it.
func (s *script) unlisted(c *parser.Command) *plan.Plan {
	name := c.Name.Text
	if c.Verb != parser.Drop || c.Kind != parser.PipelineKind || s.tx.Wiped[parser.NameKey(name)] || s.tx.Find(c.Kind, name) != nil || s.tx.FindInvalid(c.Kind, name) != nil {
		return nil
	}
	return s.engine.placement.Deployed(name)
}

// finish checks what only the whole script shows.
func (s *script) finish() error {
	errTx := s.tx.Finish()
	for _, r := range s.reads {
		c := r.command
		if c == nil || !slices.Contains([]parser.Verb{parser.ShowDeadLetters, parser.ShowGaps, parser.Describe}, c.Verb) || !s.tx.Wiped[parser.NameKey(c.Name.Text)] {
			continue
		}
		if o, _ := r.catalog.LookUp(c.Kind, c.Name); o != nil && o.Kind == parser.PipelineKind {
			return c.Errorf("this would run after the script has reset or dropped %q", o.Name).Hintf("send it by itself first")
		}
	}
	if errTx != nil {
		return errTx
	}
	s.finishRequests()
	plans := lists.Map(s.tx.Pipelines(), func(o catalog.Object) *plan.Plan { return o.Plan })
	for _, p := range plans {
		if at, created := s.tx.PlaceOf(p.Name); created {
			if err := checkBeside(at, p, plans); err != nil {
				return err
			}
			warnOfTraps(p, func(notice api.Notice) { s.tx.Notices = append(s.tx.Notices, notice) })
		}
	}
	return nil
}

// checkBeside refuses a pipeline that would share a group, or a target of changes, with another.
func checkBeside(at parser.Pos, p *plan.Plan, others []*plan.Plan) error {
	return cmp.Or(connect.CheckGroup(at, p, others), p.CheckTarget(at, others))
}

// apply has the reconciler carry the script out. The caller holds the DDL lock.
func (s *script) apply(ctx context.Context) (err error) {
	u := s.engine.reconciler.UpdateOf(s.tx, s.inference, s.notify)
	u.Commands, u.Requests = s.commands, s.requests
	u.Queries, err = s.queries()
	if err != nil {
		return err
	}
	outcome, err := s.engine.reconciler.Apply(ctx, u)
	for _, note := range outcome.Notes {
		s.notify(note)
	}
	if !outcome.Applied {
		return err
	}
	s.started = outcome.Started
	for _, w := range u.Wipes {
		discarded := w.Former.Discarded
		s.tx.RecordDiscarded(w.Name, discarded)
		if discarded.OutboxRows > 0 {
			// Lost rows go to the log as well as to the client.
			s.engine.config.Notify(api.Notice{Pipeline: w.Name, Warning: true, Text: discarded.String()})
		}
	}
	return err
}

// queries lists the reads that will open a source, so that one that cannot refuses the script.
func (s *script) queries() (specs []reconcile.Spec, _ error) {
	for _, r := range s.reads {
		if j := r.job; j != nil && (j.explain == nil || j.explain.Analyze) {
			specs = append(specs, reconcile.Spec{At: j.at, Plan: j.plan.AsQuery(), Connections: s.engine.connect(j.names)})
		} else if c := r.command; c != nil && (c.Verb == parser.Print || c.Verb == parser.ShowFields) {
			connections := s.engine.connect(r.catalog.Names)
			source, err := connections.TopicNamed(c.Name.Text)
			if err != nil {
				return nil, placed(c.Name.Pos, err)
			}
			specs = append(specs, reconcile.Spec{At: c.Name.Pos, Plan: &plan.Plan{Sources: []plan.Source{*source}}, Connections: connections})
		}
	}
	return specs, nil
}
