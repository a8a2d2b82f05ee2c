package localkafka

import (
	"fmt"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// StartFake starts a broker inside this process that keeps its records in memory.
func StartFake() (*Broker, error) {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.GroupMinSessionTimeout(time.Second))
	if err != nil {
		return nil, fmt.Errorf("start the in-process Kafka: %w", err)
	}
	cluster.ControlKey(kmsg.Fetch.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		shareReplyLimit(req.(*kmsg.FetchRequest))
		return nil, nil, false
	})
	b, err := Connect(cluster.ListenAddrs()[0])
	if err != nil {
		cluster.Close()
		return nil, err
	}
	b.Cluster, b.stop = cluster, cluster.Close
	return b, nil
}

// shareReplyLimit divides a fetch's limit among its partitions. When kfake cuts a reply at the
// limit of the whole, it leaves out the last partition's list of aborted transactions, so that
// their records pass for committed. It keeps the list when it cuts at a partition's limit.
func shareReplyLimit(fetch *kmsg.FetchRequest) {
	var partitions int32
	for _, topic := range fetch.Topics {
		partitions += int32(len(topic.Partitions))
	}
	for _, topic := range fetch.Topics {
		for i := range topic.Partitions {
			limit := &topic.Partitions[i].PartitionMaxBytes
			*limit = min(*limit, fetch.MaxBytes/partitions)
		}
	}
	fetch.MaxBytes = math.MaxInt32
}
