package planner

import (
	"fmt"
	"slices"

	"braid/column"
)

// planBuilder lays a pruned tree of nodes out as a plan's sources, stages and flows.
type planBuilder struct {
	plan    *Plan
	sources map[*sourceUse]placedSource
	// counts numbers the stages of each kind.
	counts map[string]int
}

type placedSource struct {
	index int
	// declared gives each of the source's Fields its place in the declaration.
	declared []int
}

// slot is one column of a flow.
type slot struct {
	column.Field
	id int
	// joined says that Name has its input's name before it.
	joined bool
}

// flowBuilder is a flow so far, and the columns that come out of it.
type flowBuilder struct {
	flow  Flow
	slots []slot
	// width is the number of columns that go into the last step.
	width int
}

// layOut fills in the sources, stages and output of a plan whose result is r.
func (b *binder) layOut(plan *Plan, r *relation) {
	results := mapSlice(r.scope.columns, func(v namedValue) *Expr { return v.value })
	r.node.prune(columnSet{}.with(results...))

	p := &planBuilder{plan: plan, sources: map[*sourceUse]placedSource{}, counts: map[string]int{}}
	for i, use := range b.sources {
		source, declared := use.def.narrow(use.used, b.timed)
		plan.Sources = append(plan.Sources, source)
		p.sources[use] = placedSource{i, declared}
	}

	f := p.flow(r.node)
	var slots []slot
	for _, v := range r.scope.columns {
		s := f.slots[f.position(v.value)]
		s.Name = v.name
		slots = append(slots, s)
	}
	f.project(mapSlice(results, f.place), slots)
	plan.Output = f.finish()
}

func (p *planBuilder) flow(n node) *flowBuilder {
	switch n := n.(type) {
	case *scanNode:
		return p.scan(n)
	case *filterNode:
		f := p.flow(n.input)
		f.flow.Steps = append(f.flow.Steps, Step{Filter: f.place(n.condition)})
		return f
	case *computeNode:
		f := p.flow(n.input)
		if len(n.added) > 0 {
			f.keep(n.needed, n.added)
		}
		return f
	case *unnestNode:
		return p.unnest(n)
	case *stageNode:
		return p.stage(n)
	}
	panic(fmt.Sprintf("planner: unknown node %T", n))
}

func (p *planBuilder) scan(n *scanNode) *flowBuilder {
	placed := p.sources[n.use]
	source := p.plan.Sources[placed.index]
	f := &flowBuilder{flow: Flow{From: placed.index}}
	for i, field := range source.Fields {
		field.Path, field.Format = "", "" // they say how to decode it, which is done
		f.slots = append(f.slots, slot{Field: field, id: n.first + placed.declared[i]})
	}
	if source.Table != nil {
		f.slots = append(f.slots, slot{Field: deleteFlag, id: n.first + len(n.use.def.Fields)})
	} else if source.Time.Kind == ColumnTime {
		// A record with no time is rejected.
		f.slots[source.Time.Column].NotNull = true
	}
	return f
}

// unnest narrows the flow on both sides of its step, since each column is copied once
// for each element.
func (p *planBuilder) unnest(n *unnestNode) *flowBuilder {
	f := p.flow(n.input)
	f.keep(n.needed.with(n.array), nil)
	f.flow.Steps = append(f.flow.Steps, Step{Unnest: f.place(n.array)})
	f.slots = append(f.slots, slot{Field: column.Field{Name: n.element.name, Type: n.array.Type.Element()}, id: n.element.id})
	f.keep(n.needed, nil)
	return f
}

func (p *planBuilder) stage(n *stageNode) *flowBuilder {
	stage := Stage{Join: n.join, Deduplicate: n.deduplicate, Changes: n.changes}
	out := &flowBuilder{}
	for side, in := range n.inputs {
		f := p.flow(in.node)
		f.keep(in.needed, nil)
		if in.row != nil {
			f.moveLast(in.row)
		}
		if n.own != nil {
			f.moveLast(in.deleted)
		}
		stage.Inputs = append(stage.Inputs, Input{Name: in.name, Flow: f.finish(), Key: mapSlice(in.key, f.position)})
		if in.deleted != nil && n.own == nil {
			stage.Join.Deleted = f.position(in.deleted)
		}
		for _, s := range f.slots[:len(stage.Values(side))] {
			if n.join != nil {
				padded := side == 0 && n.join.KeepRight || side == 1 && n.join.KeepLeft || n.join.Form == DestinationJoin
				s = s.afterJoin(in.name, padded)
			}
			out.slots = append(out.slots, s)
		}
	}

	out.slots = append(out.slots, n.own...)

	kind := "deduplicate"
	if n.changes {
		kind = "changes"
	} else if n.join != nil {
		kind = "join"
		stage.Join.Condition = out.place(n.join.Condition)
	}
	p.counts[kind]++
	stage.ID = fmt.Sprintf("%s %d", kind, p.counts[kind])
	out.flow = Flow{From: len(p.plan.Stages), FromStage: true}
	p.plan.Stages = append(p.plan.Stages, stage)
	return out
}

func (s slot) afterJoin(input string, padded bool) slot {
	if !s.joined {
		s.Name, s.joined = input+"."+s.Name, true
	}
	s.NotNull = s.NotNull && !padded
	return s
}

// position returns where the flow has a plain column.
func (f *flowBuilder) position(c *Expr) int {
	return slices.IndexFunc(f.slots, func(s slot) bool { return s.id == c.Column })
}

// place turns the ids in e into positions in the flow.
func (f *flowBuilder) place(e *Expr) *Expr {
	return replaceColumns(e, func(c *Expr) *Expr {
		i := f.position(c)
		return readColumn(i, f.slots[i].Field)
	})
}

// keep narrows the flow to the columns that are needed, and adds others.
func (f *flowBuilder) keep(needed columnSet, added []computedColumn) {
	var exprs []*Expr
	var slots []slot
	for i, s := range f.slots {
		if needed[s.id] {
			exprs, slots = append(exprs, readColumn(i, s.Field)), append(slots, s)
		}
	}
	for _, c := range added {
		field := column.Field{Name: c.name, Type: c.value.Type, NotNull: c.value.Op == OpLiteral}
		exprs, slots = append(exprs, f.place(c.value)), append(slots, slot{Field: field, id: c.id})
	}
	f.project(exprs, slots)
}

// project replaces the flow's columns, with no more steps than it must.
func (f *flowBuilder) project(exprs []*Expr, slots []slot) {
	steps, width := f.flow.Steps, len(f.slots)
	if last := len(steps) - 1; last >= 0 && steps[last].Filter == nil && steps[last].Unnest == nil && canInline(steps[last].Project, exprs) {
		inner := steps[last].Project
		exprs = mapSlice(exprs, func(e *Expr) *Expr {
			return replaceColumns(e, func(c *Expr) *Expr { return inner[c.Column] })
		})
		steps, width = steps[:last], f.width
	}
	if !changesNothing(exprs, width) {
		steps = append(steps, Step{Project: exprs})
	}
	f.flow.Steps, f.slots, f.width = steps, slots, width
}

// canInline reports whether two projections can be one that does no work twice
// and rejects the same rows.
func canInline(inner, outer []*Expr) bool {
	reads := make([]int, len(inner))
	whole := make([]bool, len(inner))
	for _, e := range outer {
		visitColumns(e, func(c *Expr) { reads[c.Column]++ })
		if e.Op == OpColumn {
			whole[e.Column] = true
		}
	}
	for i, e := range inner {
		// Inside a larger expression, a CASE or OR might not reach it.
		if len(e.Args) > 0 && reads[i] > 1 || e.CanFail() && !whole[i] {
			return false
		}
	}
	return true
}

func changesNothing(exprs []*Expr, width int) bool {
	for i, e := range exprs {
		if e.Op != OpColumn || e.Column != i {
			return false
		}
	}
	return len(exprs) == width
}

func (f *flowBuilder) finish() Flow {
	if len(f.flow.Steps) == 0 {
		f.flow.Steps = nil // as it is once it has been stored
	}
	f.flow.Columns = mapSlice(f.slots, func(s slot) column.Field { return s.Field })
	return f.flow
}
