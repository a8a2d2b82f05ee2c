package project

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"braid/parser"
)

// Faults is all that is wrong with a project.
type Faults []error

func (f *Faults) add(err error) { *f = append(*f, err) }

// noted is a fault that is already among the Faults, and can still get its hint.
type noted struct{ fault *parser.Error }

func (f *Faults) note(fault *parser.Error) noted {
	f.add(fault)
	return noted{fault}
}

func (n noted) hintf(format string, args ...any) { n.fault.Hint = fmt.Sprintf(format, args...) }

// suggest gives the nearest known name as the hint, or else lists them.
func (n noted) suggest(name, plural string, known []string) {
	switch nearest, ok := parser.Nearest(name, known); {
	case ok:
		n.hintf("did you mean %s?", nearest)
	case len(known) == 0:
		n.hintf("there are no %s", plural)
	default:
		n.hintf("the %s are %s", plural, strings.Join(known, ", "))
	}
}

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
