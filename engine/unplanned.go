package engine

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"braid/api"
	"braid/exec"
	"braid/parser"
	"braid/planner"
)

// The catalog is planned anew from its SQL at each start. A definition that no longer plans,
// and all that use it, are kept apart as unplanned: they stay stored with their states, and
// the rest run. One comes back when it is replaced, or what it uses has been.

// unplanned is such a definition. It has no plan, and may have no syntax tree.
type unplanned struct {
	object
	fault string
}

// mend tries the unplanned objects that are wanted, and then the users of those that have
// come back or have another fault. It returns all that have come back.
func (c *catalog) mend(wanted func(*object) bool) (mended []object) {
	for range len(c.unplanned) {
		var changed []object
		for _, u := range slices.Clone(c.unplanned) {
			if !wanted(&u.object) {
				continue
			}
			at := c.unplannedAt(u.Kind, u.Name)
			if err := c.restore(&u.object); err == nil {
				c.unplanned, mended = slices.Delete(c.unplanned, at, at+1), append(mended, u.object)
				c.put(u.object)
			} else if c.unplanned[at] = (unplanned{u.object, problemOf(err)}); problemOf(err) == u.fault {
				continue
			}
			changed = append(changed, u.object)
		}
		wanted = c.mayUse(changed...)
	}
	return mended
}

// mayUse errs on the side of yes for a source, whose connection shows only once it is defined.
func (c *catalog) mayUse(used ...object) func(*object) bool {
	return func(o *object) bool {
		return slices.ContainsFunc(used, func(u object) bool {
			return u.Kind != parser.PipelineKind && (u.Kind == parser.ConnectionKind || c.names.Uses(o.definition, u.Kind, u.Name))
		})
	}
}

// restore defines or plans a stored object.
func (c *catalog) restore(o *object) (err error) {
	defer exec.Contain(&err)
	if o.definition == nil {
		statements, err := parser.Parse(&parser.File{Name: string(o.Kind) + " " + o.Name, Text: o.SQL, Dir: o.Dir})
		if err != nil {
			return err
		}
		if len(statements) == 1 {
			o.definition, _ = statements[0].(parser.Definition)
		}
		if o.definition == nil {
			return errors.New("it has no definition")
		}
	}
	if o.definition.Kind() != o.Kind || !sameName(o.definition.Head().Name.Text, o.Name) {
		return errors.New("its SQL defines something else")
	}
	if err := c.checkUses(c.names, o); err != nil {
		return err
	}
	if pipeline, ok := o.definition.(*parser.CreatePipeline); ok {
		o.plan, err = c.names.PlanPipeline(pipeline)
		return err
	}
	names := c.names.Clone()
	if err = names.Define(o.definition); err == nil {
		err = c.checkUses(names, o)
	}
	if err == nil {
		c.names = names
	}
	return err
}

// checkUses refuses an object that names an unplanned one. Its name would otherwise be
// taken for a topic's, or for a built-in connection's.
func (c *catalog) checkUses(names *planner.Catalog, o *object) error {
	for _, u := range c.unplanned {
		if u.Kind != parser.PipelineKind && !u.isNamed(o.Kind, o.Name) && names.Uses(o.definition, u.Kind, u.Name) {
			return u.errorAt(o.definition.Head().Name)
		}
	}
	return nil
}

// problemOf leaves out the excerpt, since no SQL goes to a log.
func problemOf(err error) string {
	if fault, ok := errors.AsType[*parser.Error](err); ok {
		return fault.Problem
	}
	return err.Error()
}

func (u unplanned) isNamed(kind parser.Kind, name string) bool {
	return sameName(u.Name, name) && (kind == "" || kind == u.Kind || isRelation(kind) && isRelation(u.Kind))
}

func (c *catalog) unplannedAt(kind parser.Kind, name string) int {
	return slices.IndexFunc(c.unplanned, func(u unplanned) bool { return u.isNamed(kind, name) })
}

func (u unplanned) problem() string {
	return fmt.Sprintf("the %s %q no longer plans: %s", u.Kind, u.Name, u.fault)
}

func (u unplanned) advice() string {
	return fmt.Sprintf("SHOW CREATE %s %s shows it; mend it, or what it uses, with CREATE OR REPLACE, or DROP it", strings.ToUpper(string(u.Kind)), parser.QuoteName(u.Name))
}

func (u unplanned) errorAt(name parser.Name) error {
	return name.Errorf("%s", u.problem()).Hintf("%s", u.advice())
}

func (u unplanned) status() api.Pipeline {
	return api.Pipeline{Name: u.Name, State: api.Failed, Reason: u.problem() + ". " + u.advice(), Sources: []api.Source{}, Stages: []api.Stage{}}
}

func (e *Engine) unplannedPipeline(name string) *unplanned {
	c := e.current()
	if at := c.unplannedAt(parser.PipelineKind, name); at >= 0 {
		return &c.unplanned[at]
	}
	return nil
}

// definitionOf is lookUp that also finds an unplanned object, for its SQL.
func (c *catalog) definitionOf(kind parser.Kind, name parser.Name) (*object, error) {
	o, err := c.lookUp(kind, name)
	if at := c.unplannedAt(kind, name.Text); err != nil && at >= 0 {
		return &object{Kind: c.unplanned[at].Kind, Name: c.unplanned[at].Name, SQL: c.unplanned[at].SQL}, nil
	}
	return o, err
}

// replaceUnplanned has a new definition take the place of an unplanned one of its name.
func (d *draft) replaceUnplanned(o *object) (replaced bool, _ error) {
	at := d.unplannedAt(o.Kind, o.Name)
	if at < 0 {
		return false, nil
	}
	u := d.unplanned[at]
	if head := o.definition.Head(); !head.OrReplace {
		return false, u.errorAt(head.Name)
	}
	o.Paused, o.WasReset, o.Owner = u.Paused, u.WasReset, u.Owner
	d.unplanned = slices.Delete(d.unplanned, at, at+1)
	return true, nil
}

// mendUsers follows a definition, to which it points any fault of those that come back.
func (d *draft) mendUsers(of *object) {
	for _, o := range d.mend(d.mayUse(*of)) {
		if o.plan != nil {
			d.created[stateName(o.Name)] = of.definition.Head().Name.Pos
		}
	}
}

// dropUnplanned reports whether a command was the DROP of an unplanned object.
func (d *draft) dropUnplanned(c *parser.Command) (dropped bool, _ error) {
	at := d.unplannedAt(c.Kind, c.Name.Text)
	if at < 0 || c.Verb != parser.Drop {
		return false, nil
	}
	o := d.unplanned[at].object
	if d.redefined = true; o.Kind == parser.PipelineKind {
		d.wiped[stateName(o.Name)] = true
	} else if users := d.usersOf(&o); len(users) > 0 {
		return false, c.Name.Errorf("the %s %q is used by %s", o.Kind, o.Name, strings.Join(users, ", ")).Hintf("drop what uses it first")
	}
	d.note(&o, "dropped")
	d.unplanned = slices.Delete(d.unplanned, at, at+1)
	return true, nil
}
