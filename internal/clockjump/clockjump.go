// Package clockjump gives tests the times that a machine reports once its clock has been
// set, without setting it.
package clockjump

import (
	"time"
	"unsafe"
)

// By moves a time's wall clock reading and keeps its monotonic one, which package time has
// no way to do. A time with no monotonic reading gets the one that goes with it.
func By(t time.Time, jump time.Duration) time.Time {
	if now := time.Now(); t == t.Round(0) { //nolint:staticcheck // only == tells whether there is a monotonic reading
		t = now.Add(t.Sub(now))
	}
	moved := t.Add(jump)
	type fields struct {
		wall      uint64
		monotonic int64
	}
	(*fields)(unsafe.Pointer(&moved)).monotonic = (*fields)(unsafe.Pointer(&t)).monotonic
	return moved
}
