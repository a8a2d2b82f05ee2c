package json

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"braid/column"
)

// roomyBatch is an empty batch whose vectors need not grow, as shortcuts require.
func roomyBatch(fields []column.Field) *column.Batch {
	b := column.NewBatch(column.Types(fields))
	for _, v := range b.Columns {
		v.Words, v.Data = make([]int64, 0, 4), make([]byte, 0, 128)
		if v.Offsets != nil {
			v.Offsets = slices.Grow(v.Offsets, 4)
		}
	}
	return b
}

var shortcutFields = []column.Field{
	field("s", column.String), field("i8", column.Int8), field("u8", column.Uint8), field("i", column.Int64), field("u", column.Uint64),
	field("i32", column.Int32), field("twin", column.String), field("TWIN", column.String), field("f", column.Float64),
	field(strings.Repeat("n", 29), column.String), field(strings.Repeat("n", 30), column.String),
	{Name: "inner", Path: "$.o.s", Type: column.Of(column.String)},
}

// nearlySimpleRecord has members at the edges of what followLabels takes. Records of one
// layout have the same labels, which may repeat.
func nearlySimpleRecord(rng *rand.Rand, layout uint64) []byte {
	names := []string{"s", "s", "S", "i8", "u8", "i", "I", "u", "i32", "twin", "TWIN", "f", "other", "o", shortcutFields[9].Name, shortcutFields[10].Name}
	odd := strings.Fields(`-0 00 01 - -1 127 128 -128 -129 255 256 2147483647 2147483648 -2147483649 9999999999999999 -9999999999999999
		10000000000000000 18446744073709551615 1.0 1e2 null true "7" "" "é" "a\"b" "\\" {"s":"x"} [1]`)
	labels := rand.New(rand.NewPCG(layout, 0))
	record, colon := []byte("{"), []string{":", ": ", ":  "}[layout%3]
	for range 1 + labels.IntN(6) {
		name := names[labels.IntN(len(names))]
		record = fmt.Appendf(record, `"%s"%s`, name, colon)
		switch {
		case rng.IntN(6) == 0:
			record = append(record, odd[rng.IntN(len(odd))]...)
		case strings.HasSuffix(name, "8"):
			record = fmt.Append(record, rng.IntN(128))
		case strings.ContainsAny(name[:1], "iIuf"):
			record = fmt.Append(record, rng.Uint64()>>(8+rng.IntN(56)))
		default:
			record = fmt.Appendf(record, `"%s"`, strings.Repeat("ab ~\x7f", 20)[:rng.IntN(100)])
		}
		record = append(record, ',')
	}
	record[len(record)-1] = '}'
	const spoilers = "\"\\,}{ 0/:-\x00\x1f\x80\xff"
	switch rng.IntN(12) {
	case 0:
		record = record[:rng.IntN(len(record))]
	case 1:
		record[rng.IntN(len(record))] = spoilers[rng.IntN(len(spoilers))]
	}
	return record
}

// Each record lies just before a page that cannot be read, with bytes between them
// that would complete it.
func TestVectorAndPortableScansAgree(t *testing.T) {
	if !vectorized {
		t.Skip("this processor has only the portable scan")
	}
	defer func() { vectorized = true }()
	size := os.Getpagesize()
	pages, err := syscall.Mmap(-1, 0, 2*size, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_ANON|syscall.MAP_PRIVATE)
	if err != nil {
		t.Fatal(err)
	}
	defer syscall.Munmap(pages) //nolint:errcheck // the test is over
	if err := syscall.Mprotect(pages[size:], syscall.PROT_NONE); err != nil {
		t.Fatal(err)
	}

	rng, shortcuts := rand.New(rand.NewPCG(1, 2)), 0
	for layout := range uint64(1500) {
		fast, portable := NewDecoder(shortcutFields), NewDecoder(shortcutFields)
		got, want := roomyBatch(shortcutFields), roomyBatch(shortcutFields)
		for range 60 {
			text, gap := nearlySimpleRecord(rng, layout), 28+rng.IntN(24)
			record := pages[size-gap-len(text) : size-gap]
			copy(record, text)
			copy(pages[size-gap:size], strings.Repeat([]string{`"}`, `}`, `1}`, `a`}[rng.IntN(4)], gap))
			vectorized = true
			gotErr := fast.Decode(record, got)
			vectorized = false
			if wantErr := portable.Decode(record, want); fmt.Sprint(gotErr) != fmt.Sprint(wantErr) {
				t.Fatalf("%q: got %v, want %v", text, gotErr, wantErr)
			}
			if fast.taken != 0 {
				shortcuts++
			}
		}
		for i, v := range got.Columns {
			w := want.Columns[i]
			if !slices.Equal(v.Words, w.Words) || !slices.Equal(v.Offsets, w.Offsets) || !slices.Equal(v.Data, w.Data) || !slices.Equal(v.Nulls, w.Nulls) {
				t.Fatalf("layout %d, %s: %s", layout, shortcutFields[i].Name, cmp.Diff(w, v, cmpopts.IgnoreUnexported(column.Vector{})))
			}
		}
		if !slices.Equal(fast.unseen, portable.unseen) {
			t.Fatalf("layout %d: fields %v are unseen, want %v", layout, fast.unseen, portable.unseen)
		}
	}
	if shortcuts < 10_000 {
		t.Errorf("only %d records took a shortcut", shortcuts)
	}
}
