package project

import (
	"slices"

	"braid/connectors"
	"braid/parser"
	"braid/planner/plan"
)

// columnOrigin says where a result's column comes from.
type columnOrigin struct {
	// Computed is set unless it has the values of From as they are.
	Computed bool
	From     []link
}

// originsOf gives those of the columns of one of a plan's outputs.
func (p *Project) originsOf(planned *plan.Plan, output int, linkTo func(*Object) link) (origins []columnOrigin) {
	for _, provenance := range planned.ProvenanceOf(&planned.Outputs[output]) {
		origin := columnOrigin{Computed: provenance.Computed}
		for _, c := range provenance.Columns {
			var to link
			if source := p.byKey[keyOf(parser.StreamKind, c.Source)]; source != nil {
				to = linkTo(source)
			}
			origin.From = append(origin.From, link{c.Source + "." + c.Column, to.Anchor})
		}
		origins = append(origins, origin)
	}
	return origins
}

// viewOrigins gives nil for a source, and for a view that cannot be planned by itself.
func (p *Project) viewOrigins(o *Object, linkTo func(*Object) link) []columnOrigin {
	view, isView := o.Definition.(*parser.CreateView)
	if !isView {
		return nil
	}
	planned, err := p.names.PlanTest(view.Query)
	if err != nil || len(planned.Outputs[0].Columns()) < len(o.Columns) {
		return nil
	}
	return p.originsOf(planned, 0, linkTo)
}

// readsTarget reports whether an object is a stream or table that reads what is written to a target.
func (p *Project) readsTarget(o *Object, to connectors.Destination) bool {
	if _, isSource := o.Definition.(*parser.CreateSource); !isSource {
		return false
	}
	source, found := p.names.Source(o.Name)
	from := &source.Origin
	return found && from.Connector == to.Connector && parser.SameName(from.Connection, to.Connection) && from.Selects(to.Name)
}

// writesFor reports whether a pipeline writes a topic that a source reads.
func (p *Project) writesFor(pipeline, source *Object) bool {
	return slices.ContainsFunc(targetsOf(pipeline), func(t plan.Target) bool { return p.readsTarget(source, t.To) })
}
