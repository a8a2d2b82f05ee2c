package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"braid/connectors"
)

const (
	// The fetchers of a source share one step as the size of their replies, and
	// each stops while it has two replies' worth in the queues.
	minReplyBytes  = 64 << 10
	partitionBytes = 1 << 20
	// entryBytes is charged for each partition in a reply, so that tiny replies count.
	entryBytes = 256

	// longPoll is how long a broker may hold a request while it has no records.
	longPoll = time.Second
	// shortPoll replaces it just after a pause, when a resume is likely. That
	// could otherwise end the request only by closing its connection.
	shortPoll = 10 * time.Millisecond
	// pace spaces the requests of a fetcher that has caught up, so that a steady
	// trickle of records does not cost one request each.
	pace = 5 * time.Millisecond

	minBackoff = 10 * time.Millisecond
	maxBackoff = time.Second
	// quietFailures in a row go unmentioned: a change of leader causes a few.
	quietFailures = 5
)

// A fetcher fills the queues of the partitions that one broker leads.
type fetcher struct {
	source *Source
	broker int32
	work   signal

	// Guarded by the source's lock.
	held     int    // bytes of replies that are still in a queue
	inFlight *round // or nil
}

// A round is one request to the broker.
type round struct {
	asks     []ask
	maxBytes int
	wait     time.Duration
	cancel   context.CancelFunc
}

// An ask is a partition as it stood when a request was made for it.
type ask struct {
	*partition
	from connectors.Position
	of   leader
}

// current reports whether an answer still applies: the partition may have moved
// to another broker in the meantime.
func (a ask) current() bool { return a.fetched == a.from && a.leader == a.of }

// A reply is the memory of one fetch response, which its segments share.
type reply struct {
	fetcher  *fetcher
	size     int
	segments int
}

func (r *reply) release() {
	if r.segments--; r.segments == 0 {
		r.fetcher.held -= r.size
		r.fetcher.work.raise()
	}
}

// include has p fetched without delay. The caller holds the lock.
func (f *fetcher) include(p *partition) {
	r := f.inFlight
	if r != nil && r.wait > shortPoll && !slices.ContainsFunc(r.asks, func(a ask) bool { return a.partition == p }) {
		r.cancel()
	}
	f.work.raise()
}

func (f *fetcher) run() {
	for f.source.ctx.Err() == nil {
		ctx, cancel := context.WithCancel(f.source.ctx)
		switch r, unverified := f.plan(cancel); {
		case len(unverified) > 0:
			f.verify(ctx, unverified)
		case len(r.asks) > 0:
			f.fetch(ctx, r)
		default:
			sleep(ctx, r.wait, f.work)
		}
		cancel()
	}
}

// plan chooses the next round, unless some partitions must be verified first. A
// round with no asks says how long there is nothing to do.
func (f *fetcher) plan(cancel context.CancelFunc) (r *round, unverified []ask) {
	s := f.source
	s.mu.Lock()
	defer s.mu.Unlock()
	now := time.Now()
	r = &round{maxBytes: max(s.cfg.stepBytes()/len(s.fetchers), minReplyBytes), wait: time.Hour, cancel: cancel}
	f.inFlight = nil
	if f.held >= 2*r.maxBytes {
		return r, nil
	}

	poll := longPoll
	for _, p := range s.partitions {
		switch {
		case p.leader.broker != f.broker || p.fetched.Offset >= p.limit:
		case p.paused:
			if now.Sub(p.pausedAt) < longPoll {
				poll = min(poll, shortPoll)
			}
		case now.Before(p.retryAt):
			r.wait = min(r.wait, p.retryAt.Sub(now))
		case !p.verified:
			unverified = append(unverified, ask{p, p.fetched, p.leader})
		default:
			if !p.answered {
				poll = 0
			}
			r.asks = append(r.asks, ask{p, p.fetched, p.leader})
		}
	}
	if len(r.asks) > 0 && len(unverified) == 0 {
		// A broker fills its reply in the order of the request.
		slices.SortStableFunc(r.asks, func(a, b ask) int { return a.servedAt.Compare(b.servedAt) })
		r.wait, f.inFlight = min(r.wait, poll), r
	}
	return r, unverified
}

func (f *fetcher) request(r *round) *kmsg.FetchRequest {
	topic := kmsg.NewFetchRequestTopic()
	topic.Topic, topic.TopicID = f.source.cfg.Topic, f.source.id
	topic.Partitions = make([]kmsg.FetchRequestTopicPartition, len(r.asks))
	for i, a := range r.asks {
		p := &topic.Partitions[i]
		p.Default()
		p.Partition, p.CurrentLeaderEpoch = a.id, a.of.epoch
		p.FetchOffset, p.PartitionMaxBytes = a.from.Offset, int32(min(partitionBytes, r.maxBytes))
	}
	req := kmsg.NewPtrFetchRequest()
	req.IsolationLevel = readCommitted
	req.MinBytes, req.MaxBytes = 1, int32(r.maxBytes)
	req.MaxWaitMillis = int32(r.wait.Milliseconds())
	req.SessionEpoch = -1 // no session, so that every reply describes every partition
	req.Topics = append(req.Topics, topic)
	return req
}

func (f *fetcher) fetch(ctx context.Context, r *round) {
	s, began := f.source, time.Now()
	resp, err := f.request(r).RequestWith(ctx, s.cluster.client.Broker(int(f.broker)))
	if err == nil {
		err = kerr.ErrorForCode(resp.ErrorCode)
	}
	if err != nil {
		f.giveUp(ctx, r.asks, err)
		return
	}

	answers := make(map[int32]*kmsg.FetchResponseTopicPartition, len(r.asks))
	shared := &reply{fetcher: f}
	for _, topic := range resp.Topics {
		for i := range topic.Partitions {
			answer := &topic.Partitions[i]
			answers[answer.Partition] = answer
			shared.size += entryBytes + len(answer.RecordBatches)
		}
	}
	var behind bool
	var outOfRange []ask
	s.update(func(now time.Time) {
		f.inFlight = nil
		for _, a := range r.asks {
			switch answer := answers[a.id]; {
			case answer == nil || !a.current() || s.fatal != nil:
			case answer.ErrorCode == kerr.OffsetOutOfRange.Code:
				a.doubt()
				outOfRange = append(outOfRange, a)
			case answer.ErrorCode != 0:
				s.setBack(a.partition, kerr.ErrorForCode(answer.ErrorCode), now)
			default:
				s.enqueue(a.partition, answer, shared, now)
				behind = behind || a.fetched != a.from && a.fetched.Offset < answer.LastStableOffset
			}
		}
		if shared.segments > 0 {
			f.held += shared.size
		}
	})

	if len(outOfRange) > 0 {
		f.explain(s.ctx, outOfRange)
	}
	if rest := pace - time.Since(began); rest > 0 && !behind {
		sleep(ctx, rest, nil)
	}
}

// enqueue takes in what a broker said of a partition. The caller holds the lock.
func (s *Source) enqueue(p *partition, answer *kmsg.FetchResponseTopicPartition, shared *reply, now time.Time) {
	batches, last, err := wholeBatches(answer.RecordBatches)
	if last != nil && last.endOffset() > p.fetched.Offset {
		p.queue = append(p.queue, newSegment(batches, answer.AbortedTransactions, shared))
		p.fetched.Offset, p.fetched.LeaderEpoch = last.endOffset(), last.leaderEpoch()
		p.servedAt = now
		shared.segments++
	}
	if err != nil {
		s.fail(fmt.Errorf("topic %q partition %d cannot be read past offset %d: %w", s.cfg.Topic, p.id, p.fetched.Offset, err))
		return
	}
	p.highWatermark, p.failures = answer.HighWatermark, 0
	if p.doubt(); p.paused {
		return
	}
	p.answered = true
	if p.fetched.Offset == answer.HighWatermark && answer.LastStableOffset == answer.HighWatermark {
		p.drainedAt = now
		if end := s.cfg.EndTime; !end.IsZero() && now.After(end) {
			p.endAt(p.fetched.Offset)
		}
	}
}

// verify asks a new leader whether it holds all that was read from earlier ones.
// If not, its records at those offsets differ, and fetching on would hide that.
func (f *fetcher) verify(ctx context.Context, asks []ask) {
	s := f.source
	topic := kmsg.NewOffsetForLeaderEpochRequestTopic()
	topic.Topic = s.cfg.Topic
	for _, a := range asks {
		p := kmsg.NewOffsetForLeaderEpochRequestTopicPartition()
		p.Partition, p.CurrentLeaderEpoch, p.LeaderEpoch = a.id, a.of.epoch, a.from.LeaderEpoch
		topic.Partitions = append(topic.Partitions, p)
	}
	req := kmsg.NewPtrOffsetForLeaderEpochRequest()
	req.ReplicaID = -1
	req.Topics = append(req.Topics, topic)
	resp, err := req.RequestWith(ctx, s.cluster.client.Broker(int(f.broker)))
	if err != nil {
		f.giveUp(ctx, asks, err)
		return
	}

	answers := map[int32]kmsg.OffsetForLeaderEpochResponseTopicPartition{}
	for _, topic := range resp.Topics {
		for _, answer := range topic.Partitions {
			answers[answer.Partition] = answer
		}
	}
	s.update(func(now time.Time) {
		for _, a := range asks {
			switch answer, ok := answers[a.id]; {
			case !a.current():
			case !ok:
				s.setBack(a.partition, errNoAnswer, now)
			case answer.ErrorCode != 0:
				s.setBack(a.partition, kerr.ErrorForCode(answer.ErrorCode), now)
			case answer.EndOffset >= 0 && answer.EndOffset < a.from.Offset:
				s.fail(s.cfg.lost(a.id, answer.EndOffset, a.from.Offset))
			default:
				a.verified = true
			}
		}
	})
}

// explain finds out why the broker holds no such offsets as were asked for.
func (f *fetcher) explain(ctx context.Context, asks []ask) {
	s := f.source
	ids := make([]int32, len(asks))
	for i, a := range asks {
		ids[i] = a.id
	}
	logs, err := s.cluster.extents(ctx, s.cfg.Topic, ids)
	if err != nil {
		f.giveUp(ctx, asks, err)
		return
	}
	s.update(func(now time.Time) {
		for _, a := range asks {
			if !a.current() {
				continue
			}
			if err := s.cfg.checkOffset(a.id, a.from.Offset, logs[a.id]); err != nil {
				s.fail(err)
			} else {
				s.setBack(a.partition, errors.New("the broker refuses an offset that it lists"), now)
			}
		}
	})
}

// giveUp records a request that failed as a whole, unless it was called off.
func (f *fetcher) giveUp(ctx context.Context, asks []ask, err error) {
	if ctx.Err() != nil {
		return
	}
	f.source.update(func(now time.Time) {
		for _, a := range asks {
			if a.current() {
				f.source.setBack(a.partition, err, now)
			}
		}
	})
}

// setBack rests a partition after a failure. The caller holds the lock.
func (s *Source) setBack(p *partition, cause error, now time.Time) {
	p.doubt()
	p.retryAt = now.Add(min(minBackoff<<min(p.failures, 10), maxBackoff))
	p.failures++
	s.refresh.raise()
	err := s.cluster.classify(cause, "read topic %q partition %d", s.cfg.Topic, p.id)
	if p.failures > quietFailures || timedOut(cause) || !errors.Is(err, connectors.ErrRetryable) {
		s.complain(err, now)
	}
}
