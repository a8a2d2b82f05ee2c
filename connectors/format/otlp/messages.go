package otlp

import (
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"

	"braid/connectors/format"
	"braid/connectors/format/protobuf"
)

// kind is a field's type, as far as reading it in either encoding needs.
type kind uint8

const (
	unknown kind = iota
	text
	binary
	traceID
	spanID
	nested
	repeated // of messages
	boolean
	integer
	enum
	fixed32
	fixed64
	double
)

var wireTypes = [...]protowire.Type{
	text: protowire.BytesType, binary: protowire.BytesType, traceID: protowire.BytesType, spanID: protowire.BytesType,
	nested: protowire.BytesType, repeated: protowire.BytesType,
	boolean: protowire.VarintType, integer: protowire.VarintType, enum: protowire.VarintType,
	fixed32: protowire.Fixed32Type, fixed64: protowire.Fixed64Type, double: protowire.Fixed64Type,
}

// field has its name in JSON.
type field struct {
	name string
	kind kind
	of   *message
	// symbols are an enum's names, by number.
	symbols []string
}

// message has the fields of one of the protocol's messages, by number.
type message []field

// The numbers of the fields that more than a column's definition needs.
const (
	logTime, logObservedTime                            = 1, 11
	spanKind, spanStart, spanEnd, spanStatus, spanFlags = 6, 7, 8, 15, 16
	lastNumber                                          = spanFlags
)

// These have a bit for each field that holds a metric's points, and for each that no metric has as a span does.
const (
	metricData   = 1<<5 | 1<<7 | 1<<9 | 1<<10 | 1<<11
	spanEvidence = 1<<spanKind | 1<<spanStart | 1<<spanEnd | 1<<spanStatus | 1<<spanFlags
)

// A value can hold values, so init fills this in.
var anyValueMessage = new(message)

func init() {
	*anyValueMessage = message{
		1: {name: "stringValue", kind: text}, 2: {name: "boolValue", kind: boolean},
		3: {name: "intValue", kind: integer}, 4: {name: "doubleValue", kind: double},
		5: {name: "arrayValue", kind: nested, of: arrayMessage}, 6: {name: "kvlistValue", kind: nested, of: kvlistMessage},
		7: {name: "bytesValue", kind: binary},
	}
}

var (
	keyValueMessage = &message{1: {name: "key", kind: text}, 2: {name: "value", kind: nested, of: anyValueMessage}}
	arrayMessage    = &message{1: {name: "values", kind: repeated, of: anyValueMessage}}
	kvlistMessage   = &message{1: {name: "values", kind: repeated, of: keyValueMessage}}
	attributesField = field{name: "attributes", kind: repeated, of: keyValueMessage}

	resourceMessage = &message{1: attributesField}
	scopeMessage    = &message{1: {name: "name", kind: text}, 2: {name: "version", kind: text}, 3: attributesField}

	logMessage = &message{
		logTime: {name: "timeUnixNano", kind: fixed64}, 2: {name: "severityNumber", kind: enum, symbols: severities()},
		3: {name: "severityText", kind: text}, 5: {name: "body", kind: nested, of: anyValueMessage}, 6: attributesField,
		7: {name: "droppedAttributesCount", kind: integer}, 8: {name: "flags", kind: fixed32},
		9: {name: "traceId", kind: traceID}, 10: {name: "spanId", kind: spanID},
		logObservedTime: {name: "observedTimeUnixNano", kind: fixed64}, 12: {name: "eventName", kind: text},
	}
	spanMessage = &message{
		1: {name: "traceId", kind: traceID}, 2: {name: "spanId", kind: spanID}, 3: {name: "traceState", kind: text},
		4: {name: "parentSpanId", kind: spanID}, 5: {name: "name", kind: text},
		spanKind: {name: "kind", kind: enum, symbols: []string{
			"SPAN_KIND_UNSPECIFIED", "SPAN_KIND_INTERNAL", "SPAN_KIND_SERVER", "SPAN_KIND_CLIENT", "SPAN_KIND_PRODUCER", "SPAN_KIND_CONSUMER",
		}},
		spanStart: {name: "startTimeUnixNano", kind: fixed64}, spanEnd: {name: "endTimeUnixNano", kind: fixed64}, 9: attributesField,
		11: {name: "events", kind: repeated, of: eventMessage}, 13: {name: "links", kind: repeated, of: linkMessage},
		spanStatus: {name: "status", kind: nested, of: statusMessage}, spanFlags: {name: "flags", kind: fixed32},
	}
	eventMessage = &message{1: {name: "timeUnixNano", kind: fixed64}, 2: {name: "name", kind: text}, 3: attributesField}
	linkMessage  = &message{
		1: {name: "traceId", kind: traceID}, 2: {name: "spanId", kind: spanID}, 3: {name: "traceState", kind: text}, 4: attributesField,
	}
	statusMessage = &message{
		2: {name: "message", kind: text},
		3: {name: "code", kind: enum, symbols: []string{"STATUS_CODE_UNSET", "STATUS_CODE_OK", "STATUS_CODE_ERROR"}},
	}
	metricMessage = &message{
		1: {name: "name", kind: text}, 2: {name: "description", kind: text}, 3: {name: "unit", kind: text},
		5: {name: "gauge", kind: nested}, 7: {name: "sum", kind: nested}, 9: {name: "histogram", kind: nested},
		10: {name: "exponentialHistogram", kind: nested}, 11: {name: "summary", kind: nested},
	}

	// In Protobuf, the signals' messages are alike down to the items.
	logsMessage   = exportOf("resourceLogs", "scopeLogs", "logRecords", logMessage)
	tracesMessage = exportOf("resourceSpans", "scopeSpans", "spans", spanMessage)
	exportMessage = exportOf("resources", "scopes", "items", nil)
)

func (s Signal) item() *message {
	if s == Traces {
		return spanMessage
	}
	return logMessage
}

func exportOf(resources, scopes, items string, item *message) *message {
	schemaURL := field{name: "schemaUrl", kind: text}
	scopeGroup := &message{1: {name: "scope", kind: nested, of: scopeMessage}, 2: {name: items, kind: repeated, of: item}, 3: schemaURL}
	resourceGroup := &message{1: {name: "resource", kind: nested, of: resourceMessage}, 2: {name: scopes, kind: repeated, of: scopeGroup}, 3: schemaURL}
	return &message{1: {name: resources, kind: repeated, of: resourceGroup}}
}

func severities() []string {
	names := []string{"SEVERITY_NUMBER_UNSPECIFIED"}
	for _, level := range []string{"TRACE", "DEBUG", "INFO", "WARN", "ERROR", "FATAL"} {
		for _, step := range []string{"", "2", "3", "4"} {
			names = append(names, "SEVERITY_NUMBER_"+level+step)
		}
	}
	return names
}

var errWireType = errors.New("it was written as another type")

// value is one appearance of a field in Protobuf.
type value struct {
	bytes  []byte
	number uint64
}

// next reads the first field in data, and checks it if m has it.
func (m *message) next(data []byte) (number int, v value, rest []byte, _ error) {
	tagged, wire, word, content, size := protobuf.NextField(data)
	number, v.number, v.bytes = int(tagged), word, content
	switch {
	case tagged == 0:
		return 0, v, nil, protowire.ParseError(size)
	case wire > protowire.BytesType && wire != protowire.Fixed32Type: // OTLP has no groups.
		return 0, value{}, nil, errWireType
	case size < 0:
		return 0, v, nil, format.ErrTruncated
	case number >= len(*m) || (*m)[number].kind == unknown:
		return number, v, data[size:], nil
	}
	switch f, n := &(*m)[number], len(v.bytes); {
	case wire != wireTypes[f.kind]:
		return 0, v, nil, format.InField(f.name, errWireType)
	case n != 0 && (f.kind == traceID && n != 16 || f.kind == spanID && n != 8):
		return 0, v, nil, format.InField(f.name, fmt.Errorf("it has %d bytes, but a trace's id has 16 and a span's 8", n))
	}
	return number, v, data[size:], nil
}

// parsed is a message in Protobuf that has been checked, but for the messages in it.
type parsed struct {
	message *message
	data    []byte
	// last has each field's last value, by number, and present a bit for each that has one.
	last    [lastNumber + 1]value
	present uint32
	// element is room for a message of one of its lists.
	element *parsed
}

func (p *parsed) parse(m *message, data []byte) error {
	*p = parsed{message: m, data: data, element: p.element}
	for len(data) > 0 {
		number, v, rest, err := m.next(data)
		if err != nil {
			return err
		} else if number <= lastNumber {
			p.last[number], p.present = v, p.present|1<<number
		}
		data = rest
	}
	return nil
}

// each visits the messages of a repeated field in data, which is an m.
func (m *message) each(data []byte, number int, visit func(element []byte) error) error {
	for len(data) > 0 {
		found, v, rest, err := m.next(data)
		if err == nil && found == number {
			err = visit(v.bytes)
		}
		if err != nil {
			return err
		}
		data = rest
	}
	return nil
}
