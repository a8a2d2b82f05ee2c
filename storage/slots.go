package storage

import (
	"bytes"
	"errors"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
)

// Write is a change to one key of a slot.
type Write struct {
	Key, Value []byte
	Deleted    bool
}

// OfLetter reports whether the key is a dead letter's.
func (w Write) OfLetter() bool { return len(w.Key) > 0 && w.Key[0] == deadLetterSpace }

// Changelog is where the state of slots truly lives.
type Changelog interface {
	// Append adds a write to the open transaction, and copies its bytes. Several
	// goroutines may call it at once.
	Append(slot int, w Write) error
	// Commit ends the transaction, if one is open.
	Commit() error
	// Mark says where the last commit left a slot.
	Mark(slot int) []byte
}

// Slots is the slots that one worker owns, each open as a Pipeline. Every write of theirs
// also goes to a changelog, and the Commit of any is the commit of all: first in the
// changelog, then in Pebble, with each slot's mark.
//
// So a copy is never ahead of its changelog, but for two things. Blocks and letters that
// were written ahead are removed when it opens, as on one machine. A journal's moves clear
// the mark until they too are committed, and a copy with no mark is rebuilt.
type Slots struct {
	log Changelog
	all []*Pipeline
}

// slot is what a Pipeline has as one of Slots.
type slot struct {
	*Replica
	*Slots
	// unmarked is set while the copy has writes that are not committed.
	unmarked atomic.Bool
	// memos has those that were saved since the last commit, by their keys.
	memos map[string][]byte
	// spooled has, by their keys, the blocks that are staged with their data in a file. The
	// changelog gets the data itself, by way of whole.
	spooled map[string]Block
	whole   spareBuffer
	// deliveredFiles are those of the spool that may be used again once a commit has removed their entries.
	deliveredFiles []uint64
}

// OpenSlots opens copies that have caught up with their changelog.
func OpenSlots(replicas []*Replica, log Changelog) (*Slots, error) {
	s := &Slots{log: log}
	for _, r := range replicas {
		p, err := r.store.openPipeline(r.space[1:])
		if err != nil {
			return nil, errors.Join(err, s.Close())
		}
		p.slot = &slot{Replica: r, Slots: s, memos: map[string][]byte{}, spooled: map[string]Block{}}
		// Deliveries are recorded only by the next commit, so any block may have been sent.
		for _, q := range p.queues {
			q.pastDoubt = q.committed.Sealed.Blocks
		}
		s.all = append(s.all, p)
	}
	return s, nil
}

// All lists the slots in the order of their replicas.
func (s *Slots) All() []*Pipeline { return s.all }

// Close closes what tasks have open.
func (s *Slots) Close() (err error) {
	for _, p := range s.all {
		err = errors.Join(err, p.CloseTasks())
	}
	return err
}

// Slot is the pipeline's number among its cluster's slots.
func (p *Pipeline) Slot() int { return p.slot.number }

// commit counts an epoch in each slot that has changed, and in the first if any has.
func (s *Slots) commit(tasks []*Task) error {
	var changed []*Pipeline
	delivered := make([][]uint64, len(s.all))
	for i := len(s.all) - 1; i >= 0; i-- {
		p := s.all[i]
		delivered[i] = p.takeDeliveredFiles()
		if staged, err := p.stageSlot(tasks, i == 0 && len(changed) > 0); err != nil {
			return err
		} else if staged {
			changed = append(changed, p)
		}
	}
	err := s.log.Commit()
	if err == nil && len(changed) > 0 {
		err = s.apply(changed)
	}
	for i, files := range delivered {
		for j := 0; j < len(files) && err == nil; j++ {
			err = s.all[i].spool.release(files[j])
		}
	}
	return err
}

func (p *Pipeline) takeDeliveredFiles() (files []uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	files, p.slot.deliveredFiles = p.slot.deliveredFiles, nil
	return files
}

// apply durably writes to Pebble what the changelog has committed.
func (s *Slots) apply(changed []*Pipeline) error {
	for _, p := range changed {
		if err := p.applySlot(); err != nil {
			return err
		}
	}
	store := s.all[0].store
	if err := store.db.LogData(nil, store.durably); err != nil {
		return err
	}
	for _, p := range changed {
		if err := p.makeDurable(func() error { return nil }); err != nil {
			return err
		}
	}
	return nil
}

func (p *Pipeline) stageSlot(tasks []*Task, always bool) (changed bool, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, q := range p.queues {
		err = errors.Join(err, q.stageDeliveries())
	}
	for key, memo := range p.slot.memos {
		err = errors.Join(err, p.ahead.Set([]byte(key), memo, nil))
	}
	clear(p.slot.memos)
	if err == nil {
		changed, err = p.stage(tasks, always || p.slot.unmarked.Load())
	}
	if !changed || err != nil {
		return false, err
	}
	return true, p.publishAhead()
}

func (p *Pipeline) applySlot() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	defer p.ahead.Reset()
	if err := p.ahead.Set(p.slot.key, p.slot.log.Mark(p.slot.number), nil); err != nil {
		return err
	}
	p.slot.unmarked.Store(false)
	p.commitHeads()
	return p.store.db.Apply(p.ahead, pebble.NoSync)
}

// HasMoved reports whether some slot has writes outside any epoch that are not committed.
func (p *Pipeline) HasMoved() bool {
	for i := 0; p.slot != nil && i < len(p.slot.all); i++ {
		if p.slot.all[i].slot.unmarked.Load() {
			return true
		}
	}
	return false
}

// move applies a task's writes outside a commit.
func (p *Pipeline) move(batch *pebble.Batch) error {
	if p.slot != nil {
		p.slot.unmarked.Store(true)
		if err := errors.Join(p.publish(batch, nil), batch.Set(p.slot.key, nil, nil)); err != nil {
			return err
		}
	}
	return p.store.db.Apply(batch, pebble.NoSync)
}

// publishAhead is publish for the pipeline's own batch. The caller holds the lock.
func (p *Pipeline) publishAhead() error {
	defer clear(p.slot.spooled)
	return p.publish(p.ahead, p.slot.spooled)
}

// publish adds to the changelog a batch that has not been applied yet.
func (p *Pipeline) publish(batch *pebble.Batch, spooled map[string]Block) error {
	add := func(key, value []byte, deleted bool) error {
		if block, is := spooled[string(key)]; is && !deleted {
			value = outboxEntry{Block: block}.appendTo(p.slot.whole.take()[:0])
			defer p.slot.whole.keep(value)
		}
		return p.slot.log.Append(p.slot.number, Write{key[len(p.space):], value, deleted})
	}
	for reader, before := batch.Reader(), 0; ; before++ {
		kind, key, value, more, err := reader.Next()
		if more && kind == pebble.InternalKeyKindRangeDelete {
			// A compacted topic can only delete keys one by one.
			err = p.keysBetween(batch, before, key, value, func(key []byte) error { return add(key, nil, true) })
		} else if more {
			err = add(key, value, kind != pebble.InternalKeyKindSet)
		}
		if !more || err != nil {
			return err
		}
	}
}

// keysBetween visits the keys of a range that are stored, or among a batch's first writes.
func (p *Pipeline) keysBetween(batch *pebble.Batch, writes int, from, to []byte, visit func(key []byte) error) error {
	iter, err := p.store.db.NewIter(&pebble.IterOptions{LowerBound: from, UpperBound: to})
	if err != nil {
		return err
	}
	for valid := iter.First(); valid && err == nil; valid = iter.Next() {
		err = visit(iter.Key())
	}
	err = errors.Join(err, iter.Close())
	for reader := batch.Reader(); writes > 0 && err == nil; writes-- {
		var kind pebble.InternalKeyKind
		var key []byte
		kind, key, _, _, err = reader.Next()
		if kind == pebble.InternalKeyKindSet && bytes.Compare(from, key) <= 0 && bytes.Compare(key, to) < 0 {
			err = visit(key)
		}
	}
	return err
}
