package engine

import (
	"fmt"
	"strings"

	"braid/api"
	"braid/planner"
)

// graphOf lays a plan out as nodes, with a status's counts on the edges.
func graphOf(plan *planner.Plan, status *api.Pipeline) []api.Node {
	node := func(id, kind string, part planner.Part) api.Node {
		title, details := plan.Summary(part)
		// A title reads "what: how", and the second half makes a better first detail.
		if cut := strings.LastIndex(title, ": "); cut >= 0 && part.Kind != planner.OutputPart {
			title, details = title[:cut], append([]string{title[cut+2:]}, details...)
		}
		return api.Node{ID: id, Kind: kind, Title: title, Details: details, Inputs: []api.Edge{}}
	}
	var nodes []api.Node
	for i, source := range plan.Sources {
		kind := "stream"
		if source.Table != nil {
			kind = "table"
		}
		nodes = append(nodes, node(nodeID(i, false), kind, planner.Part{Kind: planner.SourcePart, Index: i}))
		nodes[i].Title = source.Name
	}
	for i, stage := range plan.Stages {
		n := node(nodeID(i, true), "deduplicate", planner.Part{Kind: planner.StagePart, Index: i})
		if stage.Changes {
			n.Kind = "changes"
		}
		for side, input := range stage.Inputs {
			var labels []string
			var rows int64
			if stage.Join != nil {
				n.Kind, labels = "join", []string{[...]string{"left", "right"}[side]}
			}
			if i < len(status.Stages) {
				if rows = status.Stages[i].In; stage.Join != nil {
					rows = status.Stages[i].Sides[side].In
				}
			}
			n.Inputs = append(n.Inputs, edgeOf(&input.Flow, rows, labels))
		}
		nodes = append(nodes, n)
	}
	target := node("target", "target", planner.Part{Kind: planner.OutputPart})
	target.Inputs = []api.Edge{edgeOf(&plan.Output, status.Target.In(), nil)}
	return append(nodes, target)
}

func nodeID(index int, stage bool) string {
	if stage {
		return fmt.Sprint("stage-", index)
	}
	return fmt.Sprint("source-", index)
}

func edgeOf(flow *planner.Flow, rows int64, labels []string) api.Edge {
	for _, step := range flow.Steps {
		if step.Filter != nil {
			labels = append(labels, "where "+step.Filter.String())
		}
	}
	return api.Edge{From: nodeID(flow.From, flow.FromStage), Rows: rows, Label: strings.Join(labels, ", ")}
}
