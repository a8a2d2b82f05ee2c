package storage

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

// Queue is one target's part of an outbox. One goroutine delivers it, and others may read its counts.
type Queue struct {
	pipeline *Pipeline
	id       QueueID
	space    prefix
	// sending is the buffer of DeliverNext.
	sending spareBuffer
	// pastDoubt is the number of the first block that no earlier run can have sent.
	pastDoubt uint64
	// parts is the height of the stack of a Split. partInDoubt is set while an earlier run may have sent its top.
	parts       uint64
	partInDoubt bool

	// The pipeline's lock guards the rest. Each of these is at or behind the one before it.
	staged, committed queueHead
	durableBlocks     uint64
	delivered         outboxMark
	// published is how far a slot's changelog has the queue delivered.
	published outboxMark
}

// queueHead is what a commit says of a queue.
type queueHead struct {
	Sealed outboxMark
	// SetAside counts the rows of the blocks that became dead letters and have not come back.
	SetAside uint64
}

// outboxMark is a place in a queue: the totals of the blocks before it. It is stored as
// three uint64s, little-endian.
type outboxMark struct {
	Blocks, Rows, Bytes uint64
}

func (m *outboxMark) pass(block Block) {
	m.Blocks++
	m.Bytes += uint64(len(block.Data))
	m.Rows += block.resultRows()
}

// firstCopy is the Number of the first block in CopiesQueue. A target may remember the numbers
// that copies had in the first queue, so these are above all of those.
const firstCopy = 1 << 48

// Stats returns the queue's counts.
func (q *Queue) Stats() OutboxStats {
	q.pipeline.mu.Lock()
	defer q.pipeline.mu.Unlock()
	return q.stats()
}

func (q *Queue) stats() OutboxStats {
	sealed, sent := q.committed.Sealed, q.delivered
	return OutboxStats{
		DeliveredRows: int64(sent.Rows),
		SetAsideRows:  int64(q.committed.SetAside),
		PendingBlocks: int64(sealed.Blocks - sent.Blocks),
		PendingRows:   int64(sealed.Rows - sent.Rows),
		PendingBytes:  int64(sealed.Bytes - sent.Bytes),
	}
}

// Blocks gives the places of the oldest block, and of the next to be committed.
func (q *Queue) Blocks() (oldest, next uint64) {
	q.pipeline.mu.Lock()
	defer q.pipeline.mu.Unlock()
	return q.delivered.Blocks, q.committed.Sealed.Blocks
}

func (q *Queue) blockKey(number uint64) []byte { return q.space.with(outboxSpace).numbered(number) }

// open reads how far the queue is delivered, once the pipeline has read its head.
func (q *Queue) open() error {
	if err := q.pipeline.store.readFixed(q.space.with(deliveredSpace), &q.delivered); err != nil {
		return err
	} else if q.delivered.Blocks > q.committed.Sealed.Blocks {
		// New blocks would count as delivered.
		return fmt.Errorf("%w: the outbox has delivered more blocks than it has had", ErrCorrupt)
	}
	q.staged, q.published = q.committed, q.delivered
	q.pastDoubt = min(q.delivered.Blocks+1, q.committed.Sealed.Blocks)
	return q.openParts()
}

// entries lists the committed blocks that wait, oldest first and without their data.
func (q *Queue) entries() (entries []outboxEntry, _ error) {
	oldest, next := q.Blocks()
	err := q.pipeline.store.scan(q.space.with(outboxSpace), prefix{}.numbered(oldest), func(_, value []byte) error {
		if uint64(len(entries)) == next-oldest {
			return ErrStopScan
		}
		entry, err := parseOutboxEntry(value)
		entry.Data = nil
		entries = append(entries, entry)
		return err
	})
	return entries, err
}

// Queued lists the committed blocks that wait, without their data and in the order of their
// delivery. A block that was split is listed as its parts.
func (q *Queue) Queued() ([]Block, error) {
	entries, err := q.entries()
	if err != nil {
		return nil, err
	}
	var blocks []Block
	for index := q.parts; index > 0; index-- {
		part, err := q.part(index - 1)
		if err != nil {
			return nil, err
		}
		part.Data = nil
		blocks = append(blocks, part)
	}
	for i, entry := range entries {
		if i > 0 || q.parts == 0 {
			blocks = append(blocks, entry.Block)
		}
	}
	return blocks, nil
}

// DeliverNext passes the oldest durable block to deliver and, if that succeeds, durably removes
// it. It reports whether there was one. The block's bytes go stale when deliver returns.
func (q *Queue) DeliverNext(deliver func(Block) error) (found bool, err error) {
	p := q.pipeline
	p.mu.Lock()
	mark, end := q.delivered, q.durableBlocks
	p.mu.Unlock()
	if mark.Blocks >= end {
		return false, nil
	}
	key := q.blockKey(mark.Blocks)
	value, _, err := p.store.get(nil, key)
	if err != nil {
		return false, err
	}
	entry, err := parseOutboxEntry(value)
	if err == nil && entry.at != nil && q.parts == 0 {
		entry.Data, err = p.spool.read(q.sending.take(), *entry.at)
		defer q.sending.keep(entry.Data)
	}
	if err != nil {
		return false, fmt.Errorf("outbox block %d: %w", mark.Blocks, err)
	}
	entry.Number, entry.InDoubt = mark.Blocks, mark.Blocks < q.pastDoubt
	if q.id == CopiesQueue {
		entry.Number += firstCopy
	}
	if q.parts > 0 {
		return true, q.deliverPart(key, entry, deliver)
	}
	err = deliver(entry.Block)
	if split, ok := errors.AsType[*Split](err); ok {
		return true, q.pushParts(entry.Block, split)
	} else if errors.Is(err, ErrSetAside) {
		err = q.commitStep(outboxStep{keys: [][]byte{key}, passed: outboxMark{Blocks: 1, Bytes: entry.size()}, setAside: entry.resultRows()})
	} else if err == nil {
		mark.pass(entry.Block)
		err = q.removeDelivered(key, len(value), mark)
	}
	if err != nil {
		return true, err
	}
	return true, p.releaseSpool(entry)
}

func (q *Queue) removeDelivered(key []byte, size int, mark outboxMark) error {
	p := q.pipeline
	// A slot leaves that to its next commit.
	if p.slot == nil {
		batch := p.store.db.NewBatch()
		defer batch.Close()
		if err := errors.Join(batch.DeleteSized(key, uint32(size), nil), writeFixed(batch, q.space.with(deliveredSpace), mark)); err != nil {
			return err
		}
		if err := p.store.db.Apply(batch, p.store.durably); err != nil {
			return err
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	q.delivered = mark
	return nil
}

// stageDeliveries adds to a slot's commit what has been delivered since the last.
func (q *Queue) stageDeliveries() (err error) {
	if q.published.Blocks == q.delivered.Blocks {
		return nil
	}
	for number := q.published.Blocks; number < q.delivered.Blocks; number++ {
		err = errors.Join(err, q.pipeline.ahead.Delete(q.blockKey(number), nil))
	}
	q.published = q.delivered
	return errors.Join(err, writeFixed(q.pipeline.ahead, q.space.with(deliveredSpace), q.delivered))
}

// spareBuffer keeps a buffer for as long as it is in frequent use.
type spareBuffer struct {
	buffer atomic.Pointer[[]byte]
	expiry *time.Timer
}

func (s *spareBuffer) take() []byte {
	if buffer := s.buffer.Swap(nil); buffer != nil {
		return *buffer
	}
	return nil
}

func (s *spareBuffer) keep(buffer []byte) {
	const life = 10 * time.Second
	s.buffer.Store(&buffer)
	if s.expiry == nil {
		s.expiry = time.AfterFunc(life, func() { s.take() })
	}
	s.expiry.Reset(life)
}
