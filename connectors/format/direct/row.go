// Package direct decodes the records of binary formats straight into columns.
//
// A format compiles a writer's schema and the wanted columns into a program. That checks a whole
// record, and notes the wanted values in a Row, which then appends them. The outcome is always that
// of the general way, which rewrites the record as JSON:
//
//   - A record that the program cannot read, for whatever reason, goes the general way.
//   - A value that does not plainly suit its column is converted from its JSON by the same decoder.
//
// direct_test.go holds the two ways equal.
package direct

import (
	"slices"

	"braid/column"
	"braid/connectors/format"
	"braid/connectors/format/debezium"
	"braid/connectors/format/json"
)

// Reader is a format.Transcoder that can also run programs. It is only ever given one Row.
type Reader interface {
	// Read notes a record's values in row, and reports whether it could.
	Read(record []byte, row *Row) bool
}

// Row has the values of the record at hand. It implements format.Shortcut.
type Row struct {
	// Root is what the columns want of a record.
	Root *Wanted
	// Text is where programs write the values of kind JSON. It is empty at the start of a record.
	Text []byte

	reader  Reader
	values  []*Value
	targets []target
	table   bool
	// unmet lists the levels that the record at hand is the first to enter.
	unmet []*Level
	// budget is how many more values the record may have.
	budget int

	// begin is called before each row, and may be nil.
	begin   func()
	general *json.Decoder
	spelled []byte
}

// NewShortcut returns nil if some field needs the general way for every record. table is the
// general way's decoder for a table, and nil for a stream.
func NewShortcut(reader Reader, fields []column.Field, table *debezium.Flattened) format.Shortcut {
	r := &Row{Root: new(Wanted), reader: reader, table: table != nil, general: json.NewDecoder(fields)}
	if r.table {
		r.begin = table.Begin
	}
	for _, f := range fields {
		t := target{kind: f.Type.Kind, notNull: f.NotNull, times: column.TimeScanner{Zone: f.Zone}}
		if t.kind == column.Timestamp {
			t.nanosPerTick = uint32(f.Type.NanosPerTick())
			t.ticksPerSecond = 1e9 / t.nanosPerTick
		}
		path, err := f.Steps()
		if err == nil && f.Format != "" {
			t.kind = column.Null
			_, err = column.ParseTimeFormat(f.Format, f.Type)
		}
		if err != nil || len(path) == 0 || slices.ContainsFunc(path, func(s column.PathStep) bool { return s.IsIndex }) {
			return nil
		}
		w := r.Root.add(path)
		if w.Value == nil {
			w.Value = r.newValue()
		}
		t.value = w.Value
		r.targets = append(r.targets, t)
	}
	return r
}

func (r *Row) newValue() *Value {
	r.values = append(r.values, new(Value))
	return r.values[len(r.values)-1]
}

// Decode implements format.Shortcut.
func (r *Row) Decode(record []byte, out *column.Batch) (covered bool, err error) {
	for _, v := range r.values {
		v.Kind = Missing
	}
	r.Text, r.unmet, r.budget = r.Text[:0], r.unmet[:0], baseValues+len(record)
	if len(record) > maxRecord || !r.reader.Read(record, r) || r.budget < 0 {
		return false, nil
	}
	for _, v := range r.values {
		if v.Kind >= Text && debezium.MayBePlaceholder(v.Data) {
			return false, nil
		}
	}
	if len(r.unmet) > 0 {
		for _, l := range r.unmet {
			l.met = true
		}
		return false, nil
	}
	if r.begin != nil {
		r.begin()
	}
	vectors := out.Columns[:len(r.targets)]
	for i, to := range vectors {
		switch t := &r.targets[i]; {
		// The commonest values are spared a call.
		case t.value.Kind == Text && t.kind == column.String && appendShortASCII(to, t.value.Data):
		case t.value.Kind == Int && t.kind == column.Int64:
			to.AppendWord(t.value.Word)
		case !t.append(to):
			r.spelled = t.value.AppendJSON(r.spelled[:0])
			if err := r.general.Append(to, i, r.spelled); err != nil {
				for _, v := range vectors {
					v.Truncate(out.Rows)
				}
				return true, err
			}
		}
	}
	out.Rows++
	return true, nil
}

// Level is a place in a program where paths lead into a record.
type Level struct{ met bool }

// Enter notes that the record has a level. The first record that has it goes the general way,
// which keeps track of the columns that no record has had.
func (r *Row) Enter(l *Level) {
	if !l.met {
		r.unmet = append(r.unmet, l)
	}
}

// The general way refuses a record that nests too deep, or whose JSON passes format.MaxJSON. A program
// does not write that JSON, so it keeps within bounds under which neither can happen.
const (
	// MaxDepth is how deep a program goes into records, arrays and maps.
	MaxDepth = 32

	maxRecord  = 96 << 10
	baseValues = 1024
	// valueSize is more than the JSON of any value takes, apart from its name and its own bytes.
	valueSize = 256
)

// Spend counts the members and items that a program reads or skips, and reports whether it may go on.
func (r *Row) Spend(values int) bool {
	r.budget -= values
	return r.budget >= 0
}

// Cost is how many values a member's name or an enum's symbol counts as, given as JSON.
func Cost(name []byte) int { return 1 + len(name)/valueSize }

// MaxText is how long Text may get for a record.
func MaxText(record []byte) int { return 256<<10 + 64*len(record) }
