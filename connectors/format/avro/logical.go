package avro

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"strconv"
	"time"

	"github.com/hamba/avro/v2"

	"braid/column"
	"braid/connectors/format"
	"braid/connectors/format/debezium"
)

type logicalKey struct {
	name string
	kind avro.Type
	size int
}

// logicalTypes has all but the decimal, which takes parameters.
var logicalTypes = map[logicalKey]struct {
	step   step
	kind   column.Kind
	digits uint8
}{
	{"uuid", avro.String, 0}:                 {asString, column.UUID, 0},
	{"uuid", avro.Fixed, 16}:                 {asUUID, column.UUID, 0},
	{"duration", avro.Fixed, 12}:             {asDuration, column.String, 0},
	{"big-decimal", avro.Bytes, 0}:           {asBigDecimal, column.String, 0},
	{"date", avro.Int, 0}:                    {asDate, column.Date, 0},
	{"time-millis", avro.Int, 0}:             {asTime, column.String, 3},
	{"time-micros", avro.Long, 0}:            {asTime, column.String, 6},
	{"timestamp-millis", avro.Long, 0}:       {asTimestamp, column.Timestamp, 3},
	{"timestamp-micros", avro.Long, 0}:       {asTimestamp, column.Timestamp, 6},
	{"timestamp-nanos", avro.Long, 0}:        {asTimestamp, column.Timestamp, 9},
	{"local-timestamp-millis", avro.Long, 0}: {asLocalTimestamp, column.Timestamp, 3},
	{"local-timestamp-micros", avro.Long, 0}: {asLocalTimestamp, column.Timestamp, 6},
	{"local-timestamp-nanos", avro.Long, 0}:  {asLocalTimestamp, column.Timestamp, 9},
}

// takeLogicalType reports whether the schema has a logical type. As the specification
// asks, one that is unknown or does not suit its type leaves the plain value.
func (n *node) takeLogicalType(schema avro.Schema, properties avro.PropertySchema) bool {
	// The parser keeps as properties the logical types that it does not know.
	name, _ := properties.Prop("logicalType").(string)
	if typed, ok := schema.(avro.LogicalTypeSchema); ok && typed.Logical() != nil {
		name = string(typed.Logical().Type())
		if decimal, ok := typed.Logical().(*avro.DecimalLogicalSchema); ok {
			n.step, n.scale, n.typ = asDecimal, decimal.Scale(), decimalType(decimal.Precision(), decimal.Scale())
			return true
		}
	}
	logical, ok := logicalTypes[logicalKey{name, n.kind, n.size}]
	if ok {
		n.step, n.scale, n.typ = logical.step, int(logical.digits), column.Of(logical.kind)
		if logical.kind == column.Timestamp {
			n.typ.Scale = logical.digits
		}
	}
	return ok
}

// decimalType gives the nearest column type. Kafka Connect declares 64 digits where it
// does not know how many, so more than a column holds is no reason to refuse.
func decimalType(precision, scale int) column.Type {
	if scale < 0 || scale > column.MaxDecimalPrecision {
		return column.Of(column.String)
	}
	return column.DecimalOf(uint8(min(precision, column.MaxDecimalPrecision)), uint8(scale))
}

// connectType is a logical type of Kafka Connect or Debezium.
type connectType struct {
	name       string
	parameters map[string]string
	plain      *node
}

func (n *node) takeConnectType(properties avro.PropertySchema) {
	name, _ := properties.Prop("connect.name").(string)
	given, _ := properties.Prop("connect.parameters").(map[string]any)
	parameters := map[string]string{}
	for key, value := range given {
		parameters[key] = fmt.Sprint(value)
	}
	if _, known, _ := debezium.AppendLogical(nil, name, parameters, []byte("null")); !known {
		return
	}
	plain := *n
	n.step, n.connect = asConnect, &connectType{name, parameters, &plain}
	n.typ = debezium.ColumnOf(name)
	if scale, err := strconv.Atoi(parameters["scale"]); err == nil {
		n.typ = decimalType(column.MaxDecimalPrecision, scale)
	}
}

const secondsPerDay = 24 * 60 * 60

func (r *reader) logical(dst []byte, n *node) []byte {
	switch n.step {
	case asDecimal:
		return r.decimal(dst, r.bytes(n), n.scale)
	case asBigDecimal:
		parts := reader{data: r.bytes(n)}
		unscaled, scale := parts.take(parts.long()), parts.int()
		if parts.err != nil {
			r.fail(parts.err)
		}
		return r.decimal(dst, unscaled, int(scale))
	case asUUID:
		return appendUUID(dst, r.take(16))
	case asDuration:
		return appendDuration(dst, r.take(12))
	case asDate:
		days := r.int()
		return appendTime(dst, column.EndOfDays(days), time.Unix(days*secondsPerDay, 0), time.DateOnly)
	case asTime:
		ticks := r.long()
		if at := instant(ticks, n.scale); ticks >= 0 && at.Unix() < secondsPerDay {
			return format.AppendTime(dst, at, "15:04:05.999999")
		}
		// A time that no clock shows would wrap around into one that seems right.
		return strconv.AppendInt(dst, ticks, 10)
	case asTimestamp:
		ticks := r.long()
		return appendTime(dst, column.EndOfTicks(ticks), instant(ticks, n.scale), time.RFC3339Nano)
	case asLocalTimestamp:
		ticks := r.long()
		return appendTime(dst, column.EndOfTicks(ticks), instant(ticks, n.scale), format.LocalTimeLayout)
	}
	return r.connect(dst, n.connect)
}

// appendTime writes infinity for a count that stands for an end of time.
func appendTime(dst []byte, end column.End, t time.Time, layout string) []byte {
	if end != 0 {
		return strconv.AppendQuote(dst, end.String())
	}
	return format.AppendTime(dst, t, layout)
}

// instant counts ticks of 10^-digits seconds from 1970.
func instant(ticks int64, digits int) time.Time {
	switch digits {
	case 3:
		return time.UnixMilli(ticks)
	case 6:
		return time.UnixMicro(ticks)
	}
	return time.Unix(0, ticks)
}

func (r *reader) decimal(dst, unscaled []byte, scale int) []byte {
	text, err := format.AppendDecimal(dst, unscaled, scale)
	if err != nil {
		r.fail(err)
		return dst
	}
	return text
}

// connect writes the plain value, then what it stands for, and moves that over it.
func (r *reader) connect(dst []byte, t *connectType) []byte {
	start := len(dst)
	dst = r.value(dst, t.plain)
	if r.err != nil {
		return dst
	}
	both, _, err := debezium.AppendLogical(dst, t.name, t.parameters, dst[start:])
	if err != nil {
		r.fail(err)
		return dst
	}
	return append(both[:start], both[len(dst):]...)
}

func appendUUID(dst, id []byte) []byte {
	dst = append(dst, '"')
	for i := range id {
		if i == 4 || i == 6 || i == 8 || i == 10 {
			dst = append(dst, '-')
		}
		dst = hex.AppendEncode(dst, id[i:i+1])
	}
	return append(dst, '"')
}

// appendDuration writes months, days and milliseconds in ISO 8601: "P1M2DT3.004S".
func appendDuration(dst, parts []byte) []byte {
	if parts == nil {
		return dst
	}
	part := func(i int) uint64 { return uint64(binary.LittleEndian.Uint32(parts[4*i:])) }
	dst = strconv.AppendUint(append(dst, `"P`...), part(0), 10)
	dst = strconv.AppendUint(append(dst, 'M'), part(1), 10)
	dst = strconv.AppendFloat(append(dst, "DT"...), float64(part(2))/1000, 'f', -1, 64)
	return append(dst, `S"`...)
}
