package api

import (
	"fmt"
	"strings"
)

// Worker is one machine's part in a pipeline of a cluster.
type Worker struct {
	Name   string `json:"name"`
	State  State  `json:"state"`
	Reason string `json:"reason,omitempty"`
	// Slots are those that it owns. The counts are of these, whoever owned them before.
	Slots []int `json:"slots"`
	// Partitions counts those of all sources.
	Partitions int   `json:"partitions"`
	Read       int64 `json:"read"`
	Lag        int64 `json:"lag"`
	StateRows  int64 `json:"state_rows"`
	StateBytes int64 `json:"state_bytes"`
}

// Ranges spells rising numbers as in "0-3, 7".
func Ranges(numbers []int) string {
	var runs []string
	for len(numbers) > 0 {
		n := 1
		for n < len(numbers) && numbers[n] == numbers[0]+n {
			n++
		}
		run := fmt.Sprint(numbers[0])
		if n > 1 {
			run += fmt.Sprint("-", numbers[n-1])
		}
		runs, numbers = append(runs, run), numbers[n:]
	}
	return strings.Join(runs, ", ")
}

// Add takes in another worker's observations.
func (l *Latency) Add(other Latency) {
	l.Last, l.Count, l.Sum = max(l.Last, other.Last), l.Count+other.Count, l.Sum+other.Sum
	for i, count := range other.Buckets {
		l.Buckets[i] += count
	}
}
