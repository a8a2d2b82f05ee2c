package server

import (
	"cmp"
	"errors"
	"io"
	"mime"
	"net/http"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"braid/api"
	"braid/parser"
)

const defaultScriptName = "request.sql"

var sqlParameters = []parameter{
	{"name", "What errors call the script.", object{"type": "string", "default": defaultScriptName}},
	{"preview", "Apply nothing, and run each CREATE PIPELINE as its query.", object{"type": "boolean", "default": false}},
	{"counts", "Add events with a running query's counts.", object{"type": "boolean", "default": false}},
}

func (s *Server) sqlEndpoint() endpoint {
	return endpoint{
		serve: s.execute,
		takes: "application/sql",
		body:  reflect.TypeFor[string](),
		gives: map[string]reflect.Type{api.LinesType: reflect.TypeFor[object](), api.EventsType: reflect.TypeFor[api.Event]()},
	}
}

func (s *Server) execute(w http.ResponseWriter, r *http.Request) error {
	leave, err := s.admitScript(r)
	if err != nil {
		return err
	}
	leave = sync.OnceFunc(leave)
	defer leave()
	script, err := s.readScript(w, r)
	if err != nil {
		return err
	}
	ctx, withTimeout := r.Context(), s.withRequestTimeout
	queries := hasQuery(script)
	if queries {
		var done func()
		ctx, done, err = s.admitQuery(ctx)
		if err != nil {
			return err
		}
		defer done()
		leave() // It may run for ever, and has its place among the queries now.
		withTimeout = s.withQueryTimeout
	}
	ctx, cancel := withTimeout(ctx)
	defer cancel()

	out, err := s.newOutput(w, r)
	if err != nil {
		return err
	}
	err = s.engine.Execute(ctx, script, out)
	if queries {
		// To the engine a query that is stopped has ended well, but its client has only a part.
		err = cmp.Or(err, ctx.Err())
	}
	return out.finish(explain(ctx, err))
}

// readScript takes any media type for SQL, since curl --data-binary calls it a form.
func (s *Server) readScript(w http.ResponseWriter, r *http.Request) (api.Script, error) {
	query := r.URL.Query()
	script := api.Script{Name: cmp.Or(query.Get("name"), defaultScriptName)}
	var err error
	script.Preview, err = flagOf(r, "preview")
	if err != nil {
		return script, err
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, s.config.MaxScriptBytes))
	script.SQL = string(body)
	switch _, tooLong := errors.AsType[*http.MaxBytesError](err); {
	case tooLong:
		return script, refuse(http.StatusRequestEntityTooLarge, api.Invalid,
			"the script is longer than "+humanize.IBytes(uint64(s.config.MaxScriptBytes)), "send it in several requests")
	case errors.Is(err, os.ErrDeadlineExceeded):
		return script, refuse(http.StatusRequestTimeout, api.Invalid, "the script did not arrive within "+s.config.ReadTimeout.String(), "")
	case err != nil:
		return script, api.Errorf(api.Invalid, "the script did not arrive whole: %v", err)
	case script.SQL == "" && !acceptsEvents(r):
		// A program may send an empty file. From a person, this is a mistaken command.
		return script, &api.Error{Kind: api.Invalid, Message: "the request has no SQL", Hint: "send it as the body, as in curl --data-binary @pipeline.sql"}
	}
	return script, nil
}

// flagOf reads a parameter that is false unless it is given.
func flagOf(r *http.Request, name string) (bool, error) {
	query := r.URL.Query()
	set, err := strconv.ParseBool(query.Get(name))
	if err != nil && query.Has(name) {
		return false, api.Errorf(api.Invalid, "%s must be true or false", name)
	}
	return set, nil
}

// hasQuery reports whether a script reads a source, and so may run for ever. Other
// scripts take no place among the queries, so PAUSE and SHOW work on a full server.
// One that does not parse is left for the engine to refuse.
func hasQuery(script api.Script) bool {
	statements, _ := parser.Parse(&parser.File{Name: script.Name, Text: script.SQL})
	return slices.ContainsFunc(statements, func(statement parser.Statement) bool {
		switch statement := statement.(type) {
		case *parser.Query:
			return true
		case *parser.CreatePipeline:
			return script.Preview || statement.Prints()
		case *parser.Explain:
			return statement.Analyze
		case *parser.Command:
			return statement.Verb == parser.Print || statement.Verb == parser.ShowFields
		}
		return false
	})
}

func acceptsEvents(r *http.Request) bool {
	for accepted := range strings.SplitSeq(strings.Join(r.Header.Values("Accept"), ","), ",") {
		if mediaType, _, _ := mime.ParseMediaType(accepted); mediaType == api.EventsType {
			return true
		}
	}
	return false
}

func (s *Server) newOutput(w http.ResponseWriter, r *http.Request) (output, error) {
	stream := &stream{server: s, w: w, control: http.NewResponseController(w), client: r.RemoteAddr}
	var out output = &lineOutput{stream: stream}
	stream.mediaType = api.LinesType
	if acceptsEvents(r) {
		out, stream.mediaType = eventOutput{stream}, api.EventsType
	}
	switch counts, err := flagOf(r, "counts"); {
	case err != nil:
		return nil, err
	case counts && !acceptsEvents(r):
		return nil, &api.Error{Kind: api.Invalid, Message: "counts come only as events", Hint: "send Accept: " + api.EventsType}
	case counts:
		out = countsOutput{eventOutput{stream}}
	}
	return out, stream.setDeadline(time.Time{})
}
