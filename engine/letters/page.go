package letters

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"braid/api"
	"braid/internal/lists"
	"braid/storage"
)

// maxShownBytes bounds a record or row in a reply.
const maxShownBytes = 16 << 10

// Show gives a letter as a client sees it.
func Show(stored storage.DeadLetter) api.DeadLetter {
	if stored.Record == nil {
		stored.Record = stored.Key // a tombstone has nothing else
	}
	letter := api.DeadLetter{
		Time: stored.Time, Source: stored.Source, Topic: stored.Topic, Partition: stored.OwnPartition(), Offset: stored.Offset, Reason: stored.Reason,
		Row: string(Head(stored.Row, maxShownBytes)), Truncated: max(len(stored.Record), len(stored.Row)) > maxShownBytes,
	}
	if record := Head(stored.Record, maxShownBytes); utf8.Valid(record) {
		letter.Record = string(record)
	} else {
		letter.RecordBase64 = slices.Clone(record)
	}
	return letter
}

// Page gives the newest letters of a pipeline, or of its slots together, that a query asks for.
// Its cursor has, for each of those, the number that the next page's letters are below.
func Page(ctx context.Context, all []Stored, query api.LetterQuery) (page api.DeadLetterList, _ error) {
	cursor, err := parseCursor(query.Before, all)
	if err != nil {
		return page, err
	}
	// Each has one more than a page, which shows whether there is another.
	var newest []placed
	for slot, stored := range all {
		own, err := newestBelow(ctx, stored, cursor[slot], query)
		if err != nil {
			return page, err
		}
		for i := range own {
			own[i].slot = slot
		}
		newest = merge(newest, own, query.Limit+1)
	}
	page.DeadLetters = []api.DeadLetter{}
	for _, letter := range newest[:min(len(newest), query.Limit)] {
		page.DeadLetters, cursor[letter.slot] = append(page.DeadLetters, letter.DeadLetter), letter.number
	}
	if len(newest) > query.Limit {
		page.Next = strings.Join(lists.Map(cursor, func(number uint64) string { return strconv.FormatUint(number, 10) }), ".")
	}
	return page, nil
}

// placed is a letter and where it is stored.
type placed struct {
	api.DeadLetter
	slot   int
	number uint64
}

func parseCursor(text string, all []Stored) ([]uint64, error) {
	cursor := lists.Map(all, func(s Stored) uint64 { return uint64(s.Total()) })
	if text == "" {
		return cursor, nil
	}
	parts := strings.Split(text, ".")
	for i, part := range parts {
		number, err := strconv.ParseUint(part, 10, 64)
		if err != nil || len(parts) != len(all) {
			return nil, &api.Error{Kind: api.Invalid, Message: "before is not the next of a page of these letters", Hint: "leave it out for the newest page"}
		}
		cursor[i] = number
	}
	return cursor, nil
}

func newestBelow(ctx context.Context, stored Stored, below uint64, query api.LetterQuery) (found []placed, _ error) {
	var g grouper
	err := stored.Before(below).Newest(func(letter storage.DeadLetter) error {
		if query.Reason == "" || g.groupOf(letter.Reason) == query.Reason {
			found = append(found, placed{DeadLetter: Show(letter), number: letter.Number})
		}
		if len(found) > query.Limit {
			return storage.ErrStopScan
		}
		return ctx.Err()
	})
	return found, err
}

// merge takes the newer head of two lists each time. Unlike a sort, it keeps each slot's letters in
// the order of their numbers even where a clock has gone back, as the cursor needs.
func merge(a, b []placed, most int) (merged []placed) {
	for len(merged) < most && len(a)+len(b) > 0 {
		if len(a) == 0 || len(b) > 0 && b[0].Time.After(a[0].Time) {
			merged, b = append(merged, b[0]), b[1:]
		} else {
			merged, a = append(merged, a[0]), a[1:]
		}
	}
	return merged
}
