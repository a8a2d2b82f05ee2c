package direct_test

import (
	"encoding/binary"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"braid/column"
	"braid/connectors"
	"braid/connectors/format"
	"braid/connectors/format/debezium"
	"braid/connectors/format/direct"
)

var seeds = flag.Uint64("seeds", 120, "how many random schemas of each format to try")

// sample is a random schema.
type sample struct {
	text string
	// places has each field that is reached through records alone, with the type that suits it.
	places []column.Field
	record func() []byte
	// open returns a transcoder that is also a direct.Reader.
	open func() format.Transcoder
}

var generators = []func(*testing.T, dice) sample{avroSample, protobufSample}

func TestBothWaysAgree(t *testing.T) {
	for _, generate := range generators {
		var total tally
		for seed := range *seeds {
			d := dice{rand.New(rand.NewPCG(seed, 0))}
			compare(t, fmt.Sprint("seed ", seed), d, generate(t, d), &total)
		}
		if total.rows*2 < total.sound || total.errors == 0 {
			t.Errorf("programs gave %d of %d rows and %d errors, which proves little", total.rows, total.sound, total.errors)
		}
	}
}

// FuzzBothWaysAgree has its input make every choice of schema, columns and values.
func FuzzBothWaysAgree(f *testing.F) {
	f.Add([]byte("a"))
	f.Add([]byte(strings.Repeat("choices", 200)))
	f.Fuzz(func(t *testing.T, choices []byte) {
		for _, generate := range generators {
			d := dice{rand.New(&script{choices, rand.NewPCG(uint64(len(choices)), 0)})}
			compare(t, "", d, generate(t, d), new(tally))
		}
	})
}

// script is a source of numbers that follows its bytes for as long as they last.
type script struct {
	rest []byte
	then rand.Source
}

func (s *script) Uint64() uint64 {
	if len(s.rest) < 2 {
		return s.then.Uint64()
	}
	n := uint64(binary.LittleEndian.Uint16(s.rest))
	s.rest = s.rest[2:]
	return (n + 1) * 0x9e3779b97f4a7c15
}

// tally counts the records that gave a row, and the outcomes that were a shortcut's.
type tally struct {
	format.Shortcut
	sound, rows, errors int
}

func (c *tally) Decode(record []byte, out *column.Batch) (covered bool, err error) {
	if c.Shortcut != nil {
		covered, err = c.Shortcut.Decode(record, out)
	}
	if err != nil {
		c.errors++
	} else if covered {
		c.rows++
	}
	return covered, err
}

func newGeneral(fields []column.Field, isTable bool) (connectors.Decoder, *debezium.Flattened) {
	plain := func(fields []column.Field) connectors.Decoder { return debezium.NewPlainDecoder(fields) }
	if isTable {
		table := debezium.NewFlattened(fields, []int{0}[:min(1, len(fields))], plain)
		return table, table
	}
	return debezium.NewFlattenedStream(fields, plain), nil
}

func compare(t *testing.T, name string, d dice, s sample, count *tally) {
	for range 4 {
		fields, isTable := d.columns(s.places), d.oneIn(3)
		general, _ := newGeneral(fields, isTable)
		general = format.Over(s.open(), general)
		fast, table := newGeneral(fields, isTable)
		transcoder := s.open()
		count.Shortcut = direct.NewShortcut(transcoder.(direct.Reader), fields, table)
		fast = format.OverWith(count, transcoder, fast)

		want, got := column.NewBatch(column.Types(fields)), column.NewBatch(column.Types(fields))
		for _, v := range got.Columns {
			v.Data = make([]byte, 0, pick(d, 0, 100, 4096))
		}
		for range 30 {
			record, before := d.damage(s.record()), want.Rows
			if a, b := outcome(general, record, want), outcome(fast, record, got); a != b {
				t.Fatalf("%s: table %v, record %q\n%s\n%+v\nthrough JSON: %s\ndirectly:     %s", name, isTable, record, s.text, fields, a, b)
			}
			count.sound += want.Rows - before
		}
	}
}

// outcome decodes a record, and describes all that its caller could then observe.
func outcome(d connectors.Decoder, record []byte, out *column.Batch) string {
	first := out.Rows
	err := d.Decode(record, out)
	var mends column.MendCounts
	out.DrainMends(&mends)
	text := fmt.Sprint(err, out.Rows, mends, d.(connectors.FieldWatcher).Unseen())
	if changes, ok := d.(connectors.ChangeDecoder); ok && err == nil {
		text += fmt.Sprintf(" %+v", *changes.Change())
	}
	for _, v := range out.Columns {
		text += fmt.Sprint(" | ", v.Len(), v.EpochUnit(), v.IsNull(first))
		if v.Offsets == nil {
			text += fmt.Sprint(v.Words[first:])
		} else {
			text += fmt.Sprintf(" %q", v.Data[v.Offsets[first]:])
		}
	}
	return text
}

var columnTypes = func() []column.Type {
	types := []column.Type{
		column.DecimalOf(38, 0), column.DecimalOf(38, 10), column.DecimalOf(5, 2), column.DecimalOf(38, 38),
		column.TimestampOf(0), column.TimestampOf(3), column.TimestampOf(6), column.TimestampOf(9),
		column.ArrayOf(column.Of(column.Int64)), column.ArrayOf(column.TimestampOf(3)), column.MapOf(column.Of(column.String)),
	}
	for k := column.Bool; k <= column.JSON; k++ {
		if t := column.Of(k); t.IsValid() {
			types = append(types, t)
		}
	}
	return types
}()

// columns chooses among a schema's places, and others that it lacks.
func (d dice) columns(places []column.Field) (fields []column.Field) {
	for i := range d.IntN(7) {
		f := pick(d, places...)
		f.Name, f.NotNull, f.Exact = fmt.Sprint("c", i), d.oneIn(12), d.oneIn(8)
		switch d.IntN(60) {
		case 0, 1:
			f.Path = strings.ToUpper(f.Path)
		case 2:
			f.Path += pick(d, ".a", ".k", "[0]")
		case 3, 4:
			f.Path += "_lacking"
		case 5:
			f.Path = pick(d, "$", "$.", "$.payload.a")
		}
		switch kind := f.Type.Kind; {
		case d.oneIn(5):
			f.Type = pick(d, columnTypes...)
		case d.oneIn(2):
			// Most of the direct conversions are between types of a family.
			f.Type = pick(d, slices.DeleteFunc(slices.Clone(columnTypes), func(t column.Type) bool {
				return t.Kind != kind && (!t.Kind.IsNumber() || !kind.IsNumber() || kind == column.Decimal)
			})...)
			if kind.IsNested() {
				f.Type = column.Of(column.JSON)
			}
		}
		if f.Type.Kind == column.Timestamp && d.oneIn(6) {
			f.Format = pick(d, "epoch_ms", "epoch_s", "%Y-%m-%d", "%Q")
		}
		if d.oneIn(4) {
			f.Zone = time.FixedZone("east", 2*3600)
		}
		fields = append(fields, f)
	}
	return fields
}

func (d dice) damage(record []byte) []byte {
	switch at := d.IntN(len(record) + 1); d.IntN(24) {
	case 0:
		return record[:at]
	case 1:
		return slices.Insert(record, at, byte(d.IntN(256)))
	case 2, 3:
		if at < len(record) {
			record[at] = byte(d.IntN(256))
		}
	}
	return record
}
