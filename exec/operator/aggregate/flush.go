package aggregate

import (
	"bytes"
	"errors"

	"braid/column"
	"braid/exec/accumulate"
	"braid/exec/state"
	"braid/exec/tuple"
	"braid/planner/plan"
	"braid/storage"
)

// chunk is some of an epoch's groups, which are flushed together so that each step is one loop.
type chunk struct {
	members []member
	// numbers has each member's number in the epoch, and places its number in totals.
	numbers, places []int32
	totals          *accumulate.Groups
	// results has the members' old results, and then their new ones.
	results *column.Batch
	// failures has an element for each of results' rows.
	failures []error
	// written lists the rows of results that are passed on, and writtenKeys their groups' numbers.
	written, writtenKeys []int32
}

type member struct {
	*state.BufferedRow
	// old is what was stored, of which only the length is still valid.
	old []byte
}

func newChunk(spec *accumulate.Spec, calls []plan.Call, pages *state.Pages) chunk {
	c := chunk{totals: spec.NewGroups(pages), results: new(column.Batch)}
	for _, call := range calls {
		c.results.Columns = append(c.results.Columns, column.NewVector(call.Type))
	}
	return c
}

func (c *chunk) resetChunk() {
	c.totals.Reset()
	c.results.Reset()
	clear(c.members)
	c.members, c.numbers, c.places, c.failures = c.members[:0], c.numbers[:0], c.places[:0], c.failures[:0]
}

// load adds a group to totals. stored is empty for a new one.
func (c *chunk) load(stored []byte, keys int) error {
	place := int32(len(c.places))
	c.places = append(c.places, place)
	c.totals.Grow(len(c.places))
	if len(stored) == 0 {
		return nil
	}
	for range keys {
		_, stored = storage.CutValue(stored)
	}
	return c.totals.Load(place, stored)
}

// appendResults adds a row to results for each of totals' groups.
func (c *chunk) appendResults() error {
	first := len(c.failures)
	c.failures = append(c.failures, make([]error, len(c.places))...)
	return c.totals.Results(c.places, c.results.Columns, func(i int, reason error) {
		if c.failures[first+i] == nil {
			c.failures[first+i] = reason
		}
	})
}

func (c *chunk) haveSameResults(a, b int) bool {
	for _, v := range c.results.Columns {
		if v.IsNull(a) != v.IsNull(b) || !v.Equal(a, v, b) {
			return false
		}
	}
	return true
}

func (a *aggregator) Flush() (err error) {
	if a.hasOnlyRow && a.stored.Kept.Rows == 0 {
		empty := column.NewBatch(tuple.SystemTypes)
		tuple.SystemOf(empty).AppendOrder(tuple.Order{Time: a.Clock.Wall})
		a.findGroups(empty, []int32{0}, []uint64{0})
	}
	if a.Buffered() == 0 {
		return nil
	}
	defer func() {
		a.index.Reset()
		a.epoch.Reset()
		err = errors.Join(err, a.pages.End())
	}()
	if err := a.pages.Begin(); err != nil {
		return err
	}
	left, most := a.Buffered(), a.spec.ChunkGroups()
	return a.FlushGroups(func(group []state.Rank) error {
		if err := a.addToChunk(group[0]); err != nil {
			return err
		}
		left -= len(group)
		if left > 0 && len(a.members) < most {
			return nil
		}
		return a.flushChunk()
	})
}

func (a *aggregator) addToChunk(r state.Rank) error {
	row := a.Buffer.At(r)
	if a.FilledTo != nil && bytes.Compare(row.Group[:], a.FilledTo[:]) >= 0 {
		if err := errors.Join(a.flushChunk(), a.BeginKey(&row.Group)); err != nil {
			return err
		}
	}
	old, err := a.Keyed[0].Get(row.Group[:])
	if err != nil {
		return err
	}
	a.members, a.numbers = append(a.members, member{row, old}), append(a.numbers, int32(r.Index()))
	return a.load(old, len(a.key))
}

func (a *aggregator) flushChunk() error {
	defer a.resetChunk()
	if err := a.appendResults(); err != nil {
		return err
	}
	if err := a.totals.Take(a.epoch, a.numbers, a.places); err != nil {
		return err
	}
	if err := a.appendResults(); err != nil {
		return err
	}
	a.written, a.writtenKeys = a.written[:0], a.writtenKeys[:0]
	for i := range a.members {
		exists := a.totals.Rows(int32(i)) != 0 || a.hasOnlyRow
		if err := a.store(i, exists); err != nil {
			return err
		}
		if err := a.noteChange(i, exists); err != nil {
			return err
		}
	}
	for c, v := range a.index.Keys {
		a.Out.Columns[c].Gather(v, a.writtenKeys)
	}
	for c, v := range a.results.Columns {
		a.Out.Columns[len(a.key)+c].Gather(v, a.written)
	}
	return a.EmitIfFull()
}

func (a *aggregator) store(i int, exists bool) (err error) {
	m := a.members[i]
	if !exists {
		if len(m.old) > 0 {
			a.Replace(0, m.Group[:], m.old, nil)
		}
		return a.totals.Drop(int32(i))
	}
	a.scratch = a.scratch[:0]
	for _, v := range a.index.Keys {
		a.scratch = storage.AppendValue(a.scratch, v, int(a.numbers[i]))
	}
	a.scratch, err = a.totals.Append(a.scratch, int32(i))
	if err == nil {
		a.Replace(0, m.Group[:], m.old, a.scratch)
	}
	return err
}

// noteChange retracts a member's old row and adds its new one, all but their values. While a
// result does not fit its type, the group has no row.
func (a *aggregator) noteChange(i int, exists bool) error {
	m, before, after := a.members[i], i, len(a.members)+i
	had, has := len(m.old) > 0 && a.failures[before] == nil, exists && a.failures[after] == nil
	if had && has && a.haveSameResults(before, after) {
		return nil
	}
	if had {
		a.written, a.writtenKeys = append(a.written, int32(before)), append(a.writtenKeys, a.numbers[i])
		tuple.EndChange(a.Out, &m.Group, true, m.Order)
	}
	if has {
		a.written, a.writtenKeys = append(a.written, int32(after)), append(a.writtenKeys, a.numbers[i])
		tuple.EndChange(a.Out, &m.Group, false, m.Order)
	} else if exists {
		return a.reject(i, a.failures[after])
	}
	return nil
}

// reject makes a dead letter that has a member's key.
func (a *aggregator) reject(i int, reason error) error {
	fields := a.Stage.Values(0)
	letter := column.NewBatch(tuple.WithSystem(fields))
	for c, v := range a.index.Keys {
		letter.Columns[c].AppendFrom(v, int(a.numbers[i]))
	}
	tuple.SystemOf(letter).AppendOrder(a.members[i].Order)
	letter.Rows = 1
	return a.Reject(tuple.Ref{Batch: letter}, fields, reason)
}

// Replay implements operator.Changing.
func (a *aggregator) Replay(next *tuple.Digest, more func() bool) (done bool, err error) {
	defer func() { err = errors.Join(err, a.pages.End()) }()
	if err := a.pages.Begin(); err != nil {
		return false, err
	}
	return a.Walk(next, more, a.replayGroup)
}

func (a *aggregator) replayGroup(group *tuple.Digest) error {
	stored, err := a.Keyed[0].Get(group[:])
	if len(stored) == 0 || err != nil {
		return err
	}
	defer a.resetChunk()
	if err := a.load(stored, len(a.key)); err != nil {
		return err
	}
	if err := a.appendResults(); err != nil || a.failures[0] != nil {
		return err
	}
	for _, v := range a.Out.Columns[:len(a.key)] {
		stored = storage.ReadValue(stored, v)
	}
	if stored == nil {
		return accumulate.ErrStored
	}
	for c, v := range a.results.Columns {
		a.Out.Columns[len(a.key)+c].AppendFrom(v, 0)
	}
	tuple.EndChange(a.Out, group, false, tuple.Order{Time: a.Clock.Wall})
	return a.EmitIfFull()
}
