package letters

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"braid/api"
	"braid/storage"
)

func TestReasonsOfAKindShareAGroup(t *testing.T) {
	for reason, want := range map[string]string{
		`field "id": cannot read "thr\"ee" as INT: it is not a number`:    `field "id": cannot read … as INT: it is not a number`,
		`field "ip4" at "a.b": cannot read {"a":[1]} as Int32`:            `field "ip4" at "a.b": cannot read … as Int32`,
		`late: its time 2026-01-05T10:00:00.5Z is -3.5s behind the row's`: `late: its time … is … behind the row's`,
		`invalid JSON at byte 17: unexpected 'x', and it isn't closed`:    `invalid JSON at byte …: unexpected …, and it isn't closed`,
	} {
		if got := GroupOf(reason); got != want {
			t.Errorf("%s is in the group\n%s", reason, got)
		}
	}
}

// Three slots get letters in turn, under a clock that sometimes goes back.
func TestPagesGiveEachLetterOnceWhileMoreCome(t *testing.T) {
	store, err := storage.OpenInMemory()
	must(t, err)
	defer store.Close()
	var slots []*storage.Pipeline
	for slot := range 3 {
		name := fmt.Sprint("slot", slot)
		must(t, store.CreatePipeline(name, []byte("{}")))
		state, err := store.OpenPipeline(name)
		must(t, err)
		slots = append(slots, state)
	}
	add := func(from, to int64) (all []Stored) {
		for n := from; n < to; n++ {
			letter := storage.DeadLetter{Offset: n, Time: time.Unix(n-n%7*3, 0), Reason: fmt.Sprintf("%d is too large", n)}
			if n%10 == 0 {
				letter.Reason = "rare"
			}
			must(t, slots[n%3].AddDeadLetter(letter))
		}
		for _, state := range slots {
			must(t, state.Commit(nil))
			all = append(all, Stored{Letters: state.Letters()})
		}
		return all
	}
	all := add(0, 50)
	groups, err := Groups(t.Context(), all)
	must(t, err)
	if g := groups.Groups; len(g) != 2 || g[0].Reason != "… is too large" || g[0].Count != 45 || g[1].Count != 5 || groups.Ungrouped != 0 {
		t.Errorf("the groups are %+v", groups)
	}
	next := int64(50)
	for reason, step := range map[string]int64{"": 1, "rare": 10} {
		var got, want []int64
		for n := int64(0); n < next; n += step {
			want = append(want, n)
		}
		for query := (api.LetterQuery{Limit: 4, Reason: reason}); ; {
			page, err := Page(t.Context(), all, query)
			must(t, err)
			for _, letter := range page.DeadLetters {
				got = append(got, letter.Offset)
			}
			if page.Next == "" {
				break
			}
			query.Before, all, next = page.Next, add(next, next+2), next+2
		}
		if !slices.Equal(slices.Sorted(slices.Values(got)), want) {
			t.Errorf("the pages of %q have %v", reason, got)
		}
	}
	if _, err := Page(t.Context(), all, api.LetterQuery{Limit: 1, Before: "1.2"}); err == nil {
		t.Error("the cursor of two slots was taken for three")
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
