package localch

import (
	"cmp"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"
)

// Replicas starts a ZooKeeper and n engines that use it, all of which end with the
// test. Each engine has its own {replica} macro, and is itself the only server of the
// clusters "one_shard" and "two_shards". Replicated tables can be created and looked
// at but stay read-only, since the library has no port on which to serve their parts.
func Replicas(t testing.TB, n int) []*Server {
	t.Helper()
	keeperPort := startZooKeeper(t)
	var servers []*Server
	for range n {
		s, err := start(t.Context(), keeperPort)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { s.Close() })
		servers = append(servers, s)
	}
	return servers
}

func replicaConfig(keeperPort, nativePort string) []byte {
	shard := "<shard><replica><host>127.0.0.1</host><port>" + nativePort + "</port></replica></shard>"
	return fmt.Appendf(nil, `<clickhouse>
	<zookeeper><node><host>127.0.0.1</host><port>%s</port></node></zookeeper>
	<tcp_port>%s</tcp_port>
	<macros><replica>r%[2]s</replica><cluster>one_shard</cluster></macros>
	<remote_servers><one_shard>%[3]s</one_shard><two_shards>%[3]s%[3]s</two_shards></remote_servers>
</clickhouse>`, keeperPort, nativePort, shard)
}

func portOf(l net.Listener) string { return strconv.Itoa(l.Addr().(*net.TCPAddr).Port) }

// startZooKeeper runs the jar in BRAID_TEST_ZOOKEEPER_JAR, or else Debian's.
func startZooKeeper(t testing.TB) (port string) {
	t.Helper()
	jar := cmp.Or(os.Getenv("BRAID_TEST_ZOOKEEPER_JAR"), "/usr/share/java/zookeeper.jar")
	if _, err := os.Stat(jar); err != nil {
		t.Fatalf("%v; install Debian's libzookeeper-java, or set BRAID_TEST_ZOOKEEPER_JAR", err)
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	free.Close()
	port, dir := portOf(free), t.TempDir()
	config := filepath.Join(dir, "zoo.cfg")
	settings := fmt.Appendf(nil, "dataDir=%s\nclientPortAddress=127.0.0.1\nclientPort=%s\nadmin.enableServer=false\nforceSync=no\npreAllocSize=64\n", dir, port)
	if err := os.WriteFile(config, settings, 0o600); err != nil {
		t.Fatal(err)
	}

	// The shell ends it when standard input closes, however the test binary ends.
	keeper := exec.Command("sh", "-c", `exec 3<&0; (read _ <&3; kill $$) >&- 2>&- & exec "$@"`, "sh",
		"java", "-Xmx128m", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-cp", jar, "org.apache.zookeeper.server.ZooKeeperServerMain", config)
	lifeline, err := keeper.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	ended := make(chan struct{})
	var said []byte
	go func() {
		defer close(ended)
		said, err = keeper.CombinedOutput()
	}()
	t.Cleanup(func() {
		lifeline.Close()
		<-ended
	})
	for !serving(free.Addr().String()) {
		select {
		case <-ended:
			t.Fatalf("ZooKeeper: %v: %s", err, said)
		case <-time.After(50 * time.Millisecond):
		}
	}
	return port
}

// serving asks for ZooKeeper's status, since it listens before it takes sessions.
func serving(address string) bool {
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return false
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(time.Second))
	var first string
	fmt.Fprint(conn, "srvr")
	_, _ = fmt.Fscan(conn, &first)
	return first == "Zookeeper"
}
