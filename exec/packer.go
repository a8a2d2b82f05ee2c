package exec

import (
	"fmt"
	"slices"

	"github.com/zeebo/xxh3"

	"braid/column"
	"braid/planner"
	"braid/storage"
)

// packer turns the rows of one input into bytes and back. A row that is held is found
// alone and at random, so it is kept in one piece: a miss or two of the processor's cache,
// where columns would cost two each. A packed row is these, each as storage.AppendValue
// has it:
//
//	the key's values
//	the number of its layout, and its other values
//	its origin, its offset, and its record if it was late
type packer struct {
	fields []column.Field
	key    key
	// values lists the columns that are not in the key.
	values []int
	// earlier has the layouts of the plans that the state had before.
	earlier []planner.Layout
	// keysOnly cuts a packed row after its key.
	keysOnly bool
}

// packedRow is a packed row with its time.
type packedRow struct {
	bytes []byte
	time  int64
}

var errPackedRow = fmt.Errorf("%w: a row that was held", storage.ErrCorrupt)

func newPacker(input *planner.Input, earlier []planner.Layout) *packer {
	return &packer{fields: input.Flow.Columns, key: input.Key, values: input.Values(), earlier: earlier}
}

func (p *packer) pack(dst []byte, at ref) []byte {
	if dst = p.key.encode(dst, at); p.keysOnly {
		return dst
	}
	t := trailerOf(at.batch)
	dst = storage.AppendWord(storage.AppendWord(p.packValues(dst, at), t.origin.Words[at.row]), t.offset.Words[at.row])
	return storage.AppendValue(dst, t.late, at.row)
}

func (p *packer) packValues(dst []byte, at ref) []byte {
	dst = storage.AppendWord(dst, int64(len(p.earlier)))
	for _, c := range p.values {
		dst = storage.AppendValue(dst, at.batch.Columns[c], at.row)
	}
	return dst
}

// unpack appends a row to the vectors of the input's columns. It returns the rest of the
// row, or nil for one that is damaged.
func (p *packer) unpack(row []byte, to []*column.Vector) (rest []byte) {
	for i, c := range p.key {
		if i > 0 && slices.Contains(p.key[:i], c) {
			_, row = storage.CutValue(row)
		} else {
			row = storage.ReadValue(row, to[c])
		}
	}
	number, row := storage.CutValue(row)
	layout := storage.WordOf(number)
	if layout == int64(len(p.earlier)) {
		for _, c := range p.values {
			row = storage.ReadValue(row, to[c])
		}
		return row
	} else if uint64(layout) > uint64(len(p.earlier)) {
		return nil
	}
	for _, place := range p.earlier[layout] {
		if place == planner.Dropped {
			_, row = storage.CutValue(row)
		} else {
			row = storage.ReadValue(row, to[p.values[place]])
		}
	}
	for place, c := range p.values {
		if !slices.Contains(p.earlier[layout], place) {
			to[c].AppendNull()
		}
	}
	return row
}

// unpackTrailer goes on from unpack.
func unpackTrailer(rest []byte, time int64, to trailer) []byte {
	to.time.AppendWord(time)
	return storage.ReadValue(storage.ReadValue(storage.ReadValue(rest, to.origin), to.offset), to.late)
}

// appendTo adds a whole row to a batch of the input's columns and the trailer.
func (p *packer) appendTo(to *column.Batch, row packedRow) error {
	if rest := unpackTrailer(p.unpack(row.bytes, to.Columns), row.time, trailerOf(to)); rest == nil || len(rest) > 0 {
		return errPackedRow
	}
	to.Rows++
	return nil
}

// keyOf returns the start of a row that is its key, and the key's hash.
func (p *packer) keyOf(row []byte) (key []byte, hash uint64) {
	rest := row
	for _, c := range p.key {
		var value []byte
		if value, rest = storage.CutValue(rest); p.fields[c].Type.Kind.InWords() {
			hash = mix(hash + uint64(storage.WordOf(value)))
		} else {
			hash = mix(hash + xxh3.Hash(value))
		}
	}
	return row[:len(row)-len(rest)], hash
}

func (p *packer) hashOf(row []byte) uint64 {
	_, hash := p.keyOf(row)
	return hash
}

// orderOf gives a row's place among the versions of its key.
func (p *packer) orderOf(row packedRow) order {
	var last [3][]byte
	for rest := row.bytes; len(rest) > 0; {
		last[0], last[1] = last[1], last[2]
		last[2], rest = storage.CutValue(rest)
	}
	return order{time: row.time, origin: storage.WordOf(last[0]), offset: storage.WordOf(last[1])}
}
