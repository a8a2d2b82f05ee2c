package server

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"braid/api"
)

// LogNotices returns a function for an engine to send its notices to.
func LogNotices(logger *slog.Logger) func(api.Notice) {
	return func(notice api.Notice) {
		level, attributes := slog.LevelInfo, []slog.Attr(nil)
		if notice.Warning {
			level = slog.LevelWarn
		}
		if notice.Pipeline != "" {
			attributes = append(attributes, slog.String("pipeline", notice.Pipeline))
		}
		logger.LogAttrs(context.Background(), level, notice.Text, attributes...)
	}
}

func (s *Server) logChange(change api.Change) {
	if change.Result != "unchanged" && change.Result != "absent" {
		s.log.Info("changed", "kind", change.Kind, "name", change.Name, "result", change.Result)
	}
}

// logFailure leaves out an error that is the client's own or has a place, as it may quote SQL.
func (s *Server) logFailure(status int, failure *api.Error) {
	if status >= http.StatusInternalServerError && failure.Line == 0 && failure != errStopping {
		s.log.Warn("request failed", "error", failure.Message)
	}
}

// logRequest leaves out the reads that succeed, since scrapers, probes and the
// console would fill the log with them.
func (s *Server) logRequest(r *http.Request, status int, took time.Duration) {
	if reads := r.Method == http.MethodGet || r.Method == http.MethodHead; !reads || status >= http.StatusBadRequest {
		s.log.Info("request", "method", r.Method, "path", r.URL.Path, "status", status,
			"seconds", float64(took.Milliseconds())/1000, "client", r.RemoteAddr)
	}
}

// recordedReply remembers a reply's status.
type recordedReply struct {
	http.ResponseWriter
	status int
}

func (r *recordedReply) WriteHeader(status int) {
	r.status = status
	r.ResponseWriter.WriteHeader(status)
}

// Unwrap is for http.ResponseController.
func (r *recordedReply) Unwrap() http.ResponseWriter { return r.ResponseWriter }
