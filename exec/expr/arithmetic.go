package expr

import (
	"math"
	"math/bits"

	"braid/column"
)

type operation uint8

// The operations from divide on give NULL for a right side of zero.
const (
	add operation = iota
	subtract
	multiply
	divide
	remainder
	quotient
)

func arithmetic(op operation) func(*node) rowFunc {
	return func(n *node) rowFunc {
		switch n.typ.Kind {
		case column.Int64:
			return integerArithmetic(n, op)
		case column.Float64:
			return floatArithmetic(n, op)
		}
		return decimalArithmetic(n, op)
	}
}

func integerArithmetic(n *node, op operation) rowFunc {
	a, b, out := n.args[0], n.args[1], n.vec
	return func(row int) error {
		x, y := a.word(row), b.word(row)
		if op >= divide && y == 0 {
			out.AppendNull()
			return nil
		}
		var z int64
		var overflow bool
		switch op {
		case add:
			z = x + y
			overflow = (x^z)&(y^z) < 0
		case subtract:
			z = x - y
			overflow = (x^y)&(x^z) < 0
		case multiply:
			high, low := bits.Mul64(uint64(x), uint64(y))
			z = int64(low)
			overflow = int64(high)-(x>>63)&y-(y>>63)&x != z>>63
		case remainder:
			z = x % y
		default:
			z, overflow = x/y, x == math.MinInt64 && y == -1
		}
		if overflow {
			return errOverflow
		}
		out.AppendWord(z)
		return nil
	}
}

func floatArithmetic(n *node, op operation) rowFunc {
	a, b, out := n.args[0], n.args[1], n.vec
	return func(row int) error {
		switch x, y := a.float(row), b.float(row); {
		case op == add:
			return appendFloat(out, x+y)
		case op == subtract:
			return appendFloat(out, x-y)
		case op == multiply:
			return appendFloat(out, x*y)
		case y == 0:
			out.AppendNull()
			return nil
		case op == divide:
			return appendFloat(out, x/y)
		default:
			return appendFloat(out, math.Mod(x, y))
		}
	}
}

// changeSign is negation if always is set, and otherwise abs.
//
//go:noinline
func changeSign(always bool) func(*node) rowFunc {
	return func(n *node) rowFunc {
		value, out := n.args[0], n.vec
		if n.typ.Kind.IsFloat() {
			return func(row int) error {
				f := value.float(row)
				if always || f < 0 {
					f = -f
				}
				return appendFloat(out, f)
			}
		}
		return func(row int) error {
			x := value.exact(row)
			if always || x.digits.Hi < 0 {
				x.digits = x.digits.Neg()
			}
			return x.appendTo(out)
		}
	}
}

var floatRoundings = [...]func(float64) float64{towardZero: math.Trunc, down: math.Floor, up: math.Ceil, halfAway: math.Round}

//go:noinline
func round(mode rounding) func(*node) rowFunc {
	return func(n *node) rowFunc {
		value, out, scale := n.args[0], n.vec, 0
		if digits := n.optional(1); digits != nil {
			scale = int(digits.word(0))
		}
		switch kind := n.typ.Kind; {
		case kind.IsFloat() && scale == 0:
			return func(row int) error { return appendFloat(out, floatRoundings[mode](value.float(row))) }
		case kind.IsFloat():
			return func(row int) error { return appendFloat(out, value.exact(row).roundTo(scale, mode).nearestFloat(kind)) }
		}
		return func(row int) error { return value.exact(row).roundTo(scale, mode).appendTo(out) }
	}
}
