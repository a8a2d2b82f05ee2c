package pipeline

import (
	"sync/atomic"
	"time"
)

const (
	// busyBytes of input make a process busy. It rests once it has read under quietBytes for a
	// while, which is longer than buffers are kept for.
	busyBytes, quietBytes = 1 << 20, 256 << 10
	shortestQuiet         = 12 * time.Second
	// A feed that comes in bursts doubles that while, so that it does not pay for a rest after each.
	longestQuiet, burstGap = 4 * time.Minute, time.Minute
	// activityStep is how often a busy process is looked at.
	activityStep = time.Second
)

// Activity tells a process that is busy from one that is at rest, by what its pipelines read.
type Activity struct {
	read atomic.Int64
	// wake is raised as read passes busyBytes.
	wake signal
}

func (a *Activity) note(bytes int) {
	if bytes == 0 {
		return
	} else if now := a.read.Add(int64(bytes)); now >= busyBytes && now-int64(bytes) < busyBytes {
		a.wake.raise()
	}
}

// Watch calls busy as work begins, and rest once it is over. rest returns false to be called
// again. Watch returns when done is closed.
func (a *Activity) Watch(done <-chan struct{}, busy func(), rest func() bool) {
	patience, soon := shortestQuiet, (<-chan time.Time)(nil)
	for {
		select {
		case <-done:
			return
		case <-soon:
			patience, soon = shortestQuiet, nil
			continue
		case <-a.wake:
		}
		if soon != nil {
			patience = min(2*patience, longestQuiet)
		}
		busy()
		for quiet, mark := time.Duration(0), a.read.Load(); quiet < patience || !rest(); quiet += activityStep {
			select {
			case <-done:
				return
			case <-time.After(activityStep):
			}
			if read := a.read.Load(); read-mark >= quietBytes {
				quiet, mark = -activityStep, read
			}
		}
		a.read.Store(0)
		soon = time.After(burstGap)
	}
}

// noteRound follows each round. Once they have been small for a while, it drops the decoders and
// intakes, which have large buffers and still point into those of the sources.
func (in *inputs) noteRound(bytes int) {
	const smallBytes = 64 << 10
	in.Config.Memory.Activity.note(bytes)
	if bytes > smallBytes {
		in.lastLarge = time.Now()
	} else if !in.lastLarge.IsZero() && time.Since(in.lastLarge) > spareLife {
		in.lastLarge = time.Time{}
		clear(in.round[len(in.round):cap(in.round)])
		for _, r := range in.readers {
			r.updateUnseen()
			clear(r.decoders)
		}
		in.dataflow.DropIntakes()
	}
}
