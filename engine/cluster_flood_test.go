package engine

import (
	"bytes"
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"braid/cluster"
	"braid/connectors"
	"braid/internal/localkafka/kafkatest"
	"braid/storage"
)

// floodedShuffle lets a test see each round, and make it a flood.
type floodedShuffle struct {
	connectors.Source
	floods func(round []connectors.Record) bool
	next   connectors.Position
}

// filler is a report on an earlier plan, which is passed over.
var filler = connectors.Record{Value: []byte(`r{"Revision":-1}` + strings.Repeat(" ", floodBytes))}

func (s *floodedShuffle) Poll() ([]connectors.Chunk, error) {
	chunks, err := s.Source.Poll()
	var round []connectors.Record
	for _, chunk := range chunks {
		round, s.next = append(round, chunk.Records...), chunk.Next
	}
	if s.floods(round) {
		chunks = append(chunks, connectors.Chunk{Records: []connectors.Record{filler}, Next: s.next})
	}
	return chunks, err
}

// TestFloodIsNoSilence has a row's match arrive while its worker reads only the shuffle.
func TestFloodIsNoSilence(t *testing.T) {
	r := newRig(t, `
		CREATE STREAM asks (k INT) WITH (idle_timeout = '1 SECOND');
		CREATE STREAM replies (k INT, code INT) WITH (idle_timeout = '1 SECOND');
		CREATE PIPELINE p AS SELECT k, code FROM asks LEFT JOIN replies WITHIN 1 MINUTE ON k INTO discard WITH (shards = 1, flush_interval = '10ms')`, 0)
	r.createTopic("asks", 1)
	r.createTopic("replies", 1)
	r.produce("asks", 0, rigStart, nil, []byte(`{"k":1}`))
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	r.target.fault = func() (_, _ bool) {
		stop()
		return false, false
	}
	// The deliverer reads the clock too.
	var passed atomic.Int64
	r.config.Now = func() time.Time { return rigStart.Add(time.Duration(passed.Load())) }
	p := r.soleWorker(ctx)

	// The clock passes the idle timeout. Once that is heard, a flood takes an hour, and lasts
	// until the worker has reported on it.
	steps := []struct {
		heard  string
		floods bool
		then   func()
	}{
		{heard: `"Spoken":1`, then: func() { passed.Add(int64(2 * time.Second)) }},
		{heard: `"Silent"`, floods: true, then: func() {
			r.produce("replies", 0, rigStart, nil, []byte(`{"k":1,"code":200}`))
			passed.Add(int64(time.Hour))
			p.shift.readAt = time.Now().Add(-noticeableStall)
		}},
		{heard: `"Term"`, then: func() {}},
	}
	flooding := false
	p.onRunning = func() error {
		p.shift.shuffle = &floodedShuffle{Source: p.shift.shuffle, floods: func(round []connectors.Record) bool {
			if len(steps) > 0 && slices.ContainsFunc(round, func(r connectors.Record) bool { return bytes.Contains(r.Value, []byte(steps[0].heard)) }) {
				steps[0].then()
				flooding, steps = steps[0].floods, steps[1:]
			}
			return flooding
		}}
		return nil
	}
	r.must(p.run(ctx, p.shift.states[0]))
	r.must(p.shift.shuffle.Close())
	if rows := r.target.take(); !slices.Equal(rows, []string{`{"k":1,"code":200}`}) {
		t.Errorf("got %s, with %d steps left", rows, len(steps))
	}
}

// soleWorker gives the rig's pipeline, of one slot, a term in a cluster of its own.
func (r *rig) soleWorker(ctx context.Context) *pipeline {
	broker := kafkatest.Fake(r.t)
	c, err := cluster.Connect(ctx, cluster.Config{
		Name: kafkatest.Topic(r.t, broker, 1), Worker: "w", Brokers: []string{broker.Addr}, SessionTimeout: time.Minute,
		BufferBytes: func() int { return 1 << 20 }, Warn: func(err error) { r.t.Error(err) },
	})
	r.must(err)
	r.t.Cleanup(c.Close)
	d := &rollout{ID: "0000000000000001", Starts: make([]map[int32]connectors.Position, len(r.plan.Sources))}
	topics := c.Pipeline(r.plan.Name, d.ID, 1)
	r.must(topics.Create(ctx))
	r.store, err = storage.OpenOn(r.files, "state")
	r.must(err)
	member, err := topics.Join(r.store, func() []int { return nil })
	r.must(err)
	r.t.Cleanup(member.Leave)
	term, err := member.Next(ctx)
	r.must(err)
	r.t.Cleanup(term.Close)
	slots, err := term.Open(ctx, func(_, _ int64) {})
	r.must(err)
	p := newPipeline(r.plan, &r.config, r)
	p.shift = &shift{Term: term, rollout: d, monitor: p.monitor, states: slots.All()}
	return p
}
