package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"braid/internal/localch"
	"braid/internal/localkafka"
	"braid/internal/localpostgres"
	"braid/internal/localregistry"
)

// rig is the servers, engines and scratch folder that all runs share.
type rig struct {
	options
	dir        string
	broker     *localkafka.Broker
	registry   *localregistry.Registry
	clickhouse *localch.Server
	postgres   *localpostgres.Server // nil until a workload needs it
	contenders map[string]contender
	filled     map[string]bool   // by topic or table
	answers    map[string]digest // by the name of a Nexmark workload
	jobs       int
	failures   int
}

type contender struct {
	engine
	build string
}

// trial is one engine on one workload.
type trial struct {
	workload
	engine string
}

// trials gives those of a suite, or of one of its variants, that the options ask for.
func (r *rig) trials(suite string) (trials []trial) {
	for _, w := range r.workloads {
		for _, name := range append([]string{braidName}, w.peers...) {
			if w.suite() != suite && w.name != suite || !slices.Contains(r.engines, name) {
				continue
			}
			trials = append(trials, trial{w, name})
		}
	}
	return trials
}

// open prepares every engine now, so that one that cannot be built wastes no run.
func (r *rig) open(ctx context.Context) (err error) {
	r.dir, err = os.MkdirTemp("", "braid-bench-")
	if err != nil {
		return err
	}
	r.registry = startRegistry()
	log.Print("starting Kafka")
	r.broker, err = localkafka.StartApache(ctx, localkafka.FullSpeed)
	if err != nil {
		return err
	}
	r.clickhouse, err = localch.Start(ctx)
	if err != nil {
		return err
	}
	for _, suite := range r.suites {
		for _, t := range r.trials(suite) {
			if _, ok := r.contenders[t.engine]; ok {
				continue
			}
			log.Printf("preparing %s", t.engine)
			r.contenders[t.engine], err = r.prepare(ctx, t.engine)
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (r *rig) prepare(ctx context.Context, name string) (c contender, err error) {
	switch name {
	case braidName:
		if r.braid == "" {
			r.braid, err = buildBraid(ctx, r.dir)
			if err != nil {
				return c, err
			}
		}
		binary, err := os.ReadFile(r.braid)
		return contender{braid{r.braid, r.clickhouse, r.clickhouse.URL, r.profiles}, hash(binary)}, err
	case clickHouseName:
		c.engine = kafkaEngine{r.clickhouse}
		return c, scan(ctx, r.clickhouse, "SELECT version()", &c.build)
	case debeziumName:
		p, build, err := r.preparePeer(ctx, name, "debezium")
		return contender{debezium{p}, build}, err
	case streamsName:
		p, build, err := r.preparePeer(ctx, name, "streams")
		return contender{streams{p}, build}, err
	default:
		p, build, err := r.preparePeer(ctx, name, "flink")
		return contender{&flink{peer: p, backend: map[string]string{flinkName: "hashmap", rocksDBName: "rocksdb"}[name]}, build}, err
	}
}

func (r *rig) preparePeer(ctx context.Context, name, folder string) (p peer, build string, err error) {
	p = peer{heap: r.heap}
	settings := fmt.Append(nil, p)
	err = fs.WalkDir(files, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || !strings.Contains(path, folder+"/") {
			return err
		}
		text, err := files.ReadFile(path)
		settings = append(settings, text...)
		return err
	})
	if err == nil {
		p.classPath, err = buildPeer(ctx, folder, filepath.Join(r.dir, name+"-peer"))
	}
	return p, hash(settings), err
}

func hash(content []byte) string { return fmt.Sprintf("%.6x", sha256.Sum256(content)) }

func (r *rig) close() {
	r.closeSession()
	if r.broker != nil {
		r.broker.Close()
	}
	if r.registry != nil {
		r.registry.Close()
	}
	if r.clickhouse != nil {
		r.clickhouse.Close()
	}
	if r.postgres != nil {
		r.postgres.Close()
	}
	os.RemoveAll(r.dir)
}

func (r *rig) closeSession() {
	if f, ok := r.contenders[flinkName].engine.(*flink); ok {
		f.close()
	}
}

// newJob makes a job's folder and input. A backlog is produced once and shared;
// a live job, or one of a cluster, gets empty topics of its own.
func (r *rig) newJob(ctx context.Context, w workload) (job, error) {
	r.jobs++
	id := fmt.Sprintf("%s_%d", strings.NewReplacer("/", "_", "-", "_").Replace(w.name), r.jobs)
	j := job{workload: w, id: id, dir: filepath.Join(r.dir, id), kafka: r.broker.Addr, broker: r.broker, registry: r.registry.URL}
	own := w.rate > 0 || w.workers > 0
	for _, f := range w.feeds {
		t := topic{name: f.name, feed: f}
		switch {
		case f.inFiles:
			t.name = filepath.Join(r.dir, f.name, "*.jsonl")
		case own:
			t.name = id + "_" + f.name
		}
		if !r.filled[t.name] {
			if err := r.fill(ctx, t, own); err != nil {
				return job{}, err
			}
			r.filled[t.name] = true
		}
		j.topics = append(j.topics, t)
	}
	if w.ledger != nil {
		if err := r.createLedger(ctx, &j); err != nil {
			return job{}, err
		}
	}
	if err := os.Mkdir(j.dir, 0o755); err != nil {
		return job{}, err
	}
	if w.nexmark != nil {
		err := r.prepareNexmark(ctx, &j)
		return j, err
	}
	w.want() // computed now, and not beside a running engine
	return j, nil
}

func (r *rig) fill(ctx context.Context, t topic, empty bool) error {
	if t.feed.inFiles {
		log.Printf("writing %d records to %s", t.feed.rows, t.feed.name)
		return t.feed.writeFiles(filepath.Dir(t.name))
	}
	if err := r.broker.CreateTopic(ctx, t.name, t.feed.partitions); err != nil || empty {
		return err
	}
	log.Printf("producing %d records to %s", t.feed.rows, t.name)
	return produce(ctx, r.broker.Addr, []topic{t}, 0)
}

// measure runs a suite's trials in turn, so that a slow spell of the machine falls on
// all of them. An engine that fails is not run again.
func (r *rig) measure(ctx context.Context, suite string) error {
	defer r.closeSession()
	trials := r.trials(suite)
	for round := 1; round <= r.runs; round++ {
		var again []trial
		for _, t := range trials {
			outcome, err := r.runOnce(ctx, t)
			if err != nil {
				return err
			}
			if err := appendResult(r.results, outcome); err != nil {
				return err
			}
			log.Printf("%s, %s, run %d: %s", t.name, t.engine, round, outcome.summary())
			if outcome.Failure != "" {
				r.failures++
			} else if !t.once {
				again = append(again, t)
			}
		}
		trials = again
	}
	return nil
}

// runOnce gives an error only if the benchmark cannot go on.
func (r *rig) runOnce(ctx context.Context, t trial) (result, error) {
	j, err := r.newJob(ctx, t.workload)
	if err != nil {
		return result{}, err
	}
	defer os.RemoveAll(j.dir)
	c := r.contenders[t.engine]
	outcome := result{Workload: t.name, Engine: t.engine, At: time.Now().UTC().Truncate(time.Second), Build: c.build,
		conditions: conditions{Machine: machine(), InputRows: t.inputRows(), Rate: t.rate, Memory: t.memory}}
	limited, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()
	outcome.figures, err = c.run(limited, j)
	if err != nil {
		if limited.Err() != nil {
			err = fmt.Errorf("not done within -timeout %v: %w", r.timeout, err)
		}
		outcome.figures, outcome.Failure = figures{}, err.Error()
	}
	return outcome, context.Cause(ctx)
}

func (r result) summary() string {
	if r.Failure != "" {
		return "failed: " + r.Failure
	}
	text := fmt.Sprintf("%.1f s of CPU in %.1f s", r.CPU.Seconds(), r.Wall.Seconds())
	if r.ClickHouseCPU > 0 {
		text += fmt.Sprintf(", and %.1f s of ClickHouse's", r.ClickHouseCPU.Seconds())
	}
	if r.WarmCPU > 0 {
		text += fmt.Sprintf(", or %.1f s at its warm pace", r.WarmCPU.Seconds())
	}
	return text
}

func machine() string {
	cpu := runtime.GOARCH
	info, _ := os.ReadFile("/proc/cpuinfo") // Linux has it
	for line := range strings.Lines(string(info)) {
		if name, value, _ := strings.Cut(line, ":"); strings.TrimSpace(name) == "model name" {
			cpu = strings.TrimSpace(value)
		}
	}
	return fmt.Sprintf("%d cores of %s, on %s", runtime.NumCPU(), cpu, runtime.GOOS)
}
