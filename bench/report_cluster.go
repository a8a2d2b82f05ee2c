package main

import "fmt"

// inCluster are the workloads that Kafka Streams runs too.
var inCluster = []string{"join", "lookup", "dedup"}

func perRow(f figure) figure { return func(r result) float64 { return ratio(f(r), inputRows(r)) } }

func warmSeconds(r result) float64   { return r.WarmCPU.Seconds() }
func brokerSeconds(r result) float64 { return r.Broker.CPU.Seconds() }
func outageSeconds(r result) float64 { return r.Failover.Outage.Seconds() }

// timesStreams compares the CPU time of all braid's workers with the given one of Kafka Streams.
func (all results) timesStreams(variant string, cpu figure) float64 {
	return ratio(all.of("cluster/"+variant, braidName).median(cpuSeconds), all.of("cluster/"+variant, streamsName).median(cpu))
}

func clusterTable(all results) table {
	t := table{title: "A cluster: for each input row", labels: 2, header: []string{"Workload", "Engine", "Runs", "CPU", "Spread", "Warm",
		"× Streams", "× Streams, warm", "Broker's CPU", "Bytes to the shuffle", "Bytes to the changelog"}}
	for _, row := range [][3]string{{"join-1", "join", "1 worker"}, {"join-4", "join", "4 workers"}, {"join", "join", "2 workers"},
		{"lookup", "lookup", "2 workers"}, {"dedup", "dedup", "2 workers"}, {"failover", "join, live", "2 workers and then 1"}} {
		for _, engine := range []string{braidName, streamsName} {
			s := all.of("cluster/"+row[0], engine)
			if s == nil {
				continue
			}
			title, whole, warm := engineTitles[engine], "", ""
			if engine == braidName {
				title += ", " + row[2]
				whole, warm = asFineTimes(all.timesStreams(row[0], cpuSeconds)), asFineTimes(all.timesStreams(row[0], warmSeconds))
			}
			cpu := s.sample(perRow(cpuSeconds))
			t.add(row[1], title, fmt.Sprint(len(s)), asMicroseconds(cpu.median()), cpu.spread(asMicroseconds),
				asMicroseconds(s.median(perRow(warmSeconds))), whole, warm, asMicroseconds(s.median(perRow(brokerSeconds))),
				asCount(s.median(perRow(func(r result) float64 { return float64(r.Broker.Shuffle) }))),
				asCount(s.median(perRow(func(r result) float64 { return float64(r.Broker.Changelog) }))))
		}
	}
	return t
}

func sharesTable(all results) table {
	t := table{title: "A cluster: each worker's share of the join", note: "Of the last run. The state is what is held at the end.",
		header: []string{"Workers", "Worker", "CPU", "Rows read", "Rows of state", "State"}}
	for _, variant := range []string{"join-1", "join", "join-4"} {
		s := all.of("cluster/"+variant, braidName)
		if s == nil {
			continue
		}
		shares := s[len(s)-1].Shares
		for i, own := range shares {
			part := func(u unit, of func(share) float64) string {
				var sum float64
				for _, other := range shares {
					sum += of(other)
				}
				if of(own) == 0 {
					return "none"
				}
				return fmt.Sprintf("%s (%s)", u(of(own)), asPercent(of(own)/sum))
			}
			t.add(fmt.Sprint(len(shares)), fmt.Sprint(i+1),
				part(asSeconds, func(s share) float64 { return s.CPU.Seconds() }),
				part(asCount, func(s share) float64 { return float64(s.Read) }),
				part(asCount, func(s share) float64 { return float64(s.StateRows) }),
				part(asBytes, func(s share) float64 { return float64(s.StateBytes) }))
		}
	}
	return t
}

func failoverTable(all results) table {
	t := table{title: "A cluster: a worker is killed",
		header: []string{"Rows of state", "State", "On the killed worker", "Until rows flow again", "Spread", "Of that, the replay"}}
	if s := all.of("cluster/failover", braidName); s != nil {
		of := func(part func(failover) float64) float64 {
			return s.median(func(r result) float64 { return part(r.Failover) })
		}
		t.note = fmt.Sprintf("At %s rows a second.", asCount(float64(s[0].Rate)))
		t.add(asCount(of(func(f failover) float64 { return float64(f.StateRows) })),
			asBytes(of(func(f failover) float64 { return float64(f.StateBytes) })),
			asBytes(of(func(f failover) float64 { return float64(f.LostBytes) })),
			asSeconds(s.median(outageSeconds)), s.sample(outageSeconds).spread(asSeconds),
			asSeconds(of(func(f failover) float64 { return f.Replay.Seconds() })))
	}
	return t
}
