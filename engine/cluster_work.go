package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"braid/api"
	"braid/cluster"
	"braid/connectors"
	"braid/exec"
	"braid/storage"
)

// clusterWork is this machine's part in one of its cluster's pipelines. It runs a pipeline of its
// own for each term, on the slots that it owns then.
type clusterWork struct {
	*peers
	// whole is the pipeline as the engine knows it, which only keeps the status.
	whole       *pipeline
	connections *connections
	// shift is the term in hand, or nil.
	shift atomic.Pointer[shift]

	// These are for the status. earlier is the share of the terms that have ended, and sharing
	// guards it along with the end of a term.
	horizon atomic.Pointer[horizon]
	sharing sync.Mutex
	earlier api.Pipeline
}

// work goes on until the input ends, stop ends or something fails for good.
func (c *peers) work(stop context.Context, p *pipeline, connections *connections) error {
	w := &clusterWork{peers: c, whole: p, connections: connections}
	p.attempted = w.rollout().attempt()
	p.monitor.speakFor(w.status)
	close(p.loaded)
	if p.paused {
		if d := w.rollout(); d != nil && d.AwaitsState {
			p.monitor.notify(true, "its state has not moved into the cluster, and stays on one worker's disk until it is resumed")
		}
		return nil
	}
	stopReporting := w.startReporting()
	pin := sync.OnceFunc(func() { close(p.pinned) })

	finished, err := false, error(nil)
	for !finished && err == nil && stop.Err() == nil {
		var d *rollout
		err = p.retry(stop, "the cluster", func() (err error) {
			d, err = c.ready(stop, p, connections)
			return err
		})
		if err == nil {
			pin()
			finished, err = w.serve(stop, d)
		}
	}
	err = p.conclude(stop, finished, err)
	stopReporting()
	w.signOff(stop)
	return err
}

// serve is a member of one state's group, and ends with no error if that state is replaced.
func (w *clusterWork) serve(stop context.Context, d *rollout) (finished bool, err error) {
	defer w.hold(d.ID)()
	id, topics := d.ID, w.topicsOf(d)
	// serving ends with the state, even while the group is waited for.
	serving, replaced := context.WithCancel(stop)
	defer replaced()
	go w.watch(serving, func(s *shared) bool { return s.withID(id) == nil }, replaced)
	defer func() {
		if s, errRead := w.read(); errRead == nil && s.withID(id) == nil {
			err = nil
		}
	}()

	if err := w.whole.retry(serving, "the cluster", func() error { return topics.Check(serving) }); err != nil {
		return false, err
	}
	member, err := topics.Join(w.store, func() []int { return w.loads(d) })
	if err != nil {
		return false, err
	}
	defer member.Leave()
	for !finished && err == nil && serving.Err() == nil {
		err = w.whole.retry(serving, "the cluster", func() error {
			term, err := member.Next(serving)
			if err != nil {
				return err
			}
			began := time.Now()
			finished, err = w.serveTerm(serving, id, term)
			term.Close()
			if finished || serving.Err() != nil || err != nil && !errors.Is(err, connectors.ErrRetryable) {
				return err
			}
			// Only terms that fail one after the other are worth a growing wait.
			if member.Rejoin(term); err != nil && time.Since(began) > longestBackoff {
				w.whole.monitor.notify(true, "%v; joining again", err)
				return nil
			}
			return err
		})
	}
	return finished, err
}

// watch calls then once the catalog meets a condition.
func (w *clusterWork) watch(ctx context.Context, met func(*shared) bool, then func()) {
	for {
		changed := w.Catalog.Changed()
		if s, err := w.read(); err != nil || met(s) {
			then()
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}

// loads counts the source partitions of each slot, as far as they are known.
func (w *clusterWork) loads(d *rollout) []int {
	loads, counts := make([]int, d.Plan.Options.Shards), w.counts(d)
	for i, starts := range d.Starts {
		for partition := range max(len(starts), len(counts.Stats.Sources[i].Partitions), 1) {
			loads[exec.SlotOfPartition(d.Plan, i, int32(partition))]++
		}
	}
	return loads
}

func (w *clusterWork) serveTerm(serving context.Context, id string, term *cluster.Term) (finished bool, err error) {
	stop, end := context.WithCancel(serving)
	defer end()
	defer context.AfterFunc(term.Ending, end)()
	defer context.AfterFunc(serving, func() { time.AfterFunc(drainTimeout+time.Second, term.Abandon) })()
	// A worker that has not heard of a change yet would go on under the old plan.
	s, err := w.latest(stop)
	if err != nil || s.withID(id) == nil {
		return false, ignoreCancel(stop, err)
	}
	d := s.withID(id)
	w.whole.attempted = d.attempt()
	if err := d.checkTargets(w.connections.catalog); err != nil {
		return false, err
	}
	go w.watch(stop, func(s *shared) bool { return s.withID(id).course() != d.course() }, end)

	p := newPipeline(withFoldersOf(w.whole.plan, d.running().Plan), w.whole.config, w.connections)
	p.history = d.running().History
	p.shift = &shift{Term: term, rollout: d, monitor: p.monitor, behind: map[int32]bool{}}
	w.whole.monitor.clearTrouble("the cluster", true)
	w.shift.Store(p.shift)
	defer w.endShift()
	if len(term.Slots) == 0 {
		p.monitor.setRunning()
		<-stop.Done()
		return false, nil
	}

	err = w.runTerm(stop, p)
	finished = p.monitor.status().State == api.Finished
	switch {
	case errors.Is(err, exec.ErrRevised):
		return false, nil
	case term.Lost.Err() != nil:
		return false, context.Cause(term.Lost)
	case ignoreCancel(stop, err) != nil && d.Previous != nil:
		return false, fmt.Errorf("the SQL from before its last change still has rows to deliver: %w", err)
	case err != nil || !finished || d.Previous == nil:
		return finished, ignoreCancel(stop, err)
	}
	return false, w.update(serving, func(s *shared) ([]storage.Write, error) {
		if now := s.withID(id); now != nil && now.Changes == d.Changes && now.Previous != nil {
			now.Previous, now.Revision = nil, now.Revision+1
			p.monitor.notify(false, "changed, with its positions and state kept")
		}
		return nil, nil
	})
}

// spareCopyLife is how long a worker keeps a slot that has moved away, in case it comes back.
const spareCopyLife = 10 * time.Minute

func (w *clusterWork) runTerm(stop context.Context, p *pipeline) error {
	s, began, told := p.shift, time.Now(), time.Now()
	var replayed int64
	slots, err := s.Open(stop, func(done, total int64) {
		restore := &api.Restore{Done: done, Total: total}
		if s.restoring.Store(restore); time.Since(told) >= 5*time.Second {
			p.monitor.notify(false, "%s", restore)
			told = time.Now()
		}
		replayed = done
	})
	if s.restoring.Store(nil); err != nil {
		return err
	}
	text := fmt.Sprintf("this worker has %s, of %d", api.DescribeSlots(s.Slots), p.plan.Options.Shards)
	if replayed > 0 {
		text += fmt.Sprintf(", and has replayed %s records of their state in %.1f s", humanize.Comma(replayed), time.Since(began).Seconds())
	}
	p.monitor.notify(false, "%s", text)

	var tidying sync.WaitGroup
	ended := make(chan struct{})
	tidying.Go(func() {
		select {
		case <-ended:
		case <-time.After(spareCopyLife):
			err := w.dropReplicas(func(id string, slot int) bool {
				return id == s.rollout.ID && slot < p.plan.Options.Shards && !slices.Contains(s.Slots, slot)
			})
			if err != nil {
				p.monitor.notify(true, "removing the slots that have moved away: %v", err)
			}
		}
	})
	defer tidying.Wait()
	defer close(ended)
	s.states = slots.All()
	if err = p.run(stop, s.states[0]); err == nil {
		w.postSlots(s)
	}
	if s.shuffle != nil {
		err = errors.Join(err, s.shuffle.Close())
	}
	return errors.Join(err, slots.Close())
}
