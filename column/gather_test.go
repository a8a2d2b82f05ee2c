package column

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"
)

func randomStrings(rng *rand.Rand, rows, least, most int) *Vector {
	v := NewVector(Of(Bytes))
	for range rows {
		for range least + rng.IntN(most-least+1) {
			v.Data = append(v.Data, byte(rng.Uint32()))
		}
		v.EndValue()
	}
	return v
}

func TestGatherOfEveryLength(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for most := range 200 {
		src, got, want := randomStrings(rng, 1+rng.IntN(40), 0, most), NewVector(Of(Bytes)), NewVector(Of(Bytes))
		for range 3 {
			rows := make([]int32, rng.IntN(60))
			for i := range rows {
				rows[i] = rng.Int32N(int32(src.Len()))
				want.AppendFrom(src, int(rows[i]))
			}
			got.Gather(src, rows)
		}
		if !bytes.Equal(got.Data, want.Data) || fmt.Sprint(got.Offsets) != fmt.Sprint(want.Offsets) {
			t.Fatalf("values of up to %d bytes end at %v, want %v, or their bytes differ", most, got.Offsets, want.Offsets)
		}
	}
}

func BenchmarkGather(b *testing.B) {
	rng := rand.New(rand.NewPCG(1, 2))
	for _, size := range [][2]int{{0, 0}, {4, 9}, {32, 32}, {40, 55}, {100, 300}} {
		src, out, rows := randomStrings(rng, 2048, size[0], size[1]), NewVector(Of(Bytes)), make([]int32, 1<<16)
		for i := range rows {
			rows[i] = rng.Int32N(2048)
		}
		b.Run(fmt.Sprintf("%d_to_%d_bytes", size[0], size[1]), func(b *testing.B) {
			for b.Loop() {
				for i := 0; i < len(rows); i += 256 {
					out.Reset()
					out.Gather(src, rows[i:i+256])
				}
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*len(rows)), "ns/row")
		})
	}
}
