package main

// target is a figure with the bound that it should keep to.
type target struct {
	workload, what string
	value          float64 // 0 if it has not been measured
	atMost         bool
	bound          float64
	unit           unit
}

func (t target) verdict() string {
	switch {
	case t.value == 0:
		return "no figure"
	case t.atMost && t.value <= t.bound, !t.atMost && t.value >= t.bound:
		return "met"
	}
	return "**missed**"
}

func targetTable(all results) table {
	t := table{title: "Targets", labels: 4, header: []string{"Workload", "Figure", "Target", "Verdict", "Measured"}}
	for _, goal := range targets(all) {
		bound := "at least "
		if goal.atMost {
			bound = "at most "
		}
		t.add(goal.workload, goal.what, bound+goal.unit(goal.bound), goal.verdict(), goal.unit(goal.value))
	}
	return t
}

func targets(all results) (list []target) {
	atLeast := func(workload, what string, value, bound float64, u unit) {
		list = append(list, target{workload, what, value, false, bound, u})
	}
	atMost := func(workload, what string, value, bound float64, u unit) {
		list = append(list, target{workload, what, value, true, bound, u})
	}
	own := func(workload string) series { return all.of(workload, braidName) }
	against := func(peer string, bound float64, workloads ...string) {
		for _, workload := range workloads {
			atLeast(workload, "Times "+engineTitles[peer], all.compare(workload, peer).times(), bound, asTimes)
		}
	}
	withinBudget := func(bound float64, workloads ...string) {
		for _, workload := range workloads {
			atMost(workload, "Peak memory × `--memory`", ratio(own(workload).sample(peakMemory).highest(), own(workload).median(memoryBudget)), bound, asFineTimes)
		}
	}
	ratioOf := func(a, b series, f figure) float64 { return ratio(a.median(f), b.median(f)) }

	against(flinkName, 10, "live/join", "live/lookup", "live/dedup")
	atLeast(nexmarkSuite, "Times Flink, as a geometric mean", all.nexmarkTimes().geometricMean(), 10, asTimes)
	atLeast(nexmarkSuite, "Times Flink, on the worst query", all.nexmarkTimes().lowest(), 3, asTimes)
	against(flinkName, 15, "join")
	against(flinkName, 10, "lookup", "dedup", "skew", "tables")
	atMost("tables/spilled", "CPU × that of `tables`", ratioOf(own("tables/spilled"), own("tables"), cpuSeconds), 2.5, asFineTimes)
	against(clickHouseName, 10, "ingest")
	for _, workload := range []string{"avro", "protobuf"} {
		atLeast(workload, "Rate × that of `ingest`", ratioOf(own(workload), own("ingest"), wholeRate), 1.5, asFineTimes)
	}

	against(flinkName, 10, "tumble", "hop", "sessions", "sum")
	atMost("hop", "CPU for each row × that of `tumble`", ratioOf(own("hop"), own("tumble"), perRow(cpuSeconds)), 2, asFineTimes)
	withinBudget(1.25, "groups", "large", "tables/spilled", "memory/chain", "memory/restart", "memory/jump")

	large, ample := own("large"), own("large/ample")
	against(rocksDBName, 10, "large")
	atLeast("large", "Rate × its own with ample memory", ratioOf(large, ample, wholeRate), 0.25, asFineTimes)
	atLeast("large", "State on disk × `--memory`", ratio(large.median(stateBytes), large.median(memoryBudget)), 10, asTimes)

	against(debeziumName, 5, "postgres/snapshot", "postgres/log")
	withinBudget(1, "postgres/large")

	restart := own("restart")
	seconds, peaks := restart.restarts()
	what := "Time to read again"
	if restart != nil {
		what += ", with " + asCount(restart.median(inputRows)) + " rows of state"
	}
	atMost("restart", what, seconds.median(), 10, asSeconds)
	peak := max(peaks.highest(), restart.sample(peakMemory).highest())
	atMost("restart", "Peak memory × `--memory`", ratio(peak, restart.median(memoryBudget)), 1.25, asFineTimes)

	atMost("memory", "Peak on the join × Flink's with heap state", ratioOf(own("join"), all.of("join", flinkName), peakMemory), 0.2, asFineTimes)
	atMost("memory", "Idle, with one join", own("memory/join").median(peakMemory), 60<<20, asBytes)
	atMost("memory", "At rest after a backlog", own("memory/rest").median(peakMemory), 80<<20, asBytes)
	atMost("latency", "p99", own("latency").median(func(r result) float64 { return r.Latency.Whole.P99.Seconds() }), 0.1, asMilliseconds)
	atMost("latency", "p99 before the INSERT", own("latency").median(func(r result) float64 { return r.Latency.Before.P99.Seconds() }), 0.04, asMilliseconds)
	atLeast("cores", "Rows a second on two × on one", ratioOf(own("cores/one"), own("cores/two"), wallSeconds), 1.7, asFineTimes)
	atLeast("cores", "The same, with a hot key", ratioOf(own("cores/hot-one"), own("cores/hot-two"), wallSeconds), 1.7, asFineTimes)

	for _, variant := range inCluster {
		atMost("cluster", "CPU on "+variant+" × one machine's", ratioOf(own("cluster/"+variant), own(variant), cpuSeconds), 2, asFineTimes)
		atMost("cluster", "CPU on "+variant+" × Kafka Streams', warm", all.timesStreams(variant, warmSeconds), 1.0/3, asFineTimes)
	}
	atMost("cluster", "Time from a kill until rows flow", own("cluster/failover").median(outageSeconds), 30, asSeconds)
	return list
}
