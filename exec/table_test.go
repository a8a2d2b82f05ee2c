package exec

import (
	"math/rand/v2"
	"testing"

	"braid/column"
	"braid/storage"
)

// TestTableExceedsItsCache writes far more than the cache holds, with a ttl.
func TestTableExceedsItsCache(t *testing.T) {
	const budget, keys, ttl = 64 << 10, 20_000, 30
	state, random := memoryState(t), rand.New(rand.NewPCG(1, 0))
	task := state.Task(storage.TaskID{})
	table, err := openTable(task, budget)
	must(t, err)
	rowOf := func(k, time int64) *probe {
		batch := column.NewBatch(withTrailer([]column.Field{{Type: column.Of(column.Int64)}}))
		for i, word := range []int64{k, time, 0, 0} {
			batch.Columns[i].AppendWord(word)
		}
		return &probe{ref: ref{batch, 0}, key: key{0}}
	}
	written := map[int64]int64{}
	for epoch := range int64(200) {
		for range 200 {
			k := random.Int64N(keys)
			got, err := table.get(rowOf(k, 0))
			must(t, err)
			time, wasWritten := written[k]
			if got.exists() && (!wasWritten || got.order().time != time) || !got.exists() && wasWritten && time >= epoch-ttl {
				t.Fatalf("epoch %d: key %d has %x, and was written at %d (%t)", epoch, k, got, time, wasWritten)
			}
			_, err = table.put(rowOf(k, epoch), false)
			must(t, err)
			written[k] = epoch
		}
		must(t, table.forget(epoch-ttl))
		table.save()
		must(t, state.Commit([]*storage.Task{task}))
		if table.size() > budget {
			t.Fatalf("epoch %d: the cache has %d bytes", epoch, table.size())
		}
	}
	stored := 0
	must(t, task.Entries(nil, func(_, _ []byte) error { stored++; return nil }))
	if live := 200 * ttl; stored > live*3/2 {
		t.Errorf("%d keys are stored, and at most %d are within the ttl", stored, live)
	}
}
