package storage

import (
	"encoding/binary"
	"fmt"
	"time"
)

// DeadLetter is a record or row that was set aside. It is stored as
//
//	time[varint, Unix ms] partition[varint] offset[varint] source reason record row
//
// where each of the last four is its length[uvarint] and its bytes.
type DeadLetter struct {
	Time      time.Time
	Source    string
	Partition int32
	Offset    int64
	Reason    string
	// Record is the record as it was read. A row that fails after a join or a
	// deduplication no longer has one, and Row holds its values as JSON.
	Record, Row []byte
}

// maxAheadBytes bounds the dead letters that wait in memory.
const maxAheadBytes = 1 << 20

// AddDeadLetter writes a letter ahead of the next commit.
func (p *Pipeline) AddDeadLetter(letter DeadLetter) error {
	value := binary.AppendVarint(nil, letter.Time.UnixMilli())
	value = binary.AppendVarint(value, int64(letter.Partition))
	value = binary.AppendVarint(value, letter.Offset)
	for _, part := range [][]byte{[]byte(letter.Source), []byte(letter.Reason), letter.Record, letter.Row} {
		value = appendBytes(value, part)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.ahead.Set(p.space.with(deadLetterSpace).numbered(p.staged.DeadLetters), value, nil); err != nil {
		return err
	}
	p.staged.DeadLetters++
	if p.ahead.Len() < maxAheadBytes {
		return nil
	}
	return p.applyAhead()
}

// DeadLetterCount is the number of committed letters.
func (p *Pipeline) DeadLetterCount() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return int64(p.committed.DeadLetters)
}

// DeadLetters visits the last committed letters, up to a limit, oldest first. A
// letter's bytes go stale when visit returns.
func (p *Pipeline) DeadLetters(limit int64, visit func(DeadLetter) error) error {
	count := p.DeadLetterCount()
	left := min(count, limit)
	return p.store.scan(p.space.with(deadLetterSpace), prefix{}.numbered(uint64(count-left)), func(_, value []byte) error {
		if left--; left < 0 {
			return ErrStopScan
		}
		r := reader{rest: value}
		letter := DeadLetter{
			Time: time.UnixMilli(r.varint()).UTC(), Partition: int32(r.varint()), Offset: r.varint(),
			Source: string(r.bytes()), Reason: string(r.bytes()), Record: r.bytes(), Row: r.bytes(),
		}
		if err := r.finish(); err != nil {
			return fmt.Errorf("%w: a dead letter", err)
		}
		return visit(letter)
	})
}
