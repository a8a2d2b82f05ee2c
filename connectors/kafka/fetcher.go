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

// A fetcher fills the queues of the partitions that are read from one broker.
type fetcher struct {
	source *Source
	broker int32
	work   signal

	// Guarded by the source's lock.
	held     int    // bytes of replies that are still in a queue
	inFlight *round // until the rest after it is over, or nil
}

// A round is one request to the broker.
type round struct {
	asks     []ask
	maxBytes int
	wait     time.Duration
	rack     string
	cancel   context.CancelFunc
}

// An ask is a partition as it stood when a request was made for it.
type ask struct {
	*partition
	from connectors.Position
	of   leader
	via  *follower // or nil
}

// current reports whether an answer still applies: the partition may have moved
// to another broker in the meantime.
func (a ask) current() bool {
	return a.fetched == a.from && a.leader == a.of && a.follower == a.via && !a.retired
}

func (p *partition) ask() ask { return ask{p, p.fetched, p.leader, p.follower} }

// byTopic divides asks, for the requests that are of one topic.
func byTopic(asks []ask) map[*topic][]ask {
	divided := map[*topic][]ask{}
	for _, a := range asks {
		divided[a.topic] = append(divided[a.topic], a)
	}
	return divided
}

// answerKey finds a partition in a reply, which has either the topic's name or its id.
type answerKey struct {
	name      string
	id        topicID
	partition int32
}

func keyIn(resp *kmsg.FetchResponse, name string, id topicID, partition int32) answerKey {
	if resp.Version <= lastFetchByName {
		return answerKey{name: name, partition: partition}
	}
	return answerKey{id: id, partition: partition}
}

// A reply is the memory of one fetch response, which its segments share.
type reply struct {
	fetcher  *fetcher
	size     int
	segments int
}

func (r *reply) release() {
	r.segments--
	if r.segments == 0 {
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
			for t, asks := range byTopic(unverified) {
				f.verify(ctx, t, asks)
			}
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
	r = &round{maxBytes: max(s.cfg.stepBytes()/len(s.fetchers), minReplyBytes), wait: time.Hour, rack: s.rack(now), cancel: cancel}
	f.inFlight = nil
	if f.held >= 2*r.maxBytes {
		return r, nil
	}

	poll := longPoll
	for _, p := range s.partitions {
		switch {
		case p.broker() != f.broker || p.fetched.Offset >= p.limit:
		case p.paused:
			if now.Sub(p.pausedAt) < longPoll {
				poll = min(poll, shortPoll)
			}
		case now.Before(p.retryAt):
			r.wait = min(r.wait, p.retryAt.Sub(now))
		case !p.verified:
			unverified = append(unverified, p.ask())
		default:
			if !p.answered {
				poll = 0
			}
			r.asks = append(r.asks, p.ask())
		}
	}
	if len(r.asks) > 0 && len(unverified) == 0 {
		// A broker fills its reply in the order of the request.
		slices.SortStableFunc(r.asks, func(a, b ask) int { return a.servedAt.Compare(b.servedAt) })
		r.wait, f.inFlight = min(r.wait, poll), r
	}
	return r, unverified
}

// request names a topic once for each run of its partitions, which keeps their order.
func (r *round) request() *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest()
	req.IsolationLevel = readCommitted
	req.MinBytes, req.MaxBytes = 1, int32(r.maxBytes)
	req.MaxWaitMillis, req.Rack = int32(r.wait.Milliseconds()), r.rack
	req.SessionEpoch = -1 // no session, so that every reply describes every partition
	partitions, first := make([]kmsg.FetchRequestTopicPartition, len(r.asks)), 0
	for i, a := range r.asks {
		p := &partitions[i]
		p.Default()
		p.Partition, p.CurrentLeaderEpoch = a.id, a.of.epoch
		p.FetchOffset, p.PartitionMaxBytes = a.from.Offset, int32(min(partitionBytes, r.maxBytes))
		if i == len(r.asks)-1 || r.asks[i+1].topic != a.topic {
			req.Topics = append(req.Topics, kmsg.FetchRequestTopic{Topic: a.topic.Topic, TopicID: a.topic.id, Partitions: partitions[first : i+1]})
			first = i + 1
		}
	}
	return req
}

// fetchByName is a fetch in the last version that names its topic, where later ones need an id.
type fetchByName struct{ *kmsg.FetchRequest }

const lastFetchByName = 12

func (fetchByName) MaxVersion() int16 { return lastFetchByName }

func (s *Source) send(ctx context.Context, broker int32, fetch *kmsg.FetchRequest) (*kmsg.FetchResponse, error) {
	var req kmsg.Request = fetch
	if slices.ContainsFunc(fetch.Topics, func(t kmsg.FetchRequestTopic) bool { return t.TopicID == topicID{} }) {
		req = fetchByName{fetch}
	}
	answer, err := s.cluster.client.Broker(int(broker)).Request(ctx, req)
	if err != nil {
		return nil, err
	}
	resp := answer.(*kmsg.FetchResponse)
	return resp, kerr.ErrorForCode(resp.ErrorCode)
}

func (f *fetcher) fetch(ctx context.Context, r *round) {
	s, began := f.source, time.Now()
	resp, err := s.send(ctx, f.broker, r.request())
	if err != nil {
		f.giveUp(ctx, r.asks, err)
		return
	}
	if slices.ContainsFunc(r.asks, func(a ask) bool { return a.via != nil }) {
		for t, asks := range byTopic(r.asks) {
			f.askLeaders(ctx, t, asks)
		}
	}

	answers := make(map[answerKey]*kmsg.FetchResponseTopicPartition, len(r.asks))
	shared := &reply{fetcher: f}
	for _, topic := range resp.Topics {
		for i := range topic.Partitions {
			answer := &topic.Partitions[i]
			answers[keyIn(resp, topic.Topic, topic.TopicID, answer.Partition)] = answer
			shared.size += entryBytes + len(answer.RecordBatches)
		}
	}
	answerTo := func(a ask) *kmsg.FetchResponseTopicPartition {
		return answers[keyIn(resp, a.topic.Topic, a.topic.id, a.id)]
	}
	// behind is set if a partition has moved and has more, and leftOut if one has more but got none.
	var behind, leftOut bool
	var outOfRange, suspects []ask
	// A reply that is throttled or full says nothing by leaving a partition empty.
	hadRoom := resp.ThrottleMillis == 0 && shared.size-entryBytes*len(answers) < r.maxBytes/2
	s.update(func(now time.Time) {
		for _, a := range r.asks {
			switch answer := answerTo(a); {
			case answer == nil || !a.current() || s.fatal != nil:
			case answer.ErrorCode == kerr.OffsetOutOfRange.Code && a.via == nil:
				a.doubt()
				outOfRange = append(outOfRange, a)
			case answer.ErrorCode != 0:
				s.setBack(a.partition, kerr.ErrorForCode(answer.ErrorCode), now)
			case r.rack != "" && a.via == nil && answer.PreferredReadReplica >= 0 && answer.PreferredReadReplica != f.broker:
				s.readFrom(a.partition, &follower{broker: answer.PreferredReadReplica, since: now})
			default:
				s.enqueue(a.partition, answer, shared, now)
				short := a.fetched.Offset < answer.LastStableOffset
				leftOut = leftOut || short && a.fetched == a.from
				if a.fetched != a.from || !short {
					behind, a.tail = behind || short, tail{}
				} else if hadRoom && len(a.queue) == 0 && a.tail.suspect(now) {
					suspects = append(suspects, a)
				}
			}
		}
		if shared.segments > 0 {
			f.held += shared.size
		}
	})

	for t, asks := range byTopic(outOfRange) {
		f.explain(s.ctx, t, asks)
	}
	for _, a := range suspects {
		f.skipEmptyTail(s.ctx, a, answerTo(a).LastStableOffset)
	}
	next := began.Add(pace)
	// After an empty reply, a long poll costs nothing and hears of the next record at once.
	if s.cfg.NextFetch != nil && r.wait > shortPoll && !leftOut && shared.size > entryBytes*len(answers) {
		next = s.cfg.NextFetch(time.Now())
	}
	if rest := time.Until(next); rest > 0 && !behind {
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
		s.fail(fmt.Errorf("topic %q partition %d cannot be read past offset %d: %w", p.topic.Topic, p.id, p.fetched.Offset, err))
		return
	}
	p.highWatermark, p.failures = answer.HighWatermark, 0
	p.doubt()
	if p.follower != nil && !s.judgeFollower(p, answer.HighWatermark, now) || p.paused {
		return
	}
	p.answered = true
	if p.fetched.Offset == p.highWatermark && answer.LastStableOffset == p.highWatermark {
		p.drainedAt = now
		if p.follower != nil {
			p.drainedAt = p.follower.leaderEndAt
		}
		if end := s.cfg.EndTime; !end.IsZero() && p.drainedAt.After(end) {
			p.endAt(p.fetched.Offset)
		}
	}
}

// explain finds out why the broker holds no such offsets as were asked for.
func (f *fetcher) explain(ctx context.Context, t *topic, asks []ask) {
	s := f.source
	ids := make([]int32, len(asks))
	for i, a := range asks {
		ids[i] = a.id
	}
	logs, err := s.cluster.extents(ctx, t.Topic, ids)
	if err != nil {
		f.giveUp(ctx, asks, err)
		return
	}
	s.update(func(now time.Time) {
		for _, a := range asks {
			if !a.current() {
				continue
			}
			if err := t.checkOffset(a.id, a.from.Offset, logs[a.id]); err != nil {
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

// setBack makes a partition back off after a failure. The caller holds the lock.
func (s *Source) setBack(p *partition, cause error, now time.Time) {
	if p.follower != nil {
		s.abandonFollower(p, now)
		return
	}
	p.doubt()
	p.retryAt = now.Add(min(minBackoff<<min(p.failures, 10), maxBackoff))
	p.failures++
	s.refresh.raise()
	err := s.cluster.classify(cause, "read topic %q partition %d", p.topic.Topic, p.id)
	if p.failures > quietFailures || timedOut(cause) || !errors.Is(err, connectors.ErrRetryable) {
		s.complain(err, now)
	}
}
