// Package json decodes JSON records straight into column vectors.
//
// An event is read in two steps. The first checks the syntax of all of it and
// notes where each wanted value lies. The second converts those values, so a
// value that a later member overrides, or that no column needs, is never
// converted and cannot reject the record. The commonest values, which cannot fail
// to convert, may be appended in the first step: see shortcut.go. Most records skip both
// steps, since they differ from an earlier one only in their values: see template.go.
//
// The scan is strict. A record that fails it may be rewritten and read again: see mend.go.
// The encoding of skipped strings is not checked.
package json

import (
	"bytes"
	"fmt"

	"braid/column"
	"braid/column/jsonscan"
	"braid/connectors"
)

// These bound the memory that one record can take.
const (
	maxRecordSize = 64 << 20
	maxEvents     = 1_000_000
	// maxValues is over all its events, where even a missing field takes room.
	maxValues = 16_000_000
)

const byteOrderMark = "\xef\xbb\xbf"

// Decoder reads records of JSON events: an object, an array of objects, or several
// of those one after another. It implements connectors.Decoder and
// connectors.FieldWatcher.
type Decoder struct {
	fields  []column.Field
	readers []reader
	// maxEvents is fewer where there are many fields.
	maxEvents int
	// top is the level of an event's own members, and event is where it lies in top.data.
	top   *level
	event located
	// taken has the fields of the event at hand that shortcuts have appended.
	taken     fieldSet
	templates templates
	// positional is set when a path starts with an index, so that an array is one event.
	positional bool
	// unseen lists the fields that no event has had.
	unseen []int
	// metPayload is set once an event has had a member that may make it a wrapper. wary is
	// set while that or unseen calls for a closer look at each event.
	metPayload, wary bool
	metTombstone     bool
	// payload reads the rows inside wrappers, and openSchema their schemas.
	payload    *Decoder
	openSchema func(schema []byte) (Appender, error)
	// mends are those of the record at hand, which has been rewritten so many times.
	mends     column.Mends
	rewrites  int
	rewritten [maxRewrites][]byte
	// fault is what is wrong with a field's path or format.
	fault error
	// byName reads the keys that do not follow the fields' paths.
	byName *Decoder
	// unescaped holds the last string that had to be rewritten.
	unescaped []byte
	// quoted holds the last key of raw text that was made a string.
	quoted []byte
}

// reader says where a field's value is to be found once an event has been scanned.
type reader struct {
	in      *level
	at      *located
	format  *column.TimeFormat
	times   column.TimeScanner
	reading column.Reading
	notNull bool
	// scansTimes is set for a TIMESTAMP that has no format.
	scansTimes bool
	// route has the slot that each step of the field's path takes.
	route []place
}

func (r *reader) text() []byte { return r.in.data[r.at.start:r.at.end] }

// NewDecoder returns a decoder for the given fields. It fills that many vectors
// of a batch, and leaves any further ones alone.
func NewDecoder(fields []column.Field) *Decoder {
	d := &Decoder{fields: fields, readers: make([]reader, len(fields)), top: newLevel(), wary: true}
	d.maxEvents = min(maxEvents, maxValues/max(1, len(fields)))
	for i, f := range fields {
		r := &d.readers[i]
		path, err := f.Steps()
		if err == nil && f.Format != "" {
			r.format, err = column.ParseTimeFormat(f.Format, f.Type)
		}
		if err != nil {
			d.fault = connectors.Misconfigured(fmt.Errorf("column %q: %w", f.Name, err))
		}
		r.route, r.notNull = d.top.add(path), f.NotNull
		r.reading, r.times.Zone = column.Reading{Zone: f.Zone, Exact: f.Exact}, f.Zone
		r.scansTimes = f.Type.Kind == column.Timestamp && r.format == nil
		d.positional = d.positional || len(path) > 0 && path[0].IsIndex
		d.unseen = append(d.unseen, i)
	}
	// Only now have the levels stopped growing.
	for i := range d.readers {
		r := &d.readers[i]
		r.in, r.at = d.top, &d.event
		if n := len(r.route); n > 0 {
			r.in, r.at = r.route[n-1].level, r.route[n-1].located()
		}
		d.chooseShortcut(i)
		if i < fieldSetSize {
			d.templates.shortcuts = append(d.templates.shortcuts, fieldShortcut{d.shortcutOf(i), !r.notNull})
		}
	}
	return d
}

// Decode appends a row to out for each event in a record. A blank record gives no row,
// and an error leaves out as it was.
func (d *Decoder) Decode(data []byte, out *column.Batch) error {
	if err := d.admit(data); err != nil {
		return err
	}
	if d.templates.pause > 0 {
		d.templates.pause--
	} else if d.mends == 0 && len(data) > 0 && mayFollow(data) {
		if fits, err := d.decodeByTemplate(data, out); fits {
			return err
		}
		first := out.Rows
		err := d.decodeEvents(data, out)
		d.noteMiss(data, err == nil && out.Rows == first+1)
		return err
	}
	return d.decodeEvents(data, out)
}

func (d *Decoder) decodeEvents(data []byte, out *column.Batch) error {
	first, i := out.Rows, 0
	if jsonscan.Peek(data, 0) != '{' {
		i = skipPreamble(data)
	}
	for alone := true; i < len(data); alone = false {
		var end int
		var err error
		switch {
		case d.opensEvent(data[i]):
			end, err = d.decodeEvent(data, i, first, out)
			if err != nil && (!alone || jsonscan.SkipSpace(data, end) < len(data)) {
				err = eventError(out.Rows-first+1, err)
			}
		case data[i] == '[':
			end, err = d.decodeArray(data, i, first, out)
		default:
			err = d.notAnObject(data, i)
		}
		if err != nil {
			return d.decodeAgain(data, out, first, err)
		}
		i = jsonscan.SkipSpace(data, end)
		if i == len(data) {
			break
		}
		if data[i] != '{' && data[i] != '[' {
			return d.decodeAgain(data, out, first, syntaxError(data, i, jsonscan.EndOfRecord))
		} else if bytes.IndexByte(data[end:i], '\n') < 0 {
			d.mends |= column.MendRunTogether
		}
	}
	if d.mends != 0 {
		if mends := d.TakeMends(); out.Rows > first {
			out.MendLast(mends)
		}
	}
	return nil
}

func (d *Decoder) admit(record []byte) error {
	if len(record) > maxRecordSize {
		return errTooLarge
	}
	return d.fault
}

func (d *Decoder) opensEvent(c byte) bool { return c == '{' || c == '[' && d.positional }

// decodeArray reads the array of events that opens at data[i], and returns its end.
func (d *Decoder) decodeArray(data []byte, i, first int, out *column.Batch) (int, error) {
	i = jsonscan.SkipSpace(data, i+1)
	if jsonscan.Peek(data, i) == ']' {
		return i + 1, nil
	}
	for ; ; i = jsonscan.SkipSpace(data, i+1) {
		if jsonscan.Peek(data, i) != '{' {
			end, k, want := jsonscan.Value(data, i)
			if want != jsonscan.Nothing {
				return end, syntaxError(data, end, want)
			}
			return end, fmt.Errorf("event %d is %s, not a JSON object; an array in a record must hold only objects", out.Rows-first+1, k)
		}
		end, err := d.decodeEvent(data, i, first, out)
		if err != nil {
			return end, eventError(out.Rows-first+1, err)
		}
		i = jsonscan.SkipSpace(data, end)
		switch jsonscan.Peek(data, i) {
		case ',':
		case ']':
			return i + 1, nil
		default:
			return i, syntaxError(data, i, jsonscan.CommaOrBracket)
		}
	}
}

// decodeEvent appends the event that opens at data[i], to a record's rows that begin
// at first. It returns the event's end, or that of data if it has none.
func (d *Decoder) decodeEvent(data []byte, i, first int, out *column.Batch) (int, error) {
	end, err := d.locateEvent(data, i, out.Columns[:len(d.readers)])
	if err != nil {
		return end, err
	}
	if out.Rows-first == d.maxEvents {
		return end, fmt.Errorf("a record may hold at most %d events; send smaller records", d.maxEvents)
	}
	if d.wary {
		d.watch()
		if d.metPayload {
			if schema, wrapped := d.locatePayload(); wrapped {
				return end, d.appendWrapped(schema, out)
			} else if d.skipsTombstone() {
				return end, nil
			}
		}
	}
	readers := d.readers
	for i := d.taken.nextAbsent(0); i < len(readers); i = d.taken.nextAbsent(i + 1) {
		r, v := &readers[i], out.Columns[i]
		text := r.text()
		if r.at.kind == plainString && r.takesTime(v, text) {
			continue
		}
		if err := d.appendValue(v, i, text, r.at.kind); err != nil {
			return end, err
		}
	}
	out.Rows++
	return end, nil
}

// takesTime appends a plain string to a TIMESTAMP, if it has a common spelling.
func (r *reader) takesTime(v *column.Vector, quoted []byte) bool {
	return r.scansTimes && r.times.Append(v, quoted[1:len(quoted)-1])
}

func (d *Decoder) appendValue(v *column.Vector, field int, text []byte, k kind) error {
	r := &d.readers[field]
	if k <= null && r.notNull {
		return nullError(d.fields[field], k)
	}
	if err := d.convert(v, text, k, r); err != nil {
		return ValueError(d.fields[field], err)
	}
	return nil
}

// abandon takes back all but the given number of rows.
func (d *Decoder) abandon(out *column.Batch, rows int, reason error) error {
	for _, v := range out.Columns[:len(d.fields)] {
		v.Truncate(rows)
	}
	out.Rows = rows
	return reason
}

// skipPreamble returns where the JSON in a record begins.
func skipPreamble(data []byte) int {
	if bytes.HasPrefix(data, []byte(byteOrderMark)) {
		return jsonscan.SkipSpace(data, len(byteOrderMark))
	}
	return jsonscan.SkipSpace(data, 0)
}

// notAnObject explains a record that does not open with a brace.
func (d *Decoder) notAnObject(data []byte, start int) error {
	end, k, want := jsonscan.Whole(data, start)
	if want != jsonscan.Nothing {
		return syntaxError(data, end, want)
	}
	return fmt.Errorf("the record is %s, not a JSON object; send one object in each record", k)
}
