package exec

import (
	"braid/column"
	"braid/planner"
)

// currentJoin gives each left row the current row of a table. A row whose key is
// missing waits in the left log until the key arrives or its own input's time has
// passed the wait.
type currentJoin struct {
	lookupJoin
	// source is the table's.
	source int
}

func openCurrentJoin(s *shard, plan *planner.Stage, fields []column.Field) (_ *currentJoin, err error) {
	j := &currentJoin{source: plan.Inputs[rightSide].Flow.From}
	if j.lookupJoin, err = newLookupJoin(s, plan, fields); err != nil {
		return nil, err
	}
	return j, j.openLog(leftSide, func(t int64) int64 { return shift(t, j.plan.Ahead) })
}

func (j *currentJoin) push(side int, batch *column.Batch, rows []int32, hashes []uint64) error {
	own, times := &j.sides[side], trailerOf(batch).time.Words
	own.counts.In += int64(len(rows))
	j.table.warm(batch, own.key, rows)
	for _, row := range rows {
		p := probe{ref: ref{batch, int(row)}, key: own.key, hash: hashes[row], time: times[row]}
		var err error
		if side == leftSide {
			err = j.lookUp(&p)
		} else {
			err = j.update(&p)
		}
		if err != nil {
			return err
		}
	}
	j.storeStaying(leftSide, batch, hashes)
	return j.writeChosen()
}

func (j *currentJoin) lookUp(p *probe) error {
	if p.key.hasNull(p.ref) {
		return j.unmatched(leftSide, p.ref, 0)
	}
	v, err := j.table.get(p)
	if err != nil {
		return err
	}
	if v.exists() && !v.deleted() && v.order().time >= j.oldest() {
		return j.pairWithVersion(p.ref, v)
	}
	if due := shift(p.time, j.plan.Ahead); j.plan.Ahead > 0 && due >= j.summary.Watermarks[leftSide] {
		j.stay(int32(p.row), entry{hash: p.hash, time: p.time, due: due})
		return nil
	}
	return j.unmatched(leftSide, p.ref, 0)
}

// oldest is the lowest time of a table row that still counts: one within the ttl, and
// from the last reading of a file that is refreshed.
func (j *currentJoin) oldest() int64 {
	oldest := beforeAll
	if j.plan.TTL > 0 {
		oldest = shift(j.dataflow.now, -j.plan.TTL)
	}
	if partitions := j.dataflow.sources[j.source].partitions; len(partitions) == 1 && partitions[0].summary.LoadedAt > 0 {
		oldest = max(oldest, partitions[0].summary.LoadedAt)
	}
	return oldest
}

// update applies a table's record, and hands it to the rows that wait for its key.
func (j *currentJoin) update(p *probe) error {
	if p.key.hasNull(p.ref) {
		return nil // the key was converted for the join, and no left key can equal it
	}
	applied, err := j.table.put(p, j.deletes(p.ref))
	if err != nil || !applied || j.deletes(p.ref) || p.time < j.oldest() {
		return err
	}
	waiting, anyTime := j.sides[leftSide].log, beforeAll
	for h := range waiting.between(p.hash, &anyTime, afterAll) {
		if h.flags&closed == 0 && p.hasKeyOf(h.ref(), waiting.key) {
			waiting.mark(h, closed)
			if err := j.pair(choice{left: h.ref()}, p.ref); err != nil {
				return err
			}
		}
	}
	return nil
}

func (j *currentJoin) advance(inputs []progress) error {
	horizon := inputs[leftSide].release
	if horizon == afterAll && !j.plan.KeepLeft {
		// The input has ended, and with nothing to write a row can wait for the next run.
		horizon = inputs[leftSide].watermark
	}
	if err := j.sides[leftSide].log.sweep(horizon, func(h held) error { return j.expire(leftSide, h) }); err != nil {
		return err
	}
	if err := j.writePads(); err != nil {
		return err
	}
	j.trim()
	return nil
}

func (j *currentJoin) save() error { return j.saveWith(j.oldest()) }
