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
	"braid/engine/catalog"
	"braid/engine/pipeline"
	"braid/engine/reconcile"
	"braid/exec"
	"braid/parser"
	"braid/planner/plan"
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
					err, w.allSQL(), strings.Join(w.history, "\n"), seed, seed+1)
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
	// plans has one for each version, and plan is the one that runs.
	plans  []*plan.Plan
	plan   *plan.Plan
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
	// tables has the other targets, by topic, and the result under none.
	tables map[string]*table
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
	return newWorld(randomWorkload(random), seed).suffer(t, random, broken)
}

// suffer runs the world's workload through faults.
func (w *world) suffer(t *testing.T, random *rand.Rand, broken sabotage) (*world, error) {
	if w.checkRows == nil {
		reference := *w.workload
		reference.start, reference.checkRows = backfillStart, func([]string, api.Pipeline) error { return nil }
		calm := newWorld(&reference, w.seed)
		if err := calm.run(t, random, 0); err != nil {
			return calm, err
		}
		w.checkRows = func(rows []string, _ api.Pipeline) error { return difference("rows", calm.result.rows, rows) }
	}
	w.broken, w.flaky, w.largeBlocks = broken, random.IntN(4) > 0, random.IntN(3) == 0
	w.fetchRecords, w.result.window = pick(random, 3, 40, 3000)*(1+w.records/200), pick(random, 1, 1, 5)
	budget := pick(random, 0, 0, 16<<10, 1<<30)
	w.config.Workers, w.config.memory.State, w.shortOfMemory = pick(random, 1, 1, 2, 3), exec.NewBudget(budget), budget == 0
	if w.seed%2 == 0 {
		w.config.memory.State.LeastHeadroom = 0 // every stage that another feeds then writes ahead
	}
	for _, feature := range w.features {
		w.events["pipeline: "+feature] = 1
	}
	if len(w.others) > 0 && random.IntN(2) == 0 {
		down := w.tables[pick(random, slices.Sorted(maps.Keys(w.tables))...)]
		down.downFrom = w.start.Add(time.Duration(random.IntN(2)*random.IntN(60)) * time.Second)
		down.downUntil = down.downFrom.Add(time.Duration(10+random.IntN(100)) * time.Second)
	}
	return w, w.run(t, random, max(random.IntN(12), w.versions-1))
}

// newWorld returns one in which nothing goes wrong.
func newWorld(load *workload, seed uint64) *world {
	w := &world{
		workload: load, seed: seed, config: New(Config{Workers: 1}).config, fetchRecords: 1000, files: vfs.NewCrashableMem(),
		result: &table{window: 1}, copies: &table{window: 1}, group: map[partitionID]int64{}, events: map[string]int{},
	}
	w.tables = map[string]*table{"": w.result}
	for _, target := range load.others {
		w.tables[target.topic] = &table{window: 1}
	}
	return w
}

func (w *world) run(t *testing.T, random *rand.Rand, faults int) error {
	for version := range w.versions {
		jobs, err := planned(&parser.File{Name: "test.sql", Text: w.sqlOf(version)})
		if err != nil {
			return err
		}
		w.plans = append(w.plans, jobs[0].plan)
	}
	synctest.Test(t, func(*testing.T) {
		time.Sleep(time.Until(w.start))
		w.live(random, faults)
	})
	return errors.Join(w.findings...)
}

// live starts one process after another, until one has read and delivered everything under
// the last version. A crash may keep another version from ever being stored.
func (w *world) live(random *rand.Rand, faults int) {
	for n := range faults + 1 {
		version := w.versions - 1 - (faults-n)*w.versions/(faults+1)
		p, isNew := &process{world: w, number: n, isLastVersion: version == w.versions-1}, w.plan != w.plans[version]
		w.plan = w.plans[version]
		if n < faults {
			p.fate = w.randomFate(random, w.records/faults)
		}
		if isNew {
			w.history = append(w.history, fmt.Sprint("version ", version))
			// Most changes should find a state that is worth keeping.
			if !p.isLastVersion && random.IntN(4) > 0 {
				p.fate.records = w.records / w.versions
			}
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
	number        int
	isLastVersion bool
	fate          fate
	// read counts the records that its sources have handed over.
	read int
	// dead is set by a crash. The goroutines then wind down on a disk that nobody will read.
	dead    bool
	stop    context.CancelFunc
	running *pipeline.Run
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
		running := newRun(p.plan, &p.config, p)
		p.running = running
		state, err := reconcile.OpenState(ctx, running, store, catalog.Owner{})
		if err == nil {
			err = running.Execute(ctx, state)
		} else if ctx.Err() != nil && errors.Is(err, context.Canceled) {
			return false // it was stopped while a change waited for a target
		}
		if status := running.Monitor.Status(); err == nil {
			return status.State == api.Finished && p.isLastVersion && p.conclude(status, state)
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
func (p *process) checkEpoch(running *pipeline.Run) {
	if epoch := running.Monitor.Watched().Epoch(); epoch != p.checkedEpoch {
		p.checkedEpoch = epoch
		if err := p.imbalance(running.Monitor.Status()); err != nil {
			p.fail(err)
		}
		p.whileAlive(func() {
			p.note("check: epochs whose counts balance")
			if p.read >= p.fate.records {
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
		rows, counts := map[string][]string{}, map[string]int{}
		for topic, table := range p.tables {
			rows[topic], counts[topic] = table.rows, len(table.rows)
		}
		for _, tally := range talliesOf(status) {
			p.events["check: rows filled from state"] += int(tally.Filled)
		}
		err := errors.Join(err, p.wrongRows, p.checkOthers(rows), p.checkLetters(letters, p.copies.rows), p.checkCounts(status, counts))
		if err != nil {
			p.findings = append(p.findings, err)
		}
	})
}

func talliesOf(status api.Pipeline) (all []api.Tally) {
	for _, source := range status.Sources {
		all = append(all, source.Tallies...)
	}
	for _, stage := range status.Stages {
		all = append(all, stage.Tallies...)
	}
	return all
}
