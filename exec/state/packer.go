package state

import (
	"fmt"
	"slices"

	"github.com/zeebo/xxh3"

	"braid/column"
	"braid/exec/tuple"
	"braid/planner/plan"
	"braid/storage"
)

// Packer turns the rows of one input into bytes and back. A row that is held is found
// alone and at random, so it is kept in one piece: a miss or two of the processor's cache,
// where columns would cost two each. A packed row is these, each as storage.AppendValue
// has it:
//
//	the key's values
//	the number of its layout, and its other values
//	its origin, its offset, and its record if it was late
type Packer struct {
	Fields []column.Field
	Key    tuple.Key
	// values lists the columns that are not in the key.
	values []int
	// earlier has the layouts of the plans that the state had before.
	earlier []plan.Layout
	// isUniform is set where every row has each column once, and in the same place.
	isUniform bool
	// KeysOnly cuts a packed row after its key.
	KeysOnly bool
}

// PackedRow is a packed row with its time.
type PackedRow struct {
	Bytes []byte
	Time  int64
}

// ErrPackedRow says that a packed row is damaged.
var ErrPackedRow = fmt.Errorf("%w: a row that was held", storage.ErrCorrupt)

// NewPacker returns a packer that can also read the rows of earlier layouts.
func NewPacker(input *plan.Input, earlier []plan.Layout) *Packer {
	p := &Packer{Fields: input.Columns(), Key: input.Key, values: input.Values(), earlier: earlier}
	p.isUniform = len(earlier) == 0 && len(p.Key)+len(p.values) == len(p.Fields)
	return p
}

// Pack appends a row of a batch.
func (p *Packer) Pack(dst []byte, at tuple.Ref) []byte {
	dst = p.Key.Encode(dst, at)
	if p.KeysOnly {
		return dst
	}
	t := tuple.SystemOf(at.Batch)
	dst = storage.AppendWord(storage.AppendWord(p.packValues(dst, at), t.Origin.Words[at.Row]), t.Offset.Words[at.Row])
	return storage.AppendValue(dst, t.Late, at.Row)
}

func (p *Packer) packValues(dst []byte, at tuple.Ref) []byte {
	dst = storage.AppendWord(dst, int64(len(p.earlier)))
	for _, c := range p.values {
		dst = storage.AppendValue(dst, at.Batch.Columns[c], at.Row)
	}
	return dst
}

// Unpack appends a row to the vectors of the input's columns. It returns the rest of the
// row, or nil for one that is damaged.
func (p *Packer) Unpack(row []byte, to []*column.Vector) (rest []byte) {
	for i, c := range p.Key {
		if i > 0 && slices.Contains(p.Key[:i], c) {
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
		if place == plan.Dropped {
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

// unpackSystem goes on from Unpack.
func unpackSystem(rest []byte, time int64, to tuple.System) []byte {
	to.Time.AppendWord(time)
	return storage.ReadValue(storage.ReadValue(storage.ReadValue(rest, to.Origin), to.Offset), to.Late)
}

// AppendTo adds a whole row to a batch of the input's columns and the system columns.
func (p *Packer) AppendTo(to *column.Batch, row PackedRow) error {
	if rest := unpackSystem(p.Unpack(row.Bytes, to.Columns), row.Time, tuple.SystemOf(to)); rest == nil || len(rest) > 0 {
		return ErrPackedRow
	}
	to.Rows++
	return nil
}

// KeyOf returns the start of a row that is its key, and the key's hash.
func (p *Packer) KeyOf(row []byte) (key []byte, hash uint64) {
	rest := row
	for _, c := range p.Key {
		var value []byte
		value, rest = storage.CutValue(rest)
		if p.Fields[c].Type.Kind.InWords() {
			hash = tuple.Mix(hash + uint64(storage.WordOf(value)))
		} else {
			hash = tuple.Mix(hash + xxh3.Hash(value))
		}
	}
	return row[:len(row)-len(rest)], hash
}

// HashOf gives the hash of a packed row's key.
func (p *Packer) HashOf(row []byte) uint64 {
	_, hash := p.KeyOf(row)
	return hash
}

// OrderOf gives a row's place among the versions of its key.
func (p *Packer) OrderOf(row PackedRow) tuple.Order {
	var last [3][]byte
	for rest := row.Bytes; len(rest) > 0; {
		last[0], last[1] = last[1], last[2]
		last[2], rest = storage.CutValue(rest)
	}
	return tuple.Order{Time: row.Time, Origin: storage.WordOf(last[0]), Offset: storage.WordOf(last[1])}
}
