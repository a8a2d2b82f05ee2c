// Package engine implements api.Engine. It executes scripts and applies projects as updates for
// its reconciler, runs files and queries, and shows what there is.
package engine

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"sync"

	"braid/api"
	"braid/connectors"
	"braid/engine/backup"
	"braid/engine/catalog"
	"braid/engine/connect"
	"braid/engine/letters"
	"braid/engine/reconcile"
	"braid/engine/worker"
	"braid/parser"
	"braid/planner"
	"braid/planner/plan"
	"braid/storage"
)

// Engine runs pipelines on one state folder: those of a file with Run, or those of
// its catalog after Start.
type Engine struct {
	config     Config
	placement  reconcile.Placement
	reconciler *reconcile.Reconciler
	backups    *backup.Service

	// reading keeps the store open for a client that reads it.
	reading sync.RWMutex

	mu       sync.Mutex
	store    *storage.Store
	released bool
	// started gives the status of each thing that Run has started.
	started []func() api.Pipeline
}

var _ api.Engine = (*Engine)(nil)

// New returns an engine that runs nothing yet.
func New(config Config) *Engine {
	e := &Engine{config: config.withDefaults()}
	host := reconcile.Host{Config: e.config.forPipelines(), OpenStore: e.openStore, ExistingStore: e.existingStore, Connect: e.connect, Jobs: e.config.jobKinds()}
	e.placement = reconcile.Local{Host: host}
	if config.Cluster != nil {
		e.placement = worker.New(host, *config.Cluster, func() *planner.Catalog { return e.reconciler.Catalog().Names })
	}
	e.reconciler = reconcile.New(host, e.placement)
	e.backups = backup.New(backup.Config{
		StateDir: config.StateDir, IsWorker: config.Cluster != nil, Now: e.config.Now, Notify: e.config.Notify,
		OpenStore: e.openStore, Snapshot: e.snapshot, Connections: e.storedConnections,
		Closed: e.reconciler.Closed(), ErrClosed: reconcile.ErrClosed,
	})
	if config.OnActivity != nil {
		go e.config.memory.Activity.Watch(e.reconciler.Closed(), func() { config.OnActivity(true) }, e.rest)
	}
	return e
}

// rest gives back the memory that work has left, and returns false if that has to wait.
func (e *Engine) rest() bool {
	e.reading.RLock()
	defer e.reading.RUnlock()
	e.mu.Lock()
	store := e.store
	e.mu.Unlock()
	if store != nil && !store.Rest() {
		return false
	}
	e.config.OnActivity(false)
	return true
}

// IsUsageError reports whether an error is mended in the SQL, the flags or the
// target's definition, as opposed to a failure while running.
func IsUsageError(err error) bool {
	_, inSQL := errors.AsType[*parser.Error](err)
	return inSQL || errors.Is(err, connectors.ErrMisconfigured)
}

// Start joins the cluster if there is one, loads the catalog, and starts its pipelines.
// They run until Close.
func (e *Engine) Start(ctx context.Context) error {
	unlock, err := e.reconciler.Lock(context.WithoutCancel(ctx))
	if err != nil {
		return err
	}
	defer unlock()
	return e.reconciler.Refresh(ctx)
}

// lockLatest takes the DDL lock, and has the catalog show what other processes have stored.
func (e *Engine) lockLatest(ctx context.Context) (unlock func(), _ error) {
	unlock, err := e.reconciler.Lock(ctx)
	if err != nil {
		return nil, err
	} else if err := e.reconciler.Refresh(ctx); err != nil {
		unlock()
		return nil, err
	}
	return unlock, nil
}

// Close stops the stored pipelines cleanly, and releases the state folder. Run must
// have returned.
func (e *Engine) Close() error {
	if !e.reconciler.Close() {
		return nil
	}
	e.backups.Close()
	e.placement.Close()
	e.reading.Lock()
	defer e.reading.Unlock()
	e.mu.Lock()
	defer e.mu.Unlock()
	store := e.store
	e.store, e.released = nil, true
	if store == nil {
		return nil
	}
	return store.Close()
}

// existingStore gives nil where there is no state folder yet.
func (e *Engine) existingStore() (*storage.Store, error) {
	if _, err := os.Stat(e.config.StateDir); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return e.openStore()
}

func (e *Engine) openStore() (*storage.Store, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.released {
		return nil, reconcile.ErrClosed
	} else if e.store != nil {
		return e.store, nil
	}
	store, err := storage.Open(e.config.StateDir, e.config.memory.Total)
	if err != nil {
		return nil, err
	}
	e.store = store
	e.backups.Listen()
	return store, nil
}

// connect reaches sources and targets through a catalog's connections.
func (e *Engine) connect(names *planner.Catalog) *connect.Connections {
	c := e.config.connect(names)
	c.Reserved = e.placement.Reserves
	c.DeadLetters = func(ctx context.Context) (connectors.Source, error) {
		all, err := e.placement.Letters(ctx, "")
		return letters.NewSource(all), err
	}
	return c
}

// inferenceConfig has an inference look at servers through the connections that names gives then.
func (e *Engine) inferenceConfig(ctx context.Context, store catalog.InferredStore, names func() *planner.Catalog) catalog.InferenceConfig {
	return catalog.InferenceConfig{Store: store, StateDir: e.config.StateDir, Look: func(source plan.Source) (catalog.Inferred, error) {
		ctx, cancel := context.WithTimeout(ctx, connect.ProbeTimeout)
		defer cancel()
		connections := e.connect(names())
		format, fields, err := connections.Infer(ctx, source)
		if err != nil {
			return catalog.Inferred{}, err
		}
		key, err := connections.InferKey(ctx, &source)
		return catalog.Inferred{Format: format, Fields: fields, Key: key}, err
	}}
}

// Infer finds a source's columns and format as they are now, through a catalog's
// connections, and stores nothing.
func (e *Engine) Infer(ctx context.Context, names *planner.Catalog, source plan.Source) (plan.Source, error) {
	return catalog.NewInference(e.inferenceConfig(ctx, nil, func() *planner.Catalog { return names })).Infer(source)
}

// Backups takes and restores those of the state folder.
func (e *Engine) Backups() *backup.Service { return e.backups }

// Backup implements api.Engine.
func (e *Engine) Backup(ctx context.Context, to io.Writer) error { return e.backups.Backup(ctx, to) }

// snapshot takes the DDL lock, so that it sees all of a script or none.
func (e *Engine) snapshot(ctx context.Context, store *storage.Store) (_ *storage.Snapshot, running []string, _ error) {
	unlock, err := e.reconciler.Lock(ctx)
	if err != nil {
		return nil, nil, err
	}
	defer unlock()
	for _, p := range append(e.statuses(), e.Started()...) {
		if slices.Contains([]api.State{api.Starting, api.Running, api.Waiting}, p.State) {
			running = append(running, parser.NameKey(p.Name))
		}
	}
	snapshot, err := store.Snapshot(e.config.sentFiles().InUse())
	return snapshot, running, err
}

// storedConnections are those of the state folder's catalog, which need not be in use.
func (e *Engine) storedConnections(store *storage.Store) (*connect.Connections, error) {
	encoded, err := store.Catalog()
	if err != nil {
		return nil, err
	}
	c, err := catalog.Load(encoded, e.placement, e.config.StateDir)
	if err != nil {
		return nil, err
	}
	return e.connect(c.Names), nil
}
