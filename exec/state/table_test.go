package state

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/zeebo/xxh3"

	"braid/exec/tuple"
	"braid/storage"
)

// TestTableExceedsItsCache writes far more than the cache holds, with a ttl.
func TestTableExceedsItsCache(t *testing.T) {
	const budget, keys, ttl = 64 << 10, 20_000, 30
	state, random := memoryState(t), rand.New(rand.NewPCG(1, 0))
	task := state.Task(storage.TaskID{})
	table, err := OpenTable(task, &TableSummary{}, xxh3.Hash)
	must(t, err)
	written := map[int64]int64{}
	for epoch := range int64(200) {
		for range 200 {
			k := random.Int64N(keys)
			p := Probe{Key: storage.AppendWord(nil, k)}
			p.Hash = xxh3.Hash(p.Key)
			got, err := table.Get(p.Key, p.Hash)
			must(t, err)
			time, wasWritten := written[k]
			if got.Exists() && (!wasWritten || got.Order().Time != time) || !got.Exists() && wasWritten && time >= epoch-ttl {
				t.Fatalf("epoch %d: key %d has %x, and was written at %d (%t)", epoch, k, got, time, wasWritten)
			}
			_, err = table.Put(&p, tuple.Order{Time: epoch, Offset: epoch}, []byte("row"), 0)
			must(t, err)
			written[k] = epoch
		}
		must(t, table.Forget(epoch-ttl))
		table.Save()
		must(t, state.Commit([]*storage.Task{task}))
		table.Shrink(budget)
		if table.Size() > budget {
			t.Fatalf("epoch %d: the cache has %d bytes", epoch, table.Size())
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

func TestTableKeepsValuesAroundTheSizeOfAChunk(t *testing.T) {
	table, err := OpenTable(memoryState(t).Task(storage.TaskID{}), &TableSummary{}, xxh3.Hash)
	must(t, err)
	random, want := rand.New(rand.NewPCG(1, 0)), map[string][]byte{}
	for i := range 600 {
		key := storage.AppendWord(nil, random.Int64N(50))
		value := bytes.Repeat([]byte{byte(i)}, []int{50, 9000, chunkBytes - 40, 2 * chunkBytes}[random.IntN(4)]+random.IntN(40))
		table.Replace(key, xxh3.Hash(key), want[string(key)], value)
		want[string(key)] = value
		if i%100 == 99 {
			table.cache.clean(func(_, _ []byte) {})
			table.Shrink(1 << 30)
		}
	}
	for key, value := range want {
		if got, err := table.Get([]byte(key), xxh3.HashString(key)); err != nil || !bytes.Equal(got, value) {
			t.Errorf("%x has %d bytes and %v, want %d", key, len(got), err, len(value))
		}
	}
}
