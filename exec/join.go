package exec

import (
	"cmp"
	"time"

	"braid/column"
	"braid/exec/expr"
	"braid/planner"
)

// The inputs of a join.
const (
	leftSide  = 0
	rightSide = 1
)

// window says which times can meet in a join.
type window struct {
	back, ahead time.Duration
	tumbling    bool
}

func windowOf(plan *planner.Join) window {
	return window{back: plan.Back, ahead: plan.Ahead, tumbling: plan.Form == planner.TumblingJoin}
}

// span gives the first and last time of the other side's rows that a row of one
// side can meet.
func (w window) span(side int, t int64) (first, last int64) {
	switch {
	case w.tumbling:
		first = floorTo(t, w.ahead)
		return first, shift(first, w.ahead-1)
	case side == leftSide:
		return shift(t, -w.back), shift(t, w.ahead)
	}
	return shift(t, -w.ahead), shift(t, w.back)
}

// reach is how much later than a row of one side its pair can be.
func (w window) reach(side int) time.Duration {
	if side == rightSide && !w.tumbling {
		return w.back
	}
	return w.ahead
}

// join is what every form of join has: it writes pairs and padded rows, and
// accounts for the rows that find no pair.
type join struct {
	*shard
	holders
	plan  *planner.Join
	sides [2]side

	// pairs holds each side's half of the pairs that are not yet written.
	pairs     [2]picks
	condition *expr.Program
	fields    []column.Field
	// candidates holds pairs while the condition looks at them.
	candidates *column.Batch
	failures   expr.Failures
	passed     []int32

	// key is the buffer of a probe's.
	key []byte
}

type side struct {
	*packer
	// padded says whether a row with no pair is written all the same.
	padded bool
	// log is nil for a side that holds no rows.
	log    *rowLog
	counts *SideStats
	pads   picks
}

func newJoin(s *shard, plan *planner.Stage, fields []column.Field) (j join, err error) {
	j = join{shard: s, plan: plan.Join, fields: fields}
	for i := range plan.Inputs {
		j.sides[i] = side{packer: s.packerOf(i), counts: &s.summary.Sides[i]}
	}
	j.sides[leftSide].padded, j.sides[rightSide].padded = plan.Join.KeepLeft, plan.Join.KeepRight
	if plan.Join.Condition != nil {
		j.candidates = column.NewBatch(withTrailer(fields))
		j.condition, err = expr.Compile(plan.Join.Condition)
	}
	return j, err
}

func (j *join) openLog(side int, dueAt func(int64) int64) (err error) {
	s := &j.sides[side]
	s.log, err = j.openRowLog(side, s.packer, dueAt)
	j.holders = append(j.holders, s.log)
	return err
}

// aim sets a probe to a row of a push, and reports whether its key can match. The key is
// valid until the next call.
func (j *join) aim(p *probe, side int, at ref, hash uint64, time int64) bool {
	key := j.sides[side].key
	j.key = key.encode(j.key[:0], at)
	p.ref, p.key, p.hash, p.time = at, j.key, hash, time
	return !key.hasNull(at)
}

// probeOf makes a probe of a row of a log.
func (j *join) probeOf(side int, h held) probe {
	p := probe{anyRow: anyRow{packed: h.packed()}, time: h.time}
	p.key, p.hash = j.sides[side].keyOf(p.packed.bytes)
	return p
}

// lateness gives the flag of a row of a push.
func lateness(t trailer, row int) flags {
	if t.isLate(row) {
		return arrivedLate
	}
	return 0
}

// addPair queues a pair, and reports whether it is time for writePairs. Both rows
// must stay where they are until then.
func (j *join) addPair(left, right *anyRow) (full bool) {
	j.pairs[leftSide].add(left)
	j.pairs[rightSide].add(right)
	return j.pairs[leftSide].full() || j.pairs[rightSide].full()
}

// writePairs writes the queued pairs that meet the condition. Where there is one, it tells
// settle the outcome of each, in order: matched or failedCondition. A pair on which the
// condition cannot be computed is a match that is rejected, so neither row is also padded.
func (j *join) writePairs(settle func(pair int, outcome flags) error) error {
	left, right := &j.pairs[leftSide], &j.pairs[rightSide]
	if left.len() == 0 {
		return nil
	}
	var verdicts []int64
	var err error
	if j.condition == nil {
		err = j.gather(j.out, left, right)
	} else {
		verdicts, err = j.writePassingPairs()
	}
	for i := 0; i < len(verdicts) && err == nil; i++ {
		if verdicts[i] == 1 || j.failures.Err(i) != nil {
			err = settle(i, matched)
		} else {
			err = settle(i, failedCondition)
		}
	}
	left.reset()
	right.reset()
	if err != nil {
		return err
	}
	return j.flushIfFull()
}

func (j *join) writePassingPairs() (verdicts []int64, err error) {
	j.candidates.Reset()
	if err := j.gather(j.candidates, &j.pairs[leftSide], &j.pairs[rightSide]); err != nil {
		return nil, err
	}
	j.failures.Reset()
	verdicts = j.condition.Eval(j.candidates, &j.failures).Words
	j.passed = j.passed[:0]
	for i, verdict := range verdicts {
		if verdict == 1 {
			j.passed = append(j.passed, int32(i))
		} else if reason := j.failures.Err(i); reason != nil {
			j.summary.Flow.add(flowCounts{In: 1, Rejected: 1})
			if err := j.letters.reject(ref{j.candidates, i}, j.fields, reason, false); err != nil {
				return nil, err
			}
		}
	}
	j.out.Gather(j.candidates, j.passed)
	return verdicts, nil
}

// gather appends joined rows to a batch. A nil side is padding.
func (j *join) gather(to *column.Batch, left, right *picks) error {
	timed, t, vectors := cmp.Or(left, right), trailerOf(to), to.Columns
	for side, rows := range [...]*picks{left, right} {
		s := &j.sides[side]
		own := vectors[:len(s.fields)]
		vectors = vectors[len(s.fields):]
		var err error
		switch rows {
		case timed:
			err = rows.gather(s.packer, own, &t)
		case nil:
			appendNulls(own, timed.len())
		default:
			err = rows.gather(s.packer, own, nil)
		}
		if err != nil {
			return err
		}
	}
	to.Rows += timed.len()
	return nil
}

func appendNulls(vectors []*column.Vector, count int) {
	for _, v := range vectors {
		for range count {
			v.AppendNull()
		}
	}
}

// settleHeld records the outcome of a pair for a row of a log.
func (j *join) settleHeld(side int, h held, outcome flags) {
	s := &j.sides[side]
	if outcome == matched && h.flags&matched == 0 {
		s.counts.Matched++
	}
	s.log.mark(h, outcome)
}

// logs yields those that the join has.
func (j *join) logs(yield func(*rowLog) bool) {
	for i := range j.sides {
		if log := j.sides[i].log; log != nil && !yield(log) {
			return
		}
	}
}

// tidy writes the queued padded rows, and frees the closed ones. No pair may be queued.
func (j *join) tidy() error {
	err := j.writePads()
	for log := range j.logs {
		log.trim()
	}
	return err
}

func (j *join) save() (err error) {
	for log := range j.logs {
		err = cmp.Or(err, log.save())
	}
	return err
}

func (j *join) report(stats *StageStats) {
	for i := range j.sides {
		s := &j.sides[i]
		stats.Sides[i].add(s.counts)
		if s.log != nil {
			stats.Sides[i].Waiting += s.log.Waiting
			stats.hold(s.log)
		}
	}
}
