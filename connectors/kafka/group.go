package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"braid/connectors"
)

// renewInterval is when offsets that have not moved are committed again, since
// brokers forget old ones.
const renewInterval = time.Hour

// A mark is the metadata of an offset that braid committed: which state got
// there, in which epoch, and in which run.
type mark struct {
	state string
	epoch uint64
	run   string
}

const markFormat = "braid state=%q epoch=%d run=%s"

func (m mark) String() string {
	return strings.TrimSuffix(fmt.Sprintf(markFormat, m.state, m.epoch, m.run), " run=")
}

// parseMark returns nil for metadata that something else wrote.
func parseMark(metadata string) *mark {
	var m mark
	if n, _ := fmt.Sscanf(metadata, markFormat, &m.state, &m.epoch, &m.run); n >= 2 {
		return &m
	}
	return nil
}

// A commit is a group's offset in one partition.
type commit struct {
	offset int64
	mark   *mark
}

func (c *cluster) committed(ctx context.Context, group, topic string) (map[int32]*commit, error) {
	commits := map[int32]*commit{}
	if group == "" {
		return commits, nil
	}
	offsets, err := kadm.NewClient(c.client).FetchOffsets(ctx, group)
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, err
	}
	for id, o := range offsets[topic] {
		if o.Err != nil {
			return nil, o.Err
		}
		if o.At >= 0 {
			commits[id] = &commit{o.At, parseMark(o.Metadata)}
		}
	}
	return commits, nil
}

// A mirror remembers what the group was last told.
type mirror struct {
	sync.Mutex
	positions map[int32]connectors.Position
	at        time.Time
	// first is what it had when the source was opened.
	first map[int32]*commit
}

// Acknowledge commits the positions to the group, unless it has them already.
func (s *Source) Acknowledge(ctx context.Context, epoch uint64, positions map[int32]connectors.Position) error {
	if s.cfg.Group == "" || len(positions) == 0 {
		return nil
	}
	s.mirror.Lock()
	defer s.mirror.Unlock()
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	stale, err := s.checkAlone(ctx, positions)
	if err != nil || !stale && maps.Equal(positions, s.mirror.positions) && time.Since(s.mirror.at) < renewInterval {
		return err
	}

	switch err := s.commit(ctx, mark{s.cfg.StateID, epoch, s.cfg.Run}, positions); {
	case errors.Is(err, kerr.UnknownMemberID), errors.Is(err, kerr.IllegalGeneration), errors.Is(err, kerr.RebalanceInProgress):
		return groupInUse(s.cfg.Group)
	case err != nil:
		return s.cluster.classify(err, "commit to group %q", s.cfg.Group)
	}
	s.mirror.positions, s.mirror.at = maps.Clone(positions), time.Now()
	return nil
}

func (s *Source) commit(ctx context.Context, m mark, positions map[int32]connectors.Position) error {
	metadata := m.String()
	topic := kmsg.NewOffsetCommitRequestTopic()
	topic.Topic, topic.TopicID = s.cfg.Topic, s.id
	for id, at := range positions {
		p := kmsg.NewOffsetCommitRequestTopicPartition()
		p.Partition, p.Offset, p.LeaderEpoch, p.Metadata = id, at.Offset, at.LeaderEpoch, &metadata
		topic.Partitions = append(topic.Partitions, p)
	}
	req := kmsg.NewPtrOffsetCommitRequest()
	req.Group = s.cfg.Group
	req.Topics = append(req.Topics, topic)
	resp, err := req.RequestWith(ctx, s.cluster.client)
	if err != nil {
		return err
	}
	for _, topic := range resp.Topics {
		for _, p := range topic.Partitions {
			if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
				return err
			}
		}
	}
	return nil
}

// ClearGroup deletes a consumer group with its offsets, if there is one.
func ClearGroup(ctx context.Context, brokers []string, security Security, group string) error {
	if group == "" {
		return nil
	}
	c, err := connect(ctx, brokers, security)
	if err != nil {
		return err
	}
	defer c.client.Close()
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	return c.deleteGroup(ctx, group)
}

func (c *cluster) deleteGroup(ctx context.Context, group string) error {
	switch _, err := kadm.NewClient(c.client).DeleteGroup(ctx, group); {
	case err == nil, errors.Is(err, kerr.GroupIDNotFound):
		return nil
	case errors.Is(err, kerr.NonEmptyGroup):
		return groupInUse(group)
	default:
		if shards, ok := errors.AsType[*kadm.ShardErrors](err); ok {
			err = shards.Errs[0].Err
		}
		return refusal(c.classify(err, "clear group %q", group))
	}
}

func groupInUse(group string) error {
	return connectors.Misconfigured(fmt.Errorf("group %q has active consumers; stop them, or give the pipeline another with the group option", group))
}
