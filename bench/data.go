package main

import (
	"fmt"
	"math/rand/v2"
	"time"
)

const (
	partitions = 4
	disorder   = 500 * time.Millisecond
	republish  = 2 * time.Minute // how often each user is published again
	repeatSpan = 2 * time.Second // how far back a repeat finds its original
	timeLayout = "2006-01-02T15:04:05.000Z"
)

// dataset describes the generated data. Every row is a function of its index,
// so nothing is held in memory and any row can be made again for the check.
type dataset struct {
	start   time.Time
	logs    int
	logStep time.Duration // event time between two logs
	users   int
}

func newDataset(logs int) dataset {
	// Yesterday is within the broker's retention, and far enough back that a fast
	// live feed does not take event time past the wall clock.
	start := time.Now().UTC().Add(-24 * time.Hour).Truncate(time.Hour)
	return dataset{start: start, logs: logs, logStep: 100 * time.Microsecond, users: 100_000}
}

// dice gives the random choices of one row.
type dice struct{ rand.PCG }

// Each use of an index has its own sequence of choices.
const (
	forLog = iota + 1
	forUser
	forRepeat
	forPartition
)

func diceFor(use uint64, index int) (d dice) {
	d.Seed(use, uint64(index)*0x9e3779b97f4a7c15)
	return d
}

func (d *dice) below(n int) int            { return int(d.Uint64() % uint64(n)) }
func (d *dice) pick(from ...string) string { return from[d.below(len(from))] }

type logRow struct {
	ts                           time.Time
	counter, userID              int
	level, service, traceID, msg string
}

type userRow struct {
	ts               time.Time
	userID           int
	username, region string
}

func (d dataset) logSent(i int) time.Time { return d.start.Add(time.Duration(i) * d.logStep) }

func (d dataset) log(i int) logRow {
	r := diceFor(forLog, i)
	return logRow{
		ts:      d.logSent(i).Add(-time.Duration(r.below(int(disorder)))).Truncate(time.Millisecond),
		counter: i,
		userID:  r.below(d.users),
		level:   r.pick("info", "info", "info", "warn", "error"),
		service: r.pick("checkout", "search", "gateway", "billing"),
		traceID: fmt.Sprintf("%016x%016x", r.Uint64(), r.Uint64()),
		msg: fmt.Sprintf("%s /api/v1/%s/%d returned %s in %d ms", r.pick("GET", "POST"),
			r.pick("orders", "carts", "items"), r.below(1e7), r.pick("200", "200", "404", "500"), r.below(900)),
	}
}

func isRepeat(i int) bool { return i%10 == 9 }

// original gives the index of the log that record i of the feed with repeats carries.
func (d dataset) original(i int) int {
	if !isRepeat(i) {
		return i
	}
	r := diceFor(forRepeat, i)
	i -= 1 + r.below(min(i, int(repeatSpan/d.logStep)))
	if isRepeat(i) {
		i--
	}
	return i
}

// roster is every user in turn, over and over, for a stretch of event time.
type roster struct {
	from        time.Time
	users, rows int
}

// roster starts lead before the first log and ends trail after the last.
func (d dataset) roster(lead, trail time.Duration) roster {
	span := lead + time.Duration(d.logs)*d.logStep + trail
	return roster{from: d.start.Add(-lead), users: d.users, rows: int(span / (republish / time.Duration(d.users)))}
}

func (r roster) sent(i int) time.Time {
	return r.from.Add(time.Duration(i) * (republish / time.Duration(r.users)))
}

func (r roster) user(i int) userRow {
	id, choices := i%r.users, diceFor(forUser, i)
	return userRow{
		ts:       r.sent(i).Truncate(time.Millisecond),
		userID:   id,
		username: fmt.Sprintf("user_%d", id),
		region:   choices.pick("eu-west", "us-east", "ap-south", "sa-east"),
	}
}

// feed is the content of one topic.
type feed struct {
	name   string // equal names mean equal content
	source string // what the SQL calls it
	rows   int
	sent   func(i int) time.Time // the record's timestamp, which never falls
	record func(i int) (key, value []byte)
}

// partitionOf spreads records at random, so that no topic is partitioned by key.
func partitionOf(i int) int32 {
	r := diceFor(forPartition, i)
	return int32(r.below(partitions))
}

func (d dataset) logFeed() feed {
	return feed{name: "logs", source: "LOGS", rows: d.logs, sent: d.logSent,
		record: func(i int) (_, _ []byte) { return nil, d.log(i).json() }}
}

func (d dataset) repeatFeed() feed {
	return feed{name: "logs_with_repeats", source: "LOGS", rows: d.logs, sent: d.logSent,
		record: func(i int) (_, _ []byte) { return nil, d.log(d.original(i)).json() }}
}

// feed gives records a key, without which Flink cannot read a topic as a table.
func (r roster) feed(name string) feed {
	return feed{name: name, source: "USERS", rows: r.rows, sent: r.sent,
		record: func(i int) (_, _ []byte) {
			u := r.user(i)
			return fmt.Appendf(nil, `{"user_id":%d}`, u.userID), u.json()
		}}
}

func (l logRow) json() []byte {
	return fmt.Appendf(nil, `{"ts":"%s","counter":%d,"level":"%s","service":"%s","trace_id":"%s","user_id":%d,"msg":"%s"}`,
		l.ts.Format(timeLayout), l.counter, l.level, l.service, l.traceID, l.userID, l.msg)
}

func (u userRow) json() []byte {
	return fmt.Appendf(nil, `{"ts":"%s","user_id":%d,"username":"%s","region":"%s"}`,
		u.ts.Format(timeLayout), u.userID, u.username, u.region)
}
