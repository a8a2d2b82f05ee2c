package storage

import (
	"encoding/binary"
	"fmt"
	"slices"
)

// A pipeline's outbox has a queue of blocks for each target. One commit makes the new blocks
// of all queues live, and each queue is then delivered at its own pace.

// QueueID is the id of a plan's output, or CopiesQueue.
type QueueID uint16

// CopiesQueue is for the copies of dead letters. Format 1 kept those in the first queue, which
// may therefore still have some.
const CopiesQueue QueueID = 0xffff

// OutboxStats counts the committed blocks. The rows leave out the copies of dead letters.
type OutboxStats struct {
	DeliveredRows, SetAsideRows              int64
	PendingBlocks, PendingRows, PendingBytes int64
}

// Add takes in another outbox's counts.
func (s *OutboxStats) Add(other OutboxStats) {
	s.DeliveredRows, s.SetAsideRows = s.DeliveredRows+other.DeliveredRows, s.SetAsideRows+other.SetAsideRows
	s.PendingBlocks, s.PendingRows, s.PendingBytes = s.PendingBlocks+other.PendingBlocks, s.PendingRows+other.PendingRows, s.PendingBytes+other.PendingBytes
}

// Outbox adds up the counts of all queues.
func (p *Pipeline) Outbox() (sum OutboxStats) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, q := range p.queues {
		sum.Add(q.stats())
	}
	return sum
}

// Queues gives the counts of each queue, as of one moment.
func (p *Pipeline) Queues() map[QueueID]OutboxStats {
	p.mu.Lock()
	defer p.mu.Unlock()
	all := map[QueueID]OutboxStats{}
	for _, q := range p.queues {
		all[q.id] = q.stats()
	}
	return all
}

// Queue returns a target's queue, which is empty if it never had a block.
func (p *Pipeline) Queue(id QueueID) *Queue {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.queue(id)
}

func (p *Pipeline) queue(id QueueID) *Queue {
	if at := slices.IndexFunc(p.queues, func(q *Queue) bool { return q.id == id }); at >= 0 {
		return p.queues[at]
	}
	q := &Queue{pipeline: p, id: id, space: p.space}
	if id != 0 {
		q.space = binary.BigEndian.AppendUint16(p.space.with(queueSpace), uint16(id))
	}
	p.queues = append(p.queues, q)
	return q
}

// spoolBlock gives a block's entry, and writes the data of a large one to a file.
func (p *Pipeline) spoolBlock(block Block) ([]byte, error) {
	entry := outboxEntry{Block: block}
	if len(block.Data) >= minSpoolBytes {
		at, err := p.spool.write(block.Data)
		if err != nil {
			return nil, fmt.Errorf("writing to the outbox: %w", err)
		}
		entry.at = &at
	}
	return entry.appendTo(nil), nil
}

// AddBlock writes a block to its queue, ahead of the next commit.
func (p *Pipeline) AddBlock(block Block) error {
	value, err := p.spoolBlock(block)
	if err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	q := p.queue(block.Queue)
	if err := p.setBlock(q.blockKey(q.staged.Sealed.Blocks), value, block); err != nil {
		return err
	}
	q.staged.Sealed.pass(block)
	return p.applyAhead()
}

// setBlock stages what spoolBlock gave for a block. The caller holds the lock.
func (p *Pipeline) setBlock(key, entry []byte, block Block) error {
	if p.slot != nil && len(block.Data) >= minSpoolBytes {
		p.slot.spooled[string(key)] = block
	}
	return p.ahead.Set(key, entry, nil)
}

// openSpool removes the files that no committed block has.
func (p *Pipeline) openSpool() (err error) {
	var live []uint64
	for _, q := range p.queues {
		entries, err := q.entries()
		if err != nil {
			return err
		}
		for _, entry := range entries {
			if entry.at != nil {
				live = append(live, entry.at.file)
			}
		}
	}
	p.spool, err = p.store.openSpool(p.ID(), live)
	return err
}

func (p *Pipeline) releaseSpool(gone outboxEntry) error {
	if gone.at == nil {
		return nil
	} else if p.slot != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.slot.deliveredFiles = append(p.slot.deliveredFiles, gone.at.file)
		return nil
	}
	return p.spool.release(gone.at.file)
}
