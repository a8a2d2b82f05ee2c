package engine

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"braid/storage"
)

// diskInterval is how often a pipeline that waits for room looks again.
const diskInterval = time.Second

// minFreeDisk leaves room for the epochs under way, Pebble's flushes and compactions,
// and the writes with which the outbox drains.
func (c *Config) minFreeDisk(room storage.Room) int64 {
	return cmp.Or(int64(c.MinFreeDisk), min(max(room.Total/20, 256<<20), 2<<30))
}

// awaitDisk holds up reading, between epochs, while the disk is nearly full. A query
// fails instead, which frees its scratch space.
func (p *pipeline) awaitDisk(stop, abort context.Context) error {
	defer p.monitor.setDiskWait("")
	for waited := false; abort.Err() == nil; waited = true {
		room, known := p.state.Room()
		least := p.config.minFreeDisk(room)
		if p.scratch {
			// Most queries need next to none, and temporary folders are often small.
			least = min(least, room.Total/20)
		} else if waited {
			// Without a margin it would stop again after each epoch.
			least += least / 8
		}
		if !known || room.Free >= least {
			if waited {
				p.monitor.notify(false, "the disk has room, so reading goes on")
			}
			break
		}
		free := humanize.IBytes(uint64(room.Free))
		if p.scratch {
			return fmt.Errorf("the disk of %s has only %s free; make room, or set TMPDIR to a folder on another", room.Dir, free)
		}
		reason := fmt.Sprintf("the disk of %s has %s free, so reading waits until it has %s. Make room there, or lower --min-free-disk; it goes on by itself",
			room.Dir, free, humanize.IBytes(uint64(p.config.minFreeDisk(room)/8*9)))
		p.monitor.setDiskWait(reason)
		p.monitor.remind("disk", "%s", reason)
		if err := p.sayStuck(); err != nil {
			return err
		}
		select {
		case <-time.After(diskInterval):
		case <-stop.Done():
			// All that was read is committed, and a last round would only take more room.
			return stop.Err()
		case <-abort.Done():
		}
	}
	return nil
}

func (m *monitor) setDiskWait(reason string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.diskWait = reason
}
