package debezium

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"

	"braid/column"
	"braid/connectors"
	"braid/connectors/format/json"
)

// The members of an envelope, of its wrapper, and of the other records that Debezium writes.
const (
	atOp = iota
	atBefore
	atAfter
	atSource
	atSourceTime
	atTime
	atSchema
	atPayload
	atStatus
	atID
	atDatabase
	atDDL
	atTableChanges
)

var envelopePaths = [...]string{
	atOp: "$.op", atBefore: "$.before", atAfter: "$.after", atSource: "$.source", atSourceTime: "$.source.ts_ms", atTime: "$.ts_ms",
	atSchema: "$.schema", atPayload: "$.payload",
	atStatus: "$.status", atID: "$.id", atDatabase: "$.databaseName", atDDL: "$.ddl", atTableChanges: "$.tableChanges",
}

const (
	opDelete   = 'd'
	opTruncate = 't'
)

// maxSchemas bounds the caches. A topic has a schema for each table and ALTER TABLE.
const maxSchemas = 256

var (
	errNoEnvelope = errors.New(`not a Debezium change event: it has no "op"; ` +
		`if the records are plain rows, as they are after the ExtractNewRecordState transform, remove envelope = 'debezium'`)
	errNoBefore = errors.New(`the delete has no row in "before"; make the database log the keys of deleted rows (in PostgreSQL, with a primary key or REPLICA IDENTITY)`)
	errNoAfter  = errors.New(`the change has no row in "after"; make the connector send whole rows`)
)

// event is what a record says. Its row is nil if it changes none, and goes stale at
// the next read.
type event struct {
	op     byte
	row    []byte
	schema *schema
	time   int64
}

// envelope takes records apart.
type envelope struct {
	members *json.Decoder
	schemas map[string]*schema
	// opening is the text before the payload in the last wrapper, and last its schema.
	// That is most of a record, and comparing it is far cheaper than scanning it.
	opening []byte
	last    *schema
	// document holds a row that came as a string.
	document []byte
}

func newEnvelope() *envelope {
	var fields []column.Field
	for _, path := range envelopePaths {
		fields = append(fields, column.Field{Name: path, Path: path, Type: column.Of(column.JSON)})
	}
	return &envelope{members: json.NewDecoder(fields), schemas: map[string]*schema{}}
}

func (e *envelope) read(record []byte) (event, error) {
	if isAbsent(bytes.TrimSpace(record)) {
		return event{}, nil
	}
	payload, s, err := e.unwrap(record)
	switch {
	case err != nil || isAbsent(payload):
		return event{}, err
	case !isObject(payload):
		return event{}, errNoEnvelope
	}
	ev := event{time: e.time()}
	switch op := e.members.Value(atOp); string(op) {
	case `"r"`, `"c"`, `"u"`:
		ev.op, ev.schema = op[1], s.member("after")
		ev.row, err = e.row(atAfter, errNoAfter)
	case `"d"`:
		ev.op, ev.schema = opDelete, s.member("before")
		ev.row, err = e.row(atBefore, errNoBefore)
	case `"t"`:
		ev.op = opTruncate
	case `"m"`:
	case "":
		if !e.isTransaction() && !e.isSchemaChange() && !isHeartbeat(payload) {
			err = errNoEnvelope
		}
	default:
		err = fmt.Errorf(`not a Debezium change event: its "op" is %s, not r, c, u, d, t or m; for other records, remove envelope = 'debezium'`,
			column.Quote(bytes.Trim(op, `"`)))
	}
	return ev, err
}

// unwrap returns a wrapper's payload and schema, or else the record and nil. If that
// is an object, its members have been located.
func (e *envelope) unwrap(record []byte) (payload []byte, s *schema, err error) {
	if rest, ok := bytes.CutPrefix(record, e.opening); ok && len(e.opening) > 0 {
		if payload, ok = bytes.CutSuffix(rest, []byte("}")); ok && isObject(payload) && e.members.Locate(payload) == nil {
			return payload, e.last, nil
		}
	}
	if err := e.members.Locate(record); err != nil {
		return nil, nil, err
	}
	described, payload := e.members.Value(atSchema), e.members.Value(atPayload)
	if len(payload) == 0 || !isObject(described) && string(described) != "null" {
		return record[bytes.IndexByte(record, '{'):], nil, nil
	}
	if s, err = e.schema(described); err != nil || !isObject(payload) {
		return payload, s, err
	}
	// The opening is of use only if nothing but a brace follows the payload.
	if start := len(record) - len(payload) - 1; start > 0 && &record[start] == &payload[0] {
		e.opening, e.last = append(e.opening[:0], record[:start]...), s
	}
	return payload, s, e.members.Locate(payload)
}

func (e *envelope) schema(text []byte) (*schema, error) {
	if s, ok := e.schemas[string(text)]; ok {
		return s, nil
	}
	s, err := parseSchema(text)
	if err != nil {
		return nil, err
	}
	if len(e.schemas) == maxSchemas {
		clear(e.schemas)
	}
	e.schemas[string(text)] = s
	return s, nil
}

// row returns an object, which the connector for MongoDB puts inside a string.
func (e *envelope) row(member int, errNone error) ([]byte, error) {
	row := e.members.Value(member)
	if isString(row) {
		var err error
		if e.document, err = column.Unquote(e.document[:0], row); err != nil {
			return nil, fmt.Errorf("cannot read the row %s: %w", column.Quote(row), err)
		}
		row = e.document
	}
	if !isObject(row) {
		return nil, errNone
	}
	return row, nil
}

func (e *envelope) time() int64 {
	for _, member := range [...]int{atSourceTime, atTime} {
		if raw := e.members.Value(member); isNumber(raw) {
			if millis, err := strconv.ParseInt(string(raw), 10, 64); err == nil {
				return millis
			}
		}
	}
	return connectors.NoTime
}

func (e *envelope) has(member int) bool { return len(e.members.Value(member)) > 0 }

func (e *envelope) isTransaction() bool {
	status := e.members.Value(atStatus)
	return (string(status) == `"BEGIN"` || string(status) == `"END"`) && isString(e.members.Value(atID))
}

func (e *envelope) isSchemaChange() bool {
	return (e.has(atDDL) || e.has(atTableChanges)) && (e.has(atSource) || e.has(atDatabase))
}

// isHeartbeat reports whether an object has a time and nothing else.
func isHeartbeat(object []byte) (timed bool) {
	for name := range column.Members(object) {
		if string(name) != `"ts_ms"` && string(name) != `"ts_us"` && string(name) != `"ts_ns"` {
			return false
		}
		timed = true
	}
	return timed
}

func isAbsent(raw []byte) bool { return len(raw) == 0 || string(raw) == "null" }
func isObject(raw []byte) bool { return len(raw) > 0 && raw[0] == '{' }
func isArray(raw []byte) bool  { return len(raw) > 0 && raw[0] == '[' }
func isString(raw []byte) bool { return len(raw) > 0 && raw[0] == '"' }
func isNumber(raw []byte) bool { return len(raw) > 0 && (raw[0] == '-' || raw[0]-'0' <= 9) }
