package repair

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"braid/api"
	"braid/engine/connect"
	"braid/engine/status"
	"braid/exec"
	"braid/exec/nanos"
	"braid/exec/operator"
	"braid/planner/plan"
	"braid/storage"
)

// The pipeline runs on, and may write late rows into a range at any time. A repair therefore works
// from a cut: an offset in each partition, and the list of the target's blocks that have all the
// range's rows from the records before those offsets, and none from later ones.
//
//  1. It waits until the pipeline's frontier has passed the range, so that no row of it is held back.
//  2. It lists the blocks that have rows of the range.
//  3. It waits until the pipeline has committed all that the sources hold. Those offsets are the cut.
//  4. It waits until the rows of that commit have passed the shuffle and the outbox.
//  5. If another block now has rows of the range, it goes back to 2.
//
// The repair then reads up to the cut, and replaces those blocks' rows. What the pipeline writes
// later stays, and is no repeat.

// cut gives the pipeline's standing at one, and the gaps that only records before it have made. Those
// are taken first, since the counts of gaps run ahead of the commits.
func (r *repair) cut(ctx context.Context) (at status.Standing, gaps []operator.Gap, _ error) {
	for _, t := range r.targets {
		if err := r.awaitFrontier(ctx, t); err != nil {
			return at, nil, err
		}
	}
	if _, err := r.listOld(ctx); err != nil {
		return at, nil, err
	}
	for {
		before, err := r.awaitLoaded(ctx)
		if err != nil {
			return at, nil, err
		}
		at, err = r.awaitDelivered(ctx)
		if err != nil {
			return at, nil, err
		}
		if grown, err := r.listOld(ctx); err != nil || !grown {
			return at, gapsOfSlots(before), err
		} else if err := r.show(ctx, progress{step: stepWaiting, note: "for the pipeline to stop writing rows of the range"}); err != nil {
			return at, nil, err
		}
	}
}

func (r *repair) listOld(ctx context.Context) (grown bool, _ error) {
	for _, t := range r.targets {
		more, err := t.ListOld(ctx)
		if err != nil {
			return false, err
		}
		grown = grown || more
	}
	return grown, nil
}

const (
	pollInterval = 50 * time.Millisecond
	// A wait is shown once it has lasted noticeableWait. It fails once the pipeline has been finished for
	// finishedWait, in which a cluster's workers post their last counts.
	noticeableWait, finishedWait = 3 * time.Second, 10 * time.Second
)

// await polls the pipeline until a condition holds. what completes "waiting".
func (r *repair) await(ctx context.Context, what string, holds func(status.Standing) bool) (status.Standing, error) {
	for began, running := time.Now(), time.Now(); ; {
		s, note := r.standing(), what
		switch {
		case isLoaded(s) && holds(s):
			return s, nil
		case s.State == api.Failed:
			return s, fmt.Errorf("the pipeline has failed while the repair was waiting %s", what)
		case s.State == api.Finished && time.Since(running) > finishedWait:
			return s, fmt.Errorf("the pipeline has finished while the repair was waiting %s\nhint: repair an earlier range, or close its windows with --drain", what)
		case s.State == api.Paused:
			note, running = "for the pipeline to be resumed", time.Now()
		case s.State != api.Finished:
			running = time.Now()
		}
		if time.Since(began) >= noticeableWait {
			if err := r.show(ctx, progress{step: stepWaiting, note: note}); err != nil {
				return s, err
			}
		}
		if err := sleep(ctx, pollInterval); err != nil {
			return s, err
		}
	}
}

func (r *repair) awaitLoaded(ctx context.Context) (status.Standing, error) {
	return r.await(ctx, "for the pipeline to start", isLoaded)
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// isLoaded reports whether the pipeline has committed since it last started.
func isLoaded(s status.Standing) bool {
	partitions := 0
	for _, slot := range s.Slots {
		for _, source := range slot.Sources {
			partitions += len(source.Partitions)
			if slices.ContainsFunc(source.Partitions, func(p exec.PartitionStats) bool { return p.Committed.Position == nil }) {
				return false
			}
		}
	}
	return partitions > 0
}

// partitionsOf gives those of a source as they were last committed.
func partitionsOf(s status.Standing, id plan.ID) map[int32]*partition {
	partitions := map[int32]*partition{}
	for _, slot := range s.Slots {
		for _, source := range slot.Sources {
			if source.ID != id {
				continue
			}
			for _, stats := range source.Partitions {
				p := &partition{order: stats.Committed.Order, finished: stats.Committed.Finished || stats.Retired, rejects: source.Tallies[0].Rejected > 0}
				_ = json.Unmarshal(stats.Committed.Position, &p.position) // the pipeline has just encoded it
				partitions[stats.ID] = p
			}
		}
	}
	return partitions
}

// stageOf gives a stage's lowest frontier, and the rows that wait on its first input.
func stageOf(s status.Standing, id plan.ID) (frontier, waiting int64) {
	frontier = nanos.Max
	for _, slot := range s.Slots {
		at := slices.IndexFunc(slot.Stages, func(stage exec.StageStats) bool { return stage.ID == id })
		if at < 0 {
			return nanos.Min, 0
		}
		frontier, waiting = min(frontier, slot.Stages[at].Frontier), waiting+slot.Stages[at].Sides[0].Waiting
	}
	return frontier, waiting
}

func (r *repair) awaitFrontier(ctx context.Context, t *target) error {
	last := t.rowTimes[len(t.rowTimes)-1].hi
	for _, f := range t.output.Flows {
		_, stages := r.plan.Upstream(f)
		if !slices.ContainsFunc(stages, func(i int) bool { return r.plan.Stages[i].Operator.Delays() }) {
			continue
		}
		stage := &r.plan.Stages[f.From]
		_, err := r.await(ctx, fmt.Sprintf("for %s to write all its rows up to %s", stage.Name, formatTime(nanos.Time(last).Round(time.Second))), func(s status.Standing) bool {
			frontier, _ := stageOf(s, stage.ID)
			return frontier > last
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// awaitDelivered is steps 3 and 4.
func (r *repair) awaitDelivered(ctx context.Context) (status.Standing, error) {
	at, err := r.awaitCaughtUp(ctx)
	for i := 0; i < len(r.plan.Stages) && err == nil; i++ {
		err = r.awaitShuffle(ctx)
		if err == nil {
			err = r.awaitLookup(ctx, &r.plan.Stages[i])
		}
	}
	if err == nil {
		err = r.awaitOutbox(ctx)
	}
	return at, err
}

// awaitCaughtUp returns once the pipeline has committed all that its sources hold now.
func (r *repair) awaitCaughtUp(ctx context.Context) (status.Standing, error) {
	const what = "for the pipeline to catch up with its sources"
	s, err := r.await(ctx, what, isLoaded)
	if err != nil {
		return s, err
	}
	gauges, ends := r.connections.NewGauges(), map[plan.ID]map[int32]int64{}
	defer gauges.Close()
	for i := range r.plan.Sources {
		if source := &r.plan.Sources[i]; source.Origin.Partitioned && source.Origin.Unbounded {
			ends[source.ID], err = gauges.Ends(ctx, connect.Numbered(source, positionsOf(partitionsOf(s, source.ID))))
			if err != nil {
				return s, err
			}
		}
	}
	return r.await(ctx, what, func(s status.Standing) bool {
		if slices.ContainsFunc(s.Slots, func(slot status.SlotStanding) bool { return slot.Releasing }) {
			return false
		}
		for _, source := range r.plan.Sources {
			for id, p := range partitionsOf(s, source.ID) {
				isFile := source.Table == nil && !source.Origin.Unbounded
				if !p.finished && (isFile || p.position.Offset < ends[source.ID][id]) {
					return false
				}
			}
		}
		return true
	})
}

// awaitShuffle returns once a cluster's rows have all moved one stage on.
func (r *repair) awaitShuffle(ctx context.Context) error {
	const what = "for the workers to take their rows from the shuffle"
	s, err := r.await(ctx, what, isLoaded)
	if err != nil || s.ShuffleEnds == nil {
		return err
	}
	ends, err := s.ShuffleEnds(ctx)
	if err != nil {
		return err
	}
	_, err = r.await(ctx, what, func(s status.Standing) bool {
		for slot, counts := range s.Slots {
			if counts.ShuffleOffset < ends[int32(slot)] && s.State != api.Finished {
				return false
			}
		}
		return true
	})
	return err
}

// awaitLookup is for a late row whose key is missing, which waits until its table has been heard from
// again. The stage's frontier moves twice in that time.
func (r *repair) awaitLookup(ctx context.Context, stage *plan.Stage) error {
	if j, joins := stage.Operator.(*plan.Join); !joins || j.Form != plan.LookupJoin && j.Form != plan.MultiLookupJoin {
		return nil
	}
	var frontiers []int64
	_, err := r.await(ctx, "for "+stage.Name+" to hear from its table", func(s status.Standing) bool {
		frontier, waiting := stageOf(s, stage.ID)
		frontiers = slices.Compact(append(frontiers, frontier))
		return waiting == 0 || len(frontiers) > 3 || s.State == api.Finished
	})
	return err
}

func (r *repair) awaitOutbox(ctx context.Context) error {
	var first []status.SlotStanding
	_, err := r.await(ctx, "for the pipeline's outbox to be delivered", func(s status.Standing) bool {
		if first == nil {
			first = s.Slots
		}
		for slot := range s.Slots {
			for _, t := range r.targets {
				was, is := first[slot].Queues[storage.QueueID(t.output.ID)], s.Slots[slot].Queues[storage.QueueID(t.output.ID)]
				if is.PendingRows > 0 && is.DeliveredRows+is.SetAsideRows < was.DeliveredRows+was.SetAsideRows+was.PendingRows {
					return false
				}
			}
		}
		return true
	})
	return err
}
