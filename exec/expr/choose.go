package expr

// choosing is the kernel of an operation that gives one of its arguments. choose
// evaluates them, and sets each row's choice or leaves it nil for NULL.
func (n *node) choosing(choose func(f *frame, active []bool, choices []*node)) kernel {
	var choices []*node
	return func(f *frame, active []bool) {
		choices = resize(choices, len(active))
		clear(choices)
		choose(f, active, choices)
		if n.typ.Kind.InWords() {
			n.takeWords(choices)
			return
		}
		n.vec.Reset()
		for row, choice := range choices {
			if choice == nil {
				n.vec.AppendNull()
				continue
			}
			n.vec.AppendFrom(choice.vec, row&choice.rowMask)
			if len(n.vec.Data) > maxVectorBytes {
				n.reject(f, row, errBatchTooLarge)
			}
		}
	}
}

func (n *node) takeWords(choices []*node) {
	out := n.resetWords(len(choices))
	for row, choice := range choices {
		if choice == nil || choice.isNull(row) {
			out[row] = 0
			n.vec.MarkNull(row)
		} else {
			out[row] = choice.word(row)
		}
	}
}

func caseWhen(n *node) kernel {
	shareOperand(n.args)
	var open, taken []bool
	return n.choosing(func(f *frame, active []bool, choices []*node) {
		open, taken = append(open[:0], active...), resize(taken, len(active))
		args := n.args
		for ; len(args) > 1; args = args[2:] {
			condition, result := args[0], args[1]
			condition.eval(f, open)
			take(condition, result, open, taken, choices)
			result.eval(f, taken)
		}
		otherwise := args[0]
		otherwise.eval(f, open)
		for row, on := range open {
			if on {
				choices[row] = otherwise
			}
		}
	})
}

// take chooses a result for the open rows that meet a condition, and moves them to taken.
func take(condition, result *node, open, taken []bool, choices []*node) {
	clear(taken)
	verdicts, mask := condition.vec.Words, condition.rowMask
	for row, on := range open {
		if verdicts[row&mask] == 1 && on {
			choices[row], open[row], taken[row] = result, false, true
		}
	}
}

// shareOperand has CASE f(x) WHEN 1 ... WHEN 2 ... evaluate f(x) once, though the plan repeats it in
// each condition. The first condition has every row that a later one has.
func shareOperand(args []*node) {
	if args[0].expr.Op != "=" || len(args[0].args[0].args) == 0 {
		return
	}
	first := args[0].args[0]
	for i := 2; i+1 < len(args); i += 2 {
		if args[i].expr.Op == "=" && args[i].args[0].expr.Equal(first.expr) {
			later := args[i].args[0]
			later.args, later.eval = nil, func(*frame, []bool) { later.vec = first.vec }
		}
	}
}

func coalesce(n *node) kernel {
	var open []bool
	return n.choosing(func(f *frame, active []bool, choices []*node) {
		open = append(open[:0], active...)
		for _, arg := range n.args {
			arg.eval(f, open)
			for row, on := range open {
				if on && !arg.isNull(row) {
					choices[row], open[row] = arg, false
				}
			}
		}
	})
}

func nullIf(n *node) kernel {
	value, other := n.args[0], n.args[1]
	compare := comparer(value, other)
	return n.choosing(func(f *frame, active []bool, choices []*node) {
		n.evalArgs(f, active)
		for row, on := range active {
			if on && (other.isNull(row) || compare(row) != 0) {
				choices[row] = value
			}
		}
	})
}

// extreme is LEAST for an order of -1, and GREATEST for 1.
//
//go:noinline
func extreme(order int) func(*node) kernel {
	return func(n *node) kernel {
		// The arguments have one type, so one comparer serves whichever two these stand for.
		challenger, best := &node{typ: n.typ}, &node{typ: n.typ}
		compare := comparer(challenger, best)
		return n.choosing(func(f *frame, active []bool, choices []*node) {
			n.evalArgs(f, active)
			for _, arg := range n.args {
				challenger.vec, challenger.rowMask = arg.vec, arg.rowMask
				for row, on := range active {
					if !on || arg.isNull(row) {
						continue
					}
					if choice := choices[row]; choice != nil {
						best.vec, best.rowMask = choice.vec, choice.rowMask
						if compare(row) != order {
							continue
						}
					}
					choices[row] = arg
				}
			}
		})
	}
}
