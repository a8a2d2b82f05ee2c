package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"braid/api"
	"braid/connectors"
	"braid/parser"
	"braid/planner"
)

// supervised is a stored pipeline's latest run, which may have ended.
type supervised struct {
	*pipeline
	sql  string
	stop context.CancelFunc
	done chan struct{}
	// retried stays set when the run is through with it.
	retried *retrial
	// concernsTarget says that it was started for a block or a table.
	concernsTarget bool
}

// Start loads the catalog, if there is a state folder yet, and starts its pipelines.
// They run until Close.
func (e *Engine) Start(ctx context.Context) error {
	if e.config.Cluster != nil {
		return e.startInCluster(ctx)
	}
	store, err := e.existingStore()
	if store == nil {
		return err
	}
	known := e.newInference(ctx, true, nil)
	known.finish()
	c, err := loadCatalog(store, known)
	if err != nil {
		return err
	}
	for _, o := range c.ofKind(parser.PipelineKind) {
		e.supervise(c, o, orders{})
	}
	for _, u := range c.unplanned {
		notice := api.Notice{Warning: true, Text: u.status().Reason}
		if u.Kind == parser.PipelineKind {
			notice.Pipeline = u.Name
		}
		e.config.Notify(notice)
	}
	e.publish(c)
	e.loaded = true
	return nil
}

// catchUp has a script see what others have stored. The caller holds the turn.
func (e *Engine) catchUp(ctx context.Context) error {
	if !e.loaded {
		return e.Start(ctx) // another braid may have made the folder since this one started without it
	} else if e.peers == nil {
		return nil
	} else if err := e.peers.Catalog.Sync(ctx); err != nil {
		return err
	}
	return e.reconcile(ctx)
}

// supervise starts a stored pipeline that is not running, in a goroutine of its own.
// A paused one only loads its counts.
func (e *Engine) supervise(c *catalog, o object, orders orders) *supervised {
	ctx, stop := context.WithCancel(context.Background())
	connections := e.connections(c.names)
	s := &supervised{pipeline: newPipeline(o.plan, &e.config, connections), sql: o.SQL, stop: stop, done: make(chan struct{})}
	s.paused = o.Paused
	orders.resetIfNew = o.WasReset && !orders.reset
	s.follow(orders)
	s.retried, s.concernsTarget = s.retrial, orders.reject+orders.resend+orders.forget != ""
	if o.Paused {
		s.monitor.end(api.Paused, nil)
	}
	e.mu.Lock()
	e.supervised[stateName(o.Name)] = s
	e.mu.Unlock()
	go func() {
		if e.peers != nil {
			defer e.peers.ended.raise()
		}
		defer close(s.done)
		if err := e.resume(ctx, s.pipeline, connections, o.Owner); err != nil {
			format := "%v. Once that is mended, RESUME PIPELINE %s goes on"
			if stuck, ok := errors.AsType[*connectors.StuckBlock](err); ok && stuck.Withheld {
				format = "%[1]v"
			} else if strings.Contains(err.Error(), "\n") {
				format = "%v\nonce the cause is mended: RESUME PIPELINE %s"
			}
			err = api.Errorf(api.Failure, format, err, parser.QuoteName(o.Name))
			s.monitor.end(api.Failed, err)
			s.monitor.notify(true, "failed: %v", err)
		}
	}()
	return s
}

// awaitOrders waits a while for a run to load its counts if it is paused, to follow its orders, and to find the end that
// start = 'latest' begins at, so that what follows the script comes after those.
func (s *supervised) awaitOrders(ctx context.Context, notify func(api.Notice)) {
	through, patience := s.loaded, probeTimeout
	switch {
	case s.retried != nil:
		through, patience = s.retried.done, 30*time.Second
	case s.concernsTarget:
		through, patience = s.settled, 30*time.Second
	case !s.paused && slices.ContainsFunc(s.plan.Sources, func(s planner.Source) bool { return s.Kafka != nil && s.Kafka.Start == planner.Latest }):
		through = s.pinned
	case !s.orders.purge && !s.paused:
		return
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	select {
	case <-through:
	case <-s.done:
	case <-ctx.Done():
	}
	select {
	case <-s.settled:
		s.tell(notify)
	case <-s.done:
		s.tell(notify)
	default:
	}
	select {
	case <-through:
		if s.retried != nil {
			notify(s.retried.outcome)
		}
	default:
		status := s.monitor.status()
		text := fmt.Sprintf("has not yet acted on it: it is %s. %s", status.State, status.Reason)
		if status.State == api.Failed {
			text = "has failed: " + status.Reason
		}
		notify(api.Notice{Pipeline: status.Name, Warning: true, Text: "the script is applied, but the pipeline " + text})
	}
}

func (s *supervised) tell(notify func(api.Notice)) {
	for _, report := range s.reports {
		notify(report)
	}
}

func (e *Engine) find(name string) *supervised {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.supervised[stateName(name)]
}

func (e *Engine) hasEnded(name string) bool {
	state := e.find(name).monitor.status().State
	return state == api.Failed || state == api.Finished
}

// stop ends pipelines' runs side by side, and waits for them.
func (e *Engine) stop(pipelines []object) {
	var stopping sync.WaitGroup
	for _, o := range pipelines {
		s := e.find(o.Name)
		stopping.Go(func() {
			s.stop()
			<-s.done
		})
	}
	stopping.Wait()
}

func (e *Engine) current() *catalog {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.catalog
}

// publish puts a catalog in use, and forgets the pipelines that it no longer has.
func (e *Engine) publish(c *catalog) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.catalog = c
	for name := range e.supervised {
		if c.find(parser.PipelineKind, name) == nil {
			delete(e.supervised, name)
		}
	}
}

// takeTurn waits until no other script is changing the catalog.
func (e *Engine) takeTurn(ctx context.Context) (release func(), err error) {
	select {
	case e.turn <- struct{}{}:
		return func() { <-e.turn }, nil
	case <-e.closed:
		return nil, errClosed
	case <-ctx.Done():
		return nil, errNotApplied
	}
}

var (
	errClosed     = api.Errorf(api.Unavailable, "the engine is shutting down")
	errNotApplied = api.Errorf(api.Unavailable, "stopped before anything was applied")
)

// Close stops the stored pipelines cleanly, and releases the state folder. Run must
// have returned.
func (e *Engine) Close() error {
	// The turn is never given back, so no script can follow.
	select {
	case e.turn <- struct{}{}:
	case <-e.closed:
		return nil
	}
	close(e.closed)
	e.stop(e.current().ofKind(parser.PipelineKind))
	e.endBackups()
	if e.peers != nil {
		e.peers.leave()
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.released = true; e.store == nil {
		return nil
	}
	store := e.store
	e.store = nil
	return store.Close()
}
