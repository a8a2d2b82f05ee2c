// Package engine runs plans: it connects their sources and targets, keeps their
// state, and drives each through its epochs.
package engine

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"time"

	"braid/api"
	"braid/connectors"
	"braid/parser"
	"braid/planner"
	"braid/storage"
)

// Config is what an engine is given by whoever starts it. Zero values are defaults.
type Config struct {
	// StateDir is the state folder. It is not touched until a pipeline needs it.
	StateDir string
	// Kafka and ClickHouse are the addresses of the built-in connections.
	Kafka      []string
	ClickHouse string
	// FixTarget lets a pipeline alter a table that cannot deduplicate.
	FixTarget bool
	// Secret returns the value that SECRET 'name' stands for in a connection.
	Secret func(connection planner.Connection) (string, error)
	// Notify hears from every pipeline, perhaps from several at once.
	Notify func(api.Notice)

	// Workers is the number of goroutines that each pipeline may keep busy.
	Workers int
	// TableCacheBytes is the memory for each lookup table's cache.
	TableCacheBytes int
	// Now is the clock that watermarks, idleness and ttl go by.
	Now func() time.Time
}

// Engine runs pipelines on one state folder.
type Engine struct {
	config Config

	mu        sync.Mutex
	store     *storage.Store
	pipelines []*pipeline
}

// New returns an engine that runs nothing yet.
func New(config Config) *Engine {
	config.Workers = cmp.Or(config.Workers, runtime.GOMAXPROCS(0))
	config.TableCacheBytes = cmp.Or(config.TableCacheBytes, 256<<20)
	if config.Now == nil {
		config.Now = time.Now
	}
	if config.Notify == nil {
		config.Notify = func(api.Notice) {}
	}
	return &Engine{config: config}
}

// Close releases the state folder. Nothing may be running.
func (e *Engine) Close() error {
	if e.store == nil {
		return nil
	}
	return e.store.Close()
}

// Pipelines returns the status of every pipeline and query that was started.
func (e *Engine) Pipelines() []api.Pipeline {
	e.mu.Lock()
	defer e.mu.Unlock()
	all := make([]api.Pipeline, len(e.pipelines))
	for i, p := range e.pipelines {
		all[i] = p.monitor.status()
	}
	return all
}

// IsUsageError reports whether an error is mended in the SQL, the flags or the
// target's definition, as opposed to a failure while running.
func IsUsageError(err error) bool {
	_, inSQL := errors.AsType[*parser.Error](err)
	return inSQL || errors.Is(err, connectors.ErrMisconfigured)
}

func (e *Engine) openStore() (_ *storage.Store, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.store == nil {
		e.store, err = storage.Open(e.config.StateDir)
	}
	return e.store, err
}

// definition is what the state folder holds of a pipeline beside its state.
type definition struct {
	Fingerprint string
	Plan        *planner.Plan
}

func stateName(plan *planner.Plan) string { return strings.ToLower(plan.Name) }

func loadDefinition(store *storage.Store, name string) (stored definition, found bool, err error) {
	encoded, found, err := store.Definition(name)
	if found {
		if err := json.Unmarshal(encoded, &stored); err != nil || stored.Plan == nil {
			return stored, false, fmt.Errorf("%w: the plan of %s", storage.ErrCorrupt, name)
		}
	}
	return stored, found, err
}

// errChanged says that a plan cannot take over the state stored under its name.
var errChanged = errors.New("the stored plan differs")

// checkDefinition fails with errChanged if a pipeline has run under another plan.
// One that never got as far as its first commit may be changed freely.
func checkDefinition(store *storage.Store, plan *planner.Plan) (resumes bool, err error) {
	stored, found, err := loadDefinition(store, stateName(plan))
	if !found || stored.Fingerprint == plan.Fingerprint() {
		return found, err
	}
	epoch, err := store.Epoch(stateName(plan))
	if epoch > 0 {
		err = errChanged
	}
	return false, err
}

// openState resumes a plan's state, or gives it an empty one.
func openState(ctx context.Context, store *storage.Store, plan *planner.Plan) (*storage.Pipeline, error) {
	name := stateName(plan)
	resumes, err := checkDefinition(store, plan)
	if err != nil {
		return nil, err
	}
	if !resumes {
		encoded, err := json.Marshal(definition{plan.Fingerprint(), plan})
		if err != nil {
			return nil, err
		}
		if err := store.DropPipeline(ctx, name); err != nil {
			return nil, err
		}
		if err := store.CreatePipeline(name, encoded); err != nil {
			return nil, err
		}
	}
	return store.OpenPipeline(name)
}
