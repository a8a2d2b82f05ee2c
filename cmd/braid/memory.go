package main

import (
	"errors"
	"math"
	"os"
	"runtime/debug"
	"slices"
	"sync"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/dustin/go-humanize"

	"braid/engine"
	"braid/parser/option"
)

// leastMemory is the smallest budget that the process can keep to.
const leastMemory = 128 << 20

// memoryFlag is a size in bytes, or zero where none was given.
type memoryFlag int

func (f *memoryFlag) Type() string { return "SIZE" }

func (f *memoryFlag) String() string {
	if *f == 0 {
		return ""
	}
	return humanize.IBytes(uint64(*f))
}

func (f *memoryFlag) Set(text string) error {
	size, ok := option.ParseSize(text)
	if !ok || size > math.MaxInt/2 {
		return errors.New("give a size with its unit, such as 512MiB or 4GB")
	}
	*f = memoryFlag(size)
	return nil
}

var hugePages sync.Once

// apply settles the budget, and has the collector keep to it.
func (f *memoryFlag) apply() int {
	budget := int(*f)
	if budget == 0 {
		budget = defaultMemory()
	}
	hugePages.Do(func() { askForHugePages(budget) })
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(int64(heapLimit(max(budget, leastMemory))))
	}
	return budget
}

// heapLimit leaves room for what is resident but the collector does not count: the program's
// own pages, and in a build with cgo, Pebble's memtables and cache.
func heapLimit(budget int) int {
	const code = 64 << 20
	limit := min(budget, budget/5*6-code)
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "CGO_ENABLED", Value: "1"}) {
		limit -= min(budget/5, 512<<20)
	}
	return limit
}

// defaultMemory takes a container to be braid's alone, and a machine to be shared.
func defaultMemory() int {
	machine, err := memlimit.FromSystem()
	if err != nil {
		return engine.DefaultMemory
	}
	if container, err := memlimit.FromCgroup(); err == nil && container < machine {
		return int(container / 3 * 2)
	}
	return int(machine / 4)
}
