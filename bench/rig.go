package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"braid/internal/localch"
	"braid/internal/localkafka"
	"braid/internal/localregistry"
)

// rig is the servers, engines and scratch folder that all runs share.
type rig struct {
	options
	dir        string
	broker     *localkafka.Broker
	registry   *localregistry.Registry
	clickhouse *localch.Server // nil unless braid runs
	contenders []engine
	filled     map[string]bool // by topic
	jobs       int
	failures   int
}

func (r *rig) open(ctx context.Context) (err error) {
	if r.dir, err = os.MkdirTemp("", "braid-bench-"); err != nil {
		return err
	}
	var classPath string
	for _, name := range r.engines {
		log.Printf("preparing %s", name)
		if name == "braid" {
			if err := r.prepareBraid(ctx); err != nil {
				return err
			}
			r.contenders = append(r.contenders, braid{r.braid, r.clickhouse})
			continue
		}
		if classPath == "" {
			if classPath, err = buildPeer(ctx, r.dir); err != nil {
				return err
			}
		}
		r.contenders = append(r.contenders, flink{name, r.flinkHeap, classPath})
	}
	r.registry = startRegistry()
	log.Print("starting Kafka")
	r.broker, err = localkafka.StartApache(ctx)
	return err
}

func (r *rig) prepareBraid(ctx context.Context) (err error) {
	if r.braid == "" {
		if r.braid, err = buildBraid(ctx, r.dir); err != nil {
			return err
		}
	}
	if r.clickhouse == nil {
		r.clickhouse, err = localch.Start(ctx)
	}
	return err
}

func (r *rig) close() {
	if r.broker != nil {
		r.broker.Close()
	}
	if r.registry != nil {
		r.registry.Close()
	}
	if r.clickhouse != nil {
		r.clickhouse.Close()
	}
	os.RemoveAll(r.dir)
}

// newJob makes a job's folder and topics. A backlog is produced once and shared;
// a live job gets empty topics of its own.
func (r *rig) newJob(ctx context.Context, w workload) (job, error) {
	r.jobs++
	id := fmt.Sprintf("%s_%d", w.name, r.jobs)
	j := job{workload: w, id: id, dir: filepath.Join(r.dir, id), kafka: r.broker.Addr, registry: r.registry.URL}
	for _, f := range w.feeds {
		t := topic{f.name, f}
		if r.live > 0 {
			t.name = id + "_" + f.name
		}
		j.topics = append(j.topics, t)
		if r.filled[t.name] {
			continue
		}
		if err := r.broker.CreateTopic(ctx, t.name, partitions); err != nil {
			return job{}, err
		}
		if r.live == 0 {
			log.Printf("producing %d records to %s", f.rows, t.name)
			if err := produce(ctx, j.kafka, []topic{t}, 0); err != nil {
				return job{}, err
			}
			r.filled[t.name] = true
		}
	}
	if r.live > 0 {
		j.feedLive = func(ctx context.Context) error { return produce(ctx, j.kafka, j.topics, r.live) }
	}
	return j, os.Mkdir(j.dir, 0o755)
}

// contendersFor leaves Flink out of the Avro workload, since the peer has no Avro format.
func (r *rig) contendersFor(w workload) []engine {
	return slices.DeleteFunc(slices.Clone(r.contenders), func(e engine) bool {
		if w.name != "avro" || e.name() == "braid" {
			return false
		}
		log.Printf("%s does not run the workload %s", e.name(), w.name)
		return true
	})
}

// measure runs the engines in turn, so that a slow spell of the machine falls on
// all of them. An engine that fails once has no figure and is not run again.
func (r *rig) measure(ctx context.Context, w workload) (outcome, error) {
	w.want() // computed now, and not beside a running engine
	contenders := r.contendersFor(w)
	o := outcome{workload: w.name, inputRows: w.inputRows(), series: make([]series, len(contenders))}
	for round := 1; round <= r.runs; round++ {
		for i, e := range contenders {
			s := &o.series[i]
			s.engine = e.name()
			if s.failed {
				continue
			}
			j, err := r.newJob(ctx, w)
			if err != nil {
				return o, err
			}
			c, err := r.runOnce(ctx, e, j)
			if ctx.Err() != nil {
				return o, context.Cause(ctx)
			}
			if err != nil {
				log.Printf("%s, %s, run %d failed: %v", w.name, s.engine, round, err)
				s.failed = true
				r.failures++
				continue
			}
			log.Printf("%s, %s, run %d: %.1f s of CPU in %.1f s", w.name, s.engine, round, c.cpu.Seconds(), c.wall.Seconds())
			s.costs = append(s.costs, c)
		}
	}
	return o, nil
}

func (r *rig) runOnce(ctx context.Context, e engine, j job) (cost, error) {
	defer os.RemoveAll(j.dir)
	ctx, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()
	c, err := e.run(ctx, j)
	if err != nil && ctx.Err() != nil {
		err = fmt.Errorf("not done within -timeout %v: %w", r.timeout, err)
	}
	return c, err
}

// holdOpen prints how to run each job by hand, and keeps the servers up until ctx ends.
func (r *rig) holdOpen(ctx context.Context) error {
	fmt.Println("Kafka:", r.broker.Addr)
	fmt.Println("Schema registry:", r.registry.URL)
	if r.clickhouse != nil {
		fmt.Println("ClickHouse:", r.clickhouse.URL)
	}
	for _, w := range r.workloads {
		for _, e := range r.contendersFor(w) {
			j, err := r.newJob(ctx, w)
			if err != nil {
				return err
			}
			command, err := e.command(j)
			if err != nil {
				return err
			}
			fmt.Printf("\n# %s, %s: %d rows in, %d out\n%s\n", w.name, e.name(), w.inputRows(), w.want().rows, shellLine(command))
			if e.name() == "braid" {
				fmt.Printf("# %s\n# gives %d and %d. To run again, delete the state folder and drop the table.\n",
					w.digestQuery(j.id), w.want().rows, w.want().checksum)
			}
		}
	}
	fmt.Println("\nReady. Ctrl-C stops the servers and removes these files.")
	<-ctx.Done()
	return nil
}

func shellLine(command []string) string {
	words := make([]string, len(command))
	for i, word := range command {
		if strings.ContainsAny(word, " \t*?&;|<>()$`\\\"'") {
			word = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
		words[i] = word
	}
	return strings.Join(words, " ")
}
