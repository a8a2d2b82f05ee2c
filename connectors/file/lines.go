package file

import (
	"bytes"
	"errors"
	"io"
	"slices"
)

const (
	readSize = 1 << 20
	// maxLineSize is the longest record that a decoder takes. A longer line is cut
	// to one byte more, so that it is rejected whatever its first part holds.
	maxLineSize = 64 << 20

	byteOrderMark = "\xef\xbb\xbf"
)

// lineReader cuts a stream into lines, which stay valid until the next fill.
type lineReader struct {
	// buffer[start:] has not been handed over, and buffer[start:searched] has no
	// newline.
	buffer          []byte
	start, searched int
	// position is the place of buffer[start] in the stream.
	position int64
	// dropped counts the bytes left out of the middle of an overlong line.
	dropped int64
	ended   bool
}

// next returns a line without its ending, unless no whole one is buffered.
func (r *lineReader) next() (line []byte, ok bool) {
	if i := bytes.IndexByte(r.buffer[r.searched:], '\n'); i >= 0 {
		line = r.buffer[r.start : r.searched+i]
		r.searched += i + 1
	} else {
		line, r.searched = r.buffer[r.start:], len(r.buffer)
		if !r.ended || len(line) == 0 {
			return nil, false
		}
	}
	if r.position == 0 {
		line = bytes.TrimPrefix(line, []byte(byteOrderMark))
	}
	r.position += int64(r.searched-r.start) + r.dropped
	r.start, r.dropped = r.searched, 0
	line = bytes.TrimSuffix(line, []byte("\r"))
	return slices.Clip(line[:min(len(line), maxLineSize+1)]), true
}

// rest is what is buffered and has not been handed over.
func (r *lineReader) rest() []byte { return r.buffer[r.start:] }

// skip hands over some of the rest, whatever lines it has.
func (r *lineReader) skip(n int) {
	r.start, r.position = r.start+n, r.position+int64(n)
	r.searched = r.start
}

// restart forgets what is buffered, for a stream that now goes on at another place.
func (r *lineReader) restart(position int64) {
	*r = lineReader{buffer: r.buffer[:0], position: position}
}

// exhausted reports whether the last line has been handed over.
func (r *lineReader) exhausted() bool { return r.ended && r.start == len(r.buffer) }

// fill reads once more.
func (r *lineReader) fill(from io.Reader) (int, error) {
	const keep = len(byteOrderMark) + maxLineSize + 1 + len("\r")
	partial := r.buffer[r.start:]
	if len(partial) > keep {
		r.dropped += int64(len(partial) - keep)
		partial = partial[:keep]
	}
	needed := len(partial) + readSize
	switch room := cap(r.buffer); {
	case needed > room || needed < room/8: // Grow, or give back what a long line took.
		r.buffer = append(make([]byte, 0, min(2*needed, keep+readSize)), partial...)
	case r.start > 0:
		r.buffer = append(r.buffer[:0], partial...)
	}
	n, err := from.Read(r.buffer[len(partial):needed])
	r.buffer, r.start, r.searched = r.buffer[:len(partial)+n], 0, min(r.searched-r.start, len(partial))
	if errors.Is(err, io.EOF) {
		r.ended, err = true, nil
	}
	return n, err
}
