package state

import (
	"time"

	"braid/exec/nanos"
)

// A large log is far beyond the processor's cache, and a probe that waited for each slot, link and
// row in turn would do little else. So a batch's probes are first walked together, one step for all
// of them before the next, with each step only prefetching what the next will read.

// Reach says which rows a probe will look at: those from Back before its time to Ahead after it.
type Reach struct {
	Back, Ahead time.Duration
	// Newest is set where it wants only the latest of them.
	Newest bool
}

// walk is a probe on its way along a chain.
type walk struct {
	first, last int64
	id          uint64
}

// warmSteps is how far along a chain Warm goes. Rows of a longer one are often probed, and so cached.
const warmSteps = 12

// Warm prefetches what probes by some rows will read.
func (l *Log) Warm(hashes []uint64, times []int64, rows []int32, reach Reach) {
	l.index.warm(hashes, rows)
	walks, floor := l.walks[:0], l.floor()
	for _, row := range rows {
		if id := l.index.get(hashes[row]); id >= floor {
			walks = append(walks, walk{nanos.Add(times[row], -reach.Back), nanos.Add(times[row], reach.Ahead), id})
		}
	}
	l.walks = walks
	for step := 0; step < warmSteps && len(walks) > 0; step++ {
		for i := range walks {
			// A row ends where the next begins.
			links, position := l.blocks[walks[i].id/blockRows-l.Hot].links, int(walks[i].id%blockRows)
			Prefetch(&links[position])
			Prefetch(&links[min(position+1, len(links)-1)])
		}
		going := walks[:0]
		for _, w := range walks {
			h := l.hotAt(w.id)
			if w.first <= h.Time && h.Time <= w.last {
				prefetchBytes(h.block.row(int(w.id % blockRows)))
				if reach.Newest {
					w.first = h.Time
				}
			}
			w.id = h.older()
			if w.id >= floor && h.ceiling >= w.first {
				going = append(going, w)
			}
		}
		walks = going
	}
}

// dueRows lists the rows of one block that a sweep is about to visit, as a push would.
type dueRows struct {
	hashes []uint64
	times  []int64
	rows   []int32
}

func (l *Log) announceDue(b *block, horizon DueTimes) {
	d := &l.due
	d.hashes, d.times, d.rows = d.hashes[:0], d.times[:0], d.rows[:0]
	for i := range b.links {
		if row := &b.links[i]; row.isDue(horizon) {
			d.rows = append(d.rows, int32(len(d.rows)))
			d.hashes, d.times = append(d.hashes, l.Packer.HashOf(b.data[row.start:])), append(d.times, row.Time)
		}
	}
	l.WarmDue(d.hashes, d.times, d.rows)
}
