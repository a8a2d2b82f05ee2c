package state

import (
	"bytes"
	"encoding/binary"
	"fmt"

	"braid/storage"
)

// runCursor is a place in a sorted run. An epoch's keys come in order, so it reads a page once
// however many of them are in it.
type runCursor struct {
	*storage.SortedRun
	keyLen int
	// reader is nil until the first seek, and again after close.
	reader storage.PageReader
	// page has all the run's keys that are after low and not after last. It is nil at the run's end.
	page, low, last []byte
	// record is the one at hand, or nil at the end. before is the key before it, or low.
	record, key, value, before []byte
	rest                       []byte
}

var errPage = fmt.Errorf("%w: a page of a table", storage.ErrCorrupt)

// isBefore is for a whole key. Most digests differ in their first word.
func isBefore(key, other []byte) bool {
	if len(other) >= 8 {
		if a, b := binary.BigEndian.Uint64(key), binary.BigEndian.Uint64(other); a != b {
			return a < b
		}
	}
	return bytes.Compare(key, other) < 0
}

// seek moves to the first record whose key is not before some bytes.
func (c *runCursor) seek(from []byte) (err error) {
	switch {
	case c.reader == nil || bytes.Compare(from, c.low) <= 0 || c.page != nil && isBefore(c.last, from):
		err = c.seekPage(from)
	case c.page != nil && bytes.Compare(from, c.before) <= 0:
		err = c.enter(c.last, c.page, nil)
	}
	for err == nil && c.key != nil && isBefore(c.key, from) {
		c.skipBefore(from)
		err = c.next()
	}
	return err
}

// skipBefore is the quick part of a search in a page. It passes over short records that their first
// word puts before some bytes, and must be followed by next.
func (c *runCursor) skipBefore(from []byte) {
	if len(from) < 8 {
		return
	}
	word, rest, keyLen := binary.BigEndian.Uint64(from), c.rest, c.keyLen
	previous, at := -1, 0
	for at+keyLen < len(rest) && rest[at+keyLen] < 0x80 && binary.BigEndian.Uint64(rest[at:]) < word {
		end := at + keyLen + 1 + int(rest[at+keyLen])
		if end > len(rest) {
			break
		}
		previous, at = at, end
	}
	if previous >= 0 {
		c.key, c.rest = rest[previous:][:keyLen], rest[at:]
	}
}

func (c *runCursor) seekPage(from []byte) (err error) {
	if c.reader == nil {
		c.reader, err = c.Read()
		if err != nil {
			return err
		}
	}
	c.low = append(c.low[:0], from...)
	return c.enter(c.reader.Seek(from))
}

// enter moves to the first record of a page.
func (c *runCursor) enter(last, page []byte, err error) error {
	if err == nil && last != nil && (len(last) != c.keyLen || len(page) == 0) {
		err = errPage
	}
	if err != nil || last == nil {
		c.page, c.key = nil, nil
		return err
	}
	c.last, c.page, c.rest, c.key = last, page, page, c.low
	return c.next()
}

// next moves on from a record.
func (c *runCursor) next() error {
	if len(c.rest) == 0 {
		c.low = append(c.low[:0], c.last...)
		return c.enter(c.reader.Next())
	}
	key, value, rest, ok := cutRecord(c.rest, c.keyLen)
	if !ok {
		return errPage
	}
	c.before, c.record = c.key, c.rest[:len(c.rest)-len(rest)]
	c.key, c.value, c.rest = key, value, rest
	return nil
}

func (c *runCursor) close() error {
	reader := c.reader
	if reader == nil {
		return nil
	}
	*c = runCursor{SortedRun: c.SortedRun, keyLen: c.keyLen, low: c.low}
	return reader.Close()
}
