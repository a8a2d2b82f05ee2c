package main

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"braid/internal/nexmark"
)

// The names of the engines.
const (
	braidName      = "braid"
	flinkName      = "flink"
	rocksDBName    = "flink-rocksdb"
	streamsName    = "streams"
	clickHouseName = "clickhouse"
	debeziumName   = "debezium"
)

var engineNames = []string{braidName, flinkName, rocksDBName, streamsName, clickHouseName, debeziumName}

// workload is a query, its input and its right answer.
type workload struct {
	name       string         // SUITE or SUITE/VARIANT
	query      string         // names sql/ENGINE/QUERY.sql, and the query in streams/Peer.java
	nexmark    *nexmark.Query // takes the place of query
	feeds      []feed
	ledger     *ledger // takes the place of feeds
	columns    string  // of the result, in the order in which want adds them up
	want       func() digest
	engineWant func() digest // of the Kafka engine, if it cannot give the same rows
	peers      []string      // the engines that run it beside braid

	window   time.Duration
	changing bool   // rows of the result are updated and deleted
	rate     int    // rows a second of a live feed, or 0 for a backlog
	memory   int64  // braid's budget, or 0 for its default
	cpus     string // those that braid may use, as taskset lists them
	discards bool   // braid only counts its rows
	workers  int    // of braid's cluster, or 0 for none

	// measure takes the place of a plain run of braid.
	measure func(b braid, ctx context.Context, j job) (figures, error)
	once    bool // more runs would add nothing
}

// suite names the workloads that are chosen together and take turns.
func (w workload) suite() string {
	suite, _, _ := strings.Cut(w.name, "/")
	return suite
}

func (w workload) inputRows() (n int) {
	if w.ledger != nil {
		return w.ledger.changes()
	}
	for _, f := range w.feeds {
		n += f.rows
	}
	return n
}

// sizes are the flags that shape the workloads.
type sizes struct {
	events, largeLogs, groups, restartRows, rate, networks, snapshotRows int
	largeMemory, restartMemory, networksMemory                           int64
}

func workloads(d dataset, s sizes) []workload {
	skewed := d
	skewed.hotUsers = 10
	join, skew, lookup, dedup := d.join("join"), skewed.join("skew"), d.lookup(), d.dedup()
	join.peers, skew.peers = streamPeers, streamPeers
	copied := func(name string, logs feed, peers ...string) workload {
		return workload{name: name, query: name, feeds: []feed{logs}, columns: logColumns, want: sync.OnceValue(d.allLogs), peers: peers}
	}
	return slices.Concat(d.live(s), d.nexmark(s), []workload{
		join,
		lookup,
		dedup,
		skew,
		copied("ingest", d.logFeed(), flinkName, streamsName, clickHouseName),
		copied("avro", d.encodedFeed(avroTopic, logRow.avro)),
		copied("protobuf", d.encodedFeed(protobufTopic, logRow.protobuf)),
	}, d.tables(), d.aggregates(s), d.large(s), d.networks(s), d.postgres(s), []workload{d.latency(s)}, d.idle(), d.budget(), d.cores(), d.growth(), []workload{d.restart(s)},
		clustered(s, join, lookup, dedup))
}

var streamPeers = []string{flinkName, rocksDBName, streamsName}

// live has fewer logs than a backlog, since they take their time to come.
func (d dataset) live(s sizes) []workload {
	d.logs = d.logs * 2 / 3
	list := []workload{d.join("join"), d.lookup(), d.dedup()}
	for i, w := range list {
		list[i].name, list[i].peers, list[i].rate = "live/"+w.name, []string{flinkName}, s.rate
	}
	return list
}

func (d dataset) lookup() workload {
	return workload{name: "lookup", query: "lookup", feeds: []feed{d.logFeed(), d.userTable().feed()}, columns: userColumns,
		want: sync.OnceValue(d.lookups), engineWant: sync.OnceValue(d.latestLookups), peers: slices.Concat(streamPeers, []string{clickHouseName})}
}

func (d dataset) dedup() workload {
	return workload{name: "dedup", query: "dedup", feeds: []feed{d.repeatFeed()}, columns: logColumns,
		want: sync.OnceValue(d.distinctLogs), peers: streamPeers}
}

func (d dataset) join(name string) workload {
	return workload{name: name, query: "join", feeds: []feed{d.logFeed(), d.userStream().feed()},
		columns: userColumns, want: sync.OnceValue(d.pairs), window: d.window}
}

func (d dataset) large(s sizes) []workload {
	d.logs = s.largeLogs
	tight := workload{name: "large", query: "large", feeds: []feed{d.logFeed(), d.replyFeed()}, columns: replyColumns,
		want: sync.OnceValue(d.answeredLogs), memory: s.largeMemory, peers: []string{rocksDBName}}
	ample := tight
	ample.name, ample.memory, ample.peers = "large/ample", 100*s.largeMemory, nil
	return []workload{tight, ample}
}

func (d dataset) cores() []workload {
	join := d.join("cores/")
	join.query, join.feeds = "files", []feed{join.feeds[0].asFiles(), join.feeds[1].asFiles()}
	return slices.Concat(join.onCores(), d.hotKey("cores/hot-").onCores())
}

// onCores gives runs on one core and on two, whose names begin with w's.
func (w workload) onCores() []workload {
	// Discarded rows have no checksum, so the same files go to ClickHouse once.
	check, one, two := w, w, w
	check.name, check.once = w.name+"check", true
	one.name, one.cpus, one.discards = w.name+"one", "0", true
	two.name, two.cpus, two.discards = w.name+"two", "0,1", true
	return []workload{check, one, two}
}

func (d dataset) growth() []workload {
	d.logs /= 5
	rows, keys, partitions := d, d, d
	rows.logs *= 10
	keys.users *= 10
	partitions.partitions *= 10
	window := rows // the base is too short to fill it
	window.window *= 10
	return []workload{d.join("growth/base"), rows.join("growth/rows"), keys.join("growth/keys"),
		window.join("growth/window"), partitions.join("growth/partitions")}
}
