package expr

import (
	"math"

	"braid/column"
)

//go:noinline
func ofDouble(compute func(float64) float64) builder {
	return rowwise(func(n *node) rowFunc {
		return func(row int) error {
			x := n.args[0].float(row)
			return appendDefined(n.vec, compute(x), x)
		}
	})
}

//go:noinline
func ofDoubles(compute func(x, y float64) float64) builder {
	return rowwise(func(n *node) rowFunc {
		return func(row int) error {
			x := n.args[0].float(row)
			return appendDefined(n.vec, compute(x, n.args[1].float(row)), x)
		}
	})
}

// appendDefined gives NULL where a function has no value at x, as for sqrt(-1) and ln(0). Any other infinity is an overflow.
func appendDefined(out *column.Vector, result, x float64) error {
	if math.IsNaN(result) || math.IsInf(result, 0) && x == 0 {
		out.AppendNull()
		return nil
	}
	return appendFloat(out, result)
}

// log10 is exact for the powers of ten. math.Log10(1000) is just below 3, which floor would make 2.
func log10(x float64) float64 {
	log := math.Log10(x)
	if whole := math.Round(log); x > 0 && math.Pow10(int(whole)) == x {
		return whole
	}
	return log
}

func bitAnd(a, b int64) int64 { return a & b }
func bitOr(a, b int64) int64  { return a | b }
func bitXor(a, b int64) int64 { return a ^ b }

//go:noinline
func ofBits(combine func(a, b int64) int64) builder {
	return batchwise(func(n *node) kernel {
		return n.perBatch(func(out []int64) {
			for row := range out {
				out[row] = combine(n.args[0].word(row), n.args[1].word(row))
			}
		})
	})
}
