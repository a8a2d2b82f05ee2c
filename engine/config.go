package engine

import (
	"cmp"
	"errors"
	"runtime"
	"strings"
	"time"

	"braid/api"
	"braid/connectors"
	"braid/engine/catalog"
	"braid/engine/connect"
	"braid/engine/pipeline"
	"braid/engine/worker"
	"braid/exec/rules"
	"braid/planner"
)

// DefaultMemory is the budget of an engine that is given none.
const DefaultMemory = 1 << 30

// Config is what an engine is given by whoever starts it. Zero values are defaults.
type Config struct {
	// StateDir is the state folder. It is not touched until a pipeline needs it.
	StateDir string
	// Kafka and ClickHouse are the addresses of the built-in connections.
	Kafka                      []string
	ClickHouse, SchemaRegistry string
	// KafkaRack is this machine's, for the Kafka connections that name none.
	KafkaRack string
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
	Cluster *worker.Config

	// Workers is the number of goroutines that each pipeline may keep busy.
	Workers int
	// Memory is the budget in bytes that all pipelines share.
	Memory int
	memory *pipeline.Memory
	// OnActivity, if set, hears when the pipelines become busy, and when they have come to rest. The
	// engine has then let go of its buffers.
	OnActivity func(busy bool)
	// MinFreeDisk is the room on the state folder's disk below which reading waits.
	MinFreeDisk int
	// Now is the clock that watermarks, idleness and ttl go by.
	Now func() time.Time
	// without is for the simulation.
	without rules.Set
}

func (c Config) withDefaults() Config {
	c.Workers = cmp.Or(c.Workers, runtime.GOMAXPROCS(0))
	c.memory = pipeline.NewMemory(cmp.Or(c.Memory, DefaultMemory))
	if c.Now == nil {
		c.Now = time.Now
	}
	if c.Notify == nil {
		c.Notify = func(api.Notice) {}
	}
	if c.Secret == nil {
		c.Secret = func(string) (string, error) { return "", errors.New("this engine has no secrets") }
	}
	if c.AllowSecret == nil {
		c.AllowSecret = func(_, _ string) error { return nil }
	}
	return c
}

func (c *Config) forPipelines() pipeline.Config {
	return pipeline.Config{
		Workers: c.Workers, Memory: c.memory, StateDir: c.StateDir, MinFreeDisk: c.MinFreeDisk, Now: c.Now, Notify: c.Notify, Without: c.without,
	}
}

func (c *Config) sentFiles() catalog.SentFiles { return catalog.SentFiles{StateDir: c.StateDir} }

// connect reaches what a catalog names with this configuration's flags, secrets and files.
func (c *Config) connect(names *planner.Catalog) *connect.Connections {
	flags := map[string]map[string]string{
		"kafka":      {"brokers": strings.Join(c.Kafka, ","), "schema_registry": c.SchemaRegistry, "rack": c.KafkaRack},
		"clickhouse": {"url": c.ClickHouse},
	}
	return &connect.Connections{
		Host:    connectors.Host{Flags: flags, Secret: c.Secret, AllowSecret: c.AllowSecret, Locate: c.locate, FixTarget: c.FixTarget},
		Catalog: names, SourceBytes: c.memory.SourceBytes,
	}
}

// locate gives a file's path and, on a server, the folder that it starts at and must
// stay inside.
func (c *Config) locate(source connectors.Path) (path, inside string, err error) {
	if dir, sent := c.sentFiles().Folder(source.Dir); sent {
		if err := catalog.CheckSent(dir); err != nil || !catalog.WasLeftOut(dir, source.Path) {
			return source.Path, dir, err
		}
		source.Dir = ""
	}
	switch folder := c.Files; {
	case folder == nil:
		return source.Resolve(), "", nil
	case *folder == "":
		return "", "", connectors.Misconfigured(errors.New("this server reads no files; start it with --files DIR to allow those in one folder"))
	default:
		return source.Path, *folder, nil
	}
}
