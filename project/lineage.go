package project

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"braid/connectors"
	"braid/internal/lists"
	"braid/parser"
	"braid/planner/plan"
)

// The lineage graph's measures, in pixels.
const (
	boxHeight, boxPadding   = 46, 12
	rowGap, columnGap       = 18, 48
	laneHeight, arrowLength = 4, 8
	characterWidth          = 8
	longestLabel            = 32
)

// lineage is a graph that is laid out from left to right.
type lineage struct {
	Boxes         []*box
	Edges         []edge
	Width, Height int
}

// edge is an SVG path. It has an Arrow unless it goes on through a lane.
type edge struct {
	Path  string
	Arrow bool
}

// box is an object, a topic, a file or a table. One with no Kind keeps a lane free for an
// edge that passes its column.
type box struct {
	Kind, Name, Label string
	// Anchor is an object's place on the page.
	Anchor              string
	X, Y, Width, Height int

	inputs []*box
	// column counts from 1.
	column int
}

func anchorOf(o *Object) string {
	return strings.NewReplacer("%", "%25", " ", "%20").Replace(string(o.Kind()) + "-" + fold(o.Name))
}

func (p *Project) lineageOf(objects []*Object) *lineage {
	g, byID := &lineage{}, map[string]*box{}
	boxOf := func(kind, name string) *box {
		id := kind + " " + name
		if byID[id] == nil {
			byID[id] = &box{Kind: kind, Name: name, Label: name, Height: boxHeight}
			if letters := []rune(name); len(letters) > longestLabel {
				byID[id].Label = string(letters[:longestLabel-1]) + "…"
			}
			g.Boxes = append(g.Boxes, byID[id])
		}
		return byID[id]
	}
	for _, o := range objects {
		b := boxOf(string(o.Kind()), o.Name)
		b.Anchor = anchorOf(o)
		for _, needed := range o.Needs {
			if slices.Contains(objects, needed) {
				b.inputs = append(b.inputs, boxOf(string(needed.Kind()), needed.Name))
			}
		}
		if _, isSource := o.Definition.(*parser.CreateSource); isSource {
			b.inputs = append(b.inputs, boxOf(p.originOf(o)))
		}
		for _, target := range targetsOf(o) {
			to := boxOf(describeTarget(target))
			to.inputs = append(to.inputs, b)
			// A list or pattern of topics has a box of its own.
			for _, reader := range objects {
				if !p.readsTarget(reader, target.To) {
					continue
				}
				if origin := boxOf(p.originOf(reader)); origin != to && !slices.Contains(origin.inputs, to) {
					origin.inputs = append(origin.inputs, to)
				}
			}
		}
	}
	g.layOut()
	return g
}

func (p *Project) originOf(o *Object) (kind, name string) {
	source, _ := p.names.Source(o.Name)
	if from := source.Origin; from.Noun == connectors.QueryNoun {
		return from.Noun, fold(from.Connection) + ", for " + o.Name // its text would not fit
	} else if !from.Files {
		return from.Noun, strings.TrimPrefix(fold(from.Connection)+"."+from.Name, ".")
	}
	option, _ := optionOf(o.Definition, "path")
	if path, found := p.pathOf(option); found {
		return source.Origin.Noun, path
	}
	return source.Origin.Noun, option.Value
}

func targetsOf(o *Object) []plan.Target {
	if o.Plan == nil {
		return nil
	}
	targets := lists.Map(o.Plan.Outputs, func(output plan.Output) plan.Target { return output.Target })
	if copies := o.Plan.Options.DeadLetters; copies != nil {
		targets = append(targets, *copies)
	}
	return targets
}

func describeTarget(t plan.Target) (kind, name string) {
	t.To.Connection = fold(t.To.Connection)
	return t.To.Label, t.To.FullName()
}

// place puts a box to the right of its inputs. In a loop through topics, one edge goes back.
func (b *box) place() int {
	if b.column == 0 {
		b.column = 1
		after := 0
		for _, input := range b.inputs {
			after = max(after, input.place())
		}
		b.column = after + 1
	}
	return b.column
}

func (g *lineage) layOut() {
	columns, last := map[int][]*box{}, 0
	for _, b := range g.Boxes {
		columns[b.place()], last = append(columns[b.place()], b), max(last, b.place())
	}
	for _, b := range g.Boxes {
		for i := range b.inputs {
			for b.inputs[i].column < b.column-1 {
				lane := &box{inputs: []*box{b.inputs[i]}, column: b.inputs[i].column + 1, Height: laneHeight}
				columns[lane.column], b.inputs[i] = append(columns[lane.column], lane), lane
			}
		}
	}
	for column := 1; column <= last; column++ {
		g.stack(columns[column])
	}
	g.Width -= columnGap
	for column := 1; column <= last; column++ {
		for _, b := range columns[column] {
			for _, input := range b.inputs {
				from, bend := input.X+input.Width, columnGap/2
				path := fmt.Sprintf("M%d %dC%d %d %d %d %d %d", from, input.middle(), from+bend, input.middle(), b.X-bend, b.middle(), b.X-arrowLength, b.middle())
				if b.Kind == "" {
					path += fmt.Sprintf("h%d", arrowLength+b.Width)
				}
				g.Edges = append(g.Edges, edge{path, b.Kind != ""})
			}
		}
	}
}

// stack puts each box of a column level with its inputs, or as near below as there is room.
func (g *lineage) stack(column []*box) {
	width := 0
	for _, b := range column {
		for _, input := range b.inputs {
			b.Y += input.middle()
		}
		b.Y = b.Y/max(1, len(b.inputs)) - b.Height/2
		width = max(width, max(len([]rune(b.Label)), len(b.Kind))*characterWidth+2*boxPadding)
	}
	slices.SortStableFunc(column, func(a, b *box) int { return cmp.Compare(a.middle(), b.middle()) })
	free := 0
	for _, b := range column {
		b.X, b.Y, b.Width = g.Width, max(b.Y, free), width
		free, g.Height = b.Y+b.Height+rowGap, max(g.Height, b.Y+b.Height)
	}
	g.Width += width + columnGap
}

func (b *box) middle() int { return b.Y + b.Height/2 }
