// Command bench measures what braid and Flink SQL spend on the same Kafka topics,
// and prints a Markdown table. Run it as "make bench"; -help lists its flags.
//
// braid writes into ClickHouse, where its rows are counted and checksummed. Flink
// counts its rows and discards them. Only an engine's own process is measured.
// The queries are in sql/.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"
)

// minLogs is enough for every partition to have records.
const minLogs = 1000

type options struct {
	workloads        []workload
	engines          []string
	logs, runs, live int
	braid, flinkHeap string
	timeout          time.Duration
	hold             bool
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
	chosen := flag.String("workloads", "ingest,avro,join,lookup,dedup", "workloads to run")
	engines := flag.String("engines", "braid,flink", "engines to run, of braid, flink (heap state) and flink-rocksdb")
	flag.IntVar(&o.logs, "logs", 3_000_000, "log records in each run")
	flag.IntVar(&o.runs, "runs", 3, "runs of each engine on each workload")
	flag.IntVar(&o.live, "live", 0, "produce the input while the engine runs, at this many `rows` a second")
	flag.StringVar(&o.braid, "braid", "", "`path` of the braid binary (default: build it)")
	flag.StringVar(&o.flinkHeap, "flink-heap", "8g", "`size` of Flink's heap")
	flag.DurationVar(&o.timeout, "timeout", 30*time.Minute, "longest that one run may take")
	flag.BoolVar(&o.hold, "hold", false, "measure nothing: fill the broker, print each engine's command and wait for Ctrl-C")
	flag.Parse()
	switch {
	case flag.NArg() > 0:
		return o, fmt.Errorf("unexpected argument %q: separate names with commas", flag.Arg(0))
	case o.logs < minLogs || o.runs < 1 || o.live < 0:
		return o, fmt.Errorf("-logs must be at least %d, -runs at least 1 and -live at least 0", minLogs)
	case o.hold && o.live > 0:
		return o, errors.New("-hold fills the broker beforehand, so it cannot go with -live")
	}
	all := workloads(newDataset(o.logs))
	for name := range strings.SplitSeq(*chosen, ",") {
		i := slices.IndexFunc(all, func(w workload) bool { return w.name == name })
		if i < 0 {
			return o, fmt.Errorf("no workload %q: choose from %s", name, flag.Lookup("workloads").DefValue)
		}
		o.workloads = append(o.workloads, all[i])
	}
	o.engines = strings.Split(*engines, ",")
	for _, name := range o.engines {
		if name != "braid" && flinkBackends[name] == "" {
			return o, fmt.Errorf("no engine %q: choose from braid,flink,flink-rocksdb", name)
		}
	}
	return o, nil
}

func run(opts options) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	r := &rig{options: opts, filled: map[string]bool{}}
	defer r.close()
	if err := r.open(ctx); err != nil {
		return err
	}
	if opts.hold {
		return r.holdOpen(ctx)
	}

	var outcomes []outcome
	var err error
	for _, w := range opts.workloads {
		var o outcome
		if o, err = r.measure(ctx, w); err != nil {
			break // what has been measured is still worth printing
		}
		outcomes = append(outcomes, o)
	}
	input := "a backlog"
	if opts.live > 0 {
		input = fmt.Sprintf("a live feed of %d rows a second", opts.live)
	}
	fmt.Printf("\n%d logs from %s, on %d cores (%s/%s). Medians of %d run(s); the spread is worst to best.\n",
		opts.logs, input, runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, opts.runs)
	fmt.Print("Warm is Flink's CPU time over the later half of its rows, scaled to all of them.\n\n")
	writeReport(os.Stdout, outcomes)
	if err == nil && r.failures > 0 {
		err = fmt.Errorf("%d run(s) failed", r.failures)
	}
	return err
}
