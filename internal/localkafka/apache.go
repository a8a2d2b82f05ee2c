package localkafka

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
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
log.cleaner.dedupe.buffer.size=8388608

# A busy machine must not make the node give up on itself.
broker.session.timeout.ms=120000
`

// watchdogScript ends process $1 and removes folder $2 once its input closes,
// which the system sees to however the holder of the other end dies.
const watchdogScript = `trap '' HUP INT TERM; read -r _; kill -KILL "$1"; rm -rf "$2" || { sleep 1; rm -rf "$2"; }`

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
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	b, err := node{jars, dir}.start(ctx)
	if err != nil {
		os.RemoveAll(dir)
		return nil, fmt.Errorf("start Apache Kafka: %w", err)
	}
	return b, nil
}

// node is where a broker's jars are, and the folder for all that it writes.
type node struct{ jars, dir string }

func (n node) start(ctx context.Context) (*Broker, error) {
	addrs, err := freeAddrs(5)
	if err != nil {
		return nil, err
	}
	secure, err := newSecure(addrs[2], addrs[3], addrs[4])
	if err != nil {
		return nil, err
	}
	config := filepath.Join(n.dir, "server.properties")
	properties := fmt.Appendf(nil, serverProperties, addrs[0], addrs[1], filepath.Join(n.dir, "data"), secure.listeners())
	if err := os.WriteFile(config, append(properties, secure.properties()...), 0o600); err != nil {
		return nil, err
	}
	format := n.java(ctx, "-XX:TieredStopAtLevel=1", "kafka.tools.StorageTool", "format", "--cluster-id", clusterID, "--config", config)
	format.Args = append(format.Args, secure.formatArguments()...)
	if out, err := format.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("format its storage, which needs Java 17 or later: %w\n%s", err, out)
	}

	b, err := Connect(addrs[0])
	if err != nil {
		return nil, err
	}
	server := n.java(context.Background(), "kafka.Kafka", config)
	ctx, exited := context.WithCancelCause(ctx)
	defer exited(nil)
	stop, err := n.supervise(server, exited)
	if err != nil {
		b.Close()
		return nil, err
	}
	b.PID, b.Secure, b.stop = server.Process.Pid, secure, stop

	// The group coordinator is the last part to come up, and does so on demand.
	err = await(ctx, func() error {
		_, err := b.Admin().FetchOffsets(ctx, "braid-probe")
		if errors.Is(err, kerr.GroupIDNotFound) {
			return nil
		}
		return err
	})
	if err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

func (n node) java(ctx context.Context, args ...string) *exec.Cmd {
	options := []string{
		"-Xms256m", "-Xmx768m", "-XX:+UseSerialGC", "-XX:-UsePerfData",
		"-Djava.io.tmpdir=" + n.dir,
		"-Djava.net.preferIPv4Stack=true",
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
		"-cp", filepath.Join(n.jars, "*"),
	}
	return exec.CommandContext(ctx, "java", append(options, args...)...)
}

// supervise starts the server under a watchdog, and passes the start of its log
// to exited when it ends. Only stop reaps the server, so its id cannot pass to
// another process while the watchdog holds it.
func (n node) supervise(server *exec.Cmd, exited func(error)) (stop func(), err error) {
	output, err := server.StdoutPipe()
	if err != nil {
		return nil, err
	}
	server.Stderr = server.Stdout
	if err := server.Start(); err != nil {
		return nil, err
	}
	go func() {
		var log bytes.Buffer
		_, _ = io.CopyN(&log, output, 8<<10)
		_, _ = io.Copy(io.Discard, output)
		exited(fmt.Errorf("the broker exited:\n%s", &log))
	}()

	watchdog := exec.Command("sh", "-c", watchdogScript, "sh", fmt.Sprint(server.Process.Pid), n.dir)
	lifeline, err := watchdog.StdinPipe()
	if err == nil {
		err = watchdog.Start()
	}
	if err != nil {
		return nil, errors.Join(err, server.Process.Kill(), server.Wait())
	}
	return func() {
		lifeline.Close()
		_ = watchdog.Wait()
		_ = server.Wait() // it reports the kill
	}, nil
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
