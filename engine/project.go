package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"braid/api"
	"braid/parser"
	"braid/planner"
)

// owner is the environment of a project that an object belongs to, or zero for none.
type owner struct{ Project, Environment string }

func (o owner) String() string { return fmt.Sprintf("the project %s (%s)", o.Project, o.Environment) }

// Plan implements api.Engine.
func (e *Engine) Plan(ctx context.Context, project api.Project) (api.Plan, error) {
	return e.withProposal(ctx, project, func(*proposal) error { return nil })
}

// Apply implements api.Engine. It plans again while it holds the turn, so what it applies
// is what it compares with the plan that was approved.
func (e *Engine) Apply(ctx context.Context, project api.Project, approval api.Approval) (api.Plan, error) {
	var started []*supervised
	var notices []api.Notice
	var mu sync.Mutex
	notify := func(notice api.Notice) {
		mu.Lock()
		defer mu.Unlock()
		notices = append(notices, notice)
	}
	plan, err := e.withProposal(ctx, project, func(p *proposal) error {
		if err := approval.Check(&p.plan); err != nil {
			return err
		}
		for _, step := range p.plan.Steps {
			if step.Verdict == api.Reset {
				p.wiped[stateName(step.Name)], p.find(parser.PipelineKind, step.Name).WasReset = true, true
			} else if step.Kind == string(parser.PipelineKind) && step.Verdict != api.Removed && approval.Resets(step.Name) {
				// A --reset that is left in a CI job must not write every row again each time.
				notify(api.Notice{Pipeline: step.Name, Text: "not reset, since the plan does not need that; RESET PIPELINE starts it over"})
			}
		}
		if !p.plan.Changes() {
			return nil
		} else if err := e.fixTargets(ctx, p, notify); err != nil {
			return err
		}
		err := e.apply(ctx, p.draft, notify)
		started = p.started
		return err
	})
	for _, s := range started {
		s.awaitOrders(ctx, notify)
	}
	plan.Notices = notices
	return plan, err
}

// proposal is the draft that a project makes of the catalog, with its plan.
type proposal struct {
	*draft
	old   *catalog
	owner owner
	// given lists the project's definitions, and removed the objects that go.
	given   []parser.Definition
	removed []object
	plan    api.Plan
}

// withProposal holds the turn even for a plan, which keeps the project's files in the
// state folder while it looks at them.
func (e *Engine) withProposal(ctx context.Context, project api.Project, use func(*proposal) error) (_ api.Plan, err error) {
	defer func() { err = clientError(err) }()
	definitions, err := parseProject(project)
	if err != nil {
		return api.Plan{}, err
	}
	release, err := e.takeTurn(ctx)
	if err != nil {
		return api.Plan{}, err
	}
	defer release()
	if err := e.catchUp(ctx); err != nil {
		return api.Plan{}, err
	}
	// The folder is locked before any file is written to it or swept from it.
	store, err := e.openStore()
	if err != nil {
		return api.Plan{}, err
	}
	defer e.sweepSent()
	if err := e.keepSent(project.Files, definitions); err != nil {
		return api.Plan{}, err
	}

	p := &proposal{draft: e.newDraft(ctx, false), old: e.current(), owner: owner{project.Name, project.Environment}, given: definitions}
	defer p.inference.finish()
	if err := p.build(project.Partial); err != nil {
		return api.Plan{}, err
	}
	if err := e.judge(ctx, store, p, project); err != nil {
		return api.Plan{}, err
	}
	if err := use(p); err != nil {
		return api.Plan{}, err
	}
	return p.plan, nil
}

func parseProject(project api.Project) (definitions []parser.Definition, err error) {
	if !api.IsProjectName(project.Name) || !api.IsProjectName(project.Environment) {
		return nil, api.Errorf(api.Invalid, "a project and its environment each need a name of lower-case letters, digits and underscores")
	}
	statements, err := parser.Parse(&parser.File{Name: project.Name, Text: project.SQL})
	if len(statements) > maxStatements {
		return nil, statements[maxStatements].Position().Errorf("a project can have %d statements", maxStatements).Hintf("split it in two")
	}
	for _, statement := range statements {
		definition, ok := statement.(parser.Definition)
		if !ok {
			return nil, statement.Position().Errorf("a project holds only CREATE statements")
		} else if !changesCatalog(definition) {
			return nil, definition.Head().Name.Errorf("a server cannot keep a pipeline into stdout").Hintf("give it another target, or use braid run")
		}
		definition.Head().OrReplace, definition.Head().IfNotExists = true, false
		definitions = append(definitions, definition)
	}
	return definitions, err
}

func (p *proposal) build(partial bool) error {
	claimed := newCatalog()
	for _, definition := range p.given {
		kind, name := definition.Kind(), definition.Head().Name
		if claimed.find(kind, name.Text) != nil {
			return name.Errorf("%q is defined twice", name.Text).Hintf("rename one of them")
		}
		claimed.put(object{Kind: kind, Name: name.Text})
		if err := p.claim(definition); err != nil {
			return err
		}
	}
	for _, o := range p.old.objects {
		if !partial && o.Owner == p.owner && claimed.find(o.Kind, o.Name) == nil {
			p.removed = append(p.removed, o)
		}
	}
	return errors.Join(p.prune(), p.finish())
}

func (p *proposal) isForeign(o object) bool { return o.Owner != p.owner && o.Owner != owner{} }

// claim defines an object as the project's. It may take over one that belongs to none.
func (p *proposal) claim(definition parser.Definition) error {
	kind, name := definition.Kind(), definition.Head().Name
	old := p.old.find(kind, name.Text)
	if old != nil && p.isForeign(*old) {
		return name.Errorf("the %s %q belongs to %s", old.Kind, old.Name, old.Owner).
			Hintf("choose another name, or another server: all that is on one server shares its names")
	}
	if kind != parser.PipelineKind && (old == nil || old.Owner != p.owner) {
		if user := p.foreignUser(kind, name.Text); user != nil {
			return name.Errorf("%s relies on what %q is now, in its %s %q", user.Owner, name.Text, user.Kind, user.Name).Hintf("choose another name")
		}
	}
	// Otherwise it would be taken for a topic.
	for _, input := range parser.Inputs(definition) {
		if p.find(parser.StreamKind, input.Text) == nil {
			return input.Errorf("%q is not on the server", input.Text).Hintf("send it too, as --select +%s does", name.Text)
		}
	}
	if err := p.define(definition); err != nil {
		return err
	}
	p.find(kind, name.Text).Owner = p.owner
	return nil
}

func (p *proposal) foreignUser(kind parser.Kind, name string) *object {
	for _, o := range p.old.objects {
		if p.isForeign(o) && p.old.names.Uses(o.definition, kind, name) {
			return &o
		}
	}
	return nil
}

// prune drops the removed objects, each after those that use it.
func (p *proposal) prune() error {
	for pending := slices.Clone(p.removed); len(pending) > 0; {
		next := max(0, slices.IndexFunc(pending, func(o object) bool { return o.Kind == parser.PipelineKind || len(p.usersOf(&o)) == 0 }))
		o := pending[next]
		pending = slices.Delete(pending, next, next+1)
		builtIn, _ := planner.NewCatalog().Connection(o.Name)
		if o.Kind == parser.ConnectionKind && builtIn.Default && p.foreignUser(o.Kind, o.Name) == nil {
			// What uses it goes back to the server's own connection of that name.
			p.names = p.names.Clone()
			p.names.Drop(o.Kind, o.Name)
			p.remove(&o)
		} else if err := p.drop(&o, parser.Name{}); err != nil {
			return api.Errorf(api.Invalid, "the %s %q is no longer in the project, but is used by %s", o.Kind, o.Name, strings.Join(p.usersOf(&o), ", "))
		}
	}
	return nil
}
