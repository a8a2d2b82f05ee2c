package main

import (
	"encoding/binary"

	"braid/connectors/format"
	"braid/internal/localregistry"
)

const logSchema = `{"type": "record", "name": "Log", "fields": [
	{"name": "ts", "type": {"type": "long", "logicalType": "timestamp-millis"}},
	{"name": "counter", "type": "long"},
	{"name": "level", "type": "string"},
	{"name": "service", "type": "string"},
	{"name": "trace_id", "type": "string"},
	{"name": "user_id", "type": "long"},
	{"name": "msg", "type": "string"}]}`

// logSchemaID is the id that a new registry gives first.
const logSchemaID = 1

func startRegistry() *localregistry.Registry {
	registry := localregistry.Start()
	registry.Register("avro_logs-value", localregistry.Schema{Text: logSchema})
	return registry
}

// avroFeed has the logs of logFeed, as a registry's serializer writes them.
func (d dataset) avroFeed() feed {
	return feed{name: "avro_logs", source: "LOGS", rows: d.logs, sent: d.logSent,
		record: func(i int) (_, _ []byte) { return nil, d.log(i).avro() }}
}

func (l logRow) avro() []byte {
	record := format.Frame(make([]byte, 0, 128), logSchemaID)
	long := func(n int64) { record = binary.AppendVarint(record, n) }
	text := func(s string) {
		long(int64(len(s)))
		record = append(record, s...)
	}
	long(l.ts.UnixMilli())
	long(int64(l.counter))
	text(l.level)
	text(l.service)
	text(l.traceID)
	long(int64(l.userID))
	text(l.msg)
	return record
}
