package expr

import (
	"encoding/binary"
	"math/big"
	"math/bits"

	"braid/column"
)

// decimalArithmetic computes a DECIMAL or BIGINT UNSIGNED from integers and decimals.
func decimalArithmetic(n *node, op operation) rowFunc {
	a, b, out := n.args[0], n.args[1], n.vec
	scaleA, scaleB, scale := int(a.typ.Scale), int(b.typ.Scale), int(n.typ.Scale)
	// Shifting the operands by these places leaves an operation on integers.
	var shiftA, shiftB int
	switch op {
	case multiply:
	case divide:
		shiftA = scale + scaleB - scaleA
	default:
		shiftA, shiftB = max(0, scaleB-scaleA), max(0, scaleA-scaleB)
	}
	multipliesWords := op == multiply && n.typ.Kind == column.Decimal && n.typ.Precision >= 19
	wide := newWideArithmetic(shiftA, shiftB)
	return func(row int) error {
		x, y := a.exact(row).digits, b.exact(row).digits
		// Most products are of small amounts with no sign, and fit any DECIMAL of 19 digits.
		if high, low := bits.Mul64(x.Lo, y.Lo); multipliesWords && uint64(x.Hi|y.Hi)|high|low>>63 == 0 {
			out.AppendDecimal(column.Int128OfUint(low))
			return nil
		}
		if op >= divide && y.Sign() == 0 {
			out.AppendNull()
			return nil
		}
		shiftedX, fitsX := shiftLeft(x, shiftA)
		shiftedY, fitsY := shiftLeft(y, shiftB)
		var z column.Int128
		var overflow bool
		if fitsX && fitsY {
			z, overflow = compute128(op, shiftedX, shiftedY)
		} else {
			z, overflow = wide.compute(op, x, y)
		}
		if overflow {
			return errOverflow
		}
		return exact{z, scale}.appendTo(out)
	}
}

func compute128(op operation, x, y column.Int128) (z column.Int128, overflow bool) {
	switch op {
	case add:
		return x.Add(y)
	case subtract:
		return x.Sub(y)
	case multiply:
		return x.Mul(y)
	}
	z, rest := x.QuoRem(y)
	switch {
	case op == remainder:
		return rest, false
	case op == divide && atLeastHalf(rest, y):
		return z.Add(column.Int128Of(int64(x.Sign() * y.Sign())))
	}
	return z, false
}

// wideArithmetic is compute128 for operands that pass 128 bits when they are
// shifted, although their result may not. A product's are never shifted.
type wideArithmetic struct {
	factorX, factorY       big.Int
	x, y, z, rest, scratch big.Int
}

func newWideArithmetic(shiftX, shiftY int) *wideArithmetic {
	w := new(wideArithmetic)
	w.factorX.Exp(big.NewInt(10), big.NewInt(int64(shiftX)), nil)
	w.factorY.Exp(big.NewInt(10), big.NewInt(int64(shiftY)), nil)
	return w
}

func (w *wideArithmetic) compute(op operation, x, y column.Int128) (z column.Int128, overflow bool) {
	w.x.Mul(w.widen(x), &w.factorX)
	w.y.Mul(w.widen(y), &w.factorY)
	switch op {
	case add:
		return narrow(w.z.Add(&w.x, &w.y))
	case subtract:
		return narrow(w.z.Sub(&w.x, &w.y))
	}
	w.z.QuoRem(&w.x, &w.y, &w.rest)
	switch {
	case op == remainder:
		return narrow(&w.rest)
	case op == divide && w.scratch.Lsh(&w.rest, 1).CmpAbs(&w.y) >= 0:
		w.z.Add(&w.z, w.scratch.SetInt64(int64(x.Sign()*y.Sign())))
	}
	return narrow(&w.z)
}

func (w *wideArithmetic) widen(d column.Int128) *big.Int {
	var b [16]byte
	m := magnitude(d)
	binary.BigEndian.PutUint64(b[:], uint64(m.Hi))
	binary.BigEndian.PutUint64(b[8:], m.Lo)
	w.scratch.SetBytes(b[:])
	if d.Hi < 0 {
		w.scratch.Neg(&w.scratch)
	}
	return &w.scratch
}

func narrow(n *big.Int) (d column.Int128, overflow bool) {
	if n.BitLen() > 127 {
		return d, true
	}
	var b [16]byte
	n.FillBytes(b[:])
	d = column.Int128{Hi: int64(binary.BigEndian.Uint64(b[:])), Lo: binary.BigEndian.Uint64(b[8:])}
	if n.Sign() < 0 {
		d = d.Neg()
	}
	return d, false
}
