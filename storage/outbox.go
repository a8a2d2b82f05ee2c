package storage

import (
	"encoding/binary"
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

// Block is a sealed run of result rows, waiting to be delivered.
type Block struct {
	Token string
	Rows  int
	Data  []byte
	// Letters is set for a block of copies of dead letters, which has its own target.
	Letters bool
	// MaybeWritten is set once the block has been set aside with some rows perhaps in the target.
	MaybeWritten bool
	// InDoubt is set by DeliverNext for the one block that an earlier run may have sent.
	InDoubt bool
	// Number is set by DeliverNext to the block's place in the outbox.
	Number uint64
}

// outboxEntry is a block as Pebble has it. It ends in the data, or in the data's place
// in the spool:
//
//	flags[1] rows[uvarint] len(token)[uvarint] token data
type outboxEntry struct {
	Block
	at *spooled // or nil
}

const (
	lettersFlag = 1 << iota
	spooledFlag
	maybeWrittenFlag
)

func (e outboxEntry) appendTo(dst []byte) []byte {
	flags, data := byte(0), e.Data
	if e.Letters {
		flags |= lettersFlag
	}
	if e.MaybeWritten {
		flags |= maybeWrittenFlag
	}
	if e.at != nil {
		flags, data = flags|spooledFlag, e.at.appendTo(nil)
	}
	return append(appendBytes(binary.AppendUvarint(append(dst, flags), uint64(e.Rows)), []byte(e.Token)), data...)
}

func parseOutboxEntry(value []byte) (outboxEntry, error) {
	r := reader{rest: value}
	flags := r.uvarint()
	e := outboxEntry{Block: Block{Letters: flags&lettersFlag != 0, Rows: int(r.uvarint()), Token: string(r.bytes())}}
	e.MaybeWritten = flags&maybeWrittenFlag != 0
	if flags&spooledFlag != 0 {
		e.at = new(r.spooled())
	} else {
		e.Data = r.take(uint64(len(r.rest)))
	}
	return e, r.finish()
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
	DeliveredRows, SetAsideRows              int64
	PendingBlocks, PendingRows, PendingBytes int64
}

// Add takes in another outbox's counts.
func (s *OutboxStats) Add(other OutboxStats) {
	s.DeliveredRows, s.SetAsideRows = s.DeliveredRows+other.DeliveredRows, s.SetAsideRows+other.SetAsideRows
	s.PendingBlocks, s.PendingRows, s.PendingBytes = s.PendingBlocks+other.PendingBlocks, s.PendingRows+other.PendingRows, s.PendingBytes+other.PendingBytes
}

// Outbox returns the outbox's counts.
func (p *Pipeline) Outbox() OutboxStats {
	p.mu.Lock()
	defer p.mu.Unlock()
	sealed, sent := p.committed.Outbox, p.delivered
	return OutboxStats{
		DeliveredRows: int64(sent.Rows),
		SetAsideRows:  int64(p.committed.SetAside),
		PendingBlocks: int64(sealed.Blocks - sent.Blocks),
		PendingRows:   int64(sealed.Rows - sent.Rows),
		PendingBytes:  int64(sealed.Bytes - sent.Bytes),
	}
}

// AddBlock writes a block ahead of the next commit.
func (p *Pipeline) AddBlock(block Block) error {
	entry := outboxEntry{Block: block}
	if len(block.Data) >= minSpoolBytes && p.slot == nil {
		at, err := p.spool.write(block.Data)
		if err != nil {
			return fmt.Errorf("writing to the outbox: %w", err)
		}
		entry.at = &at
	}
	value := entry.appendTo(nil)
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.ahead.Set(p.space.with(outboxSpace).numbered(p.staged.Outbox.Blocks), value, nil); err != nil {
		return err
	}
	p.staged.Outbox.pass(block)
	return p.applyAhead()
}

// openOutbox follows the removal of what an unfinished epoch wrote ahead.
func (p *Pipeline) openOutbox() error {
	p.pastDoubt = min(p.delivered.Blocks+1, p.committed.Outbox.Blocks)
	var live []uint64
	err := p.store.scan(p.space.with(outboxSpace), prefix{}.numbered(p.delivered.Blocks), func(_, value []byte) error {
		entry, err := parseOutboxEntry(value)
		if entry.at != nil {
			live = append(live, entry.at.file)
		}
		return err
	})
	if err == nil {
		p.spool, err = p.store.openSpool(p.ID(), live)
	}
	return err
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
	value, _, err := p.store.get(nil, key)
	if err != nil {
		return false, err
	}
	entry, err := parseOutboxEntry(value)
	if err == nil && entry.at != nil {
		entry.Data, err = p.spool.read(p.sending.take(), *entry.at)
		defer p.sending.keep(entry.Data)
	}
	if err != nil {
		return false, fmt.Errorf("outbox block %d: %w", mark.Blocks, err)
	}
	entry.Number, entry.InDoubt = mark.Blocks, mark.Blocks < p.pastDoubt
	if err = deliver(entry.Block); errors.Is(err, ErrSetAside) {
		err = p.setAside(key, entry.Block)
	} else if err == nil {
		mark.pass(entry.Block)
		err = p.removeDelivered(key, len(value), mark)
	}
	if err == nil && entry.at != nil {
		err = p.spool.release(entry.at.file)
	}
	return true, err
}

func (p *Pipeline) removeDelivered(key []byte, size int, mark outboxMark) error {
	// A slot leaves that to its next commit.
	if p.slot == nil {
		batch := p.store.db.NewBatch()
		defer batch.Close()
		if err := errors.Join(batch.DeleteSized(key, uint32(size), nil), p.write(batch, deliveredSpace, mark)); err != nil {
			return err
		}
		if err := batch.Commit(p.store.durably); err != nil {
			return err
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.delivered = mark
	return nil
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
	if s.buffer.Store(&buffer); s.expiry == nil {
		s.expiry = time.AfterFunc(life, func() { s.take() })
	}
	s.expiry.Reset(life)
}
