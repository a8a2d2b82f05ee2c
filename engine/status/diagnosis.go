package status

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"braid/api"
	"braid/exec/nanos"
	"braid/exec/operator"
	"braid/planner/plan"
)

// joinSide is all that is known of one side of a join.
type joinSide struct {
	api.Side
	seen    operator.Evidence
	sources []*api.Source
	// A row's pair may lie from before it to after it, if the join is timed.
	before, after time.Duration
	timed         bool
}

func sidesOf(planned *plan.Plan, status *api.Pipeline, stage int, seen [2]operator.Evidence) (sides [2]*joinSide) {
	for i := range sides {
		s := &joinSide{Side: status.Stages[stage].Sides[i], seen: seen[i], sources: sourcesOf(planned, status, planned.Stages[stage].Inputs[i])}
		s.before, s.after, s.timed = planned.Stages[stage].PairSpan(i)
		sides[i] = s
	}
	return sides
}

// diagnose says why a join's rows find no pair, or gives nil if none has failed to. An empty side
// and times that do not meet make every key look wrong, so they are ruled out first.
func diagnose(left, right *joinSide) *api.Diagnosis {
	own, other := left, right
	if len(left.Causes) == 0 && len(right.Causes) > 0 {
		own, other = right, left
	}
	noneMatched := left.Matched+right.Matched == 0
	if len(own.Causes) == 0 && (!noneMatched || left.Waiting == 0) {
		return nil
	}
	for _, check := range []func(own, other *joinSide) *api.Diagnosis{emptySide, timesApart, stillWaiting, plainCause, latePairs, outsideTimes} {
		if found := check(own, other); found != nil {
			return found
		}
	}
	return keyFault(own, other)
}

func diagnosis(cause, format string, args ...any) *api.Diagnosis {
	return &api.Diagnosis{Cause: cause, Text: fmt.Sprintf(format, args...)}
}

func emptySide(_, other *joinSide) *api.Diagnosis {
	if other.In > 0 {
		return nil
	}
	var read, lag int64
	for _, source := range other.sources {
		read, lag = read+source.Read, lag+source.Lag
	}
	switch {
	case lag > 0:
		return diagnosis("still waiting", "No row of %s has reached the join yet, and it is still being read.", other.Name)
	case read > 0:
		return diagnosis("empty side", "No row of %s has reached the join, of %s read. They were filtered, rejected or held on the way.", other.Name, RowCount(read))
	}
	return diagnosis("empty side", "No row of %s has reached the join, since it has had no record. Check its topic or path, its start and its producer.", other.Name)
}

// timesApart finds sides that have next to no pair, and whose times are out of each other's reach.
func timesApart(own, other *joinSide) *api.Diagnosis {
	a, b := own.seen, other.seen
	if a.Newest == 0 || b.Newest == 0 || own.Matched*almostNoneIn >= own.In {
		return nil
	}
	atStart, atEnd := between(a.Oldest, b.Oldest), between(a.Newest, b.Newest)
	// Sides that have run for longer than their offset overlap, but both their ends are off by as much.
	isShifted := own.Matched == 0 && (atStart-atEnd).Abs() < atEnd.Abs()/10 && !own.reaches(a.Newest, b.Newest, b.Newest) && other.before != plan.Unbounded && other.after != plan.Unbounded
	if !isShifted && own.reachesFrom(a.Oldest, a.Newest, b.Oldest, b.Newest) {
		return nil
	}
	behind, ahead := own, other
	if atEnd < 0 {
		behind, ahead = other, own
	}
	text := fmt.Sprintf("The times of %s are %s behind those of %s", behind.Name, spellSpan(atEnd.Abs()), ahead.Name)
	if slices.ContainsFunc(behind.sources, func(s *api.Source) bool { return s.Lag > 0 }) {
		return diagnosis("times apart", "%s. It has records left to read, and may catch up. If it does not, check the units and zones of the two times.", text)
	}
	return diagnosis("times apart", "%s, which the window does not span. Check the units and zones of the two times, or widen the window.", text)
}

// reachesFrom reports whether rows of one range of time can meet the other side's of another.
func (s *joinSide) reachesFrom(first, last, otherFirst, otherLast int64) bool {
	return (s.before == plan.Unbounded || nanos.Add(first, -s.before) <= otherLast) && (s.after == plan.Unbounded || nanos.Add(last, s.after) >= otherFirst)
}

func (s *joinSide) reaches(t, otherFirst, otherLast int64) bool {
	return s.reachesFrom(t, t, otherFirst, otherLast)
}

func stillWaiting(own, other *joinSide) *api.Diagnosis {
	if len(own.Causes) > 0 {
		return nil
	}
	return diagnosis("still waiting", "No row has been given up on. Those of %s may yet find their pairs in %s.", own.Name, other.Name)
}

// plainCause is for the causes that the join itself can tell.
func plainCause(own, other *joinSide) *api.Diagnosis {
	cause := own.Causes[0].Name
	switch cause {
	case operator.NullKey.String():
		return diagnosis(cause, "The key of %s is missing or null. Check the spelling of its field in the records.", own.Name)
	case operator.ConditionFailed.String():
		return diagnosis(cause, "Rows of %s find their keys in %s, and the rest of ON refuses the pairs.", own.Name, other.Name)
	case operator.Late.String():
		return diagnosis(cause, "Rows of %s come behind their watermark. Allow more disorder in its WATERMARK.", own.Name)
	case operator.Evicted.String():
		return diagnosis(cause, "Rows of %s are dropped early to keep to max_state. Raise that limit.", own.Name)
	case operator.OutsideWindow.String():
		return diagnosis(cause, "%s has the keys of %s, but at times outside the window. Widen the window, or check the units and zones of the two times.", other.Name, own.Name)
	}
	if len(other.Causes) > 0 && other.Causes[0].Name == operator.NullKey.String() && other.Causes[0].Rows*2 > other.In {
		return plainCause(other, own)
	}
	return nil
}

// latePairs finds keys that came on the other side after their rows were given up. A third of the
// samples is enough, since the pairs of the newest are still on their way.
func latePairs(own, other *joinSide) *api.Diagnosis {
	for _, pair := range [...][2]*joinSide{{own, other}, {other, own}} {
		own, other := pair[0], pair[1]
		found := slices.DeleteFunc(slices.Clone(own.seen.Misses), func(m operator.Miss) bool { return !m.Found })
		if len(found) == 0 || 3*len(found) < len(own.seen.Misses) {
			continue
		}
		m := found[len(found)-1]
		switch apart := spellSpan(between(m.Time, m.FoundAt).Abs()); {
		case !own.timed:
			return diagnosis("pairs come late", "The keys come in %s after the rows of %s are given up: %s came %s too late. A longer WITHIN waits for them.", other.Name, own.Name, m.Key, apart)
		case own.reaches(m.Time, m.FoundAt, m.FoundAt):
			return diagnosis("pairs come late", "The pairs come in %s after the join has stopped waiting, as that of %s did. Allow more disorder in its WATERMARK, or a longer idle_timeout.", other.Name, m.Key)
		default:
			return diagnosis(operator.OutsideWindow.String(), "%s has the keys of %s, but at times outside the window: the rows of %s are %s apart. Widen the window, or check the units and zones of the two times.",
				other.Name, own.Name, m.Key, apart)
		}
	}
	return nil
}

// outsideTimes finds rows from before the other side began, or after it fell silent.
func outsideTimes(own, other *joinSide) *api.Diagnosis {
	first, last := other.seen.Oldest, other.seen.Newest
	outside := slices.DeleteFunc(slices.Clone(own.seen.Misses), func(m operator.Miss) bool { return own.reaches(m.Time, first, last) })
	if last == 0 || 2*len(outside) <= len(own.seen.Misses) {
		return nil
	}
	if outside[0].Time < first {
		return diagnosis("times apart", "The unmatched rows of %s are from before %s begins, at %s. Check how far back each is kept, and its start.", own.Name, other.Name, other.Oldest.Format(time.RFC3339))
	}
	return diagnosis("times apart", "The unmatched rows of %s are from after the last row of %s, at %s. Check its producer.", own.Name, other.Name, other.Newest.Format(time.RFC3339))
}

// keyFault is what is left when both sides have rows of the same times.
func keyFault(own, other *joinSide) *api.Diagnosis {
	if own.Matched*almostNoneIn >= own.In {
		return diagnosis("keys missing", "%s had no row with these keys when they were looked for. Other keys match, so both sides spell them alike.", other.Name)
	}
	text := fmt.Sprintf("Both sides have rows, but %s has had next to none of the keys of %s.", other.Name, own.Name)
	if len(own.Keys) > 0 && len(other.Keys) > 0 {
		text += fmt.Sprintf(" Compare %s with %s for prefixes, letter case and spaces.", strings.Join(own.Keys, "; "), strings.Join(other.Keys, "; "))
	}
	return &api.Diagnosis{Cause: "keys differ", Text: text}
}

// between stops at the longest Duration.
func between(from, to int64) time.Duration { return time.Unix(0, to).Sub(time.Unix(0, from)) }

// spellSpan rounds a span to what a person wants to know of it.
func spellSpan(span time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case span >= 2*day:
		return fmt.Sprintf("%d days", span/day)
	case span >= 10*time.Minute:
		return strings.Replace(strings.TrimSuffix(span.Round(time.Minute).String(), "0s"), "h0m", "h", 1)
	case span >= time.Second:
		return span.Round(time.Second).String()
	}
	return span.Round(time.Millisecond).String()
}
