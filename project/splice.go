package project

import (
	"errors"
	"sort"
	"strings"

	"braid/api"
	"braid/parser"
)

// splice builds SQL from pieces of other files, and remembers where each came from.
type splice struct {
	text   strings.Builder
	pieces []piece
}

type piece struct {
	start int
	from  parser.Pos
	// copied is set for text that stands at from, and not only for what is there.
	copied bool
}

func (s *splice) write(text string, standsFor parser.Pos) {
	s.pieces = append(s.pieces, piece{start: s.text.Len(), from: standsFor})
	s.text.WriteString(text)
}

func (s *splice) copy(from parser.Pos, end int) {
	s.pieces = append(s.pieces, piece{start: s.text.Len(), from: from, copied: true})
	s.text.WriteString(from.File.Text[from.Offset:end])
}

// fileOf finishes a splice, and keeps it for Locate.
func (p *Project) fileOf(s *splice) *parser.File {
	file := &parser.File{Name: p.Name, Text: s.text.String(), Dir: p.Dir}
	p.splices[file] = s
	return file
}

// origin follows a place in generated SQL back to a file that a person wrote.
func (p *Project) origin(at parser.Pos) parser.Pos {
	s := p.splices[at.File]
	if s == nil || len(s.pieces) == 0 {
		return at
	}
	piece := s.pieces[sort.Search(len(s.pieces), func(i int) bool { return s.pieces[i].start > at.Offset })-1]
	if piece.copied {
		piece.from.Offset += at.Offset - piece.start
	}
	return p.origin(piece.from)
}

// Locate points an error that an engine found in a script at the project's own files.
func (p *Project) Locate(err error, script *parser.File) error {
	fault, placed := errors.AsType[*parser.Error](err)
	if remote, ok := errors.AsType[*api.Error](err); ok && remote.Line > 0 && remote.File == script.Name {
		fault, placed = script.ErrorAt(remote.Line, remote.Column, remote.Message, remote.Hint), true
	}
	if !placed || fault.Pos.File == nil {
		return err
	}
	return &parser.Error{Pos: p.origin(fault.Pos), Problem: fault.Problem, Hint: fault.Hint}
}
