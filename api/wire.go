package api

import (
	"encoding/json"
	"time"
)

// The media types of a script's reply.
const (
	// LinesType is the default: a line for each change, or else for each row.
	LinesType = "application/x-ndjson"
	// EventsType has an Event on each line.
	EventsType = "application/vnd.braid.events+jsonl"
)

// Event is one call to an Output, or the end of the script. It has one field set.
type Event struct {
	Change *Change         `json:"change,omitempty"`
	Begin  []Column        `json:"begin,omitzero"`
	Switch int             `json:"switch,omitempty"`
	Row    json.RawMessage `json:"row,omitempty"`
	End    bool            `json:"end,omitempty"`
	Text   *string         `json:"text,omitempty"`
	Notice *Notice         `json:"notice,omitempty"`
	Counts *QueryCounts    `json:"counts,omitempty"`

	// A whole reply ends with Error or Done.
	Error *Error `json:"error,omitempty"`
	Done  bool   `json:"done,omitempty"`
}

// PipelineList is the reply to GET /v1/pipelines.
type PipelineList struct {
	Pipelines []Pipeline `json:"pipelines"`
}

// TopicList is the reply to GET /v1/connections/{name}/topics.
type TopicList struct {
	Topics []Topic `json:"topics"`
}

// RecordList is the reply to GET /v1/connections/{name}/topics/{topic}/sample.
type RecordList struct {
	Records []Record `json:"records"`
}

// TableList is the reply to GET /v1/connections/{name}/tables.
type TableList struct {
	Tables []Table `json:"tables"`
}

// History is the reply to GET /v1/pipelines/{name}/history, the oldest sample first.
type History struct {
	Samples []Sample `json:"samples"`
}

// Sample is a pipeline at one moment. Read and Written are running totals, and Latency is zero where there is none.
type Sample struct {
	Time       time.Time `json:"time"`
	Read       int64     `json:"read"`
	Written    int64     `json:"written"`
	Lag        int64     `json:"lag"`
	Latency    float64   `json:"latency_seconds"`
	StateBytes int64     `json:"state_bytes"`
}

// ApplyRequest is the body of POST /v1/apply.
type ApplyRequest struct {
	Project  Project  `json:"project"`
	Approval Approval `json:"approval"`
}
