package engine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/tools/txtar"

	"braid/api"
	"braid/connectors"
	"braid/connectors/stdout"
	"braid/parser"
	"braid/planner"
	"braid/storage"
)

// rig runs a pipeline a step at a time, on topics in memory, a file system that
// can lose unsynced writes and a clock that the test moves.
type rig struct {
	t      testing.TB
	plan   *planner.Plan
	config Config
	now    time.Time
	random *rand.Rand

	topics map[string][]*fakePartition
	// chunkSize gives the most records that a partition hands over in one poll.
	chunkSize func() int
	untilEnd  bool
	target    fakeTarget

	scriptFiles []txtar.File

	files *vfs.MemFS
	store *storage.Store
	*pipeline
}

type fakePartition struct {
	records         []connectors.Record
	stalled, paused bool
}

var rigStart = time.Date(2026, 1, 5, 10, 0, 0, 0, time.UTC)

func newRig(t testing.TB, sql string, seed uint64) *rig {
	t.Helper()
	jobs, err := plan(&parser.File{Name: "test.sql", Text: sql})
	if err != nil {
		t.Fatal(err)
	}
	r := &rig{
		t: t, plan: jobs[0].plan, now: rigStart, random: rand.New(rand.NewPCG(seed, 1)),
		topics: map[string][]*fakePartition{}, chunkSize: func() int { return 1000 }, files: vfs.NewCrashableMem(),
	}
	r.must(r.plan.Check())
	r.config = New(Config{Workers: 1, Now: func() time.Time { return r.now }}).config
	r.target.Sink = stdout.New(nil, r.plan.Output.Columns)
	t.Cleanup(func() {
		if r.store != nil {
			r.must(r.store.Close())
		}
	})
	return r
}

func plan(file *parser.File) ([]*job, error) {
	statements, err := parser.Parse(file)
	if err != nil {
		return nil, err
	}
	return planFile(file, statements, planner.NewCatalog())
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) createTopic(name string, partitions int) {
	for len(r.topics[name]) < partitions {
		r.topics[name] = append(r.topics[name], &fakePartition{})
	}
}

func (r *rig) produce(topic string, partition int, at time.Time, key, value []byte) {
	p := r.topics[topic][partition]
	p.records = append(p.records, connectors.Record{Key: key, Value: value, Offset: int64(len(p.records)), Time: at.UnixMilli()})
}

func (r *rig) open() {
	r.t.Helper()
	r.must(r.tryOpen())
}

func (r *rig) tryOpen() (err error) {
	ctx := context.Background()
	if r.store, err = storage.OpenOn(r.files, "state"); err != nil {
		return err
	}
	r.pipeline = newPipeline(r.plan, &r.config, r)
	state, err := r.openState(ctx, r.store)
	if err == nil {
		err = r.load(state)
	}
	if err != nil {
		return err
	}
	r.result.sink = &r.target
	if err := r.openSources(ctx, ctx); err != nil {
		return err
	}
	return r.begin(ctx, ctx)
}

// crash loses the given share of the unsynced writes, and starts again.
func (r *rig) crash(keptPercent int) {
	r.t.Helper()
	left := r.files.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: keptPercent, RNG: r.random})
	r.release()
	r.must(r.store.Close())
	r.files = left
	r.open()
}

// round reads once, and returns the number of records.
func (r *rig) round() int {
	r.t.Helper()
	r.dataflow.SetTime(r.now)
	records, _, err := r.read()
	r.must(err)
	return records
}

// epoch ends an epoch, and checks that every row is accounted for.
func (r *rig) epoch() {
	r.t.Helper()
	r.must(r.advance())
	r.must(r.commit())
	r.must(imbalance(r.monitor.status()))
}

// drain runs the deliverer until the outbox is empty.
func (r *rig) drain() error { return r.deliverOnce(context.Background()) }

// settle reads all that it can, and delivers the result.
func (r *rig) settle() {
	r.t.Helper()
	for quiet := 0; quiet < 2; quiet++ {
		if r.round() > 0 {
			quiet = -1
		}
		r.must(r.advance())
	}
	r.epoch()
	r.must(r.drain())
}

func imbalance(status api.Pipeline) error {
	balanced := true
	// Whatever passes a source or join enters a join or the outbox.
	passed, entered := int64(0), status.Target.Written+status.Target.OutboxRows
	letters := int64(0)
	tally := func(c api.Tally) {
		balanced = balanced && c.In+c.Unnested+c.Retracted == c.Passed+c.Filtered+c.Duplicate+c.Rejected+c.Skipped+c.Waiting
		passed, letters = passed+c.Passed, letters+c.Rejected
	}
	shared := false
	for _, source := range status.Sources {
		shared = shared || len(source.Tallies) > 1
		for _, c := range source.Tallies {
			tally(c)
		}
	}
	for _, stage := range status.Stages {
		for _, side := range stage.Sides {
			balanced = balanced && (side.Table || side.In == side.Matched+side.Unmatched+side.Waiting)
			entered, letters = entered+side.In, letters+side.SetAside
		}
		if stage.Out != nil {
			tally(*stage.Out)
		}
	}
	// A record that two readers of one source share is one letter.
	if !balanced || passed != entered || letters != status.DeadLetters && !shared {
		return fmt.Errorf("the counts do not balance, with %d dead letters:\n%s", status.DeadLetters, strings.Join(status.Counts(), "\n"))
	}
	return nil
}

func (r *rig) openSink(context.Context, *pipeline, destination) (connectors.Sink, error) {
	return &r.target, nil
}

func (r *rig) probe(context.Context, *planner.Plan) error { return nil }

func (r *rig) openFormat(ctx context.Context, source *planner.Source) (func() connectors.Decoder, error) {
	return (&connections{config: &r.config, catalog: planner.NewCatalog()}).openFormat(ctx, source)
}

func (r *rig) openSource(_ context.Context, p *pipeline, source int, resume map[int32]connectors.Position) (connectors.Source, error) {
	s := &fakeSource{rig: r, topic: p.plan.Sources[source].Kafka.Topic, resume: resume}
	for _, partition := range r.topics[s.topic] {
		partition.paused = false
	}
	return s, nil
}

type fakeSource struct {
	rig    *rig
	topic  string
	resume map[int32]connectors.Position
	// next and ends have an element for each partition that was announced.
	next, ends []int
}

func (s *fakeSource) Poll() (chunks []connectors.Chunk, err error) {
	for i, p := range s.rig.topics[s.topic] {
		chunk := connectors.Chunk{Partition: int32(i)}
		announcing := i == len(s.next)
		if announcing {
			s.next, s.ends = append(s.next, min(max(0, int(s.resume[int32(i)].Offset)), len(p.records))), append(s.ends, len(p.records))
		} else if !p.stalled && !p.paused {
			chunk.Records = p.records[s.next[i]:min(len(p.records), s.next[i]+s.rig.chunkSize())]
			s.next[i] += len(chunk.Records)
		}
		chunk.Next.Offset, chunk.Lag, chunk.CaughtUp = int64(s.next[i]), int64(len(p.records)-s.next[i]), s.next[i] >= s.ends[i]
		if chunk.Lag == 0 && s.rig.untilEnd {
			chunk.Supply = connectors.Finished
		} else if chunk.Lag == 0 && !p.stalled && !p.paused {
			chunk.Supply = connectors.Drained
		}
		chunks = append(chunks, chunk)
	}
	return chunks, nil
}

func (s *fakeSource) Pause(partition int32, paused bool) {
	s.rig.topics[s.topic][partition].paused = paused
}

func (s *fakeSource) Acknowledge(context.Context, uint64, map[int32]connectors.Position) error {
	return nil
}

func (s *fakeSource) Close() error { return nil }

// fakeTarget remembers a single token, so it shows a second block in doubt as rows
// that are there twice.
type fakeTarget struct {
	connectors.Sink
	rows      []string
	lastToken string
	// fault, if set, may fail an attempt before or after the block is stored.
	fault func() (before, after bool)
}

var errCrash = errors.New("the test crashes here")

func (f *fakeTarget) Deliver(_ context.Context, block connectors.Block) error {
	var before, after bool
	if f.fault != nil {
		before, after = f.fault()
	}
	if !before && block.Token != f.lastToken {
		f.lastToken = block.Token
		for line := range bytes.Lines(block.Data) {
			f.rows = append(f.rows, strings.TrimSpace(string(line)))
		}
	}
	if before || after {
		return errCrash
	}
	return nil
}

// take returns the rows that have arrived since the last call, sorted.
func (f *fakeTarget) take() []string {
	rows := f.rows
	f.rows = nil
	slices.Sort(rows)
	return rows
}
