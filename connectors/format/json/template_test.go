package json

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"braid/column"
	"braid/column/jsonscan"
)

var templateFields = []column.Field{
	field("s", column.String), field("b", column.Bool), at("$.o.i", column.Int8), at("$.o.i", column.String), at("$.o.o.u", column.Uint64),
	at("$.o.s", column.String), at("$.O.s", column.String), at("$.p.f", column.Float64), at("$.p.j", column.JSON), at("$.p.o[0]", column.Int64),
	{Name: "t", Path: "$.p.t", Type: column.TimestampOf(3)}, {Name: "i", Type: column.Of(column.Int64), NotNull: true},
}

// appendLayout appends an object whose names and nesting come from layout, and whose values from rng.
func appendLayout(dst []byte, layout, rng *rand.Rand, depth int) []byte {
	names := strings.Fields(`s S b i u f j t o o O p p payload \u0073 a_name_that_is_longer_than_a_register_is`)
	odd := strings.Fields(`null null true false fals nul -0 -1 01 - 128 1.5 1e2 12345678901234567 "" "7" "é" "a\"b" "__d" {} {"i":1} "{\"i\":1}" [2] NaN`)
	dst = append(dst, '{')
	if depth == 0 {
		dst = append(dst, []string{`"i":1,`, `"i":22,`, `"i":null,`}[min(rng.IntN(2)+rng.IntN(40)/39, 2)]...)
	}
	for n := range 1 + layout.IntN(5) {
		name := names[layout.IntN(len(names))]
		dst = fmt.Appendf(dst, `%s"%s":%s`, ","[:min(n, 1)], name, " "[:layout.IntN(4)/3])
		start := len(dst)
		switch isObject := slices.Contains([]string{"o", "O", "p"}, name); {
		case isObject && depth < 2 && layout.IntN(5) > 0:
			dst = appendLayout(dst, layout, rng, depth+1)
		case isObject:
			dst = append(dst, "null"...)
		case name == "b":
			dst = fmt.Append(dst, rng.IntN(2) == 0)
		case name == "t":
			dst = fmt.Appendf(dst, `"2026-01-05 12:00:%02d.%03d"`, rng.IntN(60), rng.IntN(1000))
		case name == "i", name == "u", name == "f":
			dst = fmt.Append(dst, rng.IntN(128))
		default:
			dst = fmt.Appendf(dst, `"%s"`, strings.Repeat("x", rng.IntN(70)))
		}
		if rng.IntN(20) == 0 {
			dst = append(dst[:start], odd[rng.IntN(len(odd))]...)
		}
	}
	return append(dst, '}')
}

// flags has one for each row, where Nulls may leave out the last.
func flags(v *column.Vector) []bool {
	return append(slices.Clone(v.Nulls), make([]bool, v.Len()-len(v.Nulls))...)
}

func TestTemplatesGiveWhatTheLongWayDoes(t *testing.T) {
	if !vectorized {
		t.Skip("this processor has no templates")
	}
	rng, fitted := rand.New(rand.NewPCG(1, 2)), 0
	for seed := range uint64(200) {
		fast, slow := NewDecoder(templateFields), NewDecoder(templateFields)
		slow.templates.pause = math.MaxInt
		got, want := column.NewBatch(column.Types(templateFields)), column.NewBatch(column.Types(templateFields))
		for range 200 {
			record := appendLayout(nil, rand.New(rand.NewPCG(seed, rng.Uint64N(3))), rng, 0)
			switch rng.IntN(40) {
			case 0:
				record = record[:rng.IntN(len(record))]
			case 1:
				record[rng.IntN(len(record))] = `"\,}{ 0`[rng.IntN(7)]
			case 2:
				record = append(record, []string{"\n", "}", `{"i":3}`}[rng.IntN(3)]...)
			}
			if gotErr, wantErr := fast.Decode(record, got), slow.Decode(record, want); fmt.Sprint(gotErr) != fmt.Sprint(wantErr) {
				t.Fatalf("%s: got %v, want %v", record, gotErr, wantErr)
			}
			for i, v := range got.Columns {
				if w := want.Columns[i]; !slices.Equal(v.Words, w.Words) || !slices.Equal(v.Offsets, w.Offsets) || !slices.Equal(v.Data, w.Data) || !slices.Equal(flags(v), flags(w)) {
					t.Fatalf("%s, field %d: got %s, want %s", record, i, v.AppendJSON(nil, v.Len()-1), w.AppendJSON(nil, w.Len()-1))
				}
			}
			if fast.Shortcuts()>>63 != 0 {
				fitted++
			}
		}
		var gotMends, wantMends column.MendCounts
		got.DrainMends(&gotMends)
		want.DrainMends(&wantMends)
		if fmt.Sprint(gotMends, fast.Unseen()) != fmt.Sprint(wantMends, slow.Unseen()) {
			t.Fatalf("seed %d: got %v and %v, want %v and %v", seed, gotMends, fast.Unseen(), wantMends, slow.Unseen())
		}
	}
	if fitted < 20_000 {
		t.Errorf("only %d records fitted a template", fitted)
	}
}

func TestTemplateKeepsTheLimitOnNesting(t *testing.T) {
	fields := []column.Field{at("$.o.i", column.Int64)}
	d, out := NewDecoder(fields), column.NewBatch(column.Types(fields))
	for _, levels := range []int{1, 1, 1, jsonscan.MaxDepth - 1, jsonscan.MaxDepth} {
		record := fmt.Appendf(nil, `{"o":{"i":1,"x":%s%s}}`, strings.Repeat("[", levels), strings.Repeat("]", levels))
		if err := d.Decode(record, out); (err != nil) != (levels == jsonscan.MaxDepth) {
			t.Errorf("%d levels: %v", levels, err)
		}
	}
}

func TestNamesThatAreDataPauseTheTemplates(t *testing.T) {
	fields := []column.Field{field("i", column.Int64)}
	d, out := NewDecoder(fields), column.NewBatch(column.Types(fields))
	for i := range 2000 {
		if err := d.Decode(fmt.Appendf(nil, `{"user %d":0,"i":%[1]d}`, i), out); err != nil || out.Columns[0].Words[i] != int64(i) {
			t.Fatalf("record %d: %v", i, err)
		}
	}
	if d.templates.steps > 0 || vectorized && d.templates.pause == 0 {
		t.Errorf("it has %d steps, and a pause of %d", d.templates.steps, d.templates.pause)
	}
}

func TestPossiblePlaceholderIsNoShortcut(t *testing.T) {
	fields := []column.Field{at("$.o.s", column.String)}
	d, out := NewDecoder(fields), column.NewBatch(column.Types(fields))
	for _, value := range []string{`{"s":"__debezium"}`, `{"s":"X19kZWJl"}`, `{"s":"\u005f_debezium"}`, `{"s":[95]}`, `"__debezium"`} {
		for _, record := range []string{`{"o":{"s":"a"}}`, `{"o":` + value + `}`, `{"o":` + value + `}`} {
			if err := d.Decode([]byte(record), out); err != nil {
				t.Fatal(err)
			}
		}
		if d.Shortcuts()&1 != 0 {
			t.Errorf("%s took a shortcut", value)
		}
	}
}
