package engine

import (
	"slices"

	"braid/api"
)

// A slot's counts run from the pipeline's creation, and move with it. As a worker's counters
// they would leap and fall at each change of the group. So its share counts only what its
// slots have gained while it had them.

// share is this worker's part in the status, given what the slots have posted.
func (w *clusterWork) share(d *rollout, posts map[int]slotPost) api.Pipeline {
	w.sharing.Lock()
	defer w.sharing.Unlock()
	return w.shareLocked(d, posts)
}

func (w *clusterWork) shareLocked(d *rollout, posts map[int]slotPost) api.Pipeline {
	own, first := w.ownPost(), posts
	if s := w.shift.Load(); s != nil && s.first.Load() != nil {
		first = *s.first.Load()
		posts = s.posts()
	}
	share, before := w.statusOfSlots(d, own.Slots, posts), w.statusOfSlots(d, own.Slots, first)
	share.State, share.Reason, share.WaitingForDisk = own.State, own.Reason, own.WaitingForDisk
	share.Target.Retries, share.Latency = own.Retries, own.Latency
	addCounters(&share, &before, -1)
	addCounters(&share, &w.earlier, +1)
	share.Latency.Add(w.earlier.Latency)
	return share
}

// endShift keeps what has been done in the term.
func (w *clusterWork) endShift() {
	w.sharing.Lock()
	defer w.sharing.Unlock()
	w.earlier = w.shareLocked(w.shift.Load().rollout, nil)
	w.shift.Store(nil)
}

// addCounters adds, or takes away, the counts that only rise.
func addCounters(to, from *api.Pipeline, sign int64) {
	for i := range min(len(to.Sources), len(from.Sources)) {
		source, other := &to.Sources[i], &from.Sources[i]
		source.Read += sign * other.Read
		source.Late += sign * other.Late
		for use, tally := range other.Tallies {
			if use == len(source.Tallies) {
				source.Tallies = append(source.Tallies, api.Tally{To: tally.To})
			}
			addTally(&source.Tallies[use], tally, sign)
		}
	}
	for i := range min(len(to.Stages), len(from.Stages)) {
		stage, other := &to.Stages[i], &from.Stages[i]
		stage.In += sign * other.In
		stage.Duplicates += sign * other.Duplicates
		stage.Evicted += sign * other.Evicted
		for side := range min(len(stage.Sides), len(other.Sides)) {
			addSide(&stage.Sides[side], other.Sides[side], sign)
		}
		if stage.Out != nil && other.Out != nil {
			addTally(stage.Out, *other.Out, sign)
		}
	}
	to.Target.Written += sign * from.Target.Written
	to.Target.Retries += sign * from.Target.Retries
	to.DeadLettersTotal += sign * from.DeadLettersTotal
	to.DeadLettersDropped += sign * from.DeadLettersDropped
}

func addTally(to *api.Tally, from api.Tally, sign int64) {
	to.In += sign * from.In
	to.Passed += sign * from.Passed
	to.Filtered += sign * from.Filtered
	to.Duplicate += sign * from.Duplicate
	to.Rejected += sign * from.Rejected
	to.Skipped += sign * from.Skipped
	to.Unnested += sign * from.Unnested
	to.Retracted += sign * from.Retracted
}

func addSide(to *api.Side, from api.Side, sign int64) {
	to.In += sign * from.In
	to.Matched += sign * from.Matched
	to.Unmatched += sign * from.Unmatched
	to.SetAside += sign * from.SetAside
	for _, cause := range from.Causes {
		i := slices.IndexFunc(to.Causes, func(c api.Cause) bool { return c.Name == cause.Name })
		if i < 0 {
			i, to.Causes = len(to.Causes), append(to.Causes, api.Cause{Name: cause.Name})
		}
		to.Causes[i].Rows += sign * cause.Rows
	}
}
