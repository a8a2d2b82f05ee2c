package storage

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"sync"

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
	// sending is the buffer of DeliverNext.
	sending spareBuffer
	// pastDoubt is the number of the first block that no earlier run can have sent.
	pastDoubt uint64

	mu sync.Mutex
	// ahead holds dead letters that are not yet in Pebble, and is the buffer of
	// every other write.
	ahead *pebble.Batch
	// removedLetters wait for the commit.
	removedLetters []uint64
	// Each of these is at or behind the one before it.
	staged, committed, durable head
	delivered                  outboxMark
}

// head is stored as ten uint64s, little-endian, in the order of the fields.
type head struct {
	Epoch   uint64
	Outbox  outboxMark
	Letters letterMark
	// SetAside counts the rows of the blocks that became dead letters and have not come back.
	SetAside uint64
}

// OpenPipeline opens the state of a pipeline that was created and is not open.
func (s *Store) OpenPipeline(name string) (*Pipeline, error) {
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
	if err := errors.Join(p.read(headSpace, &p.committed), p.read(deliveredSpace, &p.delivered)); err != nil {
		return nil, err
	} else if p.delivered.Blocks > p.committed.Outbox.Blocks {
		// New blocks would count as delivered.
		return nil, fmt.Errorf("%w: the outbox has delivered more blocks than it has had", ErrCorrupt)
	}
	p.staged, p.runFiles = p.committed, s.newRunFiles(p.ID())
	// What an unfinished epoch wrote ahead will be computed again.
	for space, live := range map[byte]uint64{outboxSpace: p.committed.Outbox.Blocks, deadLetterSpace: p.committed.Letters.Next} {
		space := p.space.with(space)
		err := s.scan(space, prefix{}.numbered(live), func(number, _ []byte) error {
			return p.ahead.Delete(space.with(number...), nil)
		})
		if err != nil {
			return nil, err
		}
	}
	if err := p.applyAhead(); err != nil {
		return nil, err
	}
	if err := p.Sync(); err != nil {
		return nil, err
	}
	if err := p.openOutbox(); err != nil {
		return nil, err
	}
	return p, nil
}

func (p *Pipeline) read(space byte, into any) error {
	value, found, err := p.store.get(nil, p.space.with(space))
	if !found {
		return err
	}
	if n, err := binary.Decode(value, binary.LittleEndian, into); err != nil || n != len(value) {
		return fmt.Errorf("%w: the pipeline's record %q", ErrCorrupt, space)
	}
	return nil
}

func (p *Pipeline) write(batch *pebble.Batch, space byte, from any) error {
	value, err := binary.Append(nil, binary.LittleEndian, from)
	if err != nil {
		return err
	}
	return batch.Set(p.space.with(space), value, nil)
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
	p.committed = p.staged
	return nil
}

// stage fills the batch of a commit, from those tasks that are the pipeline's.
func (p *Pipeline) stage(tasks []*Task, always bool) (changed bool, _ error) {
	for _, task := range tasks {
		if task.pipeline != p {
			continue
		} else if err := task.moveWrites(p.ahead); err != nil {
			return false, err
		}
	}
	if err := p.deleteLetters(); err != nil || p.ahead.Empty() && p.staged == p.committed && !always {
		return false, err
	}
	p.staged.Epoch++
	if err := p.runFiles.prepare(p.staged.Epoch); err != nil {
		return false, err
	}
	return true, p.write(p.ahead, headSpace, p.staged)
}

// Sync makes the commits so far durable, and their blocks deliverable. It does not
// hold up the next commit.
func (p *Pipeline) Sync() error {
	p.mu.Lock()
	committed, needed := p.committed, p.committed != p.durable
	p.mu.Unlock()
	if needed {
		if err := p.store.db.LogData(nil, p.store.durably); err != nil {
			return err
		}
	}
	return p.noteDurable(committed)
}

func (p *Pipeline) noteDurable(committed head) error {
	p.mu.Lock()
	if committed.Epoch > p.durable.Epoch {
		p.durable = committed
	}
	p.mu.Unlock()
	return p.runFiles.durable(committed.Epoch)
}

// CloseTasks closes what tasks have open. Counts and letters can still be read.
func (p *Pipeline) CloseTasks() error {
	return errors.Join(p.store.closeReaders(p.space), p.runFiles.close())
}

func (p *Pipeline) applyAhead() error {
	defer p.ahead.Reset()
	if p.slot != nil {
		if err := p.publish(p.ahead); err != nil {
			return err
		}
	}
	return p.ahead.Commit(pebble.NoSync)
}
