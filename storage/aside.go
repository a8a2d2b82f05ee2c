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
	b.Block = entry.Block
	if err != nil || entry.at != nil {
		return b, fmt.Errorf("%w: the block in dead letter %d", ErrCorrupt, l.Number)
	}
	return b, nil
}

// outboxStep is a change to the front of a queue that goes with other writes.
type outboxStep struct {
	// keys are deleted, passed is added to what has been delivered, and setAside
	// counts the rows that leave the outbox's total instead.
	keys     [][]byte
	passed   outboxMark
	setAside uint64
	// rewritten has blocks that take the places of others.
	rewritten []rewrittenBlock
}

type rewrittenBlock struct {
	key, entry []byte
	block      Block
}

// commitStep durably ends an epoch with a step.
func (q *Queue) commitStep(step outboxStep) error {
	p := q.pipeline
	p.mu.Lock()
	mark := outboxMark{q.delivered.Blocks + step.passed.Blocks, q.delivered.Rows + step.passed.Rows, q.delivered.Bytes + step.passed.Bytes}
	q.staged.Sealed.Rows -= step.setAside
	q.staged.SetAside += step.setAside
	err := writeFixed(p.ahead, q.space.with(deliveredSpace), mark)
	for _, key := range step.keys {
		err = errors.Join(err, p.ahead.Delete(key, nil))
	}
	for _, w := range step.rewritten {
		err = errors.Join(err, p.setBlock(w.key, w.entry, w.block))
	}
	if p.slot != nil {
		q.delivered = mark // or its commit would write the one before
	}
	p.mu.Unlock()
	if err != nil {
		return err
	}
	if err := p.Commit(nil); err != nil {
		return err
	}
	p.mu.Lock()
	q.delivered = mark
	p.mu.Unlock()
	return p.Sync()
}

// Requeue durably moves the block of a RetryBlock letter to the end of the queue, under its
// old token. It may have come from another queue. No task may have run since the last commit.
func (q *Queue) Requeue(letter DeadLetter) error {
	p := q.pipeline
	aside, err := letter.Block()
	if err != nil {
		return err
	}
	from := p.Queue(aside.Queue)
	aside.Queue = q.id
	if err := p.AddBlock(aside.Block); err != nil {
		return err
	}
	p.RemoveDeadLetter(letter)
	p.mu.Lock()
	from.staged.SetAside -= uint64(aside.Rows)
	p.mu.Unlock()
	if err := p.Commit(nil); err != nil {
		return err
	}
	return p.Sync()
}
