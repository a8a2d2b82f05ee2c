package engine

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"sync"

	"braid/api"
	"braid/parser"
)

// supervised is a stored pipeline's latest run, which may have ended.
type supervised struct {
	*pipeline
	sql  string
	stop context.CancelFunc
	done chan struct{}
}

// Start loads the catalog, if there is a state folder yet, and starts its pipelines.
// They run until Close.
func (e *Engine) Start(context.Context) error {
	if _, err := os.Stat(e.config.StateDir); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return e.load()
}

func (e *Engine) load() error {
	store, err := e.openStore()
	if err != nil {
		return err
	}
	c, err := loadCatalog(store)
	if err != nil {
		return err
	}
	for _, o := range c.ofKind(parser.PipelineKind) {
		e.supervise(c, o, false)
	}
	e.publish(c)
	e.loaded = true
	return nil
}

// supervise starts a stored pipeline that is not running, in a goroutine of its own.
// A paused one only loads its counts.
func (e *Engine) supervise(c *catalog, o object, reset bool) {
	ctx, stop := context.WithCancel(context.Background())
	connections := e.connections(c.names)
	s := &supervised{pipeline: newPipeline(o.plan, &e.config, connections), sql: o.SQL, stop: stop, done: make(chan struct{})}
	s.paused = o.Paused
	if o.Paused {
		s.monitor.end(api.Paused, nil)
	}
	e.mu.Lock()
	e.supervised[stateName(o.Name)] = s
	e.mu.Unlock()
	go func() {
		defer close(s.done)
		if err := e.resume(ctx, s.pipeline, connections, reset); err != nil {
			err = api.Errorf(api.Failure, "%v. Once that is mended, RESUME PIPELINE %s goes on", err, parser.QuoteName(o.Name))
			s.monitor.end(api.Failed, err)
			s.monitor.notify(true, "failed: %v", err)
		}
	}()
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
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.store == nil {
		return nil
	}
	store := e.store
	e.store = nil
	return store.Close()
}
