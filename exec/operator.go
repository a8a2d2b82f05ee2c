package exec

import (
	"braid/column"
	"braid/planner"
)

// operator is the keyed logic of one shard. It takes no locks and reads no clock.
type operator interface {
	// push takes some rows of a batch from one input. hashes has the hash of the
	// key of every row of the batch.
	push(input int, batch *column.Batch, rows []int32, hashes []uint64) error
	// advance acts on the passing of time, and passes on every row written so far.
	advance(inputs []progress) error
	// save adds the operator's changes, all but its summary, to the task's writes.
	save() error
	// report adds to a stage's statistics.
	report(stats *StageStats)
}

func openOperator(s *shard, plan *planner.Stage, fields []column.Field) (operator, error) {
	switch {
	case plan.Changes:
		return openChangeTracker(s, plan)
	case plan.Deduplicate != nil:
		return openDeduplicator(s, plan)
	case plan.Join.Form == planner.WindowJoin || plan.Join.Form == planner.TumblingJoin:
		return openWindowJoin(s, plan, fields)
	case plan.Join.Form == planner.DestinationJoin:
		return &sideWriter{shard: s, plan: plan}, nil
	case plan.Join.Form == planner.TableJoin:
		return openTableJoin(s, plan, fields)
	case plan.Join.Form == planner.CurrentJoin:
		return openCurrentJoin(s, plan, fields)
	}
	return openAsOfJoin(s, plan, fields)
}

// outputTime is the lowest time of a row that a stage may still write once its
// inputs have passed the given times. A pair has its left row's time.
func outputTime(plan *planner.Stage, left, right int64) int64 {
	join := plan.Join
	switch {
	case join == nil || join.OfTables():
		return left
	case join.Form == planner.CurrentJoin:
		return shift(left, -join.Ahead)
	}
	w := windowOf(join)
	earliestLeft, _ := w.span(rightSide, right)
	lowest := min(left, earliestLeft)
	if join.KeepRight {
		earliestRight, _ := w.span(leftSide, left)
		lowest = min(lowest, earliestRight)
	}
	return lowest
}
