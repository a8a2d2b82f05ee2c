// Package parser turns SQL text into a small syntax tree whose nodes know their
// place, and defines the error that points at such a place.
package parser

import "fmt"

// File is a SQL text and the name under which errors report it.
type File struct {
	Name string
	Text string
	// Dir is the folder that relative paths in the text start from.
	Dir string
}

// Pos is a byte offset in a file.
type Pos struct {
	File   *File
	Offset int
}

// Position returns p, so that a node that embeds a Pos tells its place.
func (p Pos) Position() Pos { return p }

// Errorf returns an error at p.
func (p Pos) Errorf(format string, args ...any) *Error {
	return &Error{Pos: p, Problem: fmt.Sprintf(format, args...)}
}

// Error is a fault in a user's SQL.
type Error struct {
	Pos     Pos
	Problem string
	Hint    string
}

// Hintf adds the user's next step to e.
func (e *Error) Hintf(format string, args ...any) *Error {
	e.Hint = fmt.Sprintf(format, args...)
	return e
}

func (e *Error) Error() string { return e.Problem }
