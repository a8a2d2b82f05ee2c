// Package kafkatest gives tests a Kafka broker and topics on it.
package kafkatest

import (
	"context"
	"crypto/rand"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"braid/internal/localkafka"
)

// Fake returns an in-process broker that ends with the test, or the broker at
// BRAID_TEST_KAFKA if that is set.
func Fake(t testing.TB) *localkafka.Broker {
	t.Helper()
	start := localkafka.StartFake
	if addr := os.Getenv("BRAID_TEST_KAFKA"); addr != "" {
		start = func() (*localkafka.Broker, error) { return localkafka.Connect(addr) }
	}
	b, err := start()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(b.Close)
	return b
}

var apache = sync.OnceValues(func() (*localkafka.Broker, error) {
	return localkafka.StartApache(context.Background())
})

// Apache returns the Apache Kafka broker that all tests of this binary share. It
// ends with the binary, and tests must not close it.
func Apache(t testing.TB) *localkafka.Broker {
	t.Helper()
	b, err := apache()
	if err != nil {
		t.Fatal(err)
	}
	return b
}

// Topic creates a topic with a name that no other test has.
func Topic(t testing.TB, b *localkafka.Broker, partitions int) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	name := "test_" + strings.ToLower(rand.Text()[:12])
	if err := b.CreateTopic(ctx, name, partitions); err != nil {
		t.Fatal(err)
	}
	return name
}
