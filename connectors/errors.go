package connectors

import "errors"

// The connector that meets a failure marks it once, and the engine acts on the
// mark. An error with no mark is fatal: it stops the pipeline.
var (
	// ErrRetryable marks a failure that may pass by itself.
	ErrRetryable = errors.New("retryable")
	// ErrMisconfigured marks a failure found before any row moves, which the
	// user mends in the SQL, the flags or the target's definition.
	ErrMisconfigured = errors.New("misconfigured")
)

// Retryable marks err with ErrRetryable and keeps its text.
func Retryable(err error) error { return marked{err, ErrRetryable} }

// Misconfigured marks err with ErrMisconfigured and keeps its text.
func Misconfigured(err error) error { return marked{err, ErrMisconfigured} }

type marked struct {
	error
	mark error
}

func (m marked) Unwrap() []error { return []error{m.error, m.mark} }
