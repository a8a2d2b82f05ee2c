package api

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
)

// Worker is one machine's part in a pipeline of a cluster.
type Worker struct {
	Name string `json:"name"`
	// Self marks the one that has answered.
	Self   bool   `json:"self,omitempty"`
	State  State  `json:"state"`
	Reason string `json:"reason,omitempty"`
	// Restore is set while it rebuilds its slots' state from Kafka.
	Restore *Restore `json:"restore,omitempty"`
	// Slots are those that it owns. The counts are of these, whoever owned them before.
	Slots []int `json:"slots"`
	// Partitions counts those of all sources.
	Partitions int   `json:"partitions"`
	Read       int64 `json:"read"`
	Lag        int64 `json:"lag"`
	StateRows  int64 `json:"state_rows"`
	StateBytes int64 `json:"state_bytes"`
}

// String spells out all but the name.
func (w Worker) String() string {
	text := fmt.Sprintf("%s with %s: %s read, lag %s, state %s", w.State, DescribeSlots(w.Slots),
		humanize.Comma(w.Read), humanize.Comma(w.Lag), humanize.IBytes(uint64(w.StateBytes)))
	if w.Reason != "" {
		text += "; " + w.Reason
	}
	return text
}

// Restore counts the records of the changelog that a worker has replayed, and has to in all.
type Restore struct {
	Done  int64 `json:"done"`
	Total int64 `json:"total"`
}

func (r Restore) String() string {
	return fmt.Sprintf("restoring its state from Kafka: %d%% of %s records", r.Done*100/max(r.Total, 1), humanize.Comma(r.Total))
}

// Self is the worker that has answered, or nil.
func (p *Pipeline) Self() *Worker {
	for i := range p.Workers {
		if p.Workers[i].Self {
			return &p.Workers[i]
		}
	}
	return nil
}

// IdleSlots lists those that no running worker has.
func (p *Pipeline) IdleSlots() (idle []int) {
	running := map[int]bool{}
	for _, worker := range p.Workers {
		for _, slot := range worker.Slots {
			running[slot] = running[slot] || worker.State == Running
		}
	}
	for slot := range p.Slots {
		if !running[slot] {
			idle = append(idle, slot)
		}
	}
	return idle
}

// DescribeSlots spells rising numbers as in "slots 0-3, 7".
func DescribeSlots(slots []int) string {
	switch len(slots) {
	case 0:
		return "no slot"
	case 1:
		return "slot " + Ranges(slots)
	}
	return "slots " + Ranges(slots)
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
	l.Current = max(l.Current, other.Current)
	for i, count := range other.Buckets {
		l.Buckets[i] += count
	}
}
