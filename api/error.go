package api

import "fmt"

// ErrorKind says what sort of thing went wrong.
type ErrorKind string

// The kinds of error.
const (
	// Invalid is a fault in the SQL or the request, or in what it names.
	Invalid ErrorKind = "invalid"
	// NotFound is a pipeline or connection that does not exist.
	NotFound ErrorKind = "not_found"
	// Unavailable is Kafka, ClickHouse or the engine being out of reach or too busy.
	Unavailable ErrorKind = "unavailable"
	// Denied is a request that a server will not take from this client.
	Denied ErrorKind = "denied"
	// Conflict is a plan that no longer holds.
	Conflict ErrorKind = "conflict"
	// Failure is anything that went wrong while running.
	Failure ErrorKind = "failure"
)

// Error is a failure as a client sees it. A fault in SQL has a place.
type Error struct {
	Kind    ErrorKind `json:"kind"`
	Message string    `json:"message"`
	Hint    string    `json:"hint,omitempty"`

	File   string `json:"file,omitempty"`
	Line   int    `json:"line,omitempty"`
	Column int    `json:"column,omitempty"`
	// Excerpt is the line, and a second one with a caret under the place.
	Excerpt string `json:"excerpt,omitempty"`
}

// Errorf returns an error with no place.
func Errorf(kind ErrorKind, format string, args ...any) *Error {
	return &Error{Kind: kind, Message: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string {
	text := e.Message
	if e.Line > 0 {
		text = fmt.Sprintf("%s:%d:%d: %s\n%s", e.File, e.Line, e.Column, e.Message, e.Excerpt)
	}
	if e.Hint != "" {
		text += "\nhint: " + e.Hint
	}
	return text
}
