package join

import (
	"bytes"
	"slices"

	"braid/column"
	"braid/exec/expr"
	"braid/exec/operator"
	"braid/exec/state"
	"braid/exec/timing"
	"braid/exec/tuple"
	"braid/planner/plan"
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
	*operator.Env
	stored Summary
	state.MiniBatch
	sides [2]tableSide

	// condition is nil but in an outer join, and candidate holds the pair that it looks at.
	condition *expr.Program
	candidate *column.Batch
	fields    []column.Field
	failures  expr.Failures

	// group is the join key at hand.
	group   tuple.Digest
	scratch []byte
}

type tableSide struct {
	key tuple.Key
	// The side's values are the stage's columns from first to end-1.
	first, end int
	// padded says whether a row with no pair is written all the same, and nulls stands in
	// for the side in such a row of the other.
	padded  bool
	nulls   []byte
	layouts state.Layouts

	// The rest is about the join key at hand. edits is sorted by row.
	edits []pairedEdit
	// steady remembers whether the side has a row that no edit touches.
	steady, steadyKnown bool
}

// pairedEdit also says whether the old and the new row have a pair.
type pairedEdit struct {
	state.Edit
	paired [2]bool
	// stored is the old row as it is kept.
	stored []byte
}

// The two moments that an edit lies between.
const (
	before = iota
	after
)

func (e *pairedEdit) values(moment int) []byte {
	if moment == before {
		return e.Old
	}
	return e.New
}

func openTableJoin(env *operator.Env, planned *plan.Join) (_ *tableJoin, err error) {
	j, first := &tableJoin{Env: env, stored: Summary{Summary: &env.Summary}, fields: env.Stage.Columns()}, 0
	if err := env.Open(&j.stored); err != nil {
		return nil, err
	}
	for i, padded := range [...]bool{planned.KeepLeft, planned.KeepRight} {
		width := len(env.Stage.Values(i))
		j.sides[i] = tableSide{key: env.Stage.Inputs[i].Key, first: first, end: first + width, padded: padded, nulls: make([]byte, width)}
		j.sides[i].layouts = state.NewLayouts(env.Inputs[i].Layouts, width)
		first += width
	}
	if planned.Condition != nil {
		j.candidate = column.NewBatch(tuple.WithSystem(j.fields))
		j.condition, err = env.Databases.Compile(planned.Condition)
		if err != nil {
			return nil, err
		}
	}
	return j, j.MiniBatch.Open(env.Store, &j.stored.Kept, len(j.sides))
}

func (j *tableJoin) Push(side int, batch *column.Batch, rows []int32, _ []uint64) error {
	own, system := &j.sides[side], tuple.SystemOf(batch)
	values := batch.Columns[:own.end-own.first]
	ids, deleted := batch.Columns[len(values)], batch.Columns[len(values)+1].Words
	j.Summary.Sides[side].In += int64(len(rows))
	for _, row := range rows {
		at := tuple.Ref{Batch: batch, Row: int(row)}
		j.scratch = own.key.Encode(j.scratch[:0], at)
		if own.key.HasNull(at) {
			if !own.padded {
				continue
			}
			// It matches nothing, and so gets a key of its own.
			j.scratch = append(append(j.scratch, byte(side)), ids.Bytes(at.Row)...)
		}
		j.Buffer.Add(state.BufferedRow{
			Group: tuple.DigestOf(j.scratch), Row: tuple.Digest(ids.Bytes(at.Row)), Order: system.Order(at.Row),
			Side: uint8(side), Deleted: deleted[row] == 1,
		}, values, at.Row)
	}
	return nil
}

func (j *tableJoin) Flush() error { return j.flushWith(j.flushKey) }

// flushWith calls flushKey for each join key that has changes, once its edits are gathered.
func (j *tableJoin) flushWith(flushKey func() error) error {
	// Edits point into the epoch's rows, and a hot key has many.
	defer func() { j.sides[leftSide].edits, j.sides[rightSide].edits = nil, nil }()
	return j.FlushGroups(func(changes []state.Rank) error {
		if err := j.gatherEdits(changes); err != nil {
			return err
		}
		if err := j.BeginKey(&j.group); err != nil {
			return err
		}
		return flushKey()
	})
}

func (j *tableJoin) flushKey() error {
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
		if err := j.scanSteady(side, func(row *tuple.Digest, values []byte) error { return j.meetEdits(side, row, values) }); err != nil {
			return err
		}
	}
	for side := range j.sides {
		own := &j.sides[side]
		for i := range own.edits {
			if err := j.pad(side, &own.edits[i]); err != nil {
				return err
			}
			j.keep(side, &own.edits[i])
		}
	}
	return nil
}

// gatherEdits sums up a key's changes. Each row's come in the order of its history.
func (j *tableJoin) gatherEdits(changes []state.Rank) error {
	j.group = j.Buffer.At(changes[0]).Group
	for side := range j.sides {
		own := &j.sides[side]
		own.edits, own.steadyKnown = own.edits[:0], false
	}
	for len(changes) > 0 {
		first := j.Buffer.At(changes[0])
		last := first
		for changes = changes[1:]; len(changes) > 0; changes = changes[1:] {
			next := j.Buffer.At(changes[0])
			if next.Side != first.Side || next.Row != first.Row {
				break
			}
			last = next
		}
		e := state.Edit{Row: first.Row, Cause: last.Order}
		if first.Deleted {
			e.Old = j.Buffer.ValuesOf(first)
		}
		if !last.Deleted {
			e.New = j.Buffer.ValuesOf(last)
		}
		if err := j.addEdit(int(first.Side), e); err != nil {
			return err
		}
	}
	return nil
}

// addEdit leaves out one that changes nothing, unless its row is stored in an earlier layout.
// That has been paired with NULL for its new columns, and so that is what is retracted.
func (j *tableJoin) addEdit(side int, e state.Edit) error {
	own, stored, outdated := &j.sides[side], e.Old, false
	if own.layouts.HasEarlier() && e.Old != nil {
		kept, err := j.Keyed[side].Get(j.keyOf(&e.Row))
		if err != nil {
			return err
		}
		stored = bytes.Clone(kept)
		e.Old, outdated, err = own.layouts.Read(stored)
		if err != nil {
			return err
		}
		e.Old = append([]byte(nil), e.Old...)
	}
	if outdated || !e.ChangesNothing() {
		own.edits = append(own.edits, pairedEdit{Edit: e, stored: stored})
	}
	return nil
}

// keyOf gives the key of a row of the group at hand. It lasts until the next call.
func (j *tableJoin) keyOf(row *tuple.Digest) []byte {
	j.scratch = append(append(j.scratch[:0], j.group[:]...), row[:]...)
	return j.scratch
}

func (j *tableJoin) keep(side int, e *pairedEdit) {
	row := e.New
	if layouts := &j.sides[side].layouts; layouts.HasEarlier() {
		row = layouts.Append(nil, row)
	}
	j.Replace(side, j.keyOf(&e.Row), e.stored, row)
}

// scanSteady visits the rows of a side that no edit touches.
func (j *tableJoin) scanSteady(side int, visit func(row *tuple.Digest, values []byte) error) error {
	own := &j.sides[side]
	return j.Keyed[side].Scan(&j.group, func(row *tuple.Digest, values []byte) error {
		_, edited := slices.BinarySearchFunc(own.edits, row, func(e pairedEdit, row *tuple.Digest) int { return bytes.Compare(e.Row[:], row[:]) })
		if edited {
			return nil
		}
		if !own.layouts.HasEarlier() {
			return visit(row, values)
		}
		values, _, err := own.layouts.Read(values)
		if err != nil {
			return err
		}
		return visit(row, values)
	})
}

// meetEdits pairs a steady row with the other side's edits, and mends its padding.
func (j *tableJoin) meetEdits(side int, row *tuple.Digest, values []byte) (err error) {
	others := j.sides[1-side].edits
	steady := pairedEdit{Edit: state.Edit{Row: *row, Old: values, New: values}}
	for i := 0; i < len(others) && err == nil; i++ {
		steady.Cause = others[i].Cause
		if side == leftSide {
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
	err := j.scanSteady(1-side, func(_ *tuple.Digest, otherValues []byte) (err error) {
		var pair [2][]byte
		pair[side], pair[1-side] = values, otherValues
		other.steady, _, err = j.judge(pair, tuple.Order{})
		if other.steady {
			return storage.ErrStopScan
		}
		return err
	})
	return other.steady, err
}

// pair retracts the pair that two rows made, and writes the one that they make now.
func (j *tableJoin) pair(left, right *pairedEdit) error {
	row := j.rowOf(&left.Row, &right.Row)
	for moment := range left.paired {
		pair := [2][]byte{left.values(moment), right.values(moment)}
		if pair[leftSide] == nil || pair[rightSide] == nil {
			continue
		}
		matched, reason, err := j.judge(pair, left.Cause)
		switch {
		case err != nil || !matched:
		case reason == nil:
			err = j.write(j.Out, pair, &row, moment, left.Cause)
		case moment == after:
			err = j.Reject(tuple.Ref{Batch: j.candidate, Row: 0}, j.fields[:j.sides[rightSide].end], reason)
		}
		if err != nil {
			return err
		}
		if matched {
			left.paired[moment], right.paired[moment] = true, true
		}
	}
	return j.EmitIfFull()
}

// judge applies the condition. A pair on which it cannot be computed is a match with a
// reason to reject it, so neither row is also padded.
func (j *tableJoin) judge(pair [2][]byte, cause tuple.Order) (matched bool, reason, err error) {
	if j.condition == nil {
		return true, nil, nil
	}
	j.candidate.Reset()
	if err := j.write(j.candidate, pair, &tuple.Digest{}, after, cause); err != nil {
		return false, nil, err
	}
	j.failures.Reset()
	matched = j.condition.Eval(j.candidate, &j.failures).Words[0] == 1
	j.condition.DrainMends(&j.Summary.Flow.Mended)
	reason = j.failures.Err(0)
	return matched || reason != nil, reason, nil
}

// pad retracts a row's padding and writes it, as far as it had and has no pair.
func (j *tableJoin) pad(side int, e *pairedEdit) error {
	if !j.sides[side].padded {
		return nil
	}
	rows := [2]*tuple.Digest{{}, {}}
	rows[side] = &e.Row
	for moment, paired := range e.paired {
		var pair [2][]byte
		pair[side], pair[1-side] = e.values(moment), j.sides[1-side].nulls
		if paired || pair[side] == nil {
			continue
		}
		row := j.rowOf(rows[leftSide], rows[rightSide])
		if err := j.write(j.Out, pair, &row, moment, e.Cause); err != nil {
			return err
		}
	}
	return j.EmitIfFull()
}

// rowOf gives the _row of a pair. With the join key in it, all its changes come from one
// shard, and so stay in order.
func (j *tableJoin) rowOf(left, right *tuple.Digest) tuple.Digest {
	var all [3 * tuple.DigestLen]byte
	*(*tuple.Digest)(all[:]), *(*tuple.Digest)(all[tuple.DigestLen:]), *(*tuple.Digest)(all[2*tuple.DigestLen:]) = j.group, *left, *right
	return tuple.DigestOf(all[:])
}

func (j *tableJoin) write(to *column.Batch, pair [2][]byte, row *tuple.Digest, moment int, cause tuple.Order) error {
	for side, values := range pair {
		if err := storage.ReadValues(values, to.Columns[j.sides[side].first:j.sides[side].end]); err != nil {
			return err
		}
	}
	tuple.EndChange(to, row, moment == before, cause)
	return nil
}

func (j *tableJoin) Report(stats *operator.Stats) {
	for side := range j.sides {
		stats.Sides[side].In += j.Summary.Sides[side].In
	}
	stats.HeldRows += j.stored.Kept.Rows
	stats.HeldBytes += j.stored.Kept.Bytes
}

func (*tableJoin) Advance([]timing.Progress) error { return nil }

func (*tableJoin) HoldBack([]timing.Progress) {}

func (*tableJoin) OutputTime(first, _ int64) int64 { return first }

func (*tableJoin) Affects(_ int, from, to int64) (int64, int64) { return from, to }

func (*tableJoin) NeedsThrough() bool { return false }

func (*tableJoin) DeleteLost(operator.Lost) error { return nil }

func (*tableJoin) Retry([]byte) error { return state.ErrPackedRow }

func (*tableJoin) Evict(float64) error { return nil }
