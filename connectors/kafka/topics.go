package kafka

import (
	"context"

	"github.com/twmb/franz-go/pkg/kadm"
)

// Topic is a name and a number of partitions.
type Topic struct {
	Name       string
	Partitions int
}

// Topics lists a cluster's topics by name, without Kafka's own.
func Topics(ctx context.Context, brokers []string, security Security) ([]Topic, error) {
	c, err := connect(ctx, brokers, security)
	if err != nil {
		return nil, err
	}
	defer c.client.Close()
	details, err := kadm.NewClient(c.client).ListTopics(ctx)
	if err != nil {
		return nil, refusal(c.classify(err, "list the topics"))
	}
	var topics []Topic
	for _, topic := range details.Sorted() {
		topics = append(topics, Topic{topic.Topic, len(topic.Partitions)})
	}
	return topics, nil
}
