package planner

import (
	"slices"
	"strings"

	"braid/connectors"
	"braid/internal/lists"
	"braid/parser"
	"braid/parser/option"
	"braid/planner/plan"
)

// targetForms lists what may follow INTO, or with storing, only what names a table or topic.
func targetForms(storing bool) (forms []string) {
	for _, connector := range connectors.All() {
		if connector.Target != nil && (!storing || connector.Connection != nil) {
			forms = append(forms, connector.Target.Forms...)
		}
	}
	return forms
}

func (c *Catalog) target(name []parser.Name) (plan.Target, error) {
	if len(name) > 1 {
		return c.remoteTarget(name[0], name[1:], "write INTO "+listOr(targetForms(false)))
	}
	connector := connectors.Find(parser.NameKey(name[0].Text))
	if connector == nil || connector.Target == nil || connector.Connection != nil {
		return plan.Target{}, c.unknownTarget(name[0])
	}
	return plan.Target{To: connectors.To(connector.Name)}, nil
}

// TableTarget finds the target of a name that starts with a connection's, as in FIX TARGET.
func (c *Catalog) TableTarget(name []parser.Name) (plan.Target, error) {
	const hint = "write FIX TARGET clickhouse.table or clickhouse.database.table"
	if len(name) == 1 {
		return plan.Target{}, name[0].Errorf("the name of a table starts with its connection's").Hintf(hint)
	}
	return c.remoteTarget(name[0], name[1:], hint)
}

// unknownTarget is for a name with no connection before it, such as that of a table which Flink would have declared.
func (c *Catalog) unknownTarget(name parser.Name) error {
	err := name.Errorf("unknown target %q", name.Text)
	if def := c.inputs[parser.NameKey(name.Text)].source; def != nil && def.Origin.Connection != "" && !def.Origin.Several {
		return err.Hintf("CREATE declares only what is read; to write to its %s, write INTO %s.%s", def.Origin.Noun, parser.QuoteName(def.Origin.Connection), def.Origin.Name)
	}
	own := strings.NewReplacer(".table", "."+parser.QuoteName(name.Text), ".topic", "."+parser.QuoteName(name.Text))
	return err.Hintf("write INTO %s", listOr(lists.Map(targetForms(false), own.Replace)))
}

// remoteTarget is a table or a topic. forms is the hint for a name of the wrong shape.
func (c *Catalog) remoteTarget(connection parser.Name, rest []parser.Name, forms string) (plan.Target, error) {
	conn, err := c.connection(connection)
	if err != nil {
		return plan.Target{}, err
	}
	kind := connectors.Find(conn.System).Target
	if kind == nil {
		return plan.Target{}, connection.Errorf("braid cannot write to %s", conn.Type().Title).Hintf("%s", forms)
	}
	spec, err := kind.Named(rest, forms)
	if err != nil {
		return plan.Target{}, err
	}
	return plan.Target{To: connectors.NewDestination(conn.System, conn.Name, spec)}, nil
}

// targetOptions lists the options that only some connector's targets take.
func targetOptions() (all []connectors.TargetOption) {
	for _, connector := range connectors.All() {
		if connector.Target != nil {
			all = append(all, connector.Target.Options...)
		}
	}
	return all
}

func targetOptionNames() []string {
	return lists.Map(targetOptions(), func(o connectors.TargetOption) string { return o.Name })
}

// readTargetOptions has an output's connector read its own options, and refuses those of others.
func readTargetOptions(output *plan.Output, options *option.List, inDestination bool) {
	to := &output.Target.To
	own := connectors.Find(to.Connector).Target.Options
	for _, o := range targetOptions() {
		if !slices.ContainsFunc(own, func(other connectors.TargetOption) bool { return other.Name == o.Name }) {
			options.Refuse(to.SQL(), "remove it: it is for "+o.For, o.Name)
		}
	}
	if spec, ok := to.Spec.(connectors.Configurable); ok {
		result := output.Target.Result(output.Columns(), output.Changing)
		if inDestination {
			result.Sides = &connectors.Sides{} // They are laid out once the options are known to be sound.
		}
		*to = connectors.NewDestination(to.Connector, to.Connection, spec.WithOptions(options, result))
	}
}

// deadLetterParts splits the value of the dead_letters option at its dots.
func deadLetterParts(o parser.Option) []parser.Name {
	return lists.Map(strings.Split(o.Value, "."), func(part string) parser.Name { return parser.Name{Pos: o.ValuePos, Text: option.Unquote(part)} })
}

// deadLetterTarget returns where a pipeline's dead letters are copied, or nil.
func (c *Catalog) deadLetterTarget(p *plan.Plan, options *option.List) *plan.Target {
	forms := "write dead_letters = " + listOr(lists.Map(targetForms(true), parser.QuoteString))
	o, given := options.Given["dead_letters"]
	if !given {
		return nil
	}
	name := deadLetterParts(o)
	if len(name) < 2 || slices.ContainsFunc(name, func(part parser.Name) bool { return part.Text == "" }) {
		options.Fail(o.ValuePos.Errorf("dead_letters cannot be %q", o.Value).Hintf("%s", forms))
		return nil
	}
	target, err := c.remoteTarget(name[0], name[1:], forms)
	options.Fail(err)
	options.Fail(refuseLoop(p, o.ValuePos, target))
	if writesInto(lists.Map(p.Outputs, func(o plan.Output) plan.Target { return o.Target }), target) {
		options.Fail(o.ValuePos.Errorf("dead letters cannot go to the pipeline's own target").Hintf("give them a table or topic of their own"))
	}
	return &target
}

// refuseLoop fails for a target that the plan also reads.
func refuseLoop(p *plan.Plan, at parser.Pos, t plan.Target) error {
	for i, s := range p.Sources {
		// A lookup table's records make no rows, so it may be fed back.
		if from := &s.Origin; (s.Table == nil || TracksChanges(p, i)) && from.Connector == t.To.Connector && slices.Contains(from.Listed(), t.To.Name) && parser.SameName(from.Connection, t.To.Connection) {
			if from.Several {
				return at.Errorf("the pipeline would read what it writes, as %q lists %s too", s.Name, t.To.Name).Hintf("take it off the list, or write to another topic")
			}
			return at.Errorf("the pipeline would read what it writes, as %q is the %s %s too", s.Name, from.Noun, from.Name).Hintf("write to another %s", from.Noun)
		}
	}
	return nil
}

// leaveOutTargets keeps a plan's patterns from matching the topics that it writes.
func (c *Catalog) leaveOutTargets(p *plan.Plan) {
	targets := lists.Map(p.Outputs, func(o plan.Output) plan.Target { return o.Target })
	if p.Options.DeadLetters != nil {
		targets = append(targets, *p.Options.DeadLetters)
	}
	for i := range p.Sources {
		from := &p.Sources[i].Origin
		read, _ := c.Connection(from.Connection)
		for _, t := range targets {
			written, _ := c.Connection(t.To.Connection)
			if len(from.Listed()) == 0 && from.Connector == t.To.Connector && read.Address == written.Address && from.Selects(t.To.Name) {
				from.Spec = from.Spec.(connectors.Selector).Without(t.To.Name)
			}
		}
	}
	for _, alternative := range p.Alternatives {
		c.leaveOutTargets(alternative)
	}
}
