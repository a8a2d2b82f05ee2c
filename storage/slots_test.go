package storage

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// memoryChangelog is that of one slot. Its mark is the number of committed writes.
type memoryChangelog struct{ committed, open []Write }

func (c *memoryChangelog) Append(_ int, w Write) error {
	c.open = append(c.open, Write{bytes.Clone(w.Key), bytes.Clone(w.Value), w.Deleted})
	return nil
}

func (c *memoryChangelog) Commit() error {
	c.committed, c.open = append(c.committed, c.open...), nil
	return nil
}

func (c *memoryChangelog) Mark(int) []byte { return []byte(strconv.Itoa(len(c.committed))) }

// takeOver aborts what is open, and opens the slot on a machine.
func (c *memoryChangelog) takeOver(t *testing.T, files vfs.FS) (*Store, *Replica, *Pipeline) {
	store, _ := openPipeline(t, files, "state")
	replica, err := store.Replica("0123456789abcdef", 0)
	must(t, err)
	from, _ := strconv.Atoi(string(replica.Mark)) // zero for a new one
	for _, w := range c.committed[from:] {
		must(t, replica.Replay(w))
	}
	c.open = nil
	must(t, replica.Save(c.Mark(0)))
	slots, err := OpenSlots([]*Replica{replica}, c)
	must(t, err)
	return store, replica, slots.All()[0]
}

// A slot's large blocks are files on the machine that sealed them, and whole in the changelog.
func TestSlotsBlocksSurviveCrashesAndMoves(t *testing.T) {
	for seed := range uint64(4) {
		rng, log := rand.New(rand.NewPCG(seed, 0)), &memoryChangelog{}
		machines, here := [...]*vfs.MemFS{vfs.NewCrashableMem(), vfs.NewCrashableMem()}, 0
		store, replica, p := log.takeOver(t, machines[here])
		mostFiles := 0
		deliver := func() bool {
			found, err := p.Queue(0).DeliverNext(func(got Block) error {
				if want := numberedBlock(int(got.Number)); got.Token != want.Token || !bytes.Equal(got.Data, want.Data) {
					t.Fatalf("seed %d: block %s with %d bytes, want %s with %d", seed, got.Token, len(got.Data), want.Token, len(want.Data))
				}
				return nil
			})
			must(t, err)
			return found
		}
		for range 150 {
			switch step := rng.IntN(30); {
			case step < 9:
				must(t, p.AddBlock(numberedBlock(int(p.Queue(0).staged.Sealed.Blocks))))
			case step < 14:
				must(t, p.Commit(nil))
			case step < 16:
				must(t, p.Commit(nil))
				if oldest, next := p.Queue(0).Blocks(); next-oldest >= 2 {
					must(t, p.Queue(0).Merge(2, func(blocks []Block) []Block { return blocks[1:] }))
				}
			case step < 28:
				deliver()
			default:
				machines[here] = machines[here].CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 50 * rng.IntN(3), RNG: rng})
				here = rng.IntN(len(machines))
				store, replica, p = log.takeOver(t, machines[here])
			}
			mostFiles = max(mostFiles, spoolFileCount(t, store))
		}
		must(t, p.Commit(nil))
		for deliver() {
			continue
		}
		must(t, p.Commit(nil))
		if n := spoolFileCount(t, store); mostFiles == 0 || n > maxSpareFiles {
			t.Errorf("seed %d: there were up to %d files, and %d are left", seed, mostFiles, n)
		}
		must(t, errors.Join(p.CloseTasks(), replica.Drop()))
		if n := spoolFileCount(t, store); n > 0 {
			t.Errorf("seed %d: %d files outlive their replica", seed, n)
		}
	}
}
