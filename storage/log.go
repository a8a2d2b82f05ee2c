package storage

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2"
	"github.com/klauspost/compress/s2"
)

// Log stores the numbered blocks of an append-only log of rows. A block is one segment,
// or while it is still filling, one for each epoch. Rows are never rewritten: the flags
// that have changed are in small records beside the block.
type Log struct {
	task   *Task
	number uint8
	space  prefix
}

// Segment is a run of a block's rows. It is stored as
//
//	rows[uvarint] flags[1] for each row
//	each row's time[varint] less the last, and its size[uvarint]
//	an S2 block of the rows' bytes
//
// A block's record of flags is one byte for each row. Its lists of changes are their owner's.
type Segment struct {
	Block uint64
	// From is the position in the block of the first row. It is FirstList or more for a list
	// or a record of flags, whose bytes are in Flags and which has nothing else.
	From  int
	Flags []uint8
	Times []int64
	Sizes []int
	Data  []byte

	encoded []byte
}

// After a block's rows come its lists of changes, numbered from FirstList, and its record of flags.
const (
	FirstList = BlockRows
	Marks     = 1<<16 - 1
)

// IsList reports whether the segment is a list of changes.
func (s *Segment) IsList() bool { return FirstList <= s.From && s.From < Marks }

// maxSegmentBytes is far above any segment, and keeps a damaged size from being allocated.
const maxSegmentBytes = 1 << 30

var segments = sync.Pool{New: func() any { return new(Segment) }}

// Log returns one of the task's row logs.
func (t *Task) Log(number uint8) *Log {
	return &Log{task: t, number: number, space: t.space.with(logSpace, number)}
}

// Put adds a segment to the task's writes, in place of any that starts where it does.
// fill is given an empty one to append to, and returns its Data.
func (l *Log) Put(block uint64, from int, fill func(*Segment) []byte) {
	s := segments.Get().(*Segment)
	defer segments.Put(s)
	s.Flags, s.Times, s.Sizes = s.Flags[:0], s.Times[:0], s.Sizes[:0]
	data := fill(s)
	out := appendBytes(s.encoded[:0], s.Flags)
	var last int64
	for i, time := range s.Times {
		out, last = binary.AppendUvarint(binary.AppendVarint(out, time-last), uint64(s.Sizes[i])), time
	}
	out = slices.Grow(out, s2.MaxEncodedLen(len(data)))
	s.encoded = out[:len(out)+len(s2.Encode(out[len(out):cap(out)], data))]
	l.task.note(l.task.writes.Set(l.key(block, from), s.encoded, nil))
}

// PutMarks adds a block's record of flags to the task's writes.
func (l *Log) PutMarks(block uint64, flags []uint8) {
	l.task.note(l.task.writes.Set(l.key(block, Marks), flags, nil))
}

// PutList adds a block's nth list of changes to the task's writes.
func (l *Log) PutList(block uint64, n int, list []byte) {
	l.task.note(l.task.writes.Set(l.key(block, FirstList+n), list, nil))
}

// DeleteList removes it.
func (l *Log) DeleteList(block uint64, n int) {
	l.task.note(l.task.writes.Delete(l.key(block, FirstList+n), nil))
}

// Delete removes a segment of about the given size, or a record of flags.
func (l *Log) Delete(block uint64, from, size int) {
	l.task.note(l.task.writes.DeleteSized(l.key(block, from), uint32(size), nil))
}

// DeleteBlocks removes the blocks from first to end-1.
func (l *Log) DeleteBlocks(first, end uint64) {
	l.task.note(l.task.writes.DeleteRange(l.space.numbered(first), l.space.numbered(end), nil))
}

// Read visits in order the segments of the blocks from first to end-1. Each goes stale
// when visit returns.
func (l *Log) Read(first, end uint64, visit func(*Segment) error) error {
	iter, err := l.task.logReader()
	if err != nil {
		return err
	}
	s := segments.Get().(*Segment)
	defer segments.Put(s)
	for valid := iter.SeekGE(l.key(first, 0)); valid; valid = iter.Next() {
		key, ours := bytes.CutPrefix(iter.Key(), l.space)
		if ours && len(key) != 10 {
			return fmt.Errorf("%w: a key of a row log", ErrCorrupt)
		} else if !ours || binary.BigEndian.Uint64(key) >= end {
			return nil
		}
		value, err := l.task.store.valueOf(iter)
		if err != nil {
			return err
		}
		s.Block, s.From = binary.BigEndian.Uint64(key), int(binary.BigEndian.Uint16(key[8:]))
		if s.From >= FirstList {
			s.Flags = append(s.Flags[:0], value...)
		} else if !s.decode(value) {
			return fmt.Errorf("%w: block %d of a row log", ErrCorrupt, s.Block)
		}
		if err := visit(s); err != nil {
			return err
		}
	}
	return iter.Error()
}

// logReader returns an iterator that lasts until the next commit. Making one for each
// block would cost half as much again as the reading.
func (t *Task) logReader() (_ iterator, err error) {
	if t.reader.Iterator == nil {
		logs := t.space.with(logSpace)
		t.reader, err = t.store.db.NewIter(&pebble.IterOptions{LowerBound: logs, UpperBound: logs.end()})
		if err == nil {
			t.store.readers.Store(t, nil)
		}
	}
	return t.reader, err
}

// CloseReader lets go of the memtables that the task's logs have read from. A commit does that too.
func (t *Task) CloseReader() { t.note(t.closeReader()) }

func (t *Task) closeReader() error {
	reader := t.reader
	t.reader = iterator{}
	if reader.Iterator == nil {
		return nil
	}
	t.store.readers.Delete(t)
	return reader.Close()
}

func (l *Log) key(block uint64, from int) []byte {
	key := binary.BigEndian.AppendUint64(append(l.task.key[:0], l.space...), block)
	l.task.key = binary.BigEndian.AppendUint16(key, uint16(from))
	return l.task.key
}

func (s *Segment) decode(encoded []byte) (ok bool) {
	r := reader{rest: encoded}
	s.Flags, s.Times, s.Sizes = append(s.Flags[:0], r.bytes()...), s.Times[:0], s.Sizes[:0]
	var time int64
	total := 0
	for range s.Flags {
		time += r.varint()
		size := int(min(r.uvarint(), maxSegmentBytes))
		s.Times, s.Sizes, total = append(s.Times, time), append(s.Sizes, size), total+size
	}
	size, err := s2.DecodedLen(r.rest)
	if r.failed || err != nil || size != total || size >= maxSegmentBytes {
		return false
	}
	s.Data, err = s2.Decode(s.Data[:cap(s.Data)], r.rest)
	return err == nil
}
