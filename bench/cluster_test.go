package main

import (
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"braid/api"
)

func TestBytesSentOutlastTrimmingAndCompaction(t *testing.T) {
	const shuffle, state = "braid.cluster_1.p.ab.shuffle-0/", "braid.cluster_1.p.ab.state-11/"
	written := segments{}
	for _, sizes := range []map[string]int{
		{shuffle + "0.log": 50, shuffle + "0.index": 9000, state + "0.log": 700, "cluster_1-store-changelog-2/0.log": 3,
			"cluster_1_logs-0/0.log": 9000, "braid.cluster_10.p.cd.shuffle-0/0.log": 9000, "cluster_10-x-repartition-0/0.log": 9000},
		// Both grew and rolled between two looks. Then one was trimmed, and the other compacted.
		{shuffle + "0.log.deleted": 100, shuffle + "7.log": 20, state + "0.log": 10, state + "0.log.deleted": 1000, state + "9.log.cleaned": 9000},
		{shuffle + "7.log": 30, state + "0.log": 10, "cluster_1-x-repartition-3/0.log": 5},
	} {
		logDir := fstest.MapFS{}
		for path, size := range sizes {
			logDir[path] = &fstest.MapFile{Data: make([]byte, size)}
		}
		if err := written.look(logDir, job{id: "cluster_1"}.isInternal); err != nil {
			t.Fatal(err)
		}
	}
	if got, want := written.cost(), (brokerCost{Shuffle: 135, Changelog: 1003}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestAClusterIsSettledOnceEachSlotHasOneOwner(t *testing.T) {
	running := func(slots ...int) api.Worker { return api.Worker{State: api.Running, Slots: slots} }
	for _, c := range []struct {
		name    string
		workers []api.Worker
		want    bool
	}{
		{"dealt out", []api.Worker{running(0, 2), running(1, 3)}, true},
		{"one has not joined", []api.Worker{running(0, 1, 2, 3)}, false},
		{"one has nothing yet", []api.Worker{running(0, 1, 2, 3), running()}, false},
		{"one speaks of the last term", []api.Worker{running(0, 1, 2, 3), running(1, 3)}, false},
		{"one restores", []api.Worker{running(0, 2), {State: api.Starting, Slots: []int{1, 3}}}, false},
	} {
		if got := isDealtOut(api.Pipeline{State: api.Running, Workers: c.workers}, 2); got != c.want {
			t.Errorf("%s: %v, want %v", c.name, got, c.want)
		}
	}
}

func TestClusterReport(t *testing.T) {
	own, peer := timedRun("cluster/join", braidName, 8, 0), timedRun("cluster/join", streamsName, 40, 20)
	own.Broker, peer.Broker = brokerCost{time.Second, 60e6, 15e6}, brokerCost{3 * time.Second, 70e6, 90e6}
	own.Shares = []share{{6 * time.Second, 500_000, 100, 1 << 20}, {2 * time.Second, 500_000, 0, 0}}
	killed := timedRun("cluster/failover", braidName, 9, 0)
	killed.Failover = failover{Outage: 14 * time.Second, StateRows: 700_000, StateBytes: 100 << 20, LostBytes: 50 << 20,
		Replay: longestReplay("has replayed 2 records of their state in 0.1 s\nhas replayed 1,200 records of their state in 2.5 s\n")}

	var out strings.Builder
	writeReport(&out, results{own, peer, killed})
	lines := strings.Split(out.String(), "\n")
	for _, want := range []string{
		"| cluster | CPU on join × Kafka Streams', warm | at most 0.33 | **missed** | 0.40 |",
		"| cluster | CPU on dedup × Kafka Streams', warm | at most 0.33 | no figure |  |",
		"| cluster | Time from a kill until rows flow | at most 30.0 s | met | 14.0 s |",
		"| join | braid, 2 workers | 1 | 8.00 µs |  |  | 0.20 | 0.40 | 1.00 µs | 60 | 15 |",
		"| join | Kafka Streams | 1 | 40.00 µs |  | 20.00 µs |  |  | 3.00 µs | 70 | 90 |",
		"| 2 | 1 | 6.0 s (75%) | 500,000 (50%) | 100 (100%) | 1.0 MiB (100%) |",
		"| 2 | 2 | 2.0 s (25%) | 500,000 (50%) | none | none |",
		"| 700,000 | 100 MiB | 50 MiB | 14.0 s |  | 2.5 s |",
	} {
		if !slices.Contains(lines, want) {
			t.Errorf("the report lacks %s", want)
		}
	}
	if t.Failed() {
		t.Log(out.String())
	}
}
