package format

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"braid/column"
)

// MaxDepth is how far the values of a binary record may nest.
const MaxDepth = 200

// The failures that any binary format can meet.
var (
	ErrTruncated = errors.New("the record ends too soon")
	ErrTooDeep   = fmt.Errorf("values nest more than %d deep", MaxDepth)
	ErrTooLarge  = errors.New("the record stands for too much data")
)

// MaxJSON is how much JSON a binary record may become. Some values take no bytes, so
// without it a few bytes could stand for gigabytes.
func MaxJSON(record []byte) int { return min(64<<20, 1<<20+4096*len(record)) }

// InField says that err lies in a field, or under it if err names one already.
func InField(name string, err error) error {
	var inner *fieldError
	if !errors.As(err, &inner) {
		return &fieldError{[]string{name}, err}
	}
	inner.outward = append(inner.outward, name)
	return inner
}

type fieldError struct {
	outward []string
	reason  error
}

func (e *fieldError) Unwrap() error { return e.reason }

func (e *fieldError) Error() string {
	path := slices.Clone(e.outward)
	slices.Reverse(path)
	return fmt.Sprintf("field %s: %v", column.Quote([]byte(strings.Join(path, "."))), e.reason)
}
