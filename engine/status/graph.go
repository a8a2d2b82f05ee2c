package status

import (
	"fmt"
	"slices"
	"strings"

	"braid/api"
	"braid/exec"
	"braid/planner/plan"
)

// Graph lays a plan out as nodes, with a status's counts on the edges.
func Graph(planned *plan.Plan, status *api.Pipeline) []api.Node {
	node := func(id, kind string, part plan.Part) api.Node {
		title, details := planned.Summary(part)
		// A title reads "what: how", and the second half makes a better first detail.
		if cut := strings.LastIndex(title, ": "); cut >= 0 && part.Kind != plan.OutputPart {
			title, details = title[:cut], append([]string{title[cut+2:]}, details...)
		}
		return api.Node{ID: id, Kind: kind, Title: title, Details: details, Inputs: []api.Edge{}}
	}
	// Each branch of a union has its own count. An only flow has that of the place that it leads to.
	ids := exec.FlowIDs(planned)
	edgesOf := func(flows []plan.Flow, rows int64, labels []string) (edges []api.Edge) {
		for i := range flows {
			own := slices.Clone(labels)
			if len(flows) > 1 {
				rows, own = status.Flows[ids[&flows[i]]], append(own, fmt.Sprintf("union %d of %d", i+1, len(flows)))
			}
			edges = append(edges, edgeOf(&flows[i], rows, own))
		}
		return edges
	}
	var nodes []api.Node
	for i, source := range planned.Sources {
		kind := "stream"
		if source.Table != nil {
			kind = "table"
		}
		nodes = append(nodes, node(nodeID(i, false), kind, plan.Part{Kind: plan.SourcePart, Index: i}))
		nodes[i].Title = source.Name
	}
	for i, stage := range planned.Stages {
		n := node(nodeID(i, true), stage.Operator.Kind(), plan.Part{Kind: plan.StagePart, Index: i})
		for side, input := range stage.Inputs {
			var labels []string
			var rows int64
			if len(stage.Inputs) > 1 {
				labels = []string{stage.Operator.InputNames()[side]}
			}
			if i < len(status.Stages) {
				rows = status.Stages[i].In
				if len(stage.Inputs) > 1 {
					rows = status.Stages[i].Sides[side].In
				}
			}
			n.Inputs = append(n.Inputs, edgesOf(input.Flows, rows, labels)...)
		}
		nodes = append(nodes, n)
	}
	for i, output := range planned.Outputs {
		id := "target"
		if i > 0 {
			id = fmt.Sprint("target-", i)
		}
		n := node(id, "target", plan.Part{Kind: plan.OutputPart, Index: i})
		n.Inputs = edgesOf(output.Flows, status.Targets[i].In(), nil)
		nodes = append(nodes, n)
	}
	return nodes
}

func nodeID(index int, stage bool) string {
	if stage {
		return fmt.Sprint("stage-", index)
	}
	return fmt.Sprint("source-", index)
}

func edgeOf(flow *plan.Flow, rows int64, labels []string) api.Edge {
	for _, step := range flow.Steps {
		if step.Filter != nil {
			labels = append(labels, "where "+step.Filter.String())
		}
	}
	return api.Edge{From: nodeID(flow.From, flow.FromStage), Rows: rows, Label: strings.Join(labels, ", ")}
}
