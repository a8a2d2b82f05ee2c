package planner

import (
	"strconv"

	"braid/column"
	"braid/parser"
)

var operatorRules = map[string]typingRule{
	parser.And: bindLogic, parser.Or: bindLogic, parser.Not: bindLogic, parser.IsTrue: bindLogic, parser.IsFalse: bindLogic,
	"=": bindComparison, "<>": bindComparison, parser.Distinct: bindComparison, parser.In: bindComparison,
	"<": bindOrdering, "<=": bindOrdering, ">": bindOrdering, ">=": bindOrdering, parser.Between: bindOrdering,
	parser.Element: bindAccessor, parser.PathJSON: bindAccessor, parser.PathText: bindAccessor,
	"+": bindArithmetic, "-": bindArithmetic, "*": bindArithmetic, "/": bindArithmetic, "%": bindArithmetic,
	parser.Like: bindLike, parser.ILike: bindLike,
	parser.IsNull: returnsKind(column.Bool),
	parser.Negate: bindSignChange,
	parser.Case:   bindCase,
	"||":          bindConcat,
}

// quotientScale is the least number of digits after the point in a decimal quotient.
const quotientScale = 6

func bindLogic(c *invocation) (*Expr, error) {
	for i, arg := range c.args {
		var err error
		if c.args[i], err = asCondition(c.at, arg); err != nil {
			return nil, err
		}
	}
	return c.returning(column.Of(column.Bool)), nil
}

func bindComparison(c *invocation) (*Expr, error) {
	if err := alignOperands(c.at, c.args); err != nil {
		return nil, err
	}
	normalizeNested(c.args)
	return c.returning(column.Of(column.Bool)), nil
}

var (
	bindOrdering = ordered(bindComparison)
	bindExtreme  = ordered(bindChoice)
)

// ordered is rule for arguments that have an order.
func ordered(rule typingRule) typingRule {
	return func(c *invocation) (*Expr, error) {
		if err := c.requireOrder(); err != nil {
			return nil, err
		}
		return rule(c)
	}
}

func bindNullIf(c *invocation) (*Expr, error) {
	value := c.args[0]
	if err := alignOperands(c.at, c.args); err != nil {
		return nil, err
	}
	if value := c.args[0]; value.Type.Kind.IsNested() {
		normalizeNested(c.args)
		equal := &Expr{Op: "=", Type: column.Of(column.Bool), Args: c.args}
		return &Expr{Op: parser.Case, Type: value.Type, Args: []*Expr{equal, {Op: OpNull, Type: value.Type}, value}}, nil
	}
	if value.Type.Kind.IsNumber() {
		c.args[0] = value
	}
	return c.returning(c.args[0].Type), nil
}

// bindChoice types a function that gives one of its arguments.
func bindChoice(c *invocation) (*Expr, error) {
	t, err := unifyOperands(c.at, c.args)
	if err != nil {
		return nil, err
	}
	return c.returning(t), nil
}

func bindCase(c *invocation) (*Expr, error) {
	last := len(c.args) - 1
	if last%2 != 0 {
		return nil, c.at.Errorf("%s needs a result for each condition, and one more for when none holds", c.name).
			Hintf("add a last argument, such as NULL")
	}
	var results []*Expr
	for i := 0; i < last; i += 2 {
		var err error
		if c.args[i], err = asCondition(c.at, c.args[i]); err != nil {
			return nil, err
		}
		results = append(results, c.args[i+1])
	}
	results = append(results, c.args[last])
	t, err := unifyOperands(c.at, results)
	if err != nil {
		return nil, err
	}
	for i, result := range results {
		c.args[min(2*i+1, last)] = result
	}
	c.op = parser.Case
	return c.returning(t), nil
}

func bindLike(c *invocation) (*Expr, error) {
	if err := c.checkEach(textParameter); err != nil {
		return nil, err
	}
	escape := `\`
	if len(c.args) == 3 {
		if escape = c.args[2].Text; c.args[2].Op != OpLiteral || len([]rune(escape)) > 1 {
			return nil, c.at.Errorf("ESCAPE takes one constant character").Hintf("write ESCAPE '!', or ESCAPE '' for none")
		}
	}
	if pattern := c.args[1]; pattern.Op == OpLiteral {
		if err := CheckLikePattern([]byte(pattern.Text), []byte(escape)); err != nil {
			return nil, c.at.Errorf("bad pattern %s: %v", pattern, err).Hintf("double the escape character to match it")
		}
	}
	return c.returning(column.Of(column.Bool)), nil
}

func bindConcat(c *invocation) (*Expr, error) {
	t := column.Of(column.String)
	for _, arg := range c.args {
		if arg.Type.Kind == column.Bytes {
			t = arg.Type
		}
	}
	for i, arg := range c.args {
		if arg.Type.Kind != column.Bytes {
			c.args[i] = convertTo(convertTo(arg, column.Of(column.String)), t)
		}
	}
	c.op = "concat"
	return c.returning(t), nil
}

func bindArithmetic(c *invocation) (*Expr, error) {
	if err := c.checkEach(numberParameter); err != nil {
		return nil, err
	}
	a, b := c.args[0], c.args[1]
	ka, kb := a.Type.Kind, b.Type.Kind
	floats, integers := ka.IsFloat() || kb.IsFloat(), ka.IsInteger() && kb.IsInteger()
	switch {
	case floats && c.op == "int_div":
		return nil, c.at.Errorf("%s takes integers and decimals, not floats", c.name).Hintf("write trunc(%s / %s)", a, b)
	case floats, integers && c.op == "/":
		t := column.Of(column.Float64)
		c.args[0], c.args[1] = convertTo(a, t), convertTo(b, t)
		return c.returning(t), nil
	case integers && ka != column.Uint64 && kb != column.Uint64:
		return c.returning(column.Of(column.Int64)), nil
	case neverNegative(a) && neverNegative(b) && c.op != "-":
		return c.returning(column.Of(column.Uint64)), nil
	}
	wholeA, wholeB, scaleA, scaleB := wholeDigitsOf(a), wholeDigitsOf(b), int(a.Type.Scale), int(b.Type.Scale)
	switch c.op {
	case "*":
		if scaleA+scaleB > column.MaxDecimalPrecision {
			return nil, c.at.Errorf("%s times %s has more than %d digits after the point", a.Type, b.Type, column.MaxDecimalPrecision).
				Hintf("round one side first, as in round(%s, 6)", a)
		}
		return c.returning(decimalWith(wholeA+wholeB, scaleA+scaleB)), nil
	case "/":
		return c.returning(decimalWith(wholeA+scaleB, max(scaleA, scaleB, quotientScale))), nil
	case "int_div":
		return c.returning(decimalWith(wholeA+scaleB, 0)), nil
	case "%":
		return c.returning(decimalWith(min(wholeA, wholeB), max(scaleA, scaleB))), nil
	}
	return c.returning(decimalWith(max(wholeA, wholeB)+1, max(scaleA, scaleB))), nil
}

func neverNegative(e *Expr) bool {
	return e.Type.Kind.IsUnsigned() || e.Op == OpLiteral && e.Type.Kind.IsSigned() && e.Text[0] != '-'
}

// bindSignChange types negation and abs.
func bindSignChange(c *invocation) (*Expr, error) {
	if err := c.checkEach(numberParameter); err != nil {
		return nil, err
	}
	t := c.args[0].Type
	switch {
	case t.Kind == column.Uint64 && c.op == parser.Negate:
		t = decimalWith(wholeDigits(t), 0)
	case t.Kind.IsInteger() && t.Kind != column.Uint64:
		t = column.Of(column.Int64)
	}
	return c.returning(t), nil
}

// bindRounding types round, floor, ceil and trunc.
func bindRounding(c *invocation) (*Expr, error) {
	digits := 0
	if len(c.args) == 2 {
		var err error
		if digits, err = strconv.Atoi(c.args[1].Text); err != nil || max(digits, -digits) > column.MaxDecimalPrecision {
			return nil, c.at.Errorf("%s takes a constant number of digits from -%d to %[2]d", c.name, column.MaxDecimalPrecision).
				Hintf("write %s(%s, 2)", c.name, c.args[0])
		}
	}
	t := c.args[0].Type
	switch {
	case t.Kind == column.Decimal:
		t = decimalWith(max(wholeDigits(t), -digits)+1, max(0, min(digits, int(t.Scale))))
	case t.Kind.IsInteger() && t.Kind != column.Uint64:
		t = column.Of(column.Int64)
	}
	return c.returning(t), nil
}
