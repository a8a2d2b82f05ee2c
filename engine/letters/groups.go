package letters

import (
	"cmp"
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"

	"braid/api"
	"braid/storage"
)

const (
	// maxGrouped is how many of a pipeline's newest letters are grouped, and maxGroups into how many groups.
	maxGrouped, maxGroups = 200_000, 100
	// maxReasonBytes keeps a group's reason short enough for a URL.
	maxReasonBytes = 400
)

// cited matches what a reason may cite: a quoted name with the word before it, a quoted value, an
// object or array, or a word that begins with a digit, such as a number or a time.
var cited = regexp.MustCompile(`\b(?:field|column|at) "(?:[^"\\]|\\.)*"|"(?:[^"\\]|\\.)*"(?:\.\.\.|…)?|\B'[^']*'|[{\[].*[}\]]|-?\b\d(?:[\w.:+-]*\w)?`)

// GroupOf gives what a reason has in common with others of its kind: all but the values that it cites.
func GroupOf(reason string) string {
	masked := cited.ReplaceAllStringFunc(reason, func(part string) string {
		if part[0] >= 'a' && part[0] <= 'z' {
			return part // Letters about different columns are of different kinds.
		}
		return "…"
	})
	return strings.ToValidUTF8(string(Head([]byte(masked), maxReasonBytes)), "\uFFFD")
}

// grouper is GroupOf for letters in order, most of which have the reason of the one before.
type grouper struct{ reason, group string }

func (g *grouper) groupOf(reason string) string {
	if reason != g.reason {
		g.reason, g.group = reason, GroupOf(reason)
	}
	return g.group
}

// Groups counts the letters of a pipeline, or of its slots together, by reason.
func Groups(ctx context.Context, all []Stored) (api.LetterGroups, error) {
	var g grouper
	found, ungrouped := map[string]api.LetterGroup{}, int64(0)
	for _, stored := range all {
		ungrouped += stored.Count()
		left := maxGrouped / len(all)
		err := stored.Newest(func(letter storage.DeadLetter) error {
			if left == 0 {
				return storage.ErrStopScan
			}
			left--
			reason := g.groupOf(letter.Reason)
			if group, known := found[reason]; known || len(found) < maxGroups {
				if letter.Time.After(group.Newest) {
					group.Newest = letter.Time
				}
				found[reason] = api.LetterGroup{Reason: reason, Count: group.Count + 1, Newest: group.Newest}
				ungrouped--
			}
			return ctx.Err()
		})
		if err != nil {
			return api.LetterGroups{}, err
		}
	}
	groups := slices.AppendSeq([]api.LetterGroup{}, maps.Values(found))
	slices.SortFunc(groups, func(a, b api.LetterGroup) int {
		return cmp.Or(cmp.Compare(b.Count, a.Count), cmp.Compare(a.Reason, b.Reason))
	})
	return api.LetterGroups{Groups: groups, Ungrouped: ungrouped}, nil
}
