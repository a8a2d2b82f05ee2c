package main

import (
	"os"
	"runtime/debug"
	"strings"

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
	ahead := make([]byte, size)
	_ = unix.Madvise(ahead[smallPagesBytes:], unix.MADV_HUGEPAGE) // it is only advice
	debug.FreeOSMemory()
}
