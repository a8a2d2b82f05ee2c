// Package stdout holds the two sinks that need no server: one writes JSON lines,
// and the other drops its rows.
package stdout

import (
	"context"
	"fmt"
	"io"

	"braid/column"
	"braid/connectors"
)

// Sink writes each row as a JSON object on a line of its own, with the columns in
// order. It implements connectors.Sink.
type Sink struct {
	w io.Writer
	// labels has the text before each column's value.
	labels [][]byte
}

// New returns a sink that writes rows of the given fields to w.
func New(w io.Writer, fields []column.Field) *Sink {
	s := &Sink{w: w}
	for i, f := range fields {
		var label []byte
		if i > 0 {
			label = append(label, ',')
		}
		s.labels = append(s.labels, append(column.AppendJSONString(label, []byte(f.Name)), ':'))
	}
	return s
}

// NewEncoder returns an empty encoder, which rejects no row.
func (s *Sink) NewEncoder() connectors.Encoder { return &encoder{labels: s.labels} }

// Deliver writes a block. A failure is fatal, since part of the block may be out
// already.
func (s *Sink) Deliver(_ context.Context, block connectors.Block) error {
	if _, err := s.w.Write(block.Data); err != nil {
		return fmt.Errorf("writing rows: %w", err)
	}
	return nil
}

// Close leaves the writer open, for its owner to close.
func (s *Sink) Close() error { return nil }

type encoder struct {
	labels [][]byte
	lines  []byte
	rows   int
}

func (e *encoder) Append(rows *column.Batch, from, to int, _ func(int, error)) {
	lines := e.lines
	for row := from; row < to; row++ {
		lines = append(lines, '{')
		for i, label := range e.labels {
			lines = rows.Columns[i].AppendJSON(append(lines, label...), row)
		}
		lines = append(lines, '}', '\n')
	}
	e.lines = lines
	e.rows += to - from
}

func (e *encoder) Rows() int { return e.rows }

func (e *encoder) Size() int { return len(e.lines) }

func (e *encoder) Seal(dst []byte) ([]byte, error) {
	dst = append(dst, e.lines...)
	e.lines, e.rows = e.lines[:0], 0
	return dst, nil
}
