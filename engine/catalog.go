package engine

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"braid/parser"
	"braid/planner"
	"braid/storage"
)

// object is a stored definition. The catalog is stored as a JSON list of these.
type object struct {
	Kind parser.Kind
	Name string
	SQL  string
	// Dir is where a file source's relative path starts.
	Dir    string `json:",omitempty"`
	Paused bool   `json:",omitempty"`
	// WasReset says that a missing state is no loss, so the Kafka group may be cleared.
	WasReset bool `json:",omitempty"`
	// Owner stays when the object is replaced by hand, so that the next plan shows it.
	Owner owner `json:",omitzero"`

	definition parser.Definition
	// plan is a pipeline's.
	plan *planner.Plan
}

// catalog is what an engine has stored. One that is in use never changes: a script
// works on a clone.
type catalog struct {
	// objects are in the order of their names.
	objects   []object
	unplanned []unplanned
	names     *planner.Catalog
}

func newCatalog() *catalog { return &catalog{names: planner.NewCatalog()} }

func (c *catalog) clone() *catalog {
	return &catalog{objects: slices.Clone(c.objects), unplanned: slices.Clone(c.unplanned), names: c.names.Clone()}
}

// isRelation is true of the kinds that FROM can name, which share their names.
func isRelation(kind parser.Kind) bool {
	return kind != parser.ConnectionKind && kind != parser.PipelineKind
}

// find returns the object that has the name where objects of a kind have theirs.
func (c *catalog) find(kind parser.Kind, name string) *object {
	at, _ := slices.BinarySearchFunc(c.objects, stateName(name), byName)
	for ; at < len(c.objects) && sameName(c.objects[at].Name, name); at++ {
		if o := &c.objects[at]; o.Kind == kind || isRelation(o.Kind) && isRelation(kind) {
			return o
		}
	}
	return nil
}

func byName(o object, folded string) int { return strings.Compare(stateName(o.Name), folded) }

func (c *catalog) remove(o *object) {
	kind, name := o.Kind, o.Name
	c.objects = slices.DeleteFunc(c.objects, func(other object) bool { return other.Kind == kind && other.Name == name })
}

func (c *catalog) put(o object) {
	if old := c.find(o.Kind, o.Name); old != nil {
		c.remove(old)
	}
	at, _ := slices.BinarySearchFunc(c.objects, stateName(o.Name), byName)
	c.objects = slices.Insert(c.objects, at, o)
}

func (c *catalog) ofKind(kinds ...parser.Kind) []object {
	return slices.DeleteFunc(slices.Clone(c.objects), func(o object) bool { return !slices.Contains(kinds, o.Kind) })
}

// lookUp finds the object that a command names. With no kind given, a stream, table
// or view comes before a pipeline of the same name, and that before a connection.
func (c *catalog) lookUp(kind parser.Kind, name parser.Name) (*object, error) {
	kinds, what := []parser.Kind{kind}, string(kind)
	if kind == "" {
		kinds, what = []parser.Kind{parser.StreamKind, parser.PipelineKind, parser.ConnectionKind}, "name"
	}
	for _, k := range kinds {
		switch o := c.find(k, name.Text); {
		case o != nil && kind != "" && o.Kind != kind:
			return nil, name.Errorf("%q is a %s, not a %s", o.Name, o.Kind, kind).Hintf("write %s", strings.ToUpper(string(o.Kind)))
		case o != nil:
			return o, nil
		}
	}
	if at := c.unplannedAt(kind, name.Text); at >= 0 {
		return nil, c.unplanned[at].errorAt(name)
	}
	if connection, _ := c.names.Connection(name.Text); connection.Default && slices.Contains(kinds, parser.ConnectionKind) {
		return nil, name.Errorf("the connection %s is built in, and has no definition", connection.Name).
			Hintf("its address comes from --%s; SHOW CONNECTIONS has it", connection.Name)
	}
	var known []string
	for _, o := range c.objects {
		if kind == "" || o.Kind == kind {
			known = append(known, o.Name)
		}
	}
	err := name.Errorf("unknown %s %q", what, name.Text)
	if nearest, ok := parser.Nearest(name.Text, known); ok {
		return nil, err.Hintf("did you mean %s?", parser.QuoteName(nearest))
	} else if kind == "" {
		return nil, err.Hintf("SHOW SOURCES, SHOW VIEWS and SHOW PIPELINES list what there is")
	}
	return nil, err.Hintf("SHOW %sS lists them", strings.ToUpper(what))
}

// readsBareTopic reports whether something stored reads a topic that has no definition.
func (c *catalog) readsBareTopic(name string) bool {
	return c.find(parser.StreamKind, name) == nil &&
		slices.ContainsFunc(c.objects, func(o object) bool { return c.names.Uses(o.definition, parser.StreamKind, name) })
}

// all lists what is stored, planned or not.
func (c *catalog) all() []object {
	all := slices.Clone(c.objects)
	for _, u := range c.unplanned {
		all = append(all, u.object)
	}
	return all
}

func (c *catalog) encode() ([]byte, error) { return json.Marshal(c.all()) }

func loadCatalog(store *storage.Store, known *inference) (*catalog, error) {
	encoded, err := store.Catalog()
	if err != nil {
		return nil, err
	}
	return decodeCatalog(encoded, known)
}

func decodeCatalog(encoded []byte, known *inference) (*catalog, error) {
	c := newCatalog()
	if c.names.Infer = known.infer; encoded == nil {
		return c, nil
	}
	var stored []object
	if err := json.Unmarshal(encoded, &stored); err != nil {
		return nil, fmt.Errorf("%w: the catalog: %w", storage.ErrCorrupt, err)
	}
	for _, o := range stored {
		c.unplanned = append(c.unplanned, unplanned{object: o})
	}
	c.mend(func(*object) bool { return true })
	return c, nil
}
