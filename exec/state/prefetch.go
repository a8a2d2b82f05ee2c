package state

import "unsafe"

// cacheLine is the size of what one Prefetch brings.
const cacheLine = 64

// Prefetch starts to bring a value into the processor's cache, and does not wait for it. A batch
// that prefetches for all its rows first has their misses overlap, with each other and with its work.
func Prefetch[T any](value *T) { prefetch(unsafe.Pointer(value)) }

// prefetchBytes brings all of a short slice, and enough of a long one to begin on.
func prefetchBytes(bytes []byte) {
	if last := len(bytes) - 1; last >= 0 {
		Prefetch(&bytes[0])
		Prefetch(&bytes[min(cacheLine, last)])
		Prefetch(&bytes[min(2*cacheLine, last)])
	}
}
