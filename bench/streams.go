package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// streams runs streams/Peer.java.
type streams struct{ peer }

func (s streams) command(j job) ([]string, error) {
	settings, err := files.ReadFile("streams/streams.properties")
	if err != nil {
		return nil, err
	}
	path := filepath.Join(j.dir, "streams.properties")
	settings = fmt.Appendf(settings, "\napplication.id=%s\nbootstrap.servers=%s\nstate.dir=%s\n", j.id, j.kafka, j.stateDir())
	command := s.java(j.dir, path, j.query)
	for _, t := range j.topics {
		command = append(command, t.name)
	}
	return command, os.WriteFile(path, settings, 0o644)
}

func (s streams) run(ctx context.Context, j job) (figures, error) {
	if j.workers == 0 {
		f, err := s.follow(ctx, s, j)
		return f, errors.Join(err, j.deleteTopics(context.WithoutCancel(ctx)))
	}
	return j.onBroker(ctx, func(release func() error) (figures, error) {
		if err := release(); err != nil {
			return figures{}, err
		}
		return s.follow(ctx, s, j)
	})
}
