package registry

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"braid/connectors"
	"braid/connectors/format"
	"braid/connectors/format/direct"
)

var titles = map[string]string{"avro": "Avro", "protobuf": "Protobuf", "json": "JSON"}

// NewTranscoder returns a transcoder of records of the format "avro", "protobuf" or
// "json". JSON needs no client: it loses its framing if it has one, and is not copied.
// Once ctx has ended, a record whose schema is not yet known gives a retryable error.
func NewTranscoder(ctx context.Context, client *Client, name string) format.Framed {
	return newTranscoder(ctx, client, name)
}

func newTranscoder(ctx context.Context, client *Client, name string) *transcoder {
	return &transcoder{ctx: ctx, client: client, format: name, writers: map[format.SchemaID]writer{}, programs: map[format.SchemaID]direct.Reader{}}
}

type transcoder struct {
	ctx     context.Context
	client  *Client
	format  string
	writers map[format.SchemaID]writer // by schema id, so that a record takes no lock
	// last is the writer of lastID, which the next record is likely to have too.
	last   writer
	lastID format.SchemaID
	// watch may be nil.
	watch *watch
	// programs has nil for a schema that only the general way reads. program is for records that begin with framing.
	programs map[format.SchemaID]direct.Reader
	program  direct.Reader
	framing  []byte
}

// writer is a schema, and this goroutine's means of reading its records.
type writer struct {
	*schema
	messages format.Transcoder // for Protobuf
}

func (t *transcoder) AppendJSON(dst, record []byte) ([]byte, error) {
	id, body, framed := format.Unframe(record)
	if framed && t.watch != nil && id != t.watch.last {
		if err := t.report(id, record); err != nil {
			return nil, err
		}
	}
	switch {
	case len(record) == 0:
		return dst, nil
	case t.format == "json" && !framed:
		return passOn(dst, record), nil
	case t.format == "json":
		return t.framedJSON(dst, id, record, body)
	case !framed:
		return nil, t.unframed(record)
	}
	w, err := t.writer(id)
	if err != nil {
		return nil, err
	}
	if w.format != t.format {
		return nil, t.otherFormat(id, w)
	}
	return w.appendJSON(dst, id, record, body)
}

// Read implements direct.Reader.
func (t *transcoder) Read(record []byte, row *direct.Row) bool {
	n := len(t.framing)
	if n == 0 || len(record) < n || string(record[:n]) != string(t.framing) {
		if !t.chooseProgram(record, row) {
			return false
		}
		n = len(t.framing)
	}
	if t.format == "avro" {
		record = record[n:]
	}
	return t.program != nil && t.program.Read(record, row)
}

// chooseProgram reports false for a schema that AppendJSON has yet to fetch, or to report to the watch.
func (t *transcoder) chooseProgram(record []byte, row *direct.Row) bool {
	id, body, framed := format.Unframe(record)
	program, known := t.programs[id]
	if !known || !framed {
		w, fetched := t.writers[id]
		switch {
		case !framed || !fetched || w.format != t.format || t.watch != nil && !t.watch.reported[id]:
			return false
		case w.avro != nil:
			program = w.avro.NewProgram(row)
		default:
			program, _ = w.messages.(direct.Reader)
		}
		t.programs[id] = program
	}
	t.program, t.framing = program, append(t.framing[:0], record[:len(record)-len(body)]...)
	return true
}

// PassesJSON implements format.Framed.
func (t *transcoder) PassesJSON() bool { return t.format == "json" }

// AppendKeyJSON implements format.Framed.
func (t *transcoder) AppendKeyJSON(dst, key []byte) ([]byte, error) {
	id, body, _ := format.Unframe(key)
	if t.format == "json" && len(body) > 1 && (body[0] == '{' || body[0] == '"') && json.Valid(body) {
		return passOn(dst, body), nil
	}
	// Only its schema can tell the JSON number 2 from Avro's 25, which is the same byte.
	w, err := t.writer(id)
	if err != nil {
		return nil, err
	}
	return w.appendJSON(dst, id, key, body)
}

func (t *transcoder) writer(id format.SchemaID) (writer, error) {
	if t.last.schema != nil && id == t.lastID {
		return t.last, nil
	}
	if w, ok := t.writers[id]; ok {
		t.last, t.lastID = w, id
		return w, nil
	}
	if t.client == nil {
		err := fmt.Errorf("reading what schema %s wrote needs a schema registry; give its URL", id)
		if t.format != "json" {
			err = connectors.Misconfigured(err)
		}
		return writer{}, err
	}
	s, err := t.client.schema(t.ctx, id)
	if err != nil {
		return writer{}, err
	}
	w := writer{schema: s}
	if s.protobuf != nil {
		w.messages = s.protobuf.NewTranscoder()
	}
	t.writers[id] = w
	return w, nil
}

func (w writer) appendJSON(dst []byte, id format.SchemaID, record, body []byte) (_ []byte, err error) {
	switch {
	case w.avro != nil:
		dst, err = w.avro.AppendJSON(dst, body)
	case w.messages != nil:
		dst, err = w.messages.AppendJSON(dst, record)
	default:
		dst = passOn(dst, body)
	}
	if err != nil {
		return nil, fmt.Errorf("schema %s: %w", id, err)
	}
	return dst, nil
}

func passOn(dst, text []byte) []byte {
	if len(dst) == 0 {
		return slices.Clip(text)
	}
	return append(dst, text...)
}

// framedJSON asks the registry only to explain a record that is not JSON.
func (t *transcoder) framedJSON(dst []byte, id format.SchemaID, record, body []byte) ([]byte, error) {
	if text := bytes.TrimSpace(body); len(text) > 1 && (text[0] == '{' || text[0] == '[') {
		return passOn(dst, body), nil
	}
	if record[1] == '{' { // UTF-16, which the decoder explains
		return passOn(dst, record), nil
	}
	w, err := t.writer(id)
	switch {
	case err != nil:
		return nil, fmt.Errorf("the record is not JSON, and has the framing of schema %s; it seems to be Avro or Protobuf: use format = 'avro' or 'protobuf' with a schema registry", id)
	case w.format != t.format:
		return nil, t.otherFormat(id, w)
	}
	return passOn(dst, body), nil
}

func (t *transcoder) otherFormat(id format.SchemaID, w writer) error {
	return fmt.Errorf("the record is %s by its schema %s, not %s; use format = '%s'", titles[w.format], id, titles[t.format], w.format)
}

func (t *transcoder) unframed(record []byte) error {
	advice := format.Resemblance(record)
	switch {
	case advice != "":
	case t.format == "protobuf":
		advice = "for bare Protobuf, give the source its .proto file"
	default:
		advice = "write it with a schema registry's serializer"
	}
	return errors.New("the record does not begin with a zero byte and a schema id, as " + titles[t.format] + " from a schema registry does, and has none in a header; " + advice)
}
