package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"braid/connectors"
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
	// next is the offset that has been read to, and failure what keeps it from going on.
	next    int64
	failure error
	// unreadable names a record that was passed over.
	unreadable error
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
	source, err := openTopic(ctx, c.reading(topic, wake))
	if err != nil {
		return nil, err
	}
	b := &Board{cluster: c, topic: topic, done: make(chan struct{}), entries: map[string]Entry{}, moved: make(chan struct{}), changed: make(chan struct{})}
	following, stop := context.WithCancel(context.Background())
	b.stop = stop
	go b.keepReading(following, source, wake)
	if err := b.Sync(ctx); err != nil {
		b.close()
		return nil, err
	}
	return b, nil
}

// reopenInterval spaces the attempts at a board that Kafka has refused.
const reopenInterval = 2 * time.Second

// keepReading outlasts even a refusal, since no command would start a board again.
func (b *Board) keepReading(ctx context.Context, source connectors.Source, wake chan struct{}) {
	defer close(b.done)
	config := b.cluster.reading(b.topic, wake)
	config.Resume = map[int32]connectors.Position{}
	var values assembler
	for err := error(nil); ; source, err = openTopic(ctx, config) {
		if live := false; err == nil {
			err = drain(ctx, source, wake, func(error) {}, func(chunk *connectors.Chunk) (bool, error) {
				b.take(chunk, &values, live)
				live, config.Resume[chunk.Partition] = chunk.CaughtUp, chunk.Next
				return false, nil
			})
			err = errors.Join(err, source.Close())
		}
		if b.fail(err); ctx.Err() != nil {
			return
		}
		b.cluster.cfg.Warn(fmt.Errorf("this worker does not hear from the others, and keeps trying: %w", err))
		select {
		case <-time.After(reopenInterval):
		case <-ctx.Done():
			return
		}
	}
}

func (b *Board) fail(err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	close(b.moved)
	b.failure, b.moved = err, make(chan struct{})
}

func (b *Board) take(chunk *connectors.Chunk, values *assembler, live bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for i := range chunk.Records {
		if !isReadable(&chunk.Records[i]) {
			b.unreadable = unreadable(b.topic, chunk.Partition, &chunk.Records[i])
		} else if w, parts, complete := values.take(&chunk.Records[i]); complete && live {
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
	b.next, b.failure, b.moved = chunk.Next.Offset, nil, make(chan struct{})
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

// Unreadable is an error if the topic has a record that the copy lacks for its form.
func (b *Board) Unreadable() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.unreadable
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

// lostBoard is the failure of a board's source, which has its words already.
type lostBoard struct{ error }

func (l lostBoard) Unwrap() error { return l.error }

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

func (b *Board) close() {
	b.stop()
	<-b.done
}
