package engine

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"braid/api"
	"braid/connectors"
	"braid/connectors/stdout"
	"braid/exec"
	"braid/planner"
	"braid/storage"
)

// Simulate runs a plan's real operators over a scenario, on a clock that it moves and
// with the state in memory. It connects to nothing.
func Simulate(ctx context.Context, plan *planner.Plan, scenario api.Scenario) (outcome api.Outcome, err error) {
	store, err := storage.OpenInMemory()
	if err != nil {
		return outcome, err
	}
	defer func() { err = errors.Join(err, store.Close()) }()

	s := newSimulation(plan.Shown(), scenario)
	err = s.play(ctx, store)
	if rejected, ok := errors.AsType[*exec.RejectedError](err); ok {
		err = fmt.Errorf("%s; on_error = 'fail' stops the pipeline here", s.monitor.describe(rejected.Letter))
	}
	if err != nil {
		return outcome, err
	}
	outcome = api.Outcome{Rows: s.rows.Bytes(), Status: s.monitor.status()}
	err = s.state.Letters().From(0, func(letter storage.DeadLetter) error {
		outcome.DeadLetters = append(outcome.DeadLetters, letterOf(letter))
		return nil
	})
	return outcome, err
}

// simulation steps a pipeline in place of its loop, and stands in for its endpoints.
type simulation struct {
	*pipeline
	scenario api.Scenario
	now      time.Time
	// topics are by stateName of their source.
	topics map[string]*givenTopic
	rows   bytes.Buffer
}

func newSimulation(plan *planner.Plan, scenario api.Scenario) *simulation {
	s := &simulation{scenario: scenario, now: scenario.Start, topics: map[string]*givenTopic{}}
	for _, source := range plan.Sources {
		if source.File == nil {
			s.topic(source.Name).partition(0)
		}
	}
	for _, arrival := range scenario.Arrivals {
		s.topic(arrival.Source).partition(arrival.Partition)
	}
	offline := *plan
	offline.Options.DeadLetters = nil
	config := New(Config{Workers: 1, Now: func() time.Time { return s.now }}).config
	s.pipeline = newPipeline(&offline, &config, s)
	return s
}

func (s *simulation) topic(source string) *givenTopic {
	name := stateName(source)
	if s.topics[name] == nil {
		s.topics[name] = &givenTopic{}
	}
	return s.topics[name]
}

func (s *simulation) play(ctx context.Context, store *storage.Store) (err error) {
	defer exec.Contain(&err)
	state, err := s.openState(ctx, store)
	if err != nil {
		return err
	}
	if err := s.load(state); err != nil {
		return err
	}
	defer s.closeEndpoints()
	// What arrives at the start is in the topics by the time they are opened.
	arrivals := s.arrive(s.scenario.Arrivals)
	if err := cmp.Or(s.openSinks(ctx), s.openSources(ctx, ctx)); err != nil {
		return err
	}
	if err := s.begin(ctx, ctx); err != nil {
		return err
	}
	for {
		if err := s.settle(ctx); err != nil {
			return err
		} else if len(arrivals) == 0 {
			break
		}
		if err := cmp.Or(s.commit(), s.wait(ctx, arrivals[0].At)); err != nil {
			return err
		}
		arrivals = s.arrive(arrivals)
	}
	if s.scenario.Until.IsZero() {
		for _, topic := range s.topics {
			topic.ended = true
		}
		err = s.settle(ctx)
	} else {
		err = s.wait(ctx, s.scenario.Until)
	}
	if err != nil {
		return err
	}
	if err := cmp.Or(s.checkInput(true), s.commit()); err != nil {
		return err
	}
	return s.deliverOnce(ctx)
}

// arrive hands over the arrivals that are due, and returns the rest.
func (s *simulation) arrive(arrivals []api.Arrival) []api.Arrival {
	for ; len(arrivals) > 0 && !arrivals[0].At.After(s.now); arrivals = arrivals[1:] {
		arrival := arrivals[0]
		p := s.topic(arrival.Source).partition(arrival.Partition)
		for _, m := range arrival.Messages {
			p.records = append(p.records, connectors.Record{
				Key: m.Key, Value: m.Value, Headers: m.Headers, Offset: int64(len(p.records)), Time: arrival.At.UnixMilli(),
			})
		}
	}
	return arrivals
}

// settle reads all that it can in no time. One quiet round is not enough, since moving
// the watermarks may let a paused partition go on.
func (s *simulation) settle(ctx context.Context) error {
	s.dataflow.SetTime(s.now)
	for quiet := 0; quiet < 2 && ctx.Err() == nil; quiet++ {
		records, _, err := s.read()
		if err == nil {
			err = s.advance()
		}
		if err != nil {
			return err
		} else if records > 0 {
			quiet = -1
		}
	}
	return ctx.Err()
}

// wait lets time pass while the pipeline runs. The steps start at a second, for the idle
// timers, and grow, so that a month costs little more than an hour.
func (s *simulation) wait(ctx context.Context, until time.Time) (err error) {
	for from := s.now; s.now.Before(until) && err == nil; err = s.settle(ctx) {
		s.now = s.now.Add(min(until.Sub(s.now), max(time.Second, s.now.Sub(from)/16)))
	}
	return err
}

func (s *simulation) probe(context.Context, *planner.Plan) error { return nil }

func (s *simulation) openSink(_ context.Context, _ *pipeline, to destination) (connectors.Sink, error) {
	return stdout.New(&s.rows, to.columns), nil
}

func (s *simulation) openFormat(ctx context.Context, source *planner.Source) (func() connectors.Decoder, error) {
	// With no topic there is no transcoder, so the records are taken for JSON.
	asJSON := *source
	asJSON.Kafka = nil
	return (&connections{config: s.config}).openFormat(ctx, &asJSON)
}

func (s *simulation) openSource(ctx context.Context, p *pipeline, index int, _ map[int32]connectors.Position) (connectors.Source, error) {
	source := &p.plan.Sources[index]
	if topic := s.topics[stateName(source.Name)]; topic != nil {
		return topic, nil
	}
	return (&connections{config: s.config}).openEnd(ctx, source, 0, nil)
}

// givenTopic is a connectors.Source of a scenario's records.
type givenTopic struct {
	partitions       []*givenPartition
	announced, ended bool
}

type givenPartition struct {
	id      int32
	records []connectors.Record
	// opening is how many records there were at the first poll.
	next, opening int
	paused        bool
}

func (t *givenTopic) partition(id int32) *givenPartition {
	at, found := slices.BinarySearchFunc(t.partitions, id, func(p *givenPartition, id int32) int { return cmp.Compare(p.id, id) })
	if !found {
		t.partitions = slices.Insert(t.partitions, at, &givenPartition{id: id})
	}
	return t.partitions[at]
}

func (t *givenTopic) Poll() (chunks []connectors.Chunk, _ error) {
	for _, p := range t.partitions {
		chunk := connectors.Chunk{Partition: p.id}
		if !t.announced {
			p.opening = len(p.records)
		} else if !p.paused {
			chunk.Records, p.next = p.records[p.next:], len(p.records)
		}
		chunk.Next.Offset, chunk.Lag, chunk.CaughtUp = int64(p.next), int64(len(p.records)-p.next), p.next >= p.opening
		if chunk.Lag == 0 && t.ended {
			chunk.Supply = connectors.Finished
		} else if chunk.Lag == 0 && !p.paused {
			chunk.Supply = connectors.Drained
		}
		chunks = append(chunks, chunk)
	}
	t.announced = true
	return chunks, nil
}

func (t *givenTopic) Pause(partition int32, paused bool) { t.partition(partition).paused = paused }

func (t *givenTopic) Acknowledge(context.Context, uint64, map[int32]connectors.Position) error {
	return nil
}

func (t *givenTopic) Close() error { return nil }
