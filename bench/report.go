package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
)

// writeReport prints a Markdown section for each kind of figure that has been measured.
func writeReport(w io.Writer, all results) {
	var machines []string
	for _, r := range all {
		if !slices.Contains(machines, r.Machine) {
			machines = append(machines, r.Machine)
		}
	}
	fmt.Fprintf(w, "Measured on %s. Figures are medians, and a spread is lowest to highest.\n", strings.Join(machines, "; "))
	for _, section := range []func(results) table{targetTable, rateTable, costTable, largeTable, restartTable,
		latencyTable, memoryTable, coresTable, growthTable, dashboardTable, clusterTable, sharesTable, failoverTable, failureTable} {
		t := section(all)
		t.write(w)
	}
}

func rateTable(all results) table {
	t := table{title: "Input rows per CPU-second", labels: 2,
		header: []string{"Workload", "Peer", "Times the peer", "braid", "Spread", "Peer", "Spread", "ClickHouse's CPU ÷ braid's", "braid's peak memory"},
		note:   "Beside the Kafka engine, braid's rate counts the server's CPU time too. The other peers are warm."}
	for _, c := range all.comparisons() {
		own, theirs := c.ownRates(), c.theirRates()
		t.add(c.workload, engineTitles[c.peer], asTimes(c.times()), asRate(own.median()), own.spread(asRate), asRate(theirs.median()), theirs.spread(asRate),
			asFineTimes(ratio(c.own.median(clickHouseSeconds), c.own.median(cpuSeconds))), asBytes(c.own.median(peakMemory)))
	}
	return t
}

func costTable(all results) table {
	t := table{title: "Time, memory and disk", labels: 2,
		header: []string{"Workload", "Engine", "Runs", "Input rows", "CPU", "ClickHouse's CPU", "Wall", "Peak memory", "Written to disk"}}
	for _, workload := range compared {
		for _, engine := range engineNames {
			if s := all.of(workload, engine); s != nil {
				t.add(workload, engineTitles[engine], fmt.Sprint(len(s)), asCount(s.median(inputRows)), asSeconds(s.median(cpuSeconds)),
					asSeconds(s.median(clickHouseSeconds)), asSeconds(s.median(wallSeconds)), asBytes(s.median(peakMemory)), asBytes(s.median(writtenBytes)))
			}
		}
	}
	return t
}

func largeTable(all results) table {
	t := table{title: "State beyond memory",
		header: []string{"`--memory`", "Highest peak memory", "State on disk", "Input rows per CPU-second", "Spread", "Wall", "Written to disk"}}
	for _, workload := range []string{"large", "large/ample"} {
		if s := all.of(workload, braidName); s != nil {
			t.add(asBytes(s.median(memoryBudget)), asBytes(s.sample(peakMemory).highest()), asBytes(s.median(stateBytes)), asRate(s.median(wholeRate)),
				s.sample(wholeRate).spread(asRate), asSeconds(s.median(wallSeconds)), asBytes(s.median(writtenBytes)))
		}
	}
	return t
}

// restarts gives the time and peak memory of every restart in the series.
func (s series) restarts() (seconds, peaks sample) {
	var costs []cost
	for _, r := range s {
		costs = append(costs, r.Restarts...)
	}
	return sampleOf(costs, func(c cost) float64 { return c.Wall.Seconds() }),
		sampleOf(costs, func(c cost) float64 { return float64(c.PeakMemory) })
}

func restartTable(all results) table {
	t := table{title: "Restart after a kill", header: []string{"Rows of state", "State on disk", "Until new rows are in ClickHouse", "Spread",
		"`--memory`", "Peak memory, filling", "Peak memory, restarting"}}
	if s := all.of("restart", braidName); s != nil {
		seconds, peaks := s.restarts()
		t.add(asCount(s.median(inputRows)), asBytes(s.median(stateBytes)), asSeconds(seconds.median()), seconds.spread(asSeconds),
			asBytes(s.median(memoryBudget)), asBytes(s.sample(peakMemory).highest()), asBytes(peaks.highest()))
	}
	return t
}

func latencyTable(all results) table {
	t := table{title: "Latency", labels: 1, header: []string{"Time", "p50", "Spread", "p99", "Spread"}}
	s := all.of("latency", braidName)
	if s == nil {
		return t
	}
	t.note = fmt.Sprintf("At %s rows a second.", asCount(float64(s[0].Rate)))
	add := func(name string, part func(latency) percentiles) {
		p50 := s.sample(func(r result) float64 { return part(r.Latency).P50.Seconds() })
		p99 := s.sample(func(r result) float64 { return part(r.Latency).P99.Seconds() })
		t.add(name, asMilliseconds(p50.median()), p50.spread(asMilliseconds), asMilliseconds(p99.median()), p99.spread(asMilliseconds))
	}
	add("From the producer until readable", func(l latency) percentiles { return l.Whole })
	add("Before the INSERT", func(l latency) percentiles { return l.Before })
	add("In ClickHouse", func(l latency) percentiles { return l.ClickHouse })
	return t
}

func memoryTable(all results) table {
	t := table{title: "Memory", labels: 1, header: []string{"Case", "`--memory`", "Peak"}}
	for _, row := range [][2]string{{"empty", "Idle, with no pipeline"}, {"join", "Idle, with the join on empty topics"}, {"rest", "At rest after a backlog"},
		{"chain", "A chain of table joins"}, {"restart", "A restart with less"}, {"jump", "A jump of the watermark"}} {
		if s := all.of("memory/"+row[0], braidName); s != nil {
			t.add(row[1], asBytes(s.median(memoryBudget)), asBytes(s.median(peakMemory)))
		}
	}
	return t
}

func coresTable(all results) table {
	t := table{title: "Cores", labels: 1, header: []string{"Cores", "Input rows a second", "Spread", "CPU", "Wall"}}
	for _, row := range [][2]string{{"one", "one"}, {"two", "two"}, {"hot-one", "one, with a hot key"}, {"hot-two", "two, with a hot key"}} {
		if s := all.of("cores/"+row[0], braidName); s != nil {
			rates := s.sample(func(r result) float64 { return ratio(inputRows(r), wallSeconds(r)) })
			t.add(row[1], asRate(rates.median()), rates.spread(asRate), asSeconds(s.median(cpuSeconds)), asSeconds(s.median(wallSeconds)))
		}
	}
	return t
}

func growthTable(all results) table {
	t := table{title: "Growth", labels: 1,
		header: []string{"Join", "Input rows", "CPU for each row", "Spread", "× the base", "Peak memory", "Bytes written for each row"}}
	base := all.of("growth/base", braidName).median(perRow(cpuSeconds))
	for _, row := range [][2]string{{"base", "The base"}, {"rows", "10 × the rows"}, {"window", "10 × the rows and the window"},
		{"keys", "10 × the keys"}, {"partitions", "10 × the partitions"}} {
		if s := all.of("growth/"+row[0], braidName); s != nil {
			cpu := s.sample(perRow(cpuSeconds))
			t.add(row[1], asCount(s.median(inputRows)), asMicroseconds(cpu.median()), cpu.spread(asMicroseconds),
				asFineTimes(ratio(cpu.median(), base)), asBytes(s.median(peakMemory)), asCount(s.median(perRow(writtenBytes))))
		}
	}
	return t
}

func dashboardTable(all results) table {
	t := table{title: "Dashboard queries", labels: 1,
		header: []string{"Query", "On the joined table", "Spread", "Joining in ClickHouse", "Spread", "Ratio"}}
	s := all.of("tables/dashboard", braidName)
	if s == nil {
		return t
	}
	for _, q := range s[len(s)-1].Queries {
		joined, joining := sampleOf(q.Joined, time.Duration.Seconds), sampleOf(q.Joining, time.Duration.Seconds)
		t.add(q.Name, asMilliseconds(joined.median()), joined.spread(asMilliseconds),
			asMilliseconds(joining.median()), joining.spread(asMilliseconds), asTimes(ratio(joining.median(), joined.median())))
	}
	return t
}

func failureTable(all results) table {
	t := table{title: "Failed runs", labels: 3, header: []string{"Workload", "Engine", "Failure"},
		note: "An engine with a failed run has no figure for that workload. The results file has the whole message."}
	for _, r := range all {
		if r.Failure != "" {
			line, _, _ := strings.Cut(r.Failure, "\n")
			t.add(r.Workload, engineTitles[r.Engine], "`"+strings.NewReplacer("|", `\|`, "`", "'").Replace(line)+"`")
		}
	}
	return t
}
