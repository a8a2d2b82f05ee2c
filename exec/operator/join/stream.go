package join

import (
	"cmp"

	"braid/column"
	"braid/exec/expr"
	"braid/exec/operator"
	"braid/exec/state"
	"braid/exec/tuple"
	"braid/planner/plan"
)

// streamJoin is what the joins of a stream share: it writes pairs and padded rows, and
// accounts for the rows that find no pair.
type streamJoin struct {
	*operator.Env
	stored Summary
	state.Holders
	plan  *plan.Join
	sides [2]side

	// pairs holds each side's half of the pairs that are not yet written.
	pairs     [2]state.Selection
	condition *expr.Program
	fields    []column.Field
	// candidates holds pairs while the condition looks at them.
	candidates *column.Batch
	failures   expr.Failures
	passed     []int32

	// key is the buffer of a probe's.
	key []byte
	// held lists the rows of a push that are about to go into their log, each with its entry.
	held    []int32
	entries []state.Entry
}

type side struct {
	*state.Packer
	// padded says whether a row with no pair is written all the same.
	padded bool
	// log is nil for a side that holds no rows.
	log    *state.Log
	counts *operator.SideStats
	pads   state.Selection
}

// open prepares a join of a stream in place, since the env keeps a pointer to its summary.
func (j *streamJoin) open(env *operator.Env, planned *plan.Join) (err error) {
	*j = streamJoin{Env: env, stored: Summary{Summary: &env.Summary}, plan: planned, fields: env.Stage.Columns()}
	if err := env.Open(&j.stored); err != nil {
		return err
	}
	for i, padded := range [...]bool{planned.KeepLeft, planned.KeepRight} {
		j.sides[i] = side{Packer: env.NewPacker(i), padded: padded, counts: &env.Summary.Sides[i]}
	}
	if planned.Condition != nil {
		j.candidates = column.NewBatch(tuple.WithSystem(j.fields))
		j.condition, err = env.Databases.Compile(planned.Condition)
	}
	return err
}

func (j *streamJoin) openLog(side int, dueAt func(int64) int64) (err error) {
	s := &j.sides[side]
	s.log, err = j.OpenLog(side, &j.stored.Logs[side], s.Packer, dueAt)
	j.Holders = append(j.Holders, s.log)
	return err
}

// aim sets a probe to a row of a push, and reports whether its key can match. The key is
// valid until the next call.
func (j *streamJoin) aim(p *state.Probe, side int, at tuple.Ref, hash uint64, time int64) bool {
	key := j.sides[side].Key
	j.key = key.Encode(j.key[:0], at)
	p.Ref, p.Key, p.Hash, p.Time = at, j.key, hash, time
	return !key.HasNull(at)
}

// hold queues a row of a push for appendHeld.
func (j *streamJoin) hold(row int32, e state.Entry) {
	j.held, j.entries = append(j.held, row), append(j.entries, e)
}

// appendHeld puts the queued rows into a side's log.
func (j *streamJoin) appendHeld(side int, batch *column.Batch) {
	if len(j.held) > 0 {
		j.sides[side].log.AppendAll(batch, j.held, j.entries)
		j.held, j.entries = j.held[:0], j.entries[:0]
	}
}

// probeOf makes a probe of a row of a log.
func (j *streamJoin) probeOf(side int, h state.Row) state.Probe {
	p := state.Probe{AnyRow: state.AnyRow{Packed: h.Packed()}, Time: h.Time}
	p.Key, p.Hash = j.sides[side].KeyOf(p.Packed.Bytes)
	return p
}

// addPair queues a pair, and reports whether it is time for writePairs. Both rows
// must stay where they are until then.
func (j *streamJoin) addPair(left, right *state.AnyRow) (full bool) {
	j.pairs[leftSide].Add(left)
	j.pairs[rightSide].Add(right)
	return j.pairs[leftSide].Full() || j.pairs[rightSide].Full()
}

// writePairs writes the queued pairs that meet the condition. Where there is one, it tells
// record the outcome of each, in order: Matched or FailedCondition. A pair on which the
// condition cannot be computed is a match that is rejected, so neither row is also padded.
// An anti join writes no pair.
func (j *streamJoin) writePairs(record func(pair int, outcome state.Flags) error) error {
	left, right := &j.pairs[leftSide], &j.pairs[rightSide]
	if left.Len() == 0 {
		return nil
	}
	var verdicts []int64
	var err error
	if j.condition != nil {
		verdicts, err = j.writePassingPairs()
	} else if j.plan.Test != plan.Anti {
		err = j.gather(j.Out, left, right)
	}
	for i := 0; i < len(verdicts) && err == nil; i++ {
		if verdicts[i] == 1 || j.failures.Err(i) != nil {
			err = record(i, state.Matched)
		} else {
			err = record(i, state.FailedCondition)
		}
	}
	left.Reset()
	right.Reset()
	if err != nil {
		return err
	}
	return j.EmitIfFull()
}

// judgePairs applies the condition to the queued pairs, which it leaves in candidates.
func (j *streamJoin) judgePairs() (verdicts []int64, err error) {
	j.candidates.Reset()
	if err := j.gather(j.candidates, &j.pairs[leftSide], &j.pairs[rightSide]); err != nil {
		return nil, err
	}
	j.failures.Reset()
	verdicts = j.condition.Eval(j.candidates, &j.failures).Words
	j.condition.DrainMends(&j.Summary.Flow.Mended)
	j.passed = j.passed[:0]
	return verdicts, nil
}

func (j *streamJoin) writePassingPairs() (verdicts []int64, err error) {
	verdicts, err = j.judgePairs()
	if err != nil {
		return nil, err
	}
	for i, verdict := range verdicts {
		if verdict == 1 {
			j.passed = append(j.passed, int32(i))
		} else if reason := j.failures.Err(i); reason != nil {
			if err := j.Reject(tuple.Ref{Batch: j.candidates, Row: i}, j.fields, reason); err != nil {
				return nil, err
			}
		}
	}
	j.writePassed()
	return verdicts, nil
}

func (j *streamJoin) writePassed() {
	if j.plan.Test != plan.Anti {
		j.Out.Gather(j.candidates, j.passed)
	}
}

// gather appends joined rows to a batch. A nil side is padding.
func (j *streamJoin) gather(to *column.Batch, left, right *state.Selection) error {
	timed, t, vectors := cmp.Or(left, right), tuple.SystemOf(to), to.Columns
	for side, rows := range [...]*state.Selection{left, right} {
		s := &j.sides[side]
		own := vectors[:len(s.Fields)]
		vectors = vectors[len(s.Fields):]
		var err error
		switch rows {
		case timed:
			err = rows.Gather(s.Packer, own, &t)
		case nil:
			appendNulls(own, timed.Len())
		default:
			err = rows.Gather(s.Packer, own, nil)
		}
		if err != nil {
			return err
		}
	}
	to.Rows += timed.Len()
	return nil
}

func appendNulls(vectors []*column.Vector, count int) {
	for _, v := range vectors {
		for range count {
			v.AppendNull()
		}
	}
}

// recordHeld records the outcome of a pair for a row of a log.
func (j *streamJoin) recordHeld(side int, h state.Row, outcome state.Flags) {
	s := &j.sides[side]
	if outcome == state.Matched && h.Flags&state.Matched == 0 {
		s.counts.Matched++
		if side == leftSide && j.plan.Test != "" {
			outcome |= state.Closed // its first pair is all that it waited for
		}
	}
	s.log.Mark(h, outcome)
}

// logs yields those that the join has.
func (j *streamJoin) logs(yield func(*state.Log) bool) {
	for i := range j.sides {
		if log := j.sides[i].log; log != nil && !yield(log) {
			return
		}
	}
}

// tidy writes the queued padded rows, and frees the closed ones. No pair may be queued.
func (j *streamJoin) tidy() error {
	err := j.writePads()
	for log := range j.logs {
		log.Trim()
	}
	return err
}

func (j *streamJoin) Save() (err error) {
	for log := range j.logs {
		err = cmp.Or(err, log.Save())
	}
	return err
}

func (j *streamJoin) Report(stats *operator.Stats) {
	for i := range j.sides {
		s := &j.sides[i]
		stats.Sides[i].Add(s.counts)
		if s.log != nil {
			stats.Sides[i].Waiting += s.log.Waiting
			stats.Hold(s.log)
		}
	}
}

// OutputTime goes by the left row's time, which a pair has.
func (j *streamJoin) OutputTime(left, right int64) int64 {
	w := windowOf(j.plan)
	earliestLeft, _ := w.span(rightSide, right)
	lowest := min(left, earliestLeft)
	if j.plan.KeepRight {
		earliestRight, _ := w.span(leftSide, left)
		lowest = min(lowest, earliestRight, right)
	}
	return lowest
}

func (j *streamJoin) Affects(side int, from, to int64) (int64, int64) {
	first, _ := windowOf(j.plan).span(side, from)
	_, last := windowOf(j.plan).span(side, to)
	switch {
	case j.plan.KeepRight:
		return min(first, from), max(last, to)
	case side == rightSide:
		return first, last
	}
	return from, to
}

func (*streamJoin) NeedsThrough() bool { return false }

func (*streamJoin) Buffered() int { return 0 }

func (*streamJoin) Flush() error { return nil }

func (*streamJoin) Retry([]byte) error { return state.ErrPackedRow }
