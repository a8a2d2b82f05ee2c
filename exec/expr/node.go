package expr

import (
	"errors"
	"fmt"
	"slices"

	"braid/column"
	"braid/planner/plan"
)

// maxVectorBytes keeps a result well within the 32 bits of its offsets.
const maxVectorBytes = 1 << 30

var errBatchTooLarge = errors.New("the results for one batch take more than 1 GiB")

// node is a compiled expression and its latest result.
type node struct {
	expr *plan.Expr
	typ  column.Type
	args []*node
	eval kernel
	// vec has a value for each row. That of a row that was not active means nothing.
	vec *column.Vector
	// rowMask turns a row into its index in vec. It is zero for a constant, which
	// has one value for all rows, and otherwise all ones.
	rowMask int
	// forgiving nodes give NULL where others would fail.
	forgiving bool
	text      string
	// mended holds the last argument whose JSON had faults.
	mended []byte
	// inner has the calls in a lambda's body and captures, which are not among its arguments.
	inner []*node
	// geo is set for geoip, and for a constant path into its record.
	geo *geoLookup
	// mends counts what was mended inside the node's lambda.
	mends column.MendCounts
}

// kernel evaluates a node for a batch of len(active) rows.
type kernel func(f *frame, active []bool)

// rowFunc appends one row's result to its node's vector, or says why it cannot.
type rowFunc func(row int) error

func compile(e *plan.Expr) (*node, error) {
	n := &node{expr: e, typ: e.Type, vec: column.NewVector(e.Type), rowMask: -1}
	switch e.Op {
	case plan.OpColumn:
		n.eval = func(f *frame, _ []bool) { n.vec = f.in.Columns[e.Column] }
		return n, nil
	case plan.OpNull:
		n.eval, n.rowMask = func(*frame, []bool) {}, 0
		n.vec.AppendNull()
		return n, nil
	case plan.OpLiteral:
		n.eval, n.rowMask = func(*frame, []bool) {}, 0
		return n, n.vec.AppendText([]byte(e.Text))
	}
	build, ok := kernels[e.Op]
	args := e.Args
	if body, _ := e.Lambda(); body != nil {
		build, args = buildLambda, args[1:]
	} else if !ok {
		return nil, fmt.Errorf("the plan has an unknown operation %q", e.Op)
	}
	for _, arg := range args {
		compiled, err := compile(arg)
		if err != nil {
			return nil, err
		}
		n.args = append(n.args, compiled)
	}
	var err error
	n.eval, err = build(n)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", e, err)
	}
	return n, nil
}

func (n *node) isConstant() bool      { return n.rowMask == 0 }
func (n *node) isNull(row int) bool   { return n.vec.IsNull(row & n.rowMask) }
func (n *node) word(row int) int64    { return n.vec.Words[row&n.rowMask] }
func (n *node) float(row int) float64 { return n.vec.Float(row & n.rowMask) }
func (n *node) bytes(row int) []byte  { return n.vec.Bytes(row & n.rowMask) }

// optional returns argument i, or nil if it was left out.
func (n *node) optional(i int) *node {
	if i < len(n.args) {
		return n.args[i]
	}
	return nil
}

func (n *node) describe() string {
	if n.text == "" {
		n.text = n.expr.String()
	}
	return n.text
}

// evalArgs evaluates every argument, and reports whether any may hold a NULL.
func (n *node) evalArgs(f *frame, active []bool) (nullable bool) {
	for _, arg := range n.args {
		arg.eval(f, active)
		nullable = nullable || len(arg.vec.Nulls) > 0
	}
	return nullable
}

func (n *node) anyNull(row int) bool {
	for _, arg := range n.args {
		if arg.isNull(row) {
			return true
		}
	}
	return false
}

// perRow is the kernel of an operation that is NULL where any argument is.
func (n *node) perRow(compute rowFunc) kernel { return n.eachRow(compute, true) }

// perRowWithNulls is perRow for one that looks at its NULL arguments itself.
func (n *node) perRowWithNulls(compute rowFunc) kernel { return n.eachRow(compute, false) }

func (n *node) eachRow(compute rowFunc, strict bool) kernel {
	return func(f *frame, active []bool) {
		nullable := n.evalArgs(f, active) && strict
		out := n.vec
		out.Reset()
		for row, on := range active {
			if !on || nullable && n.anyNull(row) {
				out.AppendNull()
			} else if err := compute(row); err != nil {
				n.reject(f, row, err)
			} else if len(out.Data) > maxBuiltBytes {
				n.checkSize(f, row)
			}
		}
	}
}

// checkSize lets a long value pass through a function, but not grow: a chain of calls
// could double it each time.
func (n *node) checkSize(f *frame, row int) {
	size := len(n.vec.Bytes(row))
	isAsLong := func(arg *node) bool { return !arg.typ.Kind.InWords() && len(arg.bytes(row)) >= size }
	if size > maxBuiltBytes && !slices.ContainsFunc(n.args, isAsLong) {
		n.reject(f, row, errTooLong)
	} else if len(n.vec.Data) > maxVectorBytes {
		n.reject(f, row, errBatchTooLarge)
	}
}

// perBatch is perRow for an operation on words that cannot fail. It is cheaper to
// fill every row, and clear the NULLs afterwards, than to test each.
func (n *node) perBatch(fill func(out []int64)) kernel {
	return func(f *frame, active []bool) {
		nullable := n.evalArgs(f, active)
		out := n.resetWords(len(active))
		fill(out)
		for i := 0; nullable && i < len(n.args); i++ {
			n.copyNulls(n.args[i], active)
		}
	}
}

// copyNulls makes a result in words NULL in the active rows where an argument is.
func (n *node) copyNulls(arg *node, active []bool) {
	if !arg.hasNullAmong(active) {
		return
	}
	for row, on := range active {
		if on && arg.isNull(row) {
			n.vec.Words[row] = 0
			n.vec.MarkNull(row)
		}
	}
}

// resetWords gives the result that many rows, none NULL, for the caller to fill.
func (n *node) resetWords(rows int) []int64 {
	n.vec.Reset()
	n.vec.Words = resize(n.vec.Words, rows)
	return n.vec.Words
}

// reject replaces the row that is being appended with a NULL.
func (n *node) reject(f *frame, row int, cause error) {
	n.vec.Truncate(row)
	n.vec.AppendNull()
	if !n.forgiving {
		f.failed = append(f.failed, row)
		f.failures.add(n, row, cause)
	}
}

func resize[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }

func boolWord(b bool) int64 {
	if b {
		return 1
	}
	return 0
}
