package main

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func TestWarmCPULeavesOutTheFirstHalf(t *testing.T) {
	samples := []progress{{10 * time.Second, 0, 0}, {20 * time.Second, 50, 10}, {25 * time.Second, 70, 50}, {27 * time.Second, 100, 100}}
	if got := warmCPU(samples); got != 5*time.Second {
		t.Errorf("2 s for the last 40%% scale to %v, want 5s", got)
	}
	if got := warmCPU(samples[3:]); got != 0 {
		t.Errorf("a single reading gives %v, want no figure", got)
	}
}

func TestReport(t *testing.T) {
	run := func(cpu, warm time.Duration) cost {
		return cost{cpu: cpu * time.Second, warmCPU: warm * time.Second, wall: time.Second, peakMemory: 64 << 20, written: 1 << 20}
	}
	var out strings.Builder
	writeReport(&out, []outcome{{"join", 1_000_000, []series{
		{engine: "braid", costs: []cost{run(5, 0), run(2, 0), run(4, 0)}},
		{engine: "flink", costs: []cost{run(40, 20)}},
		{engine: "flink-rocksdb", costs: []cost{run(80, 60)}, failed: true},
	}}})
	want := []string{
		"| join | braid | 250,000 | 200,000 to 500,000 | 10.0 | 5.0 | 4.0 s | 1.0 s | 64 MiB | 1.0 MiB |",
		"| join | flink | 25,000 | 25,000 to 25,000 | 1.0 | 0.5 | 40.0 s | 1.0 s | 64 MiB | 1.0 MiB |",
		"| join | flink, warm | 50,000 | 50,000 to 50,000 | 2.0 | 1.0 | 20.0 s |  |  |  |",
		"| join | flink-rocksdb | failed |  |  |  |  |  |  |  |",
	}
	if diff := cmp.Diff(want, strings.Split(strings.TrimSpace(out.String()), "\n")[2:]); diff != "" {
		t.Error(diff)
	}
}
