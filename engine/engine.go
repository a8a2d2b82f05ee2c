// Package engine runs plans: it connects their sources and targets, keeps their
// state, and drives each through its epochs.
package engine

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"runtime"
	"sync"
	"time"

	"braid/api"
	"braid/connectors"
	"braid/parser"
	"braid/storage"
)

// Config is what an engine is given by whoever starts it. Zero values are defaults.
type Config struct {
	// StateDir is the state folder. It is not touched until a pipeline needs it.
	StateDir string
	// Kafka and ClickHouse are the addresses of the built-in connections.
	Kafka                      []string
	ClickHouse, SchemaRegistry string
	// FixTarget lets a pipeline alter a table that cannot deduplicate.
	FixTarget bool
	// Files, if set, is the only folder that file sources may read, or empty for none.
	Files *string
	// Secret returns the value that SECRET 'name' stands for. AllowSecret is asked
	// first, for each scheme://host:port that it would be sent to.
	Secret      func(name string) (string, error)
	AllowSecret func(name, origin string) error
	// Notify hears from every pipeline, perhaps from several at once.
	Notify func(api.Notice)

	// Cluster is nil for an engine that works alone.
	Cluster *ClusterConfig

	// Workers is the number of goroutines that each pipeline may keep busy.
	Workers int
	// Memory is the budget in bytes that all pipelines share.
	Memory int
	memory *memory
	// MinFreeDisk is the room on the state folder's disk below which reading waits.
	MinFreeDisk int
	// Now is the clock that watermarks, idleness and ttl go by.
	Now func() time.Time
}

// Engine runs pipelines on one state folder: those of a file with Run, or those of
// its catalog after Start.
type Engine struct {
	config Config
	// turn is held by the script that is changing the catalog, and guards loaded.
	turn   chan struct{}
	loaded bool
	// peers is set once a cluster has been joined. agreed is its catalog, as far as this
	// worker has followed it.
	peers  *peers
	agreed []byte
	closed chan struct{}
	// backingUp is held while a snapshot exists.
	backingUp sync.Mutex

	mu         sync.Mutex
	store      *storage.Store
	door       *backupDoor
	released   bool
	catalog    *catalog
	supervised map[string]*supervised
	// started lists what Run has started.
	started []*pipeline
}

// New returns an engine that runs nothing yet.
func New(config Config) *Engine {
	config.Workers = cmp.Or(config.Workers, runtime.GOMAXPROCS(0))
	config.memory = newMemory(cmp.Or(config.Memory, DefaultMemory))
	if config.Now == nil {
		config.Now = time.Now
	}
	if config.Notify == nil {
		config.Notify = func(api.Notice) {}
	}
	if config.Secret == nil {
		config.Secret = func(string) (string, error) { return "", errors.New("this engine has no secrets") }
	}
	if config.AllowSecret == nil {
		config.AllowSecret = func(_, _ string) error { return nil }
	}
	return &Engine{
		config: config, turn: make(chan struct{}, 1), closed: make(chan struct{}),
		catalog: newCatalog(), supervised: map[string]*supervised{},
	}
}

// IsUsageError reports whether an error is mended in the SQL, the flags or the
// target's definition, as opposed to a failure while running.
func IsUsageError(err error) bool {
	_, inSQL := errors.AsType[*parser.Error](err)
	return inSQL || errors.Is(err, connectors.ErrMisconfigured)
}

// existingStore gives nil where there is no state folder yet.
func (e *Engine) existingStore() (*storage.Store, error) {
	if _, err := os.Stat(e.config.StateDir); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return e.openStore()
}

func (e *Engine) openStore() (_ *storage.Store, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.released {
		return nil, errClosed
	} else if e.store == nil {
		if e.store, err = storage.Open(e.config.StateDir, e.config.memory.total); err == nil {
			e.door = e.openBackupDoor()
		}
	}
	return e.store, err
}
