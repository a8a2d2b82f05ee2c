package main

import "context"

// flink runs flink/Peer.java.
type flink struct {
	peer
	backend string
}

func (f flink) command(j job) ([]string, error) {
	scripts := []string{"flink/settings"}
	if j.feeds[0].source == "LOGS" {
		scripts = append(scripts, "flink/logs")
	}
	sql, err := j.writeSQL(append(scripts, "flink/"+j.query)...)
	return f.java(j, sql, f.backend), err
}

func (f flink) run(ctx context.Context, j job) (figures, error) { return f.follow(ctx, f, j) }
