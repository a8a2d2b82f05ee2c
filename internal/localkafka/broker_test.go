package localkafka_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"braid/internal/localkafka"
	"braid/internal/localkafka/kafkatest"
)

func TestFakeTakesRecords(t *testing.T) { checkTakesRecords(t, kafkatest.Fake(t)) }

func checkTakesRecords(t *testing.T, b *localkafka.Broker) {
	topic := kafkatest.Topic(t, b, 3)
	err := b.Produce(t.Context(),
		&kgo.Record{Topic: topic, Partition: 2, Timestamp: time.Date(2001, 1, 1, 0, 0, 0, 0, time.UTC)},
		&kgo.Record{Topic: topic, Partition: 2, Timestamp: time.Date(2099, 1, 1, 0, 0, 0, 0, time.UTC)},
		&kgo.Record{Topic: topic, Partition: 0})
	if err != nil {
		t.Fatal(err)
	}
	ends, err := b.Admin().ListEndOffsets(t.Context(), topic)
	if err != nil {
		t.Fatal(err)
	}
	for partition, want := range []int64{1, 0, 2} {
		if got := ends[topic][int32(partition)].Offset; got != want {
			t.Errorf("partition %d holds %d records, want %d", partition, got, want)
		}
	}
}

// The test runs itself as the parent of a broker, and then kills that parent.
func TestApacheEndsWithItsParent(t *testing.T) {
	const asParent = "BRAID_TEST_KAFKA_PARENT"
	if os.Getenv(asParent) != "" {
		fmt.Println(kafkatest.Apache(t).Addr)
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}

	tmp := t.TempDir()
	parent := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	parent.Env = append(os.Environ(), asParent+"=1", "TMPDIR="+tmp)
	if _, err := parent.StdinPipe(); err != nil {
		t.Fatal(err)
	}
	stdout, err := parent.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := parent.Start(); err != nil {
		t.Fatal(err)
	}
	output := bufio.NewReader(stdout)
	addr, _ := output.ReadString('\n')
	if !strings.HasPrefix(addr, "127.0.0.1:") {
		rest, _ := io.ReadAll(output)
		t.Fatalf("no broker:\n%s%s", addr, rest)
	}
	b, err := localkafka.Connect(strings.TrimSpace(addr))
	if err != nil {
		t.Fatal(err)
	}
	defer b.Close()
	checkTakesRecords(t, b)

	conn, err := net.Dial("tcp", b.Addr)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if err := parent.Process.Kill(); err != nil {
		t.Fatal(err)
	}
	_ = parent.Wait()

	deadline := time.Now().Add(time.Minute)
	_ = conn.SetReadDeadline(deadline)
	if _, err := conn.Read(make([]byte, 1)); os.IsTimeout(err) {
		t.Fatal("the broker outlived its parent")
	}
	for range time.Tick(10 * time.Millisecond) {
		left, err := os.ReadDir(tmp)
		if err == nil && len(left) == 0 {
			break
		}
		if time.Now().After(deadline) {
			t.Fatalf("left behind: %v, %v", left, err)
		}
	}
}
