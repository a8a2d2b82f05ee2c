package exec

import (
	"braid/column"
	"braid/planner"
)

// lookupJoin is what the joins share that give each left row at most one right
// row. The left log holds the rows whose choice cannot be made yet.
type lookupJoin struct {
	join
	// table is nil for JOIN LATEST.
	table *table
	// source is the table's.
	source int
	// chosen has an element for each queued pair that awaits the condition.
	chosen []choice
}

type choice struct {
	// flags are the left row's.
	flags flags
	// latest is the right row's id in its log, for JOIN LATEST.
	latest uint64
}

func newLookupJoin(s *shard, plan *planner.Stage, fields []column.Field) (j lookupJoin, err error) {
	if j.join, err = newJoin(s, plan, fields); err != nil || plan.Join.Form == planner.LatestJoin {
		return j, err
	}
	j.source = plan.Inputs[rightSide].Flow.From
	j.table, err = openTable(s.store, &s.summary.Table, j.sides[rightSide].hashOf)
	j.holders = append(j.holders, j.table)
	return j, err
}

// pair queues a left row with the right row chosen for it.
func (j *lookupJoin) pair(left *anyRow, right packedRow, c choice) error {
	if j.condition == nil {
		j.settle(c, matched)
	} else {
		j.chosen = append(j.chosen, c)
	}
	if j.addPair(left, &anyRow{packed: right}) {
		return j.writeChosen()
	}
	return nil
}

func (j *lookupJoin) settle(c choice, outcome flags) {
	if c.latest != 0 {
		j.settleHeld(rightSide, j.sides[rightSide].log.at(c.latest), outcome)
	}
	if outcome == matched {
		j.sides[leftSide].counts.Matched++
	}
}

// writeChosen writes all that is queued. A further condition applies to the row
// that was chosen, so a left row whose pair fails it has none.
func (j *lookupJoin) writeChosen() error {
	chosen := j.chosen
	j.chosen = j.chosen[:0]
	err := j.writePairs(func(i int, outcome flags) error {
		if j.settle(chosen[i], outcome); outcome == matched {
			return nil
		}
		left := j.pairs[leftSide].at(i)
		return j.unmatched(leftSide, &left, chosen[i].flags|outcome)
	})
	if err != nil {
		return err
	}
	return j.writePads()
}

// deletion gives the flag of a right row of a push.
func (j *lookupJoin) deletion(at ref) flags {
	if j.table != nil && at.batch.Columns[j.plan.Deleted].Words[at.row] == 1 {
		return deletesKey
	}
	return 0
}

// saveWith saves the logs and the table, which forgets rows from before a time.
func (j *lookupJoin) saveWith(forgetBefore int64) error {
	if j.table != nil {
		if forgetBefore != beforeAll {
			if err := j.table.forget(forgetBefore); err != nil {
				return err
			}
		}
		j.table.save()
	}
	return j.save()
}

func (j *lookupJoin) evictKeys(share float64) error {
	if j.table == nil {
		return nil
	}
	keys, err := j.table.evict(share)
	j.summary.Evicted += keys
	return err
}

func (j *lookupJoin) report(stats *StageStats) {
	j.join.report(stats)
	if j.table != nil {
		stats.Sides[rightSide].Waiting = 0
		stats.HeldBytes += j.table.Bytes
	}
}
