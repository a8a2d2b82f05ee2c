package protobuf

import "google.golang.org/protobuf/encoding/protowire"

// NextField reads a field's tag, and its value as n or content. As in protowire, size is
// negative for an error. number is then zero if the error is in the tag.
func NextField(data []byte) (number protowire.Number, wire protowire.Type, n uint64, content []byte, size int) {
	// Most tags take one byte, and so do most lengths.
	if len(data) >= 2 && data[0] >= 1<<3 && data[0] < 0x80 {
		number, wire, size = protowire.Number(data[0]>>3), protowire.Type(data[0]&7), 1
		if end := 2 + int(data[1]); wire == protowire.BytesType && data[1] < 0x80 && end <= len(data) {
			return number, wire, 0, data[2:end], end
		}
	} else {
		number, wire, size = protowire.ConsumeTag(data)
		if size < 0 {
			return 0, 0, 0, nil, size
		}
	}
	n, content, rest := consume(data[size:], number, wire)
	if rest < 0 {
		return number, wire, 0, nil, rest
	}
	return number, wire, n, content, size + rest
}

// consume reads a value that has no tag.
func consume(data []byte, number protowire.Number, wire protowire.Type) (n uint64, content []byte, size int) {
	switch wire {
	case protowire.VarintType:
		n, size = protowire.ConsumeVarint(data)
	case protowire.Fixed64Type:
		n, size = protowire.ConsumeFixed64(data)
	case protowire.Fixed32Type:
		var short uint32
		short, size = protowire.ConsumeFixed32(data)
		n = uint64(short)
	case protowire.BytesType:
		content, size = protowire.ConsumeBytes(data)
	case protowire.StartGroupType:
		content, size = protowire.ConsumeGroup(number, data)
	default:
		size = protowire.ConsumeFieldValue(number, wire, data)
	}
	return n, content, size
}
