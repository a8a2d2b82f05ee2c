package kafka

import (
	"encoding/binary"

	"github.com/pierrec/lz4/v4"
)

// expandLZ4 expands the usual kind of LZ4 frame straight into dst. The streaming
// reader would go through buffers of up to 4 MiB, and verify checksums of bytes
// that the batch's CRC has covered. It gives up on a frame that is unusual,
// faulty or too large for dst, and leaves that to the general decompressor.
func expandLZ4(dst, frame []byte) (data []byte, ok bool) {
	const (
		magic      = 0x184D2204
		headerSize = 7 // magic, flags, block size, checksum

		plainFlags      = 0b0110_0000 // version 1, independent blocks
		contentSizeFlag = 0b0000_1000
		checksumFlag    = 0b0000_0100

		storedFlag = 1 << 31 // in a block's length: it is not compressed
	)
	if len(frame) < headerSize || binary.LittleEndian.Uint32(frame) != magic {
		return nil, false
	}
	flags := frame[4]
	if flags&^(contentSizeFlag|checksumFlag) != plainFlags {
		return nil, false
	}
	at, end := headerSize, len(frame)
	if flags&contentSizeFlag != 0 {
		at += 8
	}
	if flags&checksumFlag != 0 {
		end -= 4
	}

	for filled := 0; at+4 <= end; {
		word := binary.LittleEndian.Uint32(frame[at:])
		at += 4
		if word == 0 {
			return dst[:filled], at == end
		}
		size := int(word &^ storedFlag)
		if size > end-at {
			break
		}
		block := frame[at : at+size]
		at += size
		if word&storedFlag != 0 {
			if copy(dst[filled:], block) < size {
				break
			}
			filled += size
			continue
		}
		if filled == len(dst) {
			break // UncompressBlock crashes on a nil destination
		}
		n, err := lz4.UncompressBlock(block, dst[filled:])
		if err != nil {
			break
		}
		filled += n
	}
	return nil, false
}
