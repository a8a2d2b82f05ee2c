package state

import (
	"bytes"
	"encoding/hex"
	"errors"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"braid/column"
	"braid/exec/tuple"
	"braid/planner/plan"
	"braid/storage"
)

// samplePacker is for rows of a text key, a number and a text. An earlier layout had a
// column that is gone, and then the text.
func samplePacker() (*Packer, *column.Batch) {
	fields := []column.Field{{Type: column.Of(column.String)}, {Type: column.Of(column.Int64)}, {Type: column.Of(column.String)}}
	input := &plan.Input{Key: []int{0}, Flows: []plan.Flow{{Columns: fields}}}
	return NewPacker(input, []plan.Layout{{plan.Dropped, 1}}), column.NewBatch(tuple.WithSystem(fields))
}

const samplePacked = "026b" + "0202" + "035802" + "00" + "06" + "0400000002" + "0206" + "01"

// TestStoredBytes pins the format. A change here needs a new storage.FormatVersion.
func TestStoredBytes(t *testing.T) {
	p, row := samplePacker()
	row.Columns[0].AppendBytes([]byte("k"))
	row.Columns[1].AppendWord(300)
	row.Columns[2].AppendNull()
	system := tuple.SystemOf(row)
	system.Origin.AppendWord(tuple.OriginOf(1, 2, 0))
	system.Offset.AppendWord(3)
	system.Late.AppendBytes(nil)
	packed, o := p.Pack(nil, tuple.Ref{Batch: row, Row: 0}), tuple.Order{Time: -1, Origin: 2, Offset: 3}
	got := []string{hex.EncodeToString(packed), hex.EncodeToString(AppendVersion(nil, o, []byte{7}, false)), hex.EncodeToString(AppendVersion(nil, o, nil, true))}
	const header = "ffffffffffffffff" + "0200000000000000" + "0300000000000000"
	if diff := cmp.Diff([]string{samplePacked, header + "0007", header + "01"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestRowsPackAlikeTogetherAndAlone(t *testing.T) {
	p, batch := samplePacker()
	var rows []int32
	for i := range 3 * runRows {
		batch.Columns[0].AppendBytes(bytes.Repeat([]byte{byte(i)}, i))
		batch.Columns[1].AppendWord(-1 << (i % 64))
		batch.Columns[2].AppendNull()
		tuple.SystemOf(batch).AppendOrder(tuple.Order{Origin: 1, Offset: int64(i)})
		if i%5 != 0 {
			rows = append(rows, int32(i))
		}
	}
	for _, keysOnly := range []bool{false, true} {
		var got, want [][]byte
		p.KeysOnly = keysOnly
		p.packAll(batch, rows, func(i int, row []byte) {
			got, want = append(got, bytes.Clone(row)), append(want, p.Pack(nil, tuple.Ref{Batch: batch, Row: int(rows[i])}))
		})
		if len(got) != len(rows) || !slices.EqualFunc(got, want, bytes.Equal) {
			t.Errorf("%d rows were packed as %x, want %x", len(rows), got, want)
		}
	}
}

func FuzzPackedRow(f *testing.F) {
	packed, err := hex.DecodeString(samplePacked)
	must(f, err)
	f.Add(packed)
	f.Add(append(packed, 0))
	f.Add([]byte("\x02k\x01\x00\x02v\x01\x01\x01"))
	f.Fuzz(func(t *testing.T, packed []byte) {
		p, rows := samplePacker()
		row := PackedRow{packed, 1}
		key, _ := p.KeyOf(packed)
		order := p.OrderOf(row)
		err := p.AppendTo(rows, row)
		if errors.Is(err, storage.ErrCorrupt) {
			return
		}
		tuple.CheckBatch(rows)
		if err != nil || order != tuple.SystemOf(rows).Order(0) || len(key) == 0 {
			t.Errorf("got %v, the key %x, and both %+v and %+v", err, key, order, tuple.SystemOf(rows).Order(0))
		}
	})
}

func FuzzJournalSegment(f *testing.F) {
	record := append(bytes.Repeat([]byte{7}, 2*tuple.DigestLen), "\x04\x01\x02\x03v"...)
	f.Add(record, true)
	f.Add(record[tuple.DigestLen:], false)
	f.Fuzz(func(t *testing.T, segment []byte, grouped bool) {
		rows, want := newMemtable(grouped), map[string]string{}
		for key, value, rest, ok := rows.cutRecord(segment); ok; key, value, rest, ok = rows.cutRecord(rest) {
			rows.put(key, value)
			want[string(key)] = string(value)
		}
		for key, value := range want {
			if got, found := rows.get([]byte(key)); !found || string(got) != value {
				t.Errorf("%x has %x, want %x", key, got, value)
			}
		}
	})
}
