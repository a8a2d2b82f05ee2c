// Command bench measures what braid, Flink SQL, Kafka Streams and ClickHouse's Kafka engine spend on
// the same topics, and braid and Debezium on the same database. Run it as "make bench"; -help lists its flags.
//
// Each run is added to a file as it ends, and the report is made from that file, so the
// benchmark may be run in parts. docs/performance.md has the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
)

// minRows is enough for every partition of the smallest workload to have records.
const minRows = 10_000

type options struct {
	workloads                []workload
	suites, engines          []string
	runs                     int
	braid, heap              string
	results, chart, profiles string
	timeout                  time.Duration
	hold, reportOnly         bool
}

func main() {
	log.SetFlags(log.Ltime)
	opts, err := parseFlags()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	}
	if err := run(opts); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func parseFlags() (o options, err error) {
	var suites, variants []string
	for _, w := range workloads(newDataset(minRows), sizes{}) {
		suites = append(suites, w.suite())
		if w.name != w.suite() {
			variants = append(variants, w.name)
		}
	}
	suites = slices.Compact(suites)
	s := sizes{largeMemory: 256 << 20, restartMemory: 1 << 30, networksMemory: 4 << 30}

	chosen := flag.String("workloads", strings.Join(suites, ","), "workloads to run, or parts of them such as cluster/failover")
	engines := flag.String("engines", strings.Join([]string{braidName, flinkName, clickHouseName, debeziumName}, ","),
		"engines to run; "+rocksDBName+" and "+streamsName+" add hours")
	logs := flag.Int("logs", 3_000_000, "log records in a run; live, latency, tables, growth and postgres are sized from it")
	flag.IntVar(&s.events, "events", 1_000_000, "events in a run of nexmark")
	flag.IntVar(&s.largeLogs, "large-logs", 12_000_000, "log records in the workload large; each adds about 230 bytes of state")
	flag.Var((*mebibytes)(&s.largeMemory), "large-memory", "`size` of memory for the workloads large, groups and postgres/large")
	flag.IntVar(&s.groups, "groups", 20_000_000, "log records, each a group, in the workload groups")
	flag.IntVar(&s.restartRows, "restart-rows", 100_000_000, "rows of state in the workload restart")
	flag.Var((*mebibytes)(&s.restartMemory), "restart-memory", "`size` of memory for the workload restart")
	flag.IntVar(&s.networks, "networks", 5_000_000, "rows of the table in the workloads networks, up to 40 million")
	flag.Var((*mebibytes)(&s.networksMemory), "networks-memory", "`size` of memory for the workloads networks")
	flag.IntVar(&s.snapshotRows, "snapshot-rows", 10_000_000, "rows of the table in the workload postgres/large")
	flag.IntVar(&s.rate, "rate", 50_000, "`rows` a second in the workloads live, latency and cluster")
	flag.IntVar(&o.runs, "runs", 3, "runs of each engine on each workload")
	flag.StringVar(&o.braid, "braid", "", "`path` of the braid binary (default: build it)")
	flag.StringVar(&o.heap, "heap", "8g", "`size` of each peer's Java heap")
	flag.DurationVar(&o.timeout, "timeout", 30*time.Minute, "fail a run that takes longer")
	flag.StringVar(&o.results, "results", "bin/bench.jsonl", "`file` that each run is added to")
	flag.StringVar(&o.chart, "chart", "bin/bench.svg", "`file` to draw the chart in")
	flag.StringVar(&o.profiles, "profiles", "", "existing `folder` for a CPU profile of each of braid's runs")
	flag.BoolVar(&o.reportOnly, "report", false, "measure nothing: report what the results file holds")
	flag.BoolVar(&o.hold, "hold", false, "measure nothing: fill the broker, print each engine's command and wait for Ctrl-C")
	flag.Parse()
	switch {
	case flag.NArg() > 0:
		return o, fmt.Errorf("unexpected argument %q: separate names with commas", flag.Arg(0))
	case min(*logs, s.events, s.largeLogs, s.groups, s.restartRows, s.networks, s.snapshotRows) < minRows:
		return o, fmt.Errorf("-logs, -events, -large-logs, -groups, -restart-rows, -networks and -snapshot-rows must be at least %d", minRows)
	case o.runs < 1 || s.rate < 1:
		return o, errors.New("-runs and -rate must be at least 1")
	case o.hold && o.reportOnly:
		return o, errors.New("choose one of -hold and -report")
	}
	o.workloads = workloads(newDataset(*logs), s)
	o.suites, err = choose("workload", *chosen, slices.Concat(suites, variants))
	if err != nil {
		return o, err
	}
	o.engines, err = choose("engine", *engines, engineNames)
	return o, err
}

func choose(kind, list string, known []string) ([]string, error) {
	names := strings.Split(list, ",")
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("no %s %q: choose from %s", kind, name, strings.Join(known, ","))
		}
	}
	return names, nil
}

// mebibytes is a flag for a size in bytes.
type mebibytes int64

func (m *mebibytes) String() string { return humanize.IBytes(uint64(*m)) }

func (m *mebibytes) Set(text string) error {
	size, err := humanize.ParseBytes(text)
	if err != nil || size == 0 || size%humanize.MiByte != 0 {
		return errors.New("give a whole number of MiB or GiB, such as 128MiB")
	}
	*m = mebibytes(size)
	return nil
}

func run(opts options) error {
	if opts.reportOnly {
		return report(opts)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	r := &rig{options: opts, contenders: map[string]contender{}, filled: map[string]bool{}, answers: map[string]digest{}}
	if !slices.ContainsFunc(opts.suites, func(suite string) bool { return r.trials(suite) != nil }) {
		return errors.New("none of these engines runs these workloads: add braid to -engines")
	}
	defer r.close()
	if err := r.open(ctx); err != nil {
		return err
	}
	if opts.hold {
		return r.holdOpen(ctx)
	}
	var err error
	for _, suite := range opts.suites {
		err = r.measure(ctx, suite)
		if err != nil {
			break // what has been measured is still worth reporting
		}
	}
	if err == nil && r.failures > 0 {
		err = fmt.Errorf("%d run(s) failed", r.failures)
	}
	return errors.Join(err, report(opts))
}

func report(opts options) error {
	all, err := readResults(opts.results)
	if err != nil {
		return err
	}
	current := all.current()
	if outdated := len(all) - len(current); outdated > 0 {
		log.Printf("leaving out %d run(s) of an earlier build, size or machine", outdated)
	}
	writeReport(os.Stdout, current)
	chart := drawChart(current)
	if chart == nil {
		return nil
	}
	log.Printf("drawing %s", opts.chart)
	return errors.Join(os.MkdirAll(filepath.Dir(opts.chart), 0o755), os.WriteFile(opts.chart, chart, 0o644))
}
