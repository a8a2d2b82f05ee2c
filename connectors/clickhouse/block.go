package clickhouse

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/ClickHouse/ch-go/compress"
	"github.com/go-faster/city"
)

// A block is stored in the outbox, and may be read by a later version of braid.
// Integers are little-endian, and a string is a uvarint length and its bytes.
//
//	block      | version (1) | sealed, Unix ms (8) | signature (string) | frame ... |
//	signature  for each column: | name (string) | declared type (string) | has a default (1) |
//	frame      | CityHash128 of the rest (16) | method (1) | size from method on (4) |
//	           | plain size (4) | payload |
//
// The frames are ClickHouse's own, and are the body of the INSERT as they stand.
// Their payloads, decompressed and joined, are one Native block of revision 0:
//
//	| columns (uvarint) | rows (uvarint) |
//	for each column: | name (string) | type (string) | 1 (8) for each JSON and 0 (8) for each Variant in the type | data |
//	data   | a byte a row, if Nullable | values |
//	       | where each row ends (8) | data of the elements, or of the keys and the values |  Array, Map
//	       | data of each element |  Tuple
//	       | alternative of each row (1) | data of each alternative |  Variant
const blockVersion = 1

const (
	checksumSize    = 16
	frameHeaderSize = checksumSize + 9
	framePlainSize  = 256 << 10

	// The server refuses a body whose frames differ in method, so even a chunk with no match is LZ4.
	methodLZ4 = 0x82
)

var errDamaged = errors.New("a stored ClickHouse block is damaged; restore the state folder, or reset the pipeline")

type storedBlock struct {
	// data is the whole block, of which the others are parts.
	data      []byte
	sealed    time.Time
	signature []byte
	frames    []byte
}

func appendHeader(dst []byte, sealed time.Time, signature []byte) []byte {
	dst = binary.LittleEndian.AppendUint64(append(dst, blockVersion), uint64(sealed.UnixMilli()))
	return appendString(dst, signature)
}

func parseBlock(data []byte) (*storedBlock, error) {
	if len(data) > 0 && data[0] != blockVersion {
		return nil, fmt.Errorf("a stored ClickHouse block has format %d, and this braid reads %d; run the version that wrote it", data[0], blockVersion)
	}
	r := reader{rest: data}
	r.take(1)
	b := &storedBlock{data: data, sealed: time.UnixMilli(r.word(8, true)), signature: r.string()}
	b.frames = r.rest
	if r.short || len(b.frames) == 0 {
		return nil, errDamaged
	}
	return b, nil
}

// decompress returns the Native block that frames hold.
func decompress(frames []byte) ([]byte, error) {
	block, err := io.ReadAll(compress.NewReader(bytes.NewReader(frames)))
	if !errors.Is(err, io.EOF) {
		return nil, errDamaged
	}
	return block, nil
}

// withOneMethod returns frames that are all LZ4. A block from a state of format 1 may also
// have uncompressed ones.
func withOneMethod(frames []byte) ([]byte, error) {
	for rest := frames; len(rest) > 0; {
		if len(rest) < frameHeaderSize {
			return nil, errDamaged
		}
		size := checksumSize + int(binary.LittleEndian.Uint32(rest[checksumSize+1:]))
		if size < frameHeaderSize || size > len(rest) {
			return nil, errDamaged
		}
		if rest[checksumSize] != methodLZ4 {
			plain, err := decompress(frames)
			return new(framer).append(nil, plain), err
		}
		rest = rest[size:]
	}
	return frames, nil
}

func signatureOf(targets []target) []byte {
	var out []byte
	for _, to := range targets {
		out = append(appendString(appendString(out, to.name), to.declared), 0)
		if to.hasDefault {
			out[len(out)-1] = 1
		}
	}
	return out
}

func appendString[Text string | []byte](dst []byte, text Text) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(text))), text...)
}

// framer compresses straight into the block, which ch-go's writer cannot.
type framer struct{ lz4 lz4Encoder }

// append adds one column's bytes as frames.
func (f *framer) append(dst, plain []byte) []byte {
	for chunk := range slices.Chunk(plain, framePlainSize) {
		start, room := len(dst), frameHeaderSize+lz4Room(len(chunk))
		dst = grown(dst, room)
		frame := dst[start : start+room]
		size := f.lz4.compress(frame[frameHeaderSize:], chunk)
		summed := frame[checksumSize : frameHeaderSize+size]
		summed[0] = methodLZ4
		binary.LittleEndian.PutUint32(summed[1:], uint32(len(summed)))
		binary.LittleEndian.PutUint32(summed[5:], uint32(len(chunk)))
		sum := city.CH128(summed)
		binary.LittleEndian.PutUint64(frame, sum.Low)
		binary.LittleEndian.PutUint64(frame[8:], sum.High)
		dst = dst[:start+frameHeaderSize+size]
	}
	return dst
}
