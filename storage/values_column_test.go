package storage

import (
	"math/rand/v2"
	"slices"
	"testing"

	"braid/column"
)

// TestColumnsComeBack has values on both sides of each size at which the way of copying changes.
func TestColumnsComeBack(t *testing.T) {
	random, noise := rand.New(rand.NewPCG(1, 0)), rand.NewChaCha8([32]byte{})
	for _, kind := range []column.Kind{column.Bytes, column.Int64, column.Float64} {
		const count = 1000
		in, out := column.NewVector(column.Of(kind)), column.NewVector(column.Of(kind))
		for range count {
			switch {
			case random.IntN(10) == 0:
				in.AppendNull()
			case kind == column.Bytes:
				value := make([]byte, random.IntN(140))
				_, _ = noise.Read(value)
				in.AppendBytes(value)
			case kind == column.Int64:
				in.AppendWord(int64(random.Uint64()) >> random.IntN(64))
			default:
				in.AppendFloat(random.NormFloat64())
			}
		}
		const room = 140 + ValueOverhead + WriteSlack
		rows, written, places, all := make([][]byte, count), make([]byte, count*room), make([]int, count), make([]int32, count)
		for i := range all {
			all[i], places[i] = int32(i), i*room
		}
		WriteColumn(written, places, in, all)
		for i := range rows {
			rows[i] = AppendValue(make([]byte, 0, random.IntN(200)), in, i)
			if got := written[i*room : places[i]]; !slices.Equal(got, rows[i]) {
				t.Fatalf("%v: value %d is %x in a column, and %x alone", kind, i, got, rows[i])
			}
			rows[i] = append(rows[i], 7)
			if cut := rows[i][:len(rows[i])-2]; ReadColumn([][]byte{cut}, column.NewVector(in.Type)) {
				t.Fatalf("%v: %x was read without its last byte", kind, cut)
			}
		}
		if !ReadColumn(rows[:1], out) || !ReadColumn(rows[1:], out) || out.Len() != count {
			t.Fatalf("%v: %d of %d values were read", kind, out.Len(), count)
		}
		for i, rest := range rows {
			if !slices.Equal(rest, []byte{7}) || out.IsNull(i) != in.IsNull(i) || !in.Equal(i, out, i) {
				t.Fatalf("%v: value %d differs, or leaves %x", kind, i, rest)
			}
		}
	}
}
