package project

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"braid/parser"
)

// Faults is all that is wrong with a project.
type Faults []error

func (f *Faults) add(err error) { *f = append(*f, err) }

func (f Faults) Error() string {
	var texts []string
	for _, err := range f {
		texts = append(texts, err.Error())
	}
	return strings.Join(texts, "\n\n")
}

// err returns the faults by their places, each once, or nil if there are none.
func (f Faults) err() error {
	if len(f) == 0 {
		return nil
	}
	placeOf := func(err error) (string, int) {
		if fault, ok := errors.AsType[*parser.Error](err); ok && fault.Pos.File != nil {
			return fault.Pos.File.Name, fault.Pos.Offset
		}
		return "", 0
	}
	slices.SortStableFunc(f, func(a, b error) int {
		fileA, offsetA := placeOf(a)
		fileB, offsetB := placeOf(b)
		return cmp.Or(cmp.Compare(fileA, fileB), cmp.Compare(offsetA, offsetB))
	})
	return slices.CompactFunc(f, func(a, b error) bool { return a.Error() == b.Error() })
}
