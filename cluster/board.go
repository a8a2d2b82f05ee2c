package cluster

import (
	"bytes"
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"braid/connectors"
	"braid/connectors/kafka"
	"braid/storage"
)

// Board is a compacted topic of one partition, of which every worker keeps a copy in memory.
type Board struct {
	cluster *Cluster
	topic   string
	stop    context.CancelFunc
	done    chan struct{}

	mu      sync.Mutex
	entries map[string]Entry
	// next is the offset that has been read to, and failure what has ended the reading.
	next    int64
	failure error
	// moved and changed are each closed and replaced: one when next moves, and the other
	// when an entry changes.
	moved, changed chan struct{}
}

// Entry is the value under a key, which must not be changed.
type Entry struct {
	Value []byte
	// At is when it arrived here. For one from before this worker, it is by its writer's clock.
	At    time.Time
	parts int
}

func (c *Cluster) follow(ctx context.Context, topic string) (*Board, error) {
	wake := make(chan struct{}, 1)
	source, err := kafka.Open(ctx, c.reading(topic, wake))
	if err != nil {
		return nil, err
	}
	b := &Board{cluster: c, topic: topic, done: make(chan struct{}), entries: map[string]Entry{}, moved: make(chan struct{}), changed: make(chan struct{})}
	following, stop := context.WithCancel(context.Background())
	b.stop = stop
	go func() {
		defer close(b.done)
		defer source.Close()
		var values assembler
		live := false
		err := drain(following, source, wake, func(error) {}, func(chunk *connectors.Chunk) (bool, error) {
			b.take(chunk, &values, live)
			live = chunk.CaughtUp
			return false, nil
		})
		b.mu.Lock()
		defer b.mu.Unlock()
		b.failure = err
		close(b.moved)
	}()
	if err := b.Sync(ctx); err != nil {
		b.close()
		return nil, err
	}
	return b, nil
}

// reading is how one of the cluster's own topics is read.
func (c *Cluster) reading(topic string, wake chan struct{}) kafka.Config {
	return kafka.Config{Brokers: c.cfg.Brokers, Security: c.cfg.Security, Topic: topic, BufferBytes: c.cfg.BufferBytes(), Wake: func() {
		select {
		case wake <- struct{}{}:
		default:
		}
	}}
}

// drain visits a source's chunks until the visitor is through, and tells of failures that may pass.
func drain(ctx context.Context, source connectors.Source, wake <-chan struct{}, trouble func(error), visit func(*connectors.Chunk) (through bool, err error)) error {
	for ctx.Err() == nil {
		chunks, err := source.Poll()
		if errors.Is(err, connectors.ErrRetryable) {
			trouble(err)
		} else if err != nil {
			return err
		}
		for i := range chunks {
			if through, err := visit(&chunks[i]); through || err != nil {
				return err
			}
		}
		if len(chunks) == 0 {
			select {
			case <-wake:
			case <-ctx.Done():
			}
		}
	}
	return context.Cause(ctx)
}

func (b *Board) take(chunk *connectors.Chunk, values *assembler, live bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for i := range chunk.Records {
		if w, parts, complete := values.take(&chunk.Records[i]); complete && live {
			b.set(w, parts, time.Now())
		} else if complete {
			b.set(w, parts, time.UnixMilli(chunk.Records[i].Time))
		}
	}
	if len(chunk.Records) > 0 {
		close(b.changed)
		b.changed = make(chan struct{})
	}
	close(b.moved)
	b.next, b.moved = chunk.Next.Offset, make(chan struct{})
}

func (b *Board) set(w storage.Write, parts int, at time.Time) {
	if w.Deleted {
		delete(b.entries, string(w.Key))
	} else {
		b.entries[string(w.Key)] = Entry{bytes.Clone(w.Value), at, parts}
	}
}

// put sets a key ahead of the topic, and returns the number of parts that it had.
func (b *Board) put(w storage.Write, at time.Time) (parts int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	parts = b.entries[string(w.Key)].parts
	b.set(w, parts, at)
	return parts
}

// Get returns a key's value, or nil.
func (b *Board) Get(key string) []byte { return b.Entry(key).Value }

// Entry returns what is under a key, or a zero entry.
func (b *Board) Entry(key string) Entry {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.entries[key]
}

// Under returns the entries whose keys begin with a prefix, by the rest of their keys.
func (b *Board) Under(prefix string) map[string]Entry {
	b.mu.Lock()
	defer b.mu.Unlock()
	found := map[string]Entry{}
	for key, entry := range b.entries {
		if rest, ok := strings.CutPrefix(key, prefix); ok {
			found[rest] = entry
		}
	}
	return found
}

// Changed returns a channel that is closed at the next change.
func (b *Board) Changed() <-chan struct{} {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.changed
}

// Sync waits until the copy has all that has been written so far.
func (b *Board) Sync(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	err := b.sync(ctx)
	if _, stopped := errors.AsType[lostBoard](err); stopped {
		return err
	}
	return b.cluster.client.Classify(err, "read topic %q", b.topic)
}

// lostBoard is the failure of a board that will not be read any further.
type lostBoard struct{ error }

func (b *Board) sync(ctx context.Context) error {
	ends, err := b.cluster.ends(ctx, b.topic)
	for err == nil {
		b.mu.Lock()
		next, failure, moved := b.next, b.failure, b.moved
		b.mu.Unlock()
		if failure != nil {
			return lostBoard{failure}
		} else if next >= ends[0] {
			break
		}
		select {
		case <-moved:
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}

// ends gives the offset after the last record of each partition, committed or not.
func (c *Cluster) ends(ctx context.Context, topic string) (map[int32]int64, error) {
	listed, err := kadm.NewClient(c.client.Client).ListEndOffsets(ctx, topic)
	if err == nil {
		err = listed.Error()
	}
	ends := map[int32]int64{}
	listed.Each(func(o kadm.ListedOffset) { ends[o.Partition] = o.Offset })
	return ends, cause(err)
}

// cause takes the first of kadm's errors for several brokers.
func cause(err error) error {
	if shards, ok := errors.AsType[*kadm.ShardErrors](err); ok {
		return shards.Errs[0].Err
	}
	return err
}

func (b *Board) close() {
	b.stop()
	<-b.done
}
