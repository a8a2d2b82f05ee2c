package rank

import (
	"bytes"
	"cmp"
	"errors"

	"braid/column"
	"braid/exec/operator"
	"braid/exec/state"
	"braid/exec/timing"
	"braid/exec/tuple"
)

// changing keeps a ranking current. Under the digest of each partition's key it stores
//
//	the key
//	the root of a state.Tree of its rows, each with its number of copies
//
// That has the rows that place, and where the input is changes, all the others too.
type changing struct {
	*shard
	// MiniBatch's buffer has the key of each of the epoch's partitions, in the order of their numbers.
	state.MiniBatch
	pages *state.Pages
	workspace
}

// workspace is empty between epochs, and may then be dropped to save memory.
type workspace struct {
	tree   *state.Tree
	writer writer
	// before and after number a partition's rows as they were, and as they are with the epoch's.
	before, after places
	// pending has the epoch's rows that the merge has yet to reach.
	pending []state.Delta
	// updates is what append-only input changes in the tree. displaced has the bytes of its stored rows.
	updates            deltas
	displaced, scratch []byte
}

func openChanging(s *shard) (_ *changing, err error) {
	c := &changing{shard: s}
	c.pages, err = state.OpenPages(s.Store.Journal(1), &s.stored.Pages)
	if err != nil {
		return nil, err
	}
	c.resetWorkspace()
	return c, c.Open(s.Store, &s.stored.Kept, 1)
}

func (c *changing) resetWorkspace() {
	c.workspace = workspace{tree: state.NewTree(c.pages, 1), writer: newWriter(c.shard), before: newPlaces(c.plan), after: newPlaces(c.plan)}
}

// Push takes a partition's first row in an epoch for the cause of its changes, which a dead letter would name.
func (c *changing) Push(_ int, batch *column.Batch, rows []int32, hashes []uint64) error {
	c.Summary.Sides[0].In += int64(len(rows))
	c.recent.add(batch, rows, hashes)
	system := tuple.SystemOf(batch)
	for _, row := range c.recent.firsts {
		c.scratch = c.codec.key.Encode(c.scratch[:0], tuple.Ref{Batch: batch, Row: int(row)})
		c.Buffer.Add(state.BufferedRow{Group: tuple.DigestOf(c.scratch), Order: system.Order(int(row))}, c.recent.keys, int(row))
	}
	return nil
}

func (c *changing) Buffered() int { return c.recent.len() }

func (c *changing) Flush() (err error) {
	if c.Buffered() == 0 {
		return nil
	}
	defer func() {
		c.recent.reset()
		err = errors.Join(err, c.pages.End())
	}()
	if err := c.pages.Begin(); err != nil {
		return err
	}
	const warmPartitions = 64
	left, due := c.MiniBatch.Buffered(), make([]state.Rank, 0, warmPartitions)
	return c.FlushGroups(func(group []state.Rank) error {
		due, left = append(due, group[0]), left-len(group)
		if left > 0 && len(due) < warmPartitions {
			return nil
		}
		c.recent.warm(due)
		for _, r := range due {
			if err := c.flushPartition(r); err != nil {
				return err
			}
		}
		due = due[:0]
		return nil
	})
}

func (c *changing) flushPartition(r state.Rank) error {
	partition, changes := c.Buffer.At(r), c.recent.net(r.Index())
	if len(changes) == 0 {
		return nil
	}
	old, err := c.Keyed[0].Get(partition.Group[:])
	if err := cmp.Or(err, c.BeginKey(&partition.Group)); err != nil {
		return err
	}
	key := c.Buffer.ValuesOf(partition)
	_, root := c.codec.cutKey(old)
	c.writer.begin(&partition.Group, key, partition.Order)
	if err := cmp.Or(c.merge(root, changes), c.writer.end()); err != nil {
		return err
	}
	if !c.plan.Retracts {
		changes = c.updates.list
	}
	if len(changes) == 0 {
		return nil
	}
	root, err = c.tree.Apply(root, changes, nil)
	if err != nil {
		return err
	}
	for _, change := range changes {
		c.stored.Rows += change.Counts[0]
	}
	c.scratch = c.scratch[:0]
	if len(root) > 0 {
		c.scratch = append(append(c.scratch, key...), root...)
	}
	c.Replace(0, partition.Group[:], old, c.scratch)
	return nil
}

// merge goes through a partition's stored and new rows in order, as far as any placed before or
// does now. It holds neither ranking in memory, so a limit may be of any size.
func (c *changing) merge(root []byte, changes []state.Delta) error {
	c.before.reset()
	c.after.reset()
	c.updates.reset()
	c.pending, c.displaced = changes, c.displaced[:0]
	err := c.tree.Ascend(root, func(row []byte, counts []int64) bool {
		for len(c.pending) > 0 && bytes.Compare(c.pending[0].Key, row) < 0 {
			c.takePending(0)
		}
		if len(c.pending) > 0 && bytes.Equal(c.pending[0].Key, row) {
			c.takePending(counts[0])
		} else {
			c.takeStored(row, counts[0])
		}
		return !c.before.full() || !c.after.full()
	})
	for len(c.pending) > 0 && !c.after.full() {
		c.takePending(0)
	}
	return err
}

// takePending places the next of the epoch's rows, of which so many copies are stored.
func (c *changing) takePending(stored int64) {
	row, added := c.pending[0].Key, c.pending[0].Counts[0]
	c.pending = c.pending[1:]
	was, is := c.before.take(row, stored), c.after.take(row, stored+added)
	c.writer.move(row, was, is, true)
	if !c.plan.Retracts {
		c.updates.add(row, is.copies-stored)
	}
}

func (c *changing) takeStored(row []byte, stored int64) {
	was, is := c.before.take(row, stored), c.after.take(row, stored)
	c.writer.move(row, was, is, false)
	if !c.plan.Retracts && is.copies < stored {
		c.displaced = append(c.displaced, row...)
		c.updates.add(c.displaced[len(c.displaced)-len(row):], is.copies-stored)
	}
}

// Replay implements operator.Changing.
func (c *changing) Replay(next *tuple.Digest, more func() bool) (done bool, err error) {
	defer func() { err = errors.Join(err, c.pages.End()) }()
	if err := c.pages.Begin(); err != nil {
		return false, err
	}
	return c.Walk(next, more, c.replayPartition)
}

func (c *changing) replayPartition(partition *tuple.Digest) error {
	stored, err := c.Keyed[0].Get(partition[:])
	if err != nil {
		return err
	}
	key, root := c.codec.cutKey(stored)
	c.writer.begin(partition, key, tuple.Order{Time: c.Clock.Wall})
	c.after.reset()
	err = c.tree.Ascend(root, func(row []byte, counts []int64) bool {
		c.writer.move(row, standing{}, c.after.take(row, counts[0]), false)
		return !c.after.full()
	})
	return cmp.Or(err, c.writer.end())
}

func (*changing) Advance([]timing.Progress) error { return nil }

func (c *changing) Save() error {
	c.pages.Save()
	return c.MiniBatch.Save()
}

func (c *changing) Size() int {
	return c.MiniBatch.Size() + c.pages.Size() + c.recent.size() + c.size()
}

func (w *workspace) size() int {
	return w.tree.Size() + w.writer.size() + w.updates.size() + cap(w.displaced) + cap(w.scratch)
}

func (c *changing) Shrink(limit int) {
	if c.Size() <= limit {
		return
	}
	c.shrinkRecent(limit)
	c.resetWorkspace()
	state.Holders{&c.MiniBatch, c.pages}.Shrink(limit - c.recent.size())
}

func (c *changing) Report(stats *operator.Stats) {
	c.reportInput(stats)
	stats.HeldRows += c.stored.Rows
	stats.HeldBytes += c.stored.Kept.Bytes + c.stored.Pages.Bytes
}
