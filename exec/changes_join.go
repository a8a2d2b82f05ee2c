package exec

import (
	"bytes"
	"slices"
	"sync/atomic"

	"braid/column"
	"braid/exec/expr"
	"braid/planner"
	"braid/storage"
)

// tableJoin keeps the join of two tables current. It keeps each side's rows under
//
//	group[16]    the digest of the join key
//	row[16]      the row's _row
//
// At the end of an epoch it takes each join key that has changes, and writes the
// difference between the key's old and new result. Nothing is kept about pairs or
// padding: both follow from the rows. So a change costs one write of state, however
// many rows it meets, and those are read one at a time.
type tableJoin struct {
	tableState
	sides [2]tableSide

	// condition is nil but in an outer join, and candidate holds the pair that it looks at.
	condition *expr.Program
	candidate *column.Batch
	fields    []column.Field
	failures  expr.Failures

	// admitted is used only in the first shard, by fanOut.
	admitted atomic.Int64

	// group is the join key at hand.
	group   digest
	scratch []byte
}

type tableSide struct {
	key key
	// The side's values are the stage's columns from first to end-1.
	first, end int
	// padded says whether a row with no pair is written all the same, and nulls stands in
	// for the side in such a row of the other.
	padded bool
	nulls  []byte

	// The rest is about the join key at hand. edits is sorted by row.
	edits []pairedEdit
	// steady remembers whether the side has a row that no edit touches.
	steady, steadyKnown bool
}

// pairedEdit also says whether the old and the new row have a pair.
type pairedEdit struct {
	edit
	paired [2]bool
}

// The two moments that an edit lies between.
const (
	before = iota
	after
)

func (e *edit) values(moment int) []byte {
	if moment == before {
		return e.old
	}
	return e.new
}

func openTableJoin(s *shard, plan *planner.Stage, fields []column.Field) (_ *tableJoin, err error) {
	j, first := &tableJoin{fields: fields}, 0
	for i, padded := range [...]bool{plan.Join.KeepLeft, plan.Join.KeepRight} {
		width := len(plan.Values(i))
		j.sides[i] = tableSide{key: plan.Inputs[i].Key, first: first, end: first + width, padded: padded, nulls: make([]byte, width)}
		first += width
	}
	if plan.Join.Condition != nil {
		j.candidate = column.NewBatch(withTrailer(fields))
		if j.condition, err = expr.Compile(plan.Join.Condition); err != nil {
			return nil, err
		}
	}
	return j, j.open(s, len(j.sides))
}

func (j *tableJoin) push(side int, batch *column.Batch, rows []int32, _ []uint64) error {
	own, trailer := &j.sides[side], trailerOf(batch)
	values := batch.Columns[:own.end-own.first]
	ids, deleted := batch.Columns[len(values)], batch.Columns[len(values)+1].Words
	j.summary.Sides[side].In += int64(len(rows))
	held := len(j.pending.values)
	for _, row := range rows {
		at := ref{batch, int(row)}
		if j.scratch = own.key.encode(j.scratch[:0], at); own.key.hasNull(at) {
			if !own.padded {
				continue
			}
			// It matches nothing, and so gets a key of its own.
			j.scratch = append(append(j.scratch, byte(side)), ids.Bytes(at.row)...)
		}
		j.pending.add(pendingRow{
			group: digestOf(j.scratch), row: digest(ids.Bytes(at.row)), order: trailer.order(at.row),
			side: uint8(side), deleted: deleted[row] == 1,
		}, values, at.row)
	}
	return j.admitPairs(side, len(rows), len(j.pending.values)-held)
}

func (j *tableJoin) settle() error {
	j.fanOut().Store(0)
	// Edits point into the epoch's rows, and a hot key has many.
	defer func() { j.sides[leftSide].edits, j.sides[rightSide].edits = nil, nil }()
	return j.settleGroups(j.settleKey)
}

func (j *tableJoin) settleKey(changes []rank) error {
	j.gatherEdits(changes)
	left, right := &j.sides[leftSide], &j.sides[rightSide]
	for l := range left.edits {
		for r := range right.edits {
			if err := j.pair(&left.edits[l], &right.edits[r]); err != nil {
				return err
			}
		}
	}
	for side := range j.sides {
		if len(j.sides[1-side].edits) == 0 {
			continue
		}
		if err := j.scanSteady(side, func(row *digest, values []byte) error { return j.meetEdits(side, row, values) }); err != nil {
			return err
		}
	}
	for side := range j.sides {
		own := &j.sides[side]
		for i := range own.edits {
			if err := j.pad(side, &own.edits[i]); err != nil {
				return err
			}
			j.scratch = append(append(j.scratch[:0], j.group[:]...), own.edits[i].row[:]...)
			j.keep(side, j.scratch, own.edits[i].old, own.edits[i].new)
		}
	}
	return nil
}

// gatherEdits sums up a key's changes. Each row's come in the order of its history.
func (j *tableJoin) gatherEdits(changes []rank) {
	j.group = j.pending.at(changes[0]).group
	for side := range j.sides {
		own := &j.sides[side]
		own.edits, own.steadyKnown = own.edits[:0], false
	}
	for len(changes) > 0 {
		first := j.pending.at(changes[0])
		last := first
		for changes = changes[1:]; len(changes) > 0; changes = changes[1:] {
			next := j.pending.at(changes[0])
			if next.side != first.side || next.row != first.row {
				break
			}
			last = next
		}
		e := edit{row: first.row, cause: last.order}
		if first.deleted {
			e.old = j.pending.valuesOf(first)
		}
		if !last.deleted {
			e.new = j.pending.valuesOf(last)
		}
		if own := &j.sides[first.side]; !e.changesNothing() {
			own.edits = append(own.edits, pairedEdit{edit: e})
		}
	}
}

// scanSteady visits the rows of a side that no edit touches.
func (j *tableJoin) scanSteady(side int, visit func(row *digest, values []byte) error) error {
	own := &j.sides[side]
	return j.kept[side].scan(&j.group, func(row *digest, values []byte) error {
		_, edited := slices.BinarySearchFunc(own.edits, row, func(e pairedEdit, row *digest) int { return bytes.Compare(e.row[:], row[:]) })
		if edited {
			return nil
		}
		return visit(row, values)
	})
}

// meetEdits pairs a steady row with the other side's edits, and mends its padding.
func (j *tableJoin) meetEdits(side int, row *digest, values []byte) (err error) {
	others := j.sides[1-side].edits
	steady := pairedEdit{edit: edit{row: *row, old: values, new: values}}
	for i := 0; i < len(others) && err == nil; i++ {
		if steady.cause = others[i].cause; side == leftSide {
			err = j.pair(&steady, &others[i])
		} else {
			err = j.pair(&others[i], &steady)
		}
	}
	if err != nil || !j.sides[side].padded || steady.paired[before] == steady.paired[after] {
		return err
	}
	if found, err := j.hasSteadyPair(side, values); found || err != nil {
		return err
	}
	return j.pad(side, &steady)
}

// hasSteadyPair reports whether a row has a pair that no edit touches.
func (j *tableJoin) hasSteadyPair(side int, values []byte) (bool, error) {
	other := &j.sides[1-side]
	if other.steadyKnown && j.condition == nil {
		return other.steady, nil
	}
	other.steady, other.steadyKnown = false, true
	err := j.scanSteady(1-side, func(_ *digest, otherValues []byte) (err error) {
		var pair [2][]byte
		pair[side], pair[1-side] = values, otherValues
		if other.steady, _, err = j.judge(pair, order{}); other.steady {
			return storage.ErrStopScan
		}
		return err
	})
	return other.steady, err
}

// pair takes back the pair that two rows made, and writes the one that they make now.
func (j *tableJoin) pair(left, right *pairedEdit) error {
	row := j.rowOf(&left.row, &right.row)
	for moment := range left.paired {
		pair := [2][]byte{left.values(moment), right.values(moment)}
		if pair[leftSide] == nil || pair[rightSide] == nil {
			continue
		}
		matched, reason, err := j.judge(pair, left.cause)
		switch {
		case err != nil || !matched:
		case reason == nil:
			err = j.write(j.out, pair, &row, moment, left.cause)
		case moment == after:
			j.summary.Flow.add(flowCounts{In: 1, Rejected: 1})
			err = j.letters.reject(ref{j.candidate, 0}, j.fields[:j.sides[rightSide].end], reason, false)
		}
		if err != nil {
			return err
		}
		if matched {
			left.paired[moment], right.paired[moment] = true, true
		}
	}
	return j.flushIfFull()
}

// judge applies the condition. A pair on which it cannot be computed is a match with a
// reason to reject it, so neither row is also padded.
func (j *tableJoin) judge(pair [2][]byte, cause order) (matched bool, reason, err error) {
	if j.condition == nil {
		return true, nil, nil
	}
	j.candidate.Reset()
	if err := j.write(j.candidate, pair, &digest{}, after, cause); err != nil {
		return false, nil, err
	}
	j.failures.Reset()
	matched = j.condition.Eval(j.candidate, &j.failures).Words[0] == 1
	reason = j.failures.Err(0)
	return matched || reason != nil, reason, nil
}

// pad takes back a row's padding and writes it, as far as it had and has no pair.
func (j *tableJoin) pad(side int, e *pairedEdit) error {
	if !j.sides[side].padded {
		return nil
	}
	rows := [2]*digest{{}, {}}
	rows[side] = &e.row
	for moment, paired := range e.paired {
		var pair [2][]byte
		if pair[side], pair[1-side] = e.values(moment), j.sides[1-side].nulls; paired || pair[side] == nil {
			continue
		}
		row := j.rowOf(rows[leftSide], rows[rightSide])
		if err := j.write(j.out, pair, &row, moment, e.cause); err != nil {
			return err
		}
	}
	return j.flushIfFull()
}

// rowOf gives the _row of a pair. With the join key in it, all its changes come from one
// shard, and so stay in order.
func (j *tableJoin) rowOf(left, right *digest) digest {
	var all [3 * digestLen]byte
	*(*digest)(all[:]), *(*digest)(all[digestLen:]), *(*digest)(all[2*digestLen:]) = j.group, *left, *right
	return digestOf(all[:])
}

func (j *tableJoin) write(to *column.Batch, pair [2][]byte, row *digest, moment int, cause order) error {
	for side, values := range pair {
		if err := storage.ReadValues(values, to.Columns[j.sides[side].first:j.sides[side].end]); err != nil {
			return err
		}
	}
	endChange(to, row, moment == before, cause)
	return nil
}

func (j *tableJoin) report(stats *StageStats) {
	for side := range j.sides {
		stats.Sides[side].In += j.summary.Sides[side].In
	}
	j.reportHeld(stats)
}
