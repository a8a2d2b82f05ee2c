package kafka

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"braid/column"
	"braid/connectors"
)

// SinkConfig says what to write, where, and on whose behalf.
type SinkConfig struct {
	Brokers  []string
	Security Security
	Topic    string

	Columns []column.Field
	// Key lists the columns of a record's key. One gives its text, and several give
	// a JSON object.
	Key []int
	// Changes says that the last column flags a delete, which is written as a tombstone.
	Changes bool

	// ID is unique to the pipeline's state and this sink, and the same in every run.
	ID string
	// Shared says that the ID passes from one worker of a cluster to another.
	Shared bool
	// AtLeastOnce writes without transactions, and needs no ID.
	AtLeastOnce bool
	// Delivered says that the ID has written before, so its receipt should be there.
	Delivered bool
}

// name is that of the sink's transactions and of its group.
func (cfg SinkConfig) name() string { return "braid-sink-" + cfg.ID }

const (
	// defaultBatchBytes is Kafka's own max.message.bytes.
	defaultBatchBytes = 1<<20 + 12
	// franz-go makes no batches outside these bounds.
	minBatchBytes, mostBatchBytes = 512, 64 << 20
	// framingBytes is more than a batch of one record adds to its key and value.
	framingBytes = 128
)

// topicRules is what a topic asks of records.
type topicRules struct {
	batchBytes int
	compacted  bool
}

// maxRowBytes counts on no compression, so a row's fate does not depend on its neighbours.
func (r topicRules) maxRowBytes() int { return r.batchBytes - framingBytes }

// CheckSink reports whether the topic is there and would take the rows. It changes nothing.
func CheckSink(ctx context.Context, cfg SinkConfig) error {
	_, _, err := inspectTarget(ctx, cfg)
	return err
}

func inspectTarget(ctx context.Context, cfg SinkConfig) (*route, topicRules, error) {
	if cfg.Topic == "" {
		return nil, topicRules{}, connectors.Misconfigured(errors.New("the topic's name is empty"))
	}
	c, err := connect(ctx, cfg.Brokers, cfg.Security)
	if err != nil {
		return nil, topicRules{}, err
	}
	defer c.client.Close()
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()

	if _, err := c.find(ctx, cfg.Topic, "create it, since braid creates no topic"); err != nil {
		return nil, topicRules{}, err
	}
	rules, err := c.rules(ctx, cfg.Topic)
	if err != nil {
		return nil, rules, refusal(c.classify(err, "read the settings of topic %q", cfg.Topic))
	}
	if rules.compacted && len(cfg.Key) == 0 {
		return nil, rules, connectors.Misconfigured(fmt.Errorf("topic %q is compacted, and takes no record without a key; name its columns with the key option", cfg.Topic))
	}
	return c.route, rules, nil
}

// rules returns Kafka's defaults to a user who may not see the topic's settings.
func (c *cluster) rules(ctx context.Context, topic string) (topicRules, error) {
	const sizeSetting, cleanupSetting = "max.message.bytes", "cleanup.policy"
	rules := topicRules{batchBytes: defaultBatchBytes}
	req := kmsg.NewPtrDescribeConfigsRequest()
	req.Resources = []kmsg.DescribeConfigsRequestResource{{
		ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: topic, ConfigNames: []string{sizeSetting, cleanupSetting},
	}}
	resp, err := req.RequestWith(ctx, c.client)
	if err != nil {
		return rules, err
	}
	for _, resource := range resp.Resources {
		if err := kerr.ErrorForCode(resource.ErrorCode); kerr.IsRetriable(err) {
			return rules, err
		}
		for _, setting := range resource.Configs {
			switch {
			case setting.Value == nil:
			case setting.Name == cleanupSetting:
				rules.compacted = strings.Contains(*setting.Value, "compact")
			case setting.Name == sizeSetting:
				if n, err := strconv.Atoi(*setting.Value); err == nil {
					rules.batchBytes = min(n, mostBatchBytes)
				}
			}
		}
	}
	return rules, nil
}
