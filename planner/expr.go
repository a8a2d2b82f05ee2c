package planner

import (
	"slices"

	"braid/column"
	"braid/parser"
)

// The operations that have no name of their own in SQL.
const (
	// OpCast converts its argument to the expression's type, or fails the row.
	OpCast Op = "cast"
	// OpTryCast gives NULL where OpCast fails.
	OpTryCast Op = "try_cast"
	// OpAddInterval and OpSubtractInterval take a time, a count and a unit's name.
	OpAddInterval      Op = "+ interval"
	OpSubtractInterval Op = "- interval"
	// OpNumberKey spells a number so that equal values of any type have equal text.
	OpNumberKey Op = "number_key"
	// OpUnhex is a BYTES literal, whose argument is hexadecimal because a plan holds only UTF-8.
	OpUnhex Op = "unhex"
)

// bindExpr gives e its types. resolve says what a column's name stands for.
func bindExpr(e parser.Expr, resolve func(*parser.ColumnRef) (*Expr, error)) (*Expr, error) {
	switch e := e.(type) {
	case *parser.ColumnRef:
		return resolve(e)
	case *parser.Literal:
		return bindLiteral(e)
	case *parser.Cast:
		value, err := bindExpr(e.Value, resolve)
		if err != nil {
			return nil, err
		}
		return bindCast(e.Pos, value, e.Type, e.Try)
	case *parser.Call:
		return bindCall(e, resolve)
	}
	return nil, e.Position().Errorf("an INTERVAL can only be added to a time or subtracted from one").
		Hintf("write the time first, as in ts + INTERVAL 1 HOUR")
}

// bindCondition is bindExpr for an expression that must be a BOOLEAN.
func bindCondition(e parser.Expr, resolve func(*parser.ColumnRef) (*Expr, error)) (*Expr, error) {
	bound, err := bindExpr(e, resolve)
	if err != nil {
		return nil, err
	}
	return asCondition(e.Position(), bound)
}

func asCondition(at parser.Pos, e *Expr) (*Expr, error) {
	if e.Type.Kind != column.Bool && e.Type.Kind != column.Null {
		return nil, at.Errorf("a condition must be BOOLEAN, but %s is %s", e, e.Type).
			Hintf("compare it with something, or test it with IS NOT NULL")
	}
	return convertTo(e, column.Of(column.Bool)), nil
}

func bindCall(call *parser.Call, resolve func(*parser.ColumnRef) (*Expr, error)) (*Expr, error) {
	// An unknown name comes first, because its arguments may make sense only to it.
	if _, err := findOperation(call.Pos, call.Name); err != nil {
		return nil, err
	}
	operands := call.Args
	var interval *parser.Interval
	if (call.Name == "+" || call.Name == "-") && len(operands) == 2 {
		if interval, _ = operands[1].(*parser.Interval); interval != nil {
			operands = []parser.Expr{operands[0], interval.Count}
		}
	}
	args := make([]*Expr, len(operands))
	for i, operand := range operands {
		var err error
		if args[i], err = bindExpr(operand, resolve); err != nil {
			return nil, err
		}
	}
	if interval != nil {
		return bindInterval(&invocation{at: call.Pos, name: call.Name, args: args}, interval.Unit)
	}
	return apply(call.Pos, call.Name, args...)
}

// invocation is one use of an operator or function, whose arguments are bound.
type invocation struct {
	at parser.Pos
	// name is what errors call it, and op what the plan does.
	name string
	op   Op
	args []*Expr
}

// typingRule checks an invocation and gives the expression that it stands for.
type typingRule func(*invocation) (*Expr, error)

func (c *invocation) returning(t column.Type) *Expr { return &Expr{Op: c.op, Type: t, Args: c.args} }

// apply type-checks an operator or function over bound arguments.
func apply(at parser.Pos, name string, args ...*Expr) (*Expr, error) {
	rule, err := findOperation(at, name)
	if err != nil {
		return nil, err
	}
	return rule(&invocation{at: at, name: name, op: Op(name), args: slices.Clone(args)})
}

func findOperation(at parser.Pos, name string) (typingRule, error) {
	if rule, ok := operatorRules[name]; ok {
		return rule, nil
	}
	return findFunction(at, name)
}

// CanFail reports whether some value can make e reject its row.
func (e *Expr) CanFail() bool {
	if slices.ContainsFunc(e.Args, (*Expr).CanFail) {
		return true
	}
	switch e.Op {
	case OpCast:
		return !castIsTotal(e.Args[0].Type, e.Type)
	case parser.Like, parser.ILike, "regexp_like", "regexp_extract":
		return e.Args[1].Op != OpLiteral
	case "extract", "format_timestamp", "split_part":
		return len(e.Args) == 3 && e.Args[2].Op != OpLiteral
	case parser.Element, parser.PathJSON, parser.PathText, "otel_attribute":
		// Half of a surrogate pair is JSON, but not text. Nested values hold none.
		return e.Args[0].Type.Kind == column.String
	case opNormalize, "cardinality", "array_contains", "split", "map_keys", "map_values", "to_json", "toJSONString",
		"to_base64", "to_hex", "hex":
		return false
	case OpColumn, OpLiteral, OpNull, OpTryCast, OpNumberKey, OpUnhex,
		"=", "<>", "<", "<=", ">", ">=", parser.Distinct, parser.In, parser.Between,
		parser.And, parser.Or, parser.Not, parser.IsNull, parser.IsTrue, parser.IsFalse,
		parser.Case, "coalesce", "nullif", "least", "greatest",
		"lower", "upper", "trim", "ltrim", "rtrim", "length", "octet_length", "substr",
		"starts_with", "ends_with", "position", "sha256", "md5", "to_epoch", "to_epoch_ms", "to_epoch_us",
		"url_protocol", "url_host", "url_port", "url_path", "url_query", "url_fragment", "url_parameter", "url_decode":
		return false
	}
	return true
}
