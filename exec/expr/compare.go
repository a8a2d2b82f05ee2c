package expr

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"

	"braid/column"
)

// ordersAsWords reports whether values of a and b order as signed words do.
func ordersAsWords(a, b column.Type) bool {
	plain := func(k column.Kind) bool { return k.IsInteger() && k != column.Uint64 }
	return plain(a.Kind) && plain(b.Kind) || a == b && !a.Kind.IsNumber() && a.Kind.InWords()
}

// comparer returns a function that gives -1, 0 or 1 as a's value in a row is
// below, equal to or above b's. It is safe, but means nothing, on a NULL.
func comparer(a, b *node) func(row int) int {
	switch ka, kb := a.typ.Kind, b.typ.Kind; {
	case ordersAsWords(a.typ, b.typ):
		return func(row int) int { return cmp.Compare(a.word(row), b.word(row)) }
	case ka.IsUnsigned() && kb.IsUnsigned():
		return func(row int) int { return cmp.Compare(uint64(a.word(row)), uint64(b.word(row))) }
	case ka.IsFloat() && kb.IsFloat():
		return func(row int) int { return cmp.Compare(a.float(row), b.float(row)) }
	case ka == column.Decimal && kb == ka && a.typ.Scale == b.typ.Scale:
		return func(row int) int {
			x, y := a.vec.Decimal(row&a.rowMask), b.vec.Decimal(row&b.rowMask)
			if x.Hi != y.Hi {
				return cmp.Compare(x.Hi, y.Hi)
			}
			return int(boolWord(x.Lo > y.Lo) - boolWord(x.Lo < y.Lo))
		}
	case ka == column.String || ka == column.Bytes || ka == column.UUID || ka.IsNested():
		return func(row int) int { return bytes.Compare(a.bytes(row), b.bytes(row)) }
	}
	return func(row int) int { return a.exact(row).compare(b.exact(row)) }
}

// comparison takes the result for each way in which two values can be ordered.
//
//go:noinline
func comparison(below, equal, above int64) func(*node) kernel {
	outcomes := [...]int64{below, equal, above}
	return func(n *node) kernel {
		a, b := n.args[0], n.args[1]
		switch {
		case ordersAsWords(a.typ, b.typ) && b.isConstant() && !a.isConstant():
			return n.perBatch(func(out []int64) {
				xs, y, results := a.vec.Words[:len(out)], b.word(0), outcomes
				for row, x := range xs {
					out[row] = results[boolWord(x >= y)+boolWord(x > y)]
				}
			})
		case ordersAsWords(a.typ, b.typ):
			return n.perBatch(func(out []int64) {
				xs, xMask, ys, yMask := a.vec.Words, a.rowMask, b.vec.Words, b.rowMask
				for row := range out {
					x, y := xs[row&xMask], ys[row&yMask]
					out[row] = outcomes[boolWord(x >= y)+boolWord(x > y)]
				}
			})
		case below == above && a.typ == b.typ && !a.typ.Kind.InWords() && b.isConstant() && !a.isConstant():
			return n.perBatch(func(out []int64) { markEqual(out, a.vec, b.bytes(0), below) })
		case below == above && a.typ == b.typ && !a.typ.Kind.InWords():
			return n.perBatch(func(out []int64) {
				for row := range out {
					out[row] = outcomes[boolWord(bytes.Equal(a.bytes(row), b.bytes(row)))]
				}
			})
		}
		compare := comparer(a, b)
		return n.perBatch(func(out []int64) {
			for row := range out {
				out[row] = outcomes[compare(row)+1]
			}
		})
	}
}

// markEqual gives unequal for each row that differs from a constant, and the opposite for the others.
// Most differ in their length or their first word, which needs no call and no branch.
func markEqual(out []int64, v *column.Vector, constant []byte, unequal int64) {
	const wordSize = 8
	var padded [wordSize]byte
	mask := uint64(1)<<(8*copy(padded[:], constant)) - 1
	word, size := binary.LittleEndian.Uint64(padded[:]), uint32(len(constant))
	data, from, row := v.Data, v.Offsets[0], 0
	for ends := v.Offsets[1:][:len(out)]; row < len(out) && int(from)+wordSize <= len(data); row++ {
		differences := (binary.LittleEndian.Uint64(data[from:int(from)+wordSize])^word)&mask | uint64((ends[row]-from)^size)
		out[row], from = boolWord(differences == 0)^unequal, ends[row]
	}
	// What is left are the last rows, and those that begin as a longer constant does.
	first := row
	if size > wordSize {
		first = 0
	}
	for i := first; i < len(out); i++ {
		if i >= row || out[i] != unequal {
			out[i] = boolWord(bytes.Equal(v.Bytes(i), constant)) ^ unequal
		}
	}
}

func distinct(n *node) kernel {
	a, b := n.args[0], n.args[1]
	compare := comparer(a, b)
	return n.neverNull(func(row int) bool {
		if a.isNull(row) || b.isNull(row) {
			return a.isNull(row) != b.isNull(row)
		}
		return compare(row) != 0
	})
}

// between is value >= low AND value <= high, with the value evaluated once.
func between(n *node) kernel {
	value, low, high := n.args[0], n.args[1], n.args[2]
	toLow, toHigh := comparer(value, low), comparer(value, high)
	var open []bool
	return func(f *frame, active []bool) {
		value.eval(f, active)
		low.eval(f, active)
		open = resize(open, len(active))
		for row, on := range active {
			open[row] = on && (value.isNull(row) || low.isNull(row) || toLow(row) >= 0)
		}
		high.eval(f, open)
		out := n.resetWords(len(active))
		clear(out)
		for row, on := range open {
			switch {
			case !on, !value.isNull(row) && !high.isNull(row) && toHigh(row) > 0:
			case n.anyNull(row):
				n.vec.MarkNull(row)
			default:
				out[row] = 1
			}
		}
	}
}

func in(n *node) kernel {
	value, candidates := n.args[0], n.args[1:]
	if !slices.ContainsFunc(candidates, func(c *node) bool { return !c.isConstant() || c.typ != value.typ || c.isNull(0) }) {
		return inSet(n)
	}
	comparers := make([]func(int) int, len(candidates))
	for i, candidate := range candidates {
		comparers[i] = comparer(value, candidate)
	}
	var open []bool
	return func(f *frame, active []bool) {
		value.eval(f, active)
		open = append(open[:0], active...)
		out := n.resetWords(len(active))
		clear(out)
		for i, candidate := range candidates {
			candidate.eval(f, open)
			for row, on := range open {
				if on && !value.isNull(row) && !candidate.isNull(row) && comparers[i](row) == 0 {
					out[row], open[row] = 1, false
				}
			}
		}
		for row, on := range open {
			if on && n.anyNull(row) {
				n.vec.MarkNull(row)
			}
		}
	}
}

// inSet is IN over constants of the value's own type, whose cost does not grow with the list.
func inSet(n *node) kernel {
	value, candidates := n.args[0], n.args[1:]
	n.args = n.args[:1]
	if value.typ.Kind.InWords() {
		set := make(map[int64]int64)
		for _, candidate := range candidates {
			set[candidate.word(0)] = 1
		}
		return n.perBatch(func(out []int64) {
			for row := range out {
				out[row] = set[value.word(row)]
			}
		})
	}
	const fewCandidates = 6 // for which comparing costs less than hashing
	if len(candidates) <= fewCandidates && !value.isConstant() {
		var equal []int64
		return n.perBatch(func(out []int64) {
			clear(out)
			equal = resize(equal, len(out))
			for _, candidate := range candidates {
				markEqual(equal, value.vec, candidate.bytes(0), 0)
				for row, verdict := range equal {
					out[row] |= verdict
				}
			}
		})
	}
	set := make(map[string]int64)
	for _, candidate := range candidates {
		set[string(candidate.bytes(0))] = 1
	}
	return n.perBatch(func(out []int64) {
		for row := range out {
			out[row] = set[string(value.bytes(row))]
		}
	})
}
