package main

import (
	"fmt"
	"time"
)

const (
	disorder   = 500 * time.Millisecond
	repeatSpan = 2 * time.Second // how far back a repeat finds its original
	replyDelay = 2 * time.Second // how long after its log a prompt reply comes
	timeLayout = "2006-01-02T15:04:05.000Z"
)

var regions = []string{"eu-west", "us-east", "ap-south", "sa-east"}

// dataset describes the generated data. Every row is a function of its index,
// so nothing is held in memory and any row can be made again for the check.
type dataset struct {
	start      time.Time
	logs       int
	logStep    time.Duration // event time between two logs
	users      int
	hotUsers   int           // half the logs are theirs, if there are any
	window     time.Duration // of the join
	partitions int
}

func newDataset(logs int) dataset {
	// Yesterday is within the broker's retention, and far enough back that a fast
	// live feed does not take event time past the wall clock.
	start := time.Now().UTC().Add(-24 * time.Hour).Truncate(time.Hour)
	return dataset{start: start, logs: logs, logStep: 100 * time.Microsecond, users: 100_000, window: time.Minute, partitions: 4}
}

// republish is how often each user is sent again: so that a log's window holds one of them.
func (d dataset) republish() time.Duration { return 2 * d.window }

// feed names a feed after all that shapes the logs.
func (d dataset) feed(kind, source string, record func(i int) (key, value []byte)) feed {
	return feed{name: fmt.Sprintf("%s_%d_%d_%d_%d", kind, d.logs, d.users, d.hotUsers, d.partitions),
		source: source, rows: d.logs, partitions: d.partitions, sent: d.logSent, record: record}
}

type logRow struct {
	ts                           time.Time
	counter, userID              int
	level, service, traceID, msg string
}

func (d dataset) logSent(i int) time.Time { return d.start.Add(time.Duration(i) * d.logStep) }

func (d dataset) log(i int) logRow {
	r := diceFor(forLog, i)
	l := logRow{
		ts:      d.logSent(i).Add(-time.Duration(r.below(int(disorder)))).Truncate(time.Millisecond),
		counter: i,
		userID:  r.below(d.users),
		level:   r.pick("info", "info", "info", "warn", "error"),
		service: r.pick("checkout", "search", "gateway", "billing"),
		traceID: fmt.Sprintf("%016x%016x", r.Uint64(), r.Uint64()),
		msg: fmt.Sprintf("%s /api/v1/%s/%d returned %s in %d ms", r.pick("GET", "POST"),
			r.pick("orders", "carts", "items"), r.below(1e7), r.pick("200", "200", "404", "500"), r.below(900)),
	}
	if d.hotUsers > 0 && r.below(2) == 0 {
		l.userID = r.below(d.hotUsers) * (d.users / d.hotUsers)
	}
	return l
}

func (l logRow) json() []byte {
	return fmt.Appendf(nil, `{"ts":"%s","counter":%d,"level":"%s","service":"%s","trace_id":"%s","user_id":%d,"msg":"%s"}`,
		l.ts.Format(timeLayout), l.counter, l.level, l.service, l.traceID, l.userID, l.msg)
}

func (d dataset) logFeed() feed {
	return d.feed("logs", "LOGS", func(i int) (_, _ []byte) { return nil, d.log(i).json() })
}

func isTenth(i int) bool { return i%10 == 9 }

// original gives the index of the log that record i of the feed with repeats carries.
func (d dataset) original(i int) int {
	if !isTenth(i) {
		return i
	}
	r := diceFor(forRepeat, i)
	i -= 1 + r.below(min(i, int(repeatSpan/d.logStep)))
	if isTenth(i) {
		i--
	}
	return i
}

func (d dataset) repeatFeed() feed {
	return d.feed("repeats", "LOGS", func(i int) (_, _ []byte) { return nil, d.log(d.original(i)).json() })
}

type replyRow struct {
	ts     time.Time
	log    logRow
	status int
	host   string
}

func (d dataset) replySent(i int) time.Time { return d.logSent(i).Add(replyDelay) }

// reply i answers log i, except that every tenth answers any of the tenth logs so far.
func (d dataset) reply(i int) replyRow {
	r, answered := diceFor(forReply, i), i
	if isTenth(i) {
		answered -= 10 * r.below(i/10+1)
	}
	return replyRow{ts: d.replySent(i).Truncate(time.Millisecond), log: d.log(answered),
		status: 200 + 100*r.below(4), host: fmt.Sprintf("web-%d", r.below(500))}
}

func (d dataset) replyFeed() feed {
	f := d.feed("replies", "REPLIES", func(i int) (_, _ []byte) {
		r := d.reply(i)
		return nil, fmt.Appendf(nil, `{"ts":"%s","trace_id":"%s","status":%d,"host":"%s"}`,
			r.ts.Format(timeLayout), r.log.traceID, r.status, r.host)
	})
	f.sent = d.replySent
	// Not i alone, which would put a reply in the partition of its log.
	f.partitionKey = func(i int) int { return d.logs + i }
	return f
}

type userRow struct {
	ts               time.Time
	userID           int
	username, region string
}

// roster is every user in turn, over and over, for a stretch of event time.
type roster struct {
	from                    time.Time
	step                    time.Duration
	users, rows, partitions int
}

// roster starts lead before the first log and ends trail after the last.
func (d dataset) roster(lead, trail time.Duration) roster {
	span := lead + time.Duration(d.logs)*d.logStep + trail
	step := d.republish() / time.Duration(d.users)
	return roster{from: d.start.Add(-lead), step: step, users: d.users, rows: int(span / step), partitions: d.partitions}
}

// userStream covers the window of every log.
func (d dataset) userStream() roster { return d.roster(d.window, d.window) }

// userTable has a version of every user before the first log, and its watermark passes the last.
func (d dataset) userTable() roster { return d.roster(d.republish()+time.Second, 10*time.Second) }

func (r roster) sent(i int) time.Time { return r.from.Add(time.Duration(i) * r.step) }
func (r roster) ts(i int) time.Time   { return r.sent(i).Truncate(time.Millisecond) }

func (r roster) user(i int) userRow {
	id, choices := i%r.users, diceFor(forUser, i)
	return userRow{ts: r.ts(i), userID: id, username: fmt.Sprintf("user_%d", id), region: choices.pick(regions...)}
}

// feed gives records a key, without which Flink cannot read a topic as a table.
func (r roster) feed() feed {
	return feed{name: fmt.Sprintf("users_%d_%d_%d_%d_%d", r.from.Unix(), r.step, r.users, r.rows, r.partitions),
		source: "USERS", rows: r.rows, partitions: r.partitions, sent: r.sent,
		record: func(i int) (_, _ []byte) {
			u := r.user(i)
			return fmt.Appendf(nil, `{"user_id":%d}`, u.userID), u.json()
		}}
}

func (u userRow) json() []byte {
	return fmt.Appendf(nil, `{"ts":"%s","user_id":%d,"username":"%s","region":"%s"}`,
		u.ts.Format(timeLayout), u.userID, u.username, u.region)
}
