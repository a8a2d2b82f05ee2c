package main

import (
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"braid/internal/clockjump"
	"braid/internal/localkafka/kafkatest"
)

// offsetVariable names a file that says how far the clock is off. With it set, the test
// binary is braid, so that the released one needs no such switch.
const offsetVariable = "BRAID_TEST_CLOCK_OFFSET"

var jumps = flag.Int("jumps", 1, "number of times that TestClockJumps goes through its four jumps")

// confirmation is enough for a broker to confirm that a partition has no more.
const confirmation = 1500 * time.Millisecond

func runWithOffsetClock(path string) {
	clock = func() time.Time {
		text, _ := os.ReadFile(path)
		offset, err := time.ParseDuration(string(text))
		if err != nil {
			panic(err)
		}
		return clockjump.By(time.Now(), offset)
	}
	main()
}

func TestClockJumps(t *testing.T) {
	t.Parallel()
	w, broker := newWorkspace(t), kafkatest.Apache(t)
	w.useKafka(broker)
	query, _ := w.useClickHouse()
	path := filepath.Join(w.dir, "offset")
	setOffset := func(offset time.Duration) {
		w.write("next", offset.String())
		w.must(os.Rename(filepath.Join(w.dir, "next"), path))
	}
	setOffset(0)
	self, err := os.Executable()
	w.must(err)
	w.binary, w.env = self, append(w.env, offsetVariable+"="+path)

	l := w.startWorkload(broker, query, briskFlush)
	var offset time.Duration
	jump := func(by time.Duration, notice string) {
		told := strings.Count(l.stderr.String(), notice)
		offset += by
		setOffset(offset)
		l.await(notice, func() bool { return strings.Count(l.stderr.String(), notice) > told })
	}
	for range *jumps {
		// In a lull, the first jump could pass for idleness, and the second for a long silence.
		l.awaitRows()
		l.pause.Lock()
		for range 2 {
			jump(time.Hour, "forwards by 1h0m0s")
			<-time.After(confirmation)
		}
		l.pause.Unlock()
		l.awaitRows()

		// Every record now seems to be days ahead.
		jump(-74*time.Hour, "back by 74h0m0s")
		l.awaitReading()
		jump(72*time.Hour, "forwards by 72h0m0s")
	}
	l.finish()
}
