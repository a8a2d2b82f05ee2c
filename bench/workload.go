package main

import (
	"fmt"
	"hash/crc32"
	"sync"
	"time"
)

// joinWindow is the WITHIN of sql/*/join.sql.
const joinWindow = time.Minute

// workload is a query's input and its right answer. The query itself is in
// sql/ENGINE/NAME.sql.
type workload struct {
	name    string
	feeds   []feed
	columns string // of the result, in the order in which digest.add takes them
	want    func() digest
}

const (
	logColumns    = "toUnixTimestamp64Milli(ts), counter, level, service, trace_id, user_id, msg"
	joinedColumns = logColumns + ", username, region"
)

func workloads(d dataset) []workload {
	stream := d.roster(joinWindow, joinWindow)
	// Every user has a version before the first log, and the table's watermark passes the last.
	table := d.roster(republish+time.Second, 10*time.Second)
	return []workload{
		{"ingest", []feed{d.logFeed()}, logColumns,
			sync.OnceValue(d.allLogs)},
		{"avro", []feed{d.avroFeed()}, logColumns,
			sync.OnceValue(d.allLogs)},
		{"join", []feed{d.logFeed(), stream.feed("user_stream")}, joinedColumns,
			sync.OnceValue(func() digest { return d.pairs(stream) })},
		{"lookup", []feed{d.logFeed(), table.feed("user_table")}, joinedColumns,
			sync.OnceValue(func() digest { return d.lookups(table) })},
		{"dedup", []feed{d.repeatFeed()}, logColumns,
			sync.OnceValue(d.distinctLogs)},
	}
}

func (w workload) inputRows() (n int) {
	for _, f := range w.feeds {
		n += f.rows
	}
	return n
}

// digest sums up a result whatever the order of its rows.
type digest struct{ rows, checksum uint64 }

// add takes a log, and the user that it is joined with if there is one.
func (g *digest) add(l logRow, u *userRow) {
	text := fmt.Appendf(make([]byte, 0, 256), "%d|%d|%s|%s|%s|%d|%s",
		l.ts.UnixMilli(), l.counter, l.level, l.service, l.traceID, l.userID, l.msg)
	if u != nil {
		text = fmt.Appendf(text, "|%s|%s", u.username, u.region)
	}
	g.rows++
	g.checksum += uint64(crc32.ChecksumIEEE(text))
}

// digestQuery makes ClickHouse compute what digest.add does.
func (w workload) digestQuery(table string) string {
	return fmt.Sprintf("SELECT count(), ifNull(sum(CRC32(concatWithSeparator('|', %s))), 0) FROM %s", w.columns, table)
}

func (d dataset) allLogs() (g digest) {
	for i := range d.logs {
		g.add(d.log(i), nil)
	}
	return g
}

func (d dataset) distinctLogs() (g digest) {
	for i := range d.logs {
		if !isRepeat(i) {
			g.add(d.log(i), nil)
		}
	}
	return g
}

func (d dataset) pairs(r roster) (g digest) {
	for i := range d.logs {
		l := d.log(i)
		for j := l.userID; j < r.rows; j += r.users {
			if u := r.user(j); u.ts.Sub(l.ts).Abs() <= joinWindow {
				g.add(l, &u)
			}
		}
	}
	return g
}

func (d dataset) lookups(r roster) (g digest) {
	for i := range d.logs {
		l := d.log(i)
		var inForce *userRow
		for j := l.userID; j < r.rows; j += r.users {
			u := r.user(j)
			if u.ts.After(l.ts) {
				break
			}
			inForce = &u
		}
		if inForce != nil {
			g.add(l, inForce)
		}
	}
	return g
}
