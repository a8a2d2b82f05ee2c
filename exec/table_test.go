package exec

import (
	"math/rand/v2"
	"testing"

	"github.com/zeebo/xxh3"

	"braid/storage"
)

// TestTableExceedsItsCache writes far more than the cache holds, with a ttl.
func TestTableExceedsItsCache(t *testing.T) {
	const budget, keys, ttl = 64 << 10, 20_000, 30
	state, random := memoryState(t), rand.New(rand.NewPCG(1, 0))
	task := state.Task(storage.TaskID{})
	table, err := openTable(task, &tableSummary{}, xxh3.Hash)
	must(t, err)
	written := map[int64]int64{}
	for epoch := range int64(200) {
		for range 200 {
			k := random.Int64N(keys)
			p := probe{key: storage.AppendWord(nil, k)}
			p.hash = xxh3.Hash(p.key)
			got, err := table.get(p.key, p.hash)
			must(t, err)
			time, wasWritten := written[k]
			if got.exists() && (!wasWritten || got.order().time != time) || !got.exists() && wasWritten && time >= epoch-ttl {
				t.Fatalf("epoch %d: key %d has %x, and was written at %d (%t)", epoch, k, got, time, wasWritten)
			}
			_, err = table.put(&p, order{time: epoch, offset: epoch}, []byte("row"), 0)
			must(t, err)
			written[k] = epoch
		}
		must(t, table.forget(epoch-ttl))
		table.save()
		must(t, state.Commit([]*storage.Task{task}))
		if table.shrink(budget); table.size() > budget {
			t.Fatalf("epoch %d: the cache has %d bytes", epoch, table.size())
		}
	}
	stored, size := 0, int64(0)
	must(t, task.Entries(nil, func(key, value []byte) error {
		stored, size = stored+1, size+int64(len(key)+len(value))
		return nil
	}))
	if size != table.Bytes {
		t.Errorf("the table counts %d bytes, and has %d", table.Bytes, size)
	}
	if live := 200 * ttl; stored > live*3/2 {
		t.Errorf("%d keys are stored, and at most %d are within the ttl", stored, live)
	}
}
