// Package file reads a file or a pipe as one partition, with a record on each
// line.
package file

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"braid/connectors"
)

// maxRecords bounds a chunk of very short lines.
const maxRecords = 32 << 10

// Source reads a file as far as it reached at opening, or a pipe until it is
// closed. It implements connectors.Source.
type Source struct {
	path  string
	input input
	lines lineReader
	// line is the number of the next line in lines.
	line int64
	next connectors.Position

	announced, paused, finished bool

	records []connectors.Record
	chunk   [1]connectors.Chunk
}

// input is what differs between a file and a pipe.
type input interface {
	// Read returns no bytes and no error when a pipe has none for now.
	io.ReadCloser
	// identify returns the Identity of the position at a byte.
	identify(at int64) (string, error)
	// remaining is the number of bytes known to follow a byte.
	remaining(at int64) int64
}

// Open starts reading at resume, or at the first line if that is nil. Its errors
// are marked connectors.ErrMisconfigured.
//
// A last line with no newline is a record. If a later run finds that more was
// written to that line, it hands the line over again, whole and under the same
// number: at most one of the two can have been a whole JSON object.
func Open(path string, resume *connectors.Position) (*Source, error) { return open(nil, path, resume) }

// OpenInside is Open for a plain file in a folder. Neither the path, which starts
// there, nor any link on the way may lead out of it.
func OpenInside(folder, path string, resume *connectors.Position) (*Source, error) {
	if !filepath.IsLocal(path) {
		return nil, connectors.Misconfigured(fmt.Errorf("file %q: the path must start at the server's --files folder, and stay inside it", path))
	}
	root, err := os.OpenRoot(folder)
	if err != nil {
		return nil, fmt.Errorf("the --files folder: %w", err)
	}
	defer root.Close()
	return open(root, path, resume)
}

// open reads from anywhere if root is nil.
func open(root *os.Root, path string, resume *connectors.Position) (*Source, error) {
	s := &Source{path: path, next: connectors.Position{Offset: 1}}
	if resume != nil && resume.Byte > 0 {
		s.next = *resume
	}
	s.line = s.next.Offset
	if err := s.open(root); err != nil {
		return nil, connectors.Misconfigured(s.named(err))
	}
	return s, nil
}

func (s *Source) open(root *os.Root) error {
	stat, open, start := os.Stat, os.Open, "the SQL file's folder"
	if root != nil {
		stat, open, start = root.Stat, root.Open, "the server's --files folder"
	}
	info, err := stat(s.path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return errors.New("it does not exist; a relative path starts at " + start)
	case err != nil && root != nil:
		return fmt.Errorf("it cannot be read inside %s: %w", start, cmp.Or(errors.Unwrap(err), err))
	case err != nil:
		return err
	case info.IsDir():
		return errors.New("it is a folder; name one file of JSON lines")
	case !info.Mode().IsRegular() && root != nil:
		return errors.New("it is a pipe or a device, and a server reads only plain files")
	case !info.Mode().IsRegular():
		if s.next.Byte > 0 {
			return errors.New("it is a pipe, which cannot be resumed where the last run stopped; start over with --reset NAME")
		}
		s.input = openPipe(s.path)
		return nil
	}
	f, err := openRegular(open, s.path, s.next)
	if err != nil {
		return err
	}
	if f.cursor < s.next.Byte {
		s.line--
	}
	s.input, s.lines.position = f, f.cursor
	return nil
}

// named puts the path before an error, once and in quotes.
func (s *Source) named(err error) error {
	if pathError, ok := err.(*fs.PathError); ok { //nolint:errorlint // Only an outermost one can be dropped without losing words.
		err = pathError.Err
	}
	return fmt.Errorf("file %q: %w", s.path, err)
}

// Poll returns the next megabyte or so of lines. It returns nothing only while
// paused and after the end, so it needs no wake function; on an empty pipe it
// waits a moment and reports connectors.Drained.
func (s *Source) Poll() ([]connectors.Chunk, error) {
	supply := connectors.More
	switch {
	case !s.announced:
		s.announced = true
	case s.paused || s.finished:
		return nil, nil
	default:
		var err error
		if supply, err = s.read(); err != nil {
			return nil, s.named(err)
		}
		s.finished = supply == connectors.Finished
	}
	s.chunk[0] = connectors.Chunk{Records: s.records, Next: s.next, Lag: s.lag(), CaughtUp: s.finished, Supply: supply}
	return s.chunk[:], nil
}

// read fills s.records and moves s.next past them.
func (s *Source) read() (connectors.Supply, error) {
	s.records = s.records[:0]
	supply := connectors.More
	if s.split(); len(s.records) == 0 {
		n, err := s.lines.fill(s.input)
		if err != nil {
			return supply, err
		}
		if n == 0 {
			supply = connectors.Drained
		}
		s.split()
	}
	if s.lines.exhausted() {
		supply = connectors.Finished
	}
	if len(s.records) == 0 {
		return supply, nil
	}
	if first := s.records[0]; first.Offset == 1 {
		// A pipe's content is not known before now.
		if err := checkEncoding(first.Value); err != nil {
			return supply, connectors.Misconfigured(err)
		}
	}
	identity, err := s.input.identify(s.lines.position)
	s.next = connectors.Position{Offset: s.line, Byte: s.lines.position, Identity: identity}
	return supply, err
}

// split makes records of the whole lines that are buffered.
func (s *Source) split() {
	for ; len(s.records) < maxRecords; s.line++ {
		line, ok := s.lines.next()
		if !ok {
			return
		}
		s.records = append(s.records, connectors.Record{Value: line, Offset: s.line, Time: connectors.NoTime})
	}
}

// lag estimates the lines that are left from the length of those so far.
func (s *Source) lag() int64 {
	left := s.input.remaining(s.lines.position)
	lineSize := int64(200) // A guess, until a line has been read.
	if read := s.next.Offset - 1; read > 0 {
		lineSize = max(s.next.Byte/read, 1)
	}
	return (left + lineSize - 1) / lineSize
}

// Pause stops or resumes reading.
func (s *Source) Pause(_ int32, paused bool) { s.paused = paused }

// Acknowledge does nothing: a file has no place for positions.
func (s *Source) Acknowledge(context.Context, uint64, map[int32]connectors.Position) error {
	return nil
}

// Close closes the file.
func (s *Source) Close() error { return s.input.Close() }

// checkEncoding refuses, by its first bytes, content that is not lines of UTF-8.
func checkEncoding(head []byte) error {
	for _, foreign := range []struct{ magic, problem string }{
		{"\x1f\x8b", "it is compressed with gzip; unpack it first"},
		{"\x28\xb5\x2f\xfd", "it is compressed with zstd; unpack it first"},
		{"\xff\xfe", isUTF16},
		{"\xfe\xff", isUTF16},
		{"{\x00", isUTF16},
		{"\x00{", isUTF16},
	} {
		if bytes.HasPrefix(head, []byte(foreign.magic)) {
			return errors.New(foreign.problem)
		}
	}
	return nil
}

const isUTF16 = "it is UTF-16 text; save it as UTF-8"
