package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/errgroup"

	"braid/connectors"
	"braid/connectors/kafka"
	"braid/storage"
)

// A worker takes over its slots in these steps.
//
//  1. It takes the transactional id of each. Every worker writes under that of its first
//     slot, so between them they fence all of the last term, and abort what those left open.
//  2. It replays their changelog to the end that it has by now, waiting for the outcome of
//     any transaction that is open there. The group's receipts show an end that falls short.
//
// Once Kafka has all of a transaction's records, the worker adds its offsets in the shuffle,
// under its generation of the group, and the coordinator refuses an earlier generation. So a
// former owner's commit is either refused or lies before that end, and after 2 the new owner
// has all that another will ever commit. Step 1 only spares the wait for a timeout.
//
// Kafka's own consumers wait for the group's pending offsets instead. After a restart, a
// broker has been seen to keep some pending though their producer was fenced.
//
// Whatever fails ends the term, and the next begins at 1, just as after a crash.
// TestFormerOwnerCannotCommit has the group drop a worker, and TestClusterThroughFaults kills,
// freezes and cuts off real ones.

// ErrReplaced ends a term whose slots the group may have given to others.
var ErrReplaced = connectors.Retryable(errors.New("this worker has lost its place in the group"))

// transactionTimeout is long since the next owner ends a transaction, and an epoch with a
// hot key cannot be cut short.
const transactionTimeout = 10 * time.Minute

// Term is a time in which a worker owns some slots. One goroutine drives it, but Send,
// Append and Confirm may be called by several.
type Term struct {
	charter
	Slots []int
	// Ending is done once the worker is to commit and let go. Lost is done once it is too
	// late for that.
	Ending, Lost context.Context
	// Offsets gives how far each slot has read the shuffle, as of the commit in hand.
	Offsets func() map[int]int64

	*changelog
	member *Member
	group  kafka.Group
	end    context.CancelFunc
	lose   context.CancelCauseFunc
	closed chan struct{}
	// confirmed is when the coordinator was last asked, if it then knew this worker.
	confirmed atomic.Pointer[time.Time]
	trimmed   time.Time
	// met is for the receipts.
	met string
}

func newTerm(m *Member, memberID string, generation int32) *Term {
	p := m.pipeline
	t := &Term{
		charter: m.charter, Slots: m.slots, member: m, closed: make(chan struct{}), trimmed: time.Now(),
		group: kafka.Group{Name: p.group, Topic: p.shuffle.name, Member: memberID, Generation: generation},
	}
	t.Lost, t.lose = context.WithCancelCause(context.Background())
	t.Ending, t.end = context.WithCancel(t.Lost)
	return t
}

// Open takes the slots over, and tells progress how many of the records it has replayed.
func (t *Term) Open(ctx context.Context, progress func(done, total int64)) (*storage.Slots, error) {
	p := t.member.pipeline
	if err := t.Confirm(ctx); err != nil {
		return nil, err
	}
	var err error
	if t.changelog, err = p.takeOver(ctx, t.Lost, t.Slots); err != nil {
		return nil, err
	}
	receipts, err := t.receipts(ctx)
	if err != nil {
		return nil, err
	}
	replicas, err := t.restore(ctx, t.member.store, t.Slots, receipts, progress)
	if err != nil {
		return nil, err
	}
	return storage.OpenSlots(replicas, t)
}

func (p *Pipeline) takeOver(ctx, lost context.Context, slots []int) (*changelog, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	name := func(slot int) string { return fmt.Sprintf("%s.%d", p.group, slot) }
	var fencing errgroup.Group
	for _, slot := range slots[1:] {
		fencing.Go(func() error { return p.cluster.client.Fence(ctx, name(slot)) })
	}
	if err := fencing.Wait(); err != nil {
		return nil, p.classify(err)
	}
	producer, err := p.cluster.newProducer(ctx, name(slots[0]), transactionTimeout)
	if err != nil {
		return nil, p.classify(err)
	}
	producer.tracked = p.changelog.name
	return &changelog{pipeline: p, producer: producer, lost: lost}, nil
}

// classify marks as retryable what a new term mends.
func (p *Pipeline) classify(cause error) error {
	err := p.cluster.client.Classify(cause, "commit to %q", p.group)
	if kafka.IsFenced(cause) || errors.Is(cause, context.Canceled) || errors.Is(cause, kerr.UnknownTopicID) {
		return connectors.Retryable(errors.New(err.Error())) // no longer to be taken for a clean stop
	}
	return err
}

// receipt is the metadata of a slot's offset, as JSON.
type receipt struct {
	// Met is the ID of the term, once the slot's owner has called Meet.
	Met string `json:",omitempty"`
	// Next has the offsets to which the slot's partitions of the changelog are committed.
	Next map[int32]int64
}

// receipts gives the latest, by slot. A slot that has never committed has an empty one.
func (t *Term) receipts(ctx context.Context) ([]receipt, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	offsets, err := t.producer.Offsets(ctx, t.group, t.pipeline.slots, false)
	if err != nil {
		return nil, t.pipeline.classify(err)
	}
	receipts := make([]receipt, t.pipeline.slots)
	for slot := range receipts {
		_ = json.Unmarshal([]byte(offsets[int32(slot)].Metadata), &receipts[slot]) // a tool that moves offsets leaves none
	}
	return receipts, nil
}

// Meet returns once every slot's owner has called it in this term. No transaction may be open.
func (t *Term) Meet(ctx context.Context) error {
	t.met = t.ID
	// A transaction needs a record, and a delete of nothing is one.
	if err := errors.Join(t.Append(t.Slots[0], storage.Write{Key: []byte{0}, Deleted: true}), t.Commit()); err != nil {
		return err
	}
	for {
		receipts, err := t.receipts(ctx)
		if err != nil || !slices.ContainsFunc(receipts, func(r receipt) bool { return r.Met != t.ID }) {
			return err
		}
		select {
		case <-time.After(100 * time.Millisecond):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Send adds a record of the shuffle to the transaction.
func (t *Term) Send(slot int, record []byte) error {
	return t.produce(&kgo.Record{Topic: t.pipeline.shuffle.name, Partition: int32(slot), Value: record})
}

// ReadShuffle opens the slots' partitions of the shuffle, at their offsets.
func (t *Term) ReadShuffle(ctx context.Context, wake func()) (connectors.Source, error) {
	config := t.pipeline.cluster.reading(t.pipeline.shuffle.name, nil)
	config.Wake, config.Resume = wake, map[int32]connectors.Position{}
	for slot, offset := range t.Offsets() {
		config.Resume[int32(slot)] = connectors.Position{Offset: offset, LeaderEpoch: -1}
	}
	config.Owns = func(partition int32) bool { return slices.Contains(t.Slots, int(partition)) }
	return openTopic(ctx, config)
}

// OpenFor is the age of the open transaction, which holds up the shuffle's readers, or zero.
func (t *Term) OpenFor() time.Duration { return t.producer.openFor() }

// Commit implements storage.Changelog.
func (t *Term) Commit() error {
	offsets := t.Offsets()
	err := t.commit(func(ctx context.Context, transaction kafka.Transaction) error {
		read := make(map[int32]kafka.Offset, len(t.Slots))
		for _, slot := range t.Slots {
			metadata, _ := json.Marshal(receipt{t.met, t.written(slot).Next}) // numbers and strings always marshal
			read[int32(slot)] = kafka.Offset{At: offsets[slot], Metadata: string(metadata)}
		}
		return transaction.AddOffsets(ctx, t.group, read)
	})
	if err == nil && time.Since(t.trimmed) >= trimInterval {
		t.trimmed = time.Now()
		go t.trim(offsets)
	}
	return err
}

const trimInterval = 10 * time.Second

// trim removes what has been read of the shuffle. One that fails leaves more for the next.
func (t *Term) trim(offsets map[int]int64) {
	ctx, cancel := context.WithTimeout(t.Lost, requestTimeout)
	defer cancel()
	var read kadm.Offsets
	for slot, offset := range offsets {
		read.AddOffset(t.pipeline.shuffle.name, int32(slot), offset, -1)
	}
	deleted, err := t.pipeline.cluster.admin().DeleteRecords(ctx, read)
	if err == nil {
		err = deleted.Error()
	}
	if err = t.pipeline.cluster.client.Classify(cause(err), "trim topic %q", t.pipeline.shuffle.name); err != nil && ctx.Err() == nil && !errors.Is(err, connectors.ErrRetryable) {
		t.pipeline.cluster.cfg.Warn(err)
	}
}

// Confirm makes sure that the group has known this worker a moment ago. It goes before each
// delivery, so that one that was frozen sends at most the block that it had in hand.
func (t *Term) Confirm(ctx context.Context) error {
	asked := time.Now().Round(0) // the monotonic clock stands still in a machine that is suspended
	if last := t.confirmed.Load(); last != nil && asked.Sub(*last).Abs() < time.Second {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	p := t.member.pipeline
	req := kmsg.NewPtrHeartbeatRequest()
	req.Group, req.MemberID, req.Generation = p.group, t.group.Member, t.group.Generation
	resp, err := req.RequestWith(ctx, p.cluster.client)
	if err == nil && resp.ErrorCode != kerr.RebalanceInProgress.Code {
		err = kerr.ErrorForCode(resp.ErrorCode)
	}
	if kafka.IsFenced(err) {
		t.lose(ErrReplaced)
		return ErrReplaced
	} else if err == nil {
		t.confirmed.Store(&asked)
	}
	return p.cluster.client.Classify(err, "reach group %q", p.group)
}

// Abandon ends whatever the term is waiting for. It may be called by any goroutine.
func (t *Term) Abandon() { t.lose(ErrReplaced) }

// Close lets the group go on. What is not committed is aborted by the next owner.
func (t *Term) Close() {
	if t.changelog != nil {
		t.producer.Close()
	}
	t.lose(context.Canceled)
	close(t.closed)
}
