package exec

import (
	"errors"

	"braid/column"
	"braid/planner"
)

// currentJoin gives each left row the current row of a table. A row whose key is
// missing waits in the left log until the key arrives or its own input's time has
// passed the wait.
type currentJoin struct {
	lookupJoin
	// row is the buffer of a table's record.
	row []byte
}

func openCurrentJoin(s *shard, plan *planner.Stage, fields []column.Field) (_ *currentJoin, err error) {
	j := &currentJoin{}
	if j.lookupJoin, err = newLookupJoin(s, plan, fields); err != nil {
		return nil, err
	}
	// A file that is read again is the whole table, where a topic may have lost old records.
	d := s.dataflow
	if rereads := d.config.History.RereadsOf(j.source); s.summary.Rereads < rereads && d.plan.Sources[j.source].File != nil {
		s.summary.Rereads = rereads
		j.table.clear()
	}
	return j, j.openLog(leftSide, func(t int64) int64 { return shift(t, j.plan.Ahead) })
}

func (j *currentJoin) push(side int, batch *column.Batch, rows []int32, hashes []uint64) error {
	t, oldest := trailerOf(batch), j.oldest(j.dataflow.wall)
	j.sides[side].counts.In += int64(len(rows))
	j.table.cache.warm(hashes, rows)
	var p probe
	for _, row := range rows {
		var err error
		switch keyed := j.aim(&p, side, ref{batch, int(row)}, hashes[row], t.time.Words[row]); {
		case side == leftSide && keyed:
			err = j.lookUp(&p, oldest, lateness(t, p.row))
		case side == leftSide:
			err = j.unmatched(leftSide, &p.anyRow, lateness(t, p.row))
		case keyed:
			err = j.update(&p, oldest)
		default:
			// The key was converted for the join, and no left key can equal it.
		}
		if err != nil {
			return err
		}
	}
	return j.writeChosen()
}

func (j *currentJoin) lookUp(p *probe, oldest int64, f flags) error {
	v, err := j.table.get(p.key, p.hash)
	if err != nil {
		return err
	}
	if v.exists() && !v.deleted() && v.time() >= oldest {
		return j.pair(&p.anyRow, v.row(), choice{flags: f})
	}
	if due := shift(p.time, j.plan.Ahead); j.plan.Ahead > 0 && due >= j.summary.Watermarks[leftSide] {
		j.sides[leftSide].log.append(p.ref, entry{p.hash, p.time, due, f})
		return nil
	}
	return j.unmatched(leftSide, &p.anyRow, f)
}

// oldest is the lowest time of a table row that still counts: one within the ttl, and
// from the last reading of a file that is refreshed.
func (j *currentJoin) oldest(now int64) int64 {
	oldest := beforeAll
	if j.plan.TTL > 0 {
		oldest = shift(now, -j.plan.TTL)
	}
	if loadedAt := j.loadedAt(); loadedAt > 0 {
		oldest = max(oldest, loadedAt)
	}
	return oldest
}

func (j *currentJoin) loadedAt() int64 {
	if w := j.dataflow.worker; w != nil {
		return w.byNumber[j.number].summary.LoadedAt[j.source]
	} else if partitions := j.dataflow.sources[j.source].partitions; len(partitions) > 0 {
		return partitions[0].summary.LoadedAt
	}
	return 0
}

// update applies a table's record, and hands it to the rows that wait for its key.
func (j *currentJoin) update(p *probe, oldest int64) error {
	j.row = j.sides[rightSide].pack(j.row[:0], p.ref)
	v, err := j.table.put(p, trailerOf(p.batch).order(p.row), j.row, j.deletion(p.ref))
	if err != nil || !v.exists() || v.deleted() || v.time() < oldest {
		return err
	}
	waiting, anyTime := j.sides[leftSide].log, beforeAll
	for h := range waiting.between(p.hash, &anyTime, afterAll) {
		if h.isOpenWith(p.key) {
			waiting.mark(h, closed)
			if err := j.pair(&anyRow{packed: h.packed()}, v.row(), choice{flags: h.flags}); err != nil {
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
	if err := j.sides[leftSide].log.sweep(horizon, j.giveUp); err != nil {
		return err
	}
	return j.tidy()
}

func (j *currentJoin) giveUp(h held) error { return j.expire(leftSide, h) }

func (j *currentJoin) evict(share float64) error {
	return errors.Join(j.evictFrom(j.sides[leftSide].log, share, j.giveUp), j.evictKeys(share), j.tidy())
}

func (j *currentJoin) save() error { return j.saveWith(j.oldest(j.dataflow.earliest())) }
