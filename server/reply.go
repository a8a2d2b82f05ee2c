package server

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"

	"braid/api"
)

var statusOfKind = map[api.ErrorKind]int{
	api.Invalid:     http.StatusBadRequest,
	api.Denied:      http.StatusForbidden,
	api.NotFound:    http.StatusNotFound,
	api.Conflict:    http.StatusConflict,
	api.Unavailable: http.StatusServiceUnavailable,
}

// refusal is an error whose kind alone does not give its status.
type refusal struct {
	status int
	body   *api.Error
}

func refuse(status int, kind api.ErrorKind, message, hint string) error {
	return refusal{status, &api.Error{Kind: kind, Message: message, Hint: hint}}
}

func (r refusal) Error() string { return r.body.Error() }

// describe gives any error as a client is to see it.
func describe(err error) (status int, body *api.Error) {
	if refused, ok := errors.AsType[refusal](err); ok {
		return refused.status, refused.body
	}
	if known, ok := errors.AsType[*api.Error](err); ok {
		return cmp.Or(statusOfKind[known.Kind], http.StatusInternalServerError), known
	}
	return http.StatusInternalServerError, api.Errorf(api.Failure, "%v", err)
}

// errClientLeft is seen only in the log, under the status that nginx made usual for it.
var errClientLeft = refuse(499, api.Unavailable, "the client left", "")

// whyEnded returns the reason that ctx has ended, or nil.
func whyEnded(ctx context.Context) error {
	cause := context.Cause(ctx)
	if errors.Is(cause, context.Canceled) {
		return errClientLeft
	}
	return cause
}

// explain replaces an error that says no more than that ctx has ended with the reason.
func explain(ctx context.Context, err error) error {
	if _, known := errors.AsType[*api.Error](err); err == nil || known && ctx.Err() == nil {
		return err
	}
	return cmp.Or(whyEnded(ctx), err)
}

func (s *Server) fail(w http.ResponseWriter, err error) {
	status, body := describe(err)
	switch status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", `Bearer realm="braid"`)
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "5")
	}
	s.logFailure(status, body)
	writeJSON(w, status, body)
}

func writeJSON(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", jsonType)
	w.WriteHeader(status)
	_ = newEncoder(w).Encode(body) // The client has left, and there is nobody to tell.
}

// newEncoder leaves < and > readable, since no reply can be taken for HTML.
func newEncoder(w io.Writer) *json.Encoder {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder
}

// list makes an empty list [] in JSON, and not null.
func list[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}
