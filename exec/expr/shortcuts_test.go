package expr

import (
	"bytes"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"braid/column"
)

func randomOf(rng *rand.Rand, most int, parts ...string) string {
	var text strings.Builder
	for range rng.IntN(most + 1) {
		text.WriteString(parts[rng.IntN(len(parts))])
	}
	return text.String()
}

func TestSimplePatternsMatchAsTheLibraryDoes(t *testing.T) {
	rng, decided := rand.New(rand.NewPCG(1, 2)), 0
	parts := strings.Fields(`a b ab = a* b+ a? a*? b+? . .* .+? [ab] [^a] [^=]* \w+ \d{2} [ab]{1,3} a{2,}? a{0} ^ $ (a+) ([^b]*) (b(.)) (.*?) () é (a|bb) (ab)* (?i) (?U) (?m) \b`)
	for range 4000 {
		pattern := randomOf(rng, 6, parts...)
		m, err := compileMatcher(pattern)
		if err != nil {
			t.Fatal(err)
		}
		for range 20 {
			text := []byte(randomOf(rng, 12, "a", "a", "b", "ab", "=", "12", "A", "\n") + randomOf(rng, rng.IntN(8)/7, "é", strings.Repeat("a", 200)))
			want := m.FindSubmatchIndex(text)
			if got := m.find(text); !slices.Equal(got, want) || m.matches(text) != (want != nil) {
				t.Fatalf("%s in %q: got %v, want %v", pattern, text, got, want)
			}
			if found, _ := m.search(text); found {
				decided++
			}
		}
	}
	if decided < 10_000 {
		t.Errorf("only %d matches were found without the library", decided)
	}
}

func TestPatternThatBacktracksIsLeftToTheLibrary(t *testing.T) {
	m, err := compileMatcher(`a*a*a*a*a*a*[bc]`)
	if err != nil {
		t.Fatal(err)
	}
	text := []byte(strings.Repeat("a", 1000) + " b")
	if _, known := m.search(text); known || !slices.Equal(m.find(text), []int{1001, 1002}) {
		t.Errorf("known is %v, and the match %v", known, m.find(text))
	}
}

func TestWordwiseTextFunctions(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	for range 2000 {
		v, constant := column.NewVector(column.Of(column.String)), []byte(randomOf(rng, 3, "/", "aaaaaaa", "\x00"))
		for range 8 {
			v.AppendBytes([]byte(randomOf(rng, 1+rng.IntN(8), "/", "aaaaaaa", "\x00", ".", "ï")))
		}
		equal := make([]int64, v.Len())
		markEqual(equal, v, constant, 0)
		for row := range equal {
			text, index := v.Bytes(row), rng.IntN(4)
			parts := bytes.Split(text, []byte("/"))
			if part, found := partAt(text, []byte("/"), int64(index)); found != (index < len(parts)) || found && !bytes.Equal(part, parts[index]) {
				t.Fatalf("part %d of %q is %q, %v", index, text, part, found)
			}
			if equal[row] != boolWord(bytes.Equal(text, constant)) || countCharacters(text) != int64(len(bytes.Runes(text))) {
				t.Fatalf("%q = %q gives %d, and it has %d characters", text, constant, equal[row], countCharacters(text))
			}
		}
	}
}

func TestLastTimeCoversOneSecond(t *testing.T) {
	for word, want := range map[int64][2]int64{1999: {1000, 1999}, 0: {0, 999}, -1: {-1000, -1}, math.MaxInt64: {math.MaxInt64 - 807, math.MaxInt64}} {
		last := newLastTime(&node{typ: column.TimestampOf(3)}, newZones(nil), false)
		if last.covers(word) {
			t.Errorf("%d is covered before any result", word)
		}
		last.set(word)
		if !last.covers(want[0]) || !last.covers(want[1]) || last.covers(want[0]-1) || last.covers(want[1]+1) {
			t.Errorf("%d gives %+v, want %v", word, last, want)
		}
	}
}

func TestTimesOfOneSecondKeepTheirFractionsAndZones(t *testing.T) {
	tab := table{"ts TIMESTAMP, zone STRING", map[string][]string{
		"ts":   {"2026-01-05T10:00:20.125Z", "2026-01-05T10:00:20.75Z", "2026-01-05T10:00:21Z"},
		"zone": {"UTC", "Asia/Tokyo", "UTC"},
	}}
	for sql, want := range map[string]string{
		"extract(second FROM ts)":           "20 20 21",
		"extract(millisecond FROM ts)":      "125 750 0",
		"date_format(ts, 'ss')":             "20 20 21",
		"date_format(ts, 'ss.SSS')":         "20.125 20.750 21.000",
		"date_format(ts, 'HH:mm:ss', zone)": "10:00:20 19:00:20 10:00:21",
	} {
		if _, got := tab.eval(t, sql); strings.ReplaceAll(strings.Join(got, " "), `"`, "") != want {
			t.Errorf("%s gives %q, want %s", sql, got, want)
		}
	}
}
