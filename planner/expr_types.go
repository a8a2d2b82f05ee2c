package planner

import (
	"slices"
	"strings"

	"braid/column"
	"braid/parser"
)

func isTimeKind(k column.Kind) bool { return k == column.Date || k == column.Timestamp }
func isTextKind(k column.Kind) bool { return k == column.String || k == column.Bytes }

// convertTo spells out a conversion that the caller knows to be allowed.
func convertTo(e *Expr, t column.Type) *Expr {
	if e.Type == t {
		return e
	}
	if e.Op == OpNull {
		return &Expr{Op: OpNull, Type: t}
	}
	if retyped, ok := retypeLiteral(e, t); ok {
		return retyped
	}
	return &Expr{Op: OpCast, Type: t, Args: []*Expr{e}}
}

func canCast(from, to column.Kind) bool {
	return from == to || from == column.Null || from == column.String || to == column.String || from == column.JSON || to == column.JSON ||
		(from.IsNumber() || from == column.Bool) && (to.IsNumber() || to == column.Bool) ||
		isTimeKind(from) && isTimeKind(to) || from.IsNumber() && to == column.Timestamp
}

func bindCast(at parser.Pos, value *Expr, t column.Type, try bool) (*Expr, error) {
	from, to := value.Type.Kind, t.Kind
	switch {
	case value.isStringLiteral() && to.IsNested() && !try:
		return readLiteral(at, value.Text, t)
	case !canCast(from, to):
		problem := at.Errorf("cannot cast %s to %s", value.Type, t)
		switch {
		case isTimeKind(from) && to.IsNumber():
			return nil, problem.Hintf("name the unit with to_epoch(%s) or to_epoch_ms(%[1]s)", value)
		case from.IsNumber() && to == column.Date:
			return nil, problem.Hintf("for epoch seconds, write to_date(from_epoch(%s))", value)
		case from.IsNested():
			return nil, problem.Hintf("pick a part of it with [index] or ['key']")
		}
		return nil, problem.Hintf("to convert its text, cast it to STRING first")
	}
	converted := convertTo(value, t)
	if try && converted != value && converted.Op == OpCast {
		converted.Op = OpTryCast
	}
	return converted, nil
}

// castIsTotal reports whether every value of from converts to to.
func castIsTotal(from, to column.Type) bool {
	switch {
	case to.Kind == column.String:
		return from.Kind != column.Bytes
	case to.Kind == column.Bytes:
		return from.Kind != column.JSON
	case to.Kind == column.JSON:
		return from.Kind != column.String
	case to.Kind == column.Float64:
		return from.Kind.IsNumber() || from.Kind == column.Bool
	case from.Kind == column.Timestamp:
		return to.Kind == column.Date || to.Kind == column.Timestamp && to.Scale <= from.Scale
	case from.Kind.IsInteger() && to.Kind.IsInteger():
		return widerNumber(from, to) == to
	case to.Kind == column.Decimal && (from.Kind.IsInteger() || from.Kind == column.Decimal):
		return wholeDigits(from) <= wholeDigits(to) && from.Scale <= to.Scale
	}
	return false
}

// wholeDigits is how many digits an integer or decimal can have before the point.
func wholeDigits(t column.Type) int {
	switch t.Kind {
	case column.Decimal:
		return int(t.Precision - t.Scale)
	case column.Uint64:
		return 20
	}
	return map[int]int{8: 3, 16: 5, 32: 10, 64: 19}[t.Kind.Bits()]
}

// wholeDigitsOf is wholeDigits, but counts the digits that a literal has.
func wholeDigitsOf(e *Expr) int {
	if e.Op == OpLiteral && e.Type.Kind.IsInteger() {
		return len(strings.TrimPrefix(e.Text, "-"))
	}
	return wholeDigits(e.Type)
}

// decimalWith keeps the scale, and as many whole digits as there is room for.
func decimalWith(whole, scale int) column.Type {
	return column.DecimalOf(uint8(max(1, min(whole+scale, column.MaxDecimalPrecision))), uint8(scale))
}

// widerNumber is the type that comes nearest to holding the values of both a and b.
func widerNumber(a, b column.Type) column.Type {
	if a.Kind > b.Kind {
		a, b = b, a
	}
	switch {
	case a == b:
		return a
	case a.Kind.IsFloat() || b.Kind.IsFloat():
		return column.Of(column.Float64)
	case b.Kind.IsSigned(), a.Kind.IsUnsigned() && b.Kind.IsUnsigned():
		return b
	case b.Kind.IsUnsigned() && b.Kind != column.Uint64:
		return column.Of(max(a.Kind, b.Kind-column.Uint8+column.Int16))
	}
	return decimalWith(max(wholeDigits(a), wholeDigits(b)), int(max(a.Scale, b.Scale)))
}

// widerType is the type in which values of a and b meet, if they can.
func widerType(a, b column.Type) (column.Type, bool) {
	switch {
	case a == b:
		return a, true
	case a.Kind.IsNested() || b.Kind.IsNested():
		return widerNested(a, b)
	case a.Kind.IsNumber() && b.Kind.IsNumber():
		return widerNumber(a, b), true
	case isTimeKind(a.Kind) && isTimeKind(b.Kind):
		return column.TimestampOf(max(a.Scale, b.Scale)), true
	case isTextKind(a.Kind) && isTextKind(b.Kind):
		return column.Of(column.Bytes), true
	}
	return a, false
}

// leadingOperand picks the one of args whose type the literals among them follow.
func leadingOperand(args []*Expr) *Expr {
	firmness := func(e *Expr) int {
		switch {
		case e.Type.Kind == column.Null:
			return 0
		case e.isStringLiteral():
			return 1
		case e.Op == OpLiteral:
			return 2
		}
		return 3
	}
	return slices.MaxFunc(args, func(a, b *Expr) int { return firmness(a) - firmness(b) })
}

// alignOperands checks that args compare with each other. Only literals and
// JSON change type, because comparisons are by value.
func alignOperands(at parser.Pos, args []*Expr) error {
	readJSONAsScalars(args)
	lead := leadingOperand(args)
	for i, arg := range args {
		var err error
		if args[i], err = readBeside(at, arg, lead.Type); err != nil {
			return err
		}
		if _, ok := widerType(lead.Type, args[i].Type); !ok {
			return typeClash(at, "cannot compare %s (%s) with %s (%s)", lead, arg)
		}
	}
	return nil
}

// unifyOperands converts args to one type, and returns it.
func unifyOperands(at parser.Pos, args []*Expr) (column.Type, error) {
	readJSONAsScalars(args)
	lead := leadingOperand(args)
	t := lead.Type
	for i, arg := range args {
		read, err := readBeside(at, arg, t)
		if err != nil {
			return t, err
		}
		var ok bool
		if t, ok = widerType(t, read.Type); !ok {
			return t, typeClash(at, "%s (%s) and %s (%s) have no common type", lead, arg)
		}
		if arg.isStringLiteral() {
			args[i] = read
		}
	}
	for i, arg := range args {
		args[i] = convertTo(arg, t)
	}
	return t, nil
}

func typeClash(at parser.Pos, format string, a, b *Expr) error {
	problem := at.Errorf(format, a, a.Type, b, b.Type)
	if b.Type.Kind == column.JSON {
		a, b = b, a
	}
	if a.Type.Kind == column.JSON {
		return problem.Hintf("%s", jsonCastHint(a, b))
	}
	if a.Type.Kind == column.Array && !b.Type.Kind.IsNested() {
		return problem.Hintf("pick an element, as in %s[1], or search it with array_contains", a.atLeast(bindsAtom))
	}
	if a.Type.Kind.IsNested() && b.Type.Kind.IsNested() && a.Type.Kind != b.Type.Kind {
		return problem.Hintf("give them one type, as in CAST(%s AS JSON)", b)
	}
	if a.Type.Kind == column.String && b.Op != OpLiteral {
		a, b = b, a
	}
	if _, err := bindCast(at, b, a.Type, false); err != nil {
		return problem.Hintf("convert one of them with CAST or a function such as to_epoch")
	}
	return problem.Hintf("give them one type, as in CAST(%s AS %s)", b, a.Type)
}

// unifyKeys gives two join keys one type, in which values are equal exactly when their bytes are.
func unifyKeys(at parser.Pos, left, right *Expr) (l, r *Expr, err error) {
	keys := []*Expr{left, right}
	if err := alignOperands(at, keys); err != nil {
		return nil, nil, err
	}
	normalizeNested(keys)
	a, b := keys[0].Type, keys[1].Type
	t, _ := widerType(a, b)
	// A DOUBLE is not exact for integers and decimals, nor is a DECIMAL that ran out of digits.
	inexact := a.Kind.IsFloat() != b.Kind.IsFloat() || t.Kind == column.Decimal && (!castIsTotal(a, t) || !castIsTotal(b, t))
	for i, key := range keys {
		if inexact {
			keys[i] = &Expr{Op: OpNumberKey, Type: column.Of(column.String), Args: []*Expr{key}}
			continue
		}
		// A time that the finer type cannot hold equals none of its values, so NULL suits it.
		if keys[i], err = bindCast(at, key, t, t.Kind == column.Timestamp); err != nil {
			return nil, nil, err
		}
	}
	return keys[0], keys[1], nil
}
