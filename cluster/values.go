package cluster

import (
	"bytes"
	"encoding/binary"

	"braid/connectors"
	"braid/storage"
)

// A value of any size is kept in a compacted topic as records that Kafka takes by default:
//
//	key 'p' number[4] KEY    value: a part, from number 0, of maxPart bytes
//	key 'v' KEY              value: the number of parts before it[uvarint], and the rest
//
// The parts come straight before their value. Compaction may take some of an old value's
// parts and leave the others, but only where a newer record follows.
const (
	partKey, valueKey = 'p', 'v'
	maxPart           = 480 << 10
)

// encode gives the records of a write, in bytes of their own. It takes the number of parts
// that the key had, and returns how many it has now.
func encode(w storage.Write, had int, record func(key, value []byte)) (parts int) {
	keyOfPart := func(number int) []byte {
		return append(binary.BigEndian.AppendUint32([]byte{partKey}, uint32(number)), w.Key...)
	}
	for ; len(w.Value) > maxPart; parts++ {
		record(keyOfPart(parts), bytes.Clone(w.Value[:maxPart]))
		w.Value = w.Value[maxPart:]
	}
	both := append(append(make([]byte, 0, len(w.Key)+len(w.Value)+4), valueKey), w.Key...)
	if key := both[:len(both):len(both)]; w.Deleted {
		record(key, nil)
	} else {
		record(key, append(binary.AppendUvarint(both, uint64(parts)), w.Value...)[len(key):])
	}
	for number := parts; number < had; number++ {
		record(keyOfPart(number), nil)
	}
	return parts
}

// isReadable reports whether a record has one of those forms.
func isReadable(record *connectors.Record) bool {
	key := record.Key
	_, n := binary.Uvarint(record.Value)
	return len(key) > 5 && key[0] == partKey || len(key) > 1 && key[0] == valueKey && (n > 0 || record.Value == nil)
}

// assembler turns one partition's records back into writes.
type assembler struct {
	key, value []byte
	parts      int
}

// take returns the write that a record completes, whose bytes last until the next call. One
// whose parts are gone is given as a delete, which stands until its successor comes.
func (a *assembler) take(record *connectors.Record) (w storage.Write, parts int, complete bool) {
	switch key := record.Key; {
	case len(key) > 5 && key[0] == partKey && record.Value != nil:
		if number := int(binary.BigEndian.Uint32(key[1:])); number == 0 {
			a.key, a.value, a.parts = bytes.Clone(key[5:]), bytes.Clone(record.Value), 1
		} else if number == a.parts && bytes.Equal(a.key, key[5:]) {
			a.value, a.parts = append(a.value, record.Value...), number+1
		}
	case len(key) > 1 && key[0] == valueKey:
		gathered := *a
		*a = assembler{}
		count, n := binary.Uvarint(record.Value)
		if n > 0 && count == 0 {
			return storage.Write{Key: key[1:], Value: record.Value[n:]}, 0, true
		} else if n > 0 && count == uint64(gathered.parts) && bytes.Equal(gathered.key, key[1:]) {
			return storage.Write{Key: key[1:], Value: append(gathered.value, record.Value[n:]...)}, gathered.parts, true
		}
		return storage.Write{Key: key[1:], Deleted: true}, 0, true
	}
	return w, 0, false
}

// inValue reports whether the last record taken lies inside a value.
func (a *assembler) inValue() bool { return a.parts > 0 }
