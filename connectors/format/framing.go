package format

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"unicode"
	"unicode/utf8"
)

// Unframe takes Confluent's framing off a record: a zero byte, and the id of the
// writer's schema in four bytes, highest first. Ids start at 1.
func Unframe(record []byte) (id int32, body []byte, ok bool) {
	if len(record) < 5 || record[0] != 0 {
		return 0, nil, false
	}
	id = int32(binary.BigEndian.Uint32(record[1:]))
	return id, record[5:], id > 0
}

// Frame appends the framing that Unframe takes off.
func Frame(dst []byte, id int) []byte {
	return binary.BigEndian.AppendUint32(append(dst, 0), uint32(id))
}

// Resemblance says what a record with no framing seems to be, and what to do about
// it. It returns "" for bytes that are like nothing known.
func Resemblance(record []byte) string {
	begins := func(prefix string) bool { return bytes.HasPrefix(record, []byte(prefix)) }
	switch {
	case bytes.ContainsAny(record, "{[") && json.Valid(record):
		return "it seems to be JSON: use format = 'json'"
	case begins("Obj\x01"):
		return "it seems to be an Avro container file: write it with a schema registry's serializer"
	case begins("\xc3\x01"):
		return "it seems to be Avro in single-object encoding: write it with a schema registry's serializer"
	case len(record) >= 18 && (begins("\x03\x00") || begins("\x03\x05")):
		return "it seems to have AWS Glue's framing: write it with a Confluent-compatible serializer"
	case begins("\x1f\x8b"):
		return "it seems to be gzip data: leave compression to the Kafka producer"
	case len(record) > 0 && utf8.Valid(record) && !bytes.ContainsFunc(bytes.TrimRight(record, "\r\n"), unicode.IsControl):
		return "it seems to be text: use format = 'csv' or 'json'"
	}
	return ""
}
