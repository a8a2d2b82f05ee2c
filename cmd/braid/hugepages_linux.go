package main

import (
	"os"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// A huge page is resident as a whole, so a small budget gets none, and nor does the
	// first part of the heap, which is all that an idle process uses.
	leastForHugePages = 256 << 20
	smallPagesBytes   = 16 << 20
	// mostHugePages bounds the address space that is mapped ahead, which is not resident.
	mostHugePages = 1 << 30
)

// askForHugePages has the heap grow in huge pages, where Linux gives them only on request.
// They save most page faults and many misses in the TLB. Go has no setting for this, but
// it never unmaps its heap, so advice on one large allocation outlives that allocation.
func askForHugePages(budget int) {
	mode, _ := os.ReadFile("/sys/kernel/mm/transparent_hugepage/enabled")
	if budget < leastForHugePages || !strings.Contains(string(mode), "[madvise]") || strings.Contains(os.Getenv("GODEBUG"), "disablethp=1") {
		return
	}
	// Go cannot survive a refusal to map, as under a limit on address space.
	size := min(budget/2, mostHugePages)
	trial, err := unix.Mmap(-1, 0, 2*size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil || unix.Munmap(trial) != nil {
		return
	}
	// make might clear the bytes, and so make them all resident.
	var ahead strings.Builder
	ahead.Grow(size)
	ahead.WriteByte(0)
	_ = unix.Madvise(unsafe.Slice(unsafe.StringData(ahead.String()), size)[smallPagesBytes:], unix.MADV_HUGEPAGE) // it is only advice
	ahead.Reset()
	debug.FreeOSMemory()
	hasHugePages.Store(true)
}

var hasHugePages atomic.Bool

// allowHugePages suspends that advice while the process rests. The kernel would otherwise fill
// up again each huge page of which any part is in use.
func allowHugePages(allowed bool) {
	disable := uintptr(1)
	if allowed {
		disable = 0
	}
	if hasHugePages.Load() {
		_ = unix.Prctl(unix.PR_SET_THP_DISABLE, disable, 0, 0, 0)
	}
}
