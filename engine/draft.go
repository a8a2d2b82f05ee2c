package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"braid/api"
	"braid/parser"
	"braid/planner"
)

// draft is a script's effect, worked out before any of it is applied.
type draft struct {
	*catalog
	config  *Config
	preview bool
	changes []api.Change
	// reads are the statements that only read, in order.
	reads []read
	// wiped and resumed are sets of pipelines by stateName. A wiped one was reset or
	// dropped, so its state goes.
	wiped, resumed map[string]bool
	orders         map[string]orders
	inference      *inference
	// rollouts has a cluster's pipelines, or is nil.
	rollouts map[string]*rollout
	// defined and redefined say whether the script has a definition, and one that is new.
	defined, redefined bool
	// started lists the runs that apply has started.
	started []*supervised
	notices []api.Notice
	// created has the place of each pipeline that the script creates or replaces, and
	// replaced that of the last other definition that it replaces.
	created  map[string]parser.Pos
	replaced parser.Pos
}

// read is a job or a command.
type read struct {
	job     *job
	command *parser.Command
	// catalog is as it was at the command.
	catalog *catalog
}

func (e *Engine) newDraft(ctx context.Context, preview bool) *draft {
	d := &draft{
		catalog: e.current().clone(), config: &e.config, preview: preview,
		wiped: map[string]bool{}, resumed: map[string]bool{}, orders: map[string]orders{}, created: map[string]parser.Pos{},
	}
	d.inference = e.newInference(ctx, true, func() *connections { return e.connections(d.names) })
	d.names.Infer = d.inference.infer
	if e.peers != nil {
		if s, err := e.peers.read(); err == nil { // or else nothing is applied
			d.rollouts = s.Pipelines
		}
	}
	return d
}

// changesCatalog reports whether a statement defines, drops or controls something.
func changesCatalog(statement parser.Statement) bool {
	switch s := statement.(type) {
	case *parser.CreatePipeline:
		return len(s.Target) > 1 || !strings.EqualFold(s.Target[0].Text, string(planner.Stdout))
	case *parser.Command:
		return slices.Contains([]parser.Verb{parser.Pause, parser.Resume, parser.Reset, parser.Drop}, s.Verb) || slices.Contains(orderVerbs, s.Verb)
	}
	_, defines := statement.(parser.Definition)
	return defines
}

func (d *draft) add(statement parser.Statement) error {
	command, isCommand := statement.(*parser.Command)
	_, isPipeline := statement.(*parser.CreatePipeline)
	switch changes := changesCatalog(statement); {
	case isCommand && changes:
		return d.control(command)
	case isCommand:
		d.reads = append(d.reads, read{command: command, catalog: d.clone()})
		return d.checkRead(command)
	case changes && (!isPipeline || !d.preview):
		return d.define(statement.(parser.Definition))
	}
	j, err := planJob(d.names, statement)
	if err == nil && j.explain == nil {
		j.plan = j.plan.AsQuery()
	}
	d.reads = append(d.reads, read{job: j})
	return err
}

func (d *draft) define(definition parser.Definition) (err error) {
	head := definition.Head()
	o := object{Kind: definition.Kind(), Name: head.Name.Text, SQL: parser.Text(definition), definition: definition}
	old := d.find(o.Kind, o.Name)
	d.defined = true
	// A built-in connection is there to be defined, until something relies on its address.
	builtIn, _ := d.names.Connection(o.Name)
	inUse := o.Kind == parser.ConnectionKind && builtIn.Default && len(d.usersOf(&o)) > 0
	if (old != nil || inUse) && head.IfNotExists {
		d.note(&o, "unchanged")
		return nil
	} else if inUse && !head.OrReplace {
		return head.Name.Errorf("the built-in connection %s is used by %s", builtIn.Name, strings.Join(d.usersOf(&o), ", ")).
			Hintf("write CREATE OR REPLACE to move them to this address, or choose another name")
	}

	mends, err := d.replaceUnplanned(&o)
	if err = cmp.Or(err, d.checkUses(d.names, &o)); err != nil {
		return err
	}
	names := d.names
	if pipeline, ok := definition.(*parser.CreatePipeline); ok {
		o.plan, err = names.PlanPipeline(pipeline)
	} else {
		names, err = redefine(names, definition)
	}
	if err = cmp.Or(err, d.checkUses(names, &o)); err != nil {
		return err
	}
	if connection, ok := definition.(*parser.CreateConnection); ok {
		if err := d.checkSecrets(connection, names); err != nil {
			return err
		}
	}
	if source, _ := names.Source(o.Name); isRelation(o.Kind) && source.File != nil {
		o.Dir = source.File.Dir
	} else if isRelation(o.Kind) && source.Format.Proto != nil {
		o.Dir = source.Format.Proto.Dir
	}

	result := "created"
	if mends {
		result = "replaced"
	} else if old != nil {
		// The new words are stored even where they mean the same: they may name other objects.
		o.Paused, o.WasReset, o.Owner = old.Paused, old.WasReset, old.Owner
		if result = "replaced"; d.sameMeaning(old, &o) {
			result = "unchanged"
		} else if !head.OrReplace {
			return head.Name.Errorf("the %s %q exists, with another definition", old.Kind, old.Name).
				Hintf("write CREATE OR REPLACE to change it; SHOW CREATE %s %s shows it", strings.ToUpper(string(old.Kind)), parser.QuoteName(old.Name))
		}
	}
	d.redefined = d.redefined || result != "unchanged"
	if o.plan != nil {
		d.created[stateName(o.Name)] = head.Name.Pos
	} else if old != nil || o.Kind == parser.ConnectionKind || d.readsBareTopic(o.Name) {
		d.replaced = head.Name.Pos
	}
	d.names = names
	d.put(o)
	d.note(&o, result)
	d.mendUsers(&o)
	return nil
}

func (d *draft) sameMeaning(old, o *object) bool {
	sameWords := parser.SameWords(old.definition, o.definition)
	if o.plan == nil {
		// A server reads its files from its own folder, whatever was stored.
		return sameWords && (old.Dir == o.Dir || d.config.Files != nil)
	}
	// The old one is planned anew, since the script may have replaced what it reads.
	plan, err := d.names.PlanPipeline(old.definition.(*parser.CreatePipeline))
	return err == nil && (sameJSON(plan, o.plan) || sameWords && plan.Fingerprint() == o.plan.Fingerprint())
}

// usersOf names the objects that name another.
func (d *draft) usersOf(o *object) (users []string) {
	for _, other := range d.all() {
		if d.names.Uses(other.definition, o.Kind, o.Name) {
			users = append(users, string(other.Kind)+" "+parser.QuoteName(other.Name))
		}
	}
	return users
}

// redefine returns names with a definition in place of any other of its name. Whether
// it may take that place is the draft's to say, by what it means.
func redefine(names *planner.Catalog, definition parser.Definition) (*planner.Catalog, error) {
	names = names.Clone()
	return names, names.Replace(definition)
}

func (d *draft) control(c *parser.Command) error {
	if dropped, err := d.dropUnplanned(c); dropped || err != nil || d.dropUnlisted(c) {
		return err
	}
	if c.IfExists && d.find(c.Kind, c.Name.Text) == nil {
		d.note(&object{Kind: c.Kind, Name: c.Name.Text}, "absent")
		return nil
	}
	o, err := d.lookUp(c.Kind, c.Name)
	if err != nil {
		return err
	}
	name := stateName(o.Name)
	switch c.Verb {
	case parser.Pause:
		o.Paused = true
		d.note(o, "paused")
	case parser.Resume:
		o.Paused, d.resumed[name] = false, true
		d.note(o, "resumed")
	case parser.Reset:
		d.wiped[name], o.WasReset = true, true
		d.note(o, "reset")
	case parser.Drop:
		return d.drop(o, c.Name)
	default:
		return d.order(o, c)
	}
	return nil
}

// order has a pipeline start again, to act on a command.
func (d *draft) order(o *object, c *parser.Command) error {
	if o.Paused && c.Verb != parser.Purge {
		return c.Name.Errorf("the pipeline %q is paused, so it can write nothing", o.Name).Hintf("RESUME PIPELINE %s first", parser.QuoteName(o.Name))
	}
	orders := d.orders[stateName(o.Name)]
	if err := orders.add(c); err != nil {
		return err
	}
	d.orders[stateName(o.Name)] = orders
	d.note(o, cmp.Or(map[parser.Verb]string{parser.Retry: "retried", parser.Purge: "purged"}[c.Verb], "resumed"))
	return nil
}

func (d *draft) drop(o *object, at parser.Name) error {
	dropped, before := o.definition, d.names
	if d.redefined = true; o.Kind == parser.PipelineKind {
		d.wiped[stateName(o.Name)] = true
	} else {
		if users := d.usersOf(o); len(users) > 0 {
			return at.Errorf("the %s %q is used by %s", o.Kind, o.Name, strings.Join(users, ", ")).Hintf("drop what uses it first")
		}
		d.names = d.names.Clone()
		d.names.Drop(o.Kind, o.Name)
	}
	d.note(o, "dropped")
	d.remove(o)
	d.inference.forget(func() {
		// Planning it a last time asks for the columns that it had. It has planned before.
		if pipeline, ok := dropped.(*parser.CreatePipeline); ok {
			_, _ = before.PlanPipeline(pipeline)
		} else {
			_, _ = redefine(before, dropped)
		}
	}, func(name string) bool { return d.find(parser.StreamKind, name) == nil && !d.readsBareTopic(name) })
	return nil
}

func (d *draft) note(o *object, result string) {
	d.changes = append(d.changes, api.Change{Kind: string(o.Kind), Name: o.Name, Result: result})
}

// finish checks what only the whole script shows.
func (d *draft) finish() error {
	if d.defined && !d.redefined {
		d.forgoResets()
	}
	for _, r := range d.reads {
		if c := r.command; c != nil && (c.Verb == parser.ShowDeadLetters || c.Verb == parser.Describe) && d.wiped[stateName(c.Name.Text)] {
			if o, _ := r.catalog.lookUp(c.Kind, c.Name); o != nil && o.Kind == parser.PipelineKind {
				return c.Errorf("this would run after the script has reset or dropped %q", o.Name).Hintf("send it by itself first")
			}
		}
	}
	if err := d.replan(); err != nil {
		return err
	}
	var plans []*planner.Plan
	for _, o := range d.ofKind(parser.PipelineKind) {
		plans = append(plans, o.plan)
	}
	for _, plan := range plans {
		if at, created := d.created[stateName(plan.Name)]; created {
			if err := cmp.Or(checkGroup(at, plan, plans), plan.CheckTarget(at, plans)); err != nil {
				return err
			}
		}
	}
	return nil
}

// forgoResets is for a script whose definitions are all in place. Its RESET went with
// the change that it once made, and sending it again must not write every row again.
func (d *draft) forgoResets() {
	for i, change := range d.changes {
		if change.Result == "reset" {
			d.changes[i].Result = "unchanged"
			delete(d.wiped, stateName(change.Name))
			d.notices = append(d.notices, api.Notice{
				Pipeline: change.Name, Text: "not reset, since this script's definitions are already in place; to start over, send RESET PIPELINE by itself",
			})
		}
	}
}

// replan plans everything again over the definitions that the script has replaced.
func (d *draft) replan() error {
	if d.replaced.File == nil {
		return nil
	}
	for i := range d.objects {
		var err error
		o := &d.objects[i]
		switch definition := o.definition.(type) {
		case *parser.CreatePipeline:
			o.plan, err = d.names.PlanPipeline(definition)
		case *parser.CreateView:
			_, err = d.names.Columns(definition.Name)
		case *parser.CreateSource:
			_, err = redefine(d.names, definition)
		}
		if broken, ok := errors.AsType[*parser.Error](err); ok {
			return d.replaced.Errorf("this script would break the %s %q: %s", o.Kind, o.Name, broken.Problem).
				Hintf("replace or drop %s in the same script", parser.QuoteName(o.Name))
		}
	}
	return nil
}

// placeOf is where in the script to report a fault of a pipeline.
func (d *draft) placeOf(pipeline string) parser.Pos {
	if at, found := d.created[stateName(pipeline)]; found {
		return at
	}
	return d.replaced
}

// sameJSON compares plain data by what would be stored of it.
func sameJSON(a, b any) bool {
	first, errFirst := json.Marshal(a)
	second, errSecond := json.Marshal(b)
	return errFirst == nil && errSecond == nil && string(first) == string(second)
}
