package main

import (
	"encoding/binary"

	"google.golang.org/protobuf/encoding/protowire"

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

const logProto = `syntax = "proto3";
import "google/protobuf/timestamp.proto";
message Log {
  google.protobuf.Timestamp ts = 1;
  int64 counter = 2;
  string level = 3;
  string service = 4;
  string trace_id = 5;
  int64 user_id = 6;
  string msg = 7;
}`

const (
	avroTopic     = "avro_logs"
	protobufTopic = "protobuf_logs"
	// A new registry gives these ids.
	logSchemaID, logProtoID = 1, 2
)

func startRegistry() *localregistry.Registry {
	registry := localregistry.Start()
	registry.Register(avroTopic+"-value", localregistry.Schema{Text: logSchema})
	registry.Register(protobufTopic+"-value", localregistry.Schema{Text: logProto, Type: "PROTOBUF"})
	return registry
}

// encodedFeed has the logs of logFeed, as a registry's serializer writes them.
func (d dataset) encodedFeed(topic string, encode func(logRow) []byte) feed {
	f := d.feed(topic, "LOGS", func(i int) (_, _ []byte) { return nil, encode(d.log(i)) })
	f.name = topic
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

func (l logRow) protobuf() []byte {
	number := func(dst []byte, field protowire.Number, n int64) []byte {
		if n == 0 {
			return dst // proto3 leaves a default out
		}
		return protowire.AppendVarint(protowire.AppendTag(dst, field, protowire.VarintType), uint64(n))
	}
	text := func(dst []byte, field protowire.Number, s string) []byte {
		return protowire.AppendString(protowire.AppendTag(dst, field, protowire.BytesType), s)
	}
	const firstMessage = 0
	record := append(format.Frame(make([]byte, 0, 160), logProtoID), firstMessage)
	record = text(record, 1, string(number(number(nil, 1, l.ts.Unix()), 2, int64(l.ts.Nanosecond()))))
	record = number(record, 2, int64(l.counter))
	record = text(record, 3, l.level)
	record = text(record, 4, l.service)
	record = text(record, 5, l.traceID)
	record = number(record, 6, int64(l.userID))
	return text(record, 7, l.msg)
}
