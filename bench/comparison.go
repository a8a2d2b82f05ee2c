package main

import (
	"math"
	"slices"

	"braid/internal/nexmark"
)

var engineTitles = map[string]string{braidName: "braid", flinkName: "Flink", rocksDBName: "Flink, RocksDB",
	streamsName: "Kafka Streams", clickHouseName: "Kafka engine", debeziumName: "Debezium"}

// compared are the workloads whose figure is a rate.
var compared = slices.Concat([]string{"live/join", "live/lookup", "live/dedup", "join", "lookup", "dedup", "skew", "ingest", "avro", "protobuf",
	"tables", "tables/spilled", "tumble", "hop", "sessions", "sum", "groups", "large", "networks/by-key", "networks/by-network",
	"postgres/snapshot", "postgres/log", "postgres/large"}, nexmarkNames())

func nexmarkNames() (names []string) {
	for _, q := range nexmark.Queries {
		names = append(names, nexmarkSuite+"/"+q.Name)
	}
	return names
}

// comparison is braid's runs of a workload beside those of one peer, or of none.
type comparison struct {
	workload, peer string
	own, theirs    series
}

func (all results) compare(workload, peer string) comparison {
	return comparison{workload, peer, all.of(workload, braidName), all.of(workload, peer)}
}

// comparisons has one for each peer that has run a workload, and one for a workload that braid ran alone.
func (all results) comparisons() (list []comparison) {
	for _, workload := range compared {
		if all.of(workload, braidName) == nil {
			continue
		}
		before := len(list)
		for _, peer := range engineNames {
			if c := all.compare(workload, peer); peer != braidName && c.theirs != nil {
				list = append(list, c)
			}
		}
		if len(list) == before {
			list = append(list, all.compare(workload, ""))
		}
	}
	return list
}

// ownRates count the server's CPU time beside the Kafka engine, which is all server.
func (c comparison) ownRates() sample {
	if c.peer == clickHouseName {
		return c.own.sample(func(r result) float64 { return ratio(inputRows(r), cpuSeconds(r)+clickHouseSeconds(r)) })
	}
	return c.own.sample(wholeRate)
}

// theirRates are warm for a peer on the JVM.
func (c comparison) theirRates() sample {
	if c.peer == clickHouseName {
		return c.theirs.sample(wholeRate)
	}
	return c.theirs.sample(warmRate)
}

func (c comparison) times() float64 { return ratio(c.ownRates().median(), c.theirRates().median()) }

// nexmarkTimes gives braid's rate over Flink's on each query, or nothing unless all have run.
func (all results) nexmarkTimes() sample {
	return sampleOf(nexmarkNames(), func(workload string) float64 { return all.compare(workload, flinkName).times() })
}

func (s sample) geometricMean() float64 {
	if len(s) == 0 {
		return 0
	}
	var logs float64
	for _, x := range s {
		logs += math.Log(x)
	}
	return math.Exp(logs / float64(len(s)))
}
