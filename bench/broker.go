package main

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// brokerCost is what a run took of Kafka. Its bytes are as they were sent, compressed.
type brokerCost struct {
	CPU       time.Duration `json:"cpu_ns"`
	Shuffle   int64         `json:"shuffle_bytes"`
	Changelog int64         `json:"changelog_bytes"`
}

// segmentInterval is well within the minute for which Kafka keeps a segment that it has deleted.
const segmentInterval = 5 * time.Second

// onBroker runs work, and measures the broker from when that calls release. A backlog is
// in the job's topics by then, but cannot be read before.
func (j job) onBroker(ctx context.Context, work func(release func() error) (figures, error)) (f figures, err error) {
	defer func() { err = errors.Join(err, j.deleteTopics(context.WithoutCancel(ctx))) }()
	commit := func() error { return nil }
	if j.rate == 0 {
		producer, err := produceUncommitted(ctx, j.kafka, j.topics, j.id)
		if err != nil {
			return f, err
		}
		defer producer.Close()
		commit = func() error { return producer.EndTransaction(ctx, kgo.TryCommit) }
	}
	dirs, err := j.broker.Admin().DescribeAllLogDirs(ctx, nil)
	if err != nil {
		return f, err
	}
	var folders []string
	for _, ofBroker := range dirs {
		for dir := range ofBroker {
			folders = append(folders, dir)
		}
	}

	written, done, watched := segments{}, make(chan struct{}), make(chan error, 1)
	go func() { watched <- written.watch(folders, j.isInternal, done) }()
	var before time.Duration
	f, err = work(func() (err error) {
		before, err = cpuSoFar(j.broker.PID)
		return errors.Join(err, commit())
	})
	after, errCPU := cpuSoFar(j.broker.PID)
	close(done)
	err = errors.Join(err, errCPU, <-watched)
	f.Broker = written.cost()
	f.Broker.CPU = after - before
	return f, err
}

// isInternal tells the topics that braid or Kafka Streams has made for the job.
func (j job) isInternal(topic string) bool {
	return strings.HasPrefix(topic, "braid."+j.id+".") || strings.HasPrefix(topic, j.id+"-")
}

// deleteTopics removes the job's own, and keeps the broker from compacting them during later runs.
func (j job) deleteTopics(ctx context.Context) error {
	topics, err := j.broker.Admin().ListTopics(ctx)
	for name := range topics {
		if j.isInternal(name) || strings.HasPrefix(name, j.id+"_") {
			err = errors.Join(err, j.broker.DeleteTopic(ctx, name))
		}
	}
	return err
}

// segment is a file of the broker's log.
type segment struct{ topic, partition, firstOffset string }

// segments has the greatest size that each has had. Their sum is all that was written,
// whatever has been trimmed or compacted since.
type segments map[segment]int64

func (s segments) watch(folders []string, wanted func(topic string) bool, done <-chan struct{}) error {
	for last := false; !last; {
		select {
		case <-done:
			last = true
		case <-time.After(segmentInterval):
		}
		for _, folder := range folders {
			if err := s.look(os.DirFS(folder), wanted); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s segments) look(logDir fs.FS, wanted func(topic string) bool) error {
	paths, err := fs.Glob(logDir, "*-*/*.log*")
	for _, path := range paths {
		folder := filepath.Dir(path)
		dash := strings.LastIndexByte(folder, '-')
		firstOffset, kind, _ := strings.Cut(filepath.Base(path), ".")
		key := segment{folder[:dash], folder[dash+1:], firstOffset}
		if !wanted(key.topic) || kind != "log" && kind != "log.deleted" {
			continue
		}
		if info, err := fs.Stat(logDir, path); err == nil {
			s[key] = max(s[key], info.Size())
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return err
}

// cost goes by the ends of the names that braid and Kafka Streams give their topics.
func (s segments) cost() (c brokerCost) {
	for key, size := range s {
		switch key.topic[strings.LastIndexAny(key.topic, ".-")+1:] {
		case "shuffle", "repartition":
			c.Shuffle += size
		case "state", "changelog":
			c.Changelog += size
		}
	}
	return c
}
