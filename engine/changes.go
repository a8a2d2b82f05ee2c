package engine

import (
	"braid/api"
	"braid/connectors/clickhouse"
	"braid/planner"
)

// These follow a target's name: in that of the view of a changing result, and in that of
// the table behind the view under state = 'destination'.
const (
	currentSuffix = "_current"
	sidesSuffix   = "_sides"
)

func sidesOf(planned *planner.Sides) *clickhouse.Sides {
	sides := &clickhouse.Sides{Key: planned.Key, KeepLeft: planned.KeepLeft, KeepRight: planned.KeepRight}
	for _, c := range planned.Columns {
		if sides.Columns = append(sides.Columns, c.Name); c.Right {
			sides.Right = append(sides.Right, c.Name)
		}
	}
	return sides
}

// needsEmptyTarget reports whether a plan can start over only on a table with no rows.
func needsEmptyTarget(plan *planner.Plan) bool {
	return plan.Shown().Changing && plan.Target.Kind == planner.ClickHouse
}

// resultColumns tells a client what a query's rows have.
func resultColumns(plan *planner.Plan) []api.Column {
	columns := columnsOf(plan.Output.Columns)
	for i := range columns {
		columns[i].Bookkeeping = plan.Changing && i >= len(columns)-len(planner.ChangeFields)
	}
	return columns
}

// hasBatchOfChanges stands in for a full block in a changing result, which has no rows
// until its epoch ends.
func (p *pipeline) hasBatchOfChanges() bool {
	return p.plan.Changing && p.dataflow.Unsettled() >= p.plan.Options.BatchRows
}

// settleChanges writes the net change of an epoch, where the result is a changing one.
func (p *pipeline) settleChanges() error {
	if !p.plan.Changing {
		return nil
	}
	var floor int64
	if sink, ok := p.result.sink.(interface{ HighestVersion() int64 }); ok {
		floor = sink.HighestVersion()
	}
	if p.shift != nil {
		floor = max(floor, p.shift.rollout.Version)
	}
	if err := p.dataflow.Settle(floor); err != nil {
		return err
	}
	p.monitor.update(p.dataflow.Stats())
	// Only now have the rows met the query's expressions and the target.
	return p.checkInput(p.dataflow.Finished())
}
