// Package localkafka runs a Kafka broker on loopback for the demo, the tests and
// the benchmarks: an imitation inside the process, or Apache Kafka beside it.
package localkafka

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

// retryInterval paces the questions put to a broker that is not ready yet.
const retryInterval = 20 * time.Millisecond

// Broker is a running broker and a client of it.
type Broker struct {
	// Addr is the host and port that clients connect to.
	Addr string
	// PID is the broker's process, or 0 if it has none of its own here.
	PID int
	// Cluster lets a test inject faults. It is nil except after StartFake.
	Cluster *kfake.Cluster
	// Secure has further ways in. It is nil except for Apache Kafka that was started here.
	Secure *Secure

	client *kgo.Client
	node   *node
	stop   func()
	closed sync.Once
}

// Connect returns a Broker for one that runs already. Close leaves it running.
func Connect(addr string) (*Broker, error) {
	client, err := kgo.NewClient(
		kgo.SeedBrokers(addr),
		kgo.RecordPartitioner(kgo.ManualPartitioner()),
		kgo.ProducerBatchCompression(kgo.Lz4Compression()),
		kgo.ProducerLinger(0),
		kgo.AlwaysRetryEOF(), // a broker that is restarting may take a connection and close it
		kgo.MetadataMinAge(retryInterval),
		kgo.RetryBackoffFn(func(tries int) time.Duration { return time.Duration(tries) * retryInterval }),
		kgo.DisableClientMetrics(),
	)
	if err != nil {
		return nil, fmt.Errorf("connect to Kafka at %s: %w", addr, err)
	}
	return &Broker{Addr: addr, client: client, stop: func() {}}, nil
}

// Admin returns a client for managing topics and groups. Close closes it.
func (b *Broker) Admin() *kadm.Client { return kadm.NewClient(b.client) }

// CreateTopic creates a topic and waits until all of its partitions can be used.
func (b *Broker) CreateTopic(ctx context.Context, name string, partitions int) error {
	return b.CreateTopicWith(ctx, name, partitions, nil)
}

// CreateTopicWith is CreateTopic with settings such as cleanup.policy.
func (b *Broker) CreateTopicWith(ctx context.Context, name string, partitions int, settings map[string]*string) error {
	if _, err := b.Admin().CreateTopic(ctx, int32(partitions), -1, settings, name); err != nil {
		return fmt.Errorf("create topic %q: %w", name, err)
	}
	return b.awaitPartitions(ctx, name, partitions)
}

// GrowTopic raises a topic's number of partitions and waits until all can be used.
func (b *Broker) GrowTopic(ctx context.Context, name string, partitions int) error {
	grown, err := b.Admin().UpdatePartitions(ctx, partitions, name)
	if err := errors.Join(err, grown.Error()); err != nil {
		return fmt.Errorf("add partitions to topic %q: %w", name, err)
	}
	return b.awaitPartitions(ctx, name, partitions)
}

// DeleteTopic deletes a topic and waits until it is gone.
func (b *Broker) DeleteTopic(ctx context.Context, name string) error {
	if _, err := b.Admin().DeleteTopic(ctx, name); err != nil {
		return fmt.Errorf("delete topic %q: %w", name, err)
	}
	return await(ctx, func() error {
		b.client.PurgeTopicsFromClient(name)
		topics, err := b.Admin().ListTopics(ctx, name)
		if err == nil && !errors.Is(topics.Error(), kerr.UnknownTopicOrPartition) {
			return fmt.Errorf("topic %q still exists", name)
		}
		return err
	})
}

func (b *Broker) awaitPartitions(ctx context.Context, name string, partitions int) error {
	return await(ctx, func() error {
		// Drop what the client remembers of the topic, which may be older.
		b.client.PurgeTopicsFromClient(name)
		ends, err := b.Admin().ListEndOffsets(ctx, name)
		if err := errors.Join(err, ends.Error()); err != nil {
			return fmt.Errorf("topic %q: %w", name, err)
		}
		if ready := len(ends[name]); ready < partitions {
			return fmt.Errorf("topic %q has %d of %d partitions", name, ready, partitions)
		}
		return nil
	})
}

// Produce writes each record to its own Topic and Partition, compressed with
// LZ4, and returns once the broker has them all.
func (b *Broker) Produce(ctx context.Context, records ...*kgo.Record) error {
	if err := b.client.ProduceSync(ctx, records...).FirstErr(); err != nil {
		return fmt.Errorf("produce to Kafka: %w", err)
	}
	return nil
}

// Close stops the broker and removes its data. It may be called more than once.
func (b *Broker) Close() {
	b.closed.Do(func() {
		b.client.Close()
		b.stop()
	})
}

// await calls try until it succeeds. If ctx ends first, it says why try failed.
func await(ctx context.Context, try func() error) error {
	for {
		err := try()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", context.Cause(ctx), err)
		case <-time.After(retryInterval):
		}
	}
}
