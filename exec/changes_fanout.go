package exec

import (
	"fmt"
	"sync/atomic"
	"unsafe"

	"github.com/dustin/go-humanize"
)

// leastFanOut lets an ordinary epoch through under the smallest budget.
const leastFanOut = 64 << 20

// admitPairs bounds what one join of tables passes to the next in an epoch. Those rows are
// the next one's state, which cannot leave memory until it is committed. So a few changes
// with millions of pairs stop the pipeline, where they would otherwise end the process.
func (j *tableJoin) admitPairs(side, rows, valueBytes int) error {
	d := j.dataflow
	input := &d.plan.Stages[j.stage].Inputs[side]
	// In a cluster they wait in the shuffle, and come an epoch's worth at a time.
	if d.worker != nil || !input.Flow.FromStage || d.plan.Stages[input.Flow.From].Join == nil {
		return nil
	}
	limit := max(leastFanOut, d.config.Memory.budget.limit)
	if j.fanOut().Add(int64(rows*int(unsafe.Sizeof(pendingRow{}))+valueBytes)) <= int64(limit) {
		return nil
	}
	return fmt.Errorf("the join %s passes more than %s of changes to the next join at once; nothing is lost. "+
		"Raise --memory, or put the join with the most pairs for a key last", input.Name, humanize.IBytes(uint64(limit)))
}

// fanOut is the bytes that all the stage's shards have admitted in this epoch.
func (j *tableJoin) fanOut() *atomic.Int64 {
	return &j.dataflow.stages[j.stage].shards[0].operator.(*tableJoin).admitted
}
