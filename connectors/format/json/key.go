package json

import (
	"errors"
	"fmt"
	"slices"

	"braid/column"
)

var errNoKey = errors.New("the record has neither a value nor a key; to delete a row, send its primary key as the record's key")

// DecodeKey appends a row that has only the given columns, and NULL in the rest.
// The key is an object with those fields or, for one column, the bare value: a
// JSON scalar, or else raw text.
func (d *Decoder) DecodeKey(key []byte, columns []int, out *column.Batch) error {
	if len(key) == 0 {
		return errNoKey
	}
	raw, err := d.locateKey(key, columns)
	if err != nil {
		return fmt.Errorf("key: %w", err)
	}
	for i, v := range out.Columns[:len(d.fields)] {
		switch at := d.found[i]; {
		case !slices.Contains(columns, i):
			v.AppendNull()
		case raw:
			err = v.AppendText(key)
		case at.kind <= null:
			return d.abandon(out, fmt.Errorf("key: field %q is %s; the key must hold every column of the primary key", d.fields[i].Name, at.kind))
		default:
			err = d.convert(v, key[at.start:at.end], at.kind)
		}
		if err != nil {
			return d.abandon(out, fmt.Errorf("key: %w", valueError(d.fields[i].Name, err)))
		}
	}
	out.Rows++
	return nil
}

// locateKey fills d.found, or reports that the whole key is one column's raw text.
func (d *Decoder) locateKey(key []byte, columns []int) (raw bool, err error) {
	if len(key) > maxRecordSize {
		return false, errTooLarge
	}
	start := skipPreamble(key)
	end, k, want := d.scanWhole(key, start)
	if want == nothing && k == object {
		if end, want = d.locate(key, start); want != nothing {
			return false, syntaxError(key, end, want)
		}
		return false, nil
	}
	if len(columns) != 1 {
		if want != nothing && peek(key, start) == '{' || foreignFormat(key) != nil {
			return false, syntaxError(key, end, want)
		}
		return false, fmt.Errorf("%s is not a JSON object; a primary key of %d columns needs an object with a field for each", column.Quote(key), len(columns))
	}
	target := d.fields[columns[0]].Type.Kind
	if want != nothing {
		// Raw text may well have a control character between its parts.
		if target == column.Bytes || target == column.String && key[0] != 0 {
			return true, nil
		}
		return true, foreignFormat(key)
	}
	d.found[columns[0]] = located{start: int32(start), end: int32(end), kind: k}
	// Text that only happens to look like JSON, such as 42, is kept as it is.
	return !target.InWords() && target != column.Decimal && k != null && !k.isString(), nil
}
