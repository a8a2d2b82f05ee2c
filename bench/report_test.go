package main

import (
	"encoding/xml"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func timedRun(workload, engine string, cpu, warm time.Duration) result {
	return result{Workload: workload, Engine: engine, conditions: conditions{Machine: "a machine", InputRows: 1_000_000},
		figures: figures{cost: cost{cpu * time.Second, time.Second, 64 << 20, 1 << 20}, WarmCPU: warm * time.Second}}
}

func someResults() results {
	failed := timedRun("dedup", braidName, 0, 0)
	failed.Failure = "wrong | rows\nand more"
	restart := timedRun("restart", braidName, 1, 0)
	restart.Memory, restart.Restarts = 128<<20, []cost{{Wall: 9 * time.Second, PeakMemory: 192 << 20}, {Wall: 5 * time.Second, PeakMemory: 1}}
	ingest := timedRun("ingest", braidName, 2, 0)
	ingest.ClickHouseCPU = 3 * time.Second
	return results{
		timedRun("join", braidName, 5, 0), timedRun("join", braidName, 2, 0), timedRun("join", braidName, 4, 0),
		timedRun("join", flinkName, 50, 20), timedRun("join", streamsName, 40, 25),
		ingest, timedRun("ingest", flinkName, 90, 40), timedRun("ingest", clickHouseName, 50, 0), timedRun("avro", braidName, 1, 0),
		timedRun("dedup", braidName, 1, 0), failed, timedRun("dedup", flinkName, 50, 20),
		restart,
	}
}

func TestReport(t *testing.T) {
	var out strings.Builder
	writeReport(&out, someResults())
	lines := strings.Split(out.String(), "\n")
	for _, want := range []string{
		"| join | Flink | 5.0 | 250,000 | 200,000 to 500,000 | 50,000 |  |  | 64 MiB |",
		"| join | Kafka Streams | 6.2 | 250,000 | 200,000 to 500,000 | 40,000 |  |  | 64 MiB |",
		"| ingest | Flink | 20.0 | 500,000 |  | 25,000 |  | 1.50 | 64 MiB |",
		"| ingest | Kafka engine | 10.0 | 200,000 |  | 20,000 |  | 1.50 | 64 MiB |",
		"| avro |  |  | 1,000,000 |  |  |  |  | 64 MiB |",
		"| ingest | braid | 1 | 1,000,000 | 2.0 s | 3.0 s | 1.0 s | 64 MiB | 1.0 MiB |",
		"| join | Times Flink | at least 15.0 | **missed** | 5.0 |",
		"| ingest | Times Kafka engine | at least 10.0 | met | 10.0 |",
		"| avro | Rate × that of `ingest` | at least 1.50 | met | 2.00 |",
		"| dedup | Times Flink | at least 10.0 | no figure |  |",
		"| dedup | braid | `wrong \\| rows` |",
		"| restart | Time to read again, with 1,000,000 rows of state | at most 10.0 s | met | 7.0 s |",
		"| restart | Peak memory × `--memory` | at most 1.25 | **missed** | 1.50 |",
		"| latency | p99 | at most 100 ms | no figure |  |",
	} {
		if !slices.Contains(lines, want) {
			t.Errorf("the report lacks %s", want)
		}
	}
	if t.Failed() {
		t.Log(out.String())
	}
}

func TestNexmarksMeanNeedsEveryQuery(t *testing.T) {
	var all results
	for i, workload := range nexmarkNames() {
		if got := all.nexmarkTimes().geometricMean(); got != 0 {
			t.Fatalf("%d queries have the mean %v", i, got)
		}
		warm := []time.Duration{4, 16, 8}[min(i, 2)]
		all = append(all, timedRun(workload, braidName, 1, 0), timedRun(workload, flinkName, 99, warm))
	}
	if times := all.nexmarkTimes(); asFineTimes(times.geometricMean()) != "8.00" || times.lowest() != 4 {
		t.Errorf("the mean is %v and the lowest %v, want 8 and 4", times.geometricMean(), times.lowest())
	}
}

func TestChartHasABarInProportionForEachRatio(t *testing.T) {
	var svg struct {
		Rects []struct {
			Width string `xml:"width,attr"`
		} `xml:"rect"`
	}
	if err := xml.Unmarshal(drawChart(someResults()), &svg); err != nil {
		t.Fatal(err)
	}
	var widths []string
	for _, bar := range svg.Rects[1:] {
		widths = append(widths, bar.Width)
	}
	if diff := cmp.Diff([]string{"160.0", "640.0"}, widths); diff != "" {
		t.Error(diff)
	}
}

func TestLaterRunsOutdateOtherBuildsAndSizes(t *testing.T) {
	made := func(workload, engine, build string, rows int) result {
		r := timedRun(workload, engine, 1, 0)
		r.Build, r.InputRows = build, rows
		return r
	}
	runs := results{
		made("join", braidName, "old", 9), made("join", flinkName, "f", 9), made("skew", flinkName, "f", 1),
		made("join", braidName, "new", 9), made("skew", braidName, "new", 9), made("join", braidName, "new", 9),
	}
	path := filepath.Join(t.TempDir(), "new", "results.jsonl")
	for _, r := range runs {
		if err := appendResult(path, r); err != nil {
			t.Fatal(err)
		}
	}
	all, err := readResults(path)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(results{runs[1], runs[3], runs[4], runs[5]}, all.current(), cmp.AllowUnexported(result{}, figures{})); diff != "" {
		t.Error(diff)
	}
}

func TestABrokenResultIsNamedByItsLine(t *testing.T) {
	path := filepath.Join(t.TempDir(), "results.jsonl")
	if err := os.WriteFile(path, []byte("{}\n{\"workload\":"), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := readResults(path); err == nil || !strings.Contains(err.Error(), "results.jsonl:2:") {
		t.Errorf("got %v, want an error at line 2", err)
	}
}
