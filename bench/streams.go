package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"braid/internal/localkafka"
)

// streams runs streams/Peer.java.
type streams struct {
	peer
	broker *localkafka.Broker
}

func (s streams) command(j job) ([]string, error) {
	settings, err := files.ReadFile("streams/streams.properties")
	if err != nil {
		return nil, err
	}
	path := filepath.Join(j.dir, "streams.properties")
	settings = fmt.Appendf(settings, "\napplication.id=%s\nbootstrap.servers=%s\nstate.dir=%s\n", j.id, j.kafka, j.stateDir())
	command := s.java(j, path, j.query)
	for _, t := range j.topics {
		command = append(command, t.name)
	}
	return command, os.WriteFile(path, settings, 0o644)
}

func (s streams) run(ctx context.Context, j job) (figures, error) {
	f, err := s.follow(ctx, s, j)
	return f, errors.Join(err, s.deleteInternalTopics(context.WithoutCancel(ctx), j))
}

// deleteInternalTopics keeps the broker from compacting changelogs during later runs.
func (s streams) deleteInternalTopics(ctx context.Context, j job) error {
	topics, err := s.broker.Admin().ListTopics(ctx)
	for name := range topics {
		if strings.HasPrefix(name, j.id+"-") {
			err = errors.Join(err, s.broker.DeleteTopic(ctx, name))
		}
	}
	return err
}
