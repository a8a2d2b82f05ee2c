package main

import (
	"context"
	"fmt"
	"hash/crc32"
	"math"
	"runtime"
	"sync"
	"time"

	"braid/internal/localch"
)

// digest sums up a result whatever the order of its rows.
type digest struct{ rows, checksum uint64 }

// add takes a row as its values with bars between them.
func (g *digest) add(format string, values ...any) {
	g.rows++
	g.checksum += uint64(crc32.ChecksumIEEE(fmt.Appendf(make([]byte, 0, 256), format, values...)))
}

// digestQuery makes ClickHouse compute what digest.add does.
func digestQuery(columns, from string) string {
	return fmt.Sprintf("SELECT count(), ifNull(sum(CRC32(concatWithSeparator('|', %s))), 0) FROM %s", columns, from)
}

// resultQuery gives the digest of what the job has written.
func (j job) resultQuery() string {
	from := j.id
	switch {
	case j.changing:
		from += "_current"
	case j.nexmark != nil && j.nexmark.ProcessingTime:
		from = "(SELECT bidder, sum(offers) FROM " + from + " GROUP BY bidder)"
	}
	return digestQuery(j.columns, from)
}

func (j job) check(ctx context.Context, clickhouse *localch.Server, want digest) error {
	var got digest
	if err := scan(ctx, clickhouse, j.resultQuery(), &got.rows, &got.checksum); err != nil {
		return err
	}
	if got != want {
		return fmt.Errorf("ClickHouse has %d rows with checksum %d, want %d with %d", got.rows, got.checksum, want.rows, want.checksum)
	}
	return nil
}

const (
	logColumns   = "toUnixTimestamp64Milli(ts), counter, level, service, trace_id, user_id, msg"
	userColumns  = logColumns + ", username, region"
	replyColumns = logColumns + ", status, host"
)

// addLog takes a log and the columns that a join has added to it.
func (g *digest) addLog(l logRow, joined ...any) {
	format := "%d|%d|%s|%s|%s|%d|%s"
	for range joined {
		format += "|%v"
	}
	g.add(format, append([]any{l.ts.UnixMilli(), l.counter, l.level, l.service, l.traceID, l.userID, l.msg}, joined...)...)
}

// digestOf adds up, on every core, the rows that each index below n gives.
func digestOf(n int, rows func(g *digest, i int)) (sum digest) {
	parts := make([]digest, runtime.GOMAXPROCS(0))
	var workers sync.WaitGroup
	for p := range parts {
		workers.Go(func() {
			var g digest
			for i := p; i < n; i += len(parts) {
				rows(&g, i)
			}
			parts[p] = g
		})
	}
	workers.Wait()
	for _, g := range parts {
		sum.rows += g.rows
		sum.checksum += g.checksum
	}
	return sum
}

func (d dataset) allLogs() digest {
	return digestOf(d.logs, func(g *digest, i int) { g.addLog(d.log(i)) })
}

func (d dataset) distinctLogs() digest {
	return digestOf(d.logs, func(g *digest, i int) {
		if !isTenth(i) {
			g.addLog(d.log(i))
		}
	})
}

func (d dataset) pairs() digest {
	r := d.userStream()
	return digestOf(d.logs, func(g *digest, i int) {
		l := d.log(i)
		for j := l.userID; j < r.rows; j += r.users {
			if r.ts(j).Sub(l.ts).Abs() <= d.window {
				u := r.user(j)
				g.addLog(l, u.username, u.region)
			}
		}
	})
}

// lookups gives each log the user's row at its time, and latestLookups the last of all.
func (d dataset) lookups() digest       { return d.lookupsAhead(0) }
func (d dataset) latestLookups() digest { return d.lookupsAhead(math.MaxInt64) }

func (d dataset) lookupsAhead(ahead time.Duration) digest {
	r := d.userTable()
	return digestOf(d.logs, func(g *digest, i int) {
		l, inForce := d.log(i), -1
		for j := l.userID; j < r.rows && r.ts(j).Sub(l.ts) <= ahead; j += r.users {
			inForce = j
		}
		if inForce >= 0 {
			u := r.user(inForce)
			g.addLog(l, u.username, u.region)
		}
	})
}

func (d dataset) answeredLogs() digest {
	return digestOf(d.logs, func(g *digest, i int) {
		r := d.reply(i)
		g.addLog(r.log, r.status, r.host)
	})
}
