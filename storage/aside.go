package storage

import (
	"errors"
	"fmt"
)

// ErrSetAside is how a deliverer gives a block up. DeliverNext then ends an epoch, whose
// one write removes the block and makes live the letter that now holds it. No task may
// have run since the last commit.
var ErrSetAside = errors.New("the block is set aside")

// AsideBlock is the Values of a RetryBlock letter. It is stored as
//
//	len(shape)[uvarint] shape, and then as in the outbox
type AsideBlock struct {
	Block
	// Shape names the target and the columns that the block was encoded for.
	Shape string
}

// Encode returns the block as a letter holds it.
func (b AsideBlock) Encode() []byte {
	return outboxEntry{Block: b.Block}.appendTo(appendBytes(nil, []byte(b.Shape)))
}

// Block returns the block of a RetryBlock letter. It shares the letter's bytes.
func (l *DeadLetter) Block() (AsideBlock, error) {
	r := reader{rest: l.Values}
	b := AsideBlock{Shape: string(r.bytes())}
	entry, err := parseOutboxEntry(r.rest)
	if b.Block = entry.Block; err != nil || entry.at != nil {
		return b, fmt.Errorf("%w: the block in dead letter %d", ErrCorrupt, l.Number)
	}
	return b, nil
}

// setAside takes the oldest block out of the outbox, and its rows out of the outbox's total.
func (p *Pipeline) setAside(key []byte, block Block) error {
	p.mu.Lock()
	mark := p.delivered
	mark.pass(block)
	rows := mark.Rows - p.delivered.Rows
	mark.Rows -= rows
	p.staged.Outbox.Rows -= rows
	p.staged.SetAside += rows
	err := errors.Join(p.ahead.Delete(key, nil), p.write(p.ahead, deliveredSpace, mark))
	if p.slot != nil {
		p.delivered = mark // or its commit would write the one before
	}
	p.mu.Unlock()
	if err != nil {
		return err
	}
	if err := p.Commit(nil); err != nil {
		return err
	}
	p.mu.Lock()
	p.delivered = mark
	p.mu.Unlock()
	return p.Sync()
}

// Requeue durably moves the block of a RetryBlock letter to the end of the outbox, under its
// old token. No task may have run since the last commit.
func (p *Pipeline) Requeue(letter DeadLetter) error {
	aside, err := letter.Block()
	if err != nil {
		return err
	}
	if err := p.AddBlock(aside.Block); err != nil {
		return err
	}
	p.RemoveDeadLetter(letter)
	p.mu.Lock()
	p.staged.SetAside -= uint64(aside.Rows)
	p.mu.Unlock()
	if err := p.Commit(nil); err != nil {
		return err
	}
	return p.Sync()
}
