package debezium

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"braid/column"
	"braid/connectors"
	"braid/connectors/format/json"
)

// Flattened decodes a table's plain rows. They may be change events that the transform
// ExtractNewRecordState has flattened, which keep their placeholders, and whose deletes
// may have null for a value. It implements connectors.ChangeDecoder and
// connectors.FieldWatcher.
type Flattened struct {
	fields     []column.Field
	newDecoder func([]column.Field) connectors.Decoder
	plain      connectors.Decoder
	key        []int
	// large is set if a field can lead into a large value.
	large  bool
	change column.Change

	// lenient takes NULL in any column, and is made at the first placeholder.
	lenient connectors.Decoder
	blanked []byte
}

// NewFlattened returns a decoder over those that newDecoder makes for plain rows. key lists
// the fields of the primary key.
func NewFlattened(fields []column.Field, key []int, newDecoder func([]column.Field) connectors.Decoder) *Flattened {
	d := &Flattened{fields: fields, newDecoder: newDecoder, plain: newDecoder(fields), key: key}
	d.change.Log.Time = connectors.NoTime
	for i, f := range fields {
		d.large = d.large || f.MayBeLarge() && !slices.Contains(key, i)
	}
	return d
}

// Change describes the record that was read last.
func (d *Flattened) Change() *column.Change { return &d.change }

// Unseen lists the fields that no row has had.
func (d *Flattened) Unseen() []connectors.UnseenField {
	watcher, watches := d.plain.(connectors.FieldWatcher)
	if !watches {
		return nil
	}
	unseen := watcher.Unseen()
	if other, ok := d.lenient.(connectors.FieldWatcher); ok {
		also := other.Unseen()
		unseen = slices.DeleteFunc(unseen, func(u connectors.UnseenField) bool {
			return !slices.ContainsFunc(also, func(o connectors.UnseenField) bool { return o.Field == u.Field })
		})
	}
	return unseen
}

// Begin makes Change that of a plain row.
func (d *Flattened) Begin() {
	c := &d.change
	c.Op, c.Unchanged, c.Doubt, c.Move, c.Announced, c.Flattened = column.Upsert, c.Unchanged[:0], nil, 0, false, false
	c.LacksOp = false
}

// Decode appends a record's rows.
func (d *Flattened) Decode(value []byte, out *column.Batch) (err error) {
	d.Begin()
	c := &d.change
	if d.isNull(value) {
		c.Op = column.Tombstone
		return nil
	}
	if !d.isMarked(value) || !d.inspect(value) {
		return d.decodePlain(value, out)
	}
	row := out.Rows
	if len(c.Unchanged) > 0 {
		err = d.decodeBlanked(out)
	} else {
		err = d.plain.Decode(value, out)
	}
	if err == nil && c.Op == column.Delete && out.Rows > row && slices.ContainsFunc(d.key, func(i int) bool { return isFiller(out.Columns[i], row) }) {
		c.Doubt = ErrLoneFiller
	}
	return err
}

// decodePlain reads a record that has no mark, and may be a tombstone that isNull does not know.
func (d *Flattened) decodePlain(value []byte, out *column.Batch) error {
	first := out.Rows
	err := d.plain.Decode(value, out)
	if plain, ok := d.plain.(*json.Decoder); !ok || !plain.TakeTombstone() || err != nil {
		return err
	}
	if out.Rows > first {
		out.Truncate(first)
		return errors.New("the record has rows and a null payload; send a tombstone as a record of its own")
	}
	d.change.Op = column.Tombstone
	return nil
}

// isMarked looks for Debezium's names. They begin with two underscores, which few other records have.
func (d *Flattened) isMarked(value []byte) bool {
	return bytes.Contains(value, []byte("__")) && hasMark(value) || d.large && hasBinaryPlaceholder(value)
}

func hasMark(value []byte) bool {
	return bytes.Contains(value, []byte("__de")) || bytes.Contains(value, []byte(`__op"`))
}

// isFiller is isZero for a value that has been decoded.
func isFiller(v *column.Vector, row int) bool { return isZero(v.AppendJSON(nil, row)) }

// isNull reports whether a value is null, as Kafka Connect writes one that has a schema.
func (d *Flattened) isNull(value []byte) bool {
	const wrapped = `"payload":null}`
	if len(value) <= len(wrapped) {
		return string(bytes.TrimSpace(value)) == "null"
	}
	return string(value[len(value)-len(wrapped):]) == wrapped && bytes.HasPrefix(value, []byte(`{"schema":`)) &&
		column.ValidJSON(value) && isWrapper(value)
}

// isWrapper reports whether a valid object has only Kafka Connect's schema and a payload.
func isWrapper(object []byte) bool {
	members := 0
	for name, value := range column.Members(object) {
		members++
		if string(name) != `"payload"` && (string(name) != `"schema"` || !isObject(value) && !isAbsent(value)) {
			return false
		}
	}
	return members == 2
}

// inspect reads what Debezium has put in a row, and reports whether there is any. It copies
// the record with null for each placeholder, and lists the fields that those stand for.
func (d *Flattened) inspect(value []byte) bool {
	value = bytes.TrimSpace(value)
	if !isObject(value) || !column.ValidJSON(value) {
		return false
	}
	row, wrapped := value, false
	for name, member := range column.Members(value) {
		if string(name) == `"payload"` && isObject(member) && !isPlaceholder(member) && (isWrapper(value) || soleMember(value, `"payload"`) != nil) {
			row, wrapped = member, true
		}
	}
	// The placeholders lie inside value, whose other bytes are copied as they are.
	d.blanked = d.blanked[:0]
	c, copied := &d.change, 0
	var hasDeleted, hasOp bool
	for name, member := range column.Members(row) {
		hasDeleted, hasOp = hasDeleted || string(name) == `"__deleted"`, hasOp || string(name) == `"__op"`
		switch {
		case string(name) == `"__deleted"` && (string(member) == `"true"` || string(member) == "true"):
			c.Op, c.Flattened = column.Delete, true
		case string(name) == `"__op"` && string(member) == `"u"` && c.Op == column.Upsert:
			c.Op, c.Flattened = column.Update, true
		case string(name) == `"__deleted"` || string(name) == `"__op"`:
			c.Flattened = true
		}
		if !isPlaceholder(member) {
			continue
		}
		c.Flattened = true
		start := cap(value) - cap(member)
		d.blanked, copied = append(append(d.blanked, value[copied:start]...), "null"...), start+len(member)
		name, _ = column.Unquote(nil, name)
		for i, f := range d.fields {
			if readsInRow(f, row, string(name), wrapped) && !slices.Contains(c.Unchanged, i) {
				c.Unchanged = append(c.Unchanged, i)
			}
		}
	}
	d.blanked = append(d.blanked, value[copied:]...)
	c.LacksOp = hasDeleted && !hasOp
	return c.Flattened
}

func (d *Flattened) decodeBlanked(out *column.Batch) error {
	if d.lenient == nil {
		fields := slices.Clone(d.fields)
		for i := range fields {
			fields[i].NotNull = false
		}
		d.lenient = d.newDecoder(fields)
	}
	row := out.Rows
	if err := d.lenient.Decode(d.blanked, out); err != nil || out.Rows == row {
		return err
	}
	for i, f := range d.fields {
		if f.NotNull && out.Columns[i].IsNull(row) && !slices.Contains(d.change.Unchanged, i) {
			out.Truncate(row)
			return fmt.Errorf("field %q is missing or null, but its column is NOT NULL; send a value or drop NOT NULL", f.Name)
		}
	}
	return nil
}

// readsInRow reports whether a field reads one of a row's members. Where the row is wrapped, the
// path may spell out the wrapper. A name in another case counts only if the row lacks the exact one.
func readsInRow(f column.Field, row []byte, member string, wrapped bool) bool {
	path, _ := f.Steps()
	leadsTo := func(step int) bool {
		if step >= len(path) || !strings.EqualFold(path[step].Key, member) {
			return false
		}
		return path[step].Key == member || !hasMember(row, path[step].Key)
	}
	return leadsTo(0) || wrapped && readsMember(f, "payload") && leadsTo(1)
}

func hasMember(object []byte, key string) bool {
	for quoted := range column.Members(object) {
		if name, _ := column.Unquote(nil, quoted); string(name) == key {
			return true
		}
	}
	return false
}
