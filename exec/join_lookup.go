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
	// fetched holds the table rows of the queued pairs.
	fetched *column.Batch
	// chosen has an element for each queued pair.
	chosen []choice
}

type choice struct {
	left ref
	// latest is the right row's id in its log, for JOIN LATEST.
	latest uint64
}

func newLookupJoin(s *shard, plan *planner.Stage, fields []column.Field) (j lookupJoin, err error) {
	if j.join, err = newJoin(s, plan, fields); err != nil || plan.Join.Form == planner.LatestJoin {
		return j, err
	}
	j.fetched = column.NewBatch(column.Types(j.sides[rightSide].fields))
	j.table, err = openTable(s.store, s.dataflow.config.TableCacheBytes/s.dataflow.plan.Options.Shards)
	return j, err
}

// pair queues a left row with the right row chosen for it.
func (j *lookupJoin) pair(c choice, right ref) error {
	j.chosen = append(j.chosen, c)
	if j.addPair(c.left, right) {
		return j.writeChosen()
	}
	return nil
}

// pairWithVersion is pair for a row of the table.
func (j *lookupJoin) pairWithVersion(left ref, v version) error {
	if err := v.appendTo(j.fetched); err != nil {
		return err
	}
	return j.pair(choice{left: left}, ref{j.fetched, j.fetched.Rows - 1})
}

// writeChosen writes all that is queued. A further condition applies to the row
// that was chosen, so a left row whose pair fails it has none.
func (j *lookupJoin) writeChosen() error {
	chosen := j.chosen
	j.chosen = j.chosen[:0]
	err := j.writePairs(func(i int, outcome flags) error {
		if id := chosen[i].latest; id != 0 {
			j.settleHeld(rightSide, j.sides[rightSide].log.at(id), outcome)
		}
		if outcome != matched {
			return j.unmatched(leftSide, chosen[i].left, outcome)
		}
		j.sides[leftSide].counts.Matched++
		return nil
	})
	if err != nil {
		return err
	}
	if j.fetched != nil {
		j.fetched.Reset()
	}
	return j.writePads()
}

// deletes reports whether a right row deletes its key.
func (j *lookupJoin) deletes(at ref) bool {
	return j.table != nil && at.batch.Columns[j.plan.Deleted].Words[at.row] == 1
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

func (j *lookupJoin) report(stats *StageStats) {
	j.join.report(stats)
	if j.table != nil {
		stats.Sides[rightSide].Waiting = 0
		stats.HeldBytes += int64(j.table.size())
	}
}
