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

const (
	avroTopic   = "avro_logs"
	logSchemaID = 1 // the id that a new registry gives first
)

func startRegistry() *localregistry.Registry {
	registry := localregistry.Start()
	registry.Register(avroTopic+"-value", localregistry.Schema{Text: logSchema})
	return registry
}

// avroFeed has the logs of logFeed, as a registry's serializer writes them.
func (d dataset) avroFeed() feed {
	f := d.feed(avroTopic, "LOGS", func(i int) (_, _ []byte) { return nil, d.log(i).avro() })
	f.name = avroTopic
	return f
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
