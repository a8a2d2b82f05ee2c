package engine

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"braid/cluster"
	"braid/connectors"
	"braid/parser"
	"braid/planner"
	"braid/storage"
)

// ClusterConfig makes an engine one worker of a cluster.
type ClusterConfig struct {
	Name string
	// Worker is how the status shows this one. It differs between workers.
	Worker string
	// Connection, if set, has the CREATE CONNECTION of the Kafka that holds the cluster.
	// Otherwise that is the built-in connection.
	Connection *parser.File
	// SessionTimeout is how long a worker may be silent before its slots move.
	SessionTimeout time.Duration
}

// DefaultSessionTimeout outlasts a pause of a few seconds, and lets rows flow again within thirty.
const DefaultSessionTimeout = 10 * time.Second

// DefaultWorker is a name that no other running worker has.
func DefaultWorker() string {
	host, _ := os.Hostname() // the process id is a name too
	return fmt.Sprintf("%s:%d", host, os.Getpid())
}

// ClusterFormat covers all that a cluster keeps in Kafka, but for the changelog's keys and
// values, which are those of storage.FormatVersion.
//
// The catalog is stamped with both, and a worker reads them before each term. So every format
// must leave them in the same record and fields, and raise them before it joins a group.
const ClusterFormat = 1

// The keys of the catalog topic.
const (
	sharedKey   = "pipelines"
	inferredKey = "inferred"
	filesKey    = "files/"
)

// shared is what a cluster's workers have agreed to run. It is stored as JSON.
type shared struct {
	Format, StateFormat int
	// Stamp is random, so that a worker can know its own update.
	Stamp string
	// Catalog is that of braid serve.
	Catalog   json.RawMessage `json:",omitempty"`
	Pipelines map[string]*rollout
	// Dropped lists the states that Kafka may still hold something of.
	Dropped []*rollout `json:",omitempty"`
	// Discarded has, by their ids, the names of states that were dropped before they had moved in.
	Discarded map[string]string `json:",omitempty"`

	encoded []byte
}

// peers is an engine's part in its cluster.
type peers struct {
	*cluster.Cluster
	config  ClusterConfig
	store   *storage.Store
	decoded atomic.Pointer[shared]
	// ended is raised whenever a stored pipeline has.
	ended signal
	// stop ends the goroutines of background.
	stop       context.CancelFunc
	ctx        context.Context
	background sync.WaitGroup

	// copies guards the replicas of states that are not in working, and those of dead letters.
	copies  sync.Mutex
	working map[string]int
}

// joinCluster waits until the cluster's Kafka can be reached. It does nothing on one machine.
func (e *Engine) joinCluster(ctx context.Context) error {
	if e.config.Cluster == nil || e.peers != nil {
		return nil
	}
	c := &peers{config: *e.config.Cluster, working: map[string]int{}, ended: newSignal()}
	c.config.Worker, c.config.SessionTimeout = cmp.Or(c.config.Worker, DefaultWorker()), cmp.Or(c.config.SessionTimeout, DefaultSessionTimeout)
	joining := newPipeline(&planner.Plan{Name: "cluster " + c.config.Name}, &e.config, nil)
	config := cluster.Config{
		Name: c.config.Name, Worker: c.config.Worker, SessionTimeout: c.config.SessionTimeout,
		BufferBytes: func() int { return e.config.memory.sourceBytes(2) },
		Warn:        func(err error) { joining.monitor.remind("warning", "%v", err) },
	}
	connection, catalog, err := clusterConnection(c.config.Connection)
	if err != nil {
		return err
	}
	// The file is the operator's, and so may use any secret.
	trusting := e.config
	trusting.AllowSecret = func(_, _ string) error { return nil }
	if config.Brokers, config.Security, err = (&connections{config: &trusting, catalog: catalog}).kafka(connection); err != nil {
		return err
	}
	if c.store, err = e.openStore(); err != nil {
		return err
	}
	err = joining.retry(ctx, "Kafka", func() (err error) {
		c.Cluster, err = cluster.Connect(ctx, config)
		return err
	})
	if err != nil {
		return err
	}
	if _, err := c.read(); err != nil {
		c.Close()
		return err
	}
	c.ctx, c.stop = context.WithCancel(context.Background())
	e.peers = c
	c.background.Go(func() { e.tidyCluster(config.Warn) })
	return nil
}

// clusterConnection gives the name of the Kafka connection that a file defines.
func clusterConnection(file *parser.File) (name string, _ *planner.Catalog, _ error) {
	catalog := planner.NewCatalog()
	if file == nil {
		return string(planner.KafkaSystem), catalog, nil
	}
	misfit := func(at parser.Pos) error {
		return at.Errorf("--cluster-connection needs a file with one CREATE CONNECTION to Kafka, and nothing else").
			Hintf("write CREATE CONNECTION home TO KAFKA WITH (brokers = 'host1:9092,host2:9092')")
	}
	statements, err := parser.Parse(file)
	switch {
	case !strings.Contains(strings.ToUpper(file.Text), "CREATE"), err == nil && len(statements) == 0:
		return "", nil, misfit(parser.Pos{File: file}) // such as a Kafka client's properties
	case err != nil:
		return "", nil, err
	case len(statements) > 1:
		return "", nil, misfit(statements[1].Position())
	}
	if definition, ok := statements[0].(*parser.CreateConnection); ok {
		if err := catalog.Define(definition); err != nil {
			return "", nil, err
		} else if connection, _ := catalog.Connection(definition.Name.Text); connection.System == planner.KafkaSystem {
			return connection.Name, catalog, nil
		}
	}
	return "", nil, misfit(statements[0].Position())
}

func (c *peers) leave() {
	c.stop()
	c.background.Wait()
	c.Close()
}

// read gives what this worker has last heard, which must not be changed.
func (c *peers) read() (*shared, error) {
	encoded, err := c.stored()
	if err != nil {
		return nil, err
	}
	if last := c.decoded.Load(); last != nil && bytes.Equal(last.encoded, encoded) {
		return last, nil
	}
	s, err := c.decodeChecked(encoded)
	c.decoded.Store(s)
	return s, err
}

// stored gives the agreement's bytes, or nil in a new cluster. One whose records cannot be
// read must not pass for that.
func (c *peers) stored() ([]byte, error) {
	if encoded := c.Catalog.Get(sharedKey); encoded != nil {
		return encoded, nil
	}
	return nil, c.Catalog.Unreadable()
}

func (c *peers) decode(encoded []byte) (*shared, error) {
	s := &shared{Pipelines: map[string]*rollout{}, Discarded: map[string]string{}, encoded: encoded}
	if encoded == nil {
		return s, nil
	}
	switch err := json.Unmarshal(encoded, s); {
	case s.Format > ClusterFormat || s.StateFormat > storage.FormatVersion:
		return nil, fmt.Errorf("the cluster %s has cluster format %d and state format %d, and this braid reads up to %d and %d: run the newer braid that wrote it",
			c.config.Name, s.Format, s.StateFormat, ClusterFormat, storage.FormatVersion)
	case err != nil:
		return nil, c.damaged(err)
	case s.Format < 1:
		return nil, fmt.Errorf("the catalog of cluster %s does not say its formats: if a newer braid wrote it, run that one", c.config.Name)
	}
	return s, nil
}

// decodeChecked refuses what has the right fields, but would not be safe to run.
func (c *peers) decodeChecked(encoded []byte) (*shared, error) {
	s, err := c.decode(encoded)
	if err != nil {
		return nil, err
	} else if err := s.check(); err != nil {
		return nil, c.damaged(err)
	}
	return s, nil
}

func (c *peers) damaged(err error) error {
	return fmt.Errorf("the catalog of cluster %s is damaged: %w", c.config.Name, err)
}

func (s *shared) check() error {
	if s.Pipelines == nil {
		return errors.New("it has no list of pipelines")
	}
	for name, d := range s.Pipelines {
		if err := d.check(); err != nil {
			return fmt.Errorf("the plan of %q: %w", name, err)
		}
	}
	for _, d := range s.Dropped {
		if err := d.check(); err != nil {
			return fmt.Errorf("a plan that was dropped: %w", err)
		}
	}
	return nil
}

// latest is read, once this worker has heard all that there is.
func (c *peers) latest(ctx context.Context) (*shared, error) {
	if err := c.Catalog.Sync(ctx); err != nil {
		return nil, err
	}
	return c.read()
}

// update has change alter the latest agreement, perhaps more than once. The other writes
// that it returns go before, or after if they are deletes.
func (c *peers) update(ctx context.Context, change func(*shared) ([]storage.Write, error)) error {
	stamp := rand.Text()
	return c.Update(ctx, func() (writes []storage.Write, _ error) {
		stored, err := c.stored()
		if err != nil {
			return nil, err
		}
		s, err := c.decodeChecked(stored)
		if err != nil || s.Stamp == stamp {
			return nil, err
		}
		before, _ := json.Marshal(s) // it has just been read
		others, err := change(s)
		if after, errEncode := json.Marshal(s); err != nil || errEncode != nil || string(before) == string(after) && len(others) == 0 {
			return nil, errors.Join(err, errEncode)
		}
		if err := s.check(); err != nil {
			return nil, unreadable(err)
		}
		s.Format, s.StateFormat, s.Stamp = ClusterFormat, storage.FormatVersion, stamp
		encoded, err := json.Marshal(s)
		writes = []storage.Write{{Key: []byte(sharedKey), Value: encoded}}
		for _, w := range others {
			if w.Deleted {
				writes = append(writes, w)
			} else {
				writes = append([]storage.Write{w}, writes...)
			}
		}
		return writes, err
	})
}

// tidyCluster removes what is left of dropped states, in Kafka and here, and the status of
// workers that have long gone. Every worker does, since any may be the last.
func (e *Engine) tidyCluster(warn func(error)) {
	c := e.peers
	for {
		changed := c.Catalog.Changed()
		s, err := c.read()
		if err == nil {
			err = errors.Join(c.sweep(c.ctx, e.connections(e.current().names), ""), c.dropCopies(s))
			c.dropPosts(s)
		}
		wait := time.Minute
		if errors.Is(err, connectors.ErrRetryable) {
			wait = 2 * time.Second
		} else if err != nil && c.ctx.Err() == nil {
			warn(err)
		}
		select {
		case <-changed:
		case <-time.After(wait):
		case <-c.ctx.Done():
			return
		}
	}
}

// dropCopies removes the replicas of states that the cluster no longer has.
func (c *peers) dropCopies(s *shared) error {
	c.copies.Lock()
	defer c.copies.Unlock()
	return c.dropReplicas(func(id string, _ int) bool { return c.working[id] == 0 && s.withID(id) == nil })
}

func (c *peers) dropReplicas(unwanted func(id string, slot int) bool) (err error) {
	errList := c.store.Replicas(func(id string, slot int, _ []byte) {
		if err == nil && unwanted(id, slot) {
			var replica *storage.Replica
			if replica, err = c.store.Replica(id, slot); err == nil {
				err = replica.Drop()
			}
		}
	})
	return errors.Join(err, errList)
}

// hold keeps a state's replicas from being dropped until release is called.
func (c *peers) hold(id string) (release func()) {
	count := func(n int) {
		c.copies.Lock()
		defer c.copies.Unlock()
		if c.working[id] += n; c.working[id] == 0 {
			delete(c.working, id)
		}
	}
	count(+1)
	return func() { count(-1) }
}

func (c *peers) topicsOf(d *rollout) *cluster.Pipeline {
	return c.Pipeline(d.Plan.Name, d.ID, d.Plan.Options.Shards)
}
