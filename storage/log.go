package storage

import (
	"encoding/binary"
	"fmt"
	"slices"
	"sync"

	"github.com/klauspost/compress/s2"

	"braid/column"
)

// Log stores an append-only log of rows as segments, and drops it from the front.
// Rows have rising ids, and are never rewritten: a later segment marks the flags
// that have changed.
type Log struct {
	task  *Task
	space prefix
	// extents describes the stored segments, the last of which has number next-1.
	extents []extent
	next    uint64
}

type extent struct {
	end  uint64 // the id after the segment's rows, and above all that it marks
	size uint32
}

// Segment is what one epoch adds to a log, or a part of that. It is stored as an
// S2 block of
//
//	first[uvarint] rows[uvarint]
//	flags[1] for each row
//	if there are rows, the times and then each column, as appendColumn has them
//	count[uvarint] of marks, then each one's id[varint] less the last, and flags[1]
type Segment struct {
	// First is the id of the first row. A segment with no rows still has one.
	First uint64
	// The segment's rows are those of Rows from From on. There is one of Times
	// and Flags for each.
	Rows  *column.Batch
	From  int
	Times []int64
	Flags []uint8
	Marks []Mark
}

// Mark gives new flags to a row of an earlier segment.
type Mark struct {
	Row   uint64
	Flags uint8
}

var timesType = column.Of(column.Int64)

// Log returns one of the task's row logs. Replay it before any other use.
func (t *Task) Log(number uint8) *Log {
	return &Log{task: t, space: t.space.with(logSpace, number)}
}

type segmentBuffers struct{ plain, packed []byte }

var segmentPool = sync.Pool{New: func() any { return new(segmentBuffers) }}

// Append adds a segment to the task's writes.
func (l *Log) Append(segment Segment) {
	buffers := segmentPool.Get().(*segmentBuffers)
	defer segmentPool.Put(buffers)
	buffers.plain = segment.appendTo(buffers.plain[:0])
	buffers.packed = s2.Encode(buffers.packed[:cap(buffers.packed)], buffers.plain)
	l.task.note(l.task.writes.Set(l.key(l.next), buffers.packed, nil))
	l.extents = append(l.extents, extent{end: segment.end(), size: uint32(len(buffers.packed))})
	l.next++
}

// Trim deletes the segments that concern only rows before front.
func (l *Log) Trim(front uint64) {
	dead := 0
	for ; dead < len(l.extents) && l.extents[dead].end <= front; dead++ {
		number := l.next - uint64(len(l.extents)-dead)
		l.task.note(l.task.writes.DeleteSized(l.key(number), l.extents[dead].size, nil))
	}
	l.extents = slices.Delete(l.extents, 0, dead)
}

// Replay visits the stored segments in order. Each goes stale when visit returns.
func (l *Log) Replay(types []column.Type, visit func(Segment) error) error {
	segment := Segment{Rows: column.NewBatch(types)}
	var plain []byte
	return l.task.store.scan(l.space, nil, func(number, packed []byte) (err error) {
		if len(number) != 8 || len(l.extents) > 0 && binary.BigEndian.Uint64(number) != l.next {
			return fmt.Errorf("%w: a row log lacks segment %d", ErrCorrupt, l.next)
		}
		l.next = binary.BigEndian.Uint64(number)
		if plain, err = s2.Decode(plain[:cap(plain)], packed); err != nil || segment.decode(plain) != nil {
			return fmt.Errorf("%w: segment %d of a row log", ErrCorrupt, l.next)
		}
		l.extents = append(l.extents, extent{end: segment.end(), size: uint32(len(packed))})
		l.next++
		return visit(segment)
	})
}

func (l *Log) key(number uint64) []byte {
	l.task.key = binary.BigEndian.AppendUint64(append(l.task.key[:0], l.space...), number)
	return l.task.key
}

func (s *Segment) end() uint64 { return s.First + uint64(len(s.Flags)) }

func (s *Segment) appendTo(dst []byte) []byte {
	rows := len(s.Flags)
	dst = appendBytes(binary.AppendUvarint(dst, s.First), s.Flags)
	if rows > 0 {
		dst = appendColumn(dst, &column.Vector{Type: timesType, Words: s.Times}, 0, rows)
		for _, v := range s.Rows.Columns {
			dst = appendColumn(dst, v, s.From, s.From+rows)
		}
	}
	dst = binary.AppendUvarint(dst, uint64(len(s.Marks)))
	var last uint64
	for _, mark := range s.Marks {
		dst, last = append(binary.AppendVarint(dst, int64(mark.Row-last)), mark.Flags), mark.Row
	}
	return dst
}

func (s *Segment) decode(plain []byte) error {
	r := reader{rest: plain}
	s.First, s.Flags = r.uvarint(), r.bytes()
	s.Rows.Reset()
	s.Rows.Rows = len(s.Flags)
	times := column.Vector{Type: timesType, Words: s.Times[:0]}
	if s.Rows.Rows > 0 {
		r.column(&times, s.Rows.Rows)
		for _, v := range s.Rows.Columns {
			r.column(v, s.Rows.Rows)
		}
	}
	s.Times, s.Marks = times.Words, s.Marks[:0]
	var row uint64
	for range r.count() {
		row += uint64(r.varint())
		if flags := r.take(1); flags != nil {
			s.Marks = append(s.Marks, Mark{Row: row, Flags: flags[0]})
		}
	}
	return r.finish()
}
