// Package csv turns rows of CSV, as people and spreadsheets save them, into JSON
// objects that the JSON decoder reads.
//
// What a file does not say about itself (its delimiter, header, decimal mark and
// order of day and month) is found once, from its first SampleSize bytes. Every row
// is then read without regard to any other, so reading can resume anywhere.
package csv

import (
	"errors"
	"fmt"
	"slices"
	"unicode/utf8"

	"braid/column"
)

// Options are a source's columns and CSV options. An empty option is found from
// the text.
type Options struct {
	// Fields are all the declared columns that are read from records, in order.
	Fields []column.Field
	// Header is "true" or "false".
	Delimiter, DecimalMark, Header, Encoding string
}

// usualDelimiters has the comma last, since it is the one that values hold too.
const usualDelimiters = "\t;|,"

// delimiters lists those that the text may use.
func (o Options) delimiters() (string, error) {
	switch d := o.Delimiter; {
	case d == "":
		return usualDelimiters, nil
	case len(d) != 1 || d[0] >= utf8.RuneSelf || d == `"` || d == "\n" || d == "\r":
		return "", fmt.Errorf("the delimiter %q is not one ASCII character, or is a quote or a line break", d)
	default:
		return d, nil
	}
}

// target is a member of the JSON objects, and the cell that it comes from.
type target struct {
	name string
	// label is the name as JSON, with its colon.
	label []byte
	// kind is String for a cell that is passed as it is.
	kind column.Kind
	cell int
	// shown has the conventions that the column's values, or an option, call for.
	shown conventions
}

// targets gives one for each field, in the order of the cells where there is no
// header. Fields whose paths start at the same cell share one.
func (o Options) targets() ([]target, error) {
	var targets []target
	for _, f := range o.Fields {
		t := target{name: f.Name, kind: f.Type.Kind, cell: len(targets)}
		if f.Format != "" {
			t.kind = column.String
		}
		if f.Path != "" {
			steps, err := column.ParsePath(f.Path)
			switch {
			case err != nil:
				return nil, err
			case len(steps) == 0 || steps[0].IsIndex:
				return nil, fmt.Errorf(`the PATH of %q must start with a column of the CSV, as in '$["Unit price"]'`, f.Name)
			case len(steps) > 1:
				t.kind = column.JSON
			}
			t.name = steps[0].Key
		}
		t.label = append(column.AppendJSONString(nil, []byte(t.name)), ':')
		if i := slices.IndexFunc(targets, func(other target) bool { return other.name == t.name }); i < 0 {
			targets = append(targets, t)
		} else if targets[i].kind != t.kind {
			targets[i].kind = column.String
		}
	}
	if len(targets) == 0 {
		return nil, errors.New("no column is declared to read from the CSV")
	}
	return targets, nil
}
