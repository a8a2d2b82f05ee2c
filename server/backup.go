package server

import (
	"context"
	"net/http"
	"reflect"
	"time"

	"braid/api"
)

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
