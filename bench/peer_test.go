package main

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"
)

func reading(cpu time.Duration, read, written int64) progress {
	return progress{cpu * time.Second, counts{read, written}}
}

func TestWarmCPU(t *testing.T) {
	seen := readings{reading(10, 0, 0), reading(20, 50, 10), reading(25, 70, 50), reading(26, 80, 70), reading(27, 90, 90),
		reading(35, 100, 100), reading(40, 100, 100)}
	for _, c := range []struct {
		name string
		seen readings
		want time.Duration
	}{
		{"2 s from 60% to 90%, and none of the shutdown", seen, 20 * time.Second / 3},
		{"one reading in the later half", seen[4:], 0},
		{"no reading", nil, 0},
	} {
		if got := c.seen.warmCPU(counts{100, 100}); got != c.want {
			t.Errorf("%s: %v, want %v", c.name, got, c.want)
		}
	}
}

// script is a peer that a shell plays.
type script struct {
	peer
	text string
}

func (s script) command(job) ([]string, error) { return []string{"sh", "-c", s.text}, nil }

func (s script) run(ctx context.Context, j job) (figures, error) { return s.follow(ctx, s, j) }

func TestFollowingAPeer(t *testing.T) {
	const stay = "exec tail -f /dev/null"
	lines := func(n int, cpu, read, written int) string {
		return strings.Repeat(fmt.Sprintf("echo progress %d %d %d;", cpu, read, written), n)
	}
	start := lines(1, 100, 0, 0) + lines(1, 200, 20, 20)
	for _, c := range []struct {
		name, script string
		failure      string
	}{
		{name: "ends", script: start + lines(1, 300, 100, 100)},
		{name: "settles", script: start + lines(20, 300, 100, 100) + stay},
		{name: "ends short", script: start + lines(1, 300, 100, 99), failure: "wrote 99, want 100 and 100"},
		{name: "settles on too many", script: start + lines(400, 300, 100, 101) + stay, failure: "wrote 101"},
		{name: "crashes", script: "echo out of heap; exit 1", failure: "out of heap"},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := workload{feeds: []feed{{rows: 100}}, want: func() digest { return digest{rows: 100} }}
			f, err := script{text: c.script}.run(t.Context(), job{workload: w, dir: t.TempDir()})
			if c.failure != "" {
				if err == nil || !strings.Contains(err.Error(), c.failure) {
					t.Errorf("got error %v, want %q", err, c.failure)
				}
			} else if err != nil || f.CPU == 0 {
				t.Errorf("took %v with error %v, want some time and none", f.CPU, err)
			}
		})
	}
}
