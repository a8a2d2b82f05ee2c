package main

import (
	"context"
	"fmt"
	"math"
	"sync"
	"time"
)

const (
	// tightMemory is the smallest budget that braid keeps to, and ampleMemory holds all the state here.
	tightMemory, ampleMemory = 128 << 20, 2 << 30
	// restTime is a little more than braid waits before it gives memory back.
	restTime = 15 * time.Second
)

// budget has the cases in which memory is hardest to keep to --memory, and to give back.
func (d dataset) budget() []workload {
	return []workload{d.upTo(1_000_000).chain(), d.upTo(5_000_000).restartWithLess(), d.upTo(1_000_000).jump(), d.upTo(1_500_000).rest()}
}

func (d dataset) upTo(logs int) dataset {
	d.logs = min(d.logs, logs)
	return d
}

// narrowFeed has a key for each row.
func (d dataset) narrowFeed() feed {
	return d.feed("held", "HELD", func(i int) (_, _ []byte) { return nil, narrowRow(d.logSent(i), i) }).asFiles()
}

// chain pairs all the rows of a table with each other, and joins those pairs again.
func (d dataset) chain() workload {
	d.logs = int(math.Sqrt(float64(d.logs)))
	items := d.feed("items", "ITEMS", func(i int) (_, _ []byte) { return nil, fmt.Appendf(nil, `{"id":%d,"kind":1}`, i) }).asFiles()
	return workload{name: "memory/chain", query: "chain", feeds: []feed{items}, columns: "one, other, kind",
		changing: true, memory: tightMemory, once: true,
		want: sync.OnceValue(func() digest {
			return digestOf(d.logs*d.logs, func(g *digest, i int) { g.add("%d|%d|1", i/d.logs, i%d.logs) })
		})}
}

// jump closes a session for each row at once, since a file has no watermark until its end.
func (d dataset) jump() workload {
	return workload{name: "memory/jump", query: "jump", feeds: []feed{d.narrowFeed()}, columns: "id, longest",
		changing: true, memory: tightMemory, once: true,
		want: sync.OnceValue(func() digest { return digestOf(d.logs, func(g *digest, i int) { g.add("%d|1", i) }) })}
}

// restartWithLess fills a join under an ample budget. Its cost is that of a restart under a tight one.
func (d dataset) restartWithLess() workload {
	w := d.restart(sizes{restartRows: d.logs, restartMemory: tightMemory})
	w.name = "memory/restart"
	w.measure = func(b braid, ctx context.Context, j job) (f figures, err error) {
		var want digest
		for round, memory := range []int64{ampleMemory, tightMemory} {
			j.memory = memory
			if err := d.sendProbes(ctx, j, round, &want); err != nil {
				return f, err
			}
			f.cost, err = b.killOnceAnswered(ctx, j, want)
			if err != nil {
				return f, err
			}
		}
		return f, nil
	}
	return w
}

// rest gives as its peak what stays resident once the join has read a backlog, and then idled.
func (d dataset) rest() workload {
	w := d.join("memory/rest")
	w.measure, w.once = braid.measureRest, true
	return w
}

func (b braid) measureRest(ctx context.Context, j job) (f figures, err error) {
	p, url, err := b.serve(ctx, j)
	if err != nil {
		return f, err
	}
	defer p.kill()
	if err := postSQL(ctx, j, url); err != nil {
		return f, err
	}
	if err := b.awaitTable(ctx, j, p); err != nil {
		return f, err
	}
	if err := b.awaitRows(ctx, j, p, j.want().rows, stallLimit); err != nil {
		return f, err
	}
	began := time.Now()
	if err := p.until("it had rested", func() (bool, error) { return time.Since(began) > restTime, nil }); err != nil {
		return f, err
	}
	resident := statusBytes(p.cmd.Process.Pid, "VmRSS")
	f.cost = p.kill()
	f.PeakMemory = resident
	return f, b.check(ctx, j, p, j.want())
}
