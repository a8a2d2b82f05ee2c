package server

import (
	"context"
	"net/http"
	"reflect"
	"time"

	"braid/api"
)

func (s *Server) pipelines(ctx context.Context, _ *http.Request) (api.PipelineList, error) {
	pipelines, err := s.engine.Pipelines(ctx)
	return api.PipelineList{Pipelines: list(pipelines)}, err
}

func (s *Server) pipeline(ctx context.Context, r *http.Request) (api.Pipeline, error) {
	return s.engine.Pipeline(ctx, r.PathValue("name"))
}

func (s *Server) control(action api.Action) func(context.Context, *http.Request) (api.Change, error) {
	return func(ctx context.Context, r *http.Request) (api.Change, error) {
		change, err := s.engine.Control(ctx, r.PathValue("name"), action)
		if err == nil {
			s.logChange(change)
		}
		return change, err
	}
}

func (s *Server) drop(ctx context.Context, r *http.Request) (api.Change, error) {
	switch r.URL.Query().Get("force") {
	case "", "false":
		return s.control(api.Drop)(ctx, r)
	case "true":
		return s.control(api.ForceDrop)(ctx, r)
	}
	return api.Change{}, api.Errorf(api.Invalid, "force is true or false")
}

func (s *Server) deadLetters(ctx context.Context, r *http.Request) (api.DeadLetterList, error) {
	limit, err := limitOf(r, maxDeadLetters)
	if err != nil {
		return api.DeadLetterList{}, err
	}
	query := r.URL.Query()
	return s.engine.DeadLetters(ctx, r.PathValue("name"), api.LetterQuery{Limit: limit, Reason: query.Get("reason"), Before: query.Get("before")})
}

func (s *Server) deadLetterGroups(ctx context.Context, r *http.Request) (api.LetterGroups, error) {
	return s.engine.DeadLetterGroups(ctx, r.PathValue("name"))
}

func (s *Server) pipelineHistory(ctx context.Context, r *http.Request) (api.History, error) {
	// The engine knows whether the pipeline exists, and how its name is spelt.
	pipeline, err := s.pipeline(ctx, r)
	return api.History{Samples: list(s.history.of(pipeline.Name))}, err
}

func (s *Server) catalog(ctx context.Context, _ *http.Request) (api.Catalog, error) {
	c, err := s.engine.Catalog(ctx)
	return api.Catalog{Connections: list(c.Connections), Relations: list(c.Relations), Pipelines: list(c.Pipelines)}, err
}

func (s *Server) topics(ctx context.Context, r *http.Request) (api.TopicList, error) {
	topics, err := s.engine.Topics(ctx, r.PathValue("name"))
	return api.TopicList{Topics: list(topics)}, err
}

func (s *Server) sample(ctx context.Context, r *http.Request) (api.RecordList, error) {
	limit, err := limitOf(r, maxSample)
	if err != nil {
		return api.RecordList{}, err
	}
	records, err := s.engine.Sample(ctx, r.PathValue("name"), r.PathValue("topic"), limit)
	return api.RecordList{Records: list(records)}, err
}

func (s *Server) tables(ctx context.Context, r *http.Request) (api.TableList, error) {
	tables, err := s.engine.Tables(ctx, r.PathValue("name"))
	return api.TableList{Tables: list(tables)}, err
}

// health is the reply to a probe that passes.
type health struct {
	OK bool `json:"ok"`
}

func alive(context.Context, *http.Request) (health, error) { return health{OK: true}, nil }

// ready ignores the pipelines' states: a server that is taken out of service for
// one failed pipeline could not be told to mend it.
func (s *Server) ready(ctx context.Context, _ *http.Request) (health, error) {
	if s.stopping.Err() != nil {
		return health{}, errStopping
	} else if !s.hasJoined() {
		return health{}, errJoining
	}
	if _, err := s.engine.Pipelines(ctx); err != nil {
		// The reason is not for a client with no token.
		s.log.Warn("not ready", "error", err.Error())
		return health{}, api.Errorf(api.Unavailable, "the engine does not answer")
	}
	return health{OK: true}, nil
}

// archive is a body that is no JSON and no text.
type archive []byte

func (s *Server) backupEndpoint() endpoint {
	return endpoint{
		gives: map[string]reflect.Type{api.BackupType: reflect.TypeFor[archive]()},
		serve: func(w http.ResponseWriter, r *http.Request) error {
			ctx, cancel := context.WithCancelCause(r.Context())
			defer cancel(nil)
			defer context.AfterFunc(s.stopping, func() { cancel(errStopping) })()
			reply := &stream{server: s, w: w, control: http.NewResponseController(w), mediaType: api.BackupType, client: r.RemoteAddr}
			if err := reply.setDeadline(time.Time{}); err != nil {
				return err
			}
			switch err := explain(ctx, s.engine.Backup(ctx, reply)); {
			case err == nil:
				s.log.Info("a backup was taken", "client", r.RemoteAddr)
			case !reply.started:
				return err
			default:
				// Only a broken connection tells curl that what it has is not all.
				s.log.Warn("a backup was cut short", "client", r.RemoteAddr, "error", err.Error())
				panic(http.ErrAbortHandler)
			}
			return nil
		},
	}
}

func (s *stream) Write(p []byte) (int, error) {
	if err := s.write(p); err != nil {
		return 0, err
	}
	return len(p), nil
}
