package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync/atomic"
)

const (
	// The heap is a few large arrays with no pointers, so collecting more often costs little and
	// keeps the peak near what is in use.
	leastGCPercent = 50
	// Each cycle has a fixed cost too, so a small heap may still grow by busyGarbage while there
	// is work. The memory limit holds all the same.
	busyGarbage, mostGCPercent = 48 << 20, 400
)

var isBusy atomic.Bool

// paceCollector sets the collector's pace now, and again after each of its cycles.
func paceCollector() {
	if os.Getenv("GOGC") != "" {
		return
	}
	setGCPercent()
	runtime.AddCleanup(new(*int), func(struct{}) { paceCollector() }, struct{}{})
}

// gcPercent is the last that was set. Setting it stops the world.
var gcPercent atomic.Int64

func setGCPercent() {
	percent := int64(leastGCPercent)
	if isBusy.Load() {
		live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		metrics.Read(live)
		percent *= int64(max(1, min(100*busyGarbage/(live[0].Value.Uint64()+1), mostGCPercent)/leastGCPercent))
	}
	if gcPercent.Swap(percent) != percent {
		debug.SetGCPercent(int(percent))
	}
}

// onActivity has the runtime spend memory while there is work, and give it back afterwards.
func onActivity(busy bool) {
	isBusy.Store(busy)
	allowHugePages(busy)
	if !busy {
		runtime.GC() // a sync.Pool keeps its contents through one cycle
		debug.FreeOSMemory()
	}
}
