package clickhouse

import (
	"fmt"
	"strconv"

	"braid/column"
)

// route is the way by which a result's values reach a column.
type route uint8

const (
	noRoute route = iota
	direct
	// byText spells each value and reads it as the column's own type, which keeps
	// the rules for rare conversions in one place, package column.
	byText
)

func (t *dataType) routeFrom(from column.Type) route {
	kind, own := from.Kind, t.value.Kind
	text := kind == column.String || kind == column.Bytes
	switch {
	case kind == column.Array && (t.family == arrays || t.family == tuples),
		kind == column.Map && (t.family == dictionaries || t.family == documents || t.names != nil):
		return direct
	case kind == column.JSON:
		return byText // which tells its null from other values
	case own == column.Decimal && kind == own && from.Scale != t.value.Scale:
		return byText
	case kind == own,
		own.IsInteger() && (kind.IsInteger() || kind == column.Bool),
		own == column.Bool && kind.IsInteger(),
		own.IsFloat() && kind.IsFloat(),
		own == column.String && text:
		return direct
	case kind == column.Null, text,
		t.family == texts, t.family == fixedTexts,
		t.family == enums && kind.IsInteger(),
		kind.IsNumber() && (own.IsNumber() || own == column.Timestamp || t.family == wideIntegers),
		kind == column.Date && own == column.Timestamp,
		kind == column.Timestamp && own == column.Date:
		return byText
	}
	return noRoute
}

// takes reports whether there is a route from a type, at every level.
func (t *dataType) takes(from column.Type) bool {
	if t.routeFrom(from) == noRoute {
		return false
	}
	for i := range t.parts {
		if !t.parts[i].takes(t.partFrom(i, from)) {
			return false
		}
	}
	return true
}

// partFrom returns the type of what a value of type from gives to part i of t.
func (t *dataType) partFrom(i int, from column.Type) column.Type {
	switch {
	case t.family == dictionaries && i == 0:
		return column.Of(column.String)
	case t.family != documents && (from.Kind == column.Array || from.Kind == column.Map):
		return from.Element()
	}
	return column.Of(column.JSON)
}

// convert fills c.converted with rows from to to-1 of v, and with NULL for those
// that it returns.
func (c *columnEncoder) convert(v *column.Vector, from, to int) (unreadable []misfit) {
	c.converted.Reset()
	for row := from; row < to; row++ {
		if err := c.convertValue(v, row); err != nil {
			unreadable = append(unreadable, misfit{row, fmt.Errorf("ClickHouse column %q: %w", c.name, err)})
			c.converted.AppendNull()
		}
	}
	return unreadable
}

func (c *columnEncoder) convertValue(v *column.Vector, row int) (err error) {
	kind := v.Type.Kind
	if v.IsNull(row) || kind == column.JSON && string(v.Bytes(row)) == "null" {
		c.converted.AppendNull()
		return nil
	}
	c.text = v.Format(c.text[:0], row)
	quoted := kind == column.JSON && c.text[0] == '"'
	if quoted {
		if c.text, err = appendUnquoted(c.text[:0], v.Bytes(row)); err != nil {
			return err
		}
	}
	spelled := quoted || kind == column.String || kind == column.Bytes
	switch own := c.value.Kind; {
	case c.family == enums && !spelled:
		number, err := strconv.ParseInt(string(c.text), 10, 16)
		name, ok := c.numbered[number]
		if err != nil || !ok {
			return fmt.Errorf("no member of %s has the number %s", column.Quote([]byte(c.plain)), column.Quote(c.text))
		}
		c.text = append(c.text[:0], name...)
		fallthrough
	case own == column.String, own == column.JSON && !spelled:
		c.converted.AppendBytes(c.text)
	case own.IsInteger() && (string(c.text) == "true" || string(c.text) == "false"):
		c.converted.AppendBool(c.text[0] == 't')
	default:
		if err := c.converted.AppendText(c.text); err != nil {
			return err
		}
		if last := c.converted.Len() - 1; own == column.JSON && string(c.converted.Bytes(last)) == "null" {
			c.converted.Truncate(last)
			c.converted.AppendNull()
		}
	}
	return nil
}
