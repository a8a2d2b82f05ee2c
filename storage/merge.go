package storage

import (
	"errors"
	"fmt"
)

// Merge durably puts fewer blocks in the place of some of the oldest, of which none has ever
// been sent. It ends an epoch, so no task may have run since the last commit. A crash finds
// either the old blocks or the new.
func (q *Queue) Merge(count int, merge func([]Block) []Block) error {
	p := q.pipeline
	oldest, _ := q.Blocks()
	entries, blocks := make([]outboxEntry, count), make([]Block, count)
	var step outboxStep
	for i := range entries {
		value, _, err := p.store.get(nil, q.blockKey(oldest+uint64(i)))
		if err == nil {
			entries[i], err = parseOutboxEntry(value)
		}
		blocks[i] = entries[i].Block
		if err == nil && entries[i].at != nil {
			blocks[i].Data, err = p.spool.read(nil, *entries[i].at)
		}
		if err != nil {
			return fmt.Errorf("outbox block %d: %w", oldest+uint64(i), err)
		}
		step.passed.Bytes += entries[i].size()
	}
	merged := merge(blocks)
	if len(merged) >= count {
		return nil
	}

	// The new blocks take the last of the old numbers, and the others count as delivered.
	step.passed.Blocks = uint64(count - len(merged))
	for i := range step.passed.Blocks {
		step.keys = append(step.keys, q.blockKey(oldest+i))
	}
	for i, block := range merged {
		block.Queue = q.id
		value, err := p.spoolBlock(block)
		if err != nil {
			return err
		}
		step.passed.Bytes -= uint64(len(block.Data))
		step.rewritten = append(step.rewritten, rewrittenBlock{q.blockKey(oldest + step.passed.Blocks + uint64(i)), value, block})
	}
	if err := q.commitStep(step); err != nil {
		return err
	}
	var err error
	for _, entry := range entries {
		err = errors.Join(err, p.releaseSpool(entry))
	}
	return err
}
