package engine

import (
	"sync"
	"time"

	"braid/api"
	"braid/engine/status"
)

const countsInterval = 500 * time.Millisecond

// countSender tells a client that wants them a running query's counts.
type countSender struct {
	out     *output
	monitor *status.Monitor
	// ended is nil unless counts are being sent.
	ended   chan struct{}
	sending sync.WaitGroup
}

func (s *countSender) start() {
	to, wanted := s.out.to.(api.CountsOutput)
	if !wanted {
		return
	}
	send := func() {
		report := s.monitor.Status()
		_ = s.out.send(func() error { return to.Counts(report.QueryCounts()) }) // the next rows meet the error
	}
	send()
	s.ended = make(chan struct{})
	s.sending.Go(func() {
		ticker := time.NewTicker(countsInterval)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				send()
			case <-s.ended:
				send()
				return
			}
		}
	})
}

// finish sends the last counts, once the query has ended.
func (s *countSender) finish() {
	if s.ended != nil {
		close(s.ended)
		s.sending.Wait()
	}
}
