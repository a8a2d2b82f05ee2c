package kafka

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"time"
	"unsafe"

	"github.com/twmb/franz-go/pkg/kgo"

	"braid/connectors"
)

const (
	// maxBatchBytes is the most that one batch may expand to.
	maxBatchBytes = 128 << 20
	// shrinkDelay is how long a decoder keeps memory that it makes little use of.
	shrinkDelay = 10 * time.Second

	recordSize = int(unsafe.Sizeof(connectors.Record{}))
)

var errMalformed = errors.New("a record batch is malformed")

// A decoder turns batches into records, in memory that it reuses after reset.
//
// It stands in for kgo.ProcessFetchPartition, which allocates for each batch
// and for each record with headers. BenchmarkDecode compares the two.
type decoder struct {
	codecs  kgo.Decompressor
	records []connectors.Record
	size    int // of the records and the bytes behind them

	headers *headerWriter  // or nil, to leave them out
	framing *framingReader // or nil, where no header bears on reading the record
	endTime time.Time      // or zero
	step    int            // the size at which a Poll stops

	// The arena holds expanded batches. It grows with demand, so a quiet source
	// keeps a small one.
	arena    []byte
	expanded int // bytes since reset, whether or not they fitted the arena

	// The decoder's peak size since the last shrink, and when it last needed much of its memory.
	peak     int
	neededAt time.Time
}

// options makes a client's decompressor fit to be d.codecs.
func (d *decoder) options() []kgo.Opt {
	return []kgo.Opt{kgo.WithPools(d), kgo.MaxDecompressBatchBytes(maxBatchBytes)}
}

// GetDecompressBytes implements kgo.PoolDecompressBytes with the arena's free end.
func (d *decoder) GetDecompressBytes([]byte, kgo.CompressionCodecType) []byte { return d.free() }

// PutDecompressBytes has nothing to do, since reset takes back the whole arena.
func (d *decoder) PutDecompressBytes([]byte) {}

func (d *decoder) free() []byte { return d.arena[len(d.arena):cap(d.arena)] }

// maxArenaBytes leaves room for the batch that takes a Poll past its step.
func (d *decoder) maxArenaBytes() int { return d.step + d.step/2 }

func (d *decoder) reset() {
	if want := min(d.expanded+d.expanded/8, d.maxArenaBytes()); want > cap(d.arena) {
		d.arena = make([]byte, 0, min(2*want, d.maxArenaBytes()))
	}
	clear(d.records) // they would keep fetch replies alive
	d.peak = max(d.peak, d.size)
	d.records, d.arena, d.size, d.expanded = d.records[:0], d.arena[:0], 0, 0
	if d.headers != nil {
		d.headers.text = d.headers.text[:0]
	}
	if d.framing != nil {
		d.framing.reset()
	}
}

// shrink follows reset, and lets go of the memory that a backlog left behind.
func (d *decoder) shrink(now time.Time) {
	if d.peak >= (cap(d.arena)+cap(d.records)*recordSize)/8 {
		d.neededAt = now
	} else if now.Sub(d.neededAt) >= shrinkDelay {
		d.arena, d.records = nil, nil
		if d.headers != nil {
			d.headers.text = nil
		}
		if d.framing != nil {
			d.framing.framed = nil
		}
	}
	d.peak = 0
}

// cut drops the first record of endTime or later, looking from index i on, and all
// that follow it. It returns that record's offset.
func (d *decoder) cut(i int) (offset int64, found bool) {
	if d.endTime.IsZero() {
		return 0, false
	}
	end := firstStampFrom(d.endTime)
	n := slices.IndexFunc(d.records[i:], func(r connectors.Record) bool { return r.Time >= end })
	if n < 0 {
		return 0, false
	}
	offset = d.records[i+n].Offset
	d.records = slices.Delete(d.records, i+n, len(d.records))
	return offset, true
}

// decode checks a batch and, if it is committed, appends its records with
// offsets from from to to-1. On an error it appends none.
func (d *decoder) decode(b batch, committed bool, from, to int64) error {
	d.size += batchHeaderSize
	if !b.intact() {
		return errors.New("a record batch fails its checksum")
	}
	if !committed || b.count() == 0 {
		return nil
	}
	data, err := d.expand(b)
	if errors.Is(err, kgo.ErrMaxDecompress) {
		return fmt.Errorf("a record batch expands to more than %d MiB; have its producer send smaller batches", maxBatchBytes>>20)
	} else if err != nil {
		return fmt.Errorf("a record batch cannot be decompressed: %w", err)
	}
	records, ok := d.appendRecords(d.records, b, data, from, to)
	if !ok {
		return errMalformed
	}
	d.size += len(data) + (len(records)-len(d.records))*recordSize
	d.records = records
	return nil
}

func (d *decoder) expand(b batch) (data []byte, err error) {
	if b.codec() == kgo.CodecNone {
		return b.payload(), nil
	}
	free, done := d.free(), false
	if b.codec() == kgo.CodecLz4 {
		data, done = expandLZ4(free, b.payload())
	}
	if !done {
		data, err = d.codecs.Decompress(b.payload(), b.codec())
		if err != nil {
			return nil, err
		}
	}
	if unsafe.SliceData(data) == unsafe.SliceData(free) {
		d.arena = d.arena[:len(d.arena)+len(data)]
	}
	d.expanded += len(data)
	return data, nil
}

// appendRecords reads the records of b from its expanded payload. Each is:
//
//	length, attributes (1 byte), timestamp delta, offset delta,
//	key length, key, value length, value, headers
//
// The numbers are zigzag varints, and a length of -1 means null.
func (d *decoder) appendRecords(dst []connectors.Record, b batch, data []byte, from, to int64) (_ []connectors.Record, ok bool) {
	baseOffset, baseTime, stamped := b.baseOffset(), b.baseTimestamp(), b.has(logAppendTimeFlag)
	rest := reader{data: data}
	for range b.count() {
		// Filling the record in place is quicker than appending a copy.
		dst = slices.Grow(dst, 1)[:len(dst)+1]
		r, size := &dst[len(dst)-1], 0
		if d.headers == nil {
			size = readSmallRecord(r, data[rest.at:], d.framing != nil)
		}
		rest.at += size
		if size == 0 && !d.readRecord(r, &rest) {
			return nil, false
		}
		r.Time += baseTime
		if stamped {
			r.Time = b.maxTimestamp()
		}
		r.Time, r.Offset = max(r.Time, connectors.NoTime), r.Offset+baseOffset
		if r.Offset < from || r.Offset >= to {
			*r, dst = connectors.Record{}, dst[:len(dst)-1]
		}
	}
	return dst, rest.at == len(data)
}

// readRecord takes one record from rest, and leaves its time and offset as deltas.
func (d *decoder) readRecord(into *connectors.Record, rest *reader) (ok bool) {
	r := reader{data: rest.bytes(), at: 1}
	into.Time, into.Offset, into.Key, into.Value = r.varint(), r.varint(), r.bytes(), r.bytes()
	if d.framing != nil {
		d.size += d.framing.read(into, r)
	}
	if d.headers != nil {
		into.Headers = d.headers.object(&r)
		d.size += len(into.Headers)
	}
	return !r.bad
}

// readSmallRecord is readRecord for the usual record, whose numbers take two bytes at most
// and whose headers are not wanted or, if bare is set, not there. It returns the record's
// size, or zero for another.
func readSmallRecord(into *connectors.Record, data []byte, bare bool) int {
	size, i := smallVarint(data, 0)
	end := i + size
	stamp, i := smallVarint(data, i+1)
	offset, i := smallVarint(data, i)
	keySize, keyAt := smallVarint(data, i)
	valueSize, valueAt := smallVarint(data, keyAt+max(keySize, 0))
	if valueSize < 0 || valueAt+valueSize > end || end > len(data) || bare && valueAt+valueSize+1 < end {
		return 0
	}
	into.Time, into.Offset, into.Key = int64(stamp), int64(offset), nil
	if keySize >= 0 {
		into.Key = slices.Clip(data[keyAt : keyAt+keySize])
	}
	into.Value = slices.Clip(data[valueAt : valueAt+valueSize])
	return end
}

// smallVarint returns the number at data[i] and the index after it. If there is no such
// number of one or two bytes, that index is past the end, as are any that follow from it.
func smallVarint(data []byte, i int) (n, next int) {
	if uint(i) >= uint(len(data)) || uint(i+1) >= uint(len(data)) {
		return 0, len(data) + 1
	}
	n = int(data[i])
	if n >= 0x80 {
		i++
		if data[i] >= 0x80 {
			return 0, len(data) + 1
		}
		n += int(data[i])<<7 - 0x80
	}
	return n>>1 ^ -(n & 1), i + 1
}

// A reader takes fields from data, and sets bad if one is not there.
type reader struct {
	data []byte
	at   int
	bad  bool
}

func (r *reader) varint() int64 {
	var u uint64
	for shift := 0; r.at < len(r.data) && shift < 7*binary.MaxVarintLen64; shift += 7 {
		c := r.data[r.at]
		r.at++
		u |= uint64(c&0x7f) << (shift & 63)
		if c < 0x80 {
			return int64(u>>1) ^ -int64(u&1)
		}
	}
	r.bad = true
	return 0
}

func (r *reader) bytes() []byte {
	n := r.varint()
	if n < 0 {
		return nil
	}
	if n > int64(len(r.data)-r.at) {
		r.bad = true
		return nil
	}
	start := r.at
	r.at += int(n)
	return r.data[start:r.at:r.at]
}
