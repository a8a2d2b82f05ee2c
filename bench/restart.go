package main

import (
	"context"
	"math"
	"strconv"
	"time"
)

const (
	restarts = 3
	// probes is how many held rows each start of braid is asked for.
	probes = 1000
)

// restart holds narrow rows from files in a join, whose other side is a topic of probes.
func (d dataset) restart(s sizes) workload {
	d.logs = s.restartRows
	asked := d.feed("probes", "PROBES", nil)
	asked.rows = 0
	return workload{name: "restart", query: "restart", feeds: []feed{d.narrowFeed(), asked}, columns: "toUnixTimestamp64Milli(ts), id",
		want: func() digest { return digest{} }, rate: math.MaxInt, memory: s.restartMemory, once: true,
		measure: func(b braid, ctx context.Context, j job) (figures, error) { return b.measureRestarts(ctx, j, d) }}
}

func narrowRow(ts time.Time, id int) []byte {
	row := strconv.AppendInt(append(make([]byte, 0, 48), `{"ts":`...), ts.UnixMilli(), 10)
	return append(strconv.AppendInt(append(row, `,"id":`...), int64(id), 10), '}')
}

// measureRestarts starts braid, kills it once it has answered some probes, and does so
// again. The first probes ask for the last rows of the files, so their answers prove
// that the state is full and committed. The others ask for rows from all over it.
func (b braid) measureRestarts(ctx context.Context, j job, d dataset) (f figures, err error) {
	var want digest
	for round := range 1 + restarts {
		if err := d.sendProbes(ctx, j, round, &want); err != nil {
			return f, err
		}
		c, err := b.killOnceAnswered(ctx, j, want)
		if err != nil {
			return f, err
		}
		if round == 0 {
			f.cost = c
		} else {
			f.Restarts = append(f.Restarts, c)
		}
	}
	f.State, err = folderSize(j.stateDir())
	return f, err
}

// sendProbes produces those of a round, and adds their answers to want.
func (d dataset) sendProbes(ctx context.Context, j job, round int, want *digest) error {
	id := func(i int) int {
		if round == 0 {
			return d.logs - 1 - i
		}
		r := diceFor(forProbe, round*probes+i)
		return r.below(d.logs)
	}
	asked, end := j.topics[1], d.logSent(d.logs)
	asked.feed.rows = probes
	asked.feed.sent = func(int) time.Time { return end }
	asked.feed.record = func(i int) (_, _ []byte) { return nil, narrowRow(end, id(i)) }
	if err := produce(ctx, j.kafka, []topic{asked}, 0); err != nil {
		return err
	}
	for i := range probes {
		want.add("%d|%d", d.logSent(id(i)).UnixMilli(), id(i))
	}
	return nil
}

func (b braid) killOnceAnswered(ctx context.Context, j job, want digest) (cost, error) {
	p, err := j.start(ctx, b)
	if err != nil {
		return cost{}, err
	}
	defer p.kill()
	if err := b.awaitTable(ctx, j, p); err != nil {
		return cost{}, err
	}
	// No row comes while the state fills, so only -timeout bounds the wait.
	if err := b.awaitRows(ctx, j, p, want.rows, math.MaxInt64); err != nil {
		return cost{}, err
	}
	return p.kill(), b.check(ctx, j, p, want)
}
