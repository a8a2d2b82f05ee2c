package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// figures is what one run measured.
type figures struct {
	cost
	// WarmCPU is a peer's CPU time for the whole input at the pace of its later half.
	WarmCPU time.Duration `json:"warm_cpu_ns,omitzero"`
	// ClickHouseCPU is the server's CPU time while braid ran.
	ClickHouseCPU time.Duration `json:"clickhouse_cpu_ns,omitzero"`
	State         int64         `json:"state_bytes,omitzero"` // on disk at the end
	Latency       latency       `json:"latency,omitzero"`
	Restarts      []cost        `json:"restarts,omitempty"`
	Queries       []queryTimes  `json:"queries,omitempty"`
	// These are of the workload cluster, where cost is the sum over the workers.
	Broker   brokerCost `json:"broker,omitzero"`
	Shares   []share    `json:"shares,omitempty"`
	Failover failover   `json:"failover,omitzero"`
}

// conditions must be equal for the runs of a workload to be compared.
type conditions struct {
	Machine   string `json:"machine"`
	InputRows int    `json:"input_rows"`
	Rate      int    `json:"live_rows_per_second,omitzero"`
	Memory    int64  `json:"memory_budget_bytes,omitzero"`
}

// result is one line of the results file.
type result struct {
	Workload string    `json:"workload"`
	Engine   string    `json:"engine"`
	At       time.Time `json:"at"`
	// Build is a hash of the engine's binary or settings.
	Build string `json:"build"`
	conditions
	figures
	Failure string `json:"failure,omitempty"`
}

func appendResult(path string, r result) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(file).Encode(r), file.Close())
}

// results are runs in the order in which they were made.
type results []result

func readResults(path string) (all results, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	for line := range bytes.Lines(text) {
		var r result
		if err := json.Unmarshal(line, &r); err != nil {
			return nil, fmt.Errorf("%s:%d: %w; mend or delete that line", path, len(all)+1, err)
		}
		all = append(all, r)
	}
	return all, nil
}

// current leaves out the runs that a later one has outdated: by other conditions for
// the workload, or by another build of the engine.
func (all results) current() (kept results) {
	for i, r := range all {
		newest, newestOfEngine := r, r
		for _, later := range all[i:] {
			if later.Workload == r.Workload {
				newest = later
				if later.Engine == r.Engine {
					newestOfEngine = later
				}
			}
		}
		if r.conditions == newest.conditions && r.Build == newestOfEngine.Build {
			kept = append(kept, r)
		}
	}
	return kept
}

// series is every run of one engine on one workload.
type series []result

// of gives no runs if one of them failed.
func (all results) of(workload, engine string) (s series) {
	if all.failed(workload, engine) {
		return nil
	}
	for _, r := range all {
		if r.Workload == workload && r.Engine == engine {
			s = append(s, r)
		}
	}
	return s
}

func (all results) failed(workload, engine string) bool {
	return slices.ContainsFunc(all, func(r result) bool { return r.Workload == workload && r.Engine == engine && r.Failure != "" })
}

// figure reads one number from a run. 0 means that the run has none.
type figure func(result) float64

func (s series) sample(f figure) sample  { return sampleOf(s, f) }
func (s series) median(f figure) float64 { return s.sample(f).median() }

// sample is values in rising order.
type sample []float64

// sampleOf is empty unless every item has a value.
func sampleOf[T any](items []T, value func(T) float64) (s sample) {
	for _, item := range items {
		s = append(s, value(item))
	}
	if slices.Contains(s, 0) {
		return nil
	}
	slices.Sort(s)
	return s
}

func (s sample) median() float64 {
	if len(s) == 0 {
		return 0
	}
	return (s[(len(s)-1)/2] + s[len(s)/2]) / 2
}

func (s sample) lowest() float64 {
	if len(s) == 0 {
		return 0
	}
	return s[0]
}

func (s sample) highest() float64 {
	if len(s) == 0 {
		return 0
	}
	return s[len(s)-1]
}

// ratio is 0, like a missing figure, if either is missing.
func ratio(a, b float64) float64 {
	if b == 0 {
		return 0
	}
	return a / b
}

// wholeRate is input rows for each CPU-second.
func wholeRate(r result) float64 { return ratio(float64(r.InputRows), r.CPU.Seconds()) }

func warmRate(r result) float64          { return ratio(float64(r.InputRows), r.WarmCPU.Seconds()) }
func cpuSeconds(r result) float64        { return r.CPU.Seconds() }
func clickHouseSeconds(r result) float64 { return r.ClickHouseCPU.Seconds() }
func wallSeconds(r result) float64       { return r.Wall.Seconds() }
func peakMemory(r result) float64        { return float64(r.PeakMemory) }
func memoryBudget(r result) float64      { return float64(r.Memory) }
func writtenBytes(r result) float64      { return float64(r.Written) }
func stateBytes(r result) float64        { return float64(r.State) }
func inputRows(r result) float64         { return float64(r.InputRows) }
