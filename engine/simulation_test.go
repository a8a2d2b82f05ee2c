package engine

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"braid/api"
	"braid/exec"
	"braid/parser"
	"braid/planner"
	"braid/storage"
)

// The simulation runs a pipeline as a server does, with its own loop, deliverer and timers
// and the real Pebble, on the clock of testing/synctest. Only the disk, the topics and the
// targets are stand-ins.
//
// A seed fixes the query, the records, the settings and each process's fate, and gives every
// stand-in its own stream of chances. It does not fix the order in which goroutines run
// within one instant, so a fault may strike a few operations earlier or later in a replay.

var seeds = flag.Int("seeds", 400, "number of seeds for the simulation")

func TestSimulation(t *testing.T) {
	silencePebble(t)
	var mu sync.Mutex
	total, ran := map[string]int{}, 0
	t.Cleanup(func() {
		for _, event := range slices.Sorted(maps.Keys(total)) {
			t.Logf("%9d %s", total[event], event)
		}
		// A fault that never happens would pass in silence.
		for _, event := range expectedEvents() {
			if ran >= 400 && total[event] == 0 {
				t.Errorf("no seed had this: %s", event)
			}
		}
	})
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			w, err := runWorld(t, seed, intact)
			if err != nil {
				t.Errorf("%v\n\n%s\n\n%s\n\nreplay: go test ./engine -run 'TestSimulation/seed=%d$' -seeds %d -count 20",
					err, w.sql, strings.Join(w.history, "\n"), seed, seed+1)
			}
			mu.Lock()
			defer mu.Unlock()
			ran++
			for event, count := range w.events {
				total[event] += count
			}
		})
	}
}

// sabotage takes away one of the things that exactly once rests on.
type sabotage string

const (
	intact sabotage = ""
	// brokenToken gives each attempt to deliver a block a token of its own.
	brokenToken sabotage = "token"
	// brokenSync has a sync of Pebble's log do nothing.
	brokenSync sabotage = "sync"
	// brokenPosition resumes each partition one record past its stored position.
	brokenPosition sabotage = "position"
)

// TestSimulationCanFail uses seeds that TestSimulation passes.
func TestSimulationCanFail(t *testing.T) {
	silencePebble(t)
	for broken, symptom := range map[sabotage]error{brokenToken: errSurplusRows, brokenSync: errSurplusRows, brokenPosition: errMissingRows} {
		t.Run(string(broken), func(t *testing.T) {
			for seed := range uint64(100) {
				if w, err := runWorld(t, seed, broken); errors.Is(w.wrongRows, symptom) {
					t.Logf("seed %d: %.400v", seed, err)
					return
				}
			}
			t.Errorf("no seed found that %v", symptom)
		})
	}
}

// silencePebble drops what Pebble logs of the errors that it was given.
func silencePebble(t *testing.T) {
	was := log.Writer()
	log.SetOutput(io.Discard)
	t.Cleanup(func() { log.SetOutput(was) })
}

// world is all that outlives a process.
type world struct {
	*workload
	seed   uint64
	broken sabotage
	plan   *planner.Plan
	config Config
	// fetchRecords is the most records that a partition hands over at once.
	fetchRecords int
	// A flaky world has stalls and failed requests. One with largeBlocks needs the spool.
	flaky, largeBlocks, shortOfMemory bool

	// mu guards the rest, and all processes and targets. So nothing is stored in a target
	// once its sender has crashed.
	mu             sync.Mutex
	files          *vfs.MemFS
	result, copies *table
	// group has the offsets that were mirrored to Kafka.
	group    map[partitionID]int64
	events   map[string]int
	history  []string
	findings []error
	// wrongRows is the finding, if any, about the rows of the result.
	wrongRows error
}

func runWorld(t *testing.T, seed uint64, broken sabotage) (*world, error) {
	random := rand.New(rand.NewPCG(seed, 0))
	w := newWorld(randomWorkload(random), seed)
	if w.checkRows == nil {
		reference := *w.workload
		reference.start, reference.checkRows = backfillStart, func([]string, api.Pipeline) error { return nil }
		calm := newWorld(&reference, seed)
		if err := calm.run(t, random, 0); err != nil {
			return calm, err
		}
		w.checkRows = func(rows []string, _ api.Pipeline) error { return difference("rows", calm.result.rows, rows) }
	}
	w.broken, w.flaky, w.largeBlocks = broken, random.IntN(4) > 0, random.IntN(3) == 0
	w.fetchRecords, w.result.window = pick(random, 3, 40, 3000)*(1+w.records/200), pick(random, 1, 1, 5)
	budget := pick(random, 0, 0, 16<<10, 1<<30)
	w.config.Workers, w.config.memory.state, w.shortOfMemory = pick(random, 1, 1, 2, 3), exec.NewBudget(budget), budget == 0
	for _, feature := range w.features {
		w.events["pipeline: "+feature] = 1
	}
	return w, w.run(t, random, random.IntN(12))
}

// newWorld returns one in which nothing goes wrong.
func newWorld(load *workload, seed uint64) *world {
	return &world{
		workload: load, seed: seed, config: New(Config{Workers: 1}).config, fetchRecords: 1000, files: vfs.NewCrashableMem(),
		result: &table{window: 1}, copies: &table{window: 1}, group: map[partitionID]int64{}, events: map[string]int{},
	}
}

func (w *world) run(t *testing.T, random *rand.Rand, faults int) error {
	jobs, err := plan(&parser.File{Name: "test.sql", Text: w.sql})
	if err != nil {
		return err
	}
	w.plan = jobs[0].plan
	synctest.Test(t, func(*testing.T) {
		time.Sleep(time.Until(w.start))
		w.live(random, faults)
	})
	return errors.Join(w.findings...)
}

// live starts one process after another, until one has read and delivered everything.
func (w *world) live(random *rand.Rand, faults int) {
	for n := range faults + 1 {
		p := &process{world: w, number: n}
		if n < faults {
			p.fate = w.randomFate(random, w.records/faults)
		}
		if p.run() {
			return
		}
		time.Sleep(pick(random, 0, 0, time.Second, 40*time.Second))
	}
	w.findings = append(w.findings, errors.New("the last process, which met no fault, did not finish"))
}

// chances gives one of a process's actors its own stream, which no other's timing disturbs.
func (p *process) chances(actor ...any) *rand.Rand {
	return chancesOf(p.seed, p.number, actor)
}

// note counts an event, under w.mu.
func (w *world) note(event string) { w.events[event]++ }

// record is note for one that a failure's report lists.
func (w *world) record(event, detail string) {
	w.note(event)
	w.history = append(w.history, fmt.Sprintf("%12v  %s  %s", time.Since(w.start), event, detail))
}

// process is one life of braid.
type process struct {
	*world
	number int
	fate   fate
	// read counts the records that its sources have handed over.
	read int
	// dead is set by a crash. The goroutines then wind down on a disk that nobody will read.
	dead bool
	stop context.CancelFunc
	// checkedEpoch is the last whose counts were checked.
	checkedEpoch uint64
}

// run reports whether the pipeline came to its end.
func (p *process) run() (finished bool) {
	const patience = 12 * time.Hour
	ctx, stop := context.WithCancel(context.Background())
	p.stop = stop
	defer stop()
	defer time.AfterFunc(patience, func() { p.fail(fmt.Errorf("the pipeline has not ended after %v", patience)) }).Stop()

	store, err := storage.OpenHalting(p.mount(), "state", func(err error) { p.fail(fmt.Errorf("the store halted: %w", err)) })
	if err != nil {
		p.explain(err)
		return false
	}
	defer func() { p.explain(store.Close()) }()
	for random := p.chances("operator"); ; {
		running := newPipeline(p.plan, &p.config, p)
		state, err := running.openState(ctx, store)
		if err == nil {
			err = running.run(ctx, state)
		}
		if status := running.monitor.status(); err == nil {
			return status.State == api.Finished && p.conclude(status, state)
		}
		if !p.explain(err) || random.IntN(2) == 0 {
			return false
		}
		p.whileAlive(func() { p.record("resume in the same process", "") })
	}
}

// whileAlive runs do under the world's lock, unless the process has crashed.
func (p *process) whileAlive(do func()) (alive bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.dead {
		return false
	}
	do()
	return !p.dead
}

func (p *process) fail(finding error) {
	p.whileAlive(func() {
		p.findings = append(p.findings, finding)
		p.dead = true
		p.stop()
	})
}

// explain holds a failure to naming the fault that caused it, and reports whether the
// process goes on.
func (p *process) explain(err error) bool {
	injected := errors.Is(err, errInjected) && !errors.Is(err, storage.ErrCorrupt)
	if err != nil && !injected {
		p.fail(fmt.Errorf("the pipeline failed: %w", err))
	}
	return injected && p.whileAlive(func() { p.record("stop that names its cause", fmt.Sprintf("%.200q", err)) })
}

// checkEpoch is called from the loop before each round, when a commit's counts are whole.
func (p *process) checkEpoch(running *pipeline) {
	if epoch := running.state.Epoch(); epoch != p.checkedEpoch {
		p.checkedEpoch = epoch
		if err := imbalance(running.monitor.status()); err != nil {
			p.fail(err)
		}
		p.whileAlive(func() {
			if p.note("check: epochs whose counts balance"); p.read >= p.fate.records {
				p.fate.patience = max(0, p.fate.patience-1)
			}
		})
	}
}

// conclude compares the end with the model, unless a fault got in first.
func (p *process) conclude(status api.Pipeline, state *storage.Pipeline) bool {
	p.whileAlive(func() { p.fate = fate{} })
	var letters []storage.DeadLetter
	err := state.Letters().From(0, func(letter storage.DeadLetter) error {
		letters = append(letters, storage.DeadLetter{Source: letter.Source, Partition: letter.Partition, Offset: letter.Offset})
		return nil
	})
	return p.whileAlive(func() {
		p.events["check: rows"] += len(p.result.rows)
		p.events["check: dead letters"] += len(letters)
		p.wrongRows = p.checkRows(p.result.rows, status)
		err := errors.Join(err, p.wrongRows, p.checkLetters(letters, p.copies.rows), p.checkCounts(status, len(p.result.rows)))
		if err != nil {
			p.findings = append(p.findings, err)
		}
	})
}
