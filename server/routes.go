package server

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"braid/api"
	"braid/server/console"
)

const jsonType = "application/json"

// route is one operation. The router and the OpenAPI document are both made from these.
type route struct {
	method, path string
	id, summary  string
	parameters   []parameter
	// public routes need no token.
	public bool
	endpoint
}

// endpoint is a handler and a description of its bodies.
type endpoint struct {
	// serve has written nothing if it returns an error.
	serve func(http.ResponseWriter, *http.Request) error
	// takes is the media type of the request's body, if it has one, and body what it holds.
	takes string
	body  reflect.Type
	// gives maps each media type of a successful reply to what it holds.
	gives map[string]reflect.Type
}

// parameter is one that a URL's query may have.
type parameter struct {
	name, description string
	schema            object
}

const defaultLimit, maxDeadLetters, maxSample = 20, 1000, 100

func limitUpTo(most int) []parameter {
	return []parameter{{"limit", "The most to return.", object{"type": "integer", "minimum": 1, "maximum": most, "default": defaultLimit}}}
}

func (s *Server) routes() []route {
	const get, post, pipeline, connection = http.MethodGet, http.MethodPost, "/v1/pipelines/{name}", "/v1/connections/{name}"
	return []route{
		{
			method: post, path: "/v1/sql", id: "execute", endpoint: s.sqlEndpoint(), parameters: sqlParameters,
			summary: "Check a script, apply it entirely or not at all, and stream its results as a JSON object a line",
		},
		{
			method: post, path: "/v1/plan", id: "planProject", endpoint: projectEndpoint(s, s.plan),
			summary: "What applying a project would do",
		},
		{
			method: post, path: "/v1/apply", id: "applyProject", endpoint: projectEndpoint(s, s.apply),
			summary: "Carry out a project's plan entirely or not at all, if it still holds",
		},
		{
			method: get, path: "/v1/pipelines", id: "listPipelines", endpoint: answer(s, s.pipelines),
			summary: "The status of every pipeline, without sql, plan and graph",
		},
		{
			method: get, path: pipeline, id: "getPipeline", endpoint: answer(s, s.pipeline),
			summary: "A pipeline's status, SQL, plan and graph",
		},
		{
			method: http.MethodDelete, path: pipeline, id: "dropPipeline", endpoint: answer(s, s.drop),
			parameters: []parameter{{"force", "Give up the rows that the target has not taken.", object{"type": "boolean", "default": false}}},
			summary:    "Deliver a pipeline's outbox, and drop the pipeline and its state",
		},
		{
			method: post, path: pipeline + "/pause", id: "pausePipeline", endpoint: answer(s, s.control(api.Pause)),
			summary: "Pause a pipeline until it is resumed",
		},
		{
			method: post, path: pipeline + "/resume", id: "resumePipeline", endpoint: answer(s, s.control(api.Resume)),
			summary: "Start a paused or failed pipeline",
		},
		{
			method: get, path: pipeline + "/dead-letters", id: "listDeadLetters", endpoint: answer(s, s.deadLetters),
			parameters: append(limitUpTo(maxDeadLetters),
				parameter{"reason", "Only the letters of the group that has this reason.", object{"type": "string"}},
				parameter{"before", "The last page's next, for the page after it.", object{"type": "string"}}),
			summary: "A page of a pipeline's dead letters, the newest first",
		},
		{
			method: get, path: pipeline + "/dead-letters/groups", id: "groupDeadLetters", endpoint: answer(s, s.deadLetterGroups),
			summary: "The number of a pipeline's dead letters for each kind of reason",
		},
		{
			method: get, path: pipeline + "/history", id: "getHistory", endpoint: answer(s, s.pipelineHistory),
			summary: "A pipeline's totals every 2 seconds, for the last 10 minutes",
		},
		{
			method: get, path: "/v1/catalog", id: "getCatalog", endpoint: answer(s, s.catalog),
			summary: "The connections, streams, tables, views and pipelines",
		},
		{
			method: get, path: connection + "/topics", id: "listTopics", endpoint: s.asQuery(answer(s, s.topics)),
			summary: "The topics of a Kafka connection",
		},
		{
			method: get, path: connection + "/topics/{topic}/sample", id: "sampleTopic", endpoint: s.asQuery(answer(s, s.sample)), parameters: limitUpTo(maxSample),
			summary: "A few recent records of a topic",
		},
		{
			method: get, path: connection + "/tables", id: "listTables", endpoint: s.asQuery(answer(s, s.tables)),
			summary: "The tables of a ClickHouse connection",
		},
		{
			method: get, path: "/v1/backup", id: "getBackup", endpoint: s.backupEndpoint(),
			summary: "The state folder as of one moment, as an archive for braid state restore",
		},
		{
			method: get, path: "/healthz", id: "getHealth", endpoint: answer(s, alive), public: true,
			summary: "Whether the process answers",
		},
		{
			method: get, path: "/readyz", id: "getReadiness", endpoint: answer(s, s.ready), public: true,
			summary: "Whether the engine takes requests, whatever state its pipelines are in",
		},
		{
			method: get, path: "/metrics", id: "getMetrics", endpoint: s.metricsEndpoint(),
			summary: "Metrics for Prometheus",
		},
		{
			method: get, path: "/openapi.json", id: "getOpenAPI", endpoint: answer(s, s.openAPI),
			summary: "This document",
		},
	}
}

func (s *Server) newMux() *http.ServeMux {
	mux, methods := http.NewServeMux(), map[string][]string{}
	for _, route := range s.routes() {
		mux.Handle(route.method+" "+route.path, s.handler(route))
		methods[route.path] = append(methods[route.path], route.method)
	}
	pages := console.Handler()
	mux.Handle("GET /{$}", pages)
	mux.Handle("GET /assets/", pages)

	// The router's own refusals would be plain text.
	for path, allowed := range methods {
		mux.Handle(path, s.guarded(func(w http.ResponseWriter, _ *http.Request) error {
			w.Header().Set("Allow", strings.Join(allowed, ", "))
			return refuse(http.StatusMethodNotAllowed, api.Invalid, path+" takes "+strings.Join(allowed, " or "), "")
		}, false))
	}
	mux.Handle("/", s.guarded(func(http.ResponseWriter, *http.Request) error {
		return &api.Error{Kind: api.NotFound, Message: "there is no such route", Hint: "/openapi.json lists the routes"}
	}, false))
	return mux
}

func (s *Server) handler(route route) http.Handler {
	return s.guarded(func(w http.ResponseWriter, r *http.Request) error {
		if err := checkParameters(r.URL.RawQuery, route.parameters); err != nil {
			return err
		}
		return route.serve(w, r)
	}, route.public)
}

func (s *Server) guarded(serve func(http.ResponseWriter, *http.Request) error, public bool) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var err error
		if !public {
			err = s.checkToken(r)
			if err == nil {
				err = s.checkRate()
			}
		}
		if err == nil && !public {
			err = s.awaitJoin(r.Context())
		}
		if err == nil {
			err = serve(w, r)
		}
		if err != nil {
			s.fail(w, err)
		}
	}
}

// checkParameters refuses what would be ignored: a misspelt preview would apply a script.
func checkParameters(rawQuery string, known []parameter) error {
	query, err := url.ParseQuery(rawQuery)
	if err != nil {
		return api.Errorf(api.Invalid, "the URL's query is malformed: %v", err)
	}
	var names []string
	for _, p := range known {
		names = append(names, p.name)
	}
	for _, name := range slices.Sorted(maps.Keys(query)) {
		if !slices.Contains(names, name) {
			hint := "this route takes none"
			if len(names) > 0 {
				hint = "this route takes " + strings.Join(names, " and ")
			}
			return &api.Error{Kind: api.Invalid, Message: fmt.Sprintf("unknown parameter %q", name), Hint: hint}
		}
		if len(query[name]) > 1 {
			return api.Errorf(api.Invalid, "the parameter %s is given more than once", name)
		}
	}
	return nil
}

// answer makes an endpoint that replies with one JSON value, within the time limit.
func answer[Reply any](s *Server, ask func(context.Context, *http.Request) (Reply, error)) endpoint {
	return endpoint{
		gives: map[string]reflect.Type{jsonType: reflect.TypeFor[Reply]()},
		serve: func(w http.ResponseWriter, r *http.Request) error {
			ctx, cancel := s.withRequestTimeout(r.Context())
			defer cancel()
			reply, err := ask(ctx, r)
			if err == nil {
				writeJSON(w, http.StatusOK, reply)
			}
			return explain(ctx, err)
		},
	}
}

// asQuery counts an endpoint that opens connections against the limit on queries.
func (s *Server) asQuery(e endpoint) endpoint {
	serve := e.serve
	e.serve = func(w http.ResponseWriter, r *http.Request) error {
		ctx, done, err := s.admitQuery(r.Context())
		if err != nil {
			return err
		}
		defer done()
		return serve(w, r.WithContext(ctx))
	}
	return e
}

func limitOf(r *http.Request, most int) (int, error) {
	query := r.URL.Query()
	if !query.Has("limit") {
		return defaultLimit, nil
	}
	limit, err := strconv.Atoi(query.Get("limit"))
	if err != nil || limit < 1 || limit > most {
		return 0, api.Errorf(api.Invalid, "limit must be a whole number from 1 to %d", most)
	}
	return limit, nil
}
