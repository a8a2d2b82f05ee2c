package engine

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"braid/connectors"
	"braid/connectors/file"
	"braid/connectors/kafka"
	"braid/parser"
	"braid/planner"
	"braid/storage"
)

// endpoints opens a pipeline's targets and sources. Each call is one attempt.
type endpoints interface {
	openSink(ctx context.Context, p *pipeline, to destination) (connectors.Sink, error)
	openSource(ctx context.Context, p *pipeline, source int, resume map[int32]connectors.Position) (connectors.Source, error)
	openFormat(ctx context.Context, source *planner.Source) (func() connectors.Decoder, error)
	probe(ctx context.Context, plan *planner.Plan) error
}

// connections opens what a plan names, by a catalog's connections.
type connections struct {
	config  *Config
	catalog *planner.Catalog
	// store gives the state folder, or nil if there is none yet.
	store func() (*storage.Store, error)
	// peers is nil outside a cluster.
	peers    *peers
	stdout   io.Writer
	untilEnd bool
}

func (e *Engine) connections(catalog *planner.Catalog) *connections {
	return &connections{config: &e.config, catalog: catalog, store: e.existingStore, peers: e.peers}
}

func (c *connections) openSource(ctx context.Context, p *pipeline, index int, resume map[int32]connectors.Position) (connectors.Source, error) {
	source := &p.plan.Sources[index]
	switch {
	case source.DeadLetters:
		return c.openLetters(ctx)
	case source.File != nil && p.shift != nil && !p.shift.owns(p.plan, index, 0):
		return elsewhere{}, nil
	case source.File != nil:
		config, err := c.readFile(source)
		if err != nil {
			return nil, err
		}
		config.Resume, config.Wake = resume, p.wake.raise
		return file.Open(config)
	}
	config, err := c.readSource(p.plan, index)
	if err != nil {
		return nil, err
	}
	if len(p.dataflow.Rewound(index)) > 0 && config.Start != kafka.AtTime {
		config.Start = kafka.Earliest
	}
	config.Resume, config.UntilEnd, config.Wake, config.Warn = resume, c.untilEnd, p.wake.raise, p.monitor.warn
	config.StateID, config.Epoch, config.Run = p.state.ID(), p.state.Epoch(), rand.Text()[:8]
	if p.scratch && config.Start != kafka.Committed {
		config.Group = ""
	}
	if s := p.shift; s != nil {
		// Kafka itself fences a cluster's workers, so the marks need tell none from another.
		config.StateID, config.Epoch, config.Run = s.rollout.Mark, clusterEpoch, ""
		config.Owns = func(partition int32) bool { return s.owns(p.plan, index, partition) }
	}
	return kafka.Open(ctx, config)
}

// clusterEpoch is in a cluster's marks. It is above that of any state from one machine.
const clusterEpoch = math.MaxInt64

// readSource gives what the plan says of reading a Kafka source.
func (c *connections) readSource(plan *planner.Plan, index int) (kafka.Config, error) {
	source := &plan.Sources[index]
	config, err := c.readTopic(source.Kafka.Connection, source.Kafka.Topic)
	config.Start, config.StartTime, config.EndTime = kafka.Start(source.Kafka.Start), source.Kafka.StartTime, source.Kafka.EndTime
	if source.Kafka.Start == planner.AtTime {
		config.Start = kafka.AtTime
	}
	config.BufferBytes = c.config.memory.sourceBytes(len(plan.Sources))
	config.Pipeline, config.Group, config.MayReread = displayName(plan), groupOf(plan, index), source.Table != nil
	config.Headers = slices.ContainsFunc(source.Derived, func(d planner.Derived) bool { return d.Metadata == planner.HeadersMetadata })
	return config, err
}

// startOf finds where a cluster's new state would begin in each partition of a Kafka source.
func (c *connections) startOf(ctx context.Context, plan *planner.Plan, index int, mark string) (map[int32]connectors.Position, error) {
	config, err := c.readSource(plan, index)
	if err != nil {
		return nil, err
	}
	config.StateID, config.Epoch = mark, clusterEpoch
	source, err := kafka.Open(ctx, config)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	announced, err := source.Poll()
	starts := map[int32]connectors.Position{}
	for _, chunk := range announced {
		starts[chunk.Partition] = chunk.Next
	}
	return starts, err
}

// groupOf names a Kafka source's group. A group has one offset for a partition, so a
// second source on the same topic has a group of its own.
func groupOf(plan *planner.Plan, index int) string {
	source := plan.Sources[index]
	first := slices.IndexFunc(plan.Sources, func(other planner.Source) bool {
		return other.Kafka != nil && other.Kafka.Topic == source.Kafka.Topic
	})
	if first == index || plan.Options.Group == "" {
		return plan.Options.Group
	}
	return plan.Options.Group + "." + strings.ToLower(source.Name)
}

// checkGroup refuses a pipeline that would share a topic's offsets with another. Each
// would take the other's progress for a sign that its own state was lost.
func checkGroup(at parser.Pos, plan *planner.Plan, others []*planner.Plan) error {
	for _, other := range others {
		if other.Options.Group != plan.Options.Group || sameName(other.Name, plan.Name) {
			continue
		}
		for _, source := range plan.Sources {
			if source.Kafka != nil && slices.ContainsFunc(other.Sources, func(s planner.Source) bool {
				return s.Kafka != nil && s.Kafka.Topic == source.Kafka.Topic && sameName(s.Kafka.Connection, source.Kafka.Connection)
			}) {
				return at.Errorf("the pipeline %q already reads %s under the group %q", other.Name, source.Kafka.Topic, other.Options.Group).
					Hintf("give each pipeline its own group")
			}
		}
	}
	return nil
}

func (c *connections) readFile(source *planner.Source) (config file.Config, err error) {
	config = file.Config{Table: source.Table != nil, Refresh: source.File.Refresh, CSV: csvOptions(source)}
	config.Path, config.Inside, err = c.locate(source.File)
	return config, err
}

// locate gives a file's path and, on a server, the folder that it starts at and must
// stay inside.
func (c *connections) locate(source *planner.FileSource) (path, inside string, err error) {
	if dir, sent := c.config.sentDir(source.Dir); sent {
		return source.Path, dir, checkSent(dir)
	}
	switch folder := c.config.Files; {
	case folder == nil && filepath.IsAbs(source.Path):
		return source.Path, "", nil
	case folder == nil:
		return filepath.Join(source.Dir, source.Path), "", nil
	case *folder == "":
		return "", "", connectors.Misconfigured(errors.New("this server reads no files; start it with --files DIR to allow those in one folder"))
	default:
		return source.Path, *folder, nil
	}
}

// probe checks that a plan's sources and targets would open, and changes nothing. A
// fault comes before any server that is out of reach.
func (c *connections) probe(ctx context.Context, plan *planner.Plan) error {
	destinations := destinationsOf(plan)
	checks := make([]error, len(plan.Sources)+len(destinations))
	var checking sync.WaitGroup
	for i := range plan.Sources {
		checking.Go(func() {
			if err := c.checkSource(ctx, &plan.Sources[i]); err != nil {
				checks[i] = fmt.Errorf("%s: %w", plan.Sources[i].Name, err)
			}
		})
	}
	for i, to := range destinations {
		checking.Go(func() { checks[len(plan.Sources)+i] = c.checkSink(ctx, to) })
	}
	checking.Wait()
	if i := slices.IndexFunc(checks, IsUsageError); i >= 0 {
		return checks[i]
	}
	return cmp.Or(checks...)
}

func (c *connections) checkSource(ctx context.Context, source *planner.Source) error {
	if _, err := c.openFormat(ctx, source); err != nil || source.DeadLetters {
		return err
	}
	opened, err := c.openEnd(ctx, source, 0, nil)
	if err != nil {
		return err
	}
	return opened.Close()
}

// openEnd opens a file at its start, or a topic a few offsets before its end, and
// finishes at the end.
func (c *connections) openEnd(ctx context.Context, source *planner.Source, offsets int, wake func()) (connectors.Source, error) {
	if source.File != nil {
		config, err := c.readFile(source)
		if err != nil {
			return nil, err
		}
		config.Refresh, config.Wake = 0, wake
		return file.Open(config)
	}
	config, err := c.readTopic(source.Kafka.Connection, source.Kafka.Topic)
	if err != nil {
		return nil, err
	}
	config.Start, config.Rewind, config.UntilEnd, config.Wake = kafka.Latest, int64(offsets), true, wake
	return kafka.Open(ctx, config)
}

// sample visits a file's first records, or a topic's last, until it has seen about
// as many as were asked for. A record goes stale when visit returns.
func (c *connections) sample(ctx context.Context, source *planner.Source, count int, visit func(int32, connectors.Record)) error {
	wake := newSignal()
	opened, err := c.openEnd(ctx, source, count, wake.raise)
	if err != nil {
		return err
	}
	defer opened.Close()
	unfinished, seen := map[int32]bool{}, 0
	for first := true; first || len(unfinished) > 0 && (source.File == nil || seen < count); first = false {
		chunks, err := poll(ctx, opened, wake, func(error) {})
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		for _, chunk := range chunks {
			if unfinished[chunk.Partition] = true; chunk.Supply == connectors.Finished {
				delete(unfinished, chunk.Partition)
			}
			for _, record := range chunk.Records {
				visit(chunk.Partition, record)
			}
			seen += len(chunk.Records)
		}
	}
	return nil
}

// clearGroup removes what a plan keeps in Kafka: its groups, and for a state that is
// named, any transaction that it left open.
func (c *connections) clearGroup(ctx context.Context, plan *planner.Plan, stateID string) error {
	for _, to := range destinationsOf(plan) {
		if to.Kind != planner.Kafka || stateID == "" {
			continue
		}
		config, err := c.kafkaSink(to, stateID)
		if err == nil && len(config.Brokers) > 0 {
			err = kafka.ClearSink(ctx, config)
		}
		if err != nil {
			return err
		}
	}
	for i, source := range plan.Sources {
		if source.Kafka == nil {
			continue
		}
		brokers, security, err := c.kafka(source.Kafka.Connection)
		if err == nil && len(brokers) > 0 {
			err = kafka.ClearGroup(ctx, brokers, security, groupOf(plan, i))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
