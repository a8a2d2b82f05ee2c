package expr

// connective is AND, which a 0 on either side decides, or OR, which a 1 decides.
//
//go:noinline
func connective(decisive int64) func(*node) kernel {
	return func(n *node) kernel {
		left, right := n.args[0], n.args[1]
		var open []bool
		return func(f *frame, active []bool) {
			left.eval(f, active)
			open = resize(open, len(active))
			lefts, leftMask := left.vec.Words, left.rowMask
			for row, on := range active {
				open[row] = boolWord(on)&(lefts[row&leftMask]^decisive) != 0
			}
			for row := 0; len(left.vec.Nulls) > 0 && row < len(active); row++ {
				open[row] = open[row] || active[row] && left.isNull(row)
			}
			right.eval(f, open)
			out := n.resetWords(len(active))
			if len(left.vec.Nulls) == 0 && !right.hasNullAmong(open) {
				// Verdicts are often as good as random, so this has no branch on them.
				rights, rightMask := right.vec.Words, right.rowMask
				for row, on := range open {
					out[row] = decisive ^ boolWord(on)&(rights[row&rightMask]^decisive)
				}
				return
			}
			for row := range out {
				switch {
				case !open[row], right.word(row) == decisive && !right.isNull(row):
					out[row] = decisive
				case left.isNull(row) || right.isNull(row):
					out[row] = 0
					n.vec.MarkNull(row)
				default:
					out[row] = 1 - decisive
				}
			}
		}
	}
}

func (n *node) hasNullAmong(rows []bool) bool {
	if n.isConstant() {
		return n.isNull(0)
	}
	var found int64
	for row, null := range n.vec.Nulls[:min(len(n.vec.Nulls), len(rows))] {
		found |= boolWord(null) & boolWord(rows[row])
	}
	return found != 0
}

func not(n *node) kernel {
	value := n.args[0]
	return n.perBatch(func(out []int64) {
		for row := range out {
			out[row] = 1 - value.word(row)
		}
	})
}

// neverNull is the kernel of a test that has an answer for NULLs too.
func (n *node) neverNull(test func(row int) bool) kernel {
	return func(f *frame, active []bool) {
		n.evalArgs(f, active)
		out := n.resetWords(len(active))
		for row := range out {
			out[row] = boolWord(test(row))
		}
	}
}

func isNull(n *node) kernel { return n.neverNull(n.args[0].isNull) }

//go:noinline
func isTruth(word int64) func(*node) kernel {
	return func(n *node) kernel {
		value := n.args[0]
		return n.neverNull(func(row int) bool { return value.word(row) == word && !value.isNull(row) })
	}
}
