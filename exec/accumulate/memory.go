package accumulate

import (
	"slices"
	"unsafe"
)

// resized cuts a list to n elements, or adds zeros.
func resized[T any](list []T, n int) []T {
	old := len(list)
	if n <= old {
		return list[:n]
	}
	list = Reserve(list, n-old)[:n]
	clear(list[old:])
	return list
}

// Reserve makes room for more elements, and doubles a list that must move. A long one that grows
// by append is copied to fresh pages about five times over.
func Reserve[T any](list []T, more int) []T {
	if len(list)+more <= cap(list) {
		return list
	}
	return slices.Grow(list, max(more, cap(list)))
}

func sizeOf[T any](list []T) int { return cap(list) * int(unsafe.Sizeof(*new(T))) }

// blobs has some bytes for each group, all in one buffer, so that a group costs no allocation.
type blobs struct {
	data   []byte
	places []blobPlace
}

type blobPlace struct {
	from         int
	length, room uint32
}

func (b *blobs) resize(n int) {
	b.places = resized(b.places, n)
	if n == 0 {
		b.data = b.data[:0]
	}
}

func (b *blobs) get(group int32) []byte {
	p := b.places[group]
	return b.data[p.from:][:p.length]
}

// set doubles a group's room when it moves, which bounds what is left unused.
func (b *blobs) set(group int32, value []byte) {
	p := &b.places[group]
	if len(value) > int(p.room) {
		p.from, p.room = len(b.data), max(uint32(len(value)), 2*p.room)
		b.data = Reserve(b.data, int(p.room))[:p.from+int(p.room)]
	}
	p.length = uint32(copy(b.data[p.from:], value))
}

func (b *blobs) size() int { return cap(b.data) + sizeOf(b.places) }
