package localkafka

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"braid/internal/cache"
)

//go:embed pom.xml
var pom []byte

const (
	startTimeout = 2 * time.Minute
	clusterID    = "YnJhaWQtbG9jYWxrYWZrYQ"
)

// serverProperties takes the broker's address, the controller's, the data folder and the
// secure listeners.
const serverProperties = `
process.roles=broker,controller
node.id=1
listeners=PLAINTEXT://%[1]s,CONTROLLER://%[2]s,%[4]s
advertised.listeners=PLAINTEXT://%[1]s,CONTROLLER://%[2]s,%[4]s
controller.listener.names=CONTROLLER
controller.quorum.voters=1@%[2]s
log.dirs=%[3]s
auto.create.topics.enable=false

# Records may carry any timestamp, and stay.
log.retention.ms=-1
log.message.timestamp.after.max.ms=9223372036854775807

# One node, and few internal partitions so that groups and transactions start quickly.
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
share.coordinator.state.topic.replication.factor=1
share.coordinator.state.topic.min.isr=1
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
log.cleaner.dedupe.buffer.size=8388608

# A busy machine must not make the node give up on itself.
broker.session.timeout.ms=120000
`

// StartApache starts one node of Apache Kafka, which runs until Close or the end
// of this process; ctx bounds only the start. It needs Java, and Maven the first time.
func StartApache(ctx context.Context) (*Broker, error) {
	jars, err := cache.Jars(ctx, "kafka", pom)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "braid-kafka-")
	if err != nil {
		return nil, err
	}
	b, err := (&node{jars: jars, dir: dir}).create(ctx)
	if err != nil {
		os.RemoveAll(dir)
		return nil, fmt.Errorf("start Apache Kafka: %w", err)
	}
	return b, nil
}

// node is where a broker's jars are, the folder for all that it writes, and its last process.
type node struct {
	jars, dir string
	process   *process
	killed    bool
}

func (n *node) config() string { return filepath.Join(n.dir, "server.properties") }

func (n *node) create(ctx context.Context) (*Broker, error) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	addrs, err := freeAddrs(5)
	if err != nil {
		return nil, err
	}
	secure, err := newSecure(addrs[2], addrs[3], addrs[4])
	if err != nil {
		return nil, err
	}
	properties := fmt.Appendf(nil, serverProperties, addrs[0], addrs[1], filepath.Join(n.dir, "data"), secure.listeners())
	if err := os.WriteFile(n.config(), append(properties, secure.properties()...), 0o600); err != nil {
		return nil, err
	}
	format := n.java(ctx, "-XX:TieredStopAtLevel=1", "kafka.tools.StorageTool", "format", "--cluster-id", clusterID, "--config", n.config())
	format.Args = append(format.Args, secure.formatArguments()...)
	if out, err := format.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("format its storage, which needs Java 17 or later: %w\n%s", err, out)
	}

	b, err := Connect(addrs[0])
	if err != nil {
		return nil, err
	}
	b.Secure, b.node, b.stop = secure, n, n.end
	if err := b.Start(ctx); err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

func (n *node) end() {
	if n.process != nil {
		n.process.end()
	}
}

var errNotApache = errors.New("only a broker from StartApache can be stopped and started")

// Stop sends Apache Kafka a signal, SIGTERM to shut it down or SIGKILL to crash it, and
// waits until it has ended. Its data stays.
func (b *Broker) Stop(signal os.Signal) error {
	if b.node == nil {
		return errNotApache
	}
	if err := b.node.process.server.Process.Signal(signal); err != nil {
		return err
	}
	<-b.node.process.exited
	b.node.killed = signal == os.Kill
	return nil
}

// Start runs Apache Kafka again after Stop, on the same data and ports, and waits until
// it answers. ctx bounds only that.
func (b *Broker) Start(ctx context.Context) error {
	n := b.node
	if n == nil {
		return errNotApache
	}
	server := n.java(context.Background(), "kafka.Kafka", n.config())
	if n.killed {
		// The node cannot come back before its old session has run out. This is Kafka's default.
		server.Args = append(server.Args, "--override", "broker.session.timeout.ms=9000")
	}
	p, err := supervise(server, n.dir)
	if err != nil {
		return err
	}
	if n.process != nil {
		n.process.handOver()
	}
	n.process, b.PID = p, p.server.Process.Pid

	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	go func() {
		<-p.exited
		fail(fmt.Errorf("the broker exited:\n%s", &p.log))
	}()
	// The group coordinator is the last part to come up, and does so on demand.
	return await(ctx, func() error {
		_, err := b.Admin().FetchOffsets(ctx, "braid-probe")
		if errors.Is(err, kerr.GroupIDNotFound) {
			return nil
		}
		return err
	})
}

func (n *node) java(ctx context.Context, args ...string) *exec.Cmd {
	options := []string{
		"-Xms256m", "-Xmx768m", "-XX:+UseSerialGC", "-XX:-UsePerfData",
		"-Djava.io.tmpdir=" + n.dir,
		"-Djava.net.preferIPv4Stack=true",
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
		"-cp", filepath.Join(n.jars, "*"),
	}
	return exec.CommandContext(ctx, "java", append(options, args...)...)
}

// freeAddrs returns n different loopback addresses that nothing listens on.
func freeAddrs(n int) ([]string, error) {
	addrs := make([]string, n)
	for i := range addrs {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer l.Close()
		addrs[i] = l.Addr().String()
	}
	return addrs, nil
}
