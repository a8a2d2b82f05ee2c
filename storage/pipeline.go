package storage

import (
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

// Pipeline is one pipeline's part of a store. It is safe for concurrent use.
//
// Outbox blocks and dead letters are written ahead of their epoch's commit, so
// that an epoch of any size takes bounded memory. They are numbered, and the
// head that Commit writes says up to which numbers they are live. Pebble's log
// keeps its order, so a head that survives a crash has all that it names.
type Pipeline struct {
	store    *Store
	space    prefix
	spool    *spool
	runFiles *runFiles
	// slot is nil outside a cluster.
	slot *slot

	mu sync.Mutex
	// ahead holds dead letters that are not yet in Pebble, and is the buffer of
	// every other write.
	ahead *pebble.Batch
	// lastLarge is when a commit last needed large buffers, or zero once they have been given up.
	lastLarge time.Time
	// removedLetters wait for the commit.
	removedLetters []uint64
	// nextToShrink is the number of the first letter that this run has not offered for shrinking.
	nextToShrink uint64
	// Each of these is at or behind the one before it.
	staged, committed head
	durableEpoch      uint64
	queues            []*Queue
}

// OpenPipeline opens the state of a pipeline that was created and is not open.
func (s *Store) OpenPipeline(name string) (*Pipeline, error) {
	if err := s.migrateToWrite(); err != nil {
		return nil, err
	}
	return s.ViewPipeline(name)
}

// ViewPipeline is OpenPipeline for a caller that only reads. It leaves the folder's format as it is.
func (s *Store) ViewPipeline(name string) (*Pipeline, error) {
	id, _, found, err := s.lookUp(name)
	if err != nil {
		return nil, err
	} else if !found {
		return nil, fmt.Errorf("the state folder has no pipeline %q", name)
	}
	return s.openPipeline(id)
}

func (s *Store) openPipeline(id []byte) (*Pipeline, error) {
	p := &Pipeline{
		store: s,
		space: prefix{pipelineSpace}.with(id...),
		ahead: s.db.NewBatch(pebble.WithMaxRetainedSizeBytes(16 << 20)),
	}
	if err := p.readHead(); err != nil {
		return nil, err
	}
	for _, q := range p.queues {
		if err := q.open(); err != nil {
			return nil, err
		}
	}
	p.staged, p.runFiles = p.committed, s.newRunFiles(p.ID())
	// What an unfinished epoch wrote ahead will be computed again.
	if err := p.undo(); err != nil {
		return nil, err
	}
	spans, err := p.aheadSpans()
	for i := 0; i < len(spans) && err == nil; i++ {
		err = s.walk(&spans[i], false, func(key, _ []byte) error { return p.ahead.Delete(key, nil) })
	}
	if err != nil {
		return nil, err
	}
	if err := p.applyAhead(); err != nil {
		return nil, err
	}
	if err := p.Sync(); err != nil {
		return nil, err
	}
	if err := p.openSpool(); err != nil {
		return nil, err
	}
	return p, nil
}

// ID is random, and changes when the pipeline is dropped and created again.
func (p *Pipeline) ID() string { return hex.EncodeToString(p.space[1:]) }

// Epoch is the number of commits so far.
func (p *Pipeline) Epoch() uint64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.committed.Epoch
}

// Commit ends an epoch. It applies the tasks' writes, empties them, and makes
// live all that was written ahead, in one atomic step. Reads see the epoch at
// once, but a crash may undo it until Sync has returned. An epoch that changed
// nothing is not counted or written.
func (p *Pipeline) Commit(tasks []*Task) error {
	if p.slot != nil {
		return p.slot.commit(tasks)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if changed, err := p.stage(tasks, false); !changed || err != nil {
		return err
	}
	if err := p.applyAhead(); err != nil {
		return err
	}
	p.commitHeads()
	return nil
}

// stage fills the batch of a commit, from those tasks that are the pipeline's.
func (p *Pipeline) stage(tasks []*Task, always bool) (changed bool, _ error) {
	if err := p.reserve(tasks); err != nil {
		return false, err
	}
	for _, task := range tasks {
		if task.pipeline != p {
			continue
		} else if err := task.moveWrites(p.ahead); err != nil {
			return false, err
		}
	}
	if err := p.deleteLetters(); err != nil || p.ahead.Empty() && !p.headsMoved() && !always {
		return false, err
	}
	p.staged.Epoch++
	if err := p.runFiles.prepare(p.staged.Epoch, tasks); err != nil {
		return false, err
	}
	return true, p.writeHead()
}

// reserve grows the batch once for all the tasks' writes. Pebble keeps the buffer of a large
// commit, so the next would otherwise be copied again for each task.
func (p *Pipeline) reserve(tasks []*Task) error {
	size := 4 << 10 // for the head
	for _, task := range tasks {
		if task.pipeline == p {
			size += task.writes.Len()
		}
	}
	if err := p.releaseBuffers(size, tasks); err != nil {
		return err
	}
	return p.ahead.SetRepr(slices.Grow(p.ahead.Repr(), size))
}

// releaseBuffers gives up those that a backlog has left, once commits have been small for a while.
func (p *Pipeline) releaseBuffers(size int, tasks []*Task) error {
	const smallBytes, life = 64 << 10, 10 * time.Second
	if size > smallBytes {
		p.lastLarge = time.Now()
	}
	if p.lastLarge.IsZero() || time.Since(p.lastLarge) < life {
		return nil
	}
	p.lastLarge = time.Time{}
	err := p.ahead.SetRepr(slices.Clone(p.ahead.Repr()))
	for _, task := range tasks {
		if task.pipeline == p {
			err = errors.Join(err, task.writes.SetRepr(slices.Clone(task.writes.Repr())))
		}
	}
	return err
}

// Sync makes the commits so far durable, and their blocks deliverable. It does not
// hold up the next commit.
func (p *Pipeline) Sync() error {
	return p.makeDurable(func() error { return p.store.db.LogData(nil, p.store.durably) })
}

// makeDurable calls sync if a commit needs it, and notes what that has covered.
func (p *Pipeline) makeDurable(sync func() error) error {
	p.mu.Lock()
	epoch, needed := p.committed.Epoch, p.committed.Epoch > p.durableEpoch
	blocks := make([]uint64, len(p.queues))
	for i, q := range p.queues {
		blocks[i] = q.committed.Sealed.Blocks
	}
	p.mu.Unlock()
	if needed {
		if err := sync(); err != nil {
			return err
		}
	}
	p.mu.Lock()
	if epoch > p.durableEpoch {
		p.durableEpoch = epoch
		for i, count := range blocks {
			p.queues[i].durableBlocks = count
		}
	}
	p.mu.Unlock()
	return p.runFiles.durable(epoch)
}

// CloseTasks closes what tasks have open. Counts and letters can still be read.
func (p *Pipeline) CloseTasks() error {
	return errors.Join(p.store.closeReaders(p.space), p.runFiles.close())
}

func (p *Pipeline) applyAhead() error {
	defer p.ahead.Reset()
	if p.slot != nil {
		if err := p.publishAhead(); err != nil {
			return err
		}
	}
	return p.store.db.Apply(p.ahead, pebble.NoSync)
}
