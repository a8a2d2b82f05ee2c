package pipeline

import (
	"sync/atomic"

	"braid/connectors"
	"braid/exec"
)

// Memory divides the budget of the process. Three eighths of what the program itself leaves
// are for state. Pebble takes about an eighth, the buffers of rows on their way a fifth, and
// the collector needs the rest.
type Memory struct {
	Total int
	State *exec.Budget
	// Activity says when buffers are not needed.
	Activity Activity
	// running counts the pipelines that the buffers are divided among.
	running atomic.Int64
}

// NewMemory divides a number of bytes.
func NewMemory(total int) *Memory {
	const program = 56 << 20
	return &Memory{Total: total, State: exec.NewBudget(max(0, total-program) / 8 * 3), Activity: Activity{wake: newSignal()}}
}

// buffer gives one pipeline its part of a fraction of the budget, within bounds.
func (m *Memory) buffer(fraction, most int) int {
	const least = 256 << 10
	return max(least, min(most, m.Total/fraction/int(max(1, m.running.Load()))))
}

// epochBytes of input end an epoch early, which keeps its commit under half a memtable.
// Pebble would give a larger one a flush of its own.
func (m *Memory) epochBytes() int { return m.buffer(32, 24<<20) }

// blockBytes ends a block before it has batch_rows, in a pipeline with so many outputs.
func (m *Memory) blockBytes(outputs int) int { return m.buffer(64*outputs, 32<<20) }

// SourceBytes is what each of a pipeline's sources may have fetched.
func (m *Memory) SourceBytes(sources int) int {
	return m.buffer(16*sources, connectors.DefaultBufferBytes)
}
