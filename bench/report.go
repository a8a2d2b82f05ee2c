package main

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
)

// series is every run of one engine on one workload.
type series struct {
	engine string
	costs  []cost
	failed bool
}

// outcome is every run of one workload.
type outcome struct {
	workload  string
	inputRows int
	series    []series
}

func (s series) sorted(figure func(cost) float64) []float64 {
	values := make([]float64, len(s.costs))
	for i, c := range s.costs {
		values[i] = figure(c)
	}
	slices.Sort(values)
	return values
}

func median(sorted []float64) float64 {
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func cpuSeconds(c cost) float64     { return c.cpu.Seconds() }
func warmCPUSeconds(c cost) float64 { return c.warmCPU.Seconds() }

// cpu gives the runs' CPU times in order, or nil unless every run has one.
func (s series) cpu(figure func(cost) float64) []float64 {
	if seconds := s.sorted(figure); !s.failed && len(seconds) > 0 && seconds[0] > 0 {
		return seconds
	}
	return nil
}

// writeReport prints a Markdown table. Ratios are to Flink with heap state.
func writeReport(w io.Writer, outcomes []outcome) {
	row := func(cells ...string) { fmt.Fprintf(w, "| %s |\n", strings.Join(cells, " | ")) }
	row("Workload", "Engine", "Input rows per CPU-second", "Spread", "× Flink", "× warm Flink", "CPU", "Wall", "Peak memory", "Written to disk")
	fmt.Fprintln(w, "|---|---|--:|--:|--:|--:|--:|--:|--:|--:|")
	for _, o := range outcomes {
		var peer series
		if i := slices.IndexFunc(o.series, func(s series) bool { return s.engine == "flink" }); i >= 0 {
			peer = o.series[i]
		}
		rate := func(seconds float64) string { return humanize.Comma(int64(float64(o.inputRows)/seconds/100+0.5) * 100) }
		cpuCells := func(engine string, cpu []float64) []string {
			return []string{o.workload, engine, rate(median(cpu)), rate(cpu[len(cpu)-1]) + " to " + rate(cpu[0]),
				ratio(peer.cpu(cpuSeconds), cpu), ratio(peer.cpu(warmCPUSeconds), cpu), fmt.Sprintf("%.1f s", median(cpu))}
		}
		for _, s := range o.series {
			if s.failed {
				row(o.workload, s.engine, "failed", "", "", "", "", "", "", "")
				continue
			}
			size := func(figure func(cost) int64) string {
				return humanize.IBytes(uint64(median(s.sorted(func(c cost) float64 { return float64(figure(c)) }))))
			}
			row(append(cpuCells(s.engine, s.cpu(cpuSeconds)),
				fmt.Sprintf("%.1f s", median(s.sorted(func(c cost) float64 { return c.wall.Seconds() }))),
				size(func(c cost) int64 { return c.peakMemory }),
				size(func(c cost) int64 { return c.written }))...)
			if warm := s.cpu(warmCPUSeconds); warm != nil {
				row(append(cpuCells(s.engine+", warm", warm), "", "", "")...)
			}
		}
	}
}

func ratio(peer, own []float64) string {
	if peer == nil {
		return ""
	}
	return fmt.Sprintf("%.1f", median(peer)/median(own))
}
