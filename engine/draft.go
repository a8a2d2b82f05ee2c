package engine

import (
	"encoding/json"
	"errors"
	"net/url"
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
	// created has the place of each pipeline that the script creates or replaces, and
	// replaced that of the last other definition that it replaces.
	created  map[string]parser.Pos
	replaced parser.Pos
}

// read is a job or a command.
type read struct {
	job     *job
	command *parser.Command
}

func newDraft(from *catalog, config *Config, preview bool) *draft {
	return &draft{
		catalog: from.clone(), config: config, preview: preview,
		wiped: map[string]bool{}, resumed: map[string]bool{}, created: map[string]parser.Pos{},
	}
}

// changesCatalog reports whether a statement defines, drops or controls something.
func changesCatalog(statement parser.Statement) bool {
	switch s := statement.(type) {
	case *parser.CreatePipeline:
		return len(s.Target) > 1 || !strings.EqualFold(s.Target[0].Text, string(planner.Stdout))
	case *parser.Command:
		return s.Verb == parser.Pause || s.Verb == parser.Resume || s.Verb == parser.Reset || s.Verb == parser.Drop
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
		d.reads = append(d.reads, read{command: command})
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
	if old != nil && head.IfNotExists {
		d.note(old, "unchanged")
		return nil
	}

	names := d.names
	if pipeline, ok := definition.(*parser.CreatePipeline); ok {
		o.plan, err = names.PlanPipeline(pipeline)
	} else {
		names, err = redefine(names, definition)
	}
	if err != nil {
		return err
	}
	if connection, ok := definition.(*parser.CreateConnection); ok {
		if err := d.checkSecrets(connection, names); err != nil {
			return err
		}
	}
	if source, _ := names.Source(o.Name); isRelation(o.Kind) && source.File != nil {
		o.Dir = source.File.Dir
	}

	result := "created"
	if old != nil {
		if parser.SameWords(old.definition, definition) && old.Dir == o.Dir || o.plan != nil && sameJSON(old.plan, o.plan) {
			d.note(old, "unchanged")
			return nil
		}
		if !head.OrReplace {
			return head.Name.Errorf("the %s %q exists, with another definition", old.Kind, old.Name).
				Hintf("write CREATE OR REPLACE to change it; SHOW CREATE %s %s shows it", strings.ToUpper(string(old.Kind)), parser.QuoteName(old.Name))
		}
		result, o.Paused = "replaced", old.Paused
	}
	if o.plan != nil {
		d.created[stateName(o.Name)] = head.Name.Pos
	} else if old != nil || o.Kind == parser.ConnectionKind {
		d.replaced = head.Name.Pos
	}
	d.names = names
	d.put(o)
	d.note(&o, result)
	return nil
}

// redefine returns names with a definition in place of any other of its name. Whether
// it may take that place is the draft's to say, by what it means.
func redefine(names *planner.Catalog, definition parser.Definition) (*planner.Catalog, error) {
	names = names.Clone()
	return names, names.Replace(definition)
}

// checkSecrets keeps passwords out of the catalog, and asks whether the connection
// may have its SECRET.
func (d *draft) checkSecrets(s *parser.CreateConnection, names *planner.Catalog) error {
	connection, _ := names.Connection(s.Name.Text)
	address, err := url.Parse(connection.URL)
	inURL := strings.Contains(connection.URL, "@") || err == nil && address.RawQuery != ""
	for _, option := range s.Options {
		switch {
		case option.Secret:
			if _, err := d.config.Secret(connection); err != nil {
				return option.ValuePos.Errorf("%v", err)
			}
		case connection.Password != "" && strings.EqualFold(option.Name.Text, "password"),
			inURL && option.Value == connection.URL:
			return option.ValuePos.Errorf("a stored connection cannot hold a password, or a URL that might").
				Hintf("give a plain url, then user = 'name', password = SECRET '%s', and set BRAID_SECRET_%s where braid runs",
					strings.ToLower(connection.Name), strings.ToUpper(connection.Name))
		}
	}
	return nil
}

func (d *draft) control(c *parser.Command) error {
	if c.IfExists && d.find(c.Kind, c.Name.Text) == nil {
		d.note(&object{Kind: c.Kind, Name: c.Name.Text}, "absent")
		return nil
	}
	o, err := d.lookUp(c.Kind, c.Name)
	if err != nil {
		return err
	}
	switch name := stateName(o.Name); c.Verb {
	case parser.Pause:
		o.Paused = true
		d.note(o, "paused")
	case parser.Resume:
		o.Paused, d.resumed[name] = false, true
		d.note(o, "resumed")
	case parser.Reset:
		d.wiped[name] = true
		d.note(o, "reset")
	default:
		return d.drop(o, c.Name)
	}
	return nil
}

func (d *draft) drop(o *object, at parser.Name) error {
	if o.Kind == parser.PipelineKind {
		d.wiped[stateName(o.Name)] = true
	} else {
		var users []string
		for _, other := range d.objects {
			if d.names.Uses(other.definition, o.Kind, o.Name) {
				users = append(users, string(other.Kind)+" "+parser.QuoteName(other.Name))
			}
		}
		if len(users) > 0 {
			return at.Errorf("the %s %q is used by %s", o.Kind, o.Name, strings.Join(users, ", ")).Hintf("drop what uses it first")
		}
		d.names = d.names.Clone()
		d.names.Drop(o.Kind, o.Name)
	}
	d.note(o, "dropped")
	d.remove(o)
	return nil
}

func (d *draft) note(o *object, result string) {
	d.changes = append(d.changes, api.Change{Kind: string(o.Kind), Name: o.Name, Result: result})
}

// finish plans everything again over the definitions that the script has replaced.
func (d *draft) finish() error {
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
