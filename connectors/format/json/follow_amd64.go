package json

import (
	"unsafe"

	"golang.org/x/sys/cpu"

	"braid/column"
)

var vectorized = cpu.X86.HasAVX2 && cpu.X86.HasBMI1 && cpu.X86.HasBMI2

// vector puts the offsets of a Vector's fields in go_asm.h.
type vector column.Vector //nolint:unused // by the assembly

// mayFollow reports whether followLabels can be used on data. It loads up to 32 bytes
// past the end, and ignores them, which is safe within the last byte's page.
func mayFollow(data []byte) bool {
	const pageSize = 4096
	last := uintptr(unsafe.Pointer(unsafe.SliceData(data))) + uintptr(len(data)) - 1
	return vectorized && last%pageSize < pageSize-maxFollowedLabel
}

// followLabels takes members from data[i] on, for as long as each has the label that
// followed the one before, and a comma or brace straight after its value. It returns the
// last label taken, the index after that comma or brace, and whether it was a brace.
//
//go:noescape
func followLabels(previous *label, data []byte, i int, found []located, into []*column.Vector, taken *fieldSet) (last *label, end int, closed bool)

// followSteps goes down the tree of templates from a step and data[i], and fills values. It returns
// the last step whose text it took, or nil where none fits, and the index after that text. The step
// is a template's end, or else has a value that is left to Go.
//
//go:noescape
func followSteps(first *step, data []byte, i int, values []scanned) (last *step, end int)

// appendScanned appends the values that have shortcuts to their columns, and returns those fields.
//
//go:noescape
func appendScanned(shortcuts []fieldShortcut, sources []int32, values []scanned, data []byte, into []*column.Vector) fieldSet
