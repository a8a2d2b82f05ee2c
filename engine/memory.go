package engine

import (
	"sync/atomic"

	"braid/connectors/kafka"
	"braid/exec"
)

// DefaultMemory is the budget of an engine that is given none.
const DefaultMemory = 1 << 30

// memory divides the budget of the process. Three eighths of what the program itself leaves
// are for state. Pebble takes about an eighth, the buffers of rows on their way a fifth, and
// the collector needs the rest.
type memory struct {
	total int
	state *exec.Budget
	// running counts the pipelines that the buffers are divided among.
	running atomic.Int64
}

func newMemory(total int) *memory {
	const program = 56 << 20
	return &memory{total: total, state: exec.NewBudget(max(0, total-program) / 8 * 3)}
}

// buffer gives one pipeline its part of a fraction of the budget, within bounds.
func (m *memory) buffer(fraction, most int) int {
	const least = 256 << 10
	return max(least, min(most, m.total/fraction/int(max(1, m.running.Load()))))
}

// epochBytes of input end an epoch early, which keeps its commit under half a memtable.
// Pebble would give a larger one a flush of its own.
func (m *memory) epochBytes() int { return m.buffer(32, 24<<20) }

// blockBytes ends a block of the result before it has batch_rows.
func (m *memory) blockBytes() int { return m.buffer(64, 32<<20) }

// sourceBytes is what each of a pipeline's topics may have fetched.
func (m *memory) sourceBytes(sources int) int { return m.buffer(16*sources, kafka.DefaultBufferBytes) }
