package cluster

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"braid/connectors/kafka"
)

// producer writes transactions until its first failure. One begins with its first record.
type producer struct {
	*kafka.Client
	name string
	// shaken is set by a request with no reply. franz-go sends such a one again, but the
	// first copy may yet arrive, and must not find a later transaction to end.
	shaken atomic.Bool
	settle func(*kgo.Record, error)

	mu sync.Mutex
	// began is zero while no transaction is open.
	began   time.Time
	failure error
	// next has the offset after the last record that was written to each partition of tracked.
	tracked string
	next    map[int32]int64
}

var errShaken = errors.New("a request went unanswered")

// OnBrokerE2E implements kgo.HookBrokerE2E.
func (p *producer) OnBrokerE2E(_ kgo.BrokerMetadata, key int16, request kgo.BrokerE2E) {
	if request.Err() != nil && key != kmsg.Metadata.Int16() {
		p.shaken.Store(true)
	}
}

// newProducer returns once earlier producers of the same name are fenced.
func (c *Cluster) newProducer(ctx context.Context, name string, timeout time.Duration) (_ *producer, err error) {
	p := &producer{name: name, next: map[int32]int64{}}
	p.settle = func(record *kgo.Record, err error) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.failure = cmp.Or(p.failure, err); record.Topic == p.tracked {
			p.next[record.Partition] = record.Offset + 1
		}
	}
	// This keeps to the transaction protocol that every cluster has.
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.TxnOffsetCommit.Int16(), 4)
	p.Client, err = c.client.Another(producing(
		kgo.MaxVersions(versions), kgo.WithHooks(p), kgo.TransactionalID(name), kgo.TransactionTimeout(timeout),
		kgo.MaxBufferedBytes(max(c.cfg.BufferBytes(), 2<<20)), kgo.MaxBufferedRecords(1<<16),
	)...)
	if err != nil {
		return nil, err
	}
	err = kafka.Persist(ctx, func() error {
		_, _, err := p.ProducerID(ctx)
		return err
	})
	if err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// produce waits only while the buffer is full. It may be called by several goroutines at once.
func (p *producer) produce(ctx context.Context, record *kgo.Record) error {
	p.mu.Lock()
	if p.began.IsZero() && p.failure == nil {
		if p.began = time.Now(); p.shaken.Load() {
			p.failure = errShaken
		} else {
			p.failure = p.BeginTransaction()
		}
	}
	failure := p.failure
	p.mu.Unlock()
	if failure == nil {
		p.Produce(ctx, record, p.settle)
	}
	return failure
}

// openFor is the age of the open transaction, or zero.
func (p *producer) openFor() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.began.IsZero() {
		return 0
	}
	return max(1, time.Since(p.began))
}

// commit ends the open transaction, if there is one. last, if set, adds to it once Kafka has
// all its records.
func (p *producer) commit(ctx context.Context, last func(id int64, epoch int16) error) error {
	if p.openFor() == 0 {
		return nil
	}
	id, epoch, err := p.ProducerID(ctx)
	if err == nil {
		err = p.Flush(ctx)
	}
	p.mu.Lock()
	err = cmp.Or(p.failure, err)
	p.mu.Unlock()
	if err == nil && last != nil {
		err = last(id, epoch)
	}
	if err == nil {
		err = p.EndTransaction(ctx, kgo.TryCommit)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.began, p.failure = time.Time{}, err
	return err
}
