package storage

import (
	"encoding/binary"
	"fmt"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

// DeadLetter is a record or row that was set aside. It is stored as
//
//	retry[1] time index partition offset event stamp order    each a varint; time is in Unix ms
//	source reason file record key headers row values
//	output[uvarint] flow                                      left out where all from here on are zero
//	topic partition[varint]                                   left out where there is no topic
//
// where flow, topic and each of the second line is its length+1[uvarint] and its bytes, or 0 for none,
// and retry has shrunkFlag added for a letter that is shrunk.
type DeadLetter struct {
	// Number is the letter's place among its pipeline's. AddDeadLetter gives it.
	Number uint64
	Retry  Retry
	Time   time.Time
	Reason string

	// Source has the name that it had then, and SourceIndex is its id in the plan.
	Source      string
	SourceIndex int
	File        string
	Partition   int32
	Offset      int64
	// Topic and TopicPartition say what Partition stands for, where the source has several topics.
	Topic          string
	TopicPartition int32
	// Event is the row's place in a record that has several, from 1, or 0 where the
	// letter is of the whole record.
	Event int
	// Output is the id of the output whose target refused the letter, and Flow names the flow
	// that brought its row there. A retry goes to that output alone.
	Output uint16
	Flow   string

	// Record is the value as it was read, with the rest of the record beside it. A row
	// that fails after a join or a deduplication no longer has one.
	Record, Key, Headers []byte
	// Stamp is the record's timestamp, and Order what placed it among a table's records.
	Stamp, Order int64
	// Row has such a row's values as JSON, for people, and Values the number of their
	// layout and then each, as AppendValue has them, for a retry.
	Row, Values []byte
	// Shrunk is set once the letter has given up all of these, so that only its source has the record.
	Shrunk bool

	// size is what the letter counts towards the limit.
	size int
}

// OwnPartition is the record's partition as its topic numbers it.
func (l *DeadLetter) OwnPartition() int32 {
	if l.Topic != "" {
		return l.TopicPartition
	}
	return l.Partition
}

const shrunkFlag = 1 << 6

// Retry says how a letter can be tried again. The numbers are stored.
type Retry uint8

const (
	// NoRetry is for what would fail in the same way, such as a late row.
	NoRetry Retry = iota
	// RetryRecord decodes the record again.
	RetryRecord
	// RetryResult offers Values to the target again.
	RetryResult
	// RetryBlock sends the AsideBlock in Values again.
	RetryBlock
)

// letterMark is where a pipeline's letters stand. It is stored as five uint64s,
// little-endian.
type letterMark struct {
	// No letter has a number under First, and Next is that of the next.
	First, Next uint64
	// Count is of the letters kept, and Bytes of those that are not shrunk. Dropped
	// counts those that the size limit took.
	Count, Bytes, Dropped uint64
}

// maxAheadBytes bounds the dead letters that wait in memory.
const maxAheadBytes = 1 << 20

func (l *DeadLetter) encode() []byte {
	value := []byte{byte(l.Retry)}
	if l.Shrunk {
		value[0] |= shrunkFlag
	}
	for _, n := range [...]int64{l.Time.UnixMilli(), int64(l.SourceIndex), int64(l.Partition), l.Offset, int64(l.Event), l.Stamp, l.Order} {
		value = binary.AppendVarint(value, n)
	}
	for _, part := range [...][]byte{
		[]byte(l.Source), []byte(l.Reason), []byte(l.File),
		l.Record, l.Key, l.Headers, l.Row, l.Values,
	} {
		value = appendOptional(value, part)
	}
	if l.Output != 0 || l.Flow != "" || l.Topic != "" {
		value = appendOptional(binary.AppendUvarint(value, uint64(l.Output)), []byte(l.Flow))
	}
	if l.Topic != "" {
		value = binary.AppendVarint(appendOptional(value, []byte(l.Topic)), int64(l.TopicPartition))
	}
	return value
}

// AddDeadLetter writes a letter ahead of the next commit.
func (p *Pipeline) AddDeadLetter(letter DeadLetter) error {
	value := letter.encode()
	p.mu.Lock()
	defer p.mu.Unlock()
	mark := &p.staged.Letters
	if err := p.ahead.Set(p.space.with(deadLetterSpace).numbered(mark.Next), value, nil); err != nil {
		return err
	}
	mark.Next, mark.Count, mark.Bytes = mark.Next+1, mark.Count+1, mark.Bytes+uint64(len(value))
	if p.ahead.Len() < maxAheadBytes {
		return nil
	}
	return p.applyAhead()
}

func decodeLetter(number, value []byte) (DeadLetter, error) {
	r := reader{rest: value}
	letter := DeadLetter{
		Retry: Retry(r.uvarint()), Time: time.UnixMilli(r.varint()).UTC(),
		SourceIndex: int(r.varint()), Partition: int32(r.varint()), Offset: r.varint(), Event: int(r.varint()), Stamp: r.varint(), Order: r.varint(),
		Source: string(r.optional()), Reason: string(r.optional()), File: string(r.optional()),
		Record: r.optional(), Key: r.optional(), Headers: r.optional(), Row: r.optional(), Values: r.optional(),
		size: len(value),
	}
	if len(r.rest) > 0 {
		letter.Output, letter.Flow = uint16(r.uvarint()), string(r.optional())
	}
	if len(r.rest) > 0 {
		letter.Topic, letter.TopicPartition = string(r.optional()), int32(r.varint())
	}
	if r.finish() != nil || len(number) != 8 {
		return letter, fmt.Errorf("%w: a dead letter", ErrCorrupt)
	}
	letter.Number = binary.BigEndian.Uint64(number)
	if letter.Retry&shrunkFlag != 0 {
		letter.Retry, letter.Shrunk, letter.size = letter.Retry&^shrunkFlag, true, 0
	}
	return letter, nil
}

// RemoveDeadLetter has the next commit remove a letter that was read back.
func (p *Pipeline) RemoveDeadLetter(letter DeadLetter) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.removedLetters = append(p.removedLetters, letter.Number)
	p.staged.Letters.Count--
	p.staged.Letters.Bytes -= uint64(letter.size)
}

// PurgeDeadLetters has the next commit remove every letter. The epoch may have added none.
func (p *Pipeline) PurgeDeadLetters() (purged int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	mark := &p.staged.Letters
	purged, mark.First, mark.Count, mark.Bytes = int64(mark.Count), mark.Next, 0, 0
	return purged
}

// LimitDeadLetters has the next commit drop the oldest letters, once they pass a size,
// until they take nine tenths of it. The epoch may have removed none.
func (p *Pipeline) LimitDeadLetters(maxBytes int64) (dropped int64, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	mark := &p.staged.Letters
	if mark.Bytes <= uint64(maxBytes) || len(p.removedLetters) > 0 {
		return 0, nil
	}
	if err := p.applyAhead(); err != nil {
		return 0, err
	}
	err = Letters{p.store, p.space.with(deadLetterSpace), *mark}.From(0, func(letter DeadLetter) error {
		if mark.Bytes <= uint64(maxBytes)/10*9 {
			return ErrStopScan
		}
		mark.First, mark.Count, mark.Bytes = letter.Number+1, mark.Count-1, mark.Bytes-uint64(letter.size)
		dropped++
		return nil
	})
	mark.Dropped += uint64(dropped)
	return dropped, err
}

// deleteLetters adds the epoch's removals to its commit. They cannot go ahead of it.
func (p *Pipeline) deleteLetters() error {
	space := p.space.with(deadLetterSpace)
	for _, number := range p.removedLetters {
		if err := p.ahead.Delete(space.numbered(number), nil); err != nil {
			return err
		}
	}
	p.removedLetters = p.removedLetters[:0]
	if from, to := p.committed.Letters.First, p.staged.Letters.First; from < to {
		return p.ahead.DeleteRange(space.numbered(from), space.numbered(to), nil)
	}
	return nil
}

// Letters reads a pipeline's dead letters as of one commit. A letter's bytes go stale
// when its visitor returns, and a visitor may return ErrStopScan.
type Letters struct {
	store *Store
	space prefix
	mark  letterMark
}

// Letters returns those of the last commit.
func (p *Pipeline) Letters() Letters {
	p.mu.Lock()
	defer p.mu.Unlock()
	return Letters{p.store, p.space.with(deadLetterSpace), p.committed.Letters}
}

// Letters returns those of a pipeline that may be open meanwhile.
func (s *Store) Letters(name string) (Letters, error) {
	space, h, err := s.headOf(name)
	return Letters{s, space.with(deadLetterSpace), h.Letters}, err
}

// Count is the number of letters kept.
func (l Letters) Count() int64 { return int64(l.mark.Count) }

// Total is the number of letters that there have ever been.
func (l Letters) Total() int64 { return int64(l.mark.Next) }

// Dropped is the number of letters that the size limit has taken.
func (l Letters) Dropped() int64 { return int64(l.mark.Dropped) }

// Before leaves out the letters from a number on, for a visit.
func (l Letters) Before(number uint64) Letters {
	l.mark.Next = min(l.mark.Next, number)
	return l
}

// From visits the letters from a number on, the oldest first.
func (l Letters) From(number uint64, visit func(DeadLetter) error) error {
	return l.walk(max(number, l.mark.First), false, visit)
}

// Newest visits the letters, the newest first.
func (l Letters) Newest(visit func(DeadLetter) error) error { return l.walk(l.mark.First, true, visit) }

func (l Letters) walk(from uint64, backward bool, visit func(DeadLetter) error) error {
	if from >= l.mark.Next {
		return nil
	}
	bounds := pebble.IterOptions{LowerBound: l.space.numbered(from), UpperBound: l.space.numbered(l.mark.Next)}
	return l.store.walk(&bounds, backward, func(key, value []byte) error {
		letter, err := decodeLetter(key[len(l.space):], value)
		if err != nil {
			return err
		}
		return visit(letter)
	})
}
