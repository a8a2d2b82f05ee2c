package engine

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"braid/api"
	"braid/connectors"
	"braid/connectors/kafka"
	"braid/exec"
)

// A slot's own lag is as of its last fetch, so it stands still just when it matters: while its
// worker is dead, restoring or held up by the target. So every worker also asks the brokers
// where the topics end.
//
// What the slots have posted is up to two seconds old. It is compared with a horizon that is
// older still, or a pipeline that keeps up would seem to be that much behind.
const horizonInterval = 2 * time.Second

// horizon is how much work there was at some moment.
type horizon struct {
	// ends has the end of each partition, by topic.
	ends map[topicAt]map[int32]int64
	// sent counts the rows that the state of this id had put into its shuffle.
	id   string
	sent int64
}

type topicAt struct{ connection, topic string }

func (w *clusterWork) keepMeasuring(ctx context.Context) {
	clients := map[string]*kafka.Client{}
	defer func() {
		for _, client := range clients {
			client.Close()
		}
	}()
	for last := new(horizon); ctx.Err() == nil; {
		if d := w.rollout(); d != nil {
			last = w.measure(ctx, d, last, clients)
		}
		select {
		case <-time.After(horizonInterval):
			w.horizon.Store(last)
		case <-ctx.Done():
		}
	}
}

// measure keeps the last ends of the partitions that are out of reach.
func (w *clusterWork) measure(ctx context.Context, d *rollout, last *horizon, clients map[string]*kafka.Client) *horizon {
	next := &horizon{ends: map[topicAt]map[int32]int64{}, id: d.ID, sent: w.counts(d).Stats.Sent}
	for _, source := range d.Plan.Sources {
		if source.Kafka == nil || w.connections.untilEnd {
			continue
		}
		at := topicAt{source.Kafka.Connection, source.Kafka.Topic}
		ends, err := w.endsOf(ctx, at, clients)
		// Of a broker that is down, the pipeline itself tells.
		if err != nil && ctx.Err() == nil && !errors.Is(err, connectors.ErrRetryable) && w.whole.monitor.ownStatus().State != api.Failed {
			w.whole.monitor.remind("lag", "the lag of %s may be more than it shows: %v", source.Name, err)
		}
		next.ends[at] = map[int32]int64{}
		maps.Copy(next.ends[at], last.ends[at])
		maps.Copy(next.ends[at], ends)
	}
	return next
}

func (w *clusterWork) endsOf(ctx context.Context, at topicAt, clients map[string]*kafka.Client) (map[int32]int64, error) {
	if clients[at.connection] == nil {
		brokers, security, err := w.connections.kafka(at.connection)
		if err != nil {
			return nil, err
		}
		client, err := kafka.Connect(ctx, brokers, security)
		if err != nil {
			return nil, err
		}
		clients[at.connection] = client
	}
	return clients[at.connection].Ends(ctx, at.topic)
}

// raiseLag adds to the lag of some slots what they have not seen of their topics.
func (h *horizon) raiseLag(status *api.Pipeline, d *rollout, slots []int, posts map[int]slotPost) {
	if h == nil || h.id != d.ID || !d.started() {
		return
	}
	for i := range status.Sources {
		source, from := &status.Sources[i], d.Plan.Sources[i].Kafka
		if from == nil || !from.EndTime.IsZero() { // what follows its end is no backlog
			continue
		}
		for id, end := range h.ends[topicAt{from.Connection, from.Topic}] {
			slot := exec.SlotOfPartition(d.Plan, i, id)
			next, posted := posts[slot].Next[i][id]
			if !posted {
				next = d.Starts[i][id].Offset
			}
			if next == kafka.Oldest || !slices.Contains(slots, slot) {
				continue
			}
			at, found := findPartition(source.Partitions, id)
			if !found {
				source.Partitions = slices.Insert(source.Partitions, at, api.Partition{ID: id})
			}
			unseen := max(0, end-next-source.Partitions[at].Lag)
			source.Partitions[at].Lag += unseen
			source.Lag += unseen
		}
	}
}

// shuffleRows counts the rows that had been sent to a stage, and have still not reached it.
func (h *horizon) shuffleRows(d *rollout, now exec.Stats) int64 {
	if h == nil || h.id != d.ID {
		return 0
	}
	sent := min(h.sent, now.Sent) // a crash takes back what was not committed
	return max(0, sent-now.Received())
}
