package protobuf

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"

	"braid/connectors/format"
	"braid/connectors/format/direct"
)

// NewTranscoder returns a transcoder of records that are bare or have a registry's
// framing. No message begins with the byte 0 or 1, so the two cannot be confused.
// It is also a direct.Reader.
func (s *Schema) NewTranscoder() format.Transcoder {
	return &transcoder{schema: s, programs: map[*message]*program{}}
}

type transcoder struct {
	schema *Schema
	reader reader
	// programs has nil for a message that only the general way reads. program is that of last,
	// whose record began with framing.
	programs map[*message]*program
	program  *program
	last     *message
	framing  []byte
}

// Read implements direct.Reader.
func (t *transcoder) Read(record []byte, row *direct.Row) bool {
	if len(t.framing) == 0 || !bytes.HasPrefix(record, t.framing) {
		m, body, err := t.schema.messageOf(record)
		if err != nil {
			return false
		}
		if m != t.last {
			if _, known := t.programs[m]; !known {
				t.programs[m] = compileProgram(m, row.Root, row, 1)
			}
			t.last, t.program = m, t.programs[m]
		}
		t.framing = append(t.framing[:0], record[:len(record)-len(body)]...)
	}
	body := record[len(t.framing):]
	t.reader.limit = direct.MaxText(body)
	return t.program != nil && t.program.run(&t.reader, row, body)
}

func (t *transcoder) AppendJSON(dst, record []byte) ([]byte, error) {
	m, body, err := t.schema.messageOf(record)
	if err != nil {
		return nil, err
	}
	dst, err = t.reader.record(dst, m, body)
	if err != nil {
		if like := format.Resemblance(record); like != "" {
			return nil, fmt.Errorf("the record is not a Protobuf %s; %s", m.name, like)
		}
		return nil, fmt.Errorf("cannot read the record as a Protobuf %s: %w", m.name, err)
	}
	return dst, nil
}

var (
	errNoFraming = errors.New("the record does not say which Protobuf message it is")
	errIndexes   = errors.New("the record's framing names no message of the schema; if it is Avro or JSON, change the format")
)

// messageOf takes off a record's framing. After the schema's id, that has a count and
// as many indexes, which lead to the message. No indexes stand for the first.
func (s *Schema) messageOf(record []byte) (m *message, body []byte, err error) {
	_, body, framed := format.Unframe(record)
	if !framed {
		if s.chosen == nil {
			return nil, nil, errNoFraming
		}
		return s.chosen, record, nil
	}
	next := func() int64 {
		n, size := binary.Varint(body)
		if size <= 0 {
			return -1
		}
		body = body[size:]
		return n
	}
	count := next()
	if count < 0 || count > format.MaxDepth {
		return nil, nil, errIndexes
	}
	m = s.top[0]
	for among := s.top; count > 0; count-- {
		switch i := next(); {
		case i < 0:
			return nil, nil, errIndexes
		case i < int64(len(among)):
			m, among = among[i], among[i].nested
		default:
			m, among = nil, nil
		}
	}
	switch {
	case m == nil && s.chosen == nil:
		return nil, nil, errIndexes
	case m == nil: // The user's file holds only a part of the writer's.
		return s.chosen, body, nil
	case s.chosen != nil && m != s.chosen:
		return nil, nil, fmt.Errorf("by its framing the record is a %s, not a %s; use the writer's own .proto file, or its schema registry", m.name, s.chosen.name)
	}
	return m, body, nil
}
