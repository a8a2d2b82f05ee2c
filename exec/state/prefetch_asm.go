//go:build amd64 || arm64

package state

import "unsafe"

//go:noescape
func prefetch(address unsafe.Pointer)
