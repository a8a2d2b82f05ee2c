// Package demo is the data and SQL that show braid at work: logs, and the users
// who made them.
package demo

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"braid/internal/localkafka"
)

// The ClickHouse database and table that the demo writes to.
const (
	Database = "braid_demo"
	Table    = "enriched_logs"
)

// SQL is the demo's file, with the target to write to.
func SQL(target string) string {
	return `CREATE STREAM logs (ts TIMESTAMP, user_id BIGINT, msg STRING,
  WATERMARK FOR ts AS ts - INTERVAL 5 SECOND);
CREATE TABLE users (user_id BIGINT, username STRING, region STRING,
  PRIMARY KEY (user_id));

CREATE PIPELINE enriched_logs AS
SELECT ts, user_id, msg, username, region
FROM logs JOIN users WITHIN 1 MINUTE ON user_id
INTO ` + target + ";\n"
}

const (
	users      = 5
	partitions = 3
)

var (
	regions  = []string{"eu-west", "us-east", "ap-south"}
	messages = []string{"signed in", "searched the catalogue", "added to the cart", "paid", "signed out"}
)

// Feed writes the demo's topics.
type Feed struct {
	broker *localkafka.Broker
	random *rand.Rand
}

// NewFeed creates the topics, and writes the users.
func NewFeed(ctx context.Context, broker *localkafka.Broker) (*Feed, error) {
	for _, topic := range []string{"logs", "users"} {
		if err := broker.CreateTopic(ctx, topic, partitions); err != nil {
			return nil, err
		}
	}
	f := &Feed{broker: broker, random: rand.New(rand.NewPCG(1, 2))}
	var records []*kgo.Record
	for id := 1; id <= users; id++ {
		records = append(records, f.record("users", `{"user_id":%d,"username":"user_%[1]d","region":%q}`, id, regions[id%len(regions)]))
	}
	return f, broker.Produce(ctx, records...)
}

// Logs writes n logs, spread over the time that has just passed.
func (f *Feed) Logs(ctx context.Context, n int, over time.Duration) error {
	records, start := make([]*kgo.Record, n), time.Now().UTC().Add(-over)
	for i := range records {
		at := start.Add(over / time.Duration(n) * time.Duration(i)).Truncate(time.Millisecond)
		records[i] = f.record("logs", `{"ts":%q,"user_id":%d,"msg":%q}`,
			at.Format(time.RFC3339Nano), 1+f.random.IntN(users), messages[f.random.IntN(len(messages))])
	}
	return f.broker.Produce(ctx, records...)
}

// record has no key and any partition: the topics need nothing in common.
func (f *Feed) record(topic, format string, args ...any) *kgo.Record {
	return &kgo.Record{Topic: topic, Partition: f.random.Int32N(partitions), Value: fmt.Appendf(nil, format, args...)}
}
