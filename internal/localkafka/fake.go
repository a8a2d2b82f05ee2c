package localkafka

import (
	"fmt"
	"math"
	"net"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// StartFake starts a broker inside this process that keeps its records in memory.
func StartFake() (*Broker, error) {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.GroupMinSessionTimeout(time.Second), kfake.ListenFn(listenPatiently))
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

// patientListener hides the end of a connection until its last request has been answered.
// kfake starts a member's session only once it has queued a reply, so one that was killed
// while it joined would keep its partitions for good.
type patientListener struct{ net.Listener }

func listenPatiently(network, address string) (net.Listener, error) {
	listener, err := net.Listen(network, address)
	return patientListener{listener}, err
}

func (l patientListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &patientConn{Conn: conn, answered: make(chan struct{}, 1)}, nil
}

type patientConn struct {
	net.Conn
	asked    atomic.Bool
	answered chan struct{}
}

func (c *patientConn) Read(into []byte) (int, error) {
	n, err := c.Conn.Read(into)
	if n > 0 {
		c.asked.Store(true)
	}
	for began := time.Now(); err != nil && c.asked.Load() && time.Since(began) < time.Minute; {
		select {
		case <-c.answered:
		case <-time.After(time.Minute):
		}
	}
	return n, err
}

func (c *patientConn) Write(data []byte) (int, error) {
	c.asked.Store(false)
	select {
	case c.answered <- struct{}{}:
	default:
	}
	return c.Conn.Write(data)
}
