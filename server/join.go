package server

import (
	"context"

	"braid/api"
)

var errJoining = &api.Error{
	Kind: api.Unavailable, Message: "this worker has not joined its cluster yet",
	Hint: "it keeps trying to reach Kafka, and its log says what is in the way",
}

func (s *Server) hasJoined() bool {
	select {
	case <-s.config.Joined:
		return true
	default:
		return s.config.Joined == nil
	}
}

// awaitJoin lets a request outwait an ordinary start, and leaves it time for its body.
func (s *Server) awaitJoin(ctx context.Context) error {
	if s.hasJoined() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, min(s.config.RequestTimeout, s.config.ReadTimeout/2))
	defer cancel()
	select {
	case <-s.config.Joined:
		return nil
	case <-s.stopping.Done():
		return errStopping
	case <-ctx.Done():
		return errJoining
	}
}
