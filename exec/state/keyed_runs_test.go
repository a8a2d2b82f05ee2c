package state

import (
	"bytes"
	"encoding/binary"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"braid/exec/tuple"
	"braid/storage"
)

// spillingTable is a Keyed beside the map that it should equal.
type spillingTable struct {
	*testing.T
	*Keyed
	random *rand.Rand
	files  *vfs.MemFS
	store  *storage.Store
	state  *storage.Pipeline
	task   *storage.Task
	want   map[string]string
}

func newSpillingTable(t *testing.T, seed uint64) *spillingTable {
	s := &spillingTable{T: t, random: rand.New(rand.NewPCG(seed, 1)), files: vfs.NewCrashableMem(), want: map[string]string{}}
	var err error
	s.store, err = storage.OpenOn(s.files, "state")
	s.must(err)
	t.Cleanup(func() { s.must(s.store.Close()) })
	s.must(s.store.CreatePipeline("p", nil))
	s.state, err = s.store.OpenPipeline("p")
	s.must(err)
	s.open()
	return s
}

func (s *spillingTable) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *spillingTable) open() {
	var err error
	s.task = s.state.Task(storage.TaskID{})
	s.Keyed, err = OpenKeyed(s.task.Journal(0), true)
	s.must(err)
}

func (s *spillingTable) crash() {
	left := s.files.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: s.random.IntN(101), RNG: s.random})
	s.must(s.store.Close())
	var err error
	s.files = left
	s.store, err = storage.OpenOn(left, "state")
	s.must(err)
	s.state, err = s.store.OpenPipeline("p")
	s.must(err)
	s.open()
}

func (s *spillingTable) commit() {
	s.Save()
	s.must(errors.Join(s.state.Commit([]*storage.Task{s.task}), s.state.Sync()))
}

func (s *spillingTable) anyKey(groups int) []byte {
	group, row := tuple.DigestOf(binary.AppendUvarint(nil, s.random.Uint64N(uint64(groups)))), tuple.DigestOf([]byte{byte(s.random.IntN(8))})
	return slices.Concat(group[:], row[:])
}

// epoch reads and changes keys in no order, and spills them.
func (s *spillingTable) epoch(keys, groups int) {
	s.must(s.Begin())
	for range keys {
		key := s.anyKey(groups)
		got, err := s.Get(key)
		s.must(err)
		if want := s.want[string(key)]; string(got) != want {
			s.Fatalf("%x has %d bytes, want %d, or they differ", key, len(got), len(want))
		}
		value := bytes.Repeat([]byte{byte(s.random.Uint32())}, []int{0, 1, 20, 127, 128, 2000}[s.random.IntN(6)])
		s.Put(key, value)
		s.want[string(key)] = string(value)
	}
	s.must(s.End())
	s.commit()
	s.Shrink(s.random.IntN(8 << 10))
}

// check reads everything, by groups in their order and as a whole.
func (s *spillingTable) check() {
	s.Helper()
	maps.DeleteFunc(s.want, func(_, value string) bool { return value == "" })
	walked, all := map[string]string{}, map[string]string{}
	_, err := (&MiniBatch{Keyed: []*Keyed{s.Keyed}}).Walk(&tuple.Digest{}, func() bool { return true }, func(group *tuple.Digest) error {
		return s.Scan(group, func(row *tuple.Digest, value []byte) error {
			walked[string(group[:])+string(row[:])] += string(value)
			return nil
		})
	})
	s.must(errors.Join(err, s.All(func(key, value []byte) error {
		all[string(key)] += string(value)
		return nil
	})))
	if !maps.Equal(s.want, walked) || !maps.Equal(s.want, all) {
		s.Fatalf("%d rows by groups and %d in all, want %d, or their values differ", len(walked), len(all), len(s.want))
	}
}

func (s *spillingTable) runFiles() (paths []string, size int64) {
	dir := "state/index/" + s.state.ID()
	names, _ := s.files.List(dir)
	for _, name := range names {
		info, err := s.files.Stat(dir + "/" + name)
		s.must(err)
		paths, size = append(paths, dir+"/"+name), size+info.Size()
	}
	return paths, size
}

type noChangelog struct{}

func (noChangelog) Append(int, storage.Write) error { return nil }
func (noChangelog) Commit() error                   { return nil }
func (noChangelog) Mark(int) []byte                 { return []byte("{}") }

// TestRunsAgainstMap has runs of many pages, and merges that take several spills. Half way, the state
// moves into a cluster's slot, where the pages are in Pebble.
func TestRunsAgainstMap(t *testing.T) {
	for seed := range uint64(2) {
		s, inSlot, unfinished := newSpillingTable(t, seed), false, map[bool]int{}
		for epoch := range 120 {
			s.epoch(1+s.random.IntN(200), 1000)
			unfinished[inSlot] += len(s.spilled.merges)
			switch {
			case epoch == 60:
				replica, err := s.store.Replica(s.state.ID(), 0)
				s.must(err)
				slots, err := storage.OpenSlots([]*storage.Replica{replica}, noChangelog{})
				s.must(err)
				s.must(slots.Adopt(s.state, func(storage.TaskID) int { return 0 }, nil))
				s.state, inSlot = slots.All()[0], true
				s.open()
			case s.random.IntN(10) > 0:
				continue
			case inSlot:
				s.open()
			default:
				s.crash()
			}
			s.check()
		}
		s.check()
		if unfinished[false] == 0 || unfinished[true] == 0 {
			t.Errorf("seed %d: merges were unfinished only so often, in a slot or not: %v", seed, unfinished)
		}
	}
}

// Format 1 spilled each record to a key of its own. Those are the oldest run, until a merge replaces them.
func TestRecordsThatFormat1SpilledAreRead(t *testing.T) {
	s := newSpillingTable(t, 0)
	replica, err := s.store.Replica(s.state.ID(), 0)
	s.must(err)
	for i := range 4000 {
		key, value := s.anyKey(1000), bytes.Repeat([]byte{byte(i)}, 1+i%300)
		s.want[string(key)] = string(value)
		s.must(replica.Replay(storage.Write{Key: append([]byte("t\x00\x00\x00\x00\x00\x00j\x00e"), key...), Value: value}))
	}
	s.must(replica.Save([]byte("{}")))
	slots, err := storage.OpenSlots([]*storage.Replica{replica}, noChangelog{})
	s.must(err)
	s.state = slots.All()[0]
	for range 4 {
		s.open()
		s.check()
		for range 4 {
			s.epoch(30, 1000)
		}
		s.commit()
	}
	s.open()
	s.check()
	if slices.ContainsFunc(s.spilled.all, func(r *spilledRun) bool { return r.Number == 0 }) {
		t.Error("they were never merged")
	}
}

func TestRunsGiveTheirSpaceBack(t *testing.T) {
	s := newSpillingTable(t, 0)
	for epoch := range 100 {
		s.epoch(100, 200)
		var live int64
		for key, value := range s.want {
			live += int64(len(key) + len(value))
		}
		s.commit()
		if paths, size := s.runFiles(); size > 3*live || len(paths) > 12 {
			t.Fatalf("epoch %d: %d files have %d bytes, for %d of rows", epoch, len(paths), size, live)
		}
	}
	s.Clear()
	clear(s.want)
	s.commit()
	if paths, _ := s.runFiles(); len(paths) > 0 {
		t.Errorf("%v are left", paths)
	}
	s.crash()
	s.check()
}

func TestDamageToARunIsReported(t *testing.T) {
	s := newSpillingTable(t, 0)
	s.epoch(4000, 1000)
	s.commit()
	paths, size := s.runFiles()
	file, err := s.files.OpenReadWrite(paths[0], vfs.WriteCategoryUnspecified)
	s.must(err)
	defer file.Close()
	for at := size - 1; at >= 0; at -= size / 20 {
		var old [1]byte
		_, err := file.ReadAt(old[:], at)
		s.must(err)
		_, err = file.WriteAt([]byte{^old[0]}, at)
		s.must(err)
		kept, err := OpenKeyed(s.task.Journal(0), true)
		if err == nil {
			err = kept.All(func(_, _ []byte) error { return nil })
		}
		if !errors.Is(err, storage.ErrCorrupt) || !strings.Contains(err.Error(), paths[0]) {
			t.Errorf("damage at %d of %d gives %v", at, size, err)
		}
		_, err = file.WriteAt(old[:], at)
		s.must(err)
	}
}
