package kafka

import (
	"cmp"
	"context"
	"errors"
	"math"
	"net"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

// A receipt is the one offset of the sink's group, in partition 0 of its topic.
type receipt struct {
	// token is the offset's metadata, or "" if the group has none.
	token string
	// offset follows the sink's writes, only so that lag tools raise no alarm.
	offset int64
}

// A producer is one client, which is used until its first failure.
type producer struct {
	*cluster
	topic string
	name  string // of its transactions and its group

	// shaken is set by a request with no reply. franz-go sends such a one again, but
	// the first copy may yet arrive, and must not find a later transaction to join.
	shaken atomic.Bool
	// unreachable has the failures to connect, which franz-go retries without a word.
	unreachable chan error
}

// OnBrokerConnect implements kgo.HookBrokerConnect.
func (p *producer) OnBrokerConnect(_ kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	if err != nil {
		select {
		case p.unreachable <- err:
		default:
		}
	}
}

// OnBrokerE2E implements kgo.HookBrokerE2E.
func (p *producer) OnBrokerE2E(_ kgo.BrokerMetadata, _ int16, request kgo.BrokerE2E) {
	if request.Err() != nil {
		p.shaken.Store(true)
	}
}

// newProducer returns once earlier producers of the same name are fenced.
func newProducer(ctx context.Context, r *route, cfg SinkConfig, batchBytes int) (*producer, error) {
	p := &producer{topic: cfg.Topic, name: cfg.name(), unreachable: make(chan error, 1)}
	// This keeps to the transaction protocol that every cluster has. Later versions
	// need transaction.version 2.
	versions := kversion.Stable()
	versions.SetMaxKeyVersion(kmsg.TxnOffsetCommit.Int16(), 4)
	// The default partitioner is the Java client's: murmur2 of the key, else sticky.
	opts := []kgo.Opt{
		kgo.MaxVersions(versions),
		kgo.WithHooks(p),
		kgo.DefaultProduceTopic(cfg.Topic),
		kgo.ProducerBatchMaxBytes(int32(batchBytes)),
		kgo.ProducerBatchCompression(kgo.Lz4Compression()),
		kgo.MaxBufferedRecords(math.MaxInt32), // a block is bounded already
		kgo.RecordRetries(quietFailures),
	}
	if !cfg.AtLeastOnce {
		opts = append(opts, kgo.TransactionalID(cfg.name()), kgo.TransactionTimeout(transactionTimeout))
	}
	c, err := r.dial(opts...)
	if err != nil {
		return nil, err
	}
	p.cluster = c
	err = persist(ctx, func() error {
		_, _, err := c.client.ProducerID(ctx)
		return err
	})
	if err != nil {
		p.close()
		return nil, err
	}
	return p, nil
}

func (p *producer) close() { p.client.Close() }

// write returns when the brokers have all of the records, or it has given up on them.
// Only closing the client calls off those that are on their way.
func (p *producer) write(ctx context.Context, records []kgo.Record) error {
	var failure error
	pending, done := len(records), make(chan struct{})
	settle := func(_ *kgo.Record, err error) { // never called twice at once
		failure = cmp.Or(failure, err)
		if pending--; pending == 0 {
			close(done)
		}
	}
	for i := range records {
		p.client.Produce(context.Background(), &records[i], settle)
	}
	go p.client.Flush(ctx) // this only ends the lingering; settle gets the errors
	for tries := 0; ; tries++ {
		select {
		case <-done:
			return failure
		case <-ctx.Done():
			return ctx.Err()
		case err := <-p.unreachable:
			if tries == quietFailures {
				return err
			}
		}
	}
}

// transact commits records together with a receipt, and then moves last on to that.
func (p *producer) transact(ctx context.Context, records []kgo.Record, token string, last *receipt) error {
	// Taken first, so that the receipt is refused should the records go out under another.
	id, epoch, err := p.client.ProducerID(ctx)
	if err != nil {
		return err
	}
	if err := p.client.BeginTransaction(); err != nil {
		return err
	}
	if err := p.write(ctx, records); err != nil {
		return err
	}
	next := receipt{token, last.offset}
	for i := range records {
		if records[i].Partition == 0 {
			next.offset = max(next.offset, records[i].Offset+1)
		}
	}
	if err := persist(ctx, func() error { return p.addGroup(ctx, id, epoch) }); err != nil {
		return err
	}
	if err := persist(ctx, func() error { return p.addReceipt(ctx, id, epoch, next) }); err != nil {
		return err
	}
	if err := p.client.EndTransaction(ctx, kgo.TryCommit); err != nil {
		return err
	}
	*last = next
	return nil
}

func (p *producer) addGroup(ctx context.Context, id int64, epoch int16) error {
	req := kmsg.NewPtrAddOffsetsToTxnRequest()
	req.TransactionalID, req.Group, req.ProducerID, req.ProducerEpoch = p.name, p.name, id, epoch
	resp, err := req.RequestWith(ctx, p.client)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(resp.ErrorCode)
}

func (p *producer) addReceipt(ctx context.Context, id int64, epoch int16, r receipt) error {
	partition := kmsg.NewTxnOffsetCommitRequestTopicPartition()
	partition.Offset, partition.Metadata = r.offset, &r.token
	req := kmsg.NewPtrTxnOffsetCommitRequest()
	req.TransactionalID, req.Group, req.ProducerID, req.ProducerEpoch = p.name, p.name, id, epoch
	req.Topics = []kmsg.TxnOffsetCommitRequestTopic{{Topic: p.topic, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{partition}}}
	resp, err := req.RequestWith(ctx, p.client)
	if err != nil {
		return err
	}
	if len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1 {
		return errNoAnswer
	}
	return kerr.ErrorForCode(resp.Topics[0].Partitions[0].ErrorCode)
}

func (p *producer) lastReceipt(ctx context.Context) (last receipt, err error) {
	err = persist(ctx, func() error {
		// The partition is named, since a list of all leaves out a first offset that
		// is still pending, where this is told to wait.
		group := kmsg.NewOffsetFetchRequestGroup()
		group.Group = p.name
		group.Topics = []kmsg.OffsetFetchRequestGroupTopic{{Topic: p.topic, Partitions: []int32{0}}}
		req := kmsg.NewPtrOffsetFetchRequest()
		req.Groups, req.RequireStable = append(req.Groups, group), true
		resp, err := req.RequestWith(ctx, p.client)
		if err != nil {
			return err
		}
		if len(resp.Groups) != 1 {
			return errNoAnswer
		}
		answer := resp.Groups[0]
		switch err := kerr.ErrorForCode(answer.ErrorCode); {
		case errors.Is(err, kerr.GroupIDNotFound):
			return nil
		case err != nil:
			return err
		case len(answer.Topics) != 1 || len(answer.Topics[0].Partitions) != 1:
			return errNoAnswer
		}
		partition := answer.Topics[0].Partitions[0]
		if partition.Offset >= 0 && partition.Metadata != nil {
			last = receipt{*partition.Metadata, partition.Offset}
		}
		return kerr.ErrorForCode(partition.ErrorCode)
	})
	return last, err
}

// persist repeats a request for as long as a coordinator says that it is not ready.
// If time runs out, that is the error.
func persist(ctx context.Context, request func() error) error {
	var notReady error
	for backoff := minBackoff; ; backoff = min(2*backoff, maxBackoff) {
		err := request()
		switch code, _ := errors.AsType[*kerr.Error](err); code {
		case kerr.ConcurrentTransactions, kerr.UnstableOffsetCommit, kerr.CoordinatorLoadInProgress, kerr.CoordinatorNotAvailable, kerr.NotCoordinator:
			notReady = err
		default:
			if timedOut(err) {
				return cmp.Or(notReady, err)
			}
			return err
		}
		if sleep(ctx, backoff, nil); ctx.Err() != nil {
			return notReady
		}
	}
}
