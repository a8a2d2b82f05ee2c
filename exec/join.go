package exec

import (
	"fmt"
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

// join is what every form of join has: it writes pairs and padded rows, and
// accounts for the rows that find no pair.
type join struct {
	*shard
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

	// staying lists the rows of a push that go on into a log.
	staying []int32
	entries []entry
}

type side struct {
	key    key
	fields []column.Field
	// padded says whether a row with no pair is written all the same.
	padded bool
	// log is nil for a side that holds no rows.
	log    *rowLog
	counts *SideStats
	pads   picks
}

func newJoin(s *shard, plan *planner.Stage, fields []column.Field) (j join, err error) {
	j = join{shard: s, plan: plan.Join, fields: fields}
	for i, input := range plan.Inputs {
		j.sides[i] = side{key: input.Key, fields: input.Flow.Columns, counts: &s.summary.Sides[i]}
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
	s.log, err = openRowLog(j.store.Log(uint8(side)), withTrailer(s.fields), s.key, dueAt)
	return err
}

// addPair queues a pair, and reports whether it is time for writePairs. Both rows
// must stay where they are until then.
func (j *join) addPair(left, right ref) (full bool) {
	j.pairs[leftSide].add(left)
	j.pairs[rightSide].add(right)
	return j.pairs[leftSide].full() || j.pairs[rightSide].full()
}

// writePairs writes the queued pairs that meet the condition, and tells settle the
// outcome of each, in order: matched or failedCondition. A pair on which the condition
// cannot be computed is a match that is rejected, so neither row is also padded.
func (j *join) writePairs(settle func(pair int, outcome flags) error) error {
	count := len(j.pairs[leftSide].rows)
	if count == 0 {
		return nil
	}
	var verdicts []int64
	if j.condition == nil {
		j.gather(j.out, &j.pairs[leftSide], &j.pairs[rightSide])
	} else {
		var err error
		if verdicts, err = j.writePassingPairs(); err != nil {
			return err
		}
	}
	j.pairs[leftSide].reset()
	j.pairs[rightSide].reset()
	for i := range count {
		outcome := matched
		if verdicts != nil && verdicts[i] != 1 && j.failures.Err(i) == nil {
			outcome = failedCondition
		}
		if err := settle(i, outcome); err != nil {
			return err
		}
	}
	return j.flushIfFull()
}

func (j *join) writePassingPairs() (verdicts []int64, err error) {
	j.candidates.Reset()
	j.gather(j.candidates, &j.pairs[leftSide], &j.pairs[rightSide])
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
func (j *join) gather(to *column.Batch, left, right *picks) {
	timed, timedWidth := left, len(j.sides[leftSide].fields)
	if left == nil {
		timed, timedWidth = right, len(j.sides[rightSide].fields)
	}
	count, vectors := len(timed.rows), to.Columns
	for side, rows := range [...]*picks{left, right} {
		width := len(j.sides[side].fields)
		for c, v := range vectors[:width] {
			if rows != nil {
				rows.gather(v, c)
				continue
			}
			for range count {
				v.AppendNull()
			}
		}
		vectors = vectors[width:]
	}
	for c, v := range vectors {
		timed.gather(v, timedWidth+c)
	}
	to.Rows += count
}

var errLateAndUnmatched = fmt.Errorf("%w, and found no pair in its window", errLate)

// unmatched accounts for a row that will never have a pair, and queues it for
// writePads or sets it aside where that is due.
func (j *join) unmatched(side int, at ref, f flags) error {
	s := &j.sides[side]
	late := trailerOf(at.batch).isLate(at.row)
	cause := KeyNotHeld
	switch {
	case s.key.hasNull(at):
		cause = NullKey
	case f&failedCondition != 0:
		cause = ConditionFailed
	case late:
		cause = Late
	case f&metKey != 0:
		cause = OutsideWindow
	}
	counts := &s.counts.Unmatched[cause]
	// Sampling stops early, or a few keys that recur would be spelled for ever.
	const sampledRows = 32
	if counts.Rows++; counts.Rows <= sampledRows && cause != NullKey {
		counts.sample(s.key.text(at))
	}
	switch {
	case s.padded:
		if s.pads.add(at); s.pads.full() {
			return j.writePads()
		}
	case late:
		s.counts.SetAside++
		return j.letters.reject(at, s.fields, errLateAndUnmatched, false)
	}
	return nil
}

// writePads writes the queued padded rows.
func (j *join) writePads() error {
	if pads := &j.sides[leftSide].pads; len(pads.rows) > 0 {
		j.gather(j.out, pads, nil)
		pads.reset()
	}
	if pads := &j.sides[rightSide].pads; len(pads.rows) > 0 {
		j.gather(j.out, nil, pads)
		pads.reset()
	}
	return j.flushIfFull()
}

// settleHeld records the outcome of a pair for a row of a log.
func (j *join) settleHeld(side int, h held, outcome flags) {
	s := &j.sides[side]
	if outcome == matched && h.flags&matched == 0 {
		s.counts.Matched++
	}
	s.log.mark(h, outcome)
}

// expire closes a row of a log whose window has passed.
func (j *join) expire(side int, h held) error {
	j.sides[side].log.mark(h, closed)
	if h.flags&matched != 0 {
		return nil
	}
	return j.unmatched(side, h.ref(), h.flags)
}

// stay notes that a row of the current push goes into its side's log.
func (j *join) stay(row int32, e entry) {
	j.staying, j.entries = append(j.staying, row), append(j.entries, e)
}

func (j *join) storeStaying(side int, batch *column.Batch, hashes []uint64) {
	j.sides[side].log.index.warm(hashes, j.staying)
	j.sides[side].log.append(batch, j.staying, j.entries)
	j.staying, j.entries = j.staying[:0], j.entries[:0]
}

// trim frees closed rows. Nothing may be queued.
func (j *join) trim() {
	for i := range j.sides {
		if log := j.sides[i].log; log != nil {
			log.trim()
		}
	}
}

func (j *join) save() error {
	for i := range j.sides {
		if log := j.sides[i].log; log != nil {
			log.save()
		}
	}
	return nil
}

func (j *join) report(stats *StageStats) {
	for i := range j.sides {
		s := &j.sides[i]
		stats.Sides[i].add(s.counts)
		if s.log != nil {
			stats.Sides[i].Waiting += int64(s.log.waiting)
			stats.hold(s.log)
		}
	}
}
