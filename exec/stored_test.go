package exec

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"

	"braid/column"
	"braid/planner"
	"braid/storage"
)

// samplePacker is for rows of a text key, a number and a text. An earlier layout had a
// column that is gone, and then the text.
func samplePacker() (*packer, *column.Batch) {
	fields := []column.Field{{Type: column.Of(column.String)}, {Type: column.Of(column.Int64)}, {Type: column.Of(column.String)}}
	input := &planner.Input{Key: []int{0}, Flow: planner.Flow{Columns: fields}}
	return newPacker(input, []planner.Layout{{planner.Dropped, 1}}), column.NewBatch(withTrailer(fields))
}

const samplePacked = "026b" + "0202" + "035802" + "00" + "06" + "0400000002" + "0206" + "01"

// TestStoredBytes pins the format. A change here needs a new storage.FormatVersion.
func TestStoredBytes(t *testing.T) {
	p, row := samplePacker()
	row.Columns[0].AppendBytes([]byte("k"))
	row.Columns[1].AppendWord(300)
	row.Columns[2].AppendNull()
	trailer := trailerOf(row)
	trailer.origin.AppendWord(originOf(1, 2, 0))
	trailer.offset.AppendWord(3)
	trailer.late.AppendBytes(nil)
	packed, o := p.pack(nil, ref{row, 0}), order{time: -1, origin: 2, offset: 3}
	got := []string{hex.EncodeToString(packed), hex.EncodeToString(appendVersion(nil, o, []byte{7}, false)), hex.EncodeToString(appendVersion(nil, o, nil, true))}
	const header = "ffffffffffffffff" + "0200000000000000" + "0300000000000000"
	if diff := cmp.Diff([]string{samplePacked, header + "0007", header + "01"}, got); diff != "" {
		t.Error(diff)
	}
}

// TestStoredSummaries keeps a field from being renamed, which would read as zero in silence.
func TestStoredSummaries(t *testing.T) {
	const flow = `{"In":1,"Passed":2,"Filtered":3,"Rejected":4,"Unnested":5}`
	for stored, into := range map[string]any{
		`{"Watermarks":[1,2],"Sides":[{"In":1,"Matched":2,"Unmatched":[{"Rows":1,"Keys":["k"]},{},{},{},{},{}],"SetAside":3},{}],"Duplicates":1,"Flow":` + flow + `,
			"Logs":[{"Front":1,"Hot":2,"Open":3,"Waiting":4,"Bytes":5,"Index":{"Next":2,
				"Runs":[{"Number":1,"FirstBlock":1,"EndBlock":2,"Entries":3,"FilterWords":1,"Earliest":4,"Latest":5}]}},{}],
			"Table":{"Bytes":1},"Kept":{"Rows":1,"Bytes":2},"Evicted":1,"Rereads":1,"Retracted":1,"Version":1}`: new(shardSummary),
		`{"Position":{"Offset":1},"HighestTime":1,"HighestStamp":2,"Watermark":3,"Deleted":4,"GapAt":5,"LoadedAt":6,"Load":{"At":1,"Taken":2,"Rejected":3},
			"Next":1,"Rereads":1,"RereadTo":2,"ReachedStamp":3,"PastIsStale":true,"Read":1,"Skipped":2,"Rejected":3,"Late":4,"Flows":[` + flow + `]}`: new(partitionSummary),
	} {
		decoder := json.NewDecoder(bytes.NewReader([]byte(stored)))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(into); err != nil {
			t.Errorf("%T: %v", into, err)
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
		row := packedRow{packed, 1}
		key, _ := p.keyOf(packed)
		order := p.orderOf(row)
		if err := p.appendTo(rows, row); errors.Is(err, storage.ErrCorrupt) {
			return
		} else if checkBatch(rows); err != nil || order != trailerOf(rows).order(0) || len(key) == 0 {
			t.Errorf("got %v, the key %x, and both %+v and %+v", err, key, order, trailerOf(rows).order(0))
		}
	})
}

func FuzzJournalSegment(f *testing.F) {
	record := append(bytes.Repeat([]byte{7}, 2*digestLen), "\x04\x01\x02\x03v"...)
	f.Add(record, true)
	f.Add(record[digestLen:], false)
	f.Fuzz(func(t *testing.T, segment []byte, grouped bool) {
		rows, want := newRecentRows(grouped), map[string]string{}
		for key, value, rest, ok := rows.cutRecord(segment); ok; key, value, rest, ok = rows.cutRecord(rest) {
			rows.put(key, value)
			want[string(key)] = string(value)
			if _, _, err := cutOrder(value); err != nil && !errors.Is(err, storage.ErrCorrupt) {
				t.Error(err)
			}
		}
		for key, value := range want {
			if got, found := rows.get([]byte(key)); !found || string(got) != value {
				t.Errorf("%x has %x, want %x", key, got, value)
			}
		}
	})
}
