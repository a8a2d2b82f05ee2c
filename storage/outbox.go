package storage

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// Block is a sealed run of result rows, waiting to be delivered. It is stored as
//
//	letters[1] rows[uvarint] len(token)[uvarint] token data
type Block struct {
	Token string
	Rows  int
	Data  []byte
	// Letters is set for a block of copies of dead letters, which has its own target.
	Letters bool
}

// outboxMark is a place in the outbox: the totals of the blocks before it. It is
// stored as three uint64s, little-endian.
type outboxMark struct {
	Blocks, Rows, Bytes uint64
}

func (m *outboxMark) pass(block Block) {
	m.Blocks++
	m.Bytes += uint64(len(block.Data))
	if !block.Letters {
		m.Rows += uint64(block.Rows)
	}
}

// OutboxStats counts the committed blocks.
type OutboxStats struct {
	DeliveredRows                            int64
	PendingBlocks, PendingRows, PendingBytes int64
}

// Outbox returns the outbox's counts.
func (p *Pipeline) Outbox() OutboxStats {
	p.mu.Lock()
	defer p.mu.Unlock()
	sealed, sent := p.committed.Outbox, p.delivered
	return OutboxStats{
		DeliveredRows: int64(sent.Rows),
		PendingBlocks: int64(sealed.Blocks - sent.Blocks),
		PendingRows:   int64(sealed.Rows - sent.Rows),
		PendingBytes:  int64(sealed.Bytes - sent.Bytes),
	}
}

// AddBlock writes a block ahead of the next commit.
func (p *Pipeline) AddBlock(block Block) error {
	header := []byte{0}
	if block.Letters {
		header[0] = 1
	}
	header = appendBytes(binary.AppendUvarint(header, uint64(block.Rows)), []byte(block.Token))
	p.mu.Lock()
	defer p.mu.Unlock()
	key := p.space.with(outboxSpace).numbered(p.staged.Outbox.Blocks)
	op := p.ahead.SetDeferred(len(key), len(header)+len(block.Data))
	copy(op.Key, key)
	copy(op.Value[copy(op.Value, header):], block.Data)
	if err := op.Finish(); err != nil {
		return err
	}
	p.staged.Outbox.pass(block)
	return p.applyAhead()
}

// DeliverNext passes the oldest durable block to deliver and, if that succeeds,
// durably removes it. It reports whether there was one. The block's bytes go
// stale when deliver returns. One goroutine calls DeliverNext.
func (p *Pipeline) DeliverNext(deliver func(Block) error) (found bool, err error) {
	p.mu.Lock()
	mark, end := p.delivered, p.durable.Outbox
	p.mu.Unlock()
	if mark.Blocks >= end.Blocks {
		return false, nil
	}
	key := p.space.with(outboxSpace).numbered(mark.Blocks)
	if p.sending, found, err = p.store.get(p.sending[:0], key); err != nil {
		return false, err
	}
	r := reader{rest: p.sending}
	block := Block{Letters: r.uvarint() == 1, Rows: int(r.uvarint()), Token: string(r.bytes())}
	block.Data = r.rest
	if !found || r.failed {
		return false, fmt.Errorf("%w: outbox block %d", ErrCorrupt, mark.Blocks)
	}
	if err := deliver(block); err != nil {
		return true, err
	}

	mark.pass(block)
	batch := p.store.db.NewBatch()
	defer batch.Close()
	if err := errors.Join(batch.DeleteSized(key, uint32(len(p.sending)), nil), p.write(batch, deliveredSpace, mark)); err != nil {
		return true, err
	}
	if err := batch.Commit(p.store.durably); err != nil {
		return true, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.delivered = mark
	return true, nil
}
