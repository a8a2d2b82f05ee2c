package kafka

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A batch is one record batch in Kafka's format 2. Its header, big-endian:
//
//	 0 base offset   int64     21 attributes        int16     43 producer id    int64
//	 8 length        int32     23 last offset delta int32     51 producer epoch int16
//	12 leader epoch  int32     27 base timestamp    int64     53 base sequence  int32
//	16 format        int8      35 max timestamp     int64     57 record count   int32
//	17 CRC-32C       uint32
//
// The length counts the bytes after itself, and the CRC covers those after itself.
type batch []byte

const (
	batchPrefixSize = 17 // the part that older formats share
	batchHeaderSize = 61

	codecMask         = 0b111
	logAppendTimeFlag = 1 << 3
	transactionalFlag = 1 << 4
	controlFlag       = 1 << 5
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func (b batch) int32At(i int) int32 { return int32(binary.BigEndian.Uint32(b[i:])) }
func (b batch) int64At(i int) int64 { return int64(binary.BigEndian.Uint64(b[i:])) }

func (b batch) baseOffset() int64    { return b.int64At(0) }
func (b batch) size() int            { return 12 + int(b.int32At(8)) }
func (b batch) leaderEpoch() int32   { return b.int32At(12) }
func (b batch) format() byte         { return b[16] }
func (b batch) has(flag byte) bool   { return b[22]&flag != 0 }
func (b batch) endOffset() int64     { return b.baseOffset() + int64(b.int32At(23)) + 1 }
func (b batch) baseTimestamp() int64 { return b.int64At(27) }
func (b batch) maxTimestamp() int64  { return b.int64At(35) }
func (b batch) producer() int64      { return b.int64At(43) }
func (b batch) count() int           { return int(b.int32At(57)) }
func (b batch) payload() []byte      { return b[batchHeaderSize:] }

func (b batch) codec() kgo.CompressionCodecType { return kgo.CompressionCodecType(b[22] & codecMask) }

func (b batch) intact() bool { return uint32(b.int32At(17)) == crc32.Checksum(b[21:], castagnoli) }

// wholeBatches returns the complete batches that data begins with, and the last
// of them. A broker cuts its reply at a byte limit, so the rest is fetched again.
func wholeBatches(data []byte) (whole []byte, last batch, err error) {
	n := 0
	for len(data)-n >= batchPrefixSize {
		b := batch(data[n:])
		if b.format() != 2 {
			return data[:n], last, fmt.Errorf("its records are in message format %d, and braid reads format 2 (Kafka 0.11 and later); copy them to a new topic", b.format())
		}
		if b.size() < batchHeaderSize {
			return data[:n], last, errors.New("a record batch has an impossible length")
		}
		if b.size() > len(b) {
			break
		}
		last = b[:b.size()]
		n += len(last)
	}
	return data[:n], last, nil
}

type abortedTransaction = kmsg.FetchResponseTopicPartitionAbortedTransaction

// A segment is one partition's share of a fetch reply.
type segment struct {
	batches  []byte               // whole ones, not yet popped
	aborted  []abortedTransaction // not yet reached, by first offset
	aborting map[int64]bool       // the producers now inside one of them
	reply    *reply
}

func newSegment(batches []byte, aborted []abortedTransaction, r *reply) segment {
	slices.SortFunc(aborted, func(a, b abortedTransaction) int { return cmp.Compare(a.FirstOffset, b.FirstOffset) })
	s := segment{batches: batches, aborted: aborted, reply: r}
	if len(aborted) > 0 {
		s.aborting = map[int64]bool{}
	}
	return s
}

// pop removes the first batch, and reports whether it holds committed records,
// as against a transaction's marker or records that were aborted.
func (s *segment) pop() (b batch, committed bool) {
	size := batch(s.batches).size()
	b, s.batches = s.batches[:size], s.batches[size:]
	for len(s.aborted) > 0 && s.aborted[0].FirstOffset < b.endOffset() {
		s.aborting[s.aborted[0].ProducerID] = true
		s.aborted = s.aborted[1:]
	}
	if b.has(controlFlag) {
		delete(s.aborting, b.producer())
		return b, false
	}
	return b, !b.has(transactionalFlag) || !s.aborting[b.producer()]
}
